"""Loops are unrolled where their items are known and few. Otherwise one turn stands for any number."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import libcst as cst

from no_grad_lint.interpreter.containers import items_of
from no_grad_lint.interpreter.machine import Jump, Machine
from no_grad_lint.interpreter.operators import truth
from no_grad_lint.interpreter.state import Action, join
from no_grad_lint.interpreter.values import ABSENT, Either, Scope, Unknown, Value, alternatives

MAX_TURNS = 1000  # of nested loops together
_MAX_WHILE_TURNS = 32
_MAX_PLAIN_TURNS = 16  # of a loop over numbers that spells no name

_ARITHMETIC = frozenset({cst.BinaryOperation, cst.AugAssign})

Turn = Callable[[Value], Value]


def iterate(vm: Machine, iterable: Value, body: cst.CSTNode, scope: Scope, turn: Turn) -> Value:
    """Call `turn` for each item. Gives the Jump that ended the loop, or None if it ran out."""

    def run() -> Value:
        source = vm.pick(iterable)
        items = items_of(vm, source)
        if isinstance(items, Unknown):
            element = source.item if isinstance(source, Unknown) else items.another
            return _any_number_of_turns(vm, items, lambda: turn(element()))
        if len(items) * vm.loop_turns > MAX_TURNS or (
            type(source) is range and _crunches_numbers(vm, len(items), body, scope)
        ):
            why = Unknown("a loop that is too long to follow")
            return _any_number_of_turns(vm, why, lambda: turn(why.another()))
        outer = vm.loop_turns
        vm.loop_turns *= len(items) or 1
        try:
            return _unroll(vm, items, turn)
        finally:
            vm.loop_turns = outer

    return vm.cases(run)


def _crunches_numbers(vm: Machine, turns: int, body: cst.CSTNode, scope: Scope) -> bool:
    """Whether a counting loop looks like a reference computation, which is costly and tells nothing."""
    kinds = scope.piece.kinds_in(body)
    if turns < 2 or cst.FormattedString in kinds or vm.library.is_of_interest(scope.piece.text):
        return False
    computes = cst.Subscript in kinds and bool(kinds & _ARITHMETIC)
    if cst.SimpleString in kinds:
        return computes and cst.For in kinds
    return computes or turns * vm.loop_turns > _MAX_PLAIN_TURNS


def _unroll(vm: Machine, items: tuple[Value, ...], turn: Turn) -> Value:
    for index, item in enumerate(items):
        vm.tick()
        jump = _after_turn(vm, turn(item))
        if jump is not None:
            return vm.proceed(jump, partial(_unroll, vm, items[index + 1 :], turn))
    return None


def _after_turn(vm: Machine, jump: Value) -> Value:
    return vm.each(jump, lambda each: None if each is Jump.CONTINUE else each)


def repeat_while(vm: Machine, test: Action, body: Action) -> Value:
    why = Unknown("a `while` loop that cannot be followed")

    def turn() -> Value:
        return vm.branch(truth(vm, test()), body, lambda: None)

    for _ in range(_MAX_WHILE_TURNS // vm.loop_turns):
        holds = vm.narrow(truth(vm, test()))
        if holds is False:
            return None
        if holds is not True:
            break
        if (jump := _after_turn(vm, body())) is not None:
            return vm.proceed(jump, lambda: _any_number_of_turns(vm, why, turn))
    return _any_number_of_turns(vm, why, turn)


def _any_number_of_turns(vm: Machine, why: Unknown, turn: Action) -> Value:
    """Take a turn or none. What a turn changes becomes unknown, and a second turn then starts from that."""
    changed: list[bool] = []

    def widen(condition: object, new: Value, old: Value) -> Value:
        if old is not ABSENT and old is not None and not isinstance(old, Unknown) and new is not old:
            changed.append(True)
            if any(isinstance(each, (int, float, str, tuple)) and type(each) is not bool for each in alternatives(old)):
                return why.another()
        elif old is None and new is not None and not isinstance(new, (Jump, Either, Unknown)):
            changed.append(True)
        return join(condition, new, old)

    def once() -> Value:
        return vm.fork(object(), lambda: _after_turn(vm, turn()), lambda: None, widen)

    jump = once()
    return vm.proceed(jump, once) if changed else jump
