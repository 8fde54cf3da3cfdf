"""Reading variables, and assigning to every kind of target."""

from __future__ import annotations

import libcst as cst

from no_grad_lint.interpreter.attributes import set_attribute
from no_grad_lint.interpreter.containers import items_of
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.modules import Deferred, force, starred
from no_grad_lint.interpreter.operators import set_item
from no_grad_lint.interpreter.values import ABSENT, Either, List, Scope, Unknown, Value


def load(vm: Machine, node: cst.Name, scope: Scope) -> Value:
    name = node.value
    holder: Scope | None = scope
    if scope.outer and scope.outer.get(name) is scope.module:
        return vm.expect(force(vm, scope.module.data.get(name, ABSENT)), name)
    while holder is not None:
        value = holder.data.get(name, ABSENT)
        if value is not ABSENT:
            if type(value) is not Either and type(value) is not Deferred:
                return value
            return vm.expect(force(vm, value), name)
        holder = holder.parent
    value = vm.builtins.get(name, ABSENT)
    return vm.expect(starred(vm, scope.module, name), name) if value is ABSENT else value


def store(vm: Machine, scope: Scope, name: str, value: Value) -> None:
    vm.write(scope.outer.get(name, scope) if scope.outer else scope, name, value)


def assign(vm: Machine, target: cst.BaseExpression, value: Value, scope: Scope) -> None:
    """Bind a target; ABSENT deletes it."""
    if type(target) is cst.Name:
        store(vm, scope, target.value, value)
    elif type(target) is cst.Attribute:
        set_attribute(vm, vm.eval(target.value, scope), target.attr.value, value)
    elif type(target) is cst.Subscript:
        container = vm.eval(target.value, scope)
        if not isinstance(container, Unknown):
            set_item(vm, container, subscript_index(vm, target, scope), value)
    elif isinstance(target, (cst.Tuple, cst.List)):
        vm.cases(lambda: _unpack(vm, target, value, scope))


def _unpack(vm: Machine, target: cst.Tuple | cst.List, value: Value, scope: Scope) -> None:
    count = len(target.elements)
    parts: list[Value] = [ABSENT] * count
    if value is not ABSENT:
        value = vm.pick(value)
        items = items_of(vm, value)
        star = next((at for at, each in enumerate(target.elements) if type(each) is cst.StarredElement), None)
        if isinstance(items, Unknown):
            parts = [(value if isinstance(value, Unknown) else items).item() for _ in parts]
        elif star is not None and len(items) >= count - 1:
            end = len(items) - (count - star - 1)
            parts = [*items[:star], List(items[star:end]), *items[end:]]
        else:
            parts = list(items) if len(items) == count else [vm.expect(ABSENT, "an item") for _ in parts]
    for element, part in zip(target.elements, parts, strict=True):
        assign(vm, element.value, part, scope)


def subscript_index(vm: Machine, node: cst.Subscript, scope: Scope) -> Value:
    indices = [_index(vm, element.slice, scope) for element in node.slice]
    return indices[0] if len(indices) == 1 and node.slice[0].comma is cst.MaybeSentinel.DEFAULT else tuple(indices)


def _index(vm: Machine, node: cst.BaseSlice, scope: Scope) -> Value:
    if type(node) is cst.Index:
        return vm.eval(node.value, scope)
    assert isinstance(node, cst.Slice)
    bounds = [None if part is None else vm.eval(part, scope) for part in (node.lower, node.upper, node.step)]
    if all(bound is None or type(bound) is int for bound in bounds):
        return slice(*bounds)
    return Unknown("a slice whose bounds are not known")
