"""The values of the evaluated program.

Numbers, strings, None, tuples and ranges are Python's own. Everything that can change is a subclass of `Cells`, so
that a branch's writes can be undone.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, final

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.linearization import c3_merge
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Placed, Site

Value: TypeAlias = (
    "form.Scalar | tuple[Value, ...] | range | slice | Constant | Sentinel | Jump"
    " | Unknown | Either | Cells | View | Native | Bound | Descriptor | Super | Manager"
)
Items: TypeAlias = "tuple[Value, ...] | Unknown"  # the contents of an iterable
Action: TypeAlias = "Callable[[], Value]"
Turn: TypeAlias = "Callable[[Value], Value]"  # a loop's body: takes an item; returns None, or the Jump that ends it

CLOCK = itertools.count(1)  # logical time, which tells whether an object is older than a branch, a loop or a test
MAX_ITEMS = 1000  # in a container
MAX_TEXT = 2000  # characters in a string


class Sentinel(enum.Enum):
    """A sentinel, which cannot be confused with any value or key of the program's."""

    ABSENT = "no such name, attribute or key"
    OTHER_KEYS = "the key under which cells note that they may have other keys"
    ITEMS = "the key of a list's or a set's contents"
    RESULT = "the key of a function's return value"

    __hash__ = object.__hash__  # Enum's own is written in Python, and so is slow


ABSENT, OTHER_KEYS, ITEMS, RESULT = Sentinel


class Jump(enum.Enum):
    """The way in which a statement leaves its block. A statement that leads on to the next returns None."""

    BREAK = enum.auto()
    CONTINUE = enum.auto()
    RETURN = enum.auto()


class Unknown:
    """A value that the source alone does not determine. Library models subclass it to record what they do know."""

    reason = ""  # ends the sentence "It depends on ..."
    holds: tuple[Value, ...] = ()  # the program's objects that it may be, contain or call
    varies_by_run = False  # it differs between runs or devices, so either outcome of a test on it can really occur
    is_nonmutating = False  # calling it, or its methods, leaves the containers passed as they are
    is_informative = False  # the little that is known of it may decide a fact
    may_be_none = True  # False marks an object that a library is known to have made, such as an array
    returned_by: Unknown | None = None  # the callable that it came from, which may share its state

    def __init__(self, reason: str, *parts: Value, varies_by_run: bool = False, is_nonmutating: bool = False) -> None:
        self.reason = reason
        self.varies_by_run = varies_by_run
        self.is_nonmutating = is_nonmutating
        if parts:
            self.holds = objects_in(parts)

    def __bool__(self) -> NoReturn:
        raise TypeError("an Unknown has no truth value")

    def __repr__(self) -> str:
        return f"Unknown({self.reason!r})"

    def derive(self, *parts: Value) -> Unknown:
        """Return an unknown that is computed from this one and `parts`.

        It must be a new object, because the conditions of branches are told apart by identity.
        """
        derived = Unknown(self.reason, varies_by_run=self.varies_by_run, is_nonmutating=self.is_nonmutating)
        may_have_objects = False
        for part in parts:
            if isinstance(part, Unknown):
                derived.varies_by_run = derived.varies_by_run and part.varies_by_run
                derived.is_nonmutating = derived.is_nonmutating and part.is_nonmutating
                if part.holds:
                    may_have_objects = True
            elif not may_have_objects:
                may_have_objects = type(part) not in _PLAIN_TYPES
        derived.holds = self.holds  # shared where it can be, so that it is searched once
        if may_have_objects:
            objects = objects_in(parts)
            BUDGET.left -= len(self.holds) // 16
            combined = dict.fromkeys((*self.holds, *objects)) if objects else self.holds
            if len(combined) > len(self.holds):
                derived.holds = tuple(combined)
        return derived

    def keep(self, *values: Value) -> None:
        """Record that this unknown was handed `values`, and may give them back or use them. This is never undone."""
        self.holds = objects_in((self, *values))
        if self.returned_by is not None:
            self.returned_by.keep(*values)

    def attribute(self, name: str) -> Value:
        """Return the value of one of its attributes. A library's subclass overrides this for those that it knows."""
        return Member(self, name)

    def item(self) -> Unknown:
        """Return what indexing this unknown or iterating over it gives."""
        return self.derive()

    def operate(self, symbol: str, other: Value) -> Unknown:
        """Return the result of a binary operator on this unknown and `other`, whichever of them is on the left."""
        return self.derive(other)

    def merged(self, other: Unknown) -> Unknown | None:
        """Return one unknown that stands for both, or None if the difference is worth keeping."""
        if self.may_be_none and other.may_be_none:
            return self.derive(other)
        return None


