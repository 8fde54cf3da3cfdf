"""One handler for each kind of statement. Each gives a Jump, None, or an Either of those."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import libcst as cst

from no_grad_lint.interpreter import operators
from no_grad_lint.interpreter.attributes import get_attribute
from no_grad_lint.interpreter.definitions import define_class, define_function
from no_grad_lint.interpreter.expressions import condition, symbol_of
from no_grad_lint.interpreter.loops import iterate, repeat_while
from no_grad_lint.interpreter.machine import Handler, Jump, Machine
from no_grad_lint.interpreter.modules import run_import, run_import_from
from no_grad_lint.interpreter.names import assign, store
from no_grad_lint.interpreter.state import Action, Raised
from no_grad_lint.interpreter.values import ABSENT, CLOCK, RESULT, Cells, Generator, Instance, Scope, Unknown, Value
from no_grad_lint.source.nodes import walk


def _suite(vm: Machine, node: cst.IndentedBlock | cst.SimpleStatementSuite, scope: Scope) -> Value:
    return vm.block(node.body, scope)


def _line(vm: Machine, node: cst.SimpleStatementLine, scope: Scope) -> Value:
    return vm.eval(node.body[0], scope) if len(node.body) == 1 else vm.block(node.body, scope)


def _clause(vm: Machine, clause: cst.Else | cst.Finally | None, scope: Scope) -> Value:
    return None if clause is None else vm.eval(clause.body, scope)


def _expression(vm: Machine, node: cst.Expr, scope: Scope) -> None:
    vm.eval(node.value, scope)


def _assert(vm: Machine, node: cst.Assert, scope: Scope) -> None:
    vm.eval(node.test, scope)


def _assign(vm: Machine, node: cst.Assign, scope: Scope) -> None:
    value = vm.eval(node.value, scope)
    for target in node.targets:
        assign(vm, target.target, value, scope)


def _annotated(vm: Machine, node: cst.AnnAssign, scope: Scope) -> None:
    if node.value is not None:
        assign(vm, node.target, vm.eval(node.value, scope), scope)


def _augmented(vm: Machine, node: cst.AugAssign, scope: Scope) -> None:
    old, operand = vm.eval(node.target, scope), vm.eval(node.value, scope)
    assign(vm, node.target, operators.in_place(vm, symbol_of(node.operator), old, operand), scope)


def _return(vm: Machine, node: cst.Return, scope: Scope) -> Jump:
    vm.write(scope, RESULT, None if node.value is None else vm.eval(node.value, scope))
    return Jump.RETURN


def _raise(vm: Machine, node: cst.Raise, scope: Scope) -> NoReturn:
    raise Raised


def _declare(vm: Machine, node: cst.Global | cst.Nonlocal, scope: Scope) -> None:
    for item in node.names:
        holder = scope.parent if type(node) is cst.Nonlocal else None
        while holder is not None and item.name.value not in holder.data:
            holder = holder.parent
        scope.outer = {**(scope.outer or {}), item.name.value: holder or scope.module}


def _import(vm: Machine, node: cst.Import, scope: Scope) -> None:
    run_import(vm, node, scope, partial(store, vm, scope))


def _import_from(vm: Machine, node: cst.ImportFrom, scope: Scope) -> None:
    run_import_from(vm, node, scope, partial(store, vm, scope))


def _if(vm: Machine, node: cst.If, scope: Scope) -> Value:
    def otherwise() -> Value:
        return _if(vm, node.orelse, scope) if isinstance(node.orelse, cst.If) else _clause(vm, node.orelse, scope)

    holds = condition(vm, node.test, scope)
    outer = vm.last_if, vm.if_node
    vm.last_if, vm.if_node = next(CLOCK), node
    try:
        return vm.branch(holds, lambda: vm.eval(node.body, scope), otherwise)
    finally:
        vm.last_if, vm.if_node = outer


def _for(vm: Machine, node: cst.For, scope: Scope) -> Value:
    def turn(item: Value) -> Value:
        assign(vm, node.target, item, scope)
        return vm.eval(node.body, scope)

    return _leave_loop(vm, iterate(vm, vm.eval(node.iter, scope), node.body, scope, turn), node.orelse, scope)


def _while(vm: Machine, node: cst.While, scope: Scope) -> Value:
    jump = repeat_while(vm, lambda: condition(vm, node.test, scope), lambda: vm.eval(node.body, scope))
    return _leave_loop(vm, jump, node.orelse, scope)


def _leave_loop(vm: Machine, jump: Value, orelse: cst.Else | None, scope: Scope) -> Value:
    return vm.each(
        jump, lambda each: _clause(vm, orelse, scope) if each is None else None if each is Jump.BREAK else each
    )


def _try(vm: Machine, node: cst.Try | cst.TryStar, scope: Scope) -> Value:
    try:
        jump = _guarded(vm, node, scope)
    except Raised:
        _clause(vm, node.finalbody, scope)
        raise
    return vm.each(_clause(vm, node.finalbody, scope), lambda last: jump if last is None else last)


def _guarded(vm: Machine, node: cst.Try | cst.TryStar, scope: Scope) -> Value:
    """Any handler may run, after the body, if the body did something whose outcome is not known."""
    assumed, risks = vm.assumed, vm.opaque_operations + vm.abandoned_arms
    try:
        jump = _attempt(vm, node, scope)
    except Raised:
        return _any_handler(vm, node.handlers, scope)

    def succeed() -> Value:
        return vm.proceed(jump, lambda: _clause(vm, node.orelse, scope))

    if not node.handlers or vm.opaque_operations + vm.abandoned_arms == risks:
        return succeed()
    vm.assumed = assumed
    return vm.fork(object(), succeed, lambda: _any_handler(vm, node.handlers, scope))


def _attempt(vm: Machine, node: cst.Try | cst.TryStar, scope: Scope) -> Value:
    """As a rule a failed look-up is the evaluator's fault. In a body with no calls, the handler is there for it."""
    outer, vm.is_trying = vm.is_trying, bool(node.handlers) and cst.Call not in scope.piece.kinds_in(node.body)
    try:
        return vm.eval(node.body, scope)
    finally:
        vm.is_trying = outer


