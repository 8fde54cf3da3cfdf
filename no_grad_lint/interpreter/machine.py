"""The core of the evaluator: dispatch on nodes, blocks of statements, and the calling of values."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import libcst as cst

from no_grad_lint.interpreter.state import Action, Raised, State
from no_grad_lint.interpreter.values import (
    ABSENT,
    Bound,
    Call,
    Class,
    Constant,
    Either,
    External,
    Function,
    Module,
    Scope,
    Unknown,
    Value,
    without,
)
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.syntax import Site
from no_grad_lint.source.text import Unreadable

STEPS_PER_FILE = 3_000_000


class Jump(enum.Enum):
    """How a statement ends, when it does not lead on to the next; that is None."""

    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()


class Library(Protocol):
    """What the evaluator is told of the code that it does not evaluate."""

    def is_opaque(self, module: str, path: str) -> bool:
        """Whether a project module is to be known by its name alone."""

    def model(self, path: str) -> Value:
        """The value of a dotted name, or ABSENT."""

    def call(self, vm: Machine, callee: Unknown, call: Call) -> Value:
        """The result of calling an unknown, or ABSENT if the callee might do anything."""

    def base_class(self, base: Unknown) -> Class:
        """A stand-in for a base class that is not evaluated."""

    def class_defined(self, cls: Class) -> Class:
        """The class to use for a `class` statement."""

    def is_of_interest(self, text: str) -> bool:
        """Whether code with this text may do what the analysis is looking for."""


Handler = Callable[[Any, Any, Scope], Value]
Caller = Callable[[Any, Any, Call], Value]


class Machine(State):
    """One evaluation. The tables are handed in, so that the modules that fill them can depend on this one."""

    def __init__(
        self,
        resolver: Resolver,
        library: Library,
        handlers: Mapping[type, Handler],
        callers: Mapping[type, Caller],
        builtins: Mapping[str, Value],
        models: Mapping[str, Value],
    ) -> None:
        super().__init__()
        self.resolver, self.library, self.builtins = resolver, library, builtins
        self._handlers, self._callers, self._models = handlers, callers, models
        self.modules: dict[str, Module] = {}  # by path
        self.externals: dict[str, Value] = {}  # by dotted name
        self.imports: dict[tuple[str, str], str | None] = {}  # importer and module name to path
        self.unreadable: list[Unreadable] = []
        self.limits: dict[Site, str] = {}
        self.total_steps_left = STEPS_PER_FILE
        self.running: Module | None = None
        self.importing: set[tuple[Module, str]] = set()  # names being fetched, to notice an import cycle
        self.stack: list[tuple[Function, Call]] = []  # the functions entered, outermost first
        self.entered: set[Site] = set()
        self.costly: set[Site] = set()
        self.last_if = 0  # when the innermost running `if` began, by the clock of `Cells.born`
        self.if_node: cst.If | None = None
        self.is_trying = False  # whether a look-up that fails is to raise
        self.loop_turns = 1  # the product of the lengths of the loops being unrolled
        self.opaque_operations = 0  # those that might raise without the evaluator knowing
        self._questions: dict[object, Unknown] = {}

    def eval(self, node: cst.CSTNode, scope: Scope) -> Value:
        """An expression's value, or a statement's Jump. A kind of node that has no handler is passed over."""
        try:
            handler = self._handlers[type(node)]
        except KeyError:
            is_expression = isinstance(node, cst.BaseExpression)
            return Unknown(f"syntax that is not evaluated ({type(node).__name__})") if is_expression else None
        return handler(self, node, scope)

    def block(self, statements: Sequence[cst.CSTNode], scope: Scope) -> Value:
        for index, statement in enumerate(statements):
            self.tick()
            if (jump := self.eval(statement, scope)) is not None:
                rest = statements[index + 1 :]
                return self.proceed(jump, partial(self.block, rest, scope)) if rest else jump
        return None

    def proceed(self, jump: Value, rest: Action) -> Value:
        """Run `rest` where the statement before it did not jump."""
        if type(jump) is Jump:
            return jump
        if type(jump) is not Either:
            return rest()
        goes_on = self.each(jump, lambda each: type(each) is not Jump)
        return self.branch(goes_on, rest, lambda: without(self.narrow(jump), None))

    def call(self, callee: Value, call: Call) -> Value:
        self.tick()
        if type(callee) is Bound:
            return self.call(callee.function, call.with_args([callee.receiver, *call.args]))
        if isinstance(callee, Constant):
            return callee.called()
        caller = self._callers.get(Unknown if isinstance(callee, Unknown) else type(callee))
        return caller(self, callee, call) if caller else Unknown("a call that is not evaluated")

    def apply(self, callee: Value, *args: Value) -> Value:
        return self.call(callee, Call(list(args)))

    def external(self, path: str) -> Value:
        """What a dotted name stands for: a model, a module imported under it, or just the name."""
        if path not in self.externals:
            model = self._models.get(path, ABSENT)
            if model is ABSENT:
                model = self.library.model(path)
            self.externals[path] = External(path) if model is ABSENT else model
        return self.externals[path]

    def question(self, key: object, about: Unknown) -> Unknown:
        """The same unknown for the same question, so that asking twice does not give two answers."""
        if key not in self._questions:
            self._questions[key] = about.another()
        return self._questions[key]

    def or_else(self, value: Value, fallback: Action) -> Value:
        """`value`, with `fallback` where it is ABSENT."""
        if value is ABSENT:
            return fallback()
        if type(value) is Either and value.partial:
            return self.each(value, lambda each: fallback() if each is ABSENT else each)
        return value

    def expect(self, value: Value, what: str) -> Value:
        """A value whose absence would be an error: where it is absent, the program does not go on."""
        if type(value) is Either:
            value = self.narrow(value)
            if type(value) is Either and value.partial:
                value = without(value, ABSENT)
        if value is ABSENT:
            if self.is_trying:
                raise Raised
            self.opaque_operations += 1
            return Unknown(f"`{what}`, which nothing that was evaluated sets")
        return value
