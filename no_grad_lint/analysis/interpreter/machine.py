"""The core of the interpreter, which dispatches on nodes, runs blocks of statements and calls values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NoReturn, Protocol

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.state import Raised, State
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Action,
    Class,
    Either,
    External,
    Function,
    Instance,
    Invocation,
    Jump,
    Module,
    Native,
    Scope,
    Unknown,
    Value,
    without,
)
from no_grad_lint.analysis.lowered.effects import Effects
from no_grad_lint.analysis.lowered.form import Define, If, Node, Placed, Statement
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import Unreadable


class Library(Protocol):
    """The interpreter's interface to the code that models libraries and collects facts."""

    def is_opaque(self, path: str) -> bool:
        """Tell whether a module of the project is to be known by its name alone, and not evaluated."""

    def imports_lazily(self, path: str) -> bool:
        """Tell whether a module's imports can wait until their names are used."""

    def model(self, path: str) -> Value:
        """Return the model of a dotted name, or ABSENT if there is none."""

    def call(self, vm: Machine, callee: Unknown, call: Invocation) -> Value:
        """Return the result of calling an unknown, or ABSENT to treat the callee as code that is not evaluated."""

    def is_of_interest(self, effects: Effects) -> bool:
        """Tell whether code with these effects may bear on a fact, so that it is worth evaluating."""

    def defined(self, vm: Machine, made: Class | Module) -> None:
        """Record that a `class` statement or a module has run."""

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None:
        """Record that `code` may run where the interpreter does not follow it."""

    def raised(self, vm: Machine, exception: Value) -> None:
        """Record that evaluated code raises an exception, as opposed to unknown code that only may."""

    def lifts(self, vm: Machine, exception: Value) -> bool:
        """Tell whether to *lift* an exception: to go on as if it were not raised, and see the code after a skip."""

    def caught(self, exception: Value) -> None:
        """Record that the program goes on after an exception."""


# How calls to a function are treated. A "budgeted" call is evaluated until it has used a small number of steps, and
# is then passed over. One "budgeted on known data" is passed over at once if an argument is an array or the like.
CallPolicy = Literal["evaluated", "budgeted", "budgeted on known data", "passed over"]
Handler = Callable[["Machine", Any, Scope], Value]  # evaluates one type of node
Caller = Callable[["Machine", Any, Invocation], Value]  # calls one type of value
Method = Callable[["Machine", Invocation], Value]  # the body of a `Native`


