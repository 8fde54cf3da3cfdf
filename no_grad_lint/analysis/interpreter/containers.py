"""Reading and writing tuples, lists, sets and dicts. Whatever calls `vm.pick` must run within `vm.cases`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.escape import escape, forget, is_code, use
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    MAX_ITEMS,
    MAX_TEXT,
    OPEN,
    SCALARS,
    Bound,
    Cells,
    Class,
    Collection,
    Dict,
    Either,
    FrozenSet,
    Generator,
    Instance,
    Invocation,
    Items,
    List,
    Mark,
    Set,
    Turn,
    Unknown,
    Value,
    View,
    objects_in,
    parts_of,
)
from no_grad_lint.analysis.interpreter.widening import any_number_of_turns
from no_grad_lint.analysis.lowered import form

_MAX_INTEGER = 2**128


class NotConcrete(Exception):
    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


def too_large(*parts: Value) -> Unknown:
    return Unknown("a value past the size limit", *parts, is_tame=True)


def is_key(value: Value) -> bool:
    """Whether Python's own hashing and equality give the program's answer."""
    if isinstance(value, tuple):
        return len(value) < 16 and all(isinstance(each, (*SCALARS, Class)) for each in value)
    return isinstance(value, (*SCALARS, Class))


def special_method(instance: Value, name: str) -> Bound | None:
    if type(instance) is Instance:
        for cls in instance.cls.mro:
            if name in cls.data:
                return Bound(cls.data[name], instance)
    return None


def items_of(vm: Machine, value: Value) -> Items:
    """What iterating over `value` to its end gives."""
    value = vm.pick(value)
    if isinstance(value, Collection) or (type(value) is Class and ITEMS in value.data):  # or an enum
        items = vm.pick(value.data[ITEMS])
        assert isinstance(items, (tuple, Unknown))
        return distinct(items) if isinstance(value, Set) else items
    if isinstance(value, (tuple, str, range, bytes)):
        return too_large(value) if value[MAX_ITEMS:] else tuple(value)
    if isinstance(value, (Dict, View)):
        mapping, kind = (value.mapping, value.kind) if type(value) is View else (value, "keys")
        entries = entries_of(vm, mapping)
        return entries if isinstance(entries, Unknown) else tuple(getattr(entries, kind)())
    if type(value) is Generator:
        found = List()
        run_generator(vm, value, lambda item: extend(vm, found, (item,)))
        return items_of(vm, found)
    if method := special_method(value, "__iter__"):
        return items_of(vm, vm.apply(method))
    return value.another() if isinstance(value, Unknown) else use(vm, Unknown("the items of an object"), value)


def run_generator(vm: Machine, generator: Generator, turn: Turn, *, is_manager: bool = False) -> Value:
    """Take a turn for each item. A generator that was left half way is not followed any further."""

    def resume(left: Value) -> Value:
        if left is ABSENT and generator.is_guarded and not is_manager:
            left = Unknown("a generator that has a `try` or a `with`", generator)
        if isinstance(left, Unknown):
            return any_number_of_turns(vm, left, lambda: turn(use(vm, left, generator)))
        if left is not ABSENT:
            return None
        vm.write(generator, ITEMS, Unknown("a generator that has been partly used", *generator.holds))
        return vm.each(generator.produce(turn), lambda jump: vm.write(generator, ITEMS, ()) if jump is None else jump)

    return vm.each(generator.data.get(ITEMS, ABSENT), resume)


def entries_of(vm: Machine, mapping: Cells) -> dict[Any, Value] | Unknown:
    if isinstance(unknown := vm.pick(mapping.data.get(OPEN)), Unknown):
        return unknown.another(*mapping.data.values())
    return known_entries(vm, mapping)


def known_entries(vm: Machine, cells: Cells) -> dict[Any, Value]:
    entries = {
        key: vm.pick(value) if type(value) is Either and value.partial else value
        for key, value in cells.data.items()
        if type(key) is not Mark
    }
    return {key: value for key, value in entries.items() if value is not ABSENT}


def distinct(items: Items) -> Items:
    if isinstance(items, Unknown):
        return items
    return tuple({item if is_key(item) else (None, id(item)): item for item in items}.values())


def concatenate(first: Value, second: Value) -> Items:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return first + second if len(first) + len(second) <= MAX_ITEMS else too_large(first, second)
    return next(each for each in (first, second) if isinstance(each, Unknown)).another(first, second)


def extend(vm: Machine, collection: Collection, more: Items) -> None:
    vm.write(collection, ITEMS, vm.each(collection.data[ITEMS], lambda items: concatenate(items, more)))


def put(vm: Machine, mapping: Dict, key: Value, value: Value) -> None:
    """ABSENT deletes."""
    if not is_key(key):
        # The value keeps a key of its own: it may be a class or a test whose name is undetermined.
        key = key.another() if isinstance(key, Unknown) else use(vm, Unknown("a key that is not evaluated"), key)
        if is_code(value) and "__name__" in mapping.data:
            vm.write(mapping, OPEN, key.another(value, mapping.data.get(OPEN)))
        else:
            forget(vm, mapping, Unknown(key.reason, value, is_tame=key.is_tame))
    elif key not in mapping.data:
        began, branch = vm.innermost_if
        if branch and mapping.born < began and not (_stores(branch.body, key) and _stores(branch.orelse, key)):
            mapping.conditional |= {key}
        elif key in mapping.conditional:  # from a run that has been undone
            mapping.conditional -= {key}
    vm.write(mapping, key, value)


def _stores(arm: form.Block, key: Value) -> bool:
    assignments = (node for statement in arm for node in form.descend(statement) if type(node) is form.Assign)
    keys = (target.index for each in assignments for target in each.targets if type(target) is form.Subscript)
    return any(type(each) is form.Const and each.value == key for each in keys)


def look_up(vm: Machine, mapping: Cells, key: Value) -> Value:
    """The value for a key, or ABSENT."""
    if not is_key(key):
        why = key if isinstance(key, Unknown) else use(vm, Unknown("a key that is not evaluated"), key)
        return Either(why.another(), why.another(*mapping.data.values()), ABSENT) if mapping.data else ABSENT
    return vm.or_else(mapping.data.get(key, ABSENT), lambda: other_key(vm, mapping, key))


def other_key(vm: Machine, cells: Cells, key: Value) -> Value:
    """What may stand under a key that was never seen to be written."""

    def perhaps(why: Value) -> Value:
        return Either(vm.question((why, key), why), why.another(), ABSENT) if isinstance(why, Unknown) else ABSENT

    return vm.each(cells.data.get(OPEN, ABSENT), perhaps)


def update(vm: Machine, mapping: Dict, source: Value) -> None:
    """As `dict.update` with one positional argument."""
    source = vm.pick(source)
    if type(source) is Dict:
        if isinstance(others := vm.pick(source.data.get(OPEN)), Unknown):
            forget(vm, mapping, others)
        for key, value in list(source.data.items()):
            if key is not OPEN:
                put(vm, mapping, key, vm.or_else(value, partial(mapping.data.get, key, ABSENT)))
        mapping.conditional |= source.conditional
        return
    why = Unknown("a mapping that is not evaluated")
    items = escape(vm, why, source) if type(source) is Instance else items_of(vm, source)
    for pair in [items] if isinstance(items, Unknown) else [items_of(vm, pair) for pair in items]:
        if isinstance(pair, tuple) and len(pair) == 2:
            put(vm, mapping, vm.pick(pair[0]), pair[1])
        else:
            forget(vm, mapping, pair if isinstance(pair, Unknown) else Unknown("an update that fails"))


def to_python(vm: Machine, value: Value) -> Any:
    """A real Python value equal to `value`. Raises NotConcrete if there is none."""
    if isinstance(value := vm.pick(value), (*SCALARS, slice)):
        return value
    vm.tick()
    if not isinstance(value, (tuple, Collection, range, Generator, View, Dict)):
        raise NotConcrete(value if isinstance(value, Unknown) else Unknown("an object whose value is not evaluated"))
    if isinstance(items := items_of(vm, View(value, "items") if type(value) is Dict else value), Unknown):
        raise NotConcrete(items)
    kind = tuple if isinstance(value, tuple) else _REAL_TYPES.get(type(value), list)
    return kind([to_python(vm, item) for item in items])


_REAL_TYPES: dict[type, Callable[[Any], Any]] = {Set: set, FrozenSet: frozenset, Dict: dict}


def from_python(value: Any) -> Value:
    if isinstance(value, (str, bytes)):
        return value if len(value) <= MAX_TEXT else too_large()
    if isinstance(value, int):
        return value if abs(value) <= _MAX_INTEGER else too_large()
    if not isinstance(value, (tuple, list, set, frozenset, dict)):
        return value if isinstance(value, (*SCALARS, range)) else Unknown("a value that is not modelled", is_tame=True)
    if len(value) > MAX_ITEMS:
        return too_large()
    if isinstance(value, dict):
        return Dict({key: from_python(item) for key, item in value.items()})
    if isinstance(value, (set, frozenset)):  # sorted, for the same order in every run
        return (Set if type(value) is set else FrozenSet)(tuple(map(from_python, sorted(value, key=repr))))
    return tuple(map(from_python, value)) if isinstance(value, tuple) else List(tuple(map(from_python, value)))


def _nests(value: Value) -> bool:
    return isinstance(value, (tuple, Cells)) and bool(objects_in(parts_of(value)))


def compute(vm: Machine, function: Callable[..., Any], args: Iterable[Value], **keywords: Value) -> Value:
    """Apply one of Python's own pure functions, if the arguments are known."""
    try:
        real = [to_python(vm, arg) for arg in args]
        result = from_python(function(*real, **{name: to_python(vm, value) for name, value in keywords.items()}))
        if _nests(result) and any(map(_nests, map(vm.pick, args))):
            raise NotConcrete(Unknown("containers that are moved between others"))  # these would be copies
        return result
    except NotConcrete as error:
        return use(vm, error.unknown, *args, *keywords.values())
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if vm.is_handling and type(error).__name__ in EXCEPTIONS:
            vm.throw(Instance(EXCEPTIONS[type(error).__name__]))
        return Unknown("an operation that fails", is_tame=True)


def pure(function: Callable[..., Any]) -> Method:
    def run(vm: Machine, call: Invocation) -> Value:
        spread = [each for each in call.values[-2:] if each is not None]
        return compute(vm, function, [*call.args, *spread], **call.keywords)

    return run
