"""Models of Python's built-in names, as far as tests use them to build classes, inputs and sets."""

from __future__ import annotations

import builtins

from no_grad_lint.analysis.interpreter.attributes import get_attribute, optional_attribute
from no_grad_lint.analysis.interpreter.containers import items_of, pure, special_method, update
from no_grad_lint.analysis.interpreter.definitions import make_class
from no_grad_lint.analysis.interpreter.escape import use
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.iteration import ITERATION
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.methods import make_dict
from no_grad_lint.analysis.interpreter.operators import any_of, equal, surely_lacks, truth
from no_grad_lint.analysis.interpreter.reflection import REFLECTIVE_BUILTINS
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
    SCALARS,
    Bound,
    Class,
    Constant,
    Descriptor,
    Dict,
    External,
    FrozenSet,
    Function,
    Generator,
    Instance,
    Invocation,
    List,
    Native,
    Set,
    Super,
    Text,
    Tuple,
    Unknown,
    Value,
)

# The built-in functions that have no side effects, so that the real ones can be run on known values.
_PURE = ("abs", "chr", "complex", "divmod", "float", "int", "ord", "range", "repr", "round", "str", "sum")
# For each type of the interpreter's values, the name of the built-in type that the program sees.
_TYPE_NAMES: dict[type, str] = {
    **{python_type: python_type.__name__ for python_type in (bool, int, float, complex, str, tuple, range)},
    Text: "str",
    Tuple: "tuple",
    List: "list",
    Set: "set",
    FrozenSet: "frozenset",
    Dict: "dict",
    Class: "type",
}


def print_or_compare(vm: Machine, values: list[Value]) -> None:
    """Apply the side effects of printing or comparing values, which may run generators and special methods."""
    objects = [value for value in values if isinstance(value, (Generator, Instance))]
    if objects:
        use(vm, Unknown("how an object is shown or compared"), *objects)


def builtin_type_name(value: Value) -> str | None:
    """Return "int" for the class `int` itself, and so on, or None if `value` is not a modelled built-in type."""
    return _NAMES_OF_TYPE_MODELS.get(value) if type(value) is Native else None


def _hasattr(vm: Machine, call: Invocation) -> Value:
    owner = vm.current_alternative(call.get(0))
    name = vm.current_alternative(call.get(1))
    if isinstance(owner, Unknown):
        return vm.memoized_unknown(("hasattr", owner, name), owner, name)
    if not isinstance(name, str):
        return Unknown("an attribute's name", is_nonmutating=True)
    return vm.map_alternatives(optional_attribute(vm, owner, name), lambda attribute: attribute is not ABSENT)


def _getattr(vm: Machine, call: Invocation) -> Value:
    owner = vm.current_alternative(call.get(0))
    name = vm.current_alternative(call.get(1))
    if not isinstance(name, str):
        why = name if isinstance(name, Unknown) else Unknown("an attribute's name")
        if isinstance(owner, Unknown):
            return owner.derive(why)
        return Unknown(why.reason, *call.values)
    has_default = len(call.args) > 2
    get = optional_attribute if has_default else get_attribute
    attribute = vm.or_else(get(vm, owner, name), lambda: call.get(2))
    return vm.expect(attribute, name, AttributeError)


def _type(vm: Machine, call: Invocation) -> Value:
    """Model both `type(value)` and `type(name, bases, namespace)`."""
    first = vm.current_alternative(call.get(0))
    if len(call.args) == 3:
        return _new_class(vm, first, call)
    if isinstance(first, Unknown):
        return first.derive()
    # An `OrderedDict` or a `defaultdict` is kept as a plain dict.
    may_be_a_subclass = type(first) is Dict and any(path.startswith("collections.") for path in vm.externals)
    if may_be_a_subclass or _may_be_a_tuple(vm, first):
        return Unknown("a type", is_nonmutating=True)
    if type(first) is Instance:
        return first.cls
    type_name = _TYPE_NAMES.get(type(first), "")
    return BUILTINS.get(type_name, Unknown("a type"))


def _new_class(vm: Machine, name: Value, call: Invocation) -> Class:
    """Model `type(name, bases, namespace)`. A class whose name is unknown takes that of its first known base."""
    items = items_of(vm, call.args[1])
    bases = [items] if isinstance(items, Unknown) else [vm.current_alternative(base) for base in items]
    namespace = Dict()
    update(vm, namespace, call.args[2])
    namespace.data.pop("__name__", None)
    if not isinstance(name, str):
        name = next((base.name for base in bases if type(base) is Class), "?")
    return make_class(vm, name, bases, namespace.data, call)


def _may_be_a_tuple(vm: Machine, value: Value) -> bool:
    """Tell whether a list may stand for a tuple, since a tuple of unknown items is kept as a list."""
    return type(value) is List and not isinstance(items_of(vm, value), tuple)


def _isinstance(vm: Machine, call: Invocation) -> Value:
    return _is_instance_of(vm, vm.current_alternative(call.get(0)), call.get(1))