@final
class Member(Unknown):
    """An attribute of an unknown. It keeps its owner and name, as the library may know how to call it."""

    def __init__(self, owner: Unknown, name: str) -> None:
        self.reason = owner.reason
        self.holds = owner.holds
        self.varies_by_run = owner.varies_by_run
        self.is_nonmutating = owner.is_nonmutating
        self.owner = owner
        self.name = name

    def keep(self, *values: Value) -> None:
        self.owner.keep(*values)


@final
class External(Unknown):
    """A dotted name from a module that is not evaluated."""

    def __init__(self, path: str, *, varies_by_run: bool = False, is_nonmutating: bool = False) -> None:
        super().__init__(
            f"`{path}`, which is not evaluated", varies_by_run=varies_by_run, is_nonmutating=is_nonmutating
        )
        self.path = path
        self.members: dict[str, Value] = {}  # the attributes that have been asked for so far

    def keep(self, *values: Value) -> None:
        """Do nothing, as a library is assumed not to keep what it is handed."""

    def merged(self, other: Unknown) -> None:
        """Refuse to merge, since that would lose the dotted name."""
        return None


@final
class Either:
    """A value that is `yes` where an undecidable condition is true, and `no` elsewhere.

    Values that share a condition stay in step. Eithers nest, and the leaves of the tree are its *alternatives*.
    """

    __slots__ = ("condition", "may_be_absent", "no", "size", "yes")

    def __init__(self, condition: Unknown | Either, yes: Value, no: Value) -> None:
        self.condition = condition
        self.yes = yes
        self.no = no
        yes_size = yes.size if type(yes) is Either else 1
        no_size = no.size if type(no) is Either else 1
        self.size: int = yes_size + no_size  # the number of alternatives
        self.may_be_absent: bool  # some alternative is ABSENT
        if self.size > 2:
            self.may_be_absent = may_be_absent(yes) or may_be_absent(no)
        else:  # the common case, which needs no calls
            self.may_be_absent = yes is ABSENT or no is ABSENT

    def __bool__(self) -> NoReturn:
        raise TypeError("an Either has no truth value")


Condition: TypeAlias = Unknown | Either  # an Either of bools makes several conditions count as one


def may_be_absent(value: Value) -> bool:
    return value is ABSENT or (type(value) is Either and value.may_be_absent)


def alternatives(value: Value) -> list[Value]:
    """Return the leaves of an Either. Any other value is its own only alternative."""
    if type(value) is Either:
        return [*alternatives(value.yes), *alternatives(value.no)]
    return [value]


def without(value: Value, unwanted: Value) -> Value:
    """Return `value` without the alternatives that are `unwanted`, or `unwanted` itself if it has no others."""
    if type(value) is not Either:
        return value
    yes = without(value.yes, unwanted)
    no = without(value.no, unwanted)
    if yes is unwanted:
        return no
    if no is unwanted:
        return yes
    return Either(value.condition, yes, no)


def unknowns_behind(value: Value) -> Iterator[Unknown]:
    """Yield the unknowns on which a truth value or a condition depends."""
    pending = [value]
    seen = set()  # conditions share their parts, so a plain walk would take exponential time
    while pending:
        value = pending.pop()
        if isinstance(value, Unknown):
            yield value
        elif type(value) is Either and value not in seen:
            BUDGET.left -= 1
            seen.add(value)
            pending += value.no, value.yes, value.condition


