"""Loops whose turns are not known: what a turn changes becomes unknown, until a further turn changes nothing."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.state import LimitReached, are_alike, join
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    CLOCK,
    RESULT,
    Action,
    Cells,
    Scope,
    Unknown,
    Value,
    alternatives,
    may_be_absent,
    without,
)

_MAX_ROUNDS = 8


def any_number_of_turns(vm: Machine, why: Unknown, turn: Action) -> Value:
    """Gives the Jump that may end the loop, or None."""
    began = next(CLOCK)

    def take(rounds_left: int) -> Value:
        if not rounds_left:
            raise LimitReached("a loop whose effects do not settle")
        happens = why.another()
        if (arm := vm.attempt(turn, {**vm.assumed, happens: True})) is None:
            return None
        has_changed = False
        vm.steps_left -= len(arm.writes)
        for (_, key), (cells, new) in arm.writes.items():
            old = vm.narrow(cells.data.get(key, ABSENT))
            if old is ABSENT or key is RESULT:
                # A turn cannot depend on a variable that it is the first to set, nor on a key that it cannot name.
                has_changed |= not (type(cells) is Scope or isinstance(key, Unknown) or key is RESULT)
                vm.write(cells, key, join(happens, new, old))
            elif old is not new and not are_alike(old, new):
                wide, is_wider = _widen(why, without(old, ABSENT), without(new, ABSENT), began)
                has_changed |= (is_wider or may_be_absent(new) > may_be_absent(old)) and not isinstance(key, Unknown)
                is_partial = may_be_absent(old) or may_be_absent(new)
                vm.write(cells, key, join(Unknown(wide.reason), wide, ABSENT) if is_partial else wide)
        jump = join(happens, arm.result, None)
        return vm.proceed(jump, partial(take, rounds_left - 1)) if has_changed else jump

    return take(_MAX_ROUNDS)


def _widen(why: Unknown, old: Value, new: Value, began: int) -> tuple[Unknown, bool]:
    """An unknown that stands for both, and whether `old` did not already."""
    wide = old.merged(new) if isinstance(old, Unknown) and isinstance(new, Unknown) else None
    if wide is None:
        parts = (*alternatives(old), *alternatives(new))
        is_tame = all(each.is_tame for each in parts if isinstance(each, Unknown))
        wide = Unknown(f"a loop over {why.reason}", *parts, is_tame=is_tame)
    if type(wide) is not type(old) or not isinstance(old, Unknown):
        return wide, True
    gained = () if wide.holds is old.holds else set(wide.holds).difference(old.holds)
    return wide, wide.is_tame != old.is_tame or any(isinstance(each, Cells) and each.born < began for each in gained)
