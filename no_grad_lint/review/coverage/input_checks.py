"""Lists the inputs that each test checks, and finds the checks that a change weakens or removes."""

from __future__ import annotations

import os
from collections.abc import Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from no_grad_lint.evidence.checks import Check, op_check
from no_grad_lint.evidence.strength import Strength, Weakness, may_share_dtype, weakness
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.paddle.op_functions import function_name
from no_grad_lint.paddle.op_names import current_name
from no_grad_lint.review.matching import pop_pairs


class Affected(NamedTuple):
    """A test that a loss concerns and, if the loss is of an input's gradient, that input."""

    file: str
    cls: str  # empty where there is no test, so that `file` is the op's definition
    op_type: str | None = None
    input: str | None = None


@dataclass(frozen=True, eq=False)
class InputCheck:
    """One check's part in one input. A check of a function has no op and no names, and only counts its inputs."""

    check: Check
    position: int  # within a list input, whose variables are free to change their names, or among a function's inputs
    op_type: str = ""
    input: str = ""
    variable: str = ""
    use: Use | None = None

    @property
    def strength(self) -> Strength:
        return self.check.strength

    @property
    def is_of_function(self) -> bool:
        return self.use is None

    @property
    def gradient(self) -> tuple[str, str, int]:
        """Return the key that is the same for all the checks of the same gradient, and for all those of functions."""
        return self.op_type, self.input, self.position

    @property
    def current_gradient(self) -> tuple[str, str, int]:
        """Return a key that an op shares with its successor, as `unsqueeze` does with `unsqueeze2`."""
        return current_name(self.op_type, self.check.policy.definitions), self.input, self.position

    @property
    def function(self) -> str | None:
        """Return the function that it checks, or None for an operator or one of `fluid`, whose successor is unknown."""
        api = self.check.api or ""
        return function_name(api) if api and ".fluid." not in api and not api.startswith("Tensor ") else None

    @property
    def owner(self) -> str:
        """Return the class that makes the check, or else the test function or the file."""
        return self.check.cls if self.use or self.check.cls.isidentifier() else self.check.test or self.file_name

    @property
    def affected(self) -> Affected:
        return Affected(self.check.file, self.check.cls, self.op_type or None, self.input or None)

    @property
    def file_name(self) -> str:
        return os.path.basename(self.check.file)


def input_checks_in(evidence: Evidence) -> list[InputCheck]:
    """Return an `InputCheck` for each input that each test compares, without repeats of equal strength."""
    distinct: dict[object, InputCheck] = {}
    for use in evidence.uses:
        if op_type := use.check.op_type:
            check = op_check(use.check, use.cls.name, use.file, use.policy, use.scheduling)
            for variable in sorted(use.check.compared):
                name, position = use.check.place_of(variable)
                part = InputCheck(check, position, op_type, name, variable, use)
                distinct.setdefault(
                    (part.gradient, use.file, check.cls, check.test, strength_key(check.strength)), part
                )
    parts = list(distinct.values())
    for path in evidence.facts:
        for check in evidence.function_checks_in(path):
            count = 1 if check.kind == "by-hand" else check.tensor_count or 1
            parts += (InputCheck(check, position) for position in range(count))
    return parts


def strength_key(strength: Strength) -> Hashable:
    """Return a key for comparing strengths across a change. It leaves out source positions and message texts."""
    reach = strength.counts, strength.devices, len(strength.all_conditions)
    closeness = strength.dtype, strength.tolerance, strength.atol, strength.modes_off
    return reach, closeness, strength.order, strength.is_by_hand