def objects_in(values: Iterable[Value]) -> tuple[Value, ...]:
    """Return what can change or run code among `values`, looking into tuples, Eithers and unknowns."""
    objects: list[Value] = []
    pending = list(values)
    seen = set()
    for value in pending:  # which grows as it is read
        if type(value) in _PLAIN_TYPES:
            continue
        if isinstance(value, Unknown):
            if value.holds and id(value.holds) not in seen:  # many unknowns share one tuple, which may be long
                seen.add(id(value.holds))
                objects += value.holds
        elif isinstance(value, (Cells, Native, Bound, View, Descriptor, Super, Manager)):
            objects.append(value)
        elif isinstance(value, (tuple, Either)) and id(value) not in seen:
            seen.add(id(value))
            pending += parts_of(value)
    BUDGET.left -= len(pending) // 2 + len(objects) // 4
    if not objects:
        return ()
    return tuple(dict.fromkeys(objects))


def parts_of(value: Value) -> Iterable[Value]:
    """Return the values directly within a container or a wrapper. The attributes of objects do not count."""
    if isinstance(value, (Unknown, Native, Generator, Manager)):
        return value.holds
    if isinstance(value, (Collection, Dict)):
        return (*value.data.values(), *value.data, getattr(value, "default", None))
    if isinstance(value, (Either, View, Bound, Descriptor, Super)):
        return [getattr(value, name) for name in value.__slots__ if name != "condition"]
    if isinstance(value, tuple):
        return value
    return ()


class Constant:
    """The base class of a library's immutable values, such as dtypes, which compare and hash as Python's do."""

    def attribute(self, name: str) -> Value:
        return Unknown(f"the attribute `{name}` of a library value", is_nonmutating=True)

    def called(self) -> Value:
        """Return the result of calling this value."""
        return Unknown("a call to a library value", is_nonmutating=True)


