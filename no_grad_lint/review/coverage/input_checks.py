"""Lists the inputs that each test checks, and finds the checks that a change weakens or removes."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from no_grad_lint.evidence.strength import Strength
from no_grad_lint.evidence.uses import Evidence, Use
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
    """One test of one class comparing the gradient of one input, with some strength."""

    op_type: str
    input: str
    position: int  # within a list input, whose variables are free to change their names
    variable: str
    file: str
    cls: str
    test: str
    strength: Strength
    use: Use

    @property
    def gradient(self) -> tuple[str, str, int]:
        """Return the key that is the same for all the checks of the same gradient."""
        return self.op_type, self.input, self.position

    @property
    def backend(self) -> str:
        """Return the test's folder."""
        return os.path.dirname(self.file)

    @property
    def current_gradient(self) -> tuple[str, str, int]:
        """Return a key that an op shares with its successor, as `unsqueeze` does with `unsqueeze2`."""
        return current_name(self.op_type, self.use.policy.definitions), self.input, self.position

    @property
    def affected(self) -> Affected:
        return Affected(self.file, self.cls, self.op_type, self.input)

    @cached_property
    def own_device(self) -> str | None:
        """Return the device for whose kernels the test's folder is there, as a vendor's is, if there is one."""
        return self.use.policy.family_of(self.file).device

    @property
    def file_name(self) -> str:
        return os.path.basename(self.file)


def input_checks_in(evidence: Evidence) -> list[InputCheck]:
    """Return an `InputCheck` for each input that each test compares, without repeats of equal strength."""
    distinct: dict[object, InputCheck] = {}
    for use in evidence.uses:
        check = use.check
        if check.op_type is None:
            continue
        strength = use.strength
        for variable in sorted(check.compared):
            declared = check.input_of(variable)
            if declared:
                name = declared.name
                position = declared.variables.index(variable)
            else:
                name = variable
                position = 0
            input_check = InputCheck(
                check.op_type, name, position, variable, use.file, use.cls.name, check.test, strength, use
            )
            key = (input_check.gradient, use.file, use.cls.name, check.test, strength_key(strength))
            distinct.setdefault(key, input_check)
    return list(distinct.values())


def strength_key(strength: Strength) -> Hashable:
    """Return a key for comparing strengths across a change. It leaves out source positions and message texts."""
    condition_count = len(strength.conditions)
    tolerances = strength.tolerance, strength.atol
    return strength.counts, strength.devices, strength.dtype, tolerances, condition_count, strength.modes_off


def exceeds(value: float | None, limit: float | None) -> bool:
    """Tell whether both numbers are known, and the first is the greater."""
    return value is not None and limit is not None and value > limit


def may_share_dtype(old: Strength, new: Strength) -> bool:
    """Tell whether two strengths have the same dtype, or either dtype is undetermined."""
    return old.dtype == new.dtype or None in (old.dtype, new.dtype)


def keeps_dtype(old: Strength, new: Strength) -> bool:
    """Tell whether a check in the new dtype can stand for one in the old.

    A test that goes from float32 to float64 gets tighter. Any other dtype has a kernel of its own to check.
    """
    return may_share_dtype(old, new) or (old.dtype == "float32" and new.dtype == "float64")


def is_loosened(old: InputCheck, new: InputCheck) -> bool:
    """Tell whether the new check allows a greater error than the old one."""
    before, after = old.strength, new.strength
    if before.dtype != after.dtype and None in (before.dtype, after.dtype):
        # With only one dtype known, the tolerances in effect cannot be compared, but those passed can.
        return exceeds(new.use.check.setting.max_relative_error, old.use.check.setting.max_relative_error)
    return exceeds(after.tolerance, before.tolerance) or exceeds(after.atol, before.atol)


def lost_devices(old: InputCheck, new: InputCheck) -> set[str]:
    """Return the devices that a check no longer runs on. In a folder for one device, no other is of any concern."""
    if new.own_device in new.strength.devices:
        return set()
    return set(old.strength.devices) - set(new.strength.devices)


def lost_modes(old: Strength, new: Strength) -> set[str]:
    """Return the flags, such as `check_pir`, that are switched off."""
    return set(old.modes_on).intersection(new.modes_off)


