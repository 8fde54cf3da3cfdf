"""Loops are unrolled where their items are known and few."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter.containers import items_of, run_generator, special_method
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import get_item
from no_grad_lint.analysis.interpreter.values import (
    ITEMS,
    OPEN,
    Action,
    Generator,
    Jump,
    List,
    Turn,
    Unknown,
    Value,
    View,
)
from no_grad_lint.analysis.interpreter.widening import any_number_of_turns
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import effects_of

MAX_TURNS = 1000  # of nested loops together
_MAX_WHILE_TURNS = 32
_MAX_PLAIN_TURNS = 16  # of a loop over numbers that spells no name


def iterate(vm: Machine, iterable: Value, turn: Turn, body: form.Block = ()) -> Value:
    """Call `turn` for each item. Gives the Jump that ended the loop, or None if it ran out."""

    def over(source: Value) -> Value:
        if method := special_method(source, "__iter__"):
            iterator = vm.apply(method)
            source = source if iterator is source else iterator
        if type(source) is Generator:
            return run_generator(vm, source, turn)
        if isinstance(source, Unknown):
            return any_number_of_turns(vm, source, lambda: turn(source.item()))
        if type(source) is View and source.kind != "keys" and OPEN not in source.mapping.data:
            return iterate(vm, source.mapping, partial(_take_entry, vm, source, turn))
        if type(source) is range and _crunches_numbers(vm, len(source[: MAX_TURNS + 1]), body):
            return over(Unknown("a loop that is too long to follow", is_tame=True))
        return vm.each(vm.cases(lambda: items_of(vm, source)), partial(through, source))

    def through(source: Value, items: Value) -> Value:
        if not isinstance(items, tuple):
            return over(items)
        if len(items) * vm.loop_turns > MAX_TURNS:
            return over(Unknown("a loop that is too long to follow", items, is_tame=True))
        outer, vm.loop_turns = vm.loop_turns, vm.loop_turns * (len(items) or 1)
        try:
            return _unroll(vm, source, items, turn)
        finally:
            vm.loop_turns = outer

    return vm.each(iterable, over)


def _crunches_numbers(vm: Machine, turns: int, body: form.Block) -> bool:
    """Whether a counting loop looks like a reference computation. A wrong guess costs only precision."""
    if turns < 2 or not body:
        return False
    effects = effects_of(body)
    if form.Format in effects.kinds or vm.library.is_of_interest(effects):
        return False
    computes = form.Subscript in effects.kinds and not effects.kinds.isdisjoint((form.Operation, form.Update))
    is_long = turns * vm.loop_turns > _MAX_PLAIN_TURNS
    if effects.strings or effects.stores:
        return is_long and computes
    return is_long or computes


def _take_entry(vm: Machine, view: View, turn: Turn, key: Value) -> Value:
    value = get_item(vm, view.mapping, key)
    return turn(value if view.kind == "values" else (key, value))


def _unroll(vm: Machine, source: Value, items: tuple[Value, ...], turn: Turn, index: int = 0) -> Value:
    """A list is read by index, so a turn may change what the later ones get."""
    contents = source.data[ITEMS] if type(source) is List else None
    while index < len(items):
        vm.tick()
        jump, index = turn(items[index]), index + 1
        if type(source) is List and source.data[ITEMS] is not contents:
            return vm.proceed(jump, partial(vm.each, source.data[ITEMS], partial(_go_on, vm, source, turn, index)))
        if jump is not None:
            return vm.proceed(jump, partial(_unroll, vm, source, items, turn, index))
    return None


def _go_on(vm: Machine, source: List, turn: Turn, index: int, items: Value) -> Value:
    if isinstance(items, tuple) and index < _MAX_WHILE_TURNS:
        return _unroll(vm, source, items, turn, index)
    if isinstance(items, tuple) and index >= len(items):
        return None
    return iterate(vm, Unknown("a list that changes in its own loop", items), turn)


def repeat_while(vm: Machine, test: Action, body: Action) -> Value:
    """As `iterate`. Within, CONTINUE stands for a test that has failed."""

    def turn() -> Value:
        return vm.branch(test(), body, lambda: Jump.CONTINUE)

    def unroll(turns_left: int) -> Value:
        for _ in range(turns_left):
            if (jump := turn()) is not None:
                return vm.proceed(jump, partial(unroll, 0))
        why = Unknown("a `while` loop that cannot be followed", is_tame=True)
        return any_number_of_turns(vm, why, lambda: vm.branch(test(), body, lambda: None))

    return vm.each(unroll(_MAX_WHILE_TURNS // vm.loop_turns), lambda jump: None if jump is Jump.CONTINUE else jump)
