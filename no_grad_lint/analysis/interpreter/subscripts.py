"""Evaluates subscripts: reading, assigning and deleting the items of the interpreter's values."""

from __future__ import annotations

from typing import Any

from no_grad_lint.analysis.interpreter.containers import (
    concatenate,
    is_concrete_key,
    items_of,
    look_up,
    put,
    special_method,
)
from no_grad_lint.analysis.interpreter.escape import escape, forget, use
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    Class,
    Dict,
    Either,
    External,
    List,
    Unknown,
    Value,
)


def get_item(vm: Machine, container: Value, index: Value) -> Value:
    """Evaluate `container[index]`."""
    if type(container) is Either or type(index) is Either:
        return vm.split_cases(lambda: get_item(vm, vm.current_alternative(container), vm.current_alternative(index)))
    if isinstance(container, Unknown):
        return container.item()
    if type(container) is Dict:
        value = look_up(vm, container, index)
        if container.default is not None:
            value = vm.or_else(value, lambda: _insert_default(vm, container, index))
        description = f"[{index!r}]" if is_concrete_key(index) else "a key"
        return vm.expect(value, description, KeyError)
    if type(container) is List:
        value = vm.map_alternatives(container.data[ITEMS], lambda items: get_item(vm, items, index))
        return List(value) if type(index) is slice else value
    if isinstance(container, (tuple, str, bytes, range)):
        if not isinstance(index, (int, slice)):
            why = index if isinstance(index, Unknown) else Unknown("an index")
            return why.derive(container)
        try:
            return container[index]
        except (IndexError, ValueError):
            return vm.expect(ABSENT, "an item", IndexError)
    if method := special_method(container, "__getitem__"):
        return vm.apply(method, index)
    if type(container) is Class:
        defines_subscript = any(ITEMS in cls.data or "__class_getitem__" in cls.data for cls in container.mro)
        if not defines_subscript:
            return container  # a generic class, as in `Base[T]`
    return use(vm, Unknown("an item of an object"), container, index)


def _insert_default(vm: Machine, mapping: Dict, key: Value) -> Value:
    """Make, store and return the value for a key that a `defaultdict` lacks."""
    value = vm.apply(mapping.default)
    put(vm, mapping, key, value)
    return value


def set_item(vm: Machine, container: Value, index: Value, value: Value) -> None:
    """Assign to `container[index]`, or delete it if the value is ABSENT."""
    if type(container) is Either or type(index) is Either:
        vm.split_cases(lambda: set_item(vm, vm.current_alternative(container), vm.current_alternative(index), value))
    elif type(container) is Dict:
        if value is ABSENT and vm.may_catch:
            get_item(vm, container, index)  # for its KeyError
        put(vm, container, index, value)
    elif type(container) is List:
        vm.split_cases(lambda: _set_list_item(vm, container, index, value))
    elif value is ABSENT and (method := special_method(container, "__delitem__")):
        vm.apply(method, index)
    elif value is not ABSENT and (method := special_method(container, "__setitem__")):
        vm.apply(method, index, value)
    else:
        if isinstance(container, Unknown):
            if not container.may_be_none:
                return  # a library's object, such as an array, copies what it is given
            container.keep(value)
        why = container if type(container) is External else Unknown("a store into something that is not evaluated")
        escape(vm, why, container, value)


def _set_list_item(vm: Machine, target: List, index: Value, value: Value) -> None:
    """Assign to an item or a slice of a list, or delete it if the value is ABSENT."""
    items = items_of(vm, target)
    if value is not ABSENT and type(index) is slice:
        value = items_of(vm, value)
        if isinstance(value, Unknown):
            index = value  # with unknown items put in, no later item's place is known
    if isinstance(items, Unknown):
        forget(vm, target, items.derive(value))
        return
    if not isinstance(index, (int, slice)):
        why = index if isinstance(index, Unknown) else Unknown("an index")
        forget(vm, target, why.derive(value))
        return
    new_items: Any = list(items)
    try:
        if value is ABSENT:
            del new_items[index]
        else:
            new_items[index] = value
    except (IndexError, ValueError):
        vm.expect(ABSENT, "an item", IndexError)
    vm.write(target, ITEMS, concatenate((), tuple(new_items)))  # `concatenate` enforces the size limit
