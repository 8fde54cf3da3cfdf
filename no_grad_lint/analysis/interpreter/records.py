"""The classes in which tests keep their cases: named tuples, dataclasses, namespaces and enums."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from no_grad_lint.analysis.interpreter.attributes import get_attribute, inherited, set_attribute
from no_grad_lint.analysis.interpreter.containers import is_key, items_of, special_method
from no_grad_lint.analysis.interpreter.escape import escape, forget, is_code, is_special
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.methods import make_dict
from no_grad_lint.analysis.interpreter.operators import get_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    Class,
    Constant,
    Dict,
    Function,
    Instance,
    Invocation,
    Native,
    Unknown,
    Value,
)

_FIELD = Class("Field", (), {})
_COMPARE = Native(lambda vm, call: Unknown("how two records compare", is_tame=True), is_method=True)


def _fill(vm: Machine, instance: Instance, fields: Sequence[str], call: Invocation) -> None:
    """Set a record's attributes from the arguments after the first. Defaults stay attributes of the class."""
    if call.more_args is not None or call.more_keywords is not None:
        forget(vm, instance, Unknown("the arguments of a record", *call.values[1:]))
    for name, value in (*zip(fields, call.args[1:], strict=False), *call.keywords.items()):
        set_attribute(vm, instance, name, value)


def _annotated_names(cls: Class) -> tuple[str, ...]:
    return tuple(fields.data) if type(fields := cls.data.get("__annotations__")) is Dict else ()


def _as_dict(vm: Machine, call: Invocation) -> Dict | Unknown:
    record = vm.pick(call.get(0))
    fields = inherited(vm, record.cls.mro, "_fields") if type(record) is Instance else None
    if not isinstance(fields, tuple):
        return Unknown("a record that is not evaluated", record)
    return Dict({name: vm.expect(get_attribute(vm, record, str(name)), str(name), AttributeError) for name in fields})


def _replace(vm: Machine, call: Invocation) -> Value:
    record, values = vm.pick(call.get(0)), _as_dict(vm, call)
    if type(record) is not Instance or isinstance(values, Unknown):
        return Unknown("a record that is not evaluated", *call.values)
    return vm.call(record.cls, call.with_args([], values.data | call.keywords))


def _tuple_members(fields: tuple[str, ...]) -> dict[str, Value]:
    def new(vm: Machine, call: Invocation) -> Value:
        if type(cls := vm.pick(call.get(0))) is not Class:
            return Unknown("a named tuple whose class is not known", *call.values)
        _fill(vm, instance := Instance(cls), fields, call)
        return instance

    def items(vm: Machine, call: Invocation) -> tuple[Value, ...]:
        return tuple(vm.expect(get_attribute(vm, call.get(0), name), name, AttributeError) for name in fields)

    methods: dict[str, Method] = {
        "__iter__": items,
        "__getitem__": lambda vm, call: get_item(vm, items(vm, call), call.get(1)),
        "_asdict": _as_dict,
        "_replace": _replace,
    }
    natives = {name: Native(method, is_method=True) for name, method in methods.items()}
    return {"__new__": Native(new), "__eq__": _COMPARE, "_fields": fields, **natives}


def _named_tuple(vm: Machine, call: Invocation) -> Value:
    names, given = vm.pick(call.get(1, "field_names")), vm.pick(call.get(None, "defaults", None))
    fields = tuple(names.replace(",", " ").split()) if isinstance(names, str) else items_of(vm, names)
    defaults = () if given is None else items_of(vm, given)
    if isinstance(fields, Unknown) or isinstance(defaults, Unknown) or not all(isinstance(n, str) for n in fields):
        return Unknown("the fields of a named tuple", defaults)
    members = dict(zip(fields[::-1], defaults[::-1], strict=False)) | _tuple_members(tuple(map(str, fields)))
    return Class("namedtuple", (), members)


def _become_named_tuple(vm: Machine, cls: Class) -> None:
    if inherited(vm, cls.mro, "_fields") is ABSENT:
        cls.data.update(_tuple_members(_annotated_names(cls)))


