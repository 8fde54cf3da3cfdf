"""Truth, comparison, arithmetic and subscripts."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.containers import (
    compute,
    concatenate,
    extend,
    from_python,
    is_key,
    items_of,
    look_up,
    put,
    special_method,
    too_large,
    update,
)
from no_grad_lint.analysis.interpreter.escape import escape, forget, use
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    MAX_ITEMS,
    OPEN,
    SCALARS,
    Bound,
    Class,
    Collection,
    Dict,
    Either,
    External,
    FrozenSet,
    Generator,
    Instance,
    List,
    Set,
    Unknown,
    Value,
    View,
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
    "@": operator.matmul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CHEAP = frozenset({"+", "-", "*", "<", "<=", ">", ">="})  # and they cannot fail on integers
_CONTAINERS = (tuple, Collection, Dict, View, range)
_WIDE_FIELD = re.compile(r"[:%][^a-zA-Z}]*(\d{4}|\*|\{)")


def truth(vm: Machine, value: Value) -> Value:
    """A bool, or an Either of them."""
    if type(value) is bool:
        return value
    if isinstance(value, Unknown):
        return Either(value, True, False)
    if type(value) is Either:
        return value if type(value.yes) is type(value.no) is bool else vm.each(value, partial(truth, vm))
    if isinstance(value, (Collection, Dict, View)):
        contents = vm.cases(lambda: items if isinstance(items := items_of(vm, value), Unknown) else bool(items))
        return truth(vm, contents)
    if method := special_method(value, "__bool__") or special_method(value, "__len__"):
        return truth(vm, vm.apply(method))
    if type(value) is Instance and not is_plain(value, "__bool__"):
        return truth(vm, Unknown("whether an object is true"))
    return bool(value) if isinstance(value, (*SCALARS, tuple, range)) else True


def is_plain(value: Value, method: str) -> bool:
    """Whether a value is sure to lack a special method."""
    return type(value) is not Instance or not any(OPEN in cls.data or method in cls.data for cls in value.cls.mro)


def negate(vm: Machine, value: Value) -> Value:
    if type(holds := truth(vm, value)) is Either:
        return Either(holds.condition, negate(vm, holds.yes), negate(vm, holds.no))
    return not holds


def any_of(vm: Machine, values: Iterable[Value]) -> Value:
    undecided = []
    for value in values:
        if (holds := vm.narrow(truth(vm, value))) is True:
            return True
        if holds is not False:
            undecided.append(holds)
    result: Value = False
    for holds in reversed(undecided):
        result = vm.branch(holds, lambda: True, partial(vm.narrow, result))
    return result


def identical(vm: Machine, left: Value, right: Value) -> Value:
    if type(left) is Either or type(right) is Either:
        return vm.cases(lambda: identical(vm, vm.pick(left), vm.pick(right)))
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _ask(vm, "is", left, right)
    if isinstance(left, tuple) and isinstance(right, tuple) and left is not right and len(left) == len(right):
        return Unknown("whether two tuples are one object")
    are_like = type(left) is type(right) or (isinstance(left, str) and isinstance(right, str))
    return left is right or (are_like and is_key(left) and left == right)


def equal(vm: Machine, left: Value, right: Value) -> Value:
    if isinstance(left, SCALARS) and isinstance(right, SCALARS):
        return left == right
    if type(left) is Either or type(right) is Either:
        return vm.cases(lambda: equal(vm, vm.pick(left), vm.pick(right)))
    if not (is_plain(left, "__eq__") and is_plain(right, "__eq__")) or type(left) is type(right) is Bound:
        return use(vm, Unknown("how two objects compare"), left, right)
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _ask(vm, "==", left, right)
    if (type(left) is range) != (type(right) is range):
        return False
    if isinstance(left, _CONTAINERS) and isinstance(right, _CONTAINERS):
        return vm.cases(lambda: compute(vm, operator.eq, (_as_set(vm, left), _as_set(vm, right))))
    return left is right


def _ask(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    unknown, other = (left, right) if isinstance(left, Unknown) else (right, left)
    assert isinstance(unknown, Unknown)
    if other is unknown:
        return True
    if other is None and not unknown.may_be_none:
        return False
    if is_key(other) or isinstance(other, Unknown):
        return vm.question((symbol, unknown, other), unknown, other)
    return unknown.another()


def contains(vm: Machine, container: Value, item: Value) -> Value:
    def decide() -> Value:
        holder = vm.pick(container)
        holder = holder.mapping if type(holder) is View and holder.kind == "keys" else holder
        if type(holder) is Dict:
            if isinstance(why := vm.pick(holder.data.get(OPEN)), Unknown) and is_key(key := vm.pick(item)):
                return vm.question((why, key), why)
            return vm.each(look_up(vm, holder, vm.pick(item)), lambda found: found is not ABSENT)
        if isinstance(holder, str):
            return compute(vm, operator.contains, (holder, item))
        if method := special_method(holder, "__contains__"):
            return truth(vm, vm.apply(method, item))
        if isinstance(holder, Unknown) and is_key(item):
            return vm.question(("in", holder, item), holder)
        items = use(vm, Unknown("a search"), holder) if type(holder) is Generator else items_of(vm, holder)
        if type(holder) is Generator:
            forget(vm, holder, Unknown("a generator that has been partly used", holder))
        return items.another(item) if isinstance(items, Unknown) else any_of(vm, (equal(vm, item, x) for x in items))

    return vm.cases(decide)


def binary(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    if type(left) is type(right) is int and symbol in _CHEAP:
        return from_python(_FUNCTIONS[symbol](left, right))
    if isinstance(left, Unknown) and type(right) is not Instance:
        return left.operate(symbol, right)
    return vm.cases(lambda: _binary(vm, symbol, _as_set(vm, vm.pick(left)), _as_set(vm, vm.pick(right)), left))


def _as_set(vm: Machine, value: Value) -> Value:
    return Set(items_of(vm, value)) if type(value) is View and value.kind != "values" else value


def _binary(vm: Machine, symbol: str, left: Value, right: Value, original: Value = None) -> Value:
    if Instance in (type(left), type(right)):
        return use(vm, Unknown(f"`{symbol}` on an object"), left, right)
    if symbol == "*" and type(left) is int and not isinstance(right, (int, float, complex)):
        left, right = right, left
    if symbol in ("+", "*") and isinstance(left, (tuple, List)):
        return _join_sequences(vm, symbol, left, right)
    if isinstance(left, Set) and symbol in ("|", "&", "-", "^"):
        right = Set(items_of(vm, right)) if type(original) is View else right  # a view takes any iterable
        result = compute(vm, _FUNCTIONS[symbol], (left, right))
        return type(left)(result) if isinstance(result, Unknown) else result
    if isinstance(left, Unknown):
        return left.operate(symbol, right)
    if isinstance(right, Unknown):
        return right.operate(symbol, left)
    if symbol == "|" and type(left) is Dict:
        update(vm, merged := Dict(), left)
        update(vm, merged, right)
        return merged
    return too_large() if _would_explode(symbol, left, right) else compute(vm, _FUNCTIONS[symbol], (left, right))


def _join_sequences(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(right, Unknown) and not right.may_be_none:
        return right.operate(symbol, left)  # a library's object takes the list for its operand
    items = items_of(vm, left)
    if symbol == "+":
        items = concatenate(items, items_of(vm, right))
    elif isinstance(items, tuple) and isinstance(right, int) and max(len(items), 1) * abs(right) <= MAX_ITEMS:
        items *= right
    else:
        items = right.another(items) if isinstance(right, Unknown) else too_large(items)
    return List(items) if type(left) is List else items


def _would_explode(symbol: str, left: Value, right: Value) -> bool:
    if symbol in ("**", "<<"):
        return isinstance(left, int) and isinstance(right, int) and right > 256
    if symbol == "*":
        return not isinstance(left, (int, float, complex)) and isinstance(right, int) and right > MAX_ITEMS
    return symbol == "%" and isinstance(left, (str, bytes)) and pads_widely(left)


def pads_widely(template: object) -> bool:
    """Whether a format string might ask for a huge field."""
    return bool(_WIDE_FIELD.search(str(template)))


def in_place(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    """As `+=` and its kin: containers change, other values are replaced."""

    def apply(target: Value) -> Value:
        if type(target) is List and symbol == "+":
            vm.cases(lambda: extend(vm, target, items_of(vm, right)))
        elif type(target) is Dict:
            vm.cases(lambda: update(vm, target, right))
        elif isinstance(target, Collection) and type(target) is not FrozenSet:
            changed = partial(vm.write, target, ITEMS)
            vm.each(
                binary(vm, symbol, target, right), lambda x: changed(x.data[ITEMS] if isinstance(x, Collection) else x)
            )
        else:
            if isinstance(target, Unknown) and target.holds and not isinstance(right, (int, float)):
                escape(vm, target, target, right)
            return binary(vm, symbol, target, right)
        return target

    return vm.each(left, apply)


def get_item(vm: Machine, container: Value, index: Value) -> Value:
    if type(container) is Either or type(index) is Either:
        return vm.cases(lambda: get_item(vm, vm.pick(container), vm.pick(index)))
    if isinstance(container, Unknown):
        return container.item()
    if type(container) is Dict:
        found = look_up(vm, container, index)
        if container.default is not None:
            found = vm.or_else(found, lambda: _insert_default(vm, container, index))
        return vm.expect(found, f"[{index!r}]" if is_key(index) else "a key", KeyError)
    if type(container) is List:
        found = vm.each(container.data[ITEMS], lambda items: get_item(vm, items, index))
        return List(found) if type(index) is slice else found
    if isinstance(container, (tuple, str, bytes, range)):
        if not isinstance(index, (int, slice)):
            return (index if isinstance(index, Unknown) else Unknown("an index")).another(container)
        try:
            return container[index]
        except (IndexError, ValueError):
            return vm.expect(ABSENT, "an item", IndexError)
    if method := special_method(container, "__getitem__"):
        return vm.apply(method, index)
    if type(container) is Class and not any(
        ITEMS in cls.data or "__class_getitem__" in cls.data for cls in container.mro
    ):
        return container  # a generic one
    return use(vm, Unknown("an item of an object"), container, index)


def _insert_default(vm: Machine, mapping: Dict, key: Value) -> Value:
    put(vm, mapping, key, value := vm.apply(mapping.default))
    return value


def set_item(vm: Machine, container: Value, index: Value, value: Value) -> None:
    """Assign to a subscript; ABSENT deletes it."""
    if type(container) is Either or type(index) is Either:
        vm.cases(lambda: set_item(vm, vm.pick(container), vm.pick(index), value))
    elif type(container) is Dict:
        if value is ABSENT and vm.is_handling:
            get_item(vm, container, index)
        put(vm, container, index, value)
    elif type(container) is List:
        vm.cases(lambda: _set_list_item(vm, container, index, value))
    elif method := special_method(container, "__delitem__" if value is ABSENT else "__setitem__"):
        vm.apply(method, *((index,) if value is ABSENT else (index, value)))
    elif not (isinstance(container, Unknown) and not container.may_be_none):  # such a one copies what it is given
        why = container if type(container) is External else Unknown("a store into something that is not evaluated")
        if isinstance(container, Unknown):
            container.keep(value)
        escape(vm, why, container, value)


def _set_list_item(vm: Machine, target: List, index: Value, value: Value) -> None:
    items = items_of(vm, target)
    if value is not ABSENT and type(index) is slice and isinstance(value := items_of(vm, value), Unknown):
        index = value
    if isinstance(items, Unknown) or not isinstance(index, (int, slice)):
        why = next((each for each in (items, index) if isinstance(each, Unknown)), Unknown("an index"))
        forget(vm, target, why.another(value))
        return
    changed: Any = list(items)
    try:
        changed.__delitem__(index) if value is ABSENT else changed.__setitem__(index, value)
    except (IndexError, ValueError):
        vm.expect(ABSENT, "an item", IndexError)
    vm.write(target, ITEMS, concatenate((), tuple(changed)))
