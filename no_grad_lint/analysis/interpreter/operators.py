"""Applies Python's operators to the interpreter's values: truth, comparison and arithmetic."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.containers import (
    compute,
    concatenate,
    extend,
    from_python,
    is_concrete_key,
    items_of,
    look_up,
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
    OTHER_KEYS,
    SCALARS,
    Bound,
    Collection,
    Dict,
    Either,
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
_SAFE_ON_INTEGERS = frozenset({"+", "-", "*", "<", "<=", ">", ">="})  # they are cheap, and cannot fail
_CONTAINERS = (tuple, Collection, Dict, View, range)
_MAX_EXPONENT = 256
_WIDE_FIELD = re.compile(r"[:%][^a-zA-Z}]*(\d{4}|\*|\{)")  # a width of four digits, or one that an argument gives


def truth(vm: Machine, value: Value) -> Value:
    """Return the truth of a value, as a bool or an Either of them."""
    if type(value) is bool:
        return value
    if isinstance(value, Unknown):
        return Either(value, True, False)
    if type(value) is Either:
        if type(value.yes) is bool and type(value.no) is bool:
            return value
        return vm.map_alternatives(value, partial(truth, vm))
    if isinstance(value, (Collection, Dict, View)):
        return truth(vm, vm.split_cases(partial(_has_items, vm, value)))
    if method := special_method(value, "__bool__") or special_method(value, "__len__"):
        return truth(vm, vm.apply(method))
    if type(value) is Instance and not surely_lacks(value, "__bool__"):
        return truth(vm, Unknown("whether an object is true"))
    if isinstance(value, (*SCALARS, tuple, range)):
        return bool(value)
    return True


def _has_items(vm: Machine, container: Value) -> bool | Unknown:
    items = items_of(vm, container)
    return items if isinstance(items, Unknown) else bool(items)


def surely_lacks(value: Value, name: str) -> bool:
    """Tell whether no class of the program's can give `value` the special attribute `name`, such as `__eq__`.

    That holds for all but instances: a list lacks `__eq__` in this sense, as it has only Python's own.
    """
    if type(value) is not Instance:
        return True
    return not any(OTHER_KEYS in cls.data or name in cls.data for cls in value.cls.mro)


def negate(vm: Machine, value: Value) -> Value:
    """Evaluate `not value`, to a bool or an Either of them."""
    is_true = truth(vm, value)
    if type(is_true) is Either:
        return Either(is_true.condition, negate(vm, is_true.yes), negate(vm, is_true.no))
    return not is_true


def any_of(vm: Machine, values: Iterable[Value]) -> Value:
    """Tell whether any value is true, as a bool or an Either of them. Stop at the first that is sure to be."""
    undecided = []
    for value in values:
        BUDGET.left -= 1
        is_true = vm.narrow(truth(vm, value))
        if is_true is True:
            return True
        if is_true is not False:
            undecided.append(is_true)
    result: Value = False
    for is_true in reversed(undecided):
        result = vm.branch(is_true, lambda: True, partial(vm.narrow, result))
    return result


def identical(vm: Machine, left: Value, right: Value) -> Value:
    """Evaluate `left is right`. Equal scalars of one type are taken to be one object."""
    if type(left) is Either or type(right) is Either:
        return vm.split_cases(lambda: identical(vm, vm.current_alternative(left), vm.current_alternative(right)))
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _compare_unknown(vm, "is", left, right)
    if left is right:
        return True
    if isinstance(left, tuple) and isinstance(right, tuple) and len(left) == len(right):
        return Unknown("whether two tuples are one object")
    have_same_type = type(left) is type(right) or (isinstance(left, str) and isinstance(right, str))
    return have_same_type and is_concrete_key(left) and left == right


def equal(vm: Machine, left: Value, right: Value) -> Value:
    """Evaluate `left == right`."""
    if isinstance(left, SCALARS) and isinstance(right, SCALARS):
        return left == right
    if type(left) is Either or type(right) is Either:
        return vm.split_cases(lambda: equal(vm, vm.current_alternative(left), vm.current_alternative(right)))
    may_override_eq = not surely_lacks(left, "__eq__") or not surely_lacks(right, "__eq__")
    if may_override_eq or (type(left) is Bound and type(right) is Bound):
        return use(vm, Unknown("how two objects compare"), left, right)
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return _compare_unknown(vm, "==", left, right)
    if (type(left) is range) != (type(right) is range):
        return False
    if isinstance(left, _CONTAINERS) and isinstance(right, _CONTAINERS):
        return vm.split_cases(lambda: compute(vm, operator.eq, (_view_to_set(vm, left), _view_to_set(vm, right))))
    return left is right


def _compare_unknown(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    """Evaluate `is` or `==` where one side is unknown.

    If the other side is immutable or unknown too, the same comparison always gives the same unknown.
    """
    if not isinstance(left, Unknown):
        left, right = right, left
    assert isinstance(left, Unknown)
    if right is left:
        return True
    if right is None and not left.may_be_none:
        return False
    if is_concrete_key(right) or isinstance(right, Unknown):
        return vm.memoized_unknown((symbol, left, right), left, right)
    return left.derive()


def contains(vm: Machine, container: Value, item: Value) -> Value:
    """Evaluate `item in container`."""
    return vm.split_cases(partial(_contains, vm, container, item))


def _contains(vm: Machine, container: Value, item: Value) -> Value:
    """Do the work of `contains`. It must be called within `split_cases`."""
    container = vm.current_alternative(container)
    if type(container) is View and container.kind == "keys":
        container = container.mapping
    if type(container) is Dict:
        unseen = vm.current_alternative(container.data.get(OTHER_KEYS))
        key = vm.current_alternative(item)
        if isinstance(unseen, Unknown) and is_concrete_key(key):
            return vm.memoized_unknown((unseen, key), unseen)  # the same question as in `unseen_entry`
        return vm.map_alternatives(look_up(vm, container, key), lambda value: value is not ABSENT)
    if isinstance(container, str):
        return compute(vm, operator.contains, (container, item))
    if method := special_method(container, "__contains__"):
        return truth(vm, vm.apply(method, item))
    if isinstance(container, Unknown) and is_concrete_key(item):
        return vm.memoized_unknown(("in", container, item), container)
    if type(container) is Generator:
        searched = use(vm, Unknown("a search"), container)
        forget(vm, container, Unknown("a generator that has been partly used", container))
        return searched.derive(item)
    members = items_of(vm, container)
    if isinstance(members, Unknown):
        return members.derive(item)
    return any_of(vm, (equal(vm, item, member) for member in members))


def _view_to_set(vm: Machine, value: Value) -> Value:
    """Return a dict's keys or items as the set that they act as, and any other value as it is."""
    if type(value) is View and value.kind != "values":
        return Set(items_of(vm, value))
    return value


