"""Python's built-in names, as far as tests use them to build classes, inputs and sets."""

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
from no_grad_lint.analysis.interpreter.operators import any_of, equal, is_plain, truth
from no_grad_lint.analysis.interpreter.reflection import REFLECTIVE_BUILTINS
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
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

_PURE = ("abs", "chr", "complex", "divmod", "float", "int", "ord", "range", "repr", "round", "str", "sum")
_TYPES: dict[type, str] = {
    **{kind: kind.__name__ for kind in (bool, int, float, complex, str, tuple, range)},
    Text: "str",
    Tuple: "tuple",
    List: "list",
    Set: "set",
    FrozenSet: "frozenset",
    Dict: "dict",
    Class: "type",
}


def look_at(vm: Machine, values: list[Value]) -> None:
    """Showing or comparing values runs generators, and the special methods of objects."""
    if actors := [each for each in values if isinstance(each, (Generator, Instance))]:
        use(vm, Unknown("how an object is shown or compared"), *actors)


def _hasattr(vm: Machine, call: Invocation) -> Value:
    owner, name = vm.pick(call.get(0)), vm.pick(call.get(1))
    if isinstance(owner, Unknown):
        return vm.question(("hasattr", owner, name), owner, name)
    if not isinstance(name, str):
        return Unknown("an attribute's name", is_tame=True)
    return vm.each(optional_attribute(vm, owner, name), lambda found: found is not ABSENT)


def _getattr(vm: Machine, call: Invocation) -> Value:
    owner, name = vm.pick(call.get(0)), vm.pick(call.get(1))
    if not isinstance(name, str):
        why = name if isinstance(name, Unknown) else Unknown("an attribute's name")
        return owner.another(why) if isinstance(owner, Unknown) else Unknown(why.reason, *call.values)
    found = optional_attribute(vm, owner, name) if call.args[2:] else get_attribute(vm, owner, name)
    return vm.expect(vm.or_else(found, lambda: call.get(2)), name, AttributeError)


def _type(vm: Machine, call: Invocation) -> Value:
    first = vm.pick(call.get(0))
    if len(call.args) != 3:
        if isinstance(first, Unknown):
            return first.another()
        may_be_a_subclass = type(first) is Dict and any(path.startswith("collections.") for path in vm.externals)
        if may_be_a_subclass or _may_be_a_tuple(vm, first):
            return Unknown("a type", is_tame=True)
        return first.cls if type(first) is Instance else BUILTINS.get(_TYPES.get(type(first), ""), Unknown("a type"))
    items = items_of(vm, call.args[1])
    bases = [items] if isinstance(items, Unknown) else [vm.pick(base) for base in items]
    update(vm, namespace := Dict(), call.args[2])
    namespace.data.pop("__name__", None)
    fallback = next((base.name for base in bases if type(base) is Class), "?")
    return make_class(vm, first if isinstance(first, str) else fallback, bases, namespace.data, call)


def _may_be_a_tuple(vm: Machine, value: Value) -> bool:
    """A tuple of unknown items is kept as a list."""
    return type(value) is List and not isinstance(items_of(vm, value), tuple)


def builtin_type_name(value: Value) -> str | None:
    return _TYPE_NAMES.get(value) if type(value) is Native else None


def _isinstance(vm: Machine, call: Invocation) -> Value:
    value = vm.pick(call.get(0))

    def is_a(kind: Value) -> Value:
        if isinstance(kind := vm.pick(kind), tuple):
            return any_of(vm, map(is_a, kind))
        name = builtin_type_name(kind)
        if isinstance(value, Unknown):
            is_ruled_out = not value.may_be_none and name in ("str", "tuple", "list", "set", "dict")
            return not is_ruled_out and vm.question(("isinstance", value, id(kind)), value)
        if type(value) is Instance:
            return (name == "tuple" and bool(special_method(value, "_asdict"))) or _is_subclass(value.cls, kind)
        if name in ("list", "tuple") and _may_be_a_tuple(vm, value):
            return Unknown("a type", is_tame=True)
        if name:
            return _TYPES.get(type(value)) == name or (name == "int" and type(value) is bool)
        if type(kind) is Class and not isinstance(value, Constant):
            return kind is BUILTINS["object"]
        is_foreign = type(kind) is External and kind.is_tame and not kind.path.startswith("builtins.")
        return False if is_foreign else Unknown("a type that is not evaluated")

    return is_a(call.get(1))


