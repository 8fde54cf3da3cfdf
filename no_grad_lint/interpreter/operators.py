"""Truth, comparison, arithmetic and subscripts."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from no_grad_lint.interpreter.containers import (
    compute,
    concatenate,
    extend,
    forget,
    from_python,
    is_key,
    items_of,
    look_up,
    put,
    special_method,
    too_large,
    update,
)
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.state import constant
from no_grad_lint.interpreter.values import (
    ABSENT,
    ITEMS,
    MAX_ITEMS,
    SCALARS,
    Collection,
    Dict,
    Either,
    Instance,
    List,
    Set,
    Unknown,
    Value,
)

_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "@": operator.matmul,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CHEAP = frozenset({"+", "-", "*", "<", "<=", ">", ">="})  # and they cannot fail on integers
_CONTAINERS = (tuple, Collection, Dict, range)
_WIDE_FIELD = re.compile(r"[:%][^a-zA-Z}]*(\d{4}|\*|\{)")


def truth(vm: Machine, value: Value) -> Value:
    """A bool, or an Either of them."""
    if type(value) is bool:
        return value
    if isinstance(value, Unknown):
        return Either(value, True, False)
    if type(value) is Either:
        return vm.each(value, lambda each: truth(vm, each))
    if isinstance(value, (Collection, Dict)):
        items = vm.cases(lambda: items if isinstance(items := items_of(vm, value), Unknown) else bool(items))
        return truth(vm, items)
    if type(value) is Instance and (method := special_method(value, "__bool__") or special_method(value, "__len__")):
        return truth(vm, vm.apply(method))
    return bool(value) if isinstance(value, (*SCALARS, tuple, range)) else True


def negate(vm: Machine, value: Value) -> Value:
    return vm.each(truth(vm, value), lambda each: each if isinstance(each, Unknown) else not each)


def any_of(vm: Machine, values: Iterable[Value]) -> Value:
    undecided = []
    for value in values:
        holds = vm.narrow(truth(vm, value))
        if holds is True:
            return True
        if holds is not False:
            undecided.append(holds)
    result: Value = False
    for holds in reversed(undecided):
        result = vm.branch(holds, lambda: True, constant(result))
    return result


def identical(vm: Machine, left: Value, right: Value) -> Value:
    if type(left) is Either or type(right) is Either:
        return vm.cases(lambda: identical(vm, vm.pick(left), vm.pick(right)))
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _ask(vm, "is", left, right)
    are_like = type(left) is type(right) or (isinstance(left, str) and isinstance(right, str))
    return left is right or (are_like and is_key(left) and left == right)


def equal(vm: Machine, left: Value, right: Value) -> Value:
    if isinstance(left, SCALARS) and isinstance(right, SCALARS):
        return left == right
    if type(left) is Either or type(right) is Either:
        return vm.cases(lambda: equal(vm, vm.pick(left), vm.pick(right)))
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _ask(vm, "==", left, right)
    if isinstance(left, _CONTAINERS) and isinstance(right, _CONTAINERS):
        return vm.cases(lambda: compute(vm, operator.eq, (left, right)))
    if left is not right and Instance in (type(left), type(right)) and None not in (left, right):
        return Unknown("how two objects compare")
    return left is right


def _ask(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    unknown, other = (left, right) if isinstance(left, Unknown) else (right, left)
    if other is unknown:
        return True
    if other is None and not unknown.may_be_none:
        return False
    if is_key(other) or isinstance(other, Unknown):
        return vm.question((symbol, unknown, other), unknown)
    return unknown.another()


def contains(vm: Machine, container: Value, item: Value) -> Value:
    def decide() -> Value:
        holder = vm.pick(container)
        if type(holder) is Dict:
            return _is_present(vm, look_up(vm, holder, vm.pick(item)), holder, vm.pick(item))
        if isinstance(holder, str):
            return compute(vm, operator.contains, (holder, item))
        items = items_of(vm, holder)
        if isinstance(items, Unknown):
            return (
                vm.question(("in", holder, item), items)
                if isinstance(holder, Unknown) and is_key(item)
                else items.another()
            )
        return any_of(vm, (equal(vm, item, each) for each in items))

    return vm.cases(decide)


def _is_present(vm: Machine, found: Value, holder: Dict, key: Value) -> Value:
    """Whether a look-up found its key. What is found under a key that was never written is only a maybe."""
    if not is_key(key) or key not in holder.data:
        return vm.each(found, lambda each: False if each is ABSENT else each)
    return vm.each(found, lambda each: each is not ABSENT)


def binary(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(left, Unknown):
        return left.operate(symbol, right)
    if type(left) is type(right) is int and symbol in _CHEAP:
        return from_python(_FUNCTIONS[symbol](left, right))
    if isinstance(right, Unknown) and not isinstance(left, (Collection, Either)):
        return right.operate(symbol, left)
    return vm.cases(lambda: _binary(vm, symbol, vm.pick(left), vm.pick(right)))


def _binary(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    if symbol == "*" and type(left) is int and not isinstance(right, (int, float, complex)):
        left, right = right, left
    if symbol in "+*" and isinstance(left, (tuple, List)):
        return _join_sequences(vm, symbol, left, right)
    if type(left) is Set and symbol in "|&-^":
        result = compute(vm, _FUNCTIONS[symbol], (left, right))
        return Set(result) if isinstance(result, Unknown) else result
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return left.operate(symbol, right) if isinstance(left, Unknown) else right.operate(symbol, left)
    if symbol == "|" and type(left) is Dict:
        merged = Dict()
        update(vm, merged, left)
        update(vm, merged, right)
        return merged
    if _would_explode(symbol, left, right):
        return too_large()
    return compute(vm, _FUNCTIONS[symbol], (left, right))


def _join_sequences(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(right, Unknown) and not right.may_be_none:
        return right.operate(symbol, left)  # an array takes the list for its operand
    items = items_of(vm, left)
    if symbol == "+":
        items = concatenate(items, items_of(vm, right))
    elif not isinstance(items, Unknown):
        fits = isinstance(right, int) and max(len(items), 1) * abs(right) <= MAX_ITEMS
        items = items * right if fits else right.another() if isinstance(right, Unknown) else too_large()
    return List(items) if type(left) is List else items


def _would_explode(symbol: str, left: Value, right: Value) -> bool:
    if symbol in ("**", "<<"):
        return isinstance(left, int) and isinstance(right, int) and right > 256
    if symbol == "*":
        return not isinstance(left, (int, float, complex)) and isinstance(right, int) and right > MAX_ITEMS
    return symbol == "%" and isinstance(left, (str, bytes)) and pads_widely(left)


def pads_widely(template: str | bytes) -> bool:
    """Whether a format string might ask for a huge field."""
    return bool(_WIDE_FIELD.search(str(template)))


def in_place(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    """As `+=` and its kin: containers change, other values are replaced."""

    def apply() -> Value:
        target = vm.pick(left)
        if type(target) is List and symbol == "+":
            extend(vm, target, items_of(vm, right))
        elif type(target) is Dict:
            update(vm, target, right)
        elif isinstance(target, Collection):
            result = _binary(vm, symbol, target, vm.pick(right))
            if not isinstance(result, Collection):
                return result
            vm.write(target, ITEMS, result.data[ITEMS])
        else:
            return binary(vm, symbol, target, right)
        return target

    return vm.cases(apply)


def get_item(vm: Machine, container: Value, index: Value) -> Value:
    if isinstance(container, Unknown):
        return container.item()
    return vm.cases(lambda: _get_item(vm, vm.pick(container), vm.pick(index)))


def _get_item(vm: Machine, container: Value, index: Value) -> Value:
    if isinstance(container, Unknown):
        return container.item()
    if type(container) is Instance and (method := special_method(container, "__getitem__")):
        return vm.apply(method, index)
    if type(container) is Dict:
        found = look_up(vm, container, index)
        if container.default is not None:
            found = vm.or_else(found, lambda: _insert_default(vm, container, index))
        return vm.expect(found, f"[{index!r}]" if is_key(index) else "a key")
    if isinstance(index, Unknown):
        return index.another()
    items = container if isinstance(container, (str, bytes, range)) else items_of(vm, container)
    if isinstance(items, Unknown):
        return List(items) if type(container) is List and type(index) is slice else items.another()
    try:
        found = items[index]
    except (IndexError, TypeError, ValueError):
        return vm.expect(ABSENT, "an item")
    return List(found) if type(container) is List and type(index) is slice else found


def _insert_default(vm: Machine, mapping: Dict, key: Value) -> Value:
    value = vm.apply(mapping.default)
    put(vm, mapping, key, value)
    return value


def set_item(vm: Machine, container: Value, index: Value, value: Value) -> None:
    """Assign to a subscript; ABSENT deletes it."""

    def store() -> None:
        target = vm.pick(container)
        if type(target) is Dict:
            put(vm, target, vm.pick(index), value)
        elif type(target) is List:
            _set_list_item(vm, target, vm.pick(index), value)

    if not isinstance(container, Unknown):
        vm.cases(store)


def _set_list_item(vm: Machine, target: List, index: Value, value: Value) -> None:
    if value is not ABSENT and type(index) is slice and isinstance(value := items_of(vm, value), Unknown):
        index = value
    if isinstance(index, Unknown):
        forget(vm, target, index.another())
    elif not isinstance(items := items_of(vm, target), Unknown):
        changed = list(items)
        try:
            changed.__delitem__(index) if value is ABSENT else changed.__setitem__(index, value)
        except (IndexError, TypeError, ValueError):
            vm.opaque_operations += 1
        vm.write(target, ITEMS, concatenate((), tuple(changed)))