@final
class Text(str):
    """A string that remembers where its literal is in the source."""

    site: Site

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Pickle as a plain string, because facts leave the worker process and syntax does not."""
        return str, (str(self),)


@final
class Tuple(tuple[Value, ...]):
    """A tuple that remembers where it is written in the source."""

    site: Site


_PLAIN_TYPES = frozenset({str, Text, int, float, bool, type(None)})  # the commonest scalars, for a quick test
SCALARS = (str, int, float, complex, bytes, type(None), Constant)


class Cells:
    """Mutable storage, in which each key of `data` is one cell.

    Only `State.write` may change `data` once the object is in use. The subclasses that are created most often set
    these two slots themselves, to save a call.
    """

    __slots__ = ("created_at", "data")

    def __init__(self, data: dict[Any, Value] | None = None) -> None:
        self.data: dict[Any, Value] = {} if data is None else data
        self.created_at = next(CLOCK)


class Collection(Cells):
    """A list or a set. Its contents are the one cell `ITEMS`, which has `Items` or an Either of them."""

    __slots__ = ("made_from", "node", "origin")

    def __init__(self, items: Value = (), at: Invocation | None = None, made_from: Value = None) -> None:
        self.data = {ITEMS: items}
        self.created_at = next(CLOCK)
        self.made_from = made_from  # what it is a copy of, as in `set(names)`
        self.node: form.Node | None = at.node if at else None
        self.origin: Placed | None = at.origin if at else None

    @property
    def site(self) -> Site | None:
        """Return the expression that created it, if the program has one."""
        if self.origin and self.node:
            return Site(self.origin, self.node)
        return None


@final
class List(Collection):
    """A list."""

    __slots__ = ()


class Set(Collection):
    """A set. Its items keep the order in which they were added, and duplicates are dropped when they are read."""

    __slots__ = ()


@final
class FrozenSet(Set):
    """A frozenset."""

    __slots__ = ()


@final
class Dict(Cells):
    """A dict, with one cell for each key."""

    __slots__ = ("conditional", "default")

    def __init__(self, data: dict[Any, Value] | None = None, created_at: int | None = None) -> None:
        self.data = {} if data is None else data
        self.created_at = created_at or next(CLOCK)
        self.conditional: frozenset[Any] = frozenset()  # the keys that were added under an `if`
        self.default: Value = None  # the factory of a defaultdict

    @classmethod
    def view(cls, cells: Cells) -> Dict:
        """Return a dict that shares the cells of an object, as `vars()` does."""
        return cls(cells.data, cells.created_at)


@final
class Generator(Cells):
    """A lazy iterator. `produce` calls its consumer's `Turn` with each item.

    Once it has started, the cell `ITEMS` has the items that are left.
    """

    __slots__ = ("holds", "is_guarded", "produce")

    def __init__(self, produce: Callable[[Turn], Value], *holds: Value, is_guarded: bool = False) -> None:
        super().__init__()
        self.produce = produce
        self.holds = holds  # the program's values that `produce` uses
        self.is_guarded = is_guarded  # it has a `try` or a `with`, within which its consumer's turn must not run


@final
class Module(Cells):
    """A module of the project. Its cells are its globals."""

    __slots__ = ("body", "deferred", "finished_at", "name", "path", "star_imports")

    def __init__(self, name: str, path: str, body: form.Body) -> None:
        super().__init__({"__name__": name})
        self.name = name
        self.path = path
        self.body = body
        self.star_imports: list[str] = []  # the modules, not evaluated, from which it imports `*`
        self.deferred: dict[str, Action] = {}  # the imports that wait until their name is used
        self.finished_at = 0  # when its last statement had run, by `CLOCK`


@final
class Scope(Cells):
    """The variables of a running function, class body or comprehension. A module's scope shares the module's cells."""

    __slots__ = ("kind", "module", "on_yield", "origin", "outer", "parent", "receiver")

    def __init__(self, module: Module, origin: Placed, parent: Scope | None, data: dict[Any, Value]) -> None:
        self.data = data
        self.created_at = next(CLOCK)
        self.module = module
        self.parent = parent
        self.origin = origin  # the statement that is running
        self.kind = ""  # "class" or "comprehension"; empty for a function or a module
        self.outer: dict[str, Cells] | None = None  # where `global` and `nonlocal` names live
        self.receiver: Value = ABSENT  # the first argument, for `super()`
        self.on_yield: Turn | None = None

    def child(self, kind: str = "") -> Scope:
        """Return a scope nested in this one. As in Python, it does not see the variables of a class body."""
        parent = self.parent if self.kind == "class" else self
        scope = Scope(self.module, self.origin, parent, {})
        scope.receiver = self.receiver
        scope.kind = kind
        return scope

    def holder_of(self, name: str) -> Scope | None:
        """Return the innermost scope that has the variable, starting from this one."""
        scope: Scope | None = self
        while scope is not None and name not in scope.data:
            scope = scope.parent
        return scope


_INTERCEPTORS = frozenset({"__getattribute__", "__setattr__", "__delattr__", "__del__"})


@final
class Class(Cells):
    """A class of the program, or the model of a library's class. Its cells are its own attributes."""

    __slots__ = (
        "bases",
        "intercepts_access",
        "is_dict_exposed",
        "is_library",
        "made_by",
        "metaclass",
        "mro",
        "name",
        "site",
    )

    def __init__(self, name: str, bases: Sequence[Class], data: dict[Any, Value], site: Site | None = None) -> None:
        super().__init__(data)
        self.name = name
        self.bases = tuple(bases)
        self.site = site
        if len(bases) == 1:
            ancestors: Sequence[Class] = bases[0].mro
        else:
            ancestors = c3_merge([*(base.mro for base in bases), bases])
        self.mro: tuple[Class, ...] = (self, *ancestors)
        self.is_library = site is None  # if so, its methods run only when the program names them
        # The `__dict__` of an instance has been taken, so an instance may have a key with a data descriptor's name.
        self.is_dict_exposed = False
        self.made_by: Module | None = None  # the module that was running when the class was created
        self.metaclass: Value = next((base.metaclass for base in bases if base.metaclass is not None), None)
        # The attributes of its instances may change unseen, so an access to one makes the instance escape.
        inherits_interceptor = any(base.intercepts_access for base in bases)
        self.intercepts_access: bool = inherits_interceptor or not _INTERCEPTORS.isdisjoint(data)


