"""The methods of strings, lists, sets and dicts. Each gets its receiver as the first argument."""

from __future__ import annotations

from collections.abc import Callable

from no_grad_lint.interpreter.containers import (
    compute,
    entries_of,
    extend,
    forget,
    items_of,
    look_up,
    put,
    too_large,
    update,
)
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.operators import equal, get_item, pads_widely, set_item
from no_grad_lint.interpreter.values import (
    ABSENT,
    ITEMS,
    MAX_ITEMS,
    Bound,
    Call,
    Collection,
    Dict,
    List,
    Native,
    Set,
    Unknown,
    Value,
)

Method = Callable[[Machine, Call], Value]


def method_of(receiver: Value, name: str) -> Value:
    """A bound method, or ABSENT."""
    if type(receiver) is Native and receiver.run is make_dict and name == "fromkeys":
        return Native(_from_keys)
    kind = next((real for own, real in _KINDS if isinstance(receiver, own)), None)
    if kind is None or name.startswith("_") or not hasattr(kind, name):
        return ABSENT
    method = _METHODS.get((kind, name)) or (_rewriting(kind, name) if name in _MUTATORS else _pure(kind, name))
    return Bound(Native(method), receiver)


def _pure(kind: type, name: str) -> Method:
    def run(vm: Machine, call: Call) -> Value:
        receiver = call.args[0]
        if kind is str and _pads_widely(vm, name, call):
            return too_large()
        result = compute(vm, getattr(kind, name), call.args, **call.keywords)
        gives_set = type(receiver) is Set and not name.startswith("is")
        return Set(result) if gives_set and isinstance(result, Unknown) else result

    return run


def _pads_widely(vm: Machine, name: str, call: Call) -> bool:
    if name.startswith("format"):
        return pads_widely(call.args[0])
    sizes = (vm.pick(each) for each in (*call.args, *call.keywords.values()))
    return any(isinstance(size, int) and size > MAX_ITEMS for size in sizes)


def _rewriting(kind: type, name: str) -> Method:
    """A method that changes a collection in a way that needs all of its items known."""

    def changed(receiver: Value, *args: Value, **keywords: Value) -> Value:
        getattr(receiver, name)(*args, **keywords)
        return receiver

    def run(vm: Machine, call: Call) -> None:
        result = compute(vm, changed, call.args, **call.keywords)
        if isinstance(result, Collection):
            vm.write(call.args[0], ITEMS, result.data[ITEMS])
        else:
            forget(vm, call.args[0], result if isinstance(result, Unknown) else Unknown(f"`{kind.__name__}.{name}`"))

    return run


def _append(vm: Machine, call: Call) -> None:
    extend(vm, call.args[0], (call.get(1, default=None),))


def _extend(vm: Machine, call: Call) -> None:
    for items in [items_of(vm, source) for source in call.args[1:]]:
        extend(vm, call.args[0], items)
    if call.more_args is not None:
        forget(vm, call.args[0], call.more_args)


def _insert(vm: Machine, call: Call) -> None:
    index = vm.pick(call.get(1, default=0))
    set_item(vm, call.args[0], slice(index, index) if isinstance(index, int) else index, (call.get(2, default=None),))


def _pop_item(vm: Machine, call: Call) -> Value:
    index = call.get(1, default=-1)
    item = get_item(vm, call.args[0], index)
    set_item(vm, call.args[0], index, ABSENT)
    return item


def _remove(vm: Machine, call: Call) -> None:
    receiver, unwanted = call.args[0], call.get(1, default=None)
    items = items_of(vm, receiver)
    if isinstance(items, Unknown):
        return
    for index, item in enumerate(items):
        same = vm.pick(equal(vm, item, unwanted))
        if same is not False:
            vm.write(receiver, ITEMS, items[:index] + items[index + 1 :] if same is True else same)
            return


def _clear(vm: Machine, call: Call) -> None:
    receiver = call.args[0]
    for key in list(receiver.data):
        vm.write(receiver, key, () if key is ITEMS else ABSENT)


def shallow_copy(vm: Machine, value: Value) -> Value:
    if isinstance(value, Collection):
        return type(value)(value.data[ITEMS], value.site, made_from=value)
    if type(value) is not Dict:
        return value
    copy = Dict(dict(value.data))
    copy.conditional, copy.default = value.conditional, value.default
    return copy


def make_dict(vm: Machine, call: Call) -> Dict:
    mapping = Dict()
    _update(vm, call.with_args([mapping, *call.args]))
    return mapping


def _from_keys(vm: Machine, call: Call) -> Dict:
    keys, value = items_of(vm, call.get(0)), call.get(1, default=None)
    mapping = Dict()
    update(vm, mapping, keys if isinstance(keys, Unknown) else tuple((key, value) for key in keys))
    return mapping


def _view(choose: Callable[[Value, Value], Value], kind: type[Collection] = List) -> Method:
    def run(vm: Machine, call: Call) -> Value:
        entries = entries_of(vm, call.args[0])
        items = entries if isinstance(entries, Unknown) else tuple(map(choose, entries, entries.values()))
        return kind(items, call.site)

    return run


def _get(vm: Machine, call: Call) -> Value:
    found = look_up(vm, call.args[0], vm.pick(call.get(1, default=None)))
    return vm.or_else(found, lambda: call.get(2, default=None))


def _pop_key(vm: Machine, call: Call) -> Value:
    found = _get(vm, call)
    set_item(vm, call.args[0], call.get(1, default=None), ABSENT)
    return found


def _set_default(vm: Machine, call: Call) -> Value:
    found = _get(vm, call)
    set_item(vm, call.args[0], call.get(1, default=None), found)
    return found


def _update(vm: Machine, call: Call) -> None:
    """As `dict.update`, on the first argument."""
    mapping = call.args[0]
    for source in (*call.args[1:], call.more_args, call.more_keywords):
        if source is not None:
            update(vm, mapping, source)
    for name, value in call.keywords.items():
        put(vm, mapping, name, value)


_KINDS: list[tuple[type, type]] = [(str, str), (List, list), (Dict, dict), (Set, set), (tuple, tuple)]
_MUTATORS = frozenset({"sort", "reverse", "difference_update", "intersection_update", "symmetric_difference_update"})
_METHODS: dict[tuple[type, str], Method] = {
    (list, "append"): _append,
    (list, "extend"): _extend,
    (list, "insert"): _insert,
    (list, "pop"): _pop_item,
    (list, "remove"): _remove,
    (set, "add"): _append,
    (set, "discard"): _remove,
    (set, "pop"): lambda vm, call: _pop_any(vm, call.args[0]),
    (set, "remove"): _remove,
    (set, "update"): _extend,
    (dict, "get"): _get,
    (dict, "items"): _view(lambda key, value: (key, value)),
    (dict, "keys"): _view(lambda key, value: key, Set),
    (dict, "pop"): _pop_key,
    (dict, "popitem"): lambda vm, call: _pop_any(vm, call.args[0]),
    (dict, "setdefault"): _set_default,
    (dict, "update"): _update,
    (dict, "values"): _view(lambda key, value: value),
    **{(kind, "clear"): _clear for kind in (list, set, dict)},
    **{(kind, "copy"): lambda vm, call: shallow_copy(vm, call.args[0]) for kind in (list, set, dict)},
}


def _pop_any(vm: Machine, container: Value) -> Unknown:
    why = Unknown("which item `pop` takes")
    forget(vm, container, why)
    return why.another()
