"""Reads and writes tuples, lists, sets and dicts, and converts them to and from real Python values.

Most of these functions call `vm.current_alternative`, so they must run within `vm.split_cases`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.escape import escape, forget, is_code, use
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    MAX_ITEMS,
    MAX_TEXT,
    OTHER_KEYS,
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
    Sentinel,
    Set,
    Turn,
    Unknown,
    Value,
    View,
    objects_in,
    parts_of,
)
from no_grad_lint.analysis.interpreter.widening import widen_loop
from no_grad_lint.analysis.lowered import form

_MAX_INTEGER = 2**128
_MAX_KEY_LENGTH = 15  # of a tuple
_PYTHON_TYPES: dict[type, Callable[[Any], Any]] = {Set: set, FrozenSet: frozenset, Dict: dict}


class NotConcrete(Exception):
    """The failure to convert a value to a real Python value. `unknown` says why."""

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown


def too_large(*parts: Value) -> Unknown:
    """Return the unknown that replaces a value, made of `parts`, which is past a size limit."""
    return Unknown("a value past the size limit", *parts, is_nonmutating=True)


def is_concrete_key(value: Value) -> bool:
    """Tell whether a value can be a key as it is, because Python hashes and compares it as the program would."""
    if isinstance(value, tuple):
        return len(value) <= _MAX_KEY_LENGTH and all(isinstance(item, (*SCALARS, Class)) for item in value)
    return isinstance(value, (*SCALARS, Class))


def special_method(instance: Value, name: str) -> Bound | None:
    """Return a method such as `__iter__`, bound to an instance, or None. As in Python, only classes are searched."""
    if type(instance) is Instance:
        for cls in instance.cls.mro:
            if name in cls.data:
                return Bound(cls.data[name], instance)
    return None


def items_of(vm: Machine, value: Value) -> Items:
    """Iterate over `value` to its end, and return the items as a tuple, or an unknown."""
    value = vm.current_alternative(value)
    if isinstance(value, Collection) or (type(value) is Class and ITEMS in value.data):  # such a class is an enum
        items = vm.current_alternative(value.data[ITEMS])
        assert isinstance(items, (tuple, Unknown))
        return _without_duplicates(items) if isinstance(value, Set) else items
    if isinstance(value, (tuple, str, range, bytes)):
        if value[MAX_ITEMS:]:  # `len` overflows on a huge range
            return too_large(value)
        return tuple(value)
    if type(value) is Dict:
        return _items_of_view(vm, value, "keys")
    if type(value) is View:
        return _items_of_view(vm, value.mapping, value.kind)
    if type(value) is Generator:
        yielded = List()
        run_generator(vm, value, lambda item: extend(vm, yielded, (item,)))
        return items_of(vm, yielded)
    if method := special_method(value, "__iter__"):
        return items_of(vm, vm.apply(method))
    if isinstance(value, Unknown):
        return value.derive()
    return use(vm, Unknown("the items of an object"), value)


def _items_of_view(vm: Machine, mapping: Dict, kind: str) -> Items:
    """Return a dict's "keys", "values" or "items", or an unknown if it may have keys that were not seen."""
    unseen = vm.current_alternative(mapping.data.get(OTHER_KEYS))
    if isinstance(unseen, Unknown):
        return unseen.derive(*mapping.data.values())
    entries = known_entries(vm, mapping)
    return tuple(getattr(entries, kind)())


def known_entries(vm: Machine, cells: Cells) -> dict[Any, Value]:
    """Return the entries that are known to be present on this path. There may be others, which were not seen."""
    BUDGET.left -= len(cells.data) // 4
    entries = {}
    for key, value in cells.data.items():
        if type(key) is Sentinel:
            continue
        if type(value) is Either and value.may_be_absent:
            value = vm.current_alternative(value)
        if value is not ABSENT:
            entries[key] = value
    return entries


def _without_duplicates(items: Items) -> Items:
    """Return a set's items, each once. Those that cannot be compared are told apart by identity."""
    if isinstance(items, Unknown):
        return items
    BUDGET.left -= len(items)
    unique: dict[object, Value] = {}
    for item in items:
        key = item if is_concrete_key(item) else (None, id(item))
        unique[key] = item
    return tuple(unique.values())