def binary(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    """Evaluate an arithmetic, bitwise or ordering operator."""
    if type(left) is int and type(right) is int and symbol in _SAFE_ON_INTEGERS:
        return from_python(_FUNCTIONS[symbol](left, right))
    if isinstance(left, Unknown) and type(right) is not Instance:
        return left.operate(symbol, right)
    return vm.split_cases(partial(_binary, vm, symbol, left, right))


def _binary(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    """Evaluate the cases that `binary` has no shortcut for. It must be called within `split_cases`."""
    left_is_view = type(left) is View
    left = _view_to_set(vm, vm.current_alternative(left))
    right = _view_to_set(vm, vm.current_alternative(right))
    if type(left) is Instance or type(right) is Instance:
        return use(vm, Unknown(f"`{symbol}` on an object"), left, right)
    if symbol == "*" and type(left) is int and not isinstance(right, (int, float, complex)):
        left, right = right, left
    if symbol in ("+", "*") and isinstance(left, (tuple, List)):
        return _concatenate_or_repeat(vm, symbol, left, right)
    if isinstance(left, Set) and symbol in ("|", "&", "-", "^"):
        if left_is_view:  # unlike a set, a view takes any iterable
            right = Set(items_of(vm, right))
        result = compute(vm, _FUNCTIONS[symbol], (left, right))
        if isinstance(result, Unknown):
            return type(left)(result)  # it is a set all the same
        return result
    if isinstance(left, Unknown):
        return left.operate(symbol, right)
    if isinstance(right, Unknown):
        return right.operate(symbol, left)
    if symbol == "|" and type(left) is Dict:
        merged = Dict()
        update(vm, merged, left)
        update(vm, merged, right)
        return merged
    if _may_be_huge(symbol, left, right):
        return too_large()
    return compute(vm, _FUNCTIONS[symbol], (left, right))


def _concatenate_or_repeat(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    """Evaluate `+` or `*` with a tuple or a list on the left."""
    if isinstance(right, Unknown) and not right.may_be_none:
        return right.operate(symbol, left)  # a library's object, such as an array, takes the list for its operand
    items = items_of(vm, left)
    if symbol == "+":
        items = concatenate(items, items_of(vm, right))
    elif isinstance(items, tuple) and isinstance(right, int) and max(len(items), 1) * abs(right) <= MAX_ITEMS:
        items *= right
    elif isinstance(right, Unknown):
        items = right.derive(items)
    else:
        items = too_large(items)
    return List(items) if type(left) is List else items


def _may_be_huge(symbol: str, left: Value, right: Value) -> bool:
    """Tell whether an operation's result may be so large that it must not be computed."""
    if symbol in ("**", "<<"):
        return isinstance(left, int) and isinstance(right, int) and right > _MAX_EXPONENT
    if symbol == "*":
        return not isinstance(left, (int, float, complex)) and isinstance(right, int) and right > MAX_ITEMS
    return symbol == "%" and isinstance(left, (str, bytes)) and has_wide_field(left)


def has_wide_field(template: object) -> bool:
    """Tell whether a format string might ask for a huge field."""
    return bool(_WIDE_FIELD.search(str(template)))


def in_place(vm: Machine, symbol: str, left: Value, right: Value) -> Value:
    """Evaluate an augmented assignment such as `+=`, and return the value to assign.

    A mutable container is changed and returned. Any other value is replaced by a new one.
    """

    def apply(target: Value) -> Value:
        if type(target) is List and symbol == "+":
            vm.split_cases(lambda: extend(vm, target, items_of(vm, right)))
            return target
        if type(target) is Dict:
            vm.split_cases(lambda: update(vm, target, right))
            return target
        if isinstance(target, Collection) and type(target) is not FrozenSet:
            vm.map_alternatives(binary(vm, symbol, target, right), partial(_replace_contents, vm, target))
            return target
        if isinstance(target, Unknown) and target.holds and not isinstance(right, (int, float)):
            escape(vm, target, target, right)  # it may be one of the program's containers
        return binary(vm, symbol, target, right)

    return vm.map_alternatives(left, apply)


def _replace_contents(vm: Machine, target: Collection, source: Value) -> None:
    """Give `target` the items of `source`, which is a collection or an unknown."""
    items = source.data[ITEMS] if isinstance(source, Collection) else source
    vm.write(target, ITEMS, items)
