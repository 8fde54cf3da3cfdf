"""The machine's state, and how it branches."""

# The state is the contents of all `Cells`, and `assumed`: the undecidable conditions decided on the way here.
# To add a statement or a model, keep to these rules.
#
# - Change cells only through `write`, which logs the old value on a trail, so that it can be undone.
# - A value may be an `Either`. `each` acts on its alternatives, and `branch` on a truth value. Both `fork`: each arm
#   runs and is undone, and every cell that they wrote is left with the join of their values.
# - `pick` gives the one alternative that holds, by restarting the enclosing `cases` on both sides of the condition.
#   Every `Native` runs within `cases`.
# - A statement gives None or a `Jump`, or an Either of those. `Machine.proceed` runs what follows where it is None.
# - `Raised` ends an arm, and the other arm goes on. `catch` resumes the arms that ended within it.
# - What you do not model, hand to `escape`: the default is unknown, never "no effect".

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import is_
from typing import Any, TypeVar, cast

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
MAX_EXACT_DEPTH = 4  # of nested branches, past which `a and b` counts as one condition

Writes = dict[tuple[int, Any], tuple[Cells, Value]]  # by the identity of the data, and the key
Trail = list[tuple[Cells, Any, Value]]
Answer = TypeVar("Answer")
_NO_CHECKPOINT: Any = None, 0, 0, {}


class Raised(Exception):
    """The evaluated code raises. `exception` is ABSENT once the arm's end has been noted."""

    def __init__(self, exception: Value = ABSENT) -> None:
        self.exception = exception


class LimitReached(Exception):
    """The evaluation was cut short. The message ends the sentence "It depends on ..."."""


class _Undecided(Exception):
    def __init__(self, condition: Condition) -> None:
        self.condition = condition


@dataclass(slots=True)
class Arm:
    result: Value
    writes: Writes
    assumed: dict[Condition, bool]


def join(condition: Condition, yes: Value, no: Value) -> Value:
    if type(yes) is Either and yes.condition is condition:
        yes = yes.yes
    if type(no) is Either and no.condition is condition:
        no = no.no
    if yes is no or (type(yes) is type(no) and are_alike(yes, no)):
        return yes
    if isinstance(yes, Unknown) and isinstance(no, Unknown) and (merged := yes.merged(no)) is not None:
        return merged
    if type(yes) is Unknown and type(no) in (int, float):
        return yes.another()
    if type(no) is Unknown and type(yes) in (int, float):
        return no.another()
    either = Either(condition, yes, no)
    if either.size <= MAX_ALTERNATIVES:
        return either
    why = too_many_branches(either)
    if any(type(each) is Jump for each in alternatives(either)):
        raise LimitReached(why.reason)
    return Either(why, why.another(), ABSENT) if either.partial else why


def too_many_branches(value: Value) -> Unknown:
    return Unknown(f"conditions that give more than {MAX_ALTERNATIVES} alternatives", value)


def are_alike(first: Value, second: Value) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(is_, first, second))
    return isinstance(first, SCALARS) and bool(first == second)


