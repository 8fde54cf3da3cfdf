"""The methods and helpers of the harness that are known by table, and stand-ins for where its source is missing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

from no_grad_lint.analysis.frameworks.unittest import method
from no_grad_lint.analysis.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.analysis.interpreter.escape import lend
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.methods import shallow_copy
from no_grad_lint.analysis.interpreter.operators import truth
from no_grad_lint.analysis.interpreter.stdlib import first_argument
from no_grad_lint.analysis.interpreter.values import (
    Bound,
    Class,
    Collection,
    Descriptor,
    Dict,
    Function,
    Instance,
    Invocation,
    List,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import Effects, effects_of
from no_grad_lint.analysis.models.api import Place
from no_grad_lint.analysis.models.arrays import Array
from no_grad_lint.analysis.models.precision import assign_dtypes, declared_halves, inferred_dtype, settle_dtype
from no_grad_lint.paddle import harness

# Gets the name of the method, and the call with the test as its first argument.
CheckObserver = Callable[[Machine, str, Invocation], None]


class Harness:
    """Each evaluation has its own, as programs may patch its classes."""

    def __init__(self, test_case: Class, observe: CheckObserver) -> None:
        self._observe = observe
        self.checks = {name: method(partial(self._check, name)) for name in harness.CHECKS}
        self.op_test = Class("OpTest", (test_case,), {**_STAND_IN, **_TABLE, **self.checks})
        xpu_members = {"setUpClass": _set_up_class(harness.XPU_CLASS_DEFAULTS), **_XPU_TABLE}
        self.xpu_op_test = Class("XPUOpTest", (self.op_test,), xpu_members)
        self.classes = {self.op_test}

    def adopt(self, cls: Class) -> None:
        """Put the table's methods in place of those that a class's source has."""
        cls.data |= {**_TABLE, **self.checks, **(_XPU_TABLE if cls.name == "XPUOpTest" else {})}
        cls.is_library = True
        self.classes.add(cls)
        match cls.data.get("setUpClass"):
            case Descriptor(function=Function() as function) if _only_stores_into_its_class(function.code):
                cls.data["setUpClass"] = Descriptor("classmethod", _once_for_all(function))
        match cls.data.get("tearDownClass"):  # as a rule it only asserts, at some cost
            case Descriptor(function=Function(code=code)) if not marks_a_check(effects_of(code.body.statements)):
                del cls.data["tearDownClass"]

    def is_op_test(self, cls: Class) -> bool:
        return not self.classes.isdisjoint(cls.mro)

    def _check(self, name: str, vm: Machine, call: Invocation) -> Value:
        test = call.get(0)
        override = get_attribute(vm, test, "check_grad_with_place") if name == "check_grad" else None
        is_own = type(override) is Bound and override.function is self.checks["check_grad_with_place"]
        if override is not None and type(test) is Instance and not is_own:
            # As the real `check_grad` does.
            given = [call.get(index, each, None) for index, each in enumerate(harness.CHECKS[name], 1)]
            options = {key: value for key, value in call.keywords.items() if key not in harness.CHECKS[name]}

            def forward(place: Value) -> None:
                vm.call(override, call.with_args([place, *given, *call.args[len(given) + 1 :]], options))

            iterate(vm, vm.apply(get_attribute(vm, test, "_get_places")), forward)
        else:
            self._observe(vm, name, call)
        return None if name.startswith("check") else Unknown(f"the result of `{name}`", is_tame=True)


def marks_a_check(effects: Effects) -> bool:
    return any(
        not harness.CHECK_WORDS.isdisjoint(each) for each in (effects.attributes, effects.reads, effects.strings)
    )


@lru_cache(maxsize=8)
def _only_stores_into_its_class(code: form.Define) -> bool:
    """Whether it gives every class the same: literals, and under private names what it needs for itself."""
    nodes = [node for each in code.body.statements for node in form.descend(each)]
    uses = sum(type(node) is form.Name and node.name in (*code.signature.positional, "super") for node in nodes)
    for node in nodes:
        match node:
            case form.Assign([form.Attribute(form.Name(), name)], value):
                uses -= name[0] == "_" or type(value) is form.Const or (type(value) is form.Display and not value.items)
    return uses == 0


def _once_for_all(function: Function) -> Native:
    """It runs for every class, so it is evaluated for one, and the others get copies."""
    model = Class("", (), {})

    def run(vm: Machine, call: Invocation) -> None:
        if not model.data:
            with vm.lastingly():
                vm.apply(function, model)
        for name, value in model.data.items():
            set_attribute(
                vm, call.get(0), name, shallow_copy(value) if isinstance(value, (Collection, Dict)) else value
            )

    return Native(run)


def machinery(name: str, is_method: bool = True) -> Native:
    def run(vm: Machine, call: Invocation) -> Value:
        if name.startswith("check_output"):
            settle_dtype(vm, call.get(0))
        return lend(vm, Unknown(f"`{name}`, which is not evaluated", is_tame=True), *call.values[is_method:])

    return Native(run, is_method)


def _set_up_class(more: Mapping[str, Value]) -> Descriptor:
    def run(vm: Machine, call: Invocation) -> None:
        for name, value in {**harness.CLASS_DEFAULTS, **more, "outputs": Dict()}.items():
            set_attribute(vm, call.get(0), name, value)

    return Descriptor("classmethod", Native(run))


def _infer_dtypes(vm: Machine, call: Invocation) -> None:
    assign_dtypes(vm, call.get(0), inferred_dtype(vm, call.get(1)), inferred_dtype(vm, call.get(2)))


def _try_call_once(vm: Machine, call: Invocation) -> None:
    def first_time() -> None:
        set_attribute(vm, call.get(0), "call_once", True)
        set_attribute(vm, call.get(0), "dtype", call.get(1, "data_type"))

    called = vm.or_else(get_attribute(vm, call.get(0), "call_once"), lambda: False)
    vm.branch(truth(vm, called), lambda: None, first_time)


def _places(vm: Machine, call: Invocation) -> List:
    return List((Place("cpu"), Place("gpu")))


def _skip_check_grad(vm: Machine, call: Invocation) -> Value:
    set_attribute(vm, call.get(0), "no_need_check_grad", True)
    return call.get(0, default=None)


_TABLE: dict[str, Value] = {
    **{name: machinery(name) for name in harness.OP_TEST_METHODS},
    "_check_grad_helper": method(lambda vm, call: settle_dtype(vm, call.get(0))[0] and None),
    "_get_places": method(_places),
    "infer_dtype_from_inputs_outputs": method(_infer_dtypes),
    "is_bfloat16_op": method(lambda vm, call: declared_halves(vm, call.get(0))[1]),
    "is_float16_op": method(lambda vm, call: declared_halves(vm, call.get(0))[0]),
}
XPU_PLACES = method(lambda vm, call: List((Place("xpu"),)))
_XPU_TABLE: dict[str, Value] = {"_get_places": XPU_PLACES}
_STAND_IN: dict[str, Value] = {
    **dict.fromkeys(
        ("np_dtype_to_base_dtype", "np_dtype_to_fluid_dtype", "np_value_to_base_value"), Native(first_argument)
    ),
    "setUpClass": _set_up_class({}),
    "try_call_once": method(_try_call_once),
}
# The functions of the harness's module.
HELPERS: dict[str, Native] = {
    **{name: machinery(name, is_method=False) for name in harness.OP_TEST_FUNCTIONS},
    "convert_float_to_uint16": Native(lambda vm, call: Array(harness.BFLOAT16)),
    "convert_uint16_to_float": Native(lambda vm, call: Array("float32")),
    "skip_check_grad_ci": Native(lambda vm, call: Native(_skip_check_grad)),
}