def _any_handler(vm: Machine, handlers: Sequence[cst.ExceptHandler | cst.ExceptStarHandler], scope: Scope) -> Value:
    if not handlers:
        raise Raised

    def first() -> Value:
        if handlers[0].name:
            assign(vm, handlers[0].name.name, Unknown("an exception"), scope)
        return vm.eval(handlers[0].body, scope)

    return vm.fork(object(), first, lambda: _any_handler(vm, handlers[1:], scope)) if handlers[1:] else first()


def _with(vm: Machine, node: cst.With, scope: Scope, index: int = 0) -> Value:
    if index == len(node.items):
        return vm.eval(node.body, scope)
    item = node.items[index]

    def inside(value: Value) -> Value:
        if item.asname:
            assign(vm, item.asname.name, value, scope)
        return _with(vm, node, scope, index + 1)

    manager = vm.narrow(vm.eval(item.item, scope))
    if type(manager) is Generator:  # made by `contextmanager`: the block runs at its `yield`
        outcome = Cells({RESULT: None})
        manager.scope.on_yield = lambda value: vm.write(outcome, RESULT, inside(value))
        vm.eval(manager.body, manager.scope)
        return outcome.data[RESULT]
    if type(manager) is Instance:
        jump = inside(vm.apply(get_attribute(vm, manager, "__enter__")))
        vm.apply(get_attribute(vm, manager, "__exit__"), None, None, None)
        return jump
    return _perhaps_suppressing(vm, lambda: inside(Unknown("a context manager that is not evaluated")))


def _perhaps_suppressing(vm: Machine, block: Action) -> Value:
    """An unknown context manager, such as `assertRaises`, may swallow what its block raises."""
    assumed = vm.assumed
    try:
        return block()
    except Raised:
        return None
    finally:
        vm.assumed = assumed


def _match(vm: Machine, node: cst.Match, scope: Scope) -> Value:
    subject = vm.eval(node.subject, scope)

    def attempt(cases: Sequence[cst.MatchCase]) -> Value:
        if not cases:
            return None
        case, rest = cases[0], lambda: attempt(cases[1:])

        def guarded() -> Value:
            holds = True if case.guard is None else condition(vm, case.guard, scope)
            return vm.branch(holds, lambda: vm.eval(case.body, scope), rest)

        return vm.branch(operators.truth(vm, _matches(vm, case.pattern, subject, scope)), guarded, rest)

    return attempt(node.cases)


def _matches(vm: Machine, pattern: cst.MatchPattern, subject: Value, scope: Scope) -> Value:
    if isinstance(pattern, (cst.MatchValue, cst.MatchSingleton)):
        return operators.equal(vm, subject, vm.eval(pattern.value, scope))
    if isinstance(pattern, cst.MatchOr):
        return operators.any_of(vm, (_matches(vm, each.pattern, subject, scope) for each in pattern.patterns))
    if isinstance(pattern, cst.MatchAs):
        if pattern.name:
            assign(vm, pattern.name, subject, scope)
        return pattern.pattern is None or _matches(vm, pattern.pattern, subject, scope)
    why = Unknown("a structural pattern")
    for part in walk(pattern):
        if isinstance(part, (cst.MatchAs, cst.MatchStar)) and part.name:
            assign(vm, part.name, why.another(), scope)
    return why


STATEMENTS: dict[type, Handler] = {
    cst.AnnAssign: _annotated,
    cst.Assert: _assert,
    cst.Assign: _assign,
    cst.AugAssign: _augmented,
    cst.Break: lambda vm, node, scope: Jump.BREAK,
    cst.ClassDef: define_class,
    cst.Continue: lambda vm, node, scope: Jump.CONTINUE,
    cst.Del: lambda vm, node, scope: assign(vm, node.target, ABSENT, scope),
    cst.Expr: _expression,
    cst.For: _for,
    cst.FunctionDef: define_function,
    cst.Global: _declare,
    cst.If: _if,
    cst.Import: _import,
    cst.ImportFrom: _import_from,
    cst.IndentedBlock: _suite,
    cst.LazyImport: _import,
    cst.LazyImportFrom: _import_from,
    cst.Match: _match,
    cst.Nonlocal: _declare,
    cst.Pass: lambda vm, node, scope: None,
    cst.Raise: _raise,
    cst.Return: _return,
    cst.SimpleStatementLine: _line,
    cst.SimpleStatementSuite: _suite,
    cst.Try: _try,
    cst.TryStar: _try,
    cst.TypeAlias: lambda vm, node, scope: None,
    cst.While: _while,
    cst.With: _with,
}
