"""The built-in functions of iterables. Those that are lazy in Python are lazy here, as the order of effects matters."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.containers import NotConcrete, compute, items_of, pure, to_python, too_large
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.operators import binary, get_item, negate, truth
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
    Jump,
    List,
    Set,
    Turn,
    Unknown,
    Value,
)


def _lazily(vm: Machine, call: Invocation, source: Value, step: Callable[[Turn, Value], Value]) -> Generator:
    return Generator(lambda turn: iterate(vm, source, partial(step, turn)), *call.values)


def _map(vm: Machine, call: Invocation) -> Value:
    if len(call.args) == 2:
        return _lazily(vm, call, call.args[1], lambda turn, item: turn(vm.apply(call.args[0], item)))
    return escape(vm, Unknown("`map` over several iterables"), *call.values)


def _filter(vm: Machine, call: Invocation) -> Generator:
    def step(turn: Turn, item: Value) -> Value:
        holds = truth(vm, item if call.get(0) is None else vm.apply(call.get(0), item))
        return vm.branch(holds, partial(turn, item), lambda: None)

    return _lazily(vm, call, call.get(1), step)


def _enumerate(vm: Machine, call: Invocation) -> Generator:
    def step(turn: Turn, item: Value) -> Value:
        number = counter.data["next"]
        vm.write(counter, "next", binary(vm, "+", number, 1))
        return turn((number, item))

    counter = Cells({"next": call.get(1, "start", 0)})
    return _lazily(vm, call, call.get(0, "iterable"), step)


def combining(function: Callable[..., Any], iterables: int | None = None, *, is_lazy: bool = False) -> Method:
    """A function such as `zip`, which does not look into the items. Its first arguments are the iterables."""

    def run(vm: Machine, call: Invocation) -> Value:
        sources = [vm.pick(each) for each in call.args[:iterables]]
        if call.more_args is not None or (is_lazy and any(isinstance(x, (Generator, Instance)) for x in sources)):
            return escape(vm, Unknown(f"`{function.__name__}` over items that are not evaluated"), *call.values)
        sequences = [items_of(vm, each) for each in sources]
        items: Value = next((each.another(*sequences) for each in sequences if isinstance(each, Unknown)), None)
        try:
            sizes = [to_python(vm, each) for each in (*call.args[len(sources) :], *call.keywords.values())]
            if items is None and all(isinstance(size, int) and 0 <= size <= 16 for size in sizes):
                keywords = {name: to_python(vm, each) for name, each in call.keywords.items()}
                combined = function(*sequences, *sizes[: len(sizes) - len(keywords)], **keywords)
                items = tuple(itertools.islice(combined, MAX_ITEMS + 1))
        except (NotConcrete, TypeError, ValueError):
            items = Unknown(f"the arguments of `{function.__name__}`", *sequences)
        source = too_large(*sequences) if items is None else items
        return Generator(lambda turn: iterate(vm, source, turn), source)

    return run


def _first(vm: Machine, source: Value, test: Callable[[Value], Value]) -> Value:
    """The first item that passes, or ABSENT. No later one is asked for."""
    found = Cells()

    def keep(item: Value) -> Jump:
        vm.write(found, RESULT, item)
        return Jump.BREAK

    iterate(vm, source, lambda item: vm.branch(test(item), partial(keep, item), lambda: None))
    return found.data.get(RESULT, ABSENT)


def _next(vm: Machine, call: Invocation) -> Value:
    found = _first(vm, call.get(0), lambda item: True)
    return vm.expect(vm.or_else(found, lambda: call.get(1)), "the next item", StopIteration)


def _collection(kind: type[Collection]) -> Method:
    def run(vm: Machine, call: Invocation) -> Collection:
        source = vm.pick(call.get(0, default=()))
        return kind(items_of(vm, source), call, made_from=source)

    return run


def _tuple(vm: Machine, call: Invocation) -> Value:
    items = items_of(vm, call.get(0, default=()))
    return List(items, call) if isinstance(items, Unknown) else items  # at least it is not None


def _len(vm: Machine, call: Invocation) -> Value:
    if type(source := vm.pick(call.get(0))) is Instance:
        return compute(vm, len, [source])
    items = items_of(vm, source)
    if isinstance(items, Unknown):
        return Unknown(items.reason, is_free=items.is_free, is_tame=True)
    return compute(vm, len, [source]) if isinstance(source, Set) else len(items)  # unknown items may be equal


def _sorted(vm: Machine, call: Invocation) -> List:
    items, key = items_of(vm, call.get(0)), vm.pick(call.get(None, "key", None))
    if isinstance(items, Unknown):
        return List(items if key is None else escape(vm, items, items, key), call, made_from=call.get(0))
    ranks = items if key is None else tuple(vm.apply(key, item) for item in items)
    order = compute(vm, _order_of, (ranks, call.get(None, "reverse", False)))
    ordered = tuple(get_item(vm, items, index) for index in order) if isinstance(order, tuple) else None
    return List(ordered or (order.another(items) if isinstance(order, Unknown) else ()), call, made_from=call.get(0))


def _extreme(function: Callable[..., Any]) -> Method:
    def run(vm: Machine, call: Invocation) -> Value:
        if call.keywords.keys() != {"key"} or len(call.args) != 1:
            return pure(function)(vm, call)
        return get_item(vm, _sorted(vm, call.with_args(call.args, {**call.keywords, "reverse": function is max})), 0)

    return run


def reduce(vm: Machine, call: Invocation) -> Value:
    def step(item: Value) -> None:
        combine = partial(vm.each, total.data.get(RESULT, ABSENT))
        vm.write(total, RESULT, combine(lambda old: item if old is ABSENT else vm.apply(call.get(0), old, item)))

    total = Cells({RESULT: call.args[2]} if call.args[2:] else {})
    iterate(vm, call.get(1), step)
    return vm.expect(total.data.get(RESULT, ABSENT), "an item", TypeError)


def _order_of(ranks: tuple[Any, ...], reverse: bool) -> tuple[int, ...]:
    return tuple(sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse))


ITERATION: dict[str, Method] = {
    "all": lambda vm, call: vm.each(_first(vm, call.get(0), partial(negate, vm)), lambda found: found is ABSENT),
    "any": lambda vm, call: vm.each(_first(vm, call.get(0), partial(truth, vm)), lambda found: found is not ABSENT),
    "enumerate": _enumerate,
    "filter": _filter,
    "frozenset": _collection(FrozenSet),
    "iter": lambda vm, call: _lazily(vm, call, call.get(0), lambda turn, item: turn(item)),
    "len": _len,
    "list": _collection(List),
    "map": _map,
    "max": _extreme(max),
    "min": _extreme(min),
    "next": _next,
    "reversed": combining(reversed),
    "set": _collection(Set),
    "sorted": _sorted,
    "tuple": _tuple,
    "zip": combining(zip, is_lazy=True),
}
