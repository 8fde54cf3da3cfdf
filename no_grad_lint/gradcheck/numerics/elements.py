"""Judges single elements of a gradient, each by careful differences."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from no_grad_lint.gradcheck import reasons
from no_grad_lint.gradcheck.numerics.differences import Differences, Slope
from no_grad_lint.gradcheck.numerics.findings import Doubt, Mismatch
from no_grad_lint.gradcheck.numerics.precision import Array

LARGE = 100  # beyond this size, a step that is relative to an element may span whole periods
_LARGEST_ROUNDING = 1e-4  # relative to an output
_STAIRS = [2.0**power for power in range(-7, 14)]  # steps that may span several stairs


@dataclass(frozen=True)
class Claim:
    """A gradient under test."""

    gradient: Array
    allowance: Array  # for each element
    largest: float = np.inf  # the value beyond which its dtype overflows

    def is_borne_out(self, index: int, slope: Slope, error: float) -> bool:
        """Tell whether a slope agrees with an element, and is exact enough for that to mean something.

        A small element need not be measured more exactly than the largest one.
        """
        off = abs(slope.value - self.gradient[index])
        if self.gradient[index] == 0 and slope.is_exactly_flat:
            return True
        return bool(off <= self.allowance[index] + error and error <= self.allowance.max())


def judge_finite(differences: Differences, claim: Claim, index: int) -> Mismatch | Doubt | None:
    """Judge an element that is finite. None means that it is right."""
    claimed = float(claim.gradient[index])
    axis = differences.axis(index)
    jitter = differences.jitter(axis * differences.sizes(index))
    slopes = []
    for step in _steps(differences, index):
        # To a much shorter step, what was measured as noise is the function's own shape, such as the stairs of `floor`.
        if step > differences.precision.noise_step * differences.sizes(index) / 10:
            slopes.append(differences.careful(axis, step, jitter))
        else:
            own_jitter = differences.jitter(axis * step / differences.precision.steps[0])
            slopes.append(differences.careful(axis, step, own_jitter))
    best = min(slopes, key=lambda slope: slope.error)
    if not np.isfinite(best.error):
        return Doubt(reasons.EDGE, index, is_partial=False)
    if claim.is_borne_out(index, best, best.error):
        return None
    if not all(slope.is_smooth for slope in slopes if slope.step <= best.step and np.isfinite(slope.error)):
        return Doubt(reasons.KINK, index, is_partial=False)

    off = abs(best.value - claimed)
    is_flat = abs(best.value) <= best.error
    if is_flat and claimed and _climbs_stairs(differences, axis, claimed):
        return Doubt(reasons.STAIRCASE, index)
    if is_flat and _is_absorbed(differences, axis, claimed * best.step):
        return Doubt(reasons.LOST_PRECISION, index, is_partial=False)
    if off <= claim.allowance[index] + differences.precision.margin * best.error:
        return Doubt(reasons.LOST_PRECISION, index, is_partial=off + best.error < abs(claimed) / 4)
    if any(abs(slope.value - claimed) < off / 4 and slope.error < off for slope in slopes):
        return Doubt(reasons.UNSTEADY, index)
    if any(abs(slope.value - best.value) > off / 2 + differences.precision.margin * slope.error for slope in slopes):
        return Doubt(reasons.UNSTEADY, index, is_partial=False)
    return Mismatch(index, claimed, best)


def judge_non_finite(differences: Differences, claim: Claim, indices: Iterable[int]) -> Mismatch | Doubt | None:
    """Judge the elements that are NaN or infinite. That is wrong wherever the slopes are bounded, even at a kink.

    An unbounded slope rightly spoils the gradient of the other elements that reach the same outputs.
    """
    doubt = None
    spoiled = np.zeros(differences.terms.shape, bool)
    bounded = []
    for index in indices:
        reached, is_bounded = _probe_bound(differences, index, claim.largest)
        if is_bounded:
            bounded.append((index, reached))
        else:
            spoiled |= reached
            doubt = doubt or Doubt(reasons.UNBOUNDED, index, is_partial=False)
    for index, reached in bounded:
        if doubt is None or (reached.any() and not (reached & spoiled).any()):
            slope = differences.rough(differences.axis(index), min(_steps(differences, index)))
            return Mismatch(index, float(claim.gradient[index]), slope)
    return doubt


def _probe_bound(differences: Differences, index: int, largest: float) -> tuple[Array, bool]:
    """Return the outputs that an element reaches, and whether its slopes stop growing as the step shrinks."""
    short_step, long_step = sorted(_steps(differences, index))[:2]
    reached = np.zeros(differences.terms.shape, bool)
    is_bounded = True
    for axis in (differences.axis(index), -differences.axis(index)):
        near = np.abs(differences.changes(short_step * axis))
        far = np.abs(differences.changes(long_step * axis))
        reached |= (near != 0) | (far != 0)
        rounding = 4 * differences.precision.epsilon * differences.terms[near != 0].sum()
        steepness = (near.sum() - rounding) / short_step
        if not steepness <= min(1.1 * far.sum() / long_step, largest / 4):
            is_bounded = False
    return reached, is_bounded


def _steps(differences: Differences, index: int) -> list[float]:
    """Return the steps at which an element's slope is measured."""
    precision = differences.precision
    size = float(differences.sizes(index))
    steps = [step * size for step in precision.steps]
    if size > LARGE:  # a function of large values may still turn within a unit, as `sin` and `floor` do
        steps.append(max(precision.steps[0], 100 * precision.epsilon * size))
    magnitude = float(differences.magnitudes(index))
    if 0 < magnitude < size / 16:  # and a function of a small value may turn within that value, as `log` does
        steps.append(precision.steps[0] * 2 ** float(np.floor(np.log2(magnitude))))
    return list(dict.fromkeys(steps))


def _is_absorbed(differences: Differences, axis: Array, rise: float) -> bool:
    """Tell whether a rise is too small to show, since the outputs only move by what looks like a rounding."""
    for step in _STAIRS:
        for changes in (differences.changes(step * axis), differences.changes(-step * axis)):
            if changes.any():
                stair = np.abs(changes).max()
                return bool(0 < abs(rise) <= stair <= _LARGEST_ROUNDING * differences.terms[changes != 0].max())
    return False


def _climbs_stairs(differences: Differences, axis: Array, claimed: float) -> bool:
    """Tell whether some long step has about the claimed slope, on both sides."""
    for step in _STAIRS:
        slope = differences.rough(axis, step)
        if abs(slope.value - claimed) < abs(claimed) / 4 and slope.spread < 1.5 * abs(claimed):
            return True
    return False
