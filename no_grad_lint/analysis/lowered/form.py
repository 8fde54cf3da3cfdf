"""The nodes of lowered code. It has no comments, docstrings, annotations or layout, and private names are mangled.

Equal statements share their nodes, across files too, so a node does not know its place: a `Site` does.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol, final

from no_grad_lint.model.facts import Span

Anchor = object  # what the parser needs to find a node's text
Scalar = str | bytes | int | float | complex | None
Flow = Literal["plain", "generator", "irregular"]  # irregular: a `yield` within an expression


class Node:
    __slots__: tuple[str, ...] = ()


class Expression(Node):
    __slots__ = ()


class Statement(Node):
    __slots__ = ()


Block = tuple[Statement, ...]


@final
@dataclass(slots=True, eq=False)
class Const(Expression):
    value: Scalar


@final
@dataclass(slots=True, eq=False)
class String(Expression):
    """A string literal whose place may be asked for. Other strings are a `Const`."""

    value: str
    at: Anchor


@final
@dataclass(slots=True, eq=False)
class Name(Expression):
    name: str
    at: Anchor = None


@final
@dataclass(slots=True, eq=False)
class Attribute(Expression):
    owner: Expression
    name: str
    at: Anchor


@final
@dataclass(slots=True, eq=False)
class Subscript(Expression):
    owner: Expression
    index: Expression
    at: Anchor


@final
@dataclass(slots=True, eq=False)
class Starred(Expression):
    value: Expression


@final
@dataclass(slots=True, eq=False)
class Keyword(Node):
    """A keyword argument of a call, or a parameter with its default."""

    name: str  # empty for `**`
    value: Expression
    at: Anchor


@final
@dataclass(slots=True, eq=False)
class Call(Expression):
    callee: Expression
    args: tuple[Expression, ...]
    keywords: tuple[Keyword, ...]
    spreads: bool  # it has `*` or `**`
    at: Anchor

    @property
    def name(self) -> str:
        """Return `f` for both `f()` and `a.b.f()`, and an empty string for any other callee."""
        return self.callee.name if isinstance(self.callee, (Name, Attribute)) else ""


@final
@dataclass(slots=True, eq=False)
class Display(Expression):
    """A tuple, list, set or dict that is written out, or a slice."""

    kind: Literal["tuple", "list", "set", "slice", "dict"]  # a dict's items are pairs, or starred
    items: tuple[Expression, ...]
    constant: tuple[Scalar, ...] | None = None  # the items, if they are all `Const`
    at: Anchor = None


@final
@dataclass(slots=True, eq=False)
class Comprehension(Expression):
    """A comprehension as a generator: `body` loops over the variable `.0`, which holds `source`, and yields items."""

    kind: Literal["list", "set", "dict", "generator"]
    source: Expression
    body: Body
    at: Anchor


@final
@dataclass(slots=True, eq=False)
class Operation(Expression):
    """A binary operator or a comparison."""

    symbol: str
    left: Expression
    right: Expression


@final
@dataclass(slots=True, eq=False)
class Unary(Expression):
    symbol: str  # also "not" and "await"
    operand: Expression


@final
@dataclass(slots=True, eq=False)
class Logical(Expression):
    """An `and` or an `or`."""

    is_and: bool
    left: Expression
    right: Expression


@final
@dataclass(slots=True, eq=False)
class Conditional(Expression):
    """The expression `yes if test else no`."""

    test: Expression
    yes: Expression
    no: Expression


@final
@dataclass(slots=True, eq=False)
class Walrus(Expression):
    target: Name
    value: Expression


@final
@dataclass(slots=True, eq=False)
class Format(Expression):
    """An f-string."""

    template: str  # for `str.format`
    fields: tuple[Expression, ...]


@final
@dataclass(slots=True, eq=False)
class Opaque(Expression):
    """Syntax that has no model. It may do anything with its parts."""

    reason: str
    parts: tuple[Expression, ...] = ()


@final
@dataclass(slots=True, eq=False)
class Signature(Node):
    """The parameters of a function. `star` and `double_star` name its `*args` and `**kwargs`, if it has them."""

    positional: tuple[str, ...] = ()
    keyword_only: tuple[str, ...] = ()
    star: str = ""
    double_star: str = ""
    defaults: tuple[Keyword, ...] = ()
    positional_only: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.positional, *self.keyword_only, *filter(None, (self.star, self.double_star)))


@final
@dataclass(slots=True, eq=False)
class Define(Statement):
    """A `def`, or the function that a lambda makes."""

    name: str
    decorators: tuple[Expression, ...]
    signature: Signature
    is_async: bool
    at: Anchor
    body: Body


@final
@dataclass(slots=True, eq=False)
class Lambda(Expression):
    code: Define


@final
@dataclass(slots=True, eq=False)
class DefineClass(Statement):
    """A `class` statement. Its bases and keywords are held as the arguments of the call `bases`."""

    name: str
    decorators: tuple[Expression, ...]
    bases: Call
    at: Anchor
    body: Body


@final
@dataclass(slots=True, eq=False)
class Assign(Statement):
    """An assignment. With no targets it is an expression statement, and with no value it is a `del`."""

    targets: tuple[Expression, ...]
    value: Expression | None


@final
@dataclass(slots=True, eq=False)
class Update(Statement):
    """An augmented assignment, such as `+=`."""

    target: Expression
    symbol: str
    value: Expression


@final
@dataclass(slots=True, eq=False)
class Declare(Statement):
    """A `global` or a `nonlocal` of one name, or the annotation of one."""

    kind: Literal["global", "nonlocal", "field"]  # a field is an annotated name
    name: str


@final
@dataclass(slots=True, eq=False)
class Import(Statement):
    """The import of one module or of one name."""

    module: str  # with leading dots if it is relative
    name: str  # what `from` takes, or "*"; empty for a plain import
    alias: str


@final
@dataclass(slots=True, eq=False)
class Leave(Statement):
    """A statement that hands control elsewhere."""

    kind: Literal["break", "continue", "return", "raise", "yield"]
    value: Expression | None = None


@final
@dataclass(slots=True, eq=False)
class Assert(Statement):
    test: Expression


@final
@dataclass(slots=True, eq=False)
class If(Statement):
    test: Expression
    body: Block
    orelse: Block = ()


@final
@dataclass(slots=True, eq=False)
class Loop(Statement):
    """A `for` loop. With no target it is a `while`, whose test is `source`."""

    target: Expression | None
    source: Expression
    body: Block
    orelse: Block = ()


@final
@dataclass(slots=True, eq=False)
class Handler(Node):
    """An `except` clause."""

    kinds: Expression | None
    target: Expression | None
    body: Block


@final
@dataclass(slots=True, eq=False)
class Try(Statement):
    body: Block
    handlers: tuple[Handler, ...]
    orelse: Block
    final: Block


@final
@dataclass(slots=True, eq=False)
class With(Statement):
    """A `with` statement with one manager. Several managers become nested statements."""

    manager: Expression
    target: Expression | None
    body: Block


class Source(Protocol):
    """The text from which a statement was lowered."""

    @property
    def text(self) -> str: ...

    def extent(self, at: Anchor, is_name: bool) -> tuple[int, int, int, int]:
        """Return the line, column, end line and end column of a node, or of just its name, within that text."""


@final
@dataclass(slots=True, eq=False)
class Placed(Statement):
    """A statement at its place in a file."""

    node: Statement
    path: str
    line: int
    source: Source
    literals: dict[String, str] = field(default_factory=dict)  # the values that the interpreter has made of them
    spans: dict[tuple[Node, bool], Span] = field(default_factory=dict)


@final
class Body:
    """The statements of a module, class or function, lowered when first asked for."""

    __slots__ = ("_load", "_lowered", "_text")

    def __init__(self, load: Callable[[], tuple[Block, Flow]], text: Callable[[], str] | str | None = None) -> None:
        self._load = load
        self._text = text
        self._lowered: tuple[Block, Flow] | None = None

    @property
    def is_lowered(self) -> bool:
        return self._lowered is not None

    @property
    def lowered(self) -> tuple[Block, Flow]:
        """Return the statements and whether they yield. The first call parses them, and may raise `Unreadable`."""
        if self._lowered is None:
            self._lowered = self._load()
        return self._lowered

    @property
    def statements(self) -> Block:
        return (self._lowered or self.lowered)[0]

    @property
    def text(self) -> str | None:
        """Return the text, for triage. It is None for a body that was parsed with the statement around it."""
        if callable(self._text):
            self._text = self._text()
        return self._text


class Site(NamedTuple):
    """A node in its file. Its position is worked out only if someone asks."""

    origin: Placed
    node: Node

    @property
    def span(self) -> Span:
        return self._span(is_name=False)

    @property
    def name_span(self) -> Span:
        """Return where the name of the called, defined or accessed thing stands."""
        return self._span(is_name=True)

    def _span(self, is_name: bool) -> Span:
        origin, node = self
        if (node, is_name) not in origin.spans:
            line, column, end_line, end_column = origin.source.extent(getattr(node, "at", None), is_name)
            offset = origin.line - 1
            origin.spans[node, is_name] = Span(origin.path, offset + line, column, offset + end_line, end_column)
        return origin.spans[node, is_name]


def children(node: Node) -> list[Node]:
    """Return the nodes directly below one, without the bodies of definitions and comprehensions."""
    nodes: list[Node] = []
    for name in node.__slots__:
        child = getattr(node, name)
        if isinstance(child, Node):
            nodes.append(child)
        elif type(child) is tuple and child and isinstance(child[0], Node):
            nodes += child
    return nodes


@lru_cache(maxsize=8192)
def descend(root: Node) -> tuple[Node, ...]:
    """Return a node and all below it in source order, with the bodies of comprehensions but not of definitions."""
    nodes = []
    pending = [root]
    while pending:
        node = pending.pop()
        nodes.append(node)
        if type(node) is Comprehension:
            pending += node.body.statements
        if type(node) is not Name and type(node) is not Const:
            pending += reversed(children(node))
    return tuple(nodes)


def dotted_name(node: Node | None) -> str:
    """Return an expression such as `a.b.c` as text, or an empty string for any other kind."""
    if type(node) is Attribute:
        owner = dotted_name(node.owner)
        return f"{owner}.{node.name}" if owner else ""
    return node.name if type(node) is Name else ""
