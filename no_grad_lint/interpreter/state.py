"""Undecidable branches: both arms run, each with its writes undone afterwards, and the results are joined."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import is_
from typing import Any, NamedTuple

from no_grad_lint.interpreter.values import ABSENT, CLOCK, SCALARS, Cells, Either, Scope, Unknown, Value, alternatives

MAX_ALTERNATIVES = 48
MAX_EXACT_DEPTH = 4  # of nested branches, past which `a and b` counts as one condition

Action = Callable[[], Value]
Join = Callable[[object, Value, Value], Value]


class Raised(Exception):
    """The evaluated code raises an exception."""


class LimitReached(Exception):
    """The evaluation was cut short. The message says by what."""


class _Undecided(Exception):
    def __init__(self, condition: object) -> None:
        self.condition = condition


class _Arm(NamedTuple):
    result: Value
    writes: dict[tuple[int, Any], tuple[Cells, Value]]
    assumed: dict[object, bool]


def join(condition: object, yes: Value, no: Value) -> Value:
    if type(yes) is Either and yes.condition is condition:
        yes = yes.yes
    if type(no) is Either and no.condition is condition:
        no = no.no
    if yes is no or _are_alike(yes, no):
        return yes
    if isinstance(yes, Unknown) and isinstance(no, Unknown):
        if (merged := yes.merged(no)) is not None:
            return merged
    elif type(yes) is Unknown and type(no) in (int, float):
        return yes.another()
    elif type(no) is Unknown and type(yes) in (int, float):
        return no.another()
    either = Either(condition, yes, no)
    return either if either.size <= MAX_ALTERNATIVES else too_many_branches()


def constant(value: Value) -> Action:
    return lambda: value


def too_many_branches() -> Unknown:
    return Unknown(f"conditions that give more than {MAX_ALTERNATIVES} alternatives")


def _are_alike(first: Value, second: Value) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(is_, first, second))
    return isinstance(first, SCALARS) and bool(first == second)


class State:
    def __init__(self) -> None:
        self.steps_left = 0
        self.assumed: dict[object, bool] = {}  # the conditions decided on the way here; never changed in place
        self.abandoned_arms = 0
        self.version = 0  # changes whenever anything but a variable does
        self._trail: list[tuple[Cells, Any, Value]] = []
        self._arm_began = 0  # cells born since then need no undoing: the other arm cannot reach them
        self._shared_before = 0
        self._depth = 0
        self._may_split = True

    def tick(self) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise LimitReached("it takes more steps than the limit")

    def write(self, cells: Cells, key: Any, value: Value) -> None:
        data = cells.data
        if type(cells) is not Scope:
            self.version += 1
        if cells.born < self._arm_began:
            self._trail.append((cells, key, data.get(key, ABSENT)))
        if value is ABSENT:
            data.pop(key, None)
        else:
            data[key] = value

    def fork(self, condition: object, yes: Action, no: Action, join: Join = join) -> Value:
        """Run both arms, and leave each cell with the join of what they wrote to it."""
        self.tick()
        first = self._attempt(yes, {**self.assumed, condition: True})
        second = self._attempt(no, {**self.assumed, condition: False})
        if first is None or second is None:
            return self._adopt(first or second)
        for slot, (cells, _) in (first.writes | second.writes).items():
            old = (cells, cells.data.get(slot[1], ABSENT))
            self.write(cells, slot[1], join(condition, first.writes.get(slot, old)[1], second.writes.get(slot, old)[1]))
        return join(condition, first.result, second.result)

    def _adopt(self, arm: _Arm | None) -> Value:
        """Go on with the one arm that did not raise."""
        if arm is None:
            raise Raised
        self.abandoned_arms += 1
        for (_, key), (cells, value) in arm.writes.items():
            self.write(cells, key, value)
        self.assumed = arm.assumed
        return arm.result

    def sandbox(self, action: Action) -> None:
        """Run something, then undo all that it did."""
        depth, self._depth = self._depth, -1
        try:
            self._attempt(action, self.assumed)
        finally:
            self._depth = depth

    def _attempt(self, action: Action, assumed: dict[object, bool]) -> _Arm | None:
        outer = self._trail, self._arm_began, self.assumed
        trail: list[tuple[Cells, Any, Value]] = []
        self._trail = trail
        self._arm_began, self.assumed = next(CLOCK), assumed
        self._depth += 1
        try:
            result = action()
            writes = {(id(cells.data), key): (cells, cells.data.get(key, ABSENT)) for cells, key, _ in trail}
            return _Arm(result, writes, self.assumed)
        except Raised:
            return None
        finally:
            for cells, key, old in reversed(trail):
                self.version += type(cells) is not Scope
                if old is ABSENT:
                    cells.data.pop(key, None)
                else:
                    cells.data[key] = old
            self._depth -= 1
            self._trail, began, self.assumed = outer
            self._arm_began = max(began, self._shared_before)

    @contextmanager
    def unconditionally(self) -> Iterator[None]:
        """For a first import, whose result outlives the arm that asked for it."""
        outer = self._trail, self.assumed, self._depth
        self._trail, self.assumed, self._depth = [], {}, 0
        try:
            yield
        finally:
            self._trail, self.assumed, self._depth = outer
            self._arm_began = self._shared_before = next(CLOCK)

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

    def branch(self, truth: Value, yes: Action, no: Action) -> Value:
        """Act on a bool, or on an Either of them."""
        truth = self.narrow(truth)
        if type(truth) is bool:
            return yes() if truth else no()
        if type(truth) is Either and (truth.size == 2 or (truth.size <= 4 and self._depth < MAX_EXACT_DEPTH)):
            return self.each(truth, lambda holds: self.branch(holds, yes, no))
        return self.fork(truth, yes, no)

    def pick(self, value: Value) -> Value:
        """The one alternative that holds here. Call it within `cases`, before any side effect."""
        while type(value) is Either:
            holds = self.assumed.get(value.condition)
            if holds is None:
                if self._may_split:
                    raise _Undecided(value.condition)
                return too_many_branches()
            value = value.yes if holds else value.no
        return value

    def cases(self, action: Action, splits: list[int] | None = None) -> Value:
        """Run `action`, over again on both sides of each condition that a `pick` in it runs into."""
        left = splits or [MAX_ALTERNATIVES]
        outer, self._may_split = self._may_split, left[0] > 0
        try:
            return action()
        except _Undecided as undecided:
            condition = undecided.condition
        finally:
            self._may_split = outer
        left[0] -= 1
        again = partial(self.cases, action, left)
        return self.fork(condition, again, again)

    def agreed(self, value: Value, describe: Callable[[Value], Any]) -> Any:
        """What `describe` says of every alternative of `value` alike; None if they differ."""
        if type(value) is not Either:
            return describe(value)
        answers = {describe(each) for each in alternatives(self.narrow(value))}
        return answers.pop() if len(answers) == 1 else None