def _is_no_weaker(old: InputCheck, new: InputCheck) -> bool:
    """Tell whether the new check is at least as strong as the old one in every way.

    One that is the first to reach its folder's own device is stronger in any case, since the old one tested nothing of
    that device.
    """
    if not new.strength.counts:
        return False
    if new.own_device in new.strength.devices and new.own_device not in old.use.strength.devices:
        return True
    return (
        not lost_devices(old, new)
        and not lost_modes(old.strength, new.strength)
        and keeps_dtype(old.strength, new.strength)
        and not is_loosened(old, new)
        and len(new.strength.conditions) <= len(old.strength.conditions)
    )


def is_covered_by(check: InputCheck, others: Iterable[InputCheck]) -> bool:
    """Tell whether, on each device of a check, one of the others checks the same gradient and dtype as closely."""
    peers = [other for other in others if other.gradient == check.gradient and _may_have_same_dtype(check, other)]
    for device in check.strength.devices:
        on_device = replace(check, strength=replace(check.strength, devices=(device,)))
        if not any(_is_no_weaker(on_device, peer) for peer in peers):
            return False
    return True


# The keys by which a check is recognized on the other side of a change, from the closest to the loosest.
_SAME_TEST = [attrgetter("gradient", "file", "cls", "test")]
_SAME_CLASS = [
    *_SAME_TEST,
    attrgetter("gradient", "cls", "test"),
    attrgetter("gradient", "file", "cls"),
    attrgetter("current_gradient", "file", "cls"),
]
_SAME_CLASS_OR_TEST_NAME = [*_SAME_CLASS, attrgetter("gradient", "file", "test")]
_RENAMED_OR_MOVED = [
    *_SAME_CLASS,
    attrgetter("gradient", "file"),
    attrgetter("gradient", "cls"),
    attrgetter("gradient", "backend"),
    attrgetter("gradient", "file_name"),
]


@dataclass(frozen=True)
class MatchedChecks:
    """The checks that count on the base, each with the check that it has become on the head."""

    kept: list[tuple[InputCheck, InputCheck]]
    lost: list[tuple[InputCheck, InputCheck | None]]  # with the weaker check, or None if there is none


def match_checks(before: list[InputCheck], after: list[InputCheck]) -> MatchedChecks:
    """Follow each check of the base to the head, through renames and moves.

    One new check makes up for just one old one, so a test that stops running is not hidden by its siblings.
    """
    old, old_disabled = _split_by_counting(before)
    new, new_disabled = _split_by_counting(after)
    # A check that was disabled already must not be taken for what a working one has become.
    pop_pairs(old_disabled, new_disabled, _RENAMED_OR_MOVED)

    kept = pop_pairs(old, new, _SAME_TEST, _is_unchanged)
    kept += pop_pairs(old, new, _SAME_TEST, _is_no_weaker)
    weakened = pop_pairs(old, new_disabled, _SAME_TEST)

    kept += pop_pairs(old, new, _RENAMED_OR_MOVED, _is_unchanged)
    kept += pop_pairs(old, new, _RENAMED_OR_MOVED, _is_no_weaker)
    weakened += pop_pairs(old, new_disabled, _RENAMED_OR_MOVED)

    weakened += pop_pairs(old, new, _SAME_CLASS_OR_TEST_NAME, _may_have_same_dtype)
    weakened += pop_pairs(old, new, _SAME_CLASS)
    removed = [(check, None) for check in old.values()]
    return MatchedChecks(kept, [*weakened, *removed])


def _split_by_counting(checks: list[InputCheck]) -> tuple[dict[int, InputCheck], dict[int, InputCheck]]:
    """Return the checks that count and those that are disabled, each by its index, as `pop_pairs` takes them."""
    counting = {index: check for index, check in enumerate(checks) if check.strength.counts}
    disabled = {index: check for index, check in enumerate(checks) if not check.strength.counts}
    return counting, disabled


def _is_unchanged(old: InputCheck, new: InputCheck) -> bool:
    return strength_key(old.strength) == strength_key(new.strength)


def _may_have_same_dtype(old: InputCheck, new: InputCheck) -> bool:
    return may_share_dtype(old.strength, new.strength)


def newly_undetermined(old: Strength, new: Strength) -> str | None:
    """Return the name of the first field of a strength that was known and can no longer be determined, if any."""
    if new.dtype is None and old.dtype is not None:
        return "dtype"
    if new.tolerance is None and old.tolerance is not None:
        return "tolerance"
    if new.atol is None and old.atol is not None:
        return "atol"
    return None
