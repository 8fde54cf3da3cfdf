"""Models `OpTest`, `XPUOpTest` and the functions of their module, whether or not their source is at hand."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

from no_grad_lint.analysis.frameworks.unittest import native_method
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
from no_grad_lint.analysis.models.modes import ModeDefaults, mode_defaults
from no_grad_lint.analysis.models.precision import assign_dtypes, declared_half_precision, infer_dtype, settle_dtype
from no_grad_lint.paddle import harness

# It gets the name of the check method, and the call with the test as its first argument.
CheckObserver = Callable[[Machine, str, Invocation], None]


class Harness:
    """The harness's classes. Each evaluation has its own, as programs may patch them.

    `op_test` and `xpu_op_test` stand in where the source is missing. A class that has source is adopted instead.
    """

    def __init__(self, test_case: Class, observe: CheckObserver, observe_gradient: CheckObserver) -> None:
        self._observe = observe
        self._methods = _MODELLED_METHODS | {
            name: native_method(partial(_take_gradient, name, observe_gradient)) for name in harness.HARNESS_GRADIENTS
        }
        self.checks = {name: native_method(partial(self._check, name)) for name in harness.CHECKS}
        self.op_test = Class("OpTest", (test_case,), {**_STAND_IN_METHODS, **self._methods, **self.checks})
        xpu_members = {"setUpClass": _stand_in_set_up_class(harness.XPU_CLASS_DEFAULTS), **_MODELLED_XPU_METHODS}
        self.xpu_op_test = Class("XPUOpTest", (self.op_test,), xpu_members)
        self.classes = {self.op_test}  # an op test is a subclass of any of these
        self._mode_defaults: dict[Class, dict[str, ModeDefaults]] = {}  # by adopted class, then by check method

    def adopt(self, cls: Class) -> None:
        """Make a class of the project a harness class, with models in place of the methods that have them."""
        self._mode_defaults[cls] = mode_defaults(cls)
        get_places = cls.data.get("_get_places")
        cls.data |= self._methods
        if type(get_places) is Function and "CustomPlace" in (get_places.code.body.text or ""):
            cls.data["_get_places"] = PLACES_WITH_CUSTOM
        cls.data |= self.checks
        if cls.name == "XPUOpTest":
            cls.data |= _MODELLED_XPU_METHODS
        cls.is_library = True
        self.classes.add(cls)
        set_up = _decorated_function(cls, "setUpClass")
        if set_up is not None and _sets_up_every_class_alike(set_up.code):
            cls.data["setUpClass"] = Descriptor("classmethod", _memoize_set_up_class(set_up))
        tear_down = _decorated_function(cls, "tearDownClass")
        if tear_down is not None and not names_a_check(effects_of(tear_down.code.body.statements)):
            del cls.data["tearDownClass"]  # as a rule it only asserts, and is costly to evaluate

    def is_op_test(self, cls: Class) -> bool:
        return not self.classes.isdisjoint(cls.mro)

    def mode_defaults(self, test: Value, method: str) -> ModeDefaults:
        """Return the flags, such as `check_pir`, that a check method has in a test's harness, with their defaults."""
        if type(test) is Instance:
            for cls in test.cls.mro:
                if method in self._mode_defaults.get(cls, ()):
                    return self._mode_defaults[cls][method]
        return dict(harness.MODE_FLAGS)

    def _check(self, name: str, vm: Machine, call: Invocation) -> Value:
        """Model the check method `name` by reporting the call, unless the real one would hand it to an override."""
        test = call.get(0)
        override = None
        if name == "check_grad":
            with_place = get_attribute(vm, test, "check_grad_with_place")
            is_modelled = type(with_place) is Bound and with_place.function is self.checks["check_grad_with_place"]
            if type(test) is Instance and not is_modelled:
                override = with_place
        if override is None:
            self._observe(vm, name, call)
        else:
            _check_grad_on_each_place(vm, test, override, call)
        if name.startswith("check"):
            return None
        return Unknown(f"the result of `{name}`", is_nonmutating=True)


