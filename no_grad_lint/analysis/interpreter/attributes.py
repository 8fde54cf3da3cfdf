"""Getting and setting attributes: method resolution, descriptors, `super`, and modules."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from no_grad_lint.analysis.interpreter.containers import other_key, special_method
from no_grad_lint.analysis.interpreter.escape import escape, holders_of, is_code
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.methods import method_of
from no_grad_lint.analysis.interpreter.modules import module_attribute
from no_grad_lint.analysis.interpreter.operators import is_plain
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
    SCALARS,
    Bound,
    Class,
    Collection,
    Constant,
    Descriptor,
    Dict,
    Either,
    External,
    Function,
    Instance,
    List,
    Mark,
    Module,
    Native,
    Super,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered.flows import MUTATORS

_MAX_DOTTED_NAME = 300


def get_attribute(vm: Machine, owner: Value, name: str) -> Value:
    """An attribute's value, or ABSENT."""
    if type(owner) is Instance:
        if owner.cls.intercepts and name != "__dict__":
            return escape(vm, Unknown(f"the special methods of `{owner.cls.name}`"), owner)
        found = owner.data.get(name, ABSENT)
        if found is ABSENT or (owner.cls.is_bypassed and _is_data_descriptor(inherited(vm, owner.cls.mro, name))):
            return _of_instance(vm, owner, name)
        return vm.or_else(found, partial(_of_instance, vm, owner, name)) if type(found) is Either else found
    if type(owner) is External and len(owner.path) < _MAX_DOTTED_NAME:
        if name not in owner.members:
            owner.members[name] = vm.external(f"{owner.path}.{name}")
        return owner.members[name]
    if isinstance(owner, (Unknown, Constant)):
        return owner.attribute(name)
    if type(owner) is Either:
        return vm.each(owner, partial(get_attribute, vm, name=name))
    if type(owner) is Super:
        return _of_super(vm, owner, name)
    if isinstance(owner, (Class, Module, Function)) and name == "__dict__":
        return Dict.view(owner)
    if type(owner) is Class:
        return _of_class(vm, owner, name)
    if type(owner) is Module:
        found = vm.or_else(module_attribute(vm, owner, name), partial(other_key, vm, owner, name))
        hook = owner.data.get("__getattr__")
        return found if hook is None else vm.or_else(found, partial(vm.apply, hook, name))
    if type(owner) is Function:
        return vm.or_else(owner.data.get(name, ABSENT), partial(_unmodelled, owner, name))
    if type(owner) is Bound and type(owner.function) is Function and name in owner.function.data:
        return owner.function.data[name]
    if type(owner) is Descriptor and name == "setter":
        return Native(lambda vm, call: Descriptor(owner.kind, owner.function, call.get(0)))
    return vm.or_else(method_of(vm, owner, name), partial(_unmodelled, owner, name))


def optional_attribute(vm: Machine, owner: Value, name: str) -> Value:
    """As `get_attribute`, but ABSENT also where a property or a `__getattr__` raises."""
    runs_code = type(owner) is Module
    if type(owner) is Instance and (name not in owner.data or owner.cls.is_bypassed):
        found = inherited(vm, owner.cls.mro, name)
        runs_code = not is_plain(owner, "__getattr__") if found is ABSENT else type(found) in (Descriptor, Instance)
    if not runs_code:
        return get_attribute(vm, owner, name)
    found = vm.catch(lambda: (get_attribute(vm, owner, name),), lambda result, _: result or (ABSENT,), is_handling=True)
    return vm.each(found, lambda each: each[0] if isinstance(each, tuple) else each)


def _unmodelled(owner: Value, name: str) -> Value:
    """Python's own objects have more attributes than are modelled."""
    if isinstance(owner, (str, int, float, type(None))):
        return Unknown(f"the attribute `{name}`", is_tame=True) if hasattr(owner, name) else ABSENT
    is_of_a_subclass = type(owner) is Dict and (name in MUTATORS or name == "default_factory")
    has_only_special_ones = (
        isinstance(owner, (Function, Instance, Class, Collection, Dict, tuple)) and not is_of_a_subclass
    )
    return Unknown(f"the attribute `{name}`", owner) if name[:2] == "__" or not has_only_special_ones else ABSENT


def _is_data_descriptor(value: Value) -> bool:
    return value.kind == "property" if type(value) is Descriptor else special_method(value, "__set__") is not None


def inherited(vm: Machine, order: Sequence[Class], name: object) -> Value:
    """The first definition of `name` in a resolution order, not yet bound."""
    for cls in order:
        if name in cls.data:
            found = cls.data[name]
            if type(found) is Either:
                return vm.or_else(found, partial(inherited, vm, order[order.index(cls) + 1 :], name))
            return found
    return ABSENT


