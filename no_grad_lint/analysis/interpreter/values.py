"""The values of the evaluated program.

Numbers, strings, None, tuples and ranges are Python's own. Everything that can change is `Cells`, so that a
branch's writes can be undone.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, final

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Placed, Site

Value: TypeAlias = (
    "form.Scalar | tuple[Value, ...] | range | slice | Constant | Mark | Jump"
    " | Unknown | Either | Cells | View | Native | Bound | Descriptor | Super | Manager"
)
Items: TypeAlias = "tuple[Value, ...] | Unknown"
Action: TypeAlias = "Callable[[], Value]"
Turn: TypeAlias = "Callable[[Value], Value]"  # takes an item; gives None, or the Jump that ends the loop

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


class Jump(enum.Enum):
    """How a statement ends, when it does not lead on to the next; that is None."""

    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()


class Unknown:
    """A value that source alone does not tell."""

    reason = ""  # ends the sentence "It depends on ..."
    holds: tuple[Value, ...] = ()  # the program's objects that it may be, contain or call
    is_free = False  # it differs between runs or devices, so either outcome of a test on it can really occur
    is_tame = False  # calling it, or its methods, leaves the containers passed as they are
    is_telling = False  # the little that is known of it may decide a fact
    may_be_none = True
    maker: Unknown | None = None  # the callable that gave it, which may share its state
    question: tuple[Value, ...] = ()  # what it is the answer to, if that may be asked again

    def __init__(self, reason: str, *parts: Value, is_free: bool = False, is_tame: bool = False) -> None:
        self.reason, self.is_free, self.is_tame = reason, is_free, is_tame
        if parts:
            self.holds = objects_in(parts)

    def __bool__(self) -> NoReturn:
        raise TypeError("an Unknown has no truth value")

    def __repr__(self) -> str:
        return f"Unknown({self.reason!r})"

    def another(self, *parts: Value) -> Unknown:
        """One computed from this and `parts`. It must be a new object, as branches are told apart by identity."""
        made = Unknown(self.reason, is_free=self.is_free, is_tame=self.is_tame)
        has_objects = False
        for part in parts:
            if isinstance(part, Unknown):
                made.is_free, made.is_tame = made.is_free and part.is_free, made.is_tame and part.is_tame
            has_objects = has_objects or bool(part.holds if isinstance(part, Unknown) else type(part) not in _PLAIN)
        made.holds = self.holds  # shared where it can be, so that it is searched once
        if has_objects and (more := objects_in(parts)) and not set(self.holds).issuperset(more):
            made.holds = objects_in((*self.holds, *more))
        return made

    def keep(self, *values: Value) -> None:
        """It was handed these, and may give them back or use them later. That is never undone."""
        self.holds = objects_in((self, *values))
        if self.maker is not None:
            self.maker.keep(*values)

    def attribute(self, name: str) -> Value:
        return Member(self, name)

    def item(self) -> Unknown:
        return self.another()

    def operate(self, symbol: str, other: Value) -> Unknown:
        return self.another(other)

    def merged(self, other: Unknown) -> Unknown | None:
        """One value that stands for both, or None if the difference is worth keeping."""
        return self.another(other) if self.may_be_none and other.may_be_none else None


@final
class Member(Unknown):
    """An attribute of an unknown, which the library may know how to call."""

    def __init__(self, owner: Unknown, name: str) -> None:
        self.reason, self.holds, self.is_free, self.is_tame = owner.reason, owner.holds, owner.is_free, owner.is_tame
        self.owner, self.name = owner, name

    def keep(self, *values: Value) -> None:
        self.owner.keep(*values)


@final
class External(Unknown):
    """A dotted name from a module that is not evaluated."""

    def __init__(self, path: str, *, is_free: bool = False, is_tame: bool = False) -> None:
        super().__init__(f"`{path}`, which is not evaluated", is_free=is_free, is_tame=is_tame)
        self.path = path
        self.members: dict[str, Value] = {}  # those asked for so far

    def keep(self, *values: Value) -> None:
        """A library is taken to keep nothing."""

    def merged(self, other: Unknown) -> None:
        return None


@final
class Either:
    """`yes` where an undecidable condition holds, else `no`. Values that share a condition stay in step."""

    __slots__ = ("condition", "no", "partial", "size", "yes")

    def __init__(self, condition: Unknown | Either, yes: Value, no: Value) -> None:
        self.condition, self.yes, self.no = condition, yes, no
        self.size: int = (yes.size if type(yes) is Either else 1) + (no.size if type(no) is Either else 1)
        self.partial: bool = (
            (may_be_absent(yes) or may_be_absent(no)) if self.size > 2 else yes is ABSENT or no is ABSENT
        )

    def __bool__(self) -> NoReturn:
        raise TypeError("an Either has no truth value")


Condition: TypeAlias = Unknown | Either  # an Either of bools, where several count as one


def may_be_absent(value: Value) -> bool:
    return value is ABSENT or (type(value) is Either and value.partial)


def alternatives(value: Value) -> list[Value]:
    return [*alternatives(value.yes), *alternatives(value.no)] if type(value) is Either else [value]


def without(value: Value, unwanted: Value) -> Value:
    """`value` less those of its alternatives that are `unwanted`, unless that is all of them."""
    if type(value) is not Either:
        return value
    yes, no = without(value.yes, unwanted), without(value.no, unwanted)
    return no if yes is unwanted else yes if no is unwanted else Either(value.condition, yes, no)


def unknowns_behind(value: Value) -> Iterator[Unknown]:
    """What a truth value, or a condition, hangs on."""
    pending, seen = [value], set()  # conditions share their parts, and would unfold without end
    while pending:
        if isinstance(value := pending.pop(), Unknown):
            yield value
        elif type(value) is Either and value not in seen:
            seen.add(value)
            pending += value.no, value.yes, value.condition


def objects_in(values: Iterable[Value]) -> tuple[Value, ...]:
    """What can change or act among `values`, and in their tuples, alternatives and unknowns."""
    found: list[Value] = []
    pending, seen = list(values), set()
    for value in pending:
        if type(value) in _PLAIN:
            continue
        if isinstance(value, Unknown):
            found += value.holds
        elif isinstance(value, (Cells, Native, Bound, View, Descriptor, Super, Manager)):
            found.append(value)
        elif isinstance(value, (tuple, Either)) and id(value) not in seen:
            seen.add(id(value))
            pending += parts_of(value)
    return tuple(dict.fromkeys(found)) if found else ()


def parts_of(value: Value) -> Iterable[Value]:
    """What a value has within it, short of the attributes of objects."""
    if isinstance(value, (Unknown, Native, Generator, Manager)):
        return value.holds
    if isinstance(value, (Collection, Dict)):
        return (*value.data.values(), *value.data, getattr(value, "default", None))
    if isinstance(value, (Either, View, Bound, Descriptor, Super)):
        return [getattr(value, name) for name in value.__slots__ if name != "condition"]
    return value if isinstance(value, tuple) else ()


class Constant:
    """Base of a library's immutable values, which compare and hash as Python's do."""

    def attribute(self, name: str) -> Value:
        return Unknown(f"the attribute `{name}` of a library value", is_tame=True)

    def called(self) -> Value:
        return Unknown("a call to a library value", is_tame=True)


@final
class Text(str):
    """A string that remembers its literal."""

    site: Site

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """As part of a fact it leaves the worker, which the syntax does not."""
        return str, (str(self),)


@final
class Tuple(tuple[Value, ...]):
    """A tuple that remembers its display."""

    site: Site


_PLAIN = frozenset({str, Text, int, float, bool, type(None)})
SCALARS = (str, int, float, complex, bytes, type(None), Constant)


class Cells:
    """Mutable storage. Only `State.write` may change `data` once the object is in use."""

    __slots__ = ("born", "data")

    def __init__(self, data: dict[Any, Value] | None = None) -> None:
        self.data: dict[Any, Value] = {} if data is None else data
        self.born = next(CLOCK)


class Collection(Cells):
    """Its contents are one cell: `Items`, or an Either of them."""

    __slots__ = ("made_from", "node", "origin")

    def __init__(self, items: Value = (), at: Invocation | None = None, made_from: Value = None) -> None:
        self.data, self.born, self.made_from = {ITEMS: items}, next(CLOCK), made_from
        self.node: form.Node | None = at and at.node
        self.origin: Placed | None = at and at.origin

    @property
    def site(self) -> Site | None:
        return Site(self.origin, self.node) if self.origin and self.node else None


@final
class List(Collection):
    __slots__ = ()


class Set(Collection):
    __slots__ = ()


@final
class FrozenSet(Set):
    __slots__ = ()


@final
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


@final
class Generator(Cells):
    """Items that are made as they are asked for. Once it has run, its `ITEMS` are what is left."""

    __slots__ = ("holds", "is_guarded", "produce")

    def __init__(self, produce: Callable[[Turn], Value], *holds: Value, is_guarded: bool = False) -> None:
        super().__init__()
        self.produce, self.holds = produce, holds
        self.is_guarded = is_guarded  # it has a `try` or a `with`, within which its consumer's turn must not run


@final
class Module(Cells):
    __slots__ = ("body", "deferred", "finished", "name", "path", "stars")

    def __init__(self, name: str, path: str, body: form.Body) -> None:
        super().__init__({"__name__": name})
        self.name, self.path, self.body = name, path, body
        self.stars: list[str] = []  # the modules, not evaluated, from which it imports `*`
        self.deferred: dict[str, Action] = {}  # the imports that wait until their name is used
        self.finished = 0  # when its last statement had run, by the clock of `born`


@final
class Scope(Cells):
    """The variables of a running function, class body or comprehension; or of a module, sharing its cells."""

    __slots__ = ("kind", "module", "on_yield", "origin", "outer", "parent", "receiver")

    def __init__(self, module: Module, origin: Placed, parent: Scope | None, data: dict[Any, Value]) -> None:
        self.data, self.born = data, next(CLOCK)
        self.module, self.parent = module, parent
        self.origin = origin  # the statement that is running
        self.kind = ""  # "class" or "comprehension"
        self.outer: dict[str, Cells] | None = None  # where `global` and `nonlocal` names live
        self.receiver: Value = ABSENT  # the first argument, for `super()`
        self.on_yield: Turn | None = None

    def child(self, kind: str = "") -> Scope:
        """A class's variables are not seen from within."""
        scope = Scope(self.module, self.origin, self.parent if self.kind == "class" else self, {})
        scope.receiver, scope.kind = self.receiver, kind
        return scope

    def holder_of(self, name: str) -> Scope | None:
        scope: Scope | None = self
        while scope is not None and name not in scope.data:
            scope = scope.parent
        return scope