class Machine(State):
    """The interpreter for one file and all that it imports.

    The tables of handlers and models are handed in, so that the modules that fill them can import this one.
    """

    def __init__(
        self,
        resolver: Resolver,
        library: Library,
        handlers: Mapping[type, Handler],
        callers: Mapping[type, Caller],
        builtins: Mapping[str, Value],
        standard_model: Callable[[str], Value],
    ) -> None:
        super().__init__()
        self.resolver = resolver
        self.library = library
        self.builtins = builtins
        self.handlers = handlers
        self._callers = callers
        self._standard_model = standard_model

        # What has been found out so far. None of it is undone with a branch.
        self.modules: dict[str, Module] = {}  # by path
        self.externals: dict[str, Value] = {}  # by dotted name
        self.imports: dict[tuple[str, str], str | None] = {}  # from the importer and a module's name to its path
        self.classes: list[Class] = []
        self.entered: set[Function] = set()  # the functions whose bodies have been evaluated
        self.call_policies: dict[Define, CallPolicy] = {}
        self.unreadable: list[Unreadable] = []
        self.is_patched = False  # some module has changed what another created
        self._memoized_unknowns: dict[object, Unknown] = {}  # by the key given to `memoized_unknown`

        # Where the evaluation stands.
        self.running_module: Module | None = None  # the module whose top level is running; None while tests run
        self.stack: list[tuple[Function, Invocation]] = []  # the functions entered, outermost first
        self.last_call = Invocation([], {})  # the latest call in the source, where a skip or an exit is reported
        self.innermost_if: tuple[int, If | None] = (0, None)  # when it began, by `CLOCK`, and its node
        self.loop_turns = 1  # the product of the lengths of the loops being unrolled
        self.being_handled: Value = ABSENT  # the exception that a bare `raise` raises

    def eval(self, node: Node, scope: Scope) -> Value:
        """Evaluate a node, and return an expression's value or a statement's Jump."""
        BUDGET.left -= 1
        return self.handlers[type(node)](self, node, scope)

    def block(self, statements: Sequence[Statement], scope: Scope) -> Value:
        """Run statements in order, and return the Jump that ends them, or None."""
        handlers = self.handlers
        self.steps_left -= len(statements)
        BUDGET.left -= 3 * len(statements)
        if self.steps_left < 0 or BUDGET.left < self.run_ends_at:
            self.tick()  # which raises
        for statement in statements:
            node = statement
            if type(statement) is Placed:
                scope.origin = statement
                node = statement.node
            jump = handlers[type(node)](self, node, scope)
            if jump is not None:
                if type(jump) is Jump or statement is statements[-1]:
                    return jump
                rest = statements[statements.index(statement) + 1 :]
                return self.proceed(jump, partial(self.block, rest, scope))
        return None

    def proceed(self, jump: Value, rest: Action) -> Value:
        """Run `rest` on the paths where the statement that returned `jump` did not jump."""
        if jump is None:
            return rest()
        if type(jump) is not Either:
            return jump
        falls_through = self.map_alternatives(jump, lambda alternative: alternative is None)
        return self.branch(falls_through, rest, lambda: without(self.narrow(jump), None))

    def call(self, callee: Value, call: Invocation) -> Value:
        """Call any value, and return its result."""
        self.steps_left -= 1
        BUDGET.left -= 5 + len(call.args)
        caller = self._callers.get(type(callee)) or self._callers[object]
        return caller(self, callee, call)

    def apply(self, callee: Value, *args: Value) -> Value:
        """Call a value with positional arguments, for a call that the source does not write."""
        return self.call(callee, Invocation([*args], {}))

    def external(self, path: str) -> Value:
        """Return what a dotted name from outside the project stands for: its model, or else an `External`."""
        if path not in self.externals:
            value = self.library.model(path)
            if value is ABSENT:
                value = self._standard_model(path)
            if value is ABSENT:
                value = External(path)
            self.externals[path] = value
        return self.externals[path]

    def memoized_unknown(self, key: tuple[Value, ...], about: Unknown, *parts: Value) -> Unknown:
        """Return an unknown derived from `about` and `parts`, which is the same one each time for the same key.

        Asking a question twice, as with two `isinstance` tests, then cannot give two different answers.
        """
        if key not in self._memoized_unknowns:
            self._memoized_unknowns[key] = about.derive(*parts)
        return self._memoized_unknowns[key]

    def or_else(self, value: Value, fallback: Action) -> Value:
        """Return `value`, with the result of `fallback` wherever it is ABSENT."""
        if value is ABSENT:
            return fallback()
        if type(value) is Either and value.may_be_absent:
            return self.map_alternatives(
                value, lambda alternative: fallback() if alternative is ABSENT else alternative
            )
        return value

    def expect(self, value: Value, what: str, error: type[Exception]) -> Value:
        """Return `value`, for whose absence Python would raise `error`. `what` names it in an unknown's reason.

        `error` is raised only where the program may catch it. Elsewhere the fault may be the analysis's, so the
        absent alternatives are dropped, and a value that has no others is unknown.
        """
        if self.may_catch:
            return self.or_else(value, partial(self.throw, Instance(EXCEPTIONS[error.__name__])))
        if type(value) is Either:
            value = self.narrow(value)
            if type(value) is Either and value.may_be_absent:
                value = without(value, ABSENT)
        if value is ABSENT:
            return Unknown(f"`{what}`, which nothing that was evaluated sets")
        return value

    def throw_unless_lifted(self, exception: Value) -> None:
        """Raise an exception, unless the library lifts it: then return, so that the code after a skip is evaluated."""
        if not self.library.lifts(self, exception):
            self.throw(exception)

    def throw(self, exception: Value) -> NoReturn:
        """Raise an exception in the evaluated program, and tell the library."""
        self.library.raised(self, exception)
        raise Raised(exception)