# The keys by which a check is recognized on the other side of a change, from the closest to the loosest.
_SAME_TEST = [attrgetter("gradient", "check.file", "check.cls", "check.test")]
_SAME_CLASS = [
    *_SAME_TEST,
    attrgetter("gradient", "check.cls", "check.test"),
    attrgetter("gradient", "check.file", "check.cls"),
    attrgetter("current_gradient", "check.file", "check.cls"),
]
_SAME_CLASS_OR_TEST_NAME = [*_SAME_CLASS, attrgetter("gradient", "check.file", "check.test")]
_SAME_FILE = [attrgetter("gradient", "check.file")]
_RENAMED_OR_MOVED = [
    *_SAME_CLASS,
    *_SAME_FILE,
    attrgetter("gradient", "check.cls"),
    attrgetter("gradient", "check.backend"),
    attrgetter("gradient", "file_name"),
]


class MatchedChecks(NamedTuple):
    """The checks that count on the base, each with the check that it has become on the head."""

    kept: list[tuple[InputCheck, InputCheck]]
    lost: list[tuple[InputCheck, InputCheck | None]]  # with the weaker check, or None if there is none
    added: list[InputCheck]  # the checks of the head that count, and that none has become


def match_checks(before: list[InputCheck], after: list[InputCheck]) -> MatchedChecks:
    """Follow each check of the base to the head, through renames and moves.

    One new check makes up for just one old one, so a test that stops running is not hidden by its siblings.
    """
    old, old_disabled = _split_by_counting(before)
    new, new_disabled = _split_by_counting(after)
    kept = []
    weakened = []
    for keys in (_SAME_TEST, _RENAMED_OR_MOVED):
        # A check that was disabled already must not be taken for what a working one has become.
        pop_pairs(old_disabled, new_disabled, keys, _may_be_same)
        kept += pop_pairs(old, new, keys, _is_unchanged)
        kept += pop_pairs(old, new, keys, _is_no_weaker)
        weakened += pop_pairs(old, new_disabled, keys, _may_be_same)
    weakened += pop_pairs(old, new, _SAME_CLASS_OR_TEST_NAME, _may_have_same_dtype)
    weakened += pop_pairs(old, new, _SAME_CLASS, _may_be_same)
    # Of a call that is not followed, nothing is known but its file.
    weakened += pop_pairs(old, new, _SAME_FILE, lambda _, successor: not successor.check.cls)
    removed = [(check, None) for check in old.values()]
    return MatchedChecks(kept, [*weakened, *removed], list(new.values()))


def _split_by_counting(checks: list[InputCheck]) -> tuple[dict[int, InputCheck], dict[int, InputCheck]]:
    """Return the checks that count and those that are disabled, each by its index, as `pop_pairs` takes them."""
    counting = {index: check for index, check in enumerate(checks) if check.strength.counts}
    disabled = {index: check for index, check in enumerate(checks) if not check.strength.counts}
    return counting, disabled


def _may_be_same(old: InputCheck, new: InputCheck) -> bool:
    """Tell whether two checks may be of the same function. One that is not known may be any, within its file."""
    if old.function and new.function:
        return old.function == new.function
    if not old.is_of_function or (old.check.cls, old.check.test) == (new.check.cls, new.check.test):
        return True
    return old.file_name == new.file_name and old.check.kind == new.check.kind


def _is_unchanged(old: InputCheck, new: InputCheck) -> bool:
    is_as_strong = strength_key(old.strength) == strength_key(new.strength)
    return is_as_strong and old.function == new.function and _may_be_same(old, new)


def _is_no_weaker(old: InputCheck, new: InputCheck) -> bool:
    return _may_be_same(old, new) and weakness(old.strength, new.strength) is Weakness.NONE


def _may_have_same_dtype(old: InputCheck, new: InputCheck) -> bool:
    return _may_be_same(old, new) and may_share_dtype(old.strength, new.strength)


def newly_undetermined(old: InputCheck, new: InputCheck) -> str | None:
    """Return the first trait of a check that was known and can no longer be determined, if there is one."""
    if old.function and not new.function:
        return "function"
    fields = ("dtype", "tolerance", "atol") if old.check.kind == new.check.kind else ()
    return next(
        (name for name in fields if getattr(new.strength, name) is None and getattr(old.strength, name) is not None),
        None,
    )
