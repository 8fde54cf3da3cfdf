"""Runs loops. A loop is unrolled if its items are known and few; otherwise what it changes becomes unknown.

A *turn* is one iteration, and a `Turn` is the function that runs the loop's body on one item.
"""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter.containers import items_of, run_generator, special_method
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.subscripts import get_item
from no_grad_lint.analysis.interpreter.values import (
    ITEMS,
    OTHER_KEYS,
    Action,
    Generator,
    Jump,
    List,
    Turn,
    Unknown,
    Value,
    View,
)
from no_grad_lint.analysis.interpreter.widening import widen_loop
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import effects_of

MAX_TURNS = 1000  # the most turns that are unrolled, counting nested loops together
_MAX_WHILE_TURNS = 32  # the same for a `while`, and for a `for` that changes its own list
_MAX_NUMERIC_TURNS = 16  # a longer loop over a range may be taken to compute only expected outputs


def iterate(vm: Machine, iterable: Value, turn: Turn, body: form.Block = ()) -> Value:
    """Call `turn` for each item, and return the Jump that ended the loop, or None if the items ran out.

    `body` is that of the `for` statement, if there is one. It serves only to judge whether the loop is worth unrolling.
    """

    def loop_over(source: Value) -> Value:
        if method := special_method(source, "__iter__"):
            source = vm.apply(method)
        if type(source) is Generator:
            return run_generator(vm, source, turn)
        if isinstance(source, Unknown):
            return widen_loop(vm, source, lambda: turn(source.item()))
        if type(source) is View and source.kind != "keys" and OTHER_KEYS not in source.mapping.data:
            return iterate(vm, source.mapping, partial(_turn_with_entry, vm, source, turn))
        if type(source) is range and _is_reference_computation(vm, len(source[: MAX_TURNS + 1]), body):
            return loop_over(Unknown("a loop that is too long to follow", is_nonmutating=True))
        items = vm.split_cases(lambda: items_of(vm, source))
        return vm.map_alternatives(items, partial(loop_over_items, source))

    def loop_over_items(source: Value, items: Value) -> Value:
        if not isinstance(items, tuple):
            return loop_over(items)
        if len(items) * vm.loop_turns > MAX_TURNS:
            return loop_over(Unknown("a loop that is too long to follow", items, is_nonmutating=True))
        outer_turns = vm.loop_turns
        if items:
            vm.loop_turns = outer_turns * len(items)
        try:
            return _unroll(vm, source, items, turn)
        finally:
            vm.loop_turns = outer_turns

    return vm.map_alternatives(iterable, loop_over)


def _is_reference_computation(vm: Machine, turns: int, body: form.Block) -> bool:
    """Tell whether a loop over a range seems only to compute a test's expected outputs, and so need not be unrolled.

    A wrong guess makes values unknown, but never wrong.
    """
    if turns < 2 or not body:
        return False
    effects = effects_of(body)
    if form.Format in effects.kinds or vm.library.is_of_interest(effects):
        return False
    computes_on_items = form.Subscript in effects.kinds and not effects.kinds.isdisjoint((form.Operation, form.Update))
    is_long = turns * vm.loop_turns > _MAX_NUMERIC_TURNS
    if effects.strings or effects.stores:  # it may name inputs, or set up the test
        return is_long and computes_on_items
    return is_long or computes_on_items


def _turn_with_entry(vm: Machine, view: View, turn: Turn, key: Value) -> Value:
    """Call `turn` with a dict's value or item for a key. It is read only now, since an earlier turn may change it."""
    value = get_item(vm, view.mapping, key)
    if view.kind == "values":
        return turn(value)
    return turn((key, value))


def _unroll(vm: Machine, source: Value, items: tuple[Value, ...], turn: Turn, index: int = 0) -> Value:
    """Call `turn` for each item from `index` on. A list is read by index, so a turn may change what later ones get."""
    contents = source.data[ITEMS] if type(source) is List else None
    while index < len(items):
        vm.tick()
        jump = turn(items[index])
        index += 1
        if type(source) is List and source.data[ITEMS] is not contents:
            resume = partial(_resume_changed_list, vm, source, turn, index)
            return vm.proceed(jump, partial(vm.map_alternatives, source.data[ITEMS], resume))
        if jump is not None:
            return vm.proceed(jump, partial(_unroll, vm, source, items, turn, index))
    return None


def _resume_changed_list(vm: Machine, source: List, turn: Turn, index: int, items: Value) -> Value:
    """Go on from `index` with a loop whose list has changed to `items`.

    The list may grow for ever, so the loop is limited as a `while` is.
    """
    if isinstance(items, tuple):
        if index < _MAX_WHILE_TURNS:
            return _unroll(vm, source, items, turn, index)
        if index >= len(items):
            return None
    return iterate(vm, Unknown("a list that changes in its own loop", items), turn)


def repeat_while(vm: Machine, test: Action, body: Action) -> Value:
    """Run `body` while `test` holds, and return the Jump that ended the loop, or None if the test failed.

    `body` never returns CONTINUE, so within this function that Jump stands for a test that has failed.
    """

    def unroll(turns_left: int) -> Value:
        for _ in range(turns_left):
            jump = vm.branch(test(), body, lambda: Jump.CONTINUE)
            if jump is not None:
                # If the loop ends only on some paths, the others are not unrolled any further.
                return vm.proceed(jump, partial(unroll, 0))
        why = Unknown("a `while` loop that cannot be followed", is_nonmutating=True)
        return widen_loop(vm, why, lambda: vm.branch(test(), body, lambda: None))

    return vm.map_alternatives(unroll(_MAX_WHILE_TURNS // vm.loop_turns), ignore_continue)


def ignore_continue(jump: Value) -> Value:
    """Return the Jump, or None in place of CONTINUE, which has no effect outside its loop."""
    return None if jump is Jump.CONTINUE else jump