def _take_gradient(name: str, observe: CheckObserver, vm: Machine, call: Invocation) -> Value:
    """Model a method such as `_get_gradient`, with which a test gets gradients to compare for itself."""
    observe(vm, name, call)
    return vm.call(harness_stub(name, is_method=True), call)


def _check_grad_on_each_place(vm: Machine, test: Value, check_grad_with_place: Value, call: Invocation) -> None:
    """Forward a call to `check_grad` to an override of `check_grad_with_place`, as the real `check_grad` does."""
    parameters = harness.CHECKS["check_grad"]
    args = [call.get(position, name, None) for position, name in enumerate(parameters, start=1)]
    args += call.args[len(parameters) + 1 :]
    options = {name: value for name, value in call.keywords.items() if name not in parameters}

    def check_on(place: Value) -> None:
        vm.call(check_grad_with_place, call.with_args([place, *args], options))

    places = vm.apply(get_attribute(vm, test, "_get_places"))
    iterate(vm, places, check_on)


def names_a_check(effects: Effects) -> bool:
    """Tell whether code has the name of a gradient check among its attributes, variables or strings."""
    return any(
        not harness.CHECK_WORDS.isdisjoint(words) for words in (effects.attributes, effects.reads, effects.strings)
    )


def _decorated_function(cls: Class, name: str) -> Function | None:
    """Return the function behind a class's own class method, or other descriptor, if it has one of that name."""
    descriptor = cls.data.get(name)
    if type(descriptor) is Descriptor and type(descriptor.function) is Function:
        return descriptor.function
    return None


@lru_cache(maxsize=8)
def _sets_up_every_class_alike(set_up_class: form.Define) -> bool:
    """Tell whether a `setUpClass` gives every class the same attributes, so that it need be evaluated only once.

    It does if it uses its class only to store literals, and private values that it needs itself.
    """
    names_for_class = (*set_up_class.signature.positional, "super")
    uses = 0
    harmless_stores = 0
    for statement in set_up_class.body.statements:
        for node in form.descend(statement):
            match node:
                case form.Name() if node.name in names_for_class:
                    uses += 1
                case form.Assign([form.Attribute(form.Name(owner), attribute)], value) if owner in names_for_class:
                    is_empty_display = type(value) is form.Display and not value.items
                    if attribute.startswith("_") or type(value) is form.Const or is_empty_display:
                        harmless_stores += 1
    return uses == harmless_stores


def _memoize_set_up_class(set_up_class: Function) -> Native:
    """Return a `setUpClass` that evaluates the real one just once, and gives each class a copy of what that stored."""
    template = Class("", (), {})

    def run(vm: Machine, call: Invocation) -> None:
        if not template.data:
            with vm.without_undo():
                vm.apply(set_up_class, template)
        cls = call.get(0)
        for name, value in template.data.items():
            if isinstance(value, (Collection, Dict)):
                value = shallow_copy(value)
            set_attribute(vm, cls, name, value)

    return Native(run)


def _stand_in_set_up_class(extra_defaults: Mapping[str, Value]) -> Descriptor:
    """Return a `setUpClass` for a harness whose source is missing."""

    def run(vm: Machine, call: Invocation) -> None:
        cls = call.get(0)
        defaults = {**harness.CLASS_DEFAULTS, **extra_defaults, "outputs": Dict()}
        for name, value in defaults.items():
            set_attribute(vm, cls, name, value)

    return Descriptor("classmethod", Native(run))


