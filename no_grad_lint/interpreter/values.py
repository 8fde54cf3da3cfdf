"""The values of the evaluated program.

Numbers, strings, None, tuples and ranges are Python's own. Everything that can change is `Cells`, so that a
branch's writes can be undone.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import libcst as cst

from no_grad_lint.source.syntax import Piece, Site

Value: TypeAlias = Any

CLOCK = itertools.count(1)
MAX_ITEMS = 1000
MAX_TEXT = 2000


class Mark(enum.Enum):
    ABSENT = "no such name, attribute or key"
    OPEN = "the key under which cells note that they may have other keys"
    ITEMS = "the key of a list's or a set's contents"
    RESULT = "the key of a function's return value"

    __hash__ = object.__hash__  # Enum's own is written in Python


ABSENT, OPEN, ITEMS, RESULT = Mark


class Unknown:
    """A value that source alone does not tell. `reason` ends the sentence "It depends on ..."."""

    __slots__ = ("reason",)
    may_be_none = True

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def __bool__(self) -> NoReturn:
        raise TypeError("an Unknown has no truth value")

    def __repr__(self) -> str:
        return f"Unknown({self.reason!r})"

    @property
    def is_telling(self) -> bool:
        """Whether the little that is known of it may decide a fact."""
        return False

    def another(self) -> Unknown:
        """An unknown computed from this one. It must be a new object, as branches are told apart by identity."""
        return Unknown(self.reason)

    def attribute(self, name: str) -> Value:
        return Member(self, name)

    def item(self) -> Unknown:
        return self.another()

    def operate(self, symbol: str, other: Value) -> Unknown:
        return self.another()

    def merged(self, other: Unknown) -> Unknown | None:
        """One value that stands for both, or None if the difference is worth keeping."""
        return self.another() if self.may_be_none and other.may_be_none else None


class Member(Unknown):
    """An attribute of an unknown, which the library may know how to call."""

    __slots__ = ("name", "owner")

    def __init__(self, owner: Unknown, name: str) -> None:
        self.reason, self.owner, self.name = owner.reason, owner, name


class External(Unknown):
    """A dotted name from a module that is not evaluated."""

    __slots__ = ("path",)

    def __init__(self, path: str) -> None:
        self.reason, self.path = f"`{path}`, which is not evaluated", path

    def merged(self, other: Unknown) -> None:
        return None


class Either:
    """`yes` where an undecidable condition holds, else `no`. Values that share a condition stay in step."""

    __slots__ = ("condition", "no", "partial", "size", "yes")

    def __init__(self, condition: object, yes: Value, no: Value) -> None:
        self.condition, self.yes, self.no = condition, yes, no
        self.size: int = sum(side.size if type(side) is Either else 1 for side in (yes, no))
        self.partial: bool = any(side is ABSENT or (type(side) is Either and side.partial) for side in (yes, no))

    def __bool__(self) -> NoReturn:
        raise TypeError("an Either has no truth value")


def alternatives(value: Value) -> Iterator[Value]:
    if type(value) is Either:
        yield from alternatives(value.yes)
        yield from alternatives(value.no)
    else:
        yield value


def without(value: Value, unwanted: Value) -> Value:
    """`value` less those of its alternatives that are `unwanted`, unless that is all of them."""
    if type(value) is not Either:
        return value
    yes, no = without(value.yes, unwanted), without(value.no, unwanted)
    return no if yes is unwanted else yes if no is unwanted else Either(value.condition, yes, no)


class Constant:
    """Base of a library's immutable values, which compare and hash as Python's do."""

    def attribute(self, name: str) -> Value:
        return Unknown(f"the attribute `{name}` of a library value")

    def called(self) -> Value:
        return Unknown("a call to a library value")


class Text(str):
    """A string that remembers its literal."""

    site: Site


SCALARS = (str, int, float, complex, bytes, type(None), Constant)


class Cells:
    """Mutable storage. Only `State.write` may change `data` once the object is in use."""

    __slots__ = ("born", "data")

    def __init__(self, data: dict[Any, Value] | None = None) -> None:
        self.data: dict[Any, Value] = {} if data is None else data
        self.born = next(CLOCK)


class Collection(Cells):
    """Its contents are one cell: a tuple, an Unknown, or an Either of those."""

    __slots__ = ("made_from", "site")

    def __init__(self, items: Value = (), site: Site | None = None, made_from: Value = None) -> None:
        self.data, self.born = {ITEMS: items}, next(CLOCK)
        self.site, self.made_from = site, made_from


class List(Collection):
    __slots__ = ()


class Set(Collection):
    __slots__ = ()


class Tuple(tuple[Value, ...]):
    """A tuple that remembers its display."""

    site: Site


class Dict(Cells):
    __slots__ = ("conditional", "default")

    def __init__(self, data: dict[Any, Value] | None = None, born: int | None = None) -> None:
        self.data, self.born = ({} if data is None else data), (born or next(CLOCK))
        self.conditional: frozenset[Any] = frozenset()  # the keys that were added under an `if`
        self.default: Value = None  # the factory of a defaultdict

    @classmethod
    def view(cls, cells: Cells) -> Dict:
        """As `vars()` gives it: writing to one writes to the other."""
        return cls(cells.data, cells.born)


class Module(Cells):
    __slots__ = ("name", "path", "piece", "stars")

    def __init__(self, name: str, piece: Piece) -> None:
        super().__init__({"__name__": name})
        self.name, self.path, self.piece = name, piece.path, piece
        self.stars: list[str] = []  # the modules, not evaluated, from which it imports `*`


class Scope(Cells):
    """The variables of a running function, class body or comprehension; or of a module, sharing its cells."""

    __slots__ = ("is_class", "module", "on_yield", "outer", "parent", "piece", "receiver")

    def __init__(self, module: Module, piece: Piece, parent: Scope | None, data: dict[Any, Value]) -> None:
        self.data, self.born = data, next(CLOCK)
        self.module, self.piece, self.parent = module, piece, parent
        self.is_class = False
        self.outer: dict[str, Cells] | None = None  # where `global` and `nonlocal` names live
        self.receiver: Value = ABSENT  # the first argument, for `super()`
        self.on_yield: Callable[[Value], None] | None = None

    def child(self) -> Scope:
        scope = Scope(self.module, self.piece, self, {})
        scope.receiver = self.receiver
        return scope


class Class(Cells):
    __slots__ = ("bases", "made_by", "mro", "name", "site", "subclasses")

    def __init__(self, name: str, bases: Sequence[Class], data: dict[Any, Value], site: Site | None = None) -> None:
        super().__init__(data)
        self.name, self.bases, self.site = name, tuple(bases), site
        self.mro: tuple[Class, ...] = (self, *_linearize(self.bases))
        self.made_by: Module | None = None  # the module that was running when the class came to be
        self.subclasses: list[Class] = []


def _linearize(bases: tuple[Class, ...]) -> Sequence[Class]:
    """C3 order. Stand-ins for unknown bases can make it impossible; then the leftmost candidate goes first."""
    if len(bases) == 1:
        return bases[0].mro
    pending = [list(order) for order in (*(base.mro for base in bases), bases) if order]
    merged = []
    while pending:
        heads = (order[0] for order in pending if not any(order[0] in other[1:] for other in pending))
        merged.append(head := next(heads, pending[0][0]))
        pending = [rest for order in pending if (rest := [each for each in order if each is not head])]
    return merged


class Instance(Cells):
    __slots__ = ("cls",)

    def __init__(self, cls: Class, data: dict[Any, Value] | None = None) -> None:
        super().__init__(data)
        self.cls = cls


class Function(Cells):
    """Its cells are its attributes."""

    __slots__ = ("closure", "defaults", "node", "piece", "text")

    def __init__(self, node: cst.FunctionDef | cst.Lambda, scope: Scope, defaults: dict[str, Value]) -> None:
        super().__init__({"__name__": node.name.value if type(node) is cst.FunctionDef else "<lambda>"})
        self.node, self.piece, self.defaults = node, scope.piece, defaults
        self.closure = scope.parent if scope.is_class and scope.parent else scope
        self.text = scope.piece.home_of(node).text  # includes the body: a cheap look at what it may mention


@dataclass(slots=True, eq=False)
class Call:
    """The arguments of one call, with `*` and `**` spread out."""

    args: list[Value]
    keywords: dict[str, Value] = field(default_factory=dict)
    site: Site | None = None
    scope: Scope | None = None
    more_args: Unknown | None = None  # an undetermined `*` argument, and all that follows it
    more_keywords: Unknown | None = None

    def with_args(self, args: list[Value], keywords: dict[str, Value] | None = None) -> Call:
        keywords = self.keywords if keywords is None else keywords
        return Call(args, keywords, self.site, self.scope, self.more_args, self.more_keywords)

    def get(self, position: int | None, keyword: str = "", default: Value = ABSENT) -> Value:
        """An argument that may come by position or by keyword."""
        if position is not None and position < len(self.args):
            return self.args[position]
        if keyword in self.keywords:
            return self.keywords[keyword]
        if position is not None and self.more_args is not None:
            return self.more_args
        return default if self.more_keywords is None else self.more_keywords


@dataclass(frozen=True, slots=True, eq=False)
class Native:
    """A callable written in the analyzer's own Python. It gets the machine and the call."""

    run: Callable[[Any, Call], Value]
    is_method: bool = False
    reads: Container[str] | None = None  # the only keywords worth evaluating, with "*" for positional arguments
    hides_a_call: bool = False  # it calls something of the program's that it keeps to itself


@dataclass(frozen=True, slots=True, eq=False)
class Bound:
    function: Value
    receiver: Value


@dataclass(frozen=True, slots=True, eq=False)
class Descriptor:
    kind: str  # "staticmethod", "classmethod" or "property"
    function: Value
    setter: Value = None


@dataclass(frozen=True, slots=True, eq=False)
class Super:
    after: Class
    receiver: Value


@dataclass(frozen=True, slots=True, eq=False)
class Generator:
    """A generator call that has not run yet. Its scope already holds the arguments."""

    body: cst.BaseSuite
    scope: Scope
