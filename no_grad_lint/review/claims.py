"""What each test claims of each input, and which claims a change does not keep."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from no_grad_lint.evidence.strength import Strength
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.review.matching import pair_off


@dataclass(frozen=True, eq=False)
class Claim:
    """That one test of one class compares the gradient of one input, with some strength."""

    op_type: str
    input: str
    part: int  # within a list input, whose parts are free to change their names
    variable: str
    file: str
    cls: str
    test: str
    strength: Strength
    use: Use

    @property
    def target(self) -> tuple[str, str, int]:
        return self.op_type, self.input, self.part

    @property
    def backend(self) -> str:
        return os.path.dirname(self.file)

    @property
    def file_name(self) -> str:
        return os.path.basename(self.file)


def claims_in(evidence: Evidence) -> list[Claim]:
    found: dict[object, Claim] = {}
    for use in evidence.uses:
        check = use.check
        if check.op_type is None:
            continue
        worth = use.strength
        for variable in sorted(check.compared):
            given = check.input_of(variable)
            name, part = (given.name, given.variables.index(variable)) if given else (variable, 0)
            claim = Claim(check.op_type, name, part, variable, use.file, use.cls.name, check.test, worth, use)
            found.setdefault((claim.target, use.file, claim.cls, claim.test, gist(worth)), claim)
    return list(found.values())


def gist(worth: Strength) -> Hashable:
    """All of a strength but its places and wording."""
    return worth.counts, worth.devices, worth.dtype, worth.tolerance, worth.atol, len(worth.conditions)


def exceeds(now: float | None, was: float | None) -> bool:
    return now is not None and was is not None and now > was


def may_share_dtype(was: Strength, now: Strength) -> bool:
    return was.dtype == now.dtype or None in (was.dtype, now.dtype)


def is_looser(was: Claim, now: Claim) -> bool:
    """Where only one dtype is known, the tolerances in effect cannot be compared, but those passed can."""
    old, new = was.strength, now.strength
    if old.dtype != new.dtype and None in (old.dtype, new.dtype):
        return exceeds(now.use.check.setting.max_relative_error, was.use.check.setting.max_relative_error)
    return exceeds(new.tolerance, old.tolerance) or exceeds(new.atol, old.atol)


def _makes_up_for(was: Claim, now: Claim) -> bool:
    """A test that goes from float32 to float64 gets tighter. Any other dtype has a kernel of its own to check."""
    old, new = was.strength, now.strength
    return (
        new.counts
        and set(old.devices) <= set(new.devices)
        and (may_share_dtype(old, new) or (old.dtype, new.dtype) == ("float32", "float64"))
        and not is_looser(was, now)
        and len(new.conditions) <= len(old.conditions)
    )


def is_kept_by(claim: Claim, others: Iterable[Claim]) -> bool:
    """Whether, on each of its devices, one of the others checks the same dtype as closely."""
    peers = [each for each in others if each.target == claim.target and may_share_dtype(claim.strength, each.strength)]
    parts = (replace(claim, strength=replace(claim.strength, devices=(each,))) for each in claim.strength.devices)
    return all(any(_makes_up_for(part, peer) for peer in peers) for part in parts)


def _keys(*likenesses: tuple[str, ...]) -> list[Callable[[Claim], Hashable]]:
    return [attrgetter("target", *fields) for fields in likenesses]


_SAME_TEST = _keys(("file", "cls", "test"))
_SAME_CLASS = _SAME_TEST + _keys(("cls", "test"), ("file", "cls"))
_RENAMED_OR_MOVED = _SAME_CLASS + _keys(("file",), ("cls",), ("backend",), ("file_name",))


@dataclass(frozen=True)
class ClaimChanges:
    kept: list[tuple[Claim, Claim]]
    lost: list[tuple[Claim, Claim | None]]  # each with what has become of it, if that is there to see


def follow(before: list[Claim], after: list[Claim]) -> ClaimChanges:
    """One new claim makes up for one old one, so a test that stops running is not hidden by its siblings."""
    old, new = (_numbered(claims, counting=True) for claims in (before, after))
    idle = _numbered(after, counting=False)
    pair_off(_numbered(before, counting=False), idle, _RENAMED_OR_MOVED)
    kept = pair_off(old, new, _SAME_TEST, _is_unchanged) + pair_off(old, new, _SAME_TEST, _makes_up_for)
    weakened = pair_off(old, idle, _SAME_TEST)
    kept += pair_off(old, new, _RENAMED_OR_MOVED, _is_unchanged) + pair_off(old, new, _RENAMED_OR_MOVED, _makes_up_for)
    weakened += pair_off(old, idle, _RENAMED_OR_MOVED)
    weakened += pair_off(old, new, _SAME_CLASS + _keys(("file", "test")), _shares_dtype)
    weakened += pair_off(old, new, _SAME_CLASS)
    return ClaimChanges(kept, [*weakened, *((claim, None) for claim in old.values())])


def _numbered(claims: list[Claim], *, counting: bool) -> dict[int, Claim]:
    return {index: claim for index, claim in enumerate(claims) if claim.strength.counts is counting}


def _is_unchanged(was: Claim, now: Claim) -> bool:
    return gist(was.strength) == gist(now.strength)


def _shares_dtype(was: Claim, now: Claim) -> bool:
    return may_share_dtype(was.strength, now.strength)


def doubts(outcome: ClaimChanges) -> Iterator[tuple[Claim, str]]:
    """The claims that only seem kept, as something of them can no longer be determined."""
    for was, now in outcome.kept:
        for field in ("dtype", "tolerance", "atol"):
            if getattr(now.strength, field) is None and getattr(was.strength, field) is not None:
                yield now, field
                break
