"""Evaluates a loop whose number of iterations is not known.

A *turn* is one iteration. Each *round* tries a turn and makes unknown, or *widens*, whatever that turn changed. Rounds
go on until a further turn would change nothing.
"""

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


def widen_loop(vm: Machine, why: Unknown, turn: Action) -> Value:
    """Widen the state until it covers zero or more runs of `turn`. Return the Jump that may end the loop, or None."""
    loop_began = next(CLOCK)

    def run_round(rounds_left: int) -> Value:
        if not rounds_left:
            raise LimitReached("a loop whose effects do not settle")
        turn_happens = why.derive()
        arm = vm.attempt(turn, {**vm.assumed, turn_happens: True})
        if arm is None:
            return None
        needs_another_round = False
        vm.steps_left -= len(arm.writes)
        for (_, key), (cells, new) in arm.writes.items():
            old = vm.narrow(cells.data.get(key, ABSENT))
            if old is ABSENT or key is RESULT:
                # A turn cannot depend on a variable that it is the first to set, nor on the return value.
                may_affect_next_turn = type(cells) is not Scope and key is not RESULT
                vm.write(cells, key, join(turn_happens, new, old))
            elif old is new or are_alike(old, new):
                continue
            else:
                wide, is_wider = _widen(why, without(old, ABSENT), without(new, ABSENT), loop_began)
                old_may_be_absent = may_be_absent(old)
                new_may_be_absent = may_be_absent(new)
                may_affect_next_turn = is_wider or (new_may_be_absent and not old_may_be_absent)
                if old_may_be_absent or new_may_be_absent:
                    vm.write(cells, key, join(Unknown(wide.reason), wide, ABSENT))
                else:
                    vm.write(cells, key, wide)
            if may_affect_next_turn and not isinstance(key, Unknown):  # no turn can name an unknown key
                needs_another_round = True
        jump = join(turn_happens, arm.result, None)
        if needs_another_round:
            return vm.proceed(jump, partial(run_round, rounds_left - 1))
        return jump

    return run_round(_MAX_ROUNDS)


def _widen(why: Unknown, old: Value, new: Value, loop_began: int) -> tuple[Unknown, bool]:
    """Return an unknown that covers both values, and whether it covers more than `old` did."""
    wide = None
    if isinstance(old, Unknown) and isinstance(new, Unknown):
        wide = old.merged(new)
    if wide is None:
        parts = (*alternatives(old), *alternatives(new))
        is_nonmutating = all(part.is_nonmutating for part in parts if isinstance(part, Unknown))
        wide = Unknown(f"a loop over {why.reason}", *parts, is_nonmutating=is_nonmutating)
    if type(wide) is not type(old) or not isinstance(old, Unknown):
        return wide, True
    if wide.is_nonmutating != old.is_nonmutating:
        return wide, True
    if wide.holds is old.holds:
        return wide, False
    # Objects that the loop creates do not count: every turn has new ones, so the rounds would never end.
    gained = set(wide.holds).difference(old.holds)
    return wide, any(isinstance(value, Cells) and value.created_at < loop_began for value in gained)
