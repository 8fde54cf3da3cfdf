"""The machine's state, and how it branches."""

# The state is the contents of all `Cells`, and `assumed`: the outcomes of the undecidable conditions on this path.
# To add a statement or a model, keep to these rules.
#
# - Change cells only through `write`, which logs the old value on a trail, so that it can be undone.
# - A value may be an `Either`. `map_alternatives` acts on its alternatives, and `branch` on a truth value. Both `fork`:
#   each arm runs and is undone, and every cell that they wrote is left with the join of their values.
# - `current_alternative` returns the one alternative that holds, by restarting the enclosing `split_cases` on both
#   sides of the condition. A `Native` runs within `split_cases`, unless its `may_need_cases` is false.
# - A statement returns None or a `Jump`, or an Either of those. `Machine.proceed` runs what follows where it is None.
# - `Raised` ends an arm, and the other arm goes on. `catch` resumes the arms that ended within it.
# - What you do not model, hand to `escape`: the default is unknown, never "no effect".

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import is_
from typing import Any, TypeVar, cast

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    CLOCK,
    SCALARS,
    Action,
    Cells,
    Condition,
    Dict,
    Either,
    Jump,
    Unknown,
    Value,
    alternatives,
    unknowns_behind,
)

MAX_ALTERNATIVES = 48
# Past these limits, `branch` treats a compound truth value such as `a and b` as one condition.
_MAX_EXACT_DEPTH = 4  # nested branches
_MAX_EXACT_SIZE = 4  # alternatives of the truth value

# The new value of each cell that was written. A cell is named by `id(cells.data)` and its key, as objects share data.
Writes = dict[tuple[int, Any], tuple[Cells, Value]]
Trail = list[tuple[Cells, Any, Value]]  # the undo log, with the key and the old value of each write
Answer = TypeVar("Answer")

# A trail, its length, the time, and the answers that `State.recall` has cached since.
_Checkpoint = tuple[Trail | None, int, int, dict[object, object]]
_NO_CHECKPOINT: _Checkpoint = (None, 0, 0, {})


class Raised(Exception):
    """An exception raised in the program. `exception` is ABSENT if every path that raised is recorded already."""

    def __init__(self, exception: Value = ABSENT) -> None:
        self.exception = exception


class LimitReached(Exception):
    """A limit cut the evaluation short. The message ends the sentence "It depends on ..."."""


