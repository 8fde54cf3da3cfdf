"""Runs `try` and `with` statements.

A handler starts from the state in which the exception was raised, or may have been.
"""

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

# Python raises these in more places than the interpreter does, so where a handler expects one, any statement may.
_PARTLY_MODELLED_ERRORS = frozenset(
    {"MemoryError", "NameError", "OverflowError", "RecursionError", "TypeError", "UnboundLocalError"}
)


def matches(vm: Machine, exception: Value, kinds: Value) -> Value:
    """Tell whether `except kinds` catches an exception, as a bool or an Either of them."""

    def is_caught_by(kind: Value) -> Value:
        if isinstance(kind, tuple):
            return any_of(vm, [matches(vm, exception, option) for option in kind])
        if type(exception) is Instance and type(kind) is Class:
            if kind in exception.cls.mro:
                return True
            if EXCEPTIONS["BaseException"] in exception.cls.mro:  # else it has a base that is not evaluated
                return False
        if kind is EXCEPTIONS["Exception"] or kind is EXCEPTIONS["BaseException"]:
            return True
        why = exception if isinstance(exception, Unknown) else Unknown("the type of an exception")
        return truth(vm, vm.memoized_unknown(("is a", exception, id(kind)), why))

    return vm.map_alternatives(kinds, is_caught_by)


def run_finally(vm: Machine, body: Action, last: Action) -> Value:
    """Run `body`, and then `last` however it ends. A jump out of `last` overrides the body's jump or exception."""

    def after(jump: Value, exception: Value) -> Value:
        def leave(final_jump: Value) -> Value:
            if final_jump is not None:
                vm.library.caught(exception)
                return final_jump
            if exception is not ABSENT:
                throw(exception)
            return jump

        return vm.map_alternatives(last(), leave)

    return vm.catch(body, after, may_catch=False)


def run_suppressing(vm: Machine, body: Action, suppresses: Callable[[Value], Value], normally: Action) -> Value:
    """Run `body` as a `with` block whose manager may suppress exceptions, and return its Jump, or None.

    Where it raises, `suppresses(exception)` tells whether to go on. Where it does not, `normally` runs after it.
    """

    def after(jump: Value, exception: Value) -> Value:
        if exception is ABSENT:
            normally()
            return jump
        is_suppressed = truth(vm, suppresses(exception))

        def go_on() -> None:
            if is_suppressed is True:  # and not just on some paths
                vm.library.caught(exception)

        return vm.branch(is_suppressed, go_on, partial(throw, exception))

    return vm.catch(body, after, may_catch=True)


def run_try(vm: Machine, node: form.Try, scope: Scope) -> Value:
    """Run a `try` statement, and return the Jump that ends it, or None."""

    def after(jump: Value, exception: Value) -> Value:
        if exception is ABSENT:
            return vm.proceed(jump, partial(vm.block, node.orelse, scope))
        return _run_handlers(vm, node.handlers, exception, scope)

    error_names = _partly_modelled_errors_in(node.handlers)
    if error_names:
        body = partial(_run_raising_anywhere, vm, node.body, error_names, scope)
    else:
        body = partial(vm.block, node.body, scope)
    if node.handlers:
        body = partial(vm.catch, body, after, may_catch=True)
    if node.final:
        return run_finally(vm, body, partial(vm.block, node.final, scope))
    return body()


def _partly_modelled_errors_in(handlers: Sequence[form.Handler]) -> list[str]:
    """Return the names of the errors that the handlers expect, and that the interpreter does not always raise."""
    names = []
    for handler in handlers:
        if handler.kinds is None:
            continue
        for node in form.descend(handler.kinds):
            if type(node) is form.Name and node.name in _PARTLY_MODELLED_ERRORS:
                names.append(node.name)
    return names


def _run_raising_anywhere(vm: Machine, statements: form.Block, error_names: list[str], scope: Scope) -> Value:
    """Run a block as if any of the named errors might be raised before each of its statements."""
    if not statements:
        return None
    for name in error_names:
        vm.may_raise(Unknown(f"whether a `{name}` is raised"), Instance(EXCEPTIONS[name]))
    jump = vm.block(statements[:1], scope)
    return vm.proceed(jump, partial(_run_raising_anywhere, vm, statements[1:], error_names, scope))


def _run_handlers(vm: Machine, handlers: Sequence[form.Handler], exception: Value, scope: Scope) -> Value:
    """Run the first `except` clause that matches an exception, or raise it again if none does."""
    if not handlers:
        return throw(exception)
    handler = handlers[0]

    def run_handler() -> Value:
        if handler.target is not None:
            assign(vm, handler.target, exception, scope)
        outer_exception = vm.being_handled
        vm.being_handled = exception
        try:
            jump = vm.block(handler.body, scope)
        finally:
            vm.being_handled = outer_exception
        if handler.target is not None:
            assign(vm, handler.target, ABSENT, scope)
        vm.library.caught(exception)
        return jump

    if handler.kinds is None:
        is_caught: Value = True
    else:
        is_caught = matches(vm, exception, vm.eval(handler.kinds, scope))
    return vm.branch(is_caught, run_handler, partial(_run_handlers, vm, handlers[1:], exception, scope))


def run_with(vm: Machine, node: form.With, scope: Scope) -> Value:
    """Run a `with` statement, and return the Jump that ends it, or None."""

    def block(value: Value) -> Value:
        if node.target is not None:
            assign(vm, node.target, value, scope)
        return vm.block(node.body, scope)

    return vm.map_alternatives(vm.eval(node.manager, scope), lambda manager: _run_within(vm, manager, block))


def _run_within(vm: Machine, manager: Value, block: Turn) -> Value:
    """Enter a context manager, run `block` with the value that `as` would bind, and exit the manager."""
    if type(manager) is Manager:
        return manager.around(block)
    if isinstance(manager, Unknown) and manager.is_nonmutating and not manager.holds:
        return block(manager.derive())
    enter_method = special_method(manager, "__enter__")
    exit_method = special_method(manager, "__exit__")
    if enter_method is None or exit_method is None:
        return _run_within_unknown(vm, manager, block)
    body = partial(block, vm.apply(enter_method))
    exit_normally = partial(vm.apply, exit_method, None, None, None)

    def exit_with(exception: Value) -> Value:
        kind = exception.cls if type(exception) is Instance else Unknown("the type of an exception")
        return vm.apply(exit_method, kind, exception, Unknown("a traceback", is_nonmutating=True))

    def after(jump: Value, exception: Value) -> Value:
        if exception is ABSENT:
            exit_normally()
            return jump
        exit_with(exception)
        return throw(exception)

    function = exit_method.function
    if type(function) is Function and form.Leave not in effects_of(function.code.body.statements).kinds:
        return vm.catch(body, after, may_catch=False)  # `__exit__` returns None, so it suppresses nothing
    return run_suppressing(vm, body, exit_with, exit_normally)


def _run_within_unknown(vm: Machine, manager: Value, block: Turn) -> Value:
    """Run `block` within a manager that may do anything on entry and on exit, and may suppress any exception."""
    reason = manager.reason if isinstance(manager, Unknown) else "a context manager that is not evaluated"
    call_manager = partial(escape, vm, Unknown(reason), manager)
    body = partial(block, call_manager())
    return run_suppressing(vm, body, lambda exception: call_manager(), call_manager)
