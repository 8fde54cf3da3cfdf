"""Models of the classes in which tests keep their cases: named tuples, dataclasses, namespaces and enums.

A record is an instance of a named tuple or of a dataclass. The class of either lists its fields in `_fields`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from no_grad_lint.analysis.interpreter.attributes import get_attribute, inherited, set_attribute
from no_grad_lint.analysis.interpreter.containers import is_concrete_key, items_of, special_method
from no_grad_lint.analysis.interpreter.escape import escape, forget, is_code, is_special
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.methods import make_dict
from no_grad_lint.analysis.interpreter.subscripts import get_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    Class,
    Constant,
    Dict,
    Function,
    Instance,
    Invocation,
    Items,
    Native,
    Unknown,
    Value,
)

_FIELD = Class("Field", (), {})  # the class of what `dataclasses.field` returns
_UNKNOWN_EQ = Native(lambda vm, call: Unknown("how two records compare", is_nonmutating=True), is_method=True)


def _set_fields(vm: Machine, instance: Instance, fields: Sequence[str], call: Invocation) -> None:
    """Set a record's attributes from the arguments after the first. Defaults stay attributes of the class."""
    if call.unknown_args is not None or call.unknown_keywords is not None:
        forget(vm, instance, Unknown("the arguments of a record", *call.values[1:]))
    positional = zip(fields, call.args[1:], strict=False)
    for name, value in (*positional, *call.keywords.items()):
        set_attribute(vm, instance, name, value)


def _field_value(vm: Machine, record: Value, name: str) -> Value:
    return vm.expect(get_attribute(vm, record, name), name, AttributeError)


def _annotated_names(cls: Class) -> tuple[str, ...]:
    annotations = cls.data.get("__annotations__")
    return tuple(annotations.data) if type(annotations) is Dict else ()


def _as_dict(vm: Machine, call: Invocation) -> Dict | Unknown:
    """Return the fields of the record that is the first argument, by name."""
    record = vm.current_alternative(call.get(0))
    if type(record) is Instance:
        fields = inherited(vm, record.cls.mro, "_fields")
        if isinstance(fields, tuple):
            return Dict({name: _field_value(vm, record, str(name)) for name in fields})
    return Unknown("a record that is not evaluated", record)


def _as_copied_dict(vm: Machine, call: Invocation) -> Value:
    """Model `dataclasses.asdict`, which copies the values."""
    deepcopy = vm.external("copy.deepcopy")
    return vm.apply(deepcopy, _as_dict(vm, call))


def _replace(vm: Machine, call: Invocation) -> Value:
    """Model `dataclasses.replace`, and a named tuple's `_replace`."""
    record = vm.current_alternative(call.get(0))
    values = _as_dict(vm, call)
    if type(record) is not Instance or isinstance(values, Unknown):
        return Unknown("a record that is not evaluated", *call.values)
    return vm.call(record.cls, call.with_args([], values.data | call.keywords))


def _named_tuple_members(fields: tuple[str, ...]) -> dict[str, Value]:
    """Return the class attributes that make a class a named tuple with those fields."""

    def new(vm: Machine, call: Invocation) -> Value:
        cls = vm.current_alternative(call.get(0))
        if type(cls) is not Class:
            return Unknown("a named tuple whose class is not known", *call.values)
        instance = Instance(cls)
        _set_fields(vm, instance, fields, call)
        return instance

    def items(vm: Machine, call: Invocation) -> tuple[Value, ...]:
        record = call.get(0)
        return tuple(_field_value(vm, record, name) for name in fields)

    def item(vm: Machine, call: Invocation) -> Value:
        return get_item(vm, items(vm, call), call.get(1))

    return {
        "__new__": Native(new),
        "__eq__": _UNKNOWN_EQ,
        "_fields": fields,
        "__iter__": Native(items, is_method=True),
        "__getitem__": Native(item, is_method=True),
        "_asdict": Native(_as_dict, is_method=True),
        "_replace": Native(_replace, is_method=True),
    }


def _named_tuple(vm: Machine, call: Invocation) -> Value:
    """Model `collections.namedtuple`."""
    field_names = vm.current_alternative(call.get(1, "field_names"))
    default_values = vm.current_alternative(call.get(None, "defaults", None))
    if isinstance(field_names, str):
        fields: Items = tuple(field_names.replace(",", " ").split())
    else:
        fields = items_of(vm, field_names)
    defaults = () if default_values is None else items_of(vm, default_values)
    if (
        isinstance(fields, Unknown)
        or isinstance(defaults, Unknown)
        or not all(isinstance(field, str) for field in fields)
    ):
        return Unknown("the fields of a named tuple", defaults)
    defaults_by_field = dict(zip(reversed(fields), reversed(defaults), strict=False))  # they are the last fields'
    members = _named_tuple_members(tuple(map(str, fields)))
    return Class("namedtuple", (), defaults_by_field | members)


def _convert_to_named_tuple(vm: Machine, cls: Class) -> None:
    """Make a named tuple of a subclass of `typing.NamedTuple`, unless it already derives from one."""
    if inherited(vm, cls.mro, "_fields") is ABSENT:
        cls.data.update(_named_tuple_members(_annotated_names(cls)))


