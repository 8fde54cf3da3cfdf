"""Models of the methods of strings, tuples, lists, sets and dicts. Each gets its receiver as the first argument."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from no_grad_lint.analysis.interpreter.containers import compute, extend, items_of, look_up, put, too_large, update
from no_grad_lint.analysis.interpreter.escape import escape, forget
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import equal, has_wide_field
from no_grad_lint.analysis.interpreter.subscripts import get_item, set_item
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

# The type of a receiver, and the real type whose methods it has. A subclass comes before its base.
_RECEIVER_TYPES: list[tuple[type, type]] = [
    (str, str),
    (List, list),
    (Dict, dict),
    (FrozenSet, frozenset),
    (Set, set),
    (tuple, tuple),
]


def method_of(vm: Machine, receiver: Value, name: str) -> Value:
    """Return a public method of a string or a container, bound to it, or ABSENT."""
    if receiver is vm.builtins["dict"] and name == "fromkeys":
        return Native(_from_keys)
    for receiver_type, python_type in _RECEIVER_TYPES:
        if isinstance(receiver, receiver_type):
            if name.startswith("_") or not hasattr(python_type, name):
                return ABSENT
            return Bound(_method_model(python_type, name), receiver)
    return ABSENT


@cache
def _method_model(python_type: type, name: str) -> Native:
    """Return the model of a method: its entry in `_METHODS`, or else the real method, run on a copy of the receiver."""
    real_method = getattr(python_type, name)

    def mutate(receiver: Any, *args: Any, **keywords: Any) -> Any:
        """Run a method that works in place, and return the changed copy so that it can be written back."""
        real_method(receiver, *args, **keywords)
        return receiver

    def run(vm: Machine, call: Invocation) -> Value:
        receiver = call.args[0]
        has_unknown_arguments = call.unknown_args is not None or call.unknown_keywords is not None
        if has_unknown_arguments and name != "update":
            return escape(vm, Unknown(f"the arguments of `{name}`", is_nonmutating=True), *call.values)
        if model := _METHODS.get((python_type, name)):
            return model(vm, receiver, call)
        if python_type is str and _may_make_huge_string(vm, name, call):
            return too_large()
        if name not in MUTATORS:
            result = compute(vm, real_method, call.args, **call.keywords)
            returns_a_set = isinstance(receiver, Set) and not name.startswith("is")
            if returns_a_set and isinstance(result, Unknown):
                return Set(result)
            return result
        mutated = compute(vm, mutate, call.args, **call.keywords)
        if isinstance(mutated, Collection) and isinstance(receiver, Collection) and name not in ("pop", "popitem"):
            vm.write(receiver, ITEMS, mutated.data[ITEMS])
            return None
        return escape(vm, Unknown(f"`{python_type.__name__}.{name}`", is_nonmutating=True), *call.values)

    return Native(run)


def _may_make_huge_string(vm: Machine, name: str, call: Invocation) -> bool:
    """Tell whether a call to a string's method, such as `format` or `ljust`, may ask for a huge width."""
    if name.startswith("format"):
        return has_wide_field(call.args[0])
    return any(isinstance(width, int) and width > MAX_ITEMS for width in map(vm.current_alternative, call.values))


def shallow_copy(value: Collection | Dict) -> Collection | Dict:
    """Copy a container, along with what is known of where it came from."""
    if isinstance(value, Collection):
        collection = type(value)(value.data[ITEMS], made_from=value)
        collection.node = value.node
        collection.origin = value.origin
        return collection
    mapping = Dict(dict(value.data))
    mapping.conditional = value.conditional
    mapping.default = value.default
    return mapping


def _append(vm: Machine, receiver: Collection, call: Invocation) -> None:
    extend(vm, receiver, (call.get(1, default=None),))


def _extend(vm: Machine, receiver: Collection, call: Invocation) -> None:
    for source in call.args[1:]:
        extend(vm, receiver, items_of(vm, source))
    if call.unknown_args is not None:
        extend(vm, receiver, items_of(vm, call.unknown_args))


def _insert(vm: Machine, receiver: List, call: Invocation) -> None:
    """Model `receiver.insert(index, item)` as `receiver[index:index] = (item,)`."""
    index = vm.current_alternative(call.get(1, default=0))
    if isinstance(index, int):
        index = slice(index, index)
    set_item(vm, receiver, index, (call.get(2, default=None),))


