"""`try` and `with`. A handler starts from the state in which the exception was raised, or may have been."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from no_grad_lint.analysis.interpreter.containers import special_method
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.names import assign
from no_grad_lint.analysis.interpreter.operators import any_of, truth
from no_grad_lint.analysis.interpreter.state import throw
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Action,
    Class,
    Function,
    Instance,
    Manager,
    Scope,
    Turn,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import effects_of

# Python raises these in more places than the evaluator does, so where one is expected, any statement may.
_NOT_ALL_MODELLED = frozenset(
    {"MemoryError", "NameError", "OverflowError", "RecursionError", "TypeError", "UnboundLocalError"}
)


def matches(vm: Machine, exception: Value, kinds: Value) -> Value:
    """Whether `except kinds` catches it."""

    def one(kind: Value) -> Value:
        if isinstance(kind, tuple):
            return any_of(vm, [matches(vm, exception, each) for each in kind])
        if type(exception) is Instance and type(kind) is Class:
            mro = exception.cls.mro
            if kind in mro or EXCEPTIONS["BaseException"] in mro:  # else it has a base that is not evaluated
                return kind in mro
        if kind is EXCEPTIONS["Exception"] or kind is EXCEPTIONS["BaseException"]:
            return True
        why = exception if isinstance(exception, Unknown) else Unknown("the type of an exception")
        return truth(vm, vm.question(("is a", exception, id(kind)), why))

    return vm.each(kinds, one)


def run_finally(vm: Machine, body: Action, last: Action) -> Value:
    def after(jump: Value, exception: Value) -> Value:
        def end(own: Value) -> Value:
            if own is None:
                return jump if exception is ABSENT else throw(exception)
            vm.library.caught(exception)
            return own

        return vm.each(last(), end)

    return vm.catch(body, after, is_handling=False)


def run_suppressing(vm: Machine, body: Action, suppresses: Callable[[Value], Value], normally: Action) -> Value:
    """`suppresses` is asked where `body` raises, and `normally` runs where it does not."""

    def after(jump: Value, exception: Value) -> Value:
        if exception is ABSENT:
            normally()
            return jump
        is_sure = (holds := truth(vm, suppresses(exception))) is True
        return vm.branch(holds, lambda: vm.library.caught(exception) if is_sure else None, partial(throw, exception))

    return vm.catch(body, after, is_handling=True)


def run_try(vm: Machine, node: form.Try, scope: Scope) -> Value:
    def after(jump: Value, exception: Value) -> Value:
        if exception is ABSENT:
            return vm.proceed(jump, partial(vm.block, node.orelse, scope))
        return _handle(vm, node.handlers, exception, scope)

    def step_by_step(statements: form.Block) -> Value:
        for name in expected if statements else ():
            vm.may_raise(Unknown(f"whether a `{name}` is raised"), Instance(EXCEPTIONS[name]))
        rest = partial(step_by_step, statements[1:])
        return vm.proceed(vm.block(statements[:1], scope), rest) if statements else None

    named = (part for each in node.handlers if each.kinds for part in form.descend(each.kinds))
    expected = [each.name for each in named if type(each) is form.Name and each.name in _NOT_ALL_MODELLED]
    guarded = partial(step_by_step, node.body) if expected else partial(vm.block, node.body, scope)
    if node.handlers:
        guarded = partial(vm.catch, guarded, after, is_handling=True)
    return run_finally(vm, guarded, partial(vm.block, node.final, scope)) if node.final else guarded()


def _handle(vm: Machine, handlers: Sequence[form.Handler], exception: Value, scope: Scope) -> Value:
    if not handlers:
        return throw(exception)
    handler = handlers[0]

    def run() -> Value:
        if handler.target is not None:
            assign(vm, handler.target, exception, scope)
        outer, vm.being_handled = vm.being_handled, exception
        try:
            jump = vm.block(handler.body, scope)
        finally:
            vm.being_handled = outer
        if handler.target is not None:
            assign(vm, handler.target, ABSENT, scope)
        vm.library.caught(exception)
        return jump

    holds = handler.kinds is None or matches(vm, exception, vm.eval(handler.kinds, scope))
    return vm.branch(holds, run, partial(_handle, vm, handlers[1:], exception, scope))


def run_with(vm: Machine, node: form.With, scope: Scope) -> Value:
    def inside(value: Value) -> Value:
        if node.target is not None:
            assign(vm, node.target, value, scope)
        return vm.block(node.body, scope)

    return vm.each(vm.eval(node.manager, scope), lambda manager: run_within(vm, manager, inside))


def run_within(vm: Machine, manager: Value, inside: Turn) -> Value:
    if type(manager) is Manager:
        return manager.around(inside)
    if isinstance(manager, Unknown) and manager.is_tame and not manager.holds:
        return inside(manager.another())
    enter, leave = special_method(manager, "__enter__"), special_method(manager, "__exit__")
    if not (enter and leave):
        why = manager if isinstance(manager, Unknown) else Unknown("a context manager that is not evaluated")
        act = partial(escape, vm, Unknown(why.reason), manager)
        return run_suppressing(vm, partial(inside, act()), lambda exception: act(), act)
    body = partial(inside, vm.apply(enter))

    def on_exception(exception: Value) -> Value:
        kind = exception.cls if type(exception) is Instance else Unknown("the type of an exception")
        return vm.apply(leave, kind, exception, Unknown("a traceback", is_tame=True))

    def after(jump: Value, exception: Value) -> Value:
        vm.apply(leave, None, None, None) if exception is ABSENT else on_exception(exception)
        return jump if exception is ABSENT else throw(exception)

    if type(leave.function) is Function and form.Leave not in effects_of(leave.function.code.body.statements).kinds:
        return vm.catch(body, after, is_handling=False)  # it returns None, so it suppresses nothing
    return run_suppressing(vm, body, on_exception, partial(vm.apply, leave, None, None, None))