def _is_instance_of(vm: Machine, value: Value, classinfo: Value) -> Value:
    """Tell whether `value` is an instance of a type, or of any in a tuple of types."""
    classinfo = vm.current_alternative(classinfo)
    if isinstance(classinfo, tuple):
        return any_of(vm, (_is_instance_of(vm, value, option) for option in classinfo))
    type_name = builtin_type_name(classinfo)
    if isinstance(value, Unknown):
        is_library_object = not value.may_be_none
        if is_library_object and type_name in ("str", "tuple", "list", "set", "dict"):
            return False
        return vm.memoized_unknown(("isinstance", value, id(classinfo)), value)
    if type(value) is Instance:
        if type_name == "tuple" and special_method(value, "_asdict"):  # a named tuple
            return True
        return _is_subclass_of(value.cls, classinfo)
    if type_name in ("list", "tuple") and _may_be_a_tuple(vm, value):
        return Unknown("a type", is_nonmutating=True)
    if type_name:
        return _TYPE_NAMES.get(type(value)) == type_name or (type_name == "int" and type(value) is bool)
    if type(classinfo) is Class and not isinstance(value, Constant):
        return classinfo is BUILTINS["object"]
    if type(classinfo) is External and classinfo.is_nonmutating and not classinfo.path.startswith("builtins."):
        return False  # the type is a library's
    return Unknown("a type that is not evaluated")


def _issubclass(vm: Machine, call: Invocation) -> Value:
    cls = vm.current_alternative(call.get(0))
    classinfo = vm.current_alternative(call.get(1))
    bases = classinfo if isinstance(classinfo, tuple) else [classinfo]
    return any_of(vm, (_is_subclass_of(cls, base) for base in bases))


def _is_subclass_of(cls: Value, base: Value) -> Value:
    """Tell whether `cls` derives from `base`. A no is certain only if `base` and every ancestor of `cls` are known."""
    if type(cls) is Class:
        if base in cls.mro or base is BUILTINS["object"]:
            return True
        has_unknown_ancestor = any(ancestor.is_library and OTHER_KEYS in ancestor.data for ancestor in cls.mro)
        is_base_known = (
            type(base) is Class or builtin_type_name(base) or (type(base) is External and base.is_nonmutating)
        )
        if is_base_known and not has_unknown_ancestor:
            return False
    return Unknown("a type that is not evaluated")


def _is_sequence_of(vm: Machine, call: Invocation) -> Value:
    """Tell whether the subject of a `match` is a sequence of a given length. A sequence pattern is lowered to this."""
    subject = vm.current_alternative(call.get(0))
    if isinstance(subject, (tuple, List, range)):
        return equal(vm, vm.apply(BUILTINS["len"], subject), call.get(1))
    if isinstance(subject, (*SCALARS, Set, Dict)):
        return False
    return use(vm, Unknown("a structural pattern"), subject)


def _callable(vm: Machine, call: Invocation) -> Value:
    value = vm.current_alternative(call.get(0))
    if isinstance(value, Unknown) or not surely_lacks(value, "__call__"):
        return Unknown("whether an object can be called")
    return isinstance(value, (Function, Bound, Native, Class))


def _super(vm: Machine, call: Invocation) -> Value:
    cls = vm.current_alternative(call.get(0))
    receiver = vm.current_alternative(call.get(1))
    if not call.args and call.scope:
        class_cell = call.scope.holder_of("__class__")
        if class_cell:
            cls = class_cell.data["__class__"]
            receiver = vm.current_alternative(call.scope.receiver)
    if type(cls) is not Class:
        return Unknown("a `super()` whose class is not known", receiver)
    return Super(cls, receiver)


def _descriptor_model(kind: str) -> Method:
    """Return the model of `classmethod`, `property` or `staticmethod`."""
    return lambda vm, call: Descriptor(kind, call.get(0, "fget"), call.get(1, "fset", None))


def _object_new(vm: Machine, call: Invocation) -> Value:
    cls = vm.current_alternative(call.get(0))
    if type(cls) is not Class:
        return Unknown("an object whose class is not known", cls)
    return Instance(cls)


_FUNCTIONS: dict[str, Method] = {
    **ITERATION,
    **{name: pure(getattr(builtins, name)) for name in _PURE},
    **{name: _descriptor_model(name) for name in ("classmethod", "property", "staticmethod")},
    ".is_sequence_of": _is_sequence_of,
    "bool": lambda vm, call: truth(vm, call.get(0, default=False)),
    "callable": _callable,
    "dict": make_dict,
    "hasattr": _hasattr,
    "isinstance": _isinstance,
    "issubclass": _issubclass,
    "print": lambda vm, call: print_or_compare(vm, call.args),
    "super": _super,
    "type": _type,
}
_REFLECTIVE_FUNCTIONS: dict[str, Method] = {**REFLECTIVE_BUILTINS, "getattr": _getattr}
_NO_OP = Native(lambda vm, call: None)
# Every built-in name starts as unevaluated code, and the later entries replace those that have a model.
BUILTINS: dict[str, Value] = {
    **{name: External(f"builtins.{name}", is_nonmutating=True) for name in dir(builtins) if not name.startswith("_")},
    **{name: Native(function) for name, function in _FUNCTIONS.items()},
    **{name: Native(function, is_reflective=True) for name, function in _REFLECTIVE_FUNCTIONS.items()},
    **EXCEPTIONS,
    "object": Class("object", (), {"__init__": _NO_OP, "__init_subclass__": _NO_OP, "__new__": Native(_object_new)}),
    "__file__": Unknown("`__file__`", is_nonmutating=True),
}
_NAMES_OF_TYPE_MODELS = {BUILTINS[name]: name for name in _TYPE_NAMES.values()}
