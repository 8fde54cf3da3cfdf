"""Measures the slopes of a weighted sum of outputs, each with a bound on its error."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from no_grad_lint.gradcheck.numerics.precision import Array, Precision

_TINIEST = 1e-280  # a step that is relative to a smaller value would underflow


@dataclass(frozen=True)
class Slope:
    value: float
    step: float
    spread: float  # between the estimates from the left, the right and both sides; a kink or a jump makes it large
    noise: float  # what rounding alone can do

    @property
    def error(self) -> float:
        return self.spread + self.noise

    @property
    def is_smooth(self) -> bool:
        return self.spread <= 0.01 * abs(self.value) + 10 * self.noise

    @property
    def is_exactly_flat(self) -> bool:
        """Whether nothing moved, and the outputs are not so large that they would have absorbed a real slope."""
        return self.value == self.spread == 0 and self.noise <= 1e-3


class Differences:
    """The slopes of `grad_outputs @ function(x)` near a point. The function gives NaN where it is not defined."""

    def __init__(
        self, function: Callable[[Array], Array], point: Array, grad_outputs: Array, precision: Precision
    ) -> None:
        self.precision = precision
        self._function = function
        self._point = point
        self._all_grad_outputs = grad_outputs
        outputs = function(point)
        self._counted = np.isfinite(outputs) & (grad_outputs != 0)
        self._outputs = outputs[self._counted]
        self._grad_outputs = grad_outputs[self._counted]
        self.terms = np.abs(self._grad_outputs * self._outputs)  # of the weighted sum

        self.movable = np.flatnonzero(np.isfinite(point))
        self.magnitudes = np.abs(np.nan_to_num(point, posinf=0, neginf=0))
        self.magnitudes[self.magnitudes < _TINIEST] = 0
        typical = min(self.magnitudes.max(initial=0), 1) or 1
        # Powers of two make the steps exact in a narrow dtype.
        self.sizes = 2 ** np.floor(np.log2(np.maximum(self.magnitudes, typical)))

    def at_precision(self, precision: Precision) -> Differences:
        return Differences(self._function, self._point, self._all_grad_outputs, precision)

    def direction(self, indices: Array, seed: int = 0) -> Array:
        """Return a random direction that moves just these elements, each by about its size."""
        direction = np.zeros_like(self._point)
        direction[indices] = (signed_noise(seed, self._point.shape) * self.sizes)[indices]
        return direction

    def axis(self, index: int) -> Array:
        direction = np.zeros_like(self._point)
        direction[index] = 1
        return direction

    def changes(self, move: Array) -> Array:
        """Return how each term changes. Outputs that do not move then cost the sum no precision."""
        return np.asarray(self._grad_outputs * (self._function(self._point + move)[self._counted] - self._outputs))

    def rough(self, direction: Array, step: float) -> Slope:
        """Return the central difference, from two evaluations. Its spread is the gap between the one-sided ones."""
        below = self.changes(-step * direction)
        above = self.changes(step * direction)
        value = float(np.sum(above - below)) / (2 * step)
        gap = abs(float(np.sum(above + below))) / step
        return Slope(value, step, gap, self._rounding((below != 0) | (above != 0)) / step)

    def careful(self, direction: Array, step: float, jitter: float = 0) -> Slope:
        """Return a slope from points up to two steps away. `jitter` is the noise that was measured, if any.

        At a kink the central differences agree at every step, so the one-sided ones have a say.
        """
        offsets, estimators = _estimators(self.precision.points)
        rises = np.zeros_like(offsets)
        has_moved = np.zeros(self.terms.shape, bool)
        for position in np.flatnonzero(offsets):
            changes = self.changes(offsets[position] * step * direction)
            rises[position] = changes.sum()
            has_moved |= changes != 0
        if not np.isfinite(rises).all():
            return Slope(np.nan, step, np.inf, 0)
        estimates = estimators @ rises / step
        noise = max(self._rounding(has_moved), jitter) * norm(estimators[0]) / step
        return Slope(float(estimates[0]), step, float(np.ptp(estimates)), noise)

    def jitter(self, direction: Array) -> float:
        """Measure the noise of the sum, which exceeds its rounding if the function cancels or works in a narrower type.

        It is measured beside the point, since the point itself may be a kink.
        """
        rises = [self.changes(times * self.precision.noise_step * direction).sum() for times in range(3, 12)]
        return float(np.nan_to_num(np.median(np.abs(np.diff(rises, 4))) / 4))

    def count_reached(self, index: int) -> int:
        """Return how many outputs an element moves."""
        return int(np.count_nonzero(self.changes(self.precision.steps[0] * self.sizes[index] * self.axis(index))))

    def rounds_outputs_to(self, precision: Precision) -> bool:
        """Tell whether the outputs have no more digits than a dtype holds, even where the inputs have more."""
        nearby = self._function(self._point + 1e-4 * self.direction(self.movable, seed=5))[self._counted]
        mantissas = np.ldexp(np.frexp(nearby)[0], round(-np.log2(precision.epsilon)))
        return bool((mantissas == mantissas.round()).all() and (nearby != nearby.round()).any())

    def _rounding(self, has_moved: Array) -> float:
        """Return the least by which a rise is uncertain. If no output moved, any one may have absorbed the step."""
        if has_moved.any():
            return self.precision.epsilon * norm(self.terms[has_moved])
        return self.precision.epsilon * float(self.terms.max(initial=0))


@functools.lru_cache(maxsize=None)
def _estimators(points: int) -> tuple[Array, Array]:
    """Return offsets from -2 to 2, and rows of weights that turn the rises there into estimates of the slope.

    The estimates come from a cubic through all the points, and from a parabola through those on each side.
    """
    offsets = np.linspace(-2, 2, 2 * points + 1)
    rows = []
    for is_used, degree in ((np.isfinite(offsets), 3), (offsets <= 0, 2), (offsets >= 0, 2)):
        row = np.zeros_like(offsets)
        row[is_used] = np.linalg.pinv(np.vander(offsets[is_used], degree + 1, increasing=True))[1]
        rows.append(row)
    return offsets, np.array(rows)


def norm(vector: Array) -> float:
    """Return the Euclidean norm, without the overflow or underflow of squaring."""
    largest = float(np.abs(vector).max(initial=0))
    if not 0 < largest < np.inf:
        return largest
    return largest * float(np.linalg.norm(vector / largest))


@functools.lru_cache(maxsize=32)
def signed_noise(seed: int, shape: tuple[int, ...]) -> Array:
    """Return random numbers with two decimals, none so near to zero that it would hide an element."""
    noise = np.asarray(np.random.RandomState(seed).choice(np.r_[-150:-49, 50:151], shape) / 100)
    noise.setflags(write=False)
    return noise