class State:
    def __init__(self) -> None:
        self.steps_left = 0
        self.entries = 0  # into functions, so far
        self.assumed: dict[Condition, bool] = {}  # never changed in place
        self.settled: dict[Condition, bool] = {}  # the sides that any run which passes takes
        self.is_handling = False  # whether something may catch what is raised here, so that it matters what might be
        self._trail: Trail = []
        self._floor = 0  # cells born since then need no undoing: no other arm can reach them
        self._shared_before = 0
        self._catcher: tuple[int, list[Arm]] | None = None  # where the innermost `catch` began, and what has raised
        self._last_risk: tuple[object, int] = (None, 0)
        self._checkpoint: tuple[Trail | None, int, int, dict[object, object]] = _NO_CHECKPOINT
        self._depth = 0
        self._may_split = True

    def tick(self) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise LimitReached("code that takes more steps than the limit")

    def write(self, cells: Cells, key: object, value: Value) -> None:
        data = cells.data
        if cells.born < self._floor:
            if value is ABSENT and type(cells) is Dict and key in data:  # undoing it has to restore the order too
                later = list(data)[list(data).index(key) + 1 :]
                self._trail += [(cells, each, data[each]) for each in (*reversed(later), key)]
                self._trail += [(cells, each, ABSENT) for each in later]
            else:
                self._trail.append((cells, key, data.get(key, ABSENT)))
        if value is ABSENT:
            data.pop(key, None)
        else:
            data[key] = value

    def _undo(self, mark: int, floor: int) -> Writes:
        """Gives what is undone. Cells born since `floor` are left as they are."""
        trail, writes = self._trail, {}
        for cells, key, old in reversed(trail[mark:]):
            if cells.born < floor:
                data = cells.data
                if (slot := (id(data), key)) not in writes:
                    writes[slot] = cells, data.get(key, ABSENT)
                if old is ABSENT:
                    data.pop(key, None)
                else:
                    data[key] = old
        del trail[mark:]
        return dict(reversed(writes.items())) if len(writes) > 1 else writes

    def attempt(self, action: Action, assumed: dict[Condition, bool]) -> Arm | None:
        """Run one arm, and undo it. None if it raised."""
        mark, outer_floor, outer_assumed = len(self._trail), self._floor, self.assumed
        self._floor = floor = next(CLOCK)
        self.assumed = assumed
        self._depth += 1
        try:
            result, assumed = action(), self.assumed
        except Raised as raised:
            self._note(raised)
            return None
        finally:
            shared = self._shared_before
            writes = self._undo(mark, max(floor, shared)) if len(self._trail) > mark else {}
            self._depth -= 1
            self._floor, self.assumed = outer_floor if outer_floor > shared else shared, outer_assumed
        return Arm(result, writes, assumed)

    def _note(self, raised: Raised) -> None:
        if self._catcher is not None and raised.exception is not ABSENT:
            mark, ended = self._catcher
            self._shared_before = next(CLOCK)  # the handler can reach all that exists now
            writes = {(id(each.data), key): (each, each.data.get(key, ABSENT)) for each, key, _ in self._trail[mark:]}
            ended.append(Arm(raised.exception, writes, self.assumed))

    def replay(self, arm: Arm) -> Value:
        for (_, key), (cells, value) in arm.writes.items():
            self.write(cells, key, value)
        self.assumed = self.assumed | arm.assumed
        return arm.result

    def fork(self, condition: Condition, yes: Action, no: Action) -> Value:
        self.tick()
        first = self.attempt(yes, {**self.assumed, condition: True})
        second = self.attempt(no, {**self.assumed, condition: False})
        if first is None or second is None:
            if (survivor := first or second) is None:
                raise Raised
            if not self.is_handling:
                self.settled[condition] = second is None
            return self.replay(survivor)
        for slot, (cells, _) in (first.writes | second.writes).items():
            old = (cells, cells.data.get(slot[1], ABSENT))
            self.write(cells, slot[1], join(condition, first.writes.get(slot, old)[1], second.writes.get(slot, old)[1]))
        return join(condition, first.result, second.result)

    def catch(self, body: Action, after: Callable[[Value, Value], Value], *, is_handling: bool) -> Value:
        """Run `body`, then `after(result, ABSENT)` where it ends, and `after(None, exception)` wherever it raises."""
        outer = self._catcher, self._floor, self.is_handling
        mark, assumed, arms = len(self._trail), self.assumed, list[Arm]()
        self._catcher, self._floor, self.is_handling = (mark, arms), next(CLOCK), is_handling or self.is_handling
        try:
            result: Value = body()
        except Raised as raised:
            self._note(raised)
            result = ABSENT
        finally:
            self._catcher, floor, self.is_handling = outer
            self._floor = max(floor, self._shared_before)
        if not arms:
            if result is ABSENT:
                raise Raised
            return after(result, ABSENT)
        normal = Arm(result, self._undo(mark, self._shared_before), self.assumed)
        self.assumed = assumed

        def resume(index: int) -> Value:
            if index == len(arms):
                return after(self.replay(normal), ABSENT)
            taken = self.narrow(conjunction(arms[index].assumed))
            is_last = result is ABSENT and index == len(arms) - 1
            rest = partial(resume, index + 1)
            return self.branch(
                is_last or taken, lambda: after(None, self.replay(arms[index])), rest, at_once=len(arms) > 2
            )

        return resume(0)

    def may_raise(self, why: Unknown, exception: Value = ABSENT) -> None:
        """An operation that is not evaluated may fail. That matters only where something would catch it."""
        is_new = self._last_risk != (self.assumed, len(self._trail)) or exception is not ABSENT
        if self.is_handling and is_new:
            condition = why.another()
            self.attempt(
                partial(throw, why.another() if exception is ABSENT else exception), {**self.assumed, condition: True}
            )
            if why.is_tame and exception is not ABSENT:  # a run that passes does not raise it
                self.settled[condition] = False
            self.assumed = {**self.assumed, condition: False}
            self._last_risk = self.assumed, len(self._trail)

    def isolated(self, action: Action) -> Writes:
        """Run something on a path of its own, undo it, and give what it wrote, also if it raised."""
        outer = self._depth, self._catcher, self._checkpoint
        self._depth, self._catcher = -1, None

        def to_its_end() -> None:
            try:
                action()
            except Raised:
                return

        try:
            arm = self.attempt(to_its_end, self.assumed)
        finally:
            self._depth, self._catcher, self._checkpoint = outer
        return arm.writes if arm else {}

    def checkpoint(self) -> None:
        """Isolated runs are about to start from the present state, so they can share what they `recall`."""
        self._checkpoint = self._trail, len(self._trail), next(CLOCK), {}

    def recall(self, owner: Cells, ask: Callable[[Any, Any], Answer]) -> Answer:
        """What `ask` reads off an object. It is remembered while nothing has changed since the checkpoint."""
        trail, mark, time, answers = self._checkpoint
        if trail is not self._trail or len(trail) != mark or owner.born > time:
            return ask(self, owner)
        if (key := (owner, ask, *self.assumed.items())) in answers:
            return cast(Answer, answers[key])
        entries, answer = self.entries, ask(self, owner)
        if self.entries == entries:  # else it took a property, which may know the running test
            answers[key] = answer
        return answer

    @contextmanager
    def lastingly(self) -> Iterator[Trail]:
        """For a first import, which outlives the arm that asked for it. Gives the writes to what is older."""
        outer = self._trail, self.assumed, self._depth, self._catcher, self.is_handling
        self._trail, self.assumed, self._depth, self._catcher, self.is_handling = [], {}, 0, None, False
        self._floor = next(CLOCK)
        try:
            yield self._trail
        finally:
            self._trail, self.assumed, self._depth, self._catcher, self.is_handling = outer
            self._floor = self._shared_before = next(CLOCK)

    def doubt(self) -> Unknown | None:
        """Where the analysis lost track on the way here, if it did. Otherwise some run can take this path."""
        unsettled = (each for each, holds in self.assumed.items() if self.settled.get(each) is not holds)
        return next((why for each in unsettled for why in unknowns_behind(each) if not why.is_free), None)

    def narrow(self, value: Value) -> Value:
        """`value` without the alternatives that the way here rules out."""
        while type(value) is Either:
            holds = self.assumed.get(value.condition)
            if holds is None:
                yes, no = self.narrow(value.yes), self.narrow(value.no)
                return value if yes is value.yes and no is value.no else join(value.condition, yes, no)
            value = value.yes if holds else value.no
        return value

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Apply `action` to each alternative of `value`, in the state in which that one holds."""
        while type(value) is Either:
            holds = self.assumed.get(value.condition)
            if holds is None:
                again = partial(self.each, value, action)
                return self.fork(value.condition, again, again)
            value = value.yes if holds else value.no
        return action(value)

    def branch(self, truth: Value, yes: Action, no: Action, *, at_once: bool = False) -> Value:
        """Act on a bool, or on an Either of them. `at_once` runs neither arm twice, at some cost in precision."""
        if type(truth) is Either and type(truth.yes) is bool and truth.no is (not truth.yes):
            first, second = (yes, no) if truth.yes else (no, yes)
            if (holds := self.assumed.get(truth.condition)) is None:
                return self.fork(truth.condition, first, second)
            return first() if holds else second()
        truth = self.narrow(truth)
        if type(truth) is bool:
            return yes() if truth else no()
        assert isinstance(truth, (Either, Unknown))
        if (holds := self.assumed.get(truth)) is not None:
            return yes() if holds else no()
        is_exact = not at_once and self._depth < MAX_EXACT_DEPTH
        if type(truth) is Either and truth.size <= (4 if is_exact else 2):
            return self.each(truth, lambda holds: self.branch(holds, yes, no))
        return self.fork(truth, yes, no)

    def pick(self, value: Value) -> Value:
        while type(value) is Either:
            holds = self.assumed.get(value.condition)
            if holds is None:
                if self._may_split:
                    raise _Undecided(value.condition)
                return too_many_branches(value)
            value = value.yes if holds else value.no
        return value

    def cases(self, action: Action, splits: list[int] | None = None) -> Value:
        """Run `action`, over again on both sides of each condition that a `pick` in it runs into."""
        may_split, outer_floor, mark, assumed = self._may_split, self._floor, len(self._trail), self.assumed
        self._may_split, self._floor = not splits or splits[0] > 0, next(CLOCK)
        try:
            return action()
        except _Undecided as undecided:
            condition, self.assumed = undecided.condition, assumed
            self._undo(mark, self._floor)
        finally:
            self._may_split = may_split
            self._floor = outer_floor if outer_floor > self._shared_before else self._shared_before
        splits = splits or [MAX_ALTERNATIVES]
        splits[0] -= 1
        again = partial(self.cases, action, splits)
        return self.fork(condition, again, again)

    def agreed(self, value: Value, describe: Callable[[Value], Answer]) -> Answer | None:
        """What `describe` says of every alternative of `value` alike; None if they differ."""
        if type(value) is not Either:
            return describe(value)
        answers = {describe(each) for each in alternatives(self.narrow(value))}
        return answers.pop() if len(answers) == 1 else None


def throw(exception: Value) -> Value:
    raise Raised(exception)


def conjunction(assumed: dict[Condition, bool]) -> Value:
    """Whether all of those conditions are as assumed."""
    truth: Value = True
    for condition, holds in reversed(assumed.items()):
        truth = Either(condition, truth, False) if holds else Either(condition, False, truth)
    return truth
