"""The classes in which tests keep their cases: named tuples, dataclasses, namespaces and enums."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import libcst as cst

from no_grad_lint.interpreter.attributes import get_attribute, inherited, set_attribute
from no_grad_lint.interpreter.containers import forget, is_key, items_of, special_method
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.methods import Method, make_dict
from no_grad_lint.interpreter.operators import get_item
from no_grad_lint.interpreter.values import (
    ABSENT,
    ITEMS,
    Call,
    Class,
    Constant,
    Descriptor,
    Dict,
    Function,
    Instance,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.source.nodes import dotted_name, walk

_FIELD = Class("Field", (), {})


def _fill(vm: Machine, instance: Value, fields: Sequence[str], call: Call) -> None:
    """Set a record's attributes from the arguments after the first. Defaults stay attributes of the class."""
    args = call.args[1:]
    for name, value in (*zip(fields, args, strict=False), *call.keywords.items()):
        set_attribute(vm, instance, name, value)
    if call.more_args is not None or call.more_keywords is not None:
        why = Unknown("the arguments of a record")
        forget(vm, instance, why)
        for name in set(fields[len(args) :]) - call.keywords.keys():
            set_attribute(vm, instance, name, why.another())


def _annotated_names(cls: Class) -> Iterator[str]:
    body = cls.site.node.body if cls.site and isinstance(cls.site.node, cst.ClassDef) else None
    for node in walk(body, skip=(cst.FunctionDef, cst.ClassDef)) if body else ():
        if isinstance(node, cst.AnnAssign):
            yield dotted_name(node.target)


def _as_dict(vm: Machine, call: Call) -> Value:
    record = vm.pick(call.get(0))
    fields = inherited(vm, record.cls.mro, "_fields") if type(record) is Instance else None
    if not isinstance(fields, tuple):
        return Unknown("a record that is not evaluated")
    return Dict({name: vm.expect(get_attribute(vm, record, name), name) for name in fields})


def _replace(vm: Machine, call: Call) -> Value:
    record, values = vm.pick(call.get(0)), _as_dict(vm, call)
    if isinstance(values, Unknown):
        return values
    return vm.call(record.cls, call.with_args([], values.data | call.keywords))


def _tuple_members(fields: tuple[str, ...]) -> dict[str, Value]:
    def new(vm: Machine, call: Call) -> Value:
        if type(cls := vm.pick(call.get(0))) is not Class:
            return Unknown("a named tuple whose class is not known")
        _fill(vm, instance := Instance(cls), fields, call)
        return instance

    def items(vm: Machine, call: Call) -> tuple[Value, ...]:
        return tuple(vm.expect(get_attribute(vm, call.get(0), name), name) for name in fields)

    methods: dict[str, Method] = {
        "__iter__": items,
        "__getitem__": lambda vm, call: get_item(vm, items(vm, call), call.get(1)),
        "_asdict": _as_dict,
        "_replace": _replace,
    }
    return {"__new__": Native(new), "_fields": fields} | {
        name: Native(method, is_method=True) for name, method in methods.items()
    }


def _named_tuple(vm: Machine, call: Call) -> Value:
    names, given = vm.pick(call.get(1, "field_names")), vm.pick(call.get(None, "defaults", None))
    fields = tuple(names.replace(",", " ").split()) if isinstance(names, str) else items_of(vm, names)
    defaults = () if given is None else items_of(vm, given)
    if isinstance(fields, Unknown) or isinstance(defaults, Unknown) or not all(isinstance(n, str) for n in fields):
        return Unknown("the fields of a named tuple")
    return Class("namedtuple", (), dict(zip(fields[::-1], defaults[::-1], strict=False)) | _tuple_members(fields))


def _become_named_tuple(vm: Machine, call: Call) -> None:
    if inherited(vm, (cls := call.args[0]).mro, "_fields") is ABSENT:
        cls.data.update(_tuple_members(tuple(_annotated_names(cls))))


def _dataclass(vm: Machine, call: Call) -> Value:
    if not call.args:
        return Native(_dataclass)
    cls = vm.pick(call.args[0])
    if type(cls) is Class and "__init__" not in cls.data:
        fields = tuple(dict.fromkeys(name for holder in reversed(cls.mro) for name in _annotated_names(holder)))
        vm.write(cls, "_fields", fields)
        vm.write(cls, "__init__", Native(partial(_initialize, fields), is_method=True))
    return cls


def _initialize(fields: tuple[str, ...], vm: Machine, call: Call) -> None:
    instance = vm.pick(call.get(0))
    if type(instance) is not Instance:
        return
    _fill(vm, instance, fields, call)
    for name in fields:
        field = get_attribute(vm, instance, name)
        if type(field) is Instance and field.cls is _FIELD:
            factory = field.data.get("default_factory", ABSENT)
            default = field.data.get("default", ABSENT) if factory is ABSENT else vm.apply(factory)
            vm.write(instance, name, vm.expect(default, name))
    if hook := special_method(instance, "__post_init__"):
        vm.apply(hook)


class _EnumMember(Constant):
    def __init__(self, cls: Class, name: str, value: Value) -> None:
        self._label, self.name, self.value = f"{cls.name}.{name}", name, value

    def __repr__(self) -> str:
        return self._label

    def attribute(self, name: str) -> Value:
        return getattr(self, name) if name in ("name", "value") else super().attribute(name)


def _become_enum(vm: Machine, call: Call) -> None:
    """With a mixin such as `str`, a member acts as its value, so the value stays in its place."""
    cls = call.args[0]
    if len(cls.mro) > 2:
        return
    members: dict[object, _EnumMember] = {}
    for name, value in list(cls.data.items()):
        if isinstance(name, str) and not name.startswith("_") and not isinstance(value, (Function, Descriptor)):
            cls.data[name] = members.setdefault(value if is_key(value) else object(), _EnumMember(cls, name, value))
    cls.data[ITEMS] = tuple(members.values())


def _typed_dict(vm: Machine, call: Call) -> Value:
    is_subclass = type(cls := call.get(0)) is Class and cls.site is not None
    return make_dict(vm, call.with_args(call.args[1:])) if is_subclass else Unknown("a `TypedDict` made by a call")


def _base(name: str, on_subclass: Method, direct_call: str) -> Class:
    """A base that rebuilds its subclasses. `direct_call` says what an unmodelled call to it stands for."""
    hook, new = Descriptor("classmethod", Native(on_subclass)), Native(lambda vm, call: Unknown(direct_call))
    return Class(name, (), {"__init_subclass__": hook, "__new__": new})


def record_models() -> dict[str, Value]:
    initializer = Native(partial(_initialize, ()), is_method=True)
    return {
        "collections.namedtuple": Native(_named_tuple),
        "dataclasses.asdict": Native(_as_dict),
        "dataclasses.dataclass": Native(_dataclass),
        "dataclasses.field": Native(lambda vm, call: Instance(_FIELD, dict(call.keywords))),
        "dataclasses.replace": Native(_replace),
        "enum.Enum": _base("Enum", _become_enum, direct_call="a look-up in an enum"),
        "types.SimpleNamespace": Class("SimpleNamespace", (), {"__init__": initializer}),
        "typing.NamedTuple": _base("NamedTuple", _become_named_tuple, direct_call="the fields of a named tuple"),
        "typing.TypedDict": Class("TypedDict", (), {"__new__": Native(_typed_dict)}),
    }
