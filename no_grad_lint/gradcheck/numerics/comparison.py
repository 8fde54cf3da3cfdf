"""Decides whether a gradient is wrong. It is, only if it is clearly off a slope that can be trusted.

Two projections clear a right gradient in a few evaluations. Otherwise halving finds the part that is most off, each of
its elements gets a rough difference, and the worst get careful ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from no_grad_lint.gradcheck import reasons
from no_grad_lint.gradcheck.numerics.differences import Differences, norm
from no_grad_lint.gradcheck.numerics.elements import LARGE, Claim, judge_finite, judge_non_finite
from no_grad_lint.gradcheck.numerics.findings import Doubt, Mismatch
from no_grad_lint.gradcheck.numerics.precision import (
    FLOAT32,
    FLOAT64,
    QUOTIENT_ROUNDINGS,
    Array,
    Precision,
    coarser_than,
)

_SCANNED = 256  # elements that get a rough difference
_GLANCED = 16  # of those, the ones that go first, which is enough for a gradient that is plainly wrong
_BANDS = 4  # of ever smaller elements
_JUDGED = 8  # elements that get careful ones
_COSTLY = 20_000  # inputs and outputs of a function; for each such number, fewer elements are looked at
_STRICTNESS = 100  # a projection blurs one wrong element among many, so it must agree this much better than they
_BENDING = 100  # the most that a smooth function's slope changes, relative to itself, over an element's size


def compare(differences: Differences, claim: Claim, verified: Array | None = None) -> Mismatch | Doubt | None:
    """Compare a gradient with differences, and return None if it is right.

    `verified` is a gradient of the same function that is known to be right. Only the elements that differ from it are
    then measured.
    """
    finding = _compare(differences, claim, verified)
    if finding is None or verified is not None:
        return finding
    # The function may work in a narrower dtype than it takes and gives, and then needs that dtype's longer steps.
    if isinstance(finding, Doubt):
        return _resolve_doubt(differences, claim, finding)
    for precision in reversed(coarser_than(differences.precision)):
        if precision is not FLOAT32 and differences.rounds_outputs_to(precision):
            return _compare_coarsely(differences, claim, precision) or Doubt(reasons.LOST_PRECISION, finding.index)
    return finding


def compare_faint(differences: Differences, claim: Claim, precision: Precision) -> Mismatch | None:
    """Compare the elements that are so much smaller than the largest that its floor would hide any error in them.

    That floor is for sums, in which small elements inherit the errors of large ones. So an element that reaches only
    one output is judged among its like. The claim's allowance is what it gets on top of that.
    """
    indices = differences.movable[np.isfinite(claim.gradient[differences.movable])]
    for _ in range(_BANDS):
        sizes = np.abs(claim.gradient[indices])
        indices = indices[4 * precision.tolerance * sizes < precision.floor * sizes.max(initial=0)]
        # The largest stands for them all, since one that is zero, as behind a dead unit, reaches no output.
        if not indices.size or differences.reached_terms(indices[np.abs(claim.gradient[indices]).argmax()]).size > 1:
            return None
        faint = np.zeros_like(claim.gradient)
        faint[indices] = claim.gradient[indices]
        band = replace(claim, allowance=np.maximum(claim.allowance, precision.allowance(faint)))
        finding = _compare_with_slopes(differences, band, indices)
        if isinstance(finding, Mismatch) and _stands_alone(differences, finding, precision):
            return finding
    return None


def _stands_alone(differences: Differences, mismatch: Mismatch, precision: Precision) -> bool:
    """Tell whether an element reaches one output, and is off by more than a quotient of the two is when it cancels."""
    if mismatch.index is None:
        return False
    terms = differences.reached_terms(mismatch.index)
    magnitude = float(differences.magnitudes(mismatch.index) or differences.sizes(mismatch.index))
    rounding = QUOTIENT_ROUNDINGS * min(precision.epsilon, FLOAT32.epsilon) * terms.sum() / magnitude
    return terms.size == 1 and not abs(mismatch.claimed - mismatch.slope.value) <= rounding


def _resolve_doubt(differences: Differences, claim: Claim, doubt: Doubt) -> Mismatch | Doubt | None:
    """Try the steps of narrower dtypes, if the doubt may come from rounding."""
    if doubt.reason not in (reasons.KINK, *reasons.SIGNS_OF_ROUNDING):
        return doubt
    precisions = coarser_than(differences.precision)
    if doubt.reason == reasons.KINK:  # the stairs of float32 look like kinks to the shortest step of float64
        precisions = [FLOAT32] if FLOAT32 in precisions and differences.rounds_outputs_to(FLOAT32) else []
    elif doubt.reason != reasons.STAIRCASE:  # the many points of half precision are costly, so they need a sign
        precisions = [other for other in precisions if other is FLOAT32 or differences.rounds_outputs_to(other)]
    for precision in precisions:
        finding = _compare_coarsely(differences, claim, precision)
        if finding is None:
            is_as_strict = (precision.allowance(claim.gradient) <= claim.allowance).all()
            return None if is_as_strict else replace(doubt, is_partial=True)
        if isinstance(finding, Mismatch) and _holds_over_long_steps(differences, finding):
            return finding
        if isinstance(finding, Doubt) and finding.is_partial:
            doubt = replace(doubt, is_partial=True)
    return doubt


def _holds_over_long_steps(differences: Differences, mismatch: Mismatch) -> bool:
    """Over a long step `floor` has a slope too, so a gradient of zero is not blamed, nor is one at a large value."""
    size = differences.sizes().max() if mismatch.index is None else differences.sizes(mismatch.index)
    return bool(mismatch.claimed and size <= LARGE and abs(mismatch.slope.value) > 10 * mismatch.slope.error)


def _compare_coarsely(differences: Differences, claim: Claim, precision: Precision) -> Mismatch | Doubt | None:
    allowance = np.maximum(claim.allowance, precision.allowance(claim.gradient))
    return _compare(differences.at_precision(precision), replace(claim, allowance=allowance), None)


def _compare(differences: Differences, claim: Claim, verified: Array | None) -> Mismatch | Doubt | None:
    is_finite = np.isfinite(claim.gradient[differences.movable])
    broken = differences.movable[~is_finite]
    finite = differences.movable[is_finite] if broken.size else differences.movable
    of_broken = judge_non_finite(differences, claim, map(int, broken[: _afford(differences, _SCANNED)]))
    if isinstance(of_broken, Mismatch) or not finite.size:
        return of_broken
    if verified is None:
        of_finite = _compare_with_slopes(differences, claim, finite)
    else:
        of_finite = _compare_with_verified(differences, claim, finite, verified)
    if of_finite is None and of_broken is not None:
        return replace(of_broken, is_partial=True)
    return of_finite


def _compare_with_verified(
    differences: Differences, claim: Claim, indices: Array, verified: Array
) -> Mismatch | Doubt | None:
    """Two right gradients may differ at a kink, so differences have the last word on those that do."""
    off = np.nan_to_num(np.abs(claim.gradient - verified)[indices], nan=np.inf)
    excess = off - claim.allowance[indices]
    differing = indices[np.argsort(-excess, kind="stable")[: np.count_nonzero(excess > 0)]]
    finding = _scan(differences, claim, differing[: _afford(differences, _SCANNED)])
    if isinstance(finding, Doubt) and differing.size < indices.size:
        return replace(finding, is_partial=True)
    return finding


def _compare_with_slopes(differences: Differences, claim: Claim, indices: Array) -> Mismatch | Doubt | None:
    if all(_clears(differences, claim, direction) for direction in _projections(differences, claim, indices)):
        return None
    random = differences.direction(indices, seed=1)
    affordable = _afford(differences, _SCANNED)
    if affordable < _GLANCED and _is_drowned_in_jumps(differences, claim, random):
        return _scan(differences, claim, indices[:affordable]) or Doubt(reasons.KINK)
    scanned = _worst_part(differences, claim, indices, affordable)
    if scanned.size > _GLANCED:
        finding = _scan(differences, claim, _worst_part(differences, claim, scanned, _GLANCED))
        if isinstance(finding, Mismatch):
            return finding
    finding = _scan(differences, claim, scanned)
    if isinstance(finding, Mismatch):
        return finding
    # In float64 each element tells for itself. Kinks add up along the gradient to what looks like an error of scale.
    has_kinks = finding is not None and finding.reason not in reasons.SIGNS_OF_ROUNDING
    of_scale: Mismatch | Doubt | None = finding
    if differences.precision is not FLOAT64 and not has_kinks:
        of_scale = _compare_scale(differences, claim, indices)
    if isinstance(of_scale, Mismatch):
        return of_scale
    if of_scale is None and finding is not None and finding.reason in reasons.SIGNS_OF_ROUNDING:
        return replace(finding, is_partial=True)
    if finding is None and scanned.size < indices.size and not agrees_along(differences, claim, random):
        return Doubt(reasons.LOST_PRECISION)
    return finding


def _projections(differences: Differences, claim: Claim, indices: Array) -> Iterator[Array]:
    """Yield a random direction, and one that goes uphill, along which an error of scale adds up."""
    yield differences.direction(indices, seed=1)
    yield np.copysign(differences.direction(indices, seed=2), claim.gradient)


def _clears(differences: Differences, claim: Claim, direction: Array) -> bool:
    """Tell whether a projection agrees so closely, and is so smooth, that no element needs a look of its own."""
    claimed, size, allowed = _project(claim, direction)
    allowed_for_one = float(np.abs(claim.allowance * direction).max())
    for step in differences.precision.steps:
        slope = differences.rough(direction, step)
        if not size and slope.is_exactly_flat:
            return True
        noise = 10 * slope.noise
        slack = allowed / _STRICTNESS + noise
        if not (noise <= allowed_for_one and abs(slope.value - claimed) <= slack):
            continue
        if slope.spread <= _BENDING * step * size + slack:
            return True
        # Many weights that move at once bend a function more. That gap halves with the step, where a kink's stays.
        if abs(2 * differences.rough(direction, step / 2).spread - slope.spread) <= slack:
            return True
    return False


def _is_drowned_in_jumps(differences: Differences, claim: Claim, direction: Array) -> bool:
    """Tell whether kinks or jumps explain all that a projection is off, so that halving would only follow them."""
    slope = differences.rough(direction, min(differences.precision.steps))
    off = abs(slope.value - _project(claim, direction).slope)
    return slope.spread > off / 4 + 10 * slope.noise


def agrees_along(differences: Differences, claim: Claim, direction: Array) -> bool:
    """Tell whether a projection agrees as closely as its elements have to."""
    claimed, _, allowed = _project(claim, direction)
    for step in differences.precision.steps:
        slope = differences.rough(direction, step)
        if slope.noise <= 3 * allowed and abs(slope.value - claimed) <= 3 * (allowed + slope.noise):
            return True
    return False


class _Projection(NamedTuple):
    slope: float  # what the gradient claims
    size: float  # the norm of that sum's terms
    allowed: float  # how far it may be off


def _project(claim: Claim, direction: Array) -> _Projection:
    """Return what a gradient claims along a direction. Elements that do not move may be NaN."""
    moves = direction != 0
    allowed = norm((claim.allowance * direction)[moves])
    terms = (claim.gradient * direction)[moves]
    return _Projection(float(terms.sum()), norm(terms), allowed)


def _compare_scale(differences: Differences, claim: Claim, indices: Array) -> Mismatch | Doubt | None:
    """Find a gradient that is too large or too small throughout, by less than rounding hides in any one element."""
    direction = np.zeros_like(claim.gradient)
    indices = indices[differences.magnitudes(indices) > 0]  # most kinks lie at zero
    direction[indices] = np.sign(claim.gradient[indices]) * differences.sizes(indices)
    claimed = float(claim.gradient[indices] @ direction[indices])
    if not claimed:
        return Doubt(reasons.LOST_PRECISION)
    allowed = float(claim.allowance @ np.abs(direction))
    jitter = differences.jitter(direction)
    slopes = [differences.careful(direction, step, jitter) for step in differences.precision.steps]
    best = min(slopes, key=lambda slope: slope.error)
    off = abs(best.value - claimed)
    if off <= allowed + best.error < claimed / 4:
        return None
    # Kinks in many elements can add up to what looks like a smooth slope, but then it changes with the step.
    is_steady = all(abs(slope.value - best.value) < off / 4 + slope.noise for slope in slopes if slope.step < best.step)
    # A gradient that is far off may be a straight-through estimator's, unless the slope is measured very well.
    is_telling = off < best.value / 4 or best.error < abs(best.value) / 8
    if is_steady and is_telling and allowed + differences.precision.margin * best.error < off:
        return Mismatch(None, claimed, best)
    return Doubt(reasons.LOST_PRECISION)


def _afford(differences: Differences, count: int) -> int:
    """Return how many of this number of elements can be looked at, given the size of the function."""
    size = differences.movable.size + differences.terms.size
    return max(count // (1 + size // _COSTLY), 2)


def _worst_part(differences: Differences, claim: Claim, indices: Array, size: int) -> Array:
    """Halve the elements until no more than `size` are left, keeping each time the half that is further off."""

    def excess(part: Array) -> float:
        direction = differences.direction(part, seed=1)
        slope = differences.rough(direction, differences.precision.steps[0])
        return float(np.nan_to_num(abs(slope.value - claim.gradient[part] @ direction[part]) - slope.spread / 2))

    while indices.size > size:
        indices = max(np.array_split(indices, 2), key=excess)
    return indices


def _scan(differences: Differences, claim: Claim, indices: Array) -> Mismatch | Doubt | None:
    """Give each element a rough difference, and judge those that are most off. Likely kinks come last."""
    step = differences.precision.steps[0]
    largest = float(np.abs(claim.gradient[indices]).max(initial=0))
    excesses = {}
    for index in map(int, indices):
        slope = differences.rough(differences.axis(index), step * float(differences.sizes(index)))
        is_smooth = slope.spread <= _BENDING * step * largest + claim.allowance[index] + 10 * slope.noise
        if not (is_smooth and claim.is_borne_out(index, slope, slope.noise)):
            excess = abs(slope.value - claim.gradient[index]) - slope.spread - claim.allowance[index]
            excesses[index] = np.nan_to_num(excess, nan=-np.inf)

    doubt = None
    is_partial = len(excesses) < indices.size
    for index in sorted(excesses, key=lambda index: -excesses[index])[: _afford(differences, _JUDGED)]:
        finding = judge_finite(differences, claim, index)
        if isinstance(finding, Mismatch):
            return finding
        is_partial = is_partial or finding is None or finding.is_partial
        doubt = doubt or finding
    return doubt and replace(doubt, is_partial=is_partial)