def _issubclass(vm: Machine, call: Invocation) -> Value:
    cls, wanted = vm.pick(call.get(0)), vm.pick(call.get(1))
    return any_of(vm, (_is_subclass(cls, kind) for kind in (wanted if isinstance(wanted, tuple) else [wanted])))


def _is_subclass(cls: Value, kind: Value) -> Value:
    if type(cls) is Class and (kind in cls.mro or kind is BUILTINS["object"]):
        return True
    is_closed = type(cls) is Class and not any(each.is_library and OPEN in each.data for each in cls.mro)
    is_known = type(kind) is Class or builtin_type_name(kind) or (type(kind) is External and kind.is_tame)
    return False if is_closed and is_known else Unknown("a type that is not evaluated")


def _is_sequence_of(vm: Machine, call: Invocation) -> Value:
    """For a sequence pattern: whether the subject is a sequence of that length."""
    subject = vm.pick(call.get(0))
    if isinstance(subject, (tuple, List, range)):
        return equal(vm, vm.apply(BUILTINS["len"], subject), call.get(1))
    return not isinstance(subject, (*SCALARS, Set, Dict)) and use(vm, Unknown("a structural pattern"), subject)


def _callable(vm: Machine, call: Invocation) -> Value:
    value = vm.pick(call.get(0))
    if isinstance(value, Unknown) or not is_plain(value, "__call__"):
        return Unknown("whether an object can be called")
    return isinstance(value, (Function, Bound, Native, Class))


def _super(vm: Machine, call: Invocation) -> Value:
    cls, receiver = vm.pick(call.get(0)), vm.pick(call.get(1))
    if not call.args and call.scope and (holder := call.scope.holder_of("__class__")):
        cls, receiver = holder.data["__class__"], vm.pick(call.scope.receiver)
    return Super(cls, receiver) if type(cls) is Class else Unknown("a `super()` whose class is not known", receiver)


def _descriptor(kind: str) -> Method:
    return lambda vm, call: Descriptor(kind, call.get(0, "fget"), call.get(1, "fset", None))


def _new(vm: Machine, call: Invocation) -> Value:
    cls = vm.pick(call.get(0))
    return Instance(cls) if type(cls) is Class else Unknown("an object whose class is not known", cls)


_FUNCTIONS: dict[str, Method] = {
    **ITERATION,
    **{name: pure(getattr(builtins, name)) for name in _PURE},
    **{name: _descriptor(name) for name in ("classmethod", "property", "staticmethod")},
    ".is_sequence_of": _is_sequence_of,
    "bool": lambda vm, call: truth(vm, call.get(0, default=False)),
    "callable": _callable,
    "dict": make_dict,
    "hasattr": _hasattr,
    "isinstance": _isinstance,
    "issubclass": _issubclass,
    "print": lambda vm, call: look_at(vm, call.args),
    "super": _super,
    "type": _type,
}
_NOTHING = Native(lambda vm, call: None)
BUILTINS: dict[str, Value] = {
    **{name: External(f"builtins.{name}", is_tame=True) for name in dir(builtins) if not name.startswith("_")},
    **{name: Native(function) for name, function in _FUNCTIONS.items()},
    **{name: Native(each, is_reflective=True) for name, each in (REFLECTIVE_BUILTINS | {"getattr": _getattr}).items()},
    **EXCEPTIONS,
    "object": Class("object", (), {"__init__": _NOTHING, "__init_subclass__": _NOTHING, "__new__": Native(_new)}),
    "__file__": Unknown("`__file__`", is_tame=True),
}
_TYPE_NAMES = {BUILTINS[name]: name for name in _TYPES.values()}