def _remove(vm: Machine, receiver: Collection, call: Invocation, error: type[Exception] | None = None) -> None:
    """Model `remove`, which raises `error` if the item is missing, or `discard`, which has no error."""
    items = items_of(vm, receiver)
    if isinstance(items, Unknown):
        vm.write(receiver, ITEMS, items.derive())
        return
    unwanted = call.get(1, default=None)
    for index, item in enumerate(items):
        is_equal = vm.current_alternative(equal(vm, item, unwanted))
        if isinstance(is_equal, Unknown):
            forget(vm, receiver, is_equal)
            return
        if is_equal:
            vm.write(receiver, ITEMS, items[:index] + items[index + 1 :])
            return
    if error:
        vm.expect(ABSENT, "an item", error)


def _clear(vm: Machine, receiver: Collection | Dict, call: Invocation) -> None:
    for key in list(receiver.data):
        emptied = () if key is ITEMS else ABSENT
        vm.write(receiver, key, emptied)


def _list_pop(vm: Machine, receiver: List, call: Invocation) -> Value:
    index = vm.current_alternative(call.get(1, default=-1))
    item = get_item(vm, receiver, index)
    set_item(vm, receiver, index, ABSENT)
    return item


def _dict_pop(vm: Machine, receiver: Dict, call: Invocation) -> Value:
    key = vm.current_alternative(call.get(1, default=-1))
    has_default = len(call.args) > 2
    value = _dict_get(vm, receiver, call) if has_default else get_item(vm, receiver, key)
    put(vm, receiver, key, ABSENT)
    return value


def _pop_item(vm: Machine, receiver: Dict, call: Invocation) -> Value:
    keys = items_of(vm, receiver)
    if len(call.args) == 1 and not call.keywords:
        key: Value = get_item(vm, keys, -1)
    else:
        key = Unknown("an end of a dict", keys)  # the argument is the `last` of an `OrderedDict`
    return key, _dict_pop(vm, receiver, call.with_args([receiver, key]))


def make_dict(vm: Machine, call: Invocation) -> Dict:
    """Model a call to `dict`."""
    mapping = Dict()
    _dict_update(vm, mapping, call.with_args([mapping, *call.args]))
    return mapping


def _from_keys(vm: Machine, call: Invocation) -> Dict:
    keys = items_of(vm, call.get(0))
    value = call.get(1, default=None)
    mapping = Dict()
    if isinstance(keys, Unknown):
        update(vm, mapping, keys.derive(value))
    else:
        update(vm, mapping, tuple((key, value) for key in keys))
    return mapping


def _dict_get(vm: Machine, receiver: Dict, call: Invocation) -> Value:
    key = vm.current_alternative(call.get(1, default=None))
    return vm.or_else(look_up(vm, receiver, key), lambda: call.get(2, default=None))


def _set_default(vm: Machine, receiver: Dict, call: Invocation) -> Value:
    value = _dict_get(vm, receiver, call)
    set_item(vm, receiver, call.get(1, default=None), value)
    return value


def _dict_update(vm: Machine, receiver: Dict, call: Invocation) -> None:
    for source in (*call.args[1:], call.unknown_args, call.unknown_keywords):
        if source is not None:
            update(vm, receiver, source)
    for name, value in call.keywords.items():
        put(vm, receiver, name, value)


# These methods work on containers that hold unknowns or objects, which the real ones cannot be given.
_METHODS: dict[tuple[type, str], Callable[[Machine, Any, Invocation], Value]] = {
    (list, "append"): _append,
    (list, "extend"): _extend,
    (list, "insert"): _insert,
    (list, "pop"): _list_pop,
    (list, "remove"): partial(_remove, error=ValueError),
    (set, "add"): _append,
    (set, "discard"): _remove,
    (set, "remove"): partial(_remove, error=KeyError),
    (set, "update"): _extend,
    (dict, "get"): _dict_get,
    (dict, "items"): lambda vm, receiver, call: View(receiver, "items"),
    (dict, "keys"): lambda vm, receiver, call: View(receiver, "keys"),
    (dict, "pop"): _dict_pop,
    (dict, "popitem"): _pop_item,
    (dict, "setdefault"): _set_default,
    (dict, "update"): _dict_update,
    (dict, "values"): lambda vm, receiver, call: View(receiver, "values"),
    **{(python_type, "clear"): _clear for python_type in (list, set, dict)},
    **{(python_type, "copy"): lambda vm, receiver, call: shallow_copy(receiver) for python_type in (list, set, dict)},
}