def run_generator(vm: Machine, generator: Generator, turn: Turn, *, is_manager: bool = False) -> Value:
    """Call `turn` with each item of a generator, and return the Jump that stopped it, or None if it ran out.

    A generator that was left half way is not followed any further. `turn` runs at the `yield`, so a generator that has
    a `try` or a `with` is followed only as a context manager, whose block does belong within them.
    """

    def resume(remaining: Value) -> Value:
        """Go on from the items that remain: ABSENT before the start, none at the end, and unknown in between."""
        if remaining is ABSENT and generator.is_guarded and not is_manager:
            remaining = Unknown("a generator that has a `try` or a `with`", generator)
        if isinstance(remaining, Unknown):
            return widen_loop(vm, remaining, lambda: turn(use(vm, remaining, generator)))
        if remaining is not ABSENT:  # it is exhausted
            return None
        vm.write(generator, ITEMS, Unknown("a generator that has been partly used", *generator.holds))
        return vm.map_alternatives(generator.produce(turn), finish)

    def finish(jump: Value) -> Value:
        if jump is None:
            vm.write(generator, ITEMS, ())
        return jump

    return vm.map_alternatives(generator.data.get(ITEMS, ABSENT), resume)


def concatenate(first: Value, second: Value) -> Items:
    """Join two sequences of items, each a tuple or an unknown."""
    if isinstance(first, tuple) and isinstance(second, tuple):
        if len(first) + len(second) > MAX_ITEMS:
            return too_large(first, second)
        return first + second
    unknown = first if isinstance(first, Unknown) else second
    assert isinstance(unknown, Unknown)
    return unknown.derive(first, second)


def extend(vm: Machine, collection: Collection, more: Items) -> None:
    """Add items to the end of a list or a set."""
    extended = vm.map_alternatives(collection.data[ITEMS], lambda items: concatenate(items, more))
    vm.write(collection, ITEMS, extended)


def put(vm: Machine, mapping: Dict, key: Value, value: Value) -> None:
    """Store a value in a dict, or delete the key if the value is ABSENT.

    A new key is noted as conditional if the dict is older than the innermost `if`, and only one arm stores the key.
    """
    if not is_concrete_key(key):
        _put_under_unknown_key(vm, mapping, key, value)
        return
    BUDGET.left -= 1
    if key not in mapping.data:
        began, if_node = vm.innermost_if
        is_older_than_if = mapping.created_at < began
        if if_node and is_older_than_if and not (_stores_key(if_node.body, key) and _stores_key(if_node.orelse, key)):
            mapping.conditional |= {key}
        elif key in mapping.conditional:  # from a run that has been undone
            mapping.conditional -= {key}
    vm.write(mapping, key, value)


def _put_under_unknown_key(vm: Machine, mapping: Dict, key: Value, value: Value) -> None:
    """Store a value under a key that may equal any other."""
    unknown_key = key.derive() if isinstance(key, Unknown) else _hash_object(vm, key)
    if is_code(value) and "__name__" in mapping.data:  # a definition in a namespace is taken to replace nothing
        vm.write(mapping, OTHER_KEYS, unknown_key.derive(value, mapping.data.get(OTHER_KEYS)))
    else:
        forget(vm, mapping, Unknown(unknown_key.reason, value, is_nonmutating=unknown_key.is_nonmutating))
    # The value keeps a key of its own: it may be a class or a test whose name is undetermined.
    vm.write(mapping, unknown_key, value)


def _hash_object(vm: Machine, key: Value) -> Unknown:
    """Apply the side effects of using an object as a key, and return the unknown that stands for it."""
    return use(vm, Unknown("a key that is not evaluated"), key)


def _stores_key(block: form.Block, key: Value) -> bool:
    """Tell whether a block has an assignment to `anything[key]`, with the key as a literal."""
    for statement in block:
        for node in form.descend(statement):
            if type(node) is not form.Assign:
                continue
            for target in node.targets:
                if type(target) is form.Subscript and type(target.index) is form.Const and target.index.value == key:
                    return True
    return False


def look_up(vm: Machine, mapping: Cells, key: Value) -> Value:
    """Return the value for a key, or ABSENT."""
    if is_concrete_key(key):
        return vm.or_else(mapping.data.get(key, ABSENT), lambda: unseen_entry(vm, mapping, key))
    why = key if isinstance(key, Unknown) else _hash_object(vm, key)
    if not mapping.data:
        return ABSENT
    is_present = why.derive()
    return Either(is_present, why.derive(*mapping.data.values()), ABSENT)


def unseen_entry(vm: Machine, cells: Cells, key: Value) -> Value:
    """Return what code that was not evaluated may have stored under a key, or ABSENT if none touched the cells."""

    def possible_value(unseen: Value) -> Value:
        if not isinstance(unseen, Unknown):
            return ABSENT
        is_present = vm.memoized_unknown((unseen, key), unseen)
        return Either(is_present, unseen.derive(), ABSENT)

    return vm.map_alternatives(cells.data.get(OTHER_KEYS, ABSENT), possible_value)