@final
class Class(Cells):
    __slots__ = ("bases", "intercepts", "is_bypassed", "is_library", "made_by", "metaclass", "mro", "name", "site")

    def __init__(self, name: str, bases: Sequence[Class], data: dict[Any, Value], site: Site | None = None) -> None:
        super().__init__(data)
        self.name, self.bases, self.site = name, tuple(bases), site
        self.mro: tuple[Class, ...] = (self, *_linearize(self.bases))
        self.is_library = site is None  # so its methods run only when the program names them
        self.is_bypassed = False  # an instance's `__dict__` has been taken, so it may have a descriptor's name
        self.made_by: Module | None = None  # the module that was running when the class came to be
        self.metaclass: Value = next((base.metaclass for base in bases if base.metaclass is not None), None)
        self.intercepts: bool = any(base.intercepts for base in bases) or not _INTERCEPTORS.isdisjoint(data)


_INTERCEPTORS = frozenset({"__getattribute__", "__setattr__", "__delattr__", "__del__"})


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


@final
class Instance(Cells):
    __slots__ = ("cls",)

    def __init__(self, cls: Class, data: dict[Any, Value] | None = None) -> None:
        super().__init__(data)
        self.cls = cls


@final
class Function(Cells):
    """Its cells are its attributes."""

    __slots__ = ("closure", "code", "defaults", "origin")

    def __init__(self, code: form.Define, origin: Placed, closure: Scope, defaults: dict[str, Value]) -> None:
        self.data, self.born = {"__name__": code.name}, next(CLOCK)
        self.code, self.origin, self.closure, self.defaults = code, origin, closure, defaults