class _Undecided(Exception):
    """A request from `current_alternative` that the enclosing `split_cases` fork on a condition."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


@dataclass(slots=True)
class Arm:
    """The record of a path that has been run and undone, from which it can be joined with another or replayed."""

    result: Value  # or the exception, for a path that raised
    writes: Writes
    assumed: dict[Condition, bool]


def join(condition: Condition, yes: Value, no: Value) -> Value:
    """Return a value that is `yes` where the condition is true and `no` elsewhere, as simple as it can be made."""
    if type(yes) is Either and yes.condition is condition:
        yes = yes.yes
    if type(no) is Either and no.condition is condition:
        no = no.no
    if yes is no or (type(yes) is type(no) and are_alike(yes, no)):
        return yes
    if isinstance(yes, Unknown) and isinstance(no, Unknown):
        merged = yes.merged(no)
        if merged is not None:
            return merged
    if type(yes) is Unknown and type(no) in (int, float):
        return yes.derive()
    if type(no) is Unknown and type(yes) in (int, float):
        return no.derive()
    either = Either(condition, yes, no)
    if either.size <= MAX_ALTERNATIVES:
        return either
    why = _too_many_alternatives(either)
    if any(type(alternative) is Jump for alternative in alternatives(either)):
        raise LimitReached(why.reason)  # an unknown cannot stand for control flow
    if either.may_be_absent:
        return Either(why, why.derive(), ABSENT)
    return why


def _too_many_alternatives(value: Value) -> Unknown:
    """Return the unknown that replaces an Either which is too large to follow."""
    return Unknown(f"conditions that give more than {MAX_ALTERNATIVES} alternatives", value)


def are_alike(first: Value, second: Value) -> bool:
    """Tell whether two values are equal scalars of one type, or tuples of the very same items."""
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(is_, first, second))
    return isinstance(first, SCALARS) and bool(first == second)


class State:
    """The path that is being evaluated, with the means to fork it, to undo it and to join it with another."""

    def __init__(self) -> None:
        # A run, such as one test, is cut short if it has too many statements and calls, or does too much work in them.
        self.steps_left = 0
        self.run_ends_at = 0  # by `BUDGET.left`
        self.calls_entered = 0
        self.assumed: dict[Condition, bool] = {}  # never changed in place
        self.may_catch = False  # something may catch what is raised here, so it matters what might be
        self._forced_outcomes: dict[Condition, bool] = {}  # the outcomes that any passing run has: the others raise
        self._trail: Trail = []
        # Times, by `CLOCK`. Writes are logged only for cells created before the first: no other arm can reach the rest.
        self._log_before = 0
        self._shared_before = 0  # older cells outlive the arm that created them, through a handler or an import
        # The length of the trail when the innermost `catch` began, and the arms that have raised within it.
        self._catcher: tuple[int, list[Arm]] | None = None
        # `assumed` and the length of the trail, as the latest call to `may_raise` left them.
        self._last_may_raise: tuple[object, int] = (None, 0)
        self._checkpoint = _NO_CHECKPOINT
        self._depth = 0  # of nested arms
        self._may_split = True  # the innermost `split_cases` may fork once more

    def tick(self) -> None:
        """Count one step of the present run, and raise LimitReached if it has none left."""
        BUDGET.charge(1)
        self.steps_left -= 1
        if self.steps_left < 0 or BUDGET.left < self.run_ends_at:
            raise LimitReached("code that takes more steps than the limit")

    def write(self, cells: Cells, key: object, value: Value) -> None:
        """Set a cell in a way that can be undone. Writing ABSENT deletes the key."""
        data = cells.data
        if cells.created_at < self._log_before:
            if value is ABSENT and type(cells) is Dict and key in data:
                # Undoing this has to restore the order too: it removes the later keys, and puts them back after `key`.
                later_keys = list(data)[list(data).index(key) + 1 :]
                self._trail += [(cells, moved, data[moved]) for moved in (*reversed(later_keys), key)]
                self._trail += [(cells, moved, ABSENT) for moved in later_keys]
            else:
                self._trail.append((cells, key, data.get(key, ABSENT)))
        if value is ABSENT:
            data.pop(key, None)
        else:
            data[key] = value

    def _undo(self, trail_start: int, created_before: int) -> Writes:
        """Undo the writes from `trail_start` on, and return them. Cells newer than `created_before` are left alone."""
        trail = self._trail
        BUDGET.left -= 2 * (len(trail) - trail_start)
        writes: Writes = {}
        for cells, key, old_value in reversed(trail[trail_start:]):
            if cells.created_at < created_before:
                data = cells.data
                slot = (id(data), key)
                if slot not in writes:
                    writes[slot] = (cells, data.get(key, ABSENT))
                if old_value is ABSENT:
                    data.pop(key, None)
                else:
                    data[key] = old_value
        del trail[trail_start:]
        if len(writes) > 1:
            return dict(reversed(writes.items()))
        return writes

    def attempt(self, action: Action, assumed: dict[Condition, bool]) -> Arm | None:
        """Run one arm under the given assumptions and undo it. Return its record, or None if it raised."""
        BUDGET.left -= 4 + len(assumed) // 8
        trail_start = len(self._trail)
        outer_log_before = self._log_before
        outer_assumed = self.assumed
        self._log_before = began = next(CLOCK)
        self.assumed = assumed
        self._depth += 1
        try:
            result = action()
            assumed_at_end = self.assumed
        except Raised as raised:
            self._record_raise(raised)
            return None
        finally:
            shared_before = self._shared_before
            has_written = len(self._trail) > trail_start
            writes = self._undo(trail_start, max(began, shared_before)) if has_written else {}
            self._depth -= 1
            if outer_log_before < shared_before:  # `max` would cost a call
                outer_log_before = shared_before
            self._log_before = outer_log_before
            self.assumed = outer_assumed
        return Arm(result, writes, assumed_at_end)

    def _record_raise(self, raised: Raised) -> None:
        """Save the state in which the present path raised, for the innermost `catch` to resume."""
        if self._catcher is None or raised.exception is ABSENT:
            return
        trail_start, raising_arms = self._catcher
        self._shared_before = next(CLOCK)  # the handler can reach all that exists at this point
        BUDGET.left -= len(self._trail) - trail_start
        writes: Writes = {}
        for cells, key, _ in self._trail[trail_start:]:
            writes[id(cells.data), key] = (cells, cells.data.get(key, ABSENT))
        raising_arms.append(Arm(raised.exception, writes, self.assumed))

    def _replay(self, arm: Arm) -> Value:
        """Make an arm's writes and assumptions again, and return its result."""
        for (_, key), (cells, value) in arm.writes.items():
            self.write(cells, key, value)
        self.assumed = self.assumed | arm.assumed
        return arm.result

    def fork(self, condition: Condition, yes: Action, no: Action) -> Value:
        """Run both arms of a condition, and join their writes and their results. If one raises, the other goes on."""
        self.tick()
        yes_arm = self.attempt(yes, {**self.assumed, condition: True})
        no_arm = self.attempt(no, {**self.assumed, condition: False})
        if BUDGET.left < self.run_ends_at:  # joining nested forks on the way out is work too
            self.tick()
        if yes_arm is None or no_arm is None:
            survivor = yes_arm or no_arm
            if survivor is None:
                raise Raised
            if not self.may_catch:
                self._forced_outcomes[condition] = survivor is yes_arm
            return self._replay(survivor)
        for slot, (cells, _) in (yes_arm.writes | no_arm.writes).items():
            _, key = slot
            unwritten = (cells, cells.data.get(key, ABSENT))
            _, yes_value = yes_arm.writes.get(slot, unwritten)
            _, no_value = no_arm.writes.get(slot, unwritten)
            self.write(cells, key, join(condition, yes_value, no_value))
        return join(condition, yes_arm.result, no_arm.result)

    def catch(self, body: Action, after: Callable[[Value, Value], Value], *, may_catch: bool) -> Value:
        """Run `body`, then `after(result, ABSENT)` where it ends, and `after(None, exception)` wherever it raises.

        `may_catch` says whether `after` may swallow an exception, as an `except` does and a `finally` does not.
        """
        outer_catcher = self._catcher
        outer_log_before = self._log_before
        outer_may_catch = self.may_catch
        outer_assumed = self.assumed
        trail_start = len(self._trail)
        raising_arms: list[Arm] = []
        self._catcher = (trail_start, raising_arms)
        self._log_before = next(CLOCK)
        self.may_catch = may_catch or outer_may_catch
        try:
            result: Value = body()
        except Raised as raised:
            self._record_raise(raised)
            result = ABSENT
        finally:
            self._catcher = outer_catcher
            self.may_catch = outer_may_catch
            self._log_before = max(outer_log_before, self._shared_before)
        always_raises = result is ABSENT
        if not raising_arms:
            if always_raises:
                raise Raised
            return after(result, ABSENT)
        normal_arm = Arm(result, self._undo(trail_start, self._shared_before), self.assumed)
        self.assumed = outer_assumed

        def resume(index: int) -> Value:
            """Resume one arm where its assumptions hold, and the later arms elsewhere. The normal arm comes last."""
            if index == len(raising_arms):
                return after(self._replay(normal_arm), ABSENT)
            arm = raising_arms[index]
            is_taken = self.narrow(conjunction(arm.assumed))
            if always_raises and arm is raising_arms[-1]:
                is_taken = True
            return self.branch(
                is_taken,
                lambda: after(None, self._replay(arm)),
                partial(resume, index + 1),
                at_once=len(raising_arms) > 2,
            )

        return resume(0)

    def may_raise(self, why: Unknown, exception: Value = ABSENT) -> None:
        """Record that an operation which is not evaluated may raise `exception`, by default an unknown one.

        That matters only where something would catch it.
        """
        if not self.may_catch:
            return
        if exception is ABSENT and self._last_may_raise == (self.assumed, len(self._trail)):
            return  # the handler is resumed from this very state already
        fails = why.derive()
        raised = why.derive() if exception is ABSENT else exception
        self.attempt(partial(throw, raised), {**self.assumed, fails: True})
        if why.is_nonmutating and exception is not ABSENT:  # a run that passes does not raise it
            self._forced_outcomes[fails] = False
        self.assumed = {**self.assumed, fails: False}
        self._last_may_raise = (self.assumed, len(self._trail))

    def isolated(self, action: Action) -> Writes:
        """Run `action` on a path of its own and undo it. Return what it wrote, even if it raised."""
        saved = (self._depth, self._catcher, self._checkpoint)
        self._depth = -1  # so that it is 0 within the attempt
        self._catcher = None

        def run_until_it_raises() -> None:
            try:
                action()
            except Raised:
                return

        try:
            arm = self.attempt(run_until_it_raises, self.assumed)
        finally:
            self._depth, self._catcher, self._checkpoint = saved
        return arm.writes if arm else {}

    def checkpoint(self) -> None:
        """Mark the present state as the start of several isolated runs, so that they can share what they `recall`."""
        self._checkpoint = (self._trail, len(self._trail), next(CLOCK), {})

    def recall(self, owner: Cells, ask: Callable[[Any, Any], Answer]) -> Answer:
        """Return `ask(self, owner)`, which is cached for as long as nothing has changed since the checkpoint."""
        trail, trail_length, checkpoint_time, answers = self._checkpoint
        if trail is not self._trail or len(trail) != trail_length or owner.created_at > checkpoint_time:
            return ask(self, owner)
        key = (owner, ask, *self.assumed.items())
        if key in answers:
            return cast(Answer, answers[key])
        calls_before = self.calls_entered
        answer = ask(self, owner)
        if self.calls_entered == calls_before:  # otherwise it ran a property, which may know the running test
            answers[key] = answer
        return answer

    @contextmanager
    def without_undo(self) -> Iterator[Trail]:
        """Run a block outside all branches, so that it is never undone. Yield the log of its writes to older cells.

        This is for the first import of a module, which outlives the arm that asked for it.
        """
        saved = (self._trail, self.assumed, self._depth, self._catcher, self.may_catch)
        self._trail = []
        self.assumed = {}
        self._depth = 0
        self._catcher = None
        self.may_catch = False
        self._log_before = next(CLOCK)
        try:
            yield self._trail
        finally:
            self._trail, self.assumed, self._depth, self._catcher, self.may_catch = saved
            self._log_before = self._shared_before = next(CLOCK)

    def doubt(self) -> Unknown | None:
        """Return an unknown that may make this path impossible, or None if some real run can take it.

        A condition raises no doubt if it varies between runs, or if its other outcome would make the test fail.
        """
        for condition, outcome in self.assumed.items():
            if self._forced_outcomes.get(condition) is outcome:
                continue
            for why in unknowns_behind(condition):
                if not why.varies_by_run:
                    return why
        return None

    def narrow(self, value: Value) -> Value:
        """Return `value` without the alternatives that this path rules out."""
        while type(value) is Either:
            outcome = self.assumed.get(value.condition)
            if outcome is None:
                BUDGET.left -= 1
                yes = self.narrow(value.yes)
                no = self.narrow(value.no)
                if yes is value.yes and no is value.no:
                    return value
                return join(value.condition, yes, no)
            value = value.yes if outcome else value.no
        return value

    def map_alternatives(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Apply `action` to each alternative of `value`, on the path where that one holds, and join the results."""
        while type(value) is Either:
            outcome = self.assumed.get(value.condition)
            if outcome is None:
                retry = partial(self.map_alternatives, value, action)
                return self.fork(value.condition, retry, retry)
            value = value.yes if outcome else value.no
        return action(value)

    def branch(self, truth: Value, yes: Action, no: Action, *, at_once: bool = False) -> Value:
        """Run `yes` where `truth` is true and `no` where it is false, and return the join of their results.

        `truth` is a bool, an unknown or an Either of them. A small Either is taken apart, which may run an arm twice.
        `at_once` prevents that, at some cost in precision.
        """
        if type(truth) is Either and type(truth.yes) is bool and truth.no is (not truth.yes):
            # The common case: a single condition, or its negation.
            if truth.yes:
                if_true, if_false = yes, no
            else:
                if_true, if_false = no, yes
            outcome = self.assumed.get(truth.condition)
            if outcome is None:
                return self.fork(truth.condition, if_true, if_false)
            return if_true() if outcome else if_false()
        truth = self.narrow(truth)
        if type(truth) is bool:
            return yes() if truth else no()
        assert isinstance(truth, (Either, Unknown))
        outcome = self.assumed.get(truth)
        if outcome is not None:
            return yes() if outcome else no()
        is_exact = not at_once and self._depth < _MAX_EXACT_DEPTH
        max_size = _MAX_EXACT_SIZE if is_exact else 2
        if type(truth) is Either and truth.size <= max_size:
            return self.map_alternatives(truth, lambda alternative: self.branch(alternative, yes, no))
        return self.fork(truth, yes, no)

    def current_alternative(self, value: Value) -> Value:
        """Return the alternative of `value` that holds on this path. It must be called within `split_cases`.

        If the path does not decide it, the `split_cases` starts again on both sides of the condition. Once that has
        happened too often, the result is unknown.
        """
        while type(value) is Either:
            outcome = self.assumed.get(value.condition)
            if outcome is None:
                if self._may_split:
                    raise _Undecided(value.condition)
                return _too_many_alternatives(value)
            value = value.yes if outcome else value.no
        return value

    def split_cases(self, action: Action, splits_left: list[int] | None = None) -> Value:
        """Run `action`, starting it again on both sides of each undecided condition that it asks for.

        `splits_left` is for the recursion alone. It is a list of one number, so that all the restarts share it.
        """
        outer_may_split = self._may_split
        outer_log_before = self._log_before
        outer_assumed = self.assumed
        trail_start = len(self._trail)
        self._may_split = not splits_left or splits_left[0] > 0
        self._log_before = next(CLOCK)
        try:
            return action()
        except _Undecided as undecided:
            condition = undecided.condition
            self.assumed = outer_assumed
            self._undo(trail_start, self._log_before)
        finally:
            self._may_split = outer_may_split
            shared_before = self._shared_before
            if outer_log_before < shared_before:  # `max` would cost a call
                outer_log_before = shared_before
            self._log_before = outer_log_before
        if not splits_left:
            splits_left = [MAX_ALTERNATIVES]
        splits_left[0] -= 1
        retry = partial(self.split_cases, action, splits_left)
        return self.fork(condition, retry, retry)

    def common_answer(self, value: Value, describe: Callable[[Value], Answer]) -> Answer | None:
        """Return the answer that `describe` gives for every alternative of `value`, or None if they differ."""
        if type(value) is not Either:
            return describe(value)
        answers = {describe(alternative) for alternative in alternatives(self.narrow(value))}
        return answers.pop() if len(answers) == 1 else None


def throw(exception: Value) -> Value:
    """Raise an exception in the evaluated program. Unlike `Machine.throw`, this does not tell the library."""
    raise Raised(exception)


def conjunction(assumed: dict[Condition, bool]) -> Value:
    """Return a truth value that is true where all the conditions have the given outcomes."""
    BUDGET.left -= len(assumed)
    truth: Value = True
    for condition, outcome in reversed(assumed.items()):
        yes = truth if outcome else False
        no = False if outcome else truth
        truth = Either(condition, yes, no)
    return truth