def _undeclared(vm: Machine, owner: Instance | Class, name: str) -> Value:
    """What `__getattr__`, or code that was not evaluated, may provide."""
    for holder in holders_of(owner):
        if OPEN in holder.data:
            found = other_key(vm, holder, name)
            return vm.each(found, lambda each: each.another(owner) if isinstance(each, Unknown) else each)
    hook = special_method(owner, "__getattr__")
    return (
        vm.apply(hook, name)
        if hook
        else _unmodelled(owner, name)
        if name[:2] == "__" and hasattr(Class, name)
        else ABSENT
    )


def _of_instance(vm: Machine, instance: Instance, name: str) -> Value:
    found = inherited(vm, instance.cls.mro, name)
    if type(found) is Function or (type(found) is Native and found.is_method):
        return Bound(found, instance)
    if name == "__getattribute__":
        return Bound(vm.builtins["getattr"], instance)
    if name in ("__class__", "__dict__"):
        instance.cls.is_bypassed |= name == "__dict__"
        return instance.cls if name == "__class__" else Dict.view(instance)
    if OPEN in instance.data and found is not ABSENT and not is_code(found):
        return vm.or_else(other_key(vm, instance, name), partial(_bind, vm, found, instance, instance.cls))
    if found is ABSENT:
        return _undeclared(vm, instance, name)
    if isinstance(found, SCALARS):
        return found
    return vm.or_else(_bind(vm, found, instance, instance.cls), partial(_undeclared, vm, instance, name))


def _of_class(vm: Machine, cls: Class, name: str) -> Value:
    if name == "__name__":
        return cls.data.get(name, cls.name)
    if name in ("__mro__", "__bases__"):
        return cls.mro if name == "__mro__" else cls.bases
    if name == "__subclasses__":
        return Native(lambda vm, call: List(tuple(each for each in vm.classes if cls in each.bases)))
    return vm.or_else(_bind(vm, inherited(vm, cls.mro, name), None, cls), partial(_undeclared, vm, cls, name))


def _of_super(vm: Machine, proxy: Super, name: str) -> Value:
    instance = proxy.receiver if type(proxy.receiver) is Instance else None
    cls = instance.cls if instance else proxy.receiver
    if type(cls) is not Class or proxy.after not in cls.mro:
        return Unknown("a `super()` whose object is not known", proxy.receiver)
    rest = cls.mro[cls.mro.index(proxy.after) + 1 :]
    order = rest[: next((index for index, each in enumerate(rest) if each.is_library and OPEN in each.data), None)]

    def beyond() -> Value:
        if len(order) < len(rest):  # a base that is not evaluated
            return Unknown(f"`{name}` of `{rest[len(order)].name}`, which is not evaluated", proxy.receiver)
        return get_attribute(vm, vm.builtins["object"], name)

    return vm.or_else(_bind(vm, inherited(vm, order, name), instance, cls), beyond)


def _bind(vm: Machine, value: Value, instance: Instance | None, cls: Class) -> Value:
    if type(value) is Function or (type(value) is Native and value.is_method):
        return Bound(value, instance) if instance else value
    if type(value) is Either:
        return vm.each(value, partial(_bind, vm, instance=instance, cls=cls))
    if type(value) is Descriptor:
        if value.kind.endswith("property"):
            return vm.apply(value.function, instance) if instance else value
        return Bound(value.function, cls) if value.kind == "classmethod" else value.function
    if isinstance(value, Unknown) and not value.is_tame:  # it may be a function, which gets the object
        return vm.question(("bound", value, instance or cls), value, instance or cls)
    return vm.apply(getter, instance, cls) if (getter := special_method(value, "__get__")) else value


def set_attribute(vm: Machine, owner: Value, name: str, value: Value) -> None:
    """Assign to an attribute; ABSENT deletes it."""
    if type(owner) is Instance and not owner.cls.intercepts:
        found = None if name in owner.data and not owner.cls.is_bypassed else inherited(vm, owner.cls.mro, name)
        if type(found) is Descriptor and found.setter is not None and value is not ABSENT:
            vm.apply(found.setter, owner, value)
        elif type(found) is Instance and (
            hook := special_method(found, "__delete__" if value is ABSENT else "__set__")
        ):
            vm.apply(hook, *((owner,) if value is ABSENT else (owner, value)))
        elif name in ("__class__", "__dict__"):
            escape(vm, Unknown(f"an assignment to `{name}`"), owner, value)
            owner.cls.intercepts = True  # what it holds can now change behind its back
        else:
            if vm.is_handling and (
                type(found) is Descriptor
                or (value is ABSENT and type(owner.data.get(name, ABSENT)) in (Mark, Either))
                or not (is_plain(owner, "__slots__") and is_plain(owner, "_fields"))
            ):
                vm.may_raise(Unknown(f"whether `{name}` can be changed"))
            vm.write(owner, name, value)
    elif type(owner) is Either:
        vm.each(owner, partial(set_attribute, vm, name=name, value=value))
    elif isinstance(owner, (Class, Module, Function)) and name not in ("__bases__", "__code__", "__defaults__"):
        vm.write(owner, name, value)
    else:
        if isinstance(owner, Unknown):
            owner.keep(value)
        escape(vm, Unknown(f"an assignment to `{name}` of something that is not evaluated"), owner, value)