def _dataclass(vm: Machine, call: Invocation) -> Value:
    """Model `dataclasses.dataclass`, called on a class or with options."""
    if not call.args:
        if "init" in call.keywords or "kw_only" in call.keywords:
            return Unknown("the arguments of a dataclass")
        return Native(_dataclass)
    cls = vm.current_alternative(call.args[0])
    if type(cls) is not Class:
        return cls
    names: list[str] = []
    for ancestor in reversed(cls.mro):
        if ancestor is cls or "_fields" in ancestor.data:
            names += _annotated_names(ancestor)
    fields = tuple(dict.fromkeys(names))
    generated_init = Native(partial(_initialize, fields), is_method=True)
    vm.write(cls, "_fields", fields)
    vm.write(cls, "__eq__", cls.data.get("__eq__", _UNKNOWN_EQ))
    vm.write(cls, "__init__", cls.data.get("__init__", generated_init))
    return cls


def _initialize(fields: tuple[str, ...], vm: Machine, call: Invocation) -> None:
    """Model the `__init__` of a dataclass with those fields, or of a `SimpleNamespace`, which has none."""
    instance = vm.current_alternative(call.get(0))
    if type(instance) is not Instance:
        return
    _set_fields(vm, instance, fields, call)
    positional_count = len(call.args) - 1
    for index, name in enumerate(fields):
        declaration = inherited(vm, instance.cls.mro, name)
        value = get_attribute(vm, instance, name)
        if type(value) is Instance and value.cls is _FIELD:
            value = vm.expect(_default_of(vm, value), name, TypeError)
        vm.write(instance, name, value)
        # Such a field may take no positional argument, so the one that it was given may be a later field's.
        has_options = type(declaration) is Instance and ("init" in declaration.data or "kw_only" in declaration.data)
        if has_options and index < positional_count:
            escape(vm, Unknown("the order of a dataclass's arguments"), instance)
    if post_init := special_method(instance, "__post_init__"):
        vm.apply(post_init)


def _default_of(vm: Machine, field: Instance) -> Value:
    """Return the default that a `dataclasses.field` declares, or ABSENT."""
    factory = field.data.get("default_factory", ABSENT)
    if factory is ABSENT:
        return field.data.get("default", ABSENT)
    return vm.apply(factory)


class _EnumMember(Constant):
    """A member of an enum. It equals only itself, and only its `name` and `value` are known."""

    def __init__(self, cls: Class, name: str, value: Value) -> None:
        self._cls = cls
        self.name = name
        self.value = value

    def __repr__(self) -> str:
        return f"{self._cls.name}.{self.name}"

    def attribute(self, name: str) -> Value:
        if name == "name":
            return self.name
        if name == "value":
            return self.value
        return Unknown(f"`{name}` of an enum's member", self._cls, self.value)


def _convert_to_enum(vm: Machine, cls: Class) -> None:
    """Replace the values in a subclass of `enum.Enum` by members, and let the class be iterated over.

    With a mixin such as `str`, a member acts as its value, so the value stays in its place.
    """
    members: dict[object, Value] = {}  # by value, so that an alias gets the first member that has it
    has_special_methods = any(is_special(name) and type(value) is Function for name, value in cls.data.items())
    has_no_mixin = len(cls.mro) == 2
    if has_no_mixin:
        for name, value in list(cls.data.items()):
            if not isinstance(name, str) or name.startswith("_") or is_code(value):
                continue
            if has_special_methods:
                member: Value = Unknown("an enum with special methods", cls, value)
            else:
                member = _EnumMember(cls, name, value)
            key = value if is_concrete_key(value) else object()
            cls.data[name] = members.setdefault(key, member)
    if members:
        cls.data[ITEMS] = tuple(members.values())
    else:
        cls.data[ITEMS] = Unknown("the members of an enum", is_nonmutating=True)


def _new_typed_dict(vm: Machine, call: Invocation) -> Value:
    """Model `TypedDict.__new__`. A call to one of the program's subclasses makes a plain dict."""
    cls = call.get(0)
    if type(cls) is Class and cls.site is not None:
        return make_dict(vm, call.with_args(call.args[1:]))
    return Unknown("a `TypedDict` made by a call")


def _converting_base(name: str, convert: Callable[[Machine, Class], None], call_reason: str) -> Class:
    """Return a base class that applies `convert` to each of its subclasses.

    Unless `convert` adds a `__new__`, a call to such a class gives an unknown, whose reason is `call_reason`.
    """

    def init_subclass(vm: Machine, call: Invocation) -> None:
        cls = call.get(0)
        if type(cls) is Class:
            convert(vm, cls)

    def new(vm: Machine, call: Invocation) -> Unknown:
        return Unknown(call_reason, *call.values)

    return Class(name, (), {"__init_subclass__": Native(init_subclass), "__new__": Native(new)})


_NAMESPACE_INIT = Native(partial(_initialize, ()), is_method=True)
RECORDS: dict[str, Value] = {
    "collections.namedtuple": Native(_named_tuple),
    "dataclasses.asdict": Native(_as_copied_dict),
    "dataclasses.dataclass": Native(_dataclass),
    "dataclasses.field": Native(lambda vm, call: Instance(_FIELD, dict(call.keywords))),
    "dataclasses.replace": Native(_replace),
    "enum.Enum": _converting_base("Enum", _convert_to_enum, "a look-up in an enum"),
    "types.SimpleNamespace": Class("SimpleNamespace", (), {"__init__": _NAMESPACE_INIT}),
    "typing.NamedTuple": _converting_base("NamedTuple", _convert_to_named_tuple, "the fields of a named tuple"),
    "typing.TypedDict": Class("TypedDict", (), {"__new__": Native(_new_typed_dict)}),
}