def harness_stub(name: str, *, is_method: bool) -> Native:
    """Return a stub for one of the functions with which the harness runs an op.

    The stub returns an unknown and changes no container that it is given. That of a `check_output` method also sets the
    test's dtype, as the real one does.
    """
    settles_dtype = name.startswith("check_output")
    first_lent = 1 if is_method else 0  # a method leaves the test itself as it is

    def run(vm: Machine, call: Invocation) -> Value:
        if settles_dtype:
            settle_dtype(vm, call.get(0))
        return lend(vm, Unknown(f"`{name}`, which is not evaluated", is_nonmutating=True), *call.values[first_lent:])

    return Native(run, is_method=is_method)


# The functions below model those of the harness that have the same names.


def _check_grad_helper(vm: Machine, call: Invocation) -> None:
    settle_dtype(vm, call.get(0))


def _get_places(vm: Machine, call: Invocation) -> List:
    return List((Place("cpu"), Place("gpu")))


def _infer_dtype_from_inputs_outputs(vm: Machine, call: Invocation) -> None:
    input_dtype = infer_dtype(vm, call.get(1))
    output_dtype = infer_dtype(vm, call.get(2))
    assign_dtypes(vm, call.get(0), input_dtype, output_dtype)


def _is_float16_op(vm: Machine, call: Invocation) -> Value:
    is_float16, _ = declared_half_precision(vm, call.get(0))
    return is_float16


def _is_bfloat16_op(vm: Machine, call: Invocation) -> Value:
    _, is_bfloat16 = declared_half_precision(vm, call.get(0))
    return is_bfloat16


def _try_call_once(vm: Machine, call: Invocation) -> None:
    test = call.get(0)

    def set_dtype() -> None:
        set_attribute(vm, test, "call_once", True)
        set_attribute(vm, test, "dtype", call.get(1, "data_type"))

    was_called = vm.or_else(get_attribute(vm, test, "call_once"), lambda: False)
    vm.branch(truth(vm, was_called), lambda: None, set_dtype)


def _skip_check_grad_ci(vm: Machine, call: Invocation) -> Native:
    def decorate(vm: Machine, decoration: Invocation) -> Value:
        set_attribute(vm, decoration.get(0), "no_need_check_grad", True)
        return decoration.get(0, default=None)

    return Native(decorate)


# These replace the harness's methods even where its source is at hand.
_MODELLED_METHODS: dict[str, Value] = {
    **{name: harness_stub(name, is_method=True) for name in harness.OP_TEST_METHODS},
    "_check_grad_helper": native_method(_check_grad_helper),
    "_get_places": native_method(_get_places),
    "infer_dtype_from_inputs_outputs": native_method(_infer_dtype_from_inputs_outputs),
    "is_bfloat16_op": native_method(_is_bfloat16_op),
    "is_float16_op": native_method(_is_float16_op),
}
# This is the `_get_places` of a harness that also runs each check on a custom device, as Paddle's does since 2025.
PLACES_WITH_CUSTOM = native_method(lambda vm, call: List((Place("cpu"), Place("gpu"), Place("custom"))))
XPU_PLACES = native_method(lambda vm, call: List((Place("xpu"),)))  # an XPU test is known by having this `_get_places`
_MODELLED_XPU_METHODS: dict[str, Value] = {"_get_places": XPU_PLACES}
# These are used only where the source is missing.
_STAND_IN_METHODS: dict[str, Value] = {
    **dict.fromkeys(
        ("np_dtype_to_base_dtype", "np_dtype_to_fluid_dtype", "np_value_to_base_value"), Native(first_argument)
    ),
    "setUpClass": _stand_in_set_up_class({}),
    "try_call_once": native_method(_try_call_once),
}
# These replace the functions of the harness's module.
HARNESS_FUNCTIONS: dict[str, Native] = {
    **{name: harness_stub(name, is_method=False) for name in harness.OP_TEST_FUNCTIONS},
    "convert_float_to_uint16": Native(lambda vm, call: Array(harness.BFLOAT16)),
    "convert_uint16_to_float": Native(lambda vm, call: Array("float32")),
    "skip_check_grad_ci": Native(_skip_check_grad_ci),
}
