"""One handler for each kind of statement. Each gives a Jump, None, or an Either of those."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter import operators
from no_grad_lint.analysis.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.analysis.interpreter.containers import put
from no_grad_lint.analysis.interpreter.definitions import define_class, define_function
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.expressions import condition
from no_grad_lint.analysis.interpreter.handling import run_try, run_with
from no_grad_lint.analysis.interpreter.loops import iterate, repeat_while
from no_grad_lint.analysis.interpreter.machine import Handler, Machine
from no_grad_lint.analysis.interpreter.modules import imported_names
from no_grad_lint.analysis.interpreter.names import assign, store
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    CLOCK,
    RESULT,
    Class,
    Dict,
    Instance,
    Jump,
    Scope,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form


def _assign(vm: Machine, node: form.Assign, scope: Scope) -> None:
    value = ABSENT if node.value is None else vm.handlers[type(node.value)](vm, node.value, scope)
    for target in node.targets:
        if type(target) is form.Name and not scope.outer:
            vm.write(scope, target.name, value)
        else:
            assign(vm, target, value, scope)


def _update(vm: Machine, node: form.Update, scope: Scope) -> None:
    def combined(old: Value) -> Value:
        return operators.in_place(vm, node.symbol, old, vm.eval(node.value, scope))

    target = node.target
    if type(target) is form.Attribute:
        owner, name = vm.eval(target.owner, scope), target.name
        set_attribute(vm, owner, name, combined(vm.expect(get_attribute(vm, owner, name), name, AttributeError)))
    elif type(target) is form.Subscript:
        owner, index = vm.eval(target.owner, scope), vm.eval(target.index, scope)
        operators.set_item(vm, owner, index, combined(operators.get_item(vm, owner, index)))
    else:
        assign(vm, target, combined(vm.eval(target, scope)), scope)


def _assert(vm: Machine, node: form.Assert, scope: Scope) -> None:
    holds = condition(vm, node.test, scope)
    if vm.is_handling or holds is False:
        vm.branch(holds, lambda: None, partial(vm.throw, Instance(EXCEPTIONS["AssertionError"])))


def _leave(vm: Machine, node: form.Leave, scope: Scope) -> Value:
    value = None if node.value is None else vm.eval(node.value, scope)
    if node.kind == "return":
        vm.write(scope, RESULT, value)
        return Jump.RETURN
    if node.kind == "yield":
        return scope.on_yield(value) if scope.on_yield else None
    if node.kind == "raise":
        value = vm.or_else(vm.being_handled, lambda: Unknown("an exception")) if node.value is None else value
        return vm.each(value, lambda each: vm.throw_unless_lifted(vm.apply(each) if type(each) is Class else each))
    return Jump.BREAK if node.kind == "break" else Jump.CONTINUE


def _declare(vm: Machine, node: form.Declare, scope: Scope) -> None:
    if node.kind != "field":
        holder = scope.parent.holder_of(node.name) if scope.parent and node.kind == "nonlocal" else scope.module
        scope.outer = {**(scope.outer or {}), node.name: holder or scope.parent or scope}
    elif scope.kind == "class" and type(fields := scope.data.setdefault("__annotations__", Dict())) is Dict:
        put(vm, fields, node.name, Unknown("an annotation", is_tame=True))


def _import(vm: Machine, node: form.Import, scope: Scope) -> None:
    for name, value in imported_names(vm, node, scope).items():
        store(vm, scope, name, value)


def _if(vm: Machine, node: form.If, scope: Scope) -> Value:
    holds = condition(vm, node.test, scope)
    outer, vm.innermost_if = vm.innermost_if, (next(CLOCK), node)
    try:
        if type(holds) is bool:
            return vm.block(node.body if holds else node.orelse, scope)
        return vm.branch(holds, partial(vm.block, node.body, scope), partial(vm.block, node.orelse, scope))
    finally:
        vm.innermost_if = outer


def _loop(vm: Machine, node: form.Loop, scope: Scope) -> Value:
    def turn(item: Value = None) -> Value:
        if node.target is not None:
            assign(vm, node.target, item, scope)
        return vm.each(vm.block(node.body, scope), lambda jump: None if jump is Jump.CONTINUE else jump)

    def leave(jump: Value) -> Value:
        return vm.block(node.orelse, scope) if jump is None else None if jump is Jump.BREAK else jump

    if node.target is None:
        return vm.each(repeat_while(vm, partial(condition, vm, node.source, scope), turn), leave)
    return vm.each(iterate(vm, vm.eval(node.source, scope), turn, node.body), leave)


STATEMENTS: dict[type, Handler] = {
    form.Assert: _assert,
    form.Assign: _assign,
    form.Declare: _declare,
    form.Define: define_function,
    form.DefineClass: define_class,
    form.If: _if,
    form.Import: _import,
    form.Leave: _leave,
    form.Loop: _loop,
    form.Try: run_try,
    form.Update: _update,
    form.With: run_with,
}
