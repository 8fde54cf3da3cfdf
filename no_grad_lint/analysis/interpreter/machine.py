"""The core of the evaluator: dispatch on nodes, blocks of statements, and the calling of values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NoReturn, Protocol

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

STEPS_PER_FILE = 3_000_000


class Library(Protocol):
    """What the evaluator asks and tells the code that knows the libraries and looks for facts."""

    def is_opaque(self, path: str) -> bool:
        """Whether a project module is to be known by its name alone."""

    def imports_lazily(self, path: str) -> bool:
        """Whether what a module imports matters only once it is used."""

    def model(self, path: str) -> Value:
        """The value of a dotted name, or ABSENT."""

    def call(self, vm: Machine, callee: Unknown, call: Invocation) -> Value:
        """The result of calling an unknown, or ABSENT if the callee might do anything."""

    def is_of_interest(self, effects: Effects) -> bool:
        """Whether code with these effects may bear on a fact, so that it is worth evaluating."""

    def defined(self, vm: Machine, made: Class | Module) -> None:
        """A `class` statement, or a module, has run."""

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None:
        """Code may run where the evaluator does not follow it."""

    def raised(self, vm: Machine, exception: Value) -> None:
        """The program raises an exception of its own accord."""

    def lifts(self, vm: Machine, exception: Value) -> bool:
        """Whether the program is to go on as if it had not raised this, to show what it would have done."""

    def caught(self, exception: Value) -> None:
        """The program goes on after an exception."""


# What of a function is worth evaluating: all, some steps of it, those only on data that is known, or nothing.
Worth = Literal["all", "some", "known data", "nothing"]
Handler = Callable[["Machine", Any, Scope], Value]
Caller = Callable[["Machine", Any, Invocation], Value]
Method = Callable[["Machine", Invocation], Value]


class Machine(State):
    """One evaluation. The tables are handed in, so that the modules that fill them can depend on this one."""

    def __init__(
        self,
        resolver: Resolver,
        library: Library,
        handlers: Mapping[type, Handler],
        callers: Mapping[type, Caller],
        builtins: Mapping[str, Value],
        model: Callable[[str], Value],
    ) -> None:
        super().__init__()
        self.resolver, self.library, self.builtins = resolver, library, builtins
        self.handlers, self._callers, self._model = handlers, callers, model
        self._questions: dict[object, Unknown] = {}
        # What has been found out so far.
        self.modules: dict[str, Module] = {}  # by path
        self.externals: dict[str, Value] = {}  # by dotted name
        self.imports: dict[tuple[str, str], str | None] = {}  # importer and module name to path
        self.classes: list[Class] = []
        self.entered: set[Function] = set()
        self.worth: dict[Define, Worth] = {}
        self.unreadable: list[Unreadable] = []
        self.is_patched = False  # some module has changed what another made
        # Where the evaluation stands.
        self.total_steps_left = STEPS_PER_FILE
        self.running: Module | None = None
        self.stack: list[tuple[Function, Invocation]] = []  # the functions entered, outermost first
        self.last_call = Invocation([], {})
        self.innermost_if: tuple[int, If | None] = 0, None  # with when it began, by the clock of `Cells.born`
        self.loop_turns = 1  # the product of the lengths of the loops being unrolled
        self.being_handled: Value = ABSENT  # for a bare `raise`

    def eval(self, node: Node, scope: Scope) -> Value:
        """An expression's value, or a statement's Jump."""
        return self.handlers[type(node)](self, node, scope)

    def block(self, statements: Sequence[Statement], scope: Scope) -> Value:
        handlers = self.handlers
        self.steps_left -= len(statements)
        if self.steps_left < 0:
            self.tick()
        for statement in statements:
            node = statement
            if type(statement) is Placed:
                scope.origin, node = statement, statement.node
            if (jump := handlers[type(node)](self, node, scope)) is not None:
                if type(jump) is Jump or statement is statements[-1]:
                    return jump
                return self.proceed(jump, partial(self.block, statements[statements.index(statement) + 1 :], scope))
        return None

    def proceed(self, jump: Value, rest: Action) -> Value:
        """Run `rest` where the statement before it did not jump."""
        if type(jump) is not Either:
            return rest() if jump is None else jump
        goes_on = self.each(jump, lambda each: each is None)
        return self.branch(goes_on, rest, lambda: without(self.narrow(jump), None))

    def call(self, callee: Value, call: Invocation) -> Value:
        self.steps_left -= 1
        return (self._callers.get(type(callee)) or self._callers[object])(self, callee, call)

    def apply(self, callee: Value, *args: Value) -> Value:
        return self.call(callee, Invocation([*args], {}))

    def external(self, path: str) -> Value:
        """What a dotted name stands for: a model, a module imported under it, or just the name."""
        if path not in self.externals:
            model = self.library.model(path)
            model = self._model(path) if model is ABSENT else model
            self.externals[path] = External(path) if model is ABSENT else model
        return self.externals[path]

    def question(self, key: tuple[Value, ...], about: Unknown, *parts: Value) -> Unknown:
        """The same unknown for the same question, so that asking twice does not give two answers."""
        if key not in self._questions:
            self._questions[key] = about.another(*parts)
            self._questions[key].question = key
        return self._questions[key]

    def or_else(self, value: Value, fallback: Action) -> Value:
        """`value`, with `fallback` where it is ABSENT."""
        if value is ABSENT:
            return fallback()
        if type(value) is Either and value.partial:
            return self.each(value, lambda each: fallback() if each is ABSENT else each)
        return value

    def expect(self, value: Value, what: str, error: type[Exception]) -> Value:
        """A value whose absence is an error. Unless the program is ready for that, the fault may be the analysis's."""
        if self.is_handling:
            return self.or_else(value, partial(self.throw, Instance(EXCEPTIONS[error.__name__])))
        if type(value) is Either and type(value := self.narrow(value)) is Either and value.partial:
            value = without(value, ABSENT)
        return Unknown(f"`{what}`, which nothing that was evaluated sets") if value is ABSENT else value

    def throw_unless_lifted(self, exception: Value) -> None:
        if not self.library.lifts(self, exception):
            self.throw(exception)

    def throw(self, exception: Value) -> NoReturn:
        self.library.raised(self, exception)
        raise Raised(exception)
