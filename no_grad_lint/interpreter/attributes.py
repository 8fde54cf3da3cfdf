"""Getting and setting attributes: method resolution, descriptors, `super`, and modules."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from no_grad_lint.interpreter.containers import other_key
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.methods import method_of
from no_grad_lint.interpreter.modules import module_attribute
from no_grad_lint.interpreter.values import (
    ABSENT,
    OPEN,
    Bound,
    Call,
    Cells,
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
    Module,
    Native,
    Super,
    Unknown,
    Value,
)

_MAX_DOTTED_NAME = 300


def get_attribute(vm: Machine, owner: Value, name: str) -> Value:
    """An attribute's value, or ABSENT."""
    found = declared_attribute(vm, owner, name)
    if found is ABSENT or type(found) is Either:
        return vm.or_else(found, partial(undeclared_attribute, vm, owner, name))
    return found


def declared_attribute(vm: Machine, owner: Value, name: str) -> Value:
    """The same, going only by the attributes that were seen to be set."""
    kind = type(owner)
    if kind is Instance:
        found = owner.data.get(name, ABSENT)
        if found is ABSENT:
            return _of_instance(vm, owner, name)
        return vm.or_else(found, partial(_of_instance, vm, owner, name)) if type(found) is Either else found
    if kind is External and len(owner.path) < _MAX_DOTTED_NAME:
        return vm.external(f"{owner.path}.{name}")
    if isinstance(owner, (Unknown, Constant)):
        return owner.attribute(name)
    if kind is Either:
        return vm.each(owner, partial(declared_attribute, vm, name=name))
    if kind is Super:
        return _of_super(vm, owner, name)
    if isinstance(owner, (Class, Module, Function)) and name == "__dict__":
        return Dict.view(owner)
    if kind is Class:
        return _of_class(vm, owner, name)
    if kind is Module:
        return module_attribute(vm, owner, name)
    if kind is Function:
        return owner.data.get(name, ABSENT)
    if kind is Bound:
        return declared_attribute(vm, owner.function, name)
    if kind is Descriptor and name == "setter":
        return Native(partial(_with_setter, owner))
    return method_of(owner, name)


def _with_setter(descriptor: Descriptor, vm: Machine, call: Call) -> Descriptor:
    return Descriptor(descriptor.kind, descriptor.function, call.get(0))


def undeclared_attribute(vm: Machine, owner: Value, name: str) -> Value:
    """What `__getattr__`, or code that was not evaluated, may provide."""
    if type(owner) is Either:
        return vm.each(owner, partial(undeclared_attribute, vm, name=name))
    if type(owner) is Super:
        owner = owner.receiver
    if not isinstance(owner, (Instance, Class)):
        return ABSENT
    found = next((other_key(vm, holder) for holder in holders_of(owner) if OPEN in holder.data), ABSENT)
    if type(owner) is Instance and (hook := inherited(vm, owner.cls.mro, "__getattr__")) is not ABSENT:
        return vm.or_else(found, partial(vm.apply, hook, owner, name))
    return found


def holders_of(owner: Instance | Class | Module) -> Sequence[Cells]:
    """Where its attributes are sought, in order."""
    if isinstance(owner, Instance):
        return owner, *owner.cls.mro
    return owner.mro if isinstance(owner, Class) else (owner,)


def inherited(vm: Machine, order: Sequence[Class], name: object) -> Value:
    """The first definition of `name` in a resolution order, not yet bound."""
    for index, cls in enumerate(order):
        if (found := cls.data.get(name, ABSENT)) is not ABSENT:
            if type(found) is Either:
                return vm.or_else(found, partial(inherited, vm, order[index + 1 :], name))
            return found
    return ABSENT


def _of_instance(vm: Machine, instance: Instance, name: str) -> Value:
    if name == "__class__":
        return instance.cls
    if name == "__dict__":
        return Dict.view(instance)
    return _bind(vm, inherited(vm, instance.cls.mro, name), instance, instance.cls)


def _of_class(vm: Machine, cls: Class, name: str) -> Value:
    if name in ("__name__", "__qualname__"):
        return cls.data.get("__name__", cls.name)
    if name in ("__mro__", "__bases__"):
        return cls.mro if name == "__mro__" else cls.bases
    if name == "__subclasses__":
        return Native(lambda vm, call: List(tuple(cls.subclasses)))
    return _bind(vm, inherited(vm, cls.mro, name), None, cls)


def _of_super(vm: Machine, proxy: Super, name: str) -> Value:
    instance = proxy.receiver if type(proxy.receiver) is Instance else None
    cls = instance.cls if instance else proxy.receiver
    if type(cls) is not Class or proxy.after not in cls.mro:
        return Unknown("a `super()` whose object is not known")
    return _bind(vm, inherited(vm, cls.mro[cls.mro.index(proxy.after) + 1 :], name), instance, cls)


def _bind(vm: Machine, value: Value, instance: Instance | None, cls: Class) -> Value:
    kind = type(value)
    if kind is Function or (kind is Native and value.is_method):
        return Bound(value, instance) if instance else value
    if kind is Either:
        return vm.each(value, partial(_bind, vm, instance=instance, cls=cls))
    if kind is not Descriptor:
        return value
    if value.kind == "property":
        return vm.apply(value.function, instance) if instance else value
    return Bound(value.function, cls) if value.kind == "classmethod" else value.function


def set_attribute(vm: Machine, owner: Value, name: str, value: Value) -> None:
    """Assign to an attribute; ABSENT deletes it."""
    if type(owner) is Instance:
        descriptor = inherited(vm, owner.cls.mro, name)
        if type(descriptor) is Descriptor and descriptor.setter is not None and value is not ABSENT:
            vm.call(descriptor.setter, Call([owner, value]))
        else:
            vm.write(owner, name, value)
    elif type(owner) is Either:
        vm.each(owner, partial(set_attribute, vm, name=name, value=value))
    elif isinstance(owner, Cells) and not isinstance(owner, (Collection, Dict)):
        vm.write(owner, name, value)
