"""Runs statements, with one handler for each kind. A handler returns a Jump, None, or an Either of those."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter import operators
from no_grad_lint.analysis.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.analysis.interpreter.containers import put
from no_grad_lint.analysis.interpreter.definitions import define_class, define_function
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.expressions import condition
from no_grad_lint.analysis.interpreter.handling import run_try, run_with
from no_grad_lint.analysis.interpreter.loops import ignore_continue, iterate, repeat_while
from no_grad_lint.analysis.interpreter.machine import Handler, Machine
from no_grad_lint.analysis.interpreter.modules import imported_names
from no_grad_lint.analysis.interpreter.names import assign, store
from no_grad_lint.analysis.interpreter.subscripts import get_item, set_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    CLOCK,
    RESULT,
    Cells,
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
    """Run an assignment; an expression statement, which has no targets; or a `del`, which has no value."""
    value_node = node.value
    if value_node is None:
        value: Value = ABSENT
    else:
        value = vm.handlers[type(value_node)](vm, value_node, scope)  # `vm.eval`, inlined for speed
    for target in node.targets:
        if type(target) is form.Name and not scope.outer:  # a shortcut for a local variable
            vm.write(scope, target.name, value)
        else:
            assign(vm, target, value, scope)


def _update(vm: Machine, node: form.Update, scope: Scope) -> None:
    """Run an augmented assignment such as `+=`, evaluating the parts of its target only once."""

    def updated(old_value: Value) -> Value:
        return operators.in_place(vm, node.symbol, old_value, vm.eval(node.value, scope))

    target = node.target
    if type(target) is form.Attribute:
        owner = vm.eval(target.owner, scope)
        name = target.name
        old_value = vm.expect(get_attribute(vm, owner, name), name, AttributeError)
        set_attribute(vm, owner, name, updated(old_value))
    elif type(target) is form.Subscript:
        owner = vm.eval(target.owner, scope)
        index = vm.eval(target.index, scope)
        old_value = get_item(vm, owner, index)
        set_item(vm, owner, index, updated(old_value))
    else:
        old_value = vm.eval(target, scope)
        assign(vm, target, updated(old_value), scope)


def _assert(vm: Machine, node: form.Assert, scope: Scope) -> None:
    """Run an `assert`. One that cannot be decided is taken to pass, unless something may catch its failure."""
    is_true = condition(vm, node.test, scope)
    if vm.may_catch or is_true is False:
        fail = partial(vm.throw, Instance(EXCEPTIONS["AssertionError"]))
        vm.branch(is_true, lambda: None, fail)


def _leave(vm: Machine, node: form.Leave, scope: Scope) -> Value:
    """Run a `return`, `yield`, `raise`, `break` or `continue`."""
    value = None if node.value is None else vm.eval(node.value, scope)
    if node.kind == "return":
        vm.write(scope, RESULT, value)
        return Jump.RETURN
    if node.kind == "yield":
        return scope.on_yield(value) if scope.on_yield else None
    if node.kind == "raise":
        if node.value is None:
            value = vm.or_else(vm.being_handled, lambda: Unknown("an exception"))
        return vm.map_alternatives(value, partial(_raise, vm))
    if node.kind == "break":
        return Jump.BREAK
    return Jump.CONTINUE


def _raise(vm: Machine, exception: Value) -> None:
    """Raise an exception, making an instance of it first if it is a class."""
    if type(exception) is Class:
        exception = vm.apply(exception)
    vm.throw_unless_lifted(exception)


def _declare(vm: Machine, node: form.Declare, scope: Scope) -> None:
    """Run a `global` or a `nonlocal`, or record an annotated name in a class body."""
    if node.kind == "field":
        if scope.kind == "class":
            annotations = scope.data.setdefault("__annotations__", Dict())
            if type(annotations) is Dict:
                put(vm, annotations, node.name, Unknown("an annotation", is_nonmutating=True))
        return
    holder: Cells = scope.module
    if node.kind == "nonlocal" and scope.parent:
        holder = scope.parent.holder_of(node.name) or scope.parent
    scope.outer = {**(scope.outer or {}), node.name: holder}


def _import(vm: Machine, node: form.Import, scope: Scope) -> None:
    for name, value in imported_names(vm, node, scope).items():
        store(vm, scope, name, value)


def _if(vm: Machine, node: form.If, scope: Scope) -> Value:
    """Run an `if`, and keep it in `vm.innermost_if` so that `put` can tell which dict keys are conditional."""
    is_true = condition(vm, node.test, scope)
    outer_if = vm.innermost_if
    vm.innermost_if = (next(CLOCK), node)
    try:
        if is_true is True:
            return vm.block(node.body, scope)
        if is_true is False:
            return vm.block(node.orelse, scope)
        return vm.branch(is_true, partial(vm.block, node.body, scope), partial(vm.block, node.orelse, scope))
    finally:
        vm.innermost_if = outer_if


def _loop(vm: Machine, node: form.Loop, scope: Scope) -> Value:
    """Run a `for`, or a `while`, which has no target."""

    def turn(item: Value = None) -> Value:
        if node.target is not None:
            assign(vm, node.target, item, scope)
        return vm.map_alternatives(vm.block(node.body, scope), ignore_continue)

    def after_loop(jump: Value) -> Value:
        if jump is None:
            return vm.block(node.orelse, scope)
        if jump is Jump.BREAK:
            return None
        return jump

    if node.target is None:
        jump = repeat_while(vm, partial(condition, vm, node.source, scope), turn)
    else:
        jump = iterate(vm, vm.eval(node.source, scope), turn, node.body)
    return vm.map_alternatives(jump, after_loop)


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
