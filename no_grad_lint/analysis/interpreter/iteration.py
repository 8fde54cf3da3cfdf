"""Models of the built-in functions that take iterables.

Those that are lazy in Python are lazy here, because the order of their side effects matters.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.containers import NotConcrete, compute, items_of, pure, to_python, too_large
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.operators import binary, negate, truth
from no_grad_lint.analysis.interpreter.subscripts import get_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    MAX_ITEMS,
    RESULT,
    Cells,
    Collection,
    FrozenSet,
    Generator,
    Instance,
    Invocation,
    Items,
    Jump,
    List,
    Set,
    Turn,
    Unknown,
    Value,
)

_MAX_COUNT = 16  # in an argument such as the `repeat` of `itertools.product`


def _lazy_iterator(vm: Machine, call: Invocation, source: Value, step: Callable[[Turn, Value], Value]) -> Generator:
    """Return a generator that calls `step(turn, item)` for each item of `source`. A step yields by calling `turn`."""
    return Generator(lambda turn: iterate(vm, source, partial(step, turn)), *call.values)


def _iter(vm: Machine, call: Invocation) -> Generator:
    return _lazy_iterator(vm, call, call.get(0), lambda turn, item: turn(item))


def _map(vm: Machine, call: Invocation) -> Value:
    if len(call.args) != 2:
        return escape(vm, Unknown("`map` over several iterables"), *call.values)
    function, source = call.args
    return _lazy_iterator(vm, call, source, lambda turn, item: turn(vm.apply(function, item)))


def _filter(vm: Machine, call: Invocation) -> Generator:
    predicate = call.get(0)

    def step(turn: Turn, item: Value) -> Value:
        verdict = item if predicate is None else vm.apply(predicate, item)
        return vm.branch(truth(vm, verdict), partial(turn, item), lambda: None)

    return _lazy_iterator(vm, call, call.get(1), step)


def _enumerate(vm: Machine, call: Invocation) -> Generator:
    counter = Cells({"next": call.get(1, "start", 0)})

    def step(turn: Turn, item: Value) -> Value:
        number = counter.data["next"]
        vm.write(counter, "next", binary(vm, "+", number, 1))
        return turn((number, item))

    return _lazy_iterator(vm, call, call.get(0, "iterable"), step)


def rearranging_model(function: Callable[..., Any], iterables: int | None = None, *, is_lazy: bool = False) -> Method:
    """Return the model of a function such as `zip`, which rearranges items without looking into them.

    `iterables` is how many of its first arguments are iterables, and None means all. `is_lazy` says that the real
    function reads them only on demand. The model reads them at once, so it then gives up on a generator or an object,
    whose side effects would come too early.
    """

    def run(vm: Machine, call: Invocation) -> Value:
        sources = [vm.current_alternative(arg) for arg in call.args[:iterables]]
        must_be_lazy = is_lazy and any(isinstance(source, (Generator, Instance)) for source in sources)
        if call.unknown_args is not None or must_be_lazy:
            return escape(vm, Unknown(f"`{function.__name__}` over items that are not evaluated"), *call.values)
        sequences = [items_of(vm, source) for source in sources]
        try:
            items = _rearrange(vm, function, sequences, call)
        except (NotConcrete, TypeError, ValueError):
            items = Unknown(f"the arguments of `{function.__name__}`", *sequences)
        if isinstance(items, tuple):
            BUDGET.charge(len(items))
        return Generator(lambda turn: iterate(vm, items, turn), items)

    return run


def _rearrange(vm: Machine, function: Callable[..., Any], sequences: list[Items], call: Invocation) -> Items:
    """Apply the real `function` to `sequences`, and to the call's other arguments if those are small counts."""
    unknowns = [sequence for sequence in sequences if isinstance(sequence, Unknown)]
    unknown_result = unknowns[0].derive(*sequences) if unknowns else None
    counts = [to_python(vm, arg) for arg in call.args[len(sequences) :]]
    named_counts = {name: to_python(vm, value) for name, value in call.keywords.items()}
    if unknown_result is not None:
        return unknown_result
    for count in (*counts, *named_counts.values()):
        if not (isinstance(count, int) and 0 <= count <= _MAX_COUNT):
            return too_large(*sequences)
    combined = function(*sequences, *counts, **named_counts)
    return tuple(itertools.islice(combined, MAX_ITEMS + 1))  # one past the limit shows that it is too long


def _find(vm: Machine, source: Value, test: Callable[[Value], Value]) -> Value:
    """Return the first item that passes `test`, or ABSENT. No later item is asked for."""
    match = Cells()

    def stop_at(item: Value) -> Jump:
        vm.write(match, RESULT, item)
        return Jump.BREAK

    iterate(vm, source, lambda item: vm.branch(test(item), partial(stop_at, item), lambda: None))
    return match.data.get(RESULT, ABSENT)


