"""Reading and writing tuples, lists, sets and dicts. Whatever calls `vm.pick` must run within `vm.cases`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import libcst as cst

from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.values import (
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
    Function,
    Generator,
    Instance,
    List,
    Mark,
    Native,
    Set,
    Unknown,
    Value,
)
from no_grad_lint.source.nodes import string_value, walk

Items = tuple[Value, ...] | Unknown
_MAX_INTEGER = 2**128


class NotConcrete(Exception):
    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


def too_large() -> Unknown:
    return Unknown("a value past the size limit")


def is_key(value: Value) -> bool:
    """Whether Python's own hashing and equality give the program's answer."""
    if isinstance(value, tuple):
        return len(value) < 16 and all(isinstance(each, (*SCALARS, Class)) for each in value)
    return isinstance(value, (*SCALARS, Class))


def special_method(instance: Instance, name: str) -> Bound | None:
    found = next((cls.data[name] for cls in instance.cls.mro if name in cls.data), None)
    return Bound(found, instance) if isinstance(found, (Function, Native)) else None


def items_of(vm: Machine, value: Value) -> Items:
    """What iterating over `value` gives."""
    value = vm.pick(value)
    if isinstance(value, Collection):
        items: Items = vm.pick(value.data[ITEMS])
        return distinct(items) if type(value) is Set else items
    if isinstance(value, (tuple, str, range, bytes)):
        return too_large() if value[MAX_ITEMS:] else tuple(value)
    if type(value) is Dict:
        entries = entries_of(vm, value)
        return entries if isinstance(entries, Unknown) else tuple(entries)
    if type(value) is Instance and (method := special_method(value, "__iter__")):
        return items_of(vm, vm.apply(method))
    if type(value) is Class and ITEMS in value.data:  # an enum
        return items_of(vm, value.data[ITEMS])
    if type(value) is Generator:
        return items_of(vm, _drain(vm, value))
    return value.another() if isinstance(value, Unknown) else Unknown("an object whose items are not evaluated")


def entries_of(vm: Machine, mapping: Dict) -> dict[Any, Value] | Unknown:
    if isinstance(unknown := vm.pick(mapping.data.get(OPEN)), Unknown):
        return unknown
    return known_entries(vm, mapping)


def known_entries(vm: Machine, cells: Cells) -> dict[Any, Value]:
    entries = {
        key: vm.pick(value) if type(value) is Either and value.partial else value
        for key, value in cells.data.items()
        if type(key) is not Mark
    }
    return {key: value for key, value in entries.items() if value is not ABSENT}


def _drain(vm: Machine, generator: Generator) -> Value:
    """Run a generator to its end, the first time that its items are wanted."""
    scope = generator.scope

    def run() -> List:
        items = List()
        vm.write(scope, ITEMS, items)
        scope.on_yield = lambda value: extend(vm, items, (value,))
        vm.eval(generator.body, scope)
        return items

    return vm.or_else(scope.data.get(ITEMS, ABSENT), run)


def distinct(items: Items) -> Items:
    if isinstance(items, Unknown):
        return items
    return tuple({item if is_key(item) else id(item): item for item in items}.values())


def concatenate(first: Items, second: Items) -> Items:
    if isinstance(first, Unknown):
        return first
    if isinstance(second, Unknown):
        return second
    return first + second if len(first) + len(second) <= MAX_ITEMS else too_large()


def extend(vm: Machine, collection: Collection, more: Items) -> None:
    vm.write(collection, ITEMS, vm.each(collection.data[ITEMS], lambda items: concatenate(items, more)))


def put(vm: Machine, mapping: Dict, key: Value, value: Value) -> None:
    if not is_key(key):
        # The value stays reachable, under a key of its own: it may be a class whose name is undetermined.
        key = key if isinstance(key, Unknown) else Unknown("a key that is not evaluated")
        vm.write(mapping, OPEN, key)
    elif key not in mapping.data:
        if mapping.born < vm.last_if and not _is_stored_in_both_arms(vm.if_node, key):
            mapping.conditional |= {key}
        elif key in mapping.conditional:  # from a run that has been undone
            mapping.conditional -= {key}
    vm.write(mapping, key, value)


def _is_stored_in_both_arms(node: cst.If | None, key: Value) -> bool:
    def stores(arm: cst.CSTNode) -> bool:
        targets = (each.target for each in walk(arm) if type(each) is cst.AssignTarget)
        keys = (part for each in targets if type(each) is cst.Subscript for part in walk(each.slice[0]))
        return any(type(each) is cst.SimpleString and string_value(each) == key for each in keys)

    return node is not None and type(node.orelse) is cst.Else and stores(node.body) and stores(node.orelse)


def look_up(vm: Machine, mapping: Cells, key: Value) -> Value:
    """The value for a key, or ABSENT."""
    if not is_key(key):
        return key.another() if isinstance(key, Unknown) else Unknown("a key that is not evaluated")
    return vm.or_else(mapping.data.get(key, ABSENT), lambda: other_key(vm, mapping))


def other_key(vm: Machine, cells: Cells) -> Value:
    """What stands under a key that was never seen to be written."""
    return vm.each(cells.data.get(OPEN, ABSENT), lambda each: each if each is ABSENT else each.another())


def update(vm: Machine, mapping: Dict, source: Value) -> None:
    """As `dict.update` with one positional argument."""
    source = vm.pick(source)
    if type(source) is Dict:
        for key, value in list(source.data.items()):
            if key is OPEN:
                vm.each(value, lambda why: None if why is ABSENT else forget(vm, mapping, why))
            else:
                put(vm, mapping, key, vm.or_else(value, partial(mapping.data.get, key, ABSENT)))
        mapping.conditional |= source.conditional
        return
    items = items_of(vm, source)
    pairs = [items] if isinstance(items, Unknown) else [items_of(vm, pair) for pair in items]
    known = [(vm.pick(pair[0]), pair[1]) for pair in pairs if isinstance(pair, tuple) and len(pair) == 2]
    for key, value in known:
        put(vm, mapping, key, value)
    if len(known) < len(pairs):
        forget(
            vm, mapping, next((pair for pair in pairs if isinstance(pair, Unknown)), Unknown("an update that fails"))
        )


def forget(vm: Machine, value: Value, why: Unknown) -> None:
    """Code that is not evaluated may have changed `value`. Of a dict or an object, it is taken to fill the gaps."""
    if type(value) is Either:
        vm.each(value, lambda each: forget(vm, each, why))
    elif isinstance(value, Collection):
        vm.write(value, ITEMS, why)
    elif isinstance(value, (Dict, Instance)):
        holders = (
            [*(cls for cls in reversed(value.cls.mro) if cls.site), value] if isinstance(value, Instance) else [value]
        )
        entries = {key: item for holder in holders for key, item in holder.data.items()}
        for key in [OPEN, *(key for key, item in entries.items() if item is None)]:
            vm.write(value, key, why.another())


def to_python(vm: Machine, value: Value) -> Any:
    """A real Python value equal to `value`. Raises NotConcrete if there is none."""
    if isinstance(value, (*SCALARS, slice)):
        return value
    vm.tick()
    value = vm.pick(value)
    if isinstance(value, Unknown):
        raise NotConcrete(value)
    if isinstance(value, (tuple, Collection, range, Generator)):
        if isinstance(items := items_of(vm, value), Unknown):
            raise NotConcrete(items)
        kind = tuple if isinstance(value, tuple) else set if type(value) is Set else list
        return kind(to_python(vm, item) for item in items)
    if type(value) is Dict:
        if isinstance(entries := entries_of(vm, value), Unknown):
            raise NotConcrete(entries)
        return {key: to_python(vm, item) for key, item in entries.items()}
    if isinstance(value, SCALARS):
        return value
    raise NotConcrete(Unknown("an object whose value is not evaluated"))


def from_python(value: Any) -> Value:
    if isinstance(value, (str, bytes)):
        return value if len(value) <= MAX_TEXT else too_large()
    if isinstance(value, int):
        return value if abs(value) <= _MAX_INTEGER else too_large()
    if isinstance(value, (tuple, list, set, dict)) and len(value) > MAX_ITEMS:
        return too_large()
    if isinstance(value, tuple):
        return tuple(map(from_python, value))
    if isinstance(value, list):
        return List(tuple(map(from_python, value)))
    if isinstance(value, set):
        return Set(tuple(map(from_python, sorted(value, key=repr))))  # the same order in every run
    if isinstance(value, dict):
        return Dict({key: from_python(item) for key, item in value.items()})
    return value


def compute(vm: Machine, function: Callable[..., Any], args: Iterable[Value], **keywords: Value) -> Value:
    """Apply one of Python's own pure functions, if the arguments are known."""
    try:
        return from_python(
            function(
                *[to_python(vm, arg) for arg in args],
                **{name: to_python(vm, value) for name, value in keywords.items()},
            )
        )
    except NotConcrete as error:
        return error.unknown.another()
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        vm.opaque_operations += 1
        return Unknown("an operation that fails or is past a limit")