def _dataclass(vm: Machine, call: Invocation) -> Value:
    if not call.args:
        is_usual = call.keywords.keys().isdisjoint(("init", "kw_only"))
        return Native(_dataclass) if is_usual else Unknown("the arguments of a dataclass")
    cls = vm.pick(call.args[0])
    if type(cls) is not Class:
        return cls
    holders = [each for each in reversed(cls.mro) if each is cls or "_fields" in each.data]
    fields = tuple(dict.fromkeys(name for holder in holders for name in _annotated_names(holder)))
    vm.write(cls, "_fields", fields)
    vm.write(cls, "__eq__", cls.data.get("__eq__", _COMPARE))
    vm.write(cls, "__init__", cls.data.get("__init__", Native(partial(_initialize, fields), is_method=True)))
    return cls


def _initialize(fields: tuple[str, ...], vm: Machine, call: Invocation) -> None:
    if type(instance := vm.pick(call.get(0))) is not Instance:
        return
    _fill(vm, instance, fields, call)
    for name in fields:
        declared, field = inherited(vm, instance.cls.mro, name), get_attribute(vm, instance, name)
        if type(field) is Instance and field.cls is _FIELD:
            factory = field.data.get("default_factory", ABSENT)
            default = field.data.get("default", ABSENT) if factory is ABSENT else vm.apply(factory)
            field = vm.expect(default, name, TypeError)
        vm.write(instance, name, field)
        is_passed_over = fields.index(name) < len(call.args) - 1  # by a positional argument that was taken for it
        if type(declared) is Instance and is_passed_over and not declared.data.keys().isdisjoint(("init", "kw_only")):
            escape(vm, Unknown("the order of a dataclass's arguments"), instance)
    if hook := special_method(instance, "__post_init__"):
        vm.apply(hook)


class _EnumMember(Constant):
    def __init__(self, cls: Class, name: str, value: Value) -> None:
        self._cls, self.name, self.value = cls, name, value

    def __repr__(self) -> str:
        return f"{self._cls.name}.{self.name}"

    def attribute(self, name: str) -> Value:
        if name in ("name", "value"):
            return self.name if name == "name" else self.value
        return Unknown(f"`{name}` of an enum's member", self._cls, self.value)


def _become_enum(vm: Machine, cls: Class) -> None:
    """With a mixin such as `str`, a member acts as its value, so the value stays in its place."""
    members: dict[object, Value] = {}
    is_odd = any(is_special(name) and type(value) is Function for name, value in cls.data.items())
    for name, value in list(cls.data.items()) if len(cls.mro) == 2 else ():
        if isinstance(name, str) and not name.startswith("_") and not is_code(value):
            member = Unknown("an enum with special methods", cls, value) if is_odd else _EnumMember(cls, name, value)
            cls.data[name] = members.setdefault(value if is_key(value) else object(), member)
    cls.data[ITEMS] = tuple(members.values()) or Unknown("the members of an enum", is_tame=True)


def _typed_dict(vm: Machine, call: Invocation) -> Value:
    is_subclass = type(cls := call.get(0)) is Class and cls.site is not None
    return make_dict(vm, call.with_args(call.args[1:])) if is_subclass else Unknown("a `TypedDict` made by a call")


def _base(name: str, rebuild: Callable[[Machine, Class], None], direct_call: str) -> Class:
    """A base that rebuilds its subclasses. `direct_call` says what an unmodelled call to it stands for."""
    hook = Native(lambda vm, call: rebuild(vm, cls) if type(cls := call.get(0)) is Class else None)
    return Class(
        name, (), {"__init_subclass__": hook, "__new__": Native(lambda vm, call: Unknown(direct_call, *call.values))}
    )


RECORDS: dict[str, Value] = {
    "collections.namedtuple": Native(_named_tuple),
    "dataclasses.asdict": Native(lambda vm, call: vm.apply(vm.external("copy.deepcopy"), _as_dict(vm, call))),
    "dataclasses.dataclass": Native(_dataclass),
    "dataclasses.field": Native(lambda vm, call: Instance(_FIELD, dict(call.keywords))),
    "dataclasses.replace": Native(_replace),
    "enum.Enum": _base("Enum", _become_enum, direct_call="a look-up in an enum"),
    "types.SimpleNamespace": Class("SimpleNamespace", (), {"__init__": Native(partial(_initialize, ()), True)}),
    "typing.NamedTuple": _base("NamedTuple", _become_named_tuple, direct_call="the fields of a named tuple"),
    "typing.TypedDict": Class("TypedDict", (), {"__new__": Native(_typed_dict)}),
}