def update(vm: Machine, mapping: Dict, source: Value) -> None:
    """Copy entries from a dict, or from an iterable of pairs, as `dict.update` does with one positional argument."""
    source = vm.current_alternative(source)
    if type(source) is Dict:
        unseen = vm.current_alternative(source.data.get(OTHER_KEYS))
        if isinstance(unseen, Unknown):
            forget(vm, mapping, unseen)
        for key, value in list(source.data.items()):
            if key is not OTHER_KEYS:
                old_value = partial(mapping.data.get, key, ABSENT)  # it stays on the paths where the source lacks it
                put(vm, mapping, key, vm.or_else(value, old_value))
        mapping.conditional |= source.conditional
        return
    if type(source) is Instance:
        items: Items = escape(vm, Unknown("a mapping that is not evaluated"), source)
    else:
        items = items_of(vm, source)
    if isinstance(items, Unknown):
        forget(vm, mapping, items)
        return
    pairs = [items_of(vm, item) for item in items]
    for pair in pairs:
        if isinstance(pair, Unknown):
            forget(vm, mapping, pair)
        elif len(pair) == 2:
            put(vm, mapping, vm.current_alternative(pair[0]), pair[1])
        else:
            forget(vm, mapping, Unknown("an update that fails"))


def to_python(vm: Machine, value: Value) -> Any:
    """Return a real Python value equal to `value`. Raise NotConcrete if there is none."""
    value = vm.current_alternative(value)
    if isinstance(value, (*SCALARS, slice)):
        return value
    vm.tick()
    if not isinstance(value, (tuple, Collection, range, Generator, View, Dict)):
        why = value if isinstance(value, Unknown) else Unknown("an object whose value is not evaluated")
        raise NotConcrete(why)
    iterable = View(value, "items") if type(value) is Dict else value
    items = items_of(vm, iterable)
    if isinstance(items, Unknown):
        raise NotConcrete(items)
    python_type = tuple if isinstance(value, tuple) else _PYTHON_TYPES.get(type(value), list)
    BUDGET.charge(len(items))
    return python_type([to_python(vm, item) for item in items])


def from_python(value: Any) -> Value:
    """Return the interpreter's form of a real Python value, or an unknown if it is too large or has none."""
    if isinstance(value, (str, bytes)):
        return value if len(value) <= MAX_TEXT else too_large()
    if isinstance(value, int):
        return value if abs(value) <= _MAX_INTEGER else too_large()
    if not isinstance(value, (tuple, list, set, frozenset, dict)):
        if isinstance(value, (*SCALARS, range)):
            return value
        return Unknown("a value that is not modelled", is_nonmutating=True)
    if len(value) > MAX_ITEMS:
        return too_large()
    BUDGET.left -= len(value)
    if isinstance(value, dict):
        return Dict({key: from_python(item) for key, item in value.items()})
    if isinstance(value, (set, frozenset)):
        items = tuple(map(from_python, sorted(value, key=repr)))  # sorted, for the same order in every run
        return Set(items) if type(value) is set else FrozenSet(items)
    items = tuple(map(from_python, value))
    return items if isinstance(value, tuple) else List(items)


def _holds_objects(value: Value) -> bool:
    """Tell whether a value is a container with something in it that can change or be called."""
    return isinstance(value, (tuple, Cells)) and bool(objects_in(parts_of(value)))


def compute(vm: Machine, function: Callable[..., Any], args: Iterable[Value], **keywords: Value) -> Value:
    """Apply one of Python's own pure functions to the program's values. The result is unknown unless they are known."""
    try:
        python_args = [to_python(vm, arg) for arg in args]
        python_keywords = {name: to_python(vm, value) for name, value in keywords.items()}
        result = from_python(function(*python_args, **python_keywords))
        if _holds_objects(result) and any(map(_holds_objects, map(vm.current_alternative, args))):
            # The result would hold copies of the inner containers, where Python's shares them.
            raise NotConcrete(Unknown("containers that are moved between others"))
        return result
    except NotConcrete as error:
        return use(vm, error.unknown, *args, *keywords.values())
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        if vm.may_catch and type(error).__name__ in EXCEPTIONS:
            vm.throw(Instance(EXCEPTIONS[type(error).__name__]))
        return Unknown("an operation that fails", is_nonmutating=True)


def pure(function: Callable[..., Any]) -> Method:
    """Return a model that runs one of Python's own pure functions, through `compute`."""

    def run(vm: Machine, call: Invocation) -> Value:
        undetermined = [spread for spread in (call.unknown_args, call.unknown_keywords) if spread is not None]
        return compute(vm, function, [*call.args, *undetermined], **call.keywords)

    return run