def _all(vm: Machine, call: Invocation) -> Value:
    first_false = _find(vm, call.get(0), partial(negate, vm))
    return vm.map_alternatives(first_false, lambda item: item is ABSENT)


def _any(vm: Machine, call: Invocation) -> Value:
    first_true = _find(vm, call.get(0), partial(truth, vm))
    return vm.map_alternatives(first_true, lambda item: item is not ABSENT)


def _next(vm: Machine, call: Invocation) -> Value:
    first = _find(vm, call.get(0), lambda item: True)
    first_or_default = vm.or_else(first, lambda: call.get(1))
    return vm.expect(first_or_default, "the next item", StopIteration)


def _constructor_model(collection_type: type[Collection]) -> Method:
    """Return the model of `list`, `set` or `frozenset`."""

    def run(vm: Machine, call: Invocation) -> Collection:
        source = vm.current_alternative(call.get(0, default=()))
        return collection_type(items_of(vm, source), call, made_from=source)

    return run


def _tuple(vm: Machine, call: Invocation) -> Value:
    items = items_of(vm, call.get(0, default=()))
    if isinstance(items, Unknown):
        return List(items, call)  # unlike an unknown, a list of unknown items is sure not to be None
    return items


def _len(vm: Machine, call: Invocation) -> Value:
    source = vm.current_alternative(call.get(0))
    if type(source) is Instance:
        return compute(vm, len, [source])
    items = items_of(vm, source)
    if isinstance(items, Unknown):
        return Unknown(items.reason, varies_by_run=items.varies_by_run, is_nonmutating=True)
    if isinstance(source, Set):  # its unknown items may be equal, so they cannot just be counted
        return compute(vm, len, [source])
    return len(items)


def _sorted(vm: Machine, call: Invocation) -> List:
    """Model `sorted`. It sorts indices, so that the result holds the very items and not copies."""
    source = call.get(0)
    items = items_of(vm, source)
    key = vm.current_alternative(call.get(None, "key", None))
    if isinstance(items, Unknown):
        if key is not None:
            items = escape(vm, items, items, key)
        return List(items, call, made_from=source)
    sort_keys = items
    if key is not None:
        sort_keys = tuple(vm.apply(key, item) for item in items)
    order = compute(vm, _argsort, (sort_keys, call.get(None, "reverse", False)))
    if isinstance(order, Unknown):
        return List(order.derive(items), call, made_from=source)
    assert isinstance(order, tuple)
    ordered = tuple(get_item(vm, items, index) for index in order)
    return List(ordered, call, made_from=source)


def _argsort(sort_keys: tuple[Any, ...], reverse: bool) -> tuple[int, ...]:
    return tuple(sorted(range(len(sort_keys)), key=sort_keys.__getitem__, reverse=reverse))


def _extremum_model(function: Callable[..., Any]) -> Method:
    """Return the model of `min` or `max`. A `key` is the program's own code, so then it goes through `sorted`."""

    def run(vm: Machine, call: Invocation) -> Value:
        if call.keywords.keys() != {"key"} or len(call.args) != 1:
            return pure(function)(vm, call)
        keywords = {**call.keywords, "reverse": function is max}
        ordered = _sorted(vm, call.with_args(call.args, keywords))
        return get_item(vm, ordered, 0)

    return run


def reduce(vm: Machine, call: Invocation) -> Value:
    """Model `functools.reduce`."""
    function = call.get(0)
    accumulator = Cells()
    if len(call.args) > 2:
        accumulator.data[RESULT] = call.args[2]

    def combine(item: Value, total: Value) -> Value:
        return item if total is ABSENT else vm.apply(function, total, item)

    def step(item: Value) -> None:
        total = vm.map_alternatives(accumulator.data.get(RESULT, ABSENT), partial(combine, item))
        vm.write(accumulator, RESULT, total)

    iterate(vm, call.get(1), step)
    return vm.expect(accumulator.data.get(RESULT, ABSENT), "an item", TypeError)


ITERATION: dict[str, Method] = {
    "all": _all,
    "any": _any,
    "enumerate": _enumerate,
    "filter": _filter,
    "frozenset": _constructor_model(FrozenSet),
    "iter": _iter,
    "len": _len,
    "list": _constructor_model(List),
    "map": _map,
    "max": _extremum_model(max),
    "min": _extremum_model(min),
    "next": _next,
    "reversed": rearranging_model(reversed),
    "set": _constructor_model(Set),
    "sorted": _sorted,
    "tuple": _tuple,
    "zip": rearranging_model(zip, is_lazy=True),
}
