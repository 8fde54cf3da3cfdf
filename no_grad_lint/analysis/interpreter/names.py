"""Reads variables, and assigns to every kind of target."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.attributes import set_attribute
from no_grad_lint.analysis.interpreter.containers import items_of, unseen_entry
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import lazily_imported
from no_grad_lint.analysis.interpreter.subscripts import set_item
from no_grad_lint.analysis.interpreter.values import ABSENT, Either, List, Scope, Unknown, Value
from no_grad_lint.analysis.lowered import form


def load(vm: Machine, node: form.Name, scope: Scope) -> Value:
    """Return the value of a variable."""
    name = node.name
    if scope.outer and name in scope.outer:
        return vm.expect(scope.outer[name].data.get(name, ABSENT), name, NameError)
    holder: Scope | None = scope
    while holder is not None:  # as in `Scope.holder_of`, which would cost a call
        if name in holder.data:
            value = holder.data[name]
            if type(value) is Either:
                return vm.expect(value, name, NameError)
            return value
        holder = holder.parent
    if name in vm.builtins:
        return vm.builtins[name]
    imported = lazily_imported(vm, scope.module, name)
    value = vm.or_else(imported, lambda: unseen_entry(vm, scope.module, name))
    return vm.expect(value, name, NameError)


def store(vm: Machine, scope: Scope, name: str, value: Value) -> None:
    """Assign to a variable, in the outer scope if it is declared `global` or `nonlocal`."""
    holder = scope.outer.get(name, scope) if scope.outer else scope
    vm.write(holder, name, value)


def assign(vm: Machine, target: form.Expression, value: Value, scope: Scope) -> None:
    """Assign to any kind of target. Assigning ABSENT deletes it."""
    if type(target) is form.Attribute:
        owner_node = target.owner
        # Going straight to `load` saves a call on the common `self.name = ...`.
        owner = load(vm, owner_node, scope) if type(owner_node) is form.Name else vm.eval(owner_node, scope)
        set_attribute(vm, owner, target.name, value)
    elif type(target) is form.Name:
        store(vm, scope, target.name, value)
    elif type(target) is form.Subscript:
        container = vm.eval(target.owner, scope)
        index = vm.eval(target.index, scope)
        set_item(vm, container, index, value)
    elif type(target) is form.Starred:
        assign(vm, target.value, value, scope)
    else:
        assert type(target) is form.Display
        vm.split_cases(lambda: _unpack(vm, target.items, value, scope))


def _unpack(vm: Machine, targets: tuple[form.Expression, ...], value: Value, scope: Scope) -> None:
    """Assign the items of `value` to `targets`, as in `a, *b = value`. Assigning ABSENT deletes them all."""
    count = len(targets)
    parts: list[Value]
    if value is ABSENT:
        parts = [ABSENT] * count
    else:
        value = vm.current_alternative(value)
        items = items_of(vm, value)
        star_index = next((index for index, target in enumerate(targets) if type(target) is form.Starred), None)
        if isinstance(items, Unknown):
            source = value if isinstance(value, Unknown) else items
            parts = [source.item() for _ in targets]
        elif star_index is not None and len(items) >= count - 1:
            targets_after_star = count - star_index - 1
            star_end = len(items) - targets_after_star
            parts = [*items[:star_index], List(items[star_index:star_end]), *items[star_end:]]
        elif len(items) == count:
            parts = list(items)
        else:
            parts = [vm.expect(ABSENT, "an item", ValueError) for _ in targets]
    for target, part in zip(targets, parts, strict=True):
        assign(vm, target, part, scope)
