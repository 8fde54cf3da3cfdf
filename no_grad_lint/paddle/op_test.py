"""Stand-ins for `unittest.TestCase`, `OpTest` and `XPUOpTest`, and for the helpers beside them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NoReturn

from no_grad_lint.interpreter.attributes import declared_attribute, get_attribute, set_attribute
from no_grad_lint.interpreter.calls import run_callbacks
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.operators import truth
from no_grad_lint.interpreter.state import Raised
from no_grad_lint.interpreter.stdlib import first_argument
from no_grad_lint.interpreter.values import Bound, Call, Class, Descriptor, Dict, List, Native, Unknown, Value
from no_grad_lint.paddle import harness
from no_grad_lint.paddle.api import Place
from no_grad_lint.paddle.arrays import Array, DType
from no_grad_lint.paddle.precision import inferred_dtype, is_declared

# Gets the name of the method, and the call with the test as its first argument.
CheckObserver = Callable[[Machine, str, Call], None]


class Harness:
    """The harness's classes. Each evaluation has its own, as programs may patch them."""

    def __init__(self, observe: CheckObserver) -> None:
        self._observe = observe
        self.test_case = Class("TestCase", (), dict(_TEST_CASE))
        checks = {name: self._check(name) for name in harness.CHECKS}
        self.op_test = Class("OpTest", (self.test_case,), _OP_TEST | checks)
        self.xpu_op_test = Class(
            "XPUOpTest", (self.op_test,), {"setUpClass": _set_up_class(harness.XPU_CLASS_DEFAULTS)}
        )

    def _check(self, name: str) -> Native:
        parameters = harness.CHECKS[name]

        def run(vm: Machine, call: Call) -> Unknown:
            override = get_attribute(vm, call.get(0), "check_grad_with_place") if name == "check_grad" else None
            if type(override) is Bound and type(override.function) is not Native:
                forwarded = call.with_args(
                    [Place(), *(call.get(at, each, None) for at, each in enumerate(parameters, 1))], {}
                )
                forwarded.more_keywords = Unknown("an option of `check_grad`")
                vm.call(override, forwarded)  # as the real `check_grad` does
            else:
                self._observe(vm, name, call)
            vm.opaque_operations += 1
            return Unknown(f"the result of `{name}`")

        return Native(run, is_method=True, reads=("*", *parameters))


def _unmodelled(name: str) -> Native:
    def run(vm: Machine, call: Call) -> Unknown:
        vm.opaque_operations += 1
        run_callbacks(vm, call)
        return Unknown(f"`{name}`, which is not evaluated")

    return Native(run, is_method=True, reads=() if name.startswith("check_output") else None)


def _method(run: Callable[[Machine, Call], Value]) -> Native:
    return Native(run, is_method=True)


def _stop(vm: Machine, call: Call) -> NoReturn:
    raise Raised


def _set_up_class(more: Mapping[str, object]) -> Descriptor:
    def run(vm: Machine, call: Call) -> None:
        for name, value in {**harness.CLASS_DEFAULTS, **more, "outputs": Dict()}.items():
            set_attribute(vm, call.get(0), name, value)

    return Descriptor("classmethod", Native(run))


def _infer_dtypes(vm: Machine, call: Call) -> None:
    for position, name in ((1, "dtype"), (2, "output_dtype")):
        found = inferred_dtype(vm, call.get(position))
        if found is not None:
            set_attribute(vm, call.get(0), name, DType(found, is_instance=True) if isinstance(found, str) else found)


def _try_call_once(vm: Machine, call: Call) -> None:
    def first_time() -> None:
        set_attribute(vm, call.get(0), "call_once", True)
        set_attribute(vm, call.get(0), "dtype", call.get(1, "data_type"))

    called = vm.or_else(declared_attribute(vm, call.get(0), "call_once"), lambda: False)
    vm.branch(truth(vm, called), lambda: None, first_time)


def _places() -> List:
    """Two, so that what a loop over them does after its first turn is seen too."""
    return List((Place(), Place()))


def _skip_check_grad(vm: Machine, call: Call) -> Value:
    set_attribute(vm, call.get(0), "no_need_check_grad", True)
    return call.get(0, default=None)


_TEST_CASE: dict[str, Value] = {
    **{name: _unmodelled(name) for name in harness.TEST_CASE_METHODS},
    "fail": _method(_stop),
    "skipTest": _method(_stop),
}
_OP_TEST: dict[str, Value] = {
    **{name: _unmodelled(name) for name in (*harness.OP_TEST_METHODS, "_check_grad_helper")},
    **dict.fromkeys(
        ("np_dtype_to_base_dtype", "np_dtype_to_fluid_dtype", "np_value_to_base_value"), Native(first_argument)
    ),
    "_get_places": _method(lambda vm, call: _places()),
    "infer_dtype_from_inputs_outputs": _method(_infer_dtypes),
    "is_bfloat16_op": _method(lambda vm, call: is_declared(vm, call.get(0), harness.BFLOAT16, "bfloat16")),
    "is_float16_op": _method(lambda vm, call: is_declared(vm, call.get(0), "float16", "float16")),
    "setUpClass": _set_up_class({}),
    "try_call_once": _method(_try_call_once),
}

# The functions of the harness's module.
HELPERS: dict[str, Native] = {
    "convert_float_to_uint16": Native(lambda vm, call: Array(harness.BFLOAT16)),
    "convert_uint16_to_float": Native(lambda vm, call: Array("float32")),
    "get_device_place": Native(lambda vm, call: Place()),
    "get_places": Native(lambda vm, call: _places()),
    "skip_check_grad_ci": Native(lambda vm, call: Native(_skip_check_grad)),
}
