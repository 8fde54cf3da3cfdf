"""Gets and sets attributes: method resolution, descriptors, `super`, and modules."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from no_grad_lint.analysis.interpreter.containers import special_method, unseen_entry
from no_grad_lint.analysis.interpreter.escape import escape, holders_of, is_code
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.methods import method_of
from no_grad_lint.analysis.interpreter.modules import module_attribute
from no_grad_lint.analysis.interpreter.operators import surely_lacks
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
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
    Module,
    Native,
    Sentinel,
    Super,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered.flows import MUTATORS

_MAX_DOTTED_NAME = 300  # characters


def get_attribute(vm: Machine, owner: Value, name: str) -> Value:
    """Return the value of an attribute, or ABSENT if `owner` does not have it."""
    if type(owner) is Instance:
        if owner.cls.intercepts_access and name != "__dict__":
            return escape(vm, Unknown(f"the special methods of `{owner.cls.name}`"), owner)
        value = owner.data.get(name, ABSENT)
        if value is ABSENT or (owner.cls.is_dict_exposed and _is_data_descriptor(inherited(vm, owner.cls.mro, name))):
            return _attribute_through_class(vm, owner, name)
        if type(value) is Either:
            return vm.or_else(value, partial(_attribute_through_class, vm, owner, name))
        return value
    if type(owner) is External and len(owner.path) < _MAX_DOTTED_NAME:
        if name not in owner.members:
            owner.members[name] = vm.external(f"{owner.path}.{name}")
        return owner.members[name]
    if isinstance(owner, (Unknown, Constant)):
        return owner.attribute(name)
    if type(owner) is Either:
        return vm.map_alternatives(owner, partial(get_attribute, vm, name=name))
    if type(owner) is Super:
        return _super_attribute(vm, owner, name)
    if isinstance(owner, (Class, Module, Function)) and name == "__dict__":
        return Dict.view(owner)
    if type(owner) is Class:
        return _class_attribute(vm, owner, name)
    if type(owner) is Module:
        value = vm.or_else(module_attribute(vm, owner, name), partial(unseen_entry, vm, owner, name))
        hook = owner.data.get("__getattr__")
        if hook is None:
            return value
        return vm.or_else(value, partial(vm.apply, hook, name))
    if type(owner) is Function:
        return vm.or_else(owner.data.get(name, ABSENT), partial(_unmodelled_attribute, owner, name))
    if type(owner) is Bound and type(owner.function) is Function and name in owner.function.data:
        return owner.function.data[name]
    if type(owner) is Descriptor and name == "setter":
        return Native(lambda vm, call: Descriptor(owner.kind, owner.function, call.get(0)))
    return vm.or_else(method_of(vm, owner, name), partial(_unmodelled_attribute, owner, name))


def optional_attribute(vm: Machine, owner: Value, name: str) -> Value:
    """Return an attribute as `hasattr` sees it: ABSENT if it is missing, or if a property or `__getattr__` raises."""
    may_run_code = type(owner) is Module
    if type(owner) is Instance and (name not in owner.data or owner.cls.is_dict_exposed):
        class_value = inherited(vm, owner.cls.mro, name)
        if class_value is ABSENT:
            may_run_code = not surely_lacks(owner, "__getattr__")
        else:
            may_run_code = type(class_value) in (Descriptor, Instance)
    if not may_run_code:
        return get_attribute(vm, owner, name)
    # The value is boxed in a tuple, because `catch` takes a result of ABSENT to mean that the body raised.
    boxed = vm.catch(lambda: (get_attribute(vm, owner, name),), lambda box, _: box or (ABSENT,), may_catch=True)
    return vm.map_alternatives(boxed, lambda box: box[0] if isinstance(box, tuple) else box)


def _unmodelled_attribute(owner: Value, name: str) -> Value:
    """Return the value of an attribute that the model lacks: unknown if the real object may have it, else ABSENT."""
    if isinstance(owner, (str, int, float, type(None))):
        if hasattr(owner, name):
            return Unknown(f"the attribute `{name}`", is_nonmutating=True)
        return ABSENT
    # A Dict also stands for an OrderedDict or a defaultdict.
    may_be_of_subclass = type(owner) is Dict and (name in MUTATORS or name == "default_factory")
    are_public_names_modelled = isinstance(owner, (Function, Instance, Class, Collection, Dict, tuple))
    if name[:2] == "__" or may_be_of_subclass or not are_public_names_modelled:
        return Unknown(f"the attribute `{name}`", owner)
    return ABSENT


def _is_data_descriptor(value: Value) -> bool:
    if type(value) is Descriptor:
        return value.kind == "property"
    return special_method(value, "__set__") is not None


def inherited(vm: Machine, order: Sequence[Class], name: object) -> Value:
    """Return the first definition of `name` in a resolution order, not yet bound, or ABSENT."""
    for cls in order:
        if name in cls.data:
            value = cls.data[name]
            if type(value) is Either:
                later_classes = order[order.index(cls) + 1 :]
                return vm.or_else(value, partial(inherited, vm, later_classes, name))
            return value
    return ABSENT


def _fallback_attribute(vm: Machine, owner: Instance | Class, name: str) -> Value:
    """Return what unknown code or a `__getattr__` may provide for an attribute that was not found, or ABSENT."""
    for holder in holders_of(owner):
        if OTHER_KEYS in holder.data:
            possible = unseen_entry(vm, holder, name)
            # It may be a method, which holds its owner.
            return vm.map_alternatives(
                possible, lambda value: value.derive(owner) if isinstance(value, Unknown) else value
            )
    if hook := special_method(owner, "__getattr__"):
        return vm.apply(hook, name)
    if name[:2] == "__" and hasattr(Class, name):  # a special attribute that any class has, such as `__doc__`
        return _unmodelled_attribute(owner, name)
    return ABSENT


def _attribute_through_class(vm: Machine, instance: Instance, name: str) -> Value:
    """Return an attribute that an instance gets from its class, bound to the instance, or ABSENT."""
    class_value = inherited(vm, instance.cls.mro, name)
    if type(class_value) is Function or (type(class_value) is Native and class_value.is_method):
        return Bound(class_value, instance)
    if name == "__getattribute__":
        return Bound(vm.builtins["getattr"], instance)
    if name == "__class__":
        return instance.cls
    if name == "__dict__":
        instance.cls.is_dict_exposed = True
        return Dict.view(instance)
    if class_value is ABSENT:
        return _fallback_attribute(vm, instance, name)
    if OTHER_KEYS in instance.data and not is_code(class_value):  # unknown code may have shadowed it
        return vm.or_else(unseen_entry(vm, instance, name), partial(_bind, vm, class_value, instance, instance.cls))
    if isinstance(class_value, SCALARS):
        return class_value
    bound = _bind(vm, class_value, instance, instance.cls)
    return vm.or_else(bound, partial(_fallback_attribute, vm, instance, name))


def _class_attribute(vm: Machine, cls: Class, name: str) -> Value:
    if name == "__name__":
        return cls.data.get(name, cls.name)
    if name == "__mro__":
        return cls.mro
    if name == "__bases__":
        return cls.bases
    if name == "__subclasses__":
        return Native(lambda vm, call: List(tuple(subclass for subclass in vm.classes if cls in subclass.bases)))
    bound = _bind(vm, inherited(vm, cls.mro, name), None, cls)
    return vm.or_else(bound, partial(_fallback_attribute, vm, cls, name))


def _super_attribute(vm: Machine, proxy: Super, name: str) -> Value:
    """Return an attribute of a `super()` object, bound to its receiver, or ABSENT."""
    instance = None
    cls = proxy.receiver
    if type(cls) is Instance:
        instance = cls
        cls = instance.cls
    if type(cls) is not Class or proxy.after not in cls.mro:
        return Unknown("a `super()` whose object is not known", proxy.receiver)

    # The search stops at a base that is not evaluated, since that may define any name.
    order = cls.mro[cls.mro.index(proxy.after) + 1 :]
    unknown_base = None
    for index, base in enumerate(order):
        if base.is_library and OTHER_KEYS in base.data:
            unknown_base = base
            order = order[:index]
            break

    def fallback() -> Value:
        if unknown_base is not None:
            return Unknown(f"`{name}` of `{unknown_base.name}`, which is not evaluated", proxy.receiver)
        return get_attribute(vm, vm.builtins["object"], name)

    bound = _bind(vm, inherited(vm, order, name), instance, cls)
    return vm.or_else(bound, fallback)


def _bind(vm: Machine, value: Value, instance: Instance | None, cls: Class) -> Value:
    """Apply the descriptor protocol to a value found in a class. `instance` is None for an access on the class."""
    if type(value) is Function or (type(value) is Native and value.is_method):
        return Bound(value, instance) if instance else value
    if type(value) is Either:
        return vm.map_alternatives(value, partial(_bind, vm, instance=instance, cls=cls))
    if type(value) is Descriptor:
        if value.kind.endswith("property"):
            return vm.apply(value.function, instance) if instance else value
        if value.kind == "classmethod":
            return Bound(value.function, cls)
        return value.function
    if isinstance(value, Unknown) and not value.is_nonmutating:  # it may be a function, which gets the receiver
        receiver = instance or cls
        return vm.memoized_unknown(("bound", value, receiver), value, receiver)
    if getter := special_method(value, "__get__"):
        return vm.apply(getter, instance, cls)
    return value


def set_attribute(vm: Machine, owner: Value, name: str, value: Value) -> None:
    """Assign to an attribute. Assigning ABSENT deletes it."""
    if type(owner) is Instance and not owner.cls.intercepts_access:
        is_deletion = value is ABSENT
        class_value = None
        if name not in owner.data or owner.cls.is_dict_exposed:  # otherwise no data descriptor has this name
            class_value = inherited(vm, owner.cls.mro, name)
        hook = None
        if type(class_value) is Instance:
            hook = special_method(class_value, "__delete__" if is_deletion else "__set__")

        if type(class_value) is Descriptor and class_value.setter is not None and not is_deletion:
            vm.apply(class_value.setter, owner, value)
        elif hook and is_deletion:
            vm.apply(hook, owner)
        elif hook:
            vm.apply(hook, owner, value)
        elif name in ("__class__", "__dict__"):
            escape(vm, Unknown(f"an assignment to `{name}`"), owner, value)
            owner.cls.intercepts_access = True  # from here on, its attributes can change unseen
        else:
            if vm.may_catch and _may_refuse_change(owner, name, value, class_value):
                vm.may_raise(Unknown(f"whether `{name}` can be changed"))
            vm.write(owner, name, value)
    elif type(owner) is Either:
        vm.map_alternatives(owner, partial(set_attribute, vm, name=name, value=value))
    elif isinstance(owner, (Class, Module, Function)) and name not in ("__bases__", "__code__", "__defaults__"):
        vm.write(owner, name, value)
    else:
        if isinstance(owner, Unknown):
            owner.keep(value)
        escape(vm, Unknown(f"an assignment to `{name}` of something that is not evaluated"), owner, value)


def _may_refuse_change(instance: Instance, name: str, value: Value, class_value: Value) -> bool:
    """Tell whether Python may raise AttributeError on assigning `value` to an attribute, or on deleting it."""
    if type(class_value) is Descriptor:  # it may be a read-only property
        return True
    # A deletion fails where there is nothing to delete.
    if value is ABSENT and type(instance.data.get(name, ABSENT)) in (Sentinel, Either):
        return True
    return not (surely_lacks(instance, "__slots__") and surely_lacks(instance, "_fields"))
