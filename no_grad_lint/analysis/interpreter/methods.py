"""The methods of strings, lists, sets and dicts. Each gets its receiver as the first argument."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from no_grad_lint.analysis.interpreter.containers import compute, extend, items_of, look_up, put, too_large, update
from no_grad_lint.analysis.interpreter.escape import escape, forget
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import equal, get_item, pads_widely, set_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    MAX_ITEMS,
    Bound,
    Collection,
    Dict,
    FrozenSet,
    Invocation,
    List,
    Native,
    Set,
    Unknown,
    Value,
    View,
)
from no_grad_lint.analysis.lowered.flows import MUTATORS

_KINDS: list[tuple[type, type]] = [
    (str, str),
    (List, list),
    (Dict, dict),
    (FrozenSet, frozenset),
    (Set, set),
    (tuple, tuple),
]


def method_of(vm: Machine, receiver: Value, name: str) -> Value:
    """A bound method, or ABSENT."""
    if receiver is vm.builtins["dict"] and name == "fromkeys":
        return Native(_from_keys)
    kind = next((real for own, real in _KINDS if isinstance(receiver, own)), None)
    return Bound(_method(kind, name), receiver) if kind and name[0] != "_" and hasattr(kind, name) else ABSENT


@cache
def _method(kind: type, name: str) -> Native:
    function = getattr(kind, name)

    def changed(receiver: Any, *args: Any, **keywords: Any) -> Any:
        function(receiver, *args, **keywords)
        return receiver

    def run(vm: Machine, call: Invocation) -> Value:
        receiver = call.args[0]
        is_spread = call.more_args is not None or call.more_keywords is not None
        if is_spread and name != "update":
            return escape(vm, Unknown(f"the arguments of `{name}`", is_tame=True), *call.values)
        if method := _METHODS.get((kind, name)):
            return method(vm, receiver, call)
        if kind is str and _pads_widely(vm, name, call):
            return too_large()
        result = compute(vm, changed if name in MUTATORS else function, call.args, **call.keywords)
        if name not in MUTATORS:
            is_set = isinstance(receiver, Set) and not name.startswith("is")
            return Set(result) if is_set and isinstance(result, Unknown) else result
        if isinstance(result, Collection) and isinstance(receiver, Collection) and name not in ("pop", "popitem"):
            vm.write(receiver, ITEMS, result.data[ITEMS])
            return None
        return escape(vm, Unknown(f"`{kind.__name__}.{name}`", is_tame=True), *call.values)

    return Native(run)


def _pads_widely(vm: Machine, name: str, call: Invocation) -> bool:
    if name.startswith("format"):
        return pads_widely(call.args[0])
    return any(isinstance(size, int) and size > MAX_ITEMS for size in map(vm.pick, call.values))


def _extend(vm: Machine, receiver: Collection, call: Invocation) -> None:
    for source in (*call.args[1:], *[call.more_args] * (call.more_args is not None)):
        extend(vm, receiver, items_of(vm, source))


def _insert(vm: Machine, receiver: List, call: Invocation) -> None:
    index = vm.pick(call.get(1, default=0))
    set_item(vm, receiver, slice(index, index) if isinstance(index, int) else index, (call.get(2, default=None),))


def _pop(vm: Machine, receiver: List | Dict, call: Invocation) -> Value:
    key = vm.pick(call.get(1, default=-1))
    found = _get(vm, receiver, call) if type(receiver) is Dict and call.args[2:] else get_item(vm, receiver, key)
    put(vm, receiver, key, ABSENT) if type(receiver) is Dict else set_item(vm, receiver, key, ABSENT)
    return found


def _pop_item(vm: Machine, receiver: Dict, call: Invocation) -> Value:
    keys = items_of(vm, receiver)
    key = get_item(vm, keys, -1) if len(call.args) == 1 and not call.keywords else Unknown("an end of a dict", keys)
    return key, _pop(vm, receiver, call.with_args([receiver, key]))


def _remove(vm: Machine, receiver: Collection, call: Invocation, error: type[Exception] | None = None) -> None:
    items = items_of(vm, receiver)
    if isinstance(items, Unknown):
        return vm.write(receiver, ITEMS, items.another())
    for index, item in enumerate(items):
        same = vm.pick(equal(vm, item, call.get(1, default=None)))
        if isinstance(same, Unknown):
            return forget(vm, receiver, same)
        if same:
            return vm.write(receiver, ITEMS, items[:index] + items[index + 1 :])
    if error:
        vm.expect(ABSENT, "an item", error)
    return None


def _clear(vm: Machine, receiver: Collection | Dict, call: Invocation) -> None:
    for key in list(receiver.data):
        vm.write(receiver, key, () if key is ITEMS else ABSENT)


def shallow_copy(value: Collection | Dict) -> Collection | Dict:
    if isinstance(value, Collection):
        items = type(value)(value.data[ITEMS], made_from=value)
        items.node, items.origin = value.node, value.origin
        return items
    mapping = Dict(dict(value.data))
    mapping.conditional, mapping.default = value.conditional, value.default
    return mapping


def make_dict(vm: Machine, call: Invocation) -> Dict:
    _update(vm, mapping := Dict(), call.with_args([mapping, *call.args]))
    return mapping


def _from_keys(vm: Machine, call: Invocation) -> Dict:
    keys, value = items_of(vm, call.get(0)), call.get(1, default=None)
    update(vm, mapping := Dict(), keys.another(value) if isinstance(keys, Unknown) else tuple((x, value) for x in keys))
    return mapping


def _get(vm: Machine, receiver: Dict, call: Invocation) -> Value:
    return vm.or_else(look_up(vm, receiver, vm.pick(call.get(1, default=None))), lambda: call.get(2, default=None))


def _set_default(vm: Machine, receiver: Dict, call: Invocation) -> Value:
    set_item(vm, receiver, call.get(1, default=None), found := _get(vm, receiver, call))
    return found


def _update(vm: Machine, receiver: Dict, call: Invocation) -> None:
    for source in (*call.args[1:], call.more_args, call.more_keywords):
        if source is not None:
            update(vm, receiver, source)
    for name, value in call.keywords.items():
        put(vm, receiver, name, value)


def _append(vm: Machine, receiver: Collection, call: Invocation) -> None:
    extend(vm, receiver, (call.get(1, default=None),))


_METHODS: dict[tuple[type, str], Callable[[Machine, Any, Invocation], Value]] = {
    (list, "append"): _append,
    (list, "extend"): _extend,
    (list, "insert"): _insert,
    (list, "pop"): _pop,
    (list, "remove"): partial(_remove, error=ValueError),
    (set, "add"): _append,
    (set, "discard"): _remove,
    (set, "remove"): partial(_remove, error=KeyError),
    (set, "update"): _extend,
    (dict, "get"): _get,
    (dict, "items"): lambda vm, receiver, call: View(receiver, "items"),
    (dict, "keys"): lambda vm, receiver, call: View(receiver, "keys"),
    (dict, "pop"): _pop,
    (dict, "popitem"): _pop_item,
    (dict, "setdefault"): _set_default,
    (dict, "update"): _update,
    (dict, "values"): lambda vm, receiver, call: View(receiver, "values"),
    **{(kind, "clear"): _clear for kind in (list, set, dict)},
    **{(kind, "copy"): lambda vm, receiver, call: shallow_copy(receiver) for kind in (list, set, dict)},
}
