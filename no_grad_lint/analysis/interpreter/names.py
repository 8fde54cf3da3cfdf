"""Reading variables, and assigning to every kind of target."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.attributes import set_attribute
from no_grad_lint.analysis.interpreter.containers import items_of, other_key
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import imported_late
from no_grad_lint.analysis.interpreter.operators import set_item
from no_grad_lint.analysis.interpreter.values import ABSENT, Either, List, Scope, Unknown, Value
from no_grad_lint.analysis.lowered import form


def load(vm: Machine, node: form.Name, scope: Scope) -> Value:
    name = node.name
    if scope.outer and name in scope.outer:
        return vm.expect(scope.outer[name].data.get(name, ABSENT), name, NameError)
    holder: Scope | None = scope
    while holder is not None:
        if name in holder.data:
            value = holder.data[name]
            return vm.expect(value, name, NameError) if type(value) is Either else value
        holder = holder.parent
    if name in vm.builtins:
        return vm.builtins[name]
    found = vm.or_else(imported_late(vm, scope.module, name), lambda: other_key(vm, scope.module, name))
    return vm.expect(found, name, NameError)


def store(vm: Machine, scope: Scope, name: str, value: Value) -> None:
    vm.write(scope.outer.get(name, scope) if scope.outer else scope, name, value)


def assign(vm: Machine, target: form.Expression, value: Value, scope: Scope) -> None:
    """Bind a target; ABSENT deletes it."""
    if type(target) is form.Attribute:
        owner = target.owner
        set_attribute(
            vm, load(vm, owner, scope) if type(owner) is form.Name else vm.eval(owner, scope), target.name, value
        )
    elif type(target) is form.Name:
        store(vm, scope, target.name, value)
    elif type(target) is form.Subscript:
        set_item(vm, vm.eval(target.owner, scope), vm.eval(target.index, scope), value)
    elif type(target) is form.Starred:
        assign(vm, target.value, value, scope)
    else:
        assert type(target) is form.Display
        vm.cases(lambda: _unpack(vm, target.items, value, scope))


def _unpack(vm: Machine, targets: tuple[form.Expression, ...], value: Value, scope: Scope) -> None:
    count = len(targets)
    parts: list[Value] = [ABSENT] * count
    if value is not ABSENT:
        items = items_of(vm, value := vm.pick(value))
        star = next((index for index, each in enumerate(targets) if type(each) is form.Starred), None)
        if isinstance(items, Unknown):
            parts = [(value if isinstance(value, Unknown) else items).item() for _ in parts]
        elif star is not None and len(items) >= count - 1:
            end = len(items) - (count - star - 1)
            parts = [*items[:star], List(items[star:end]), *items[end:]]
        else:
            parts = list(items) if len(items) == count else [vm.expect(ABSENT, "an item", ValueError) for _ in parts]
    for target, part in zip(targets, parts, strict=True):
        assign(vm, target, part, scope)