@final
class Instance(Cells):
    """An instance of a `Class`. Its cells are its own attributes."""

    __slots__ = ("cls",)

    def __init__(self, cls: Class, data: dict[Any, Value] | None = None) -> None:
        super().__init__(data)
        self.cls = cls


@final
class Function(Cells):
    """A function of the program. Its cells are its attributes."""

    __slots__ = ("closure", "code", "defaults", "origin")

    def __init__(self, code: form.Define, origin: Placed, closure: Scope, defaults: dict[str, Value]) -> None:
        self.data = {"__name__": code.name}
        self.created_at = next(CLOCK)
        self.code = code
        self.origin = origin
        self.closure = closure
        self.defaults = defaults


@final
@dataclass(slots=True, eq=False)
class Invocation:
    """The arguments of one call, with `*` and `**` spread out. A call that the source does not write has no node."""

    args: list[Value]
    keywords: dict[str, Value]
    node: form.Node | None = None
    origin: Placed | None = None
    scope: Scope | None = None
    unknown_args: Unknown | None = None  # an undetermined `*` argument, and all that follows it
    unknown_keywords: Unknown | None = None  # the undetermined part of a `**` argument

    @property
    def site(self) -> Site | None:
        """Return the place of the call in the source, or None if the source does not write it."""
        if self.origin and self.node:
            return Site(self.origin, self.node)
        return None

    @property
    def values(self) -> tuple[Value, ...]:
        """Return all the arguments. The last two are always `unknown_args` and `unknown_keywords`, even if None."""
        return (*self.args, *self.keywords.values(), self.unknown_args, self.unknown_keywords)

    def with_args(self, args: list[Value], keywords: dict[str, Value] | None = None) -> Invocation:
        """Return a copy of the call with other arguments. It keeps its keywords unless others are given."""
        if keywords is None:
            keywords = self.keywords
        return Invocation(args, keywords, self.node, self.origin, self.scope, self.unknown_args, self.unknown_keywords)

    def get(self, position: int | None, keyword: str = "", default: Value = ABSENT) -> Value:
        """Return an argument that may come by position or by keyword. It is unknown if a `*` or `**` may supply it."""
        if position is not None and position < len(self.args):
            return self.args[position]
        if keyword in self.keywords:
            return self.keywords[keyword]
        if position is not None and self.unknown_args is not None:
            return self.unknown_args
        if self.unknown_keywords is not None:
            return self.unknown_keywords
        return default


@final
@dataclass(slots=True, eq=False)
class Native:
    """A callable that is modelled by a function of the analyzer's own."""

    run: Callable[[Any, Invocation], Value]  # a `machine.Method`, which cannot be named here without an import cycle
    is_method: bool = False  # as an attribute of a class, it binds to the instance
    holds: tuple[Value, ...] = ()  # the program's values that it keeps
    is_reflective: bool = False  # it gets at things that its caller does not name
    may_need_cases: bool = True  # it may call `State.current_alternative`, and so has to run within `State.split_cases`


@final
@dataclass(slots=True, eq=False)
class Manager:
    """The model of a context manager. `around` runs the body of a `with`, and returns the Jump that ended it."""

    around: Callable[[Turn], Value]
    holds: tuple[Value, ...] = ()  # the program's values that it keeps


@final
@dataclass(slots=True, eq=False)
class Bound:
    """A bound method."""

    function: Value
    receiver: Value


@final
@dataclass(slots=True, eq=False)
class Descriptor:
    """A function wrapped in one of Python's built-in descriptors."""

    kind: str  # "staticmethod", "classmethod", "property" or "cached_property"
    function: Value
    setter: Value = None


@final
@dataclass(slots=True, eq=False)
class Super:
    """The result of `super()`, which looks in the classes that follow `after` in the receiver's resolution order."""

    after: Class
    receiver: Value


@final
@dataclass(slots=True, eq=False)
class View:
    """A live view of a dict."""

    mapping: Dict
    kind: str  # "keys", "values" or "items"