@final
@dataclass(slots=True, eq=False)
class Invocation:
    """The arguments of one call, with `*` and `**` spread out. It has no node if the program does not spell it."""

    args: list[Value]
    keywords: dict[str, Value]
    node: form.Node | None = None
    origin: Placed | None = None
    scope: Scope | None = None
    more_args: Unknown | None = None  # an undetermined `*` argument, and all that follows it
    more_keywords: Unknown | None = None

    @property
    def site(self) -> Site | None:
        return Site(self.origin, self.node) if self.origin and self.node else None

    @property
    def values(self) -> tuple[Value, ...]:
        return (*self.args, *self.keywords.values(), self.more_args, self.more_keywords)

    def with_args(self, args: list[Value], keywords: dict[str, Value] | None = None) -> Invocation:
        keywords = self.keywords if keywords is None else keywords
        return Invocation(args, keywords, self.node, self.origin, self.scope, self.more_args, self.more_keywords)

    def get(self, position: int | None, keyword: str = "", default: Value = ABSENT) -> Value:
        """An argument that may come by position or by keyword."""
        if position is not None and position < len(self.args):
            return self.args[position]
        if keyword in self.keywords:
            return self.keywords[keyword]
        if position is not None and self.more_args is not None:
            return self.more_args
        return default if self.more_keywords is None else self.more_keywords


@final
@dataclass(slots=True, eq=False)
class Native:
    """A callable written in the analyzer's own Python."""

    run: Callable[[Any, Invocation], Value]  # a `machine.Method`; the machine is built on this module
    is_method: bool = False
    holds: tuple[Value, ...] = ()  # what it keeps of the program's
    is_reflective: bool = False  # it gets at things that its caller does not name
    may_pick: bool = True  # so that it has to run within `State.cases`


@final
@dataclass(slots=True, eq=False)
class Manager:
    """A context manager that is modelled. `around` runs a block, and gives the Jump that ended it."""

    around: Callable[[Turn], Value]
    holds: tuple[Value, ...] = ()


@final
@dataclass(slots=True, eq=False)
class Bound:
    function: Value
    receiver: Value


@final
@dataclass(slots=True, eq=False)
class Descriptor:
    kind: str  # "staticmethod", "classmethod", "property" or "cached_property"
    function: Value
    setter: Value = None


@final
@dataclass(slots=True, eq=False)
class Super:
    after: Class
    receiver: Value


@final
@dataclass(slots=True, eq=False)
class View:
    mapping: Dict
    kind: str  # "keys", "values" or "items"
