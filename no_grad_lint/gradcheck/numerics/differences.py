"""Measures the slopes of a weighted sum of outputs, each with a bound on its error."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Union

import numpy as np

from no_grad_lint.gradcheck.numerics.precision import Array, Precision

_TINIEST = 1e-280  # a step that is relative to a smaller value would underflow
_MOST_CACHED = 100_000  # elements of noise

Indices = Union[int, slice, Array]
ALL = slice(None)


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
        is_counted = np.isfinite(outputs) & (grad_outputs != 0)
        self._counted = ALL if is_counted.all() else is_counted  # a slice takes no copy
        self._outputs = outputs[self._counted]
        self._grad_outputs = grad_outputs[self._counted]

        self.movable = np.flatnonzero(np.isfinite(point)).astype(np.min_scalar_type(-point.size - 1))
        magnitudes = self.magnitudes()
        typical = min(magnitudes.max(initial=0), 1) or 1
        # Powers of two make the steps exact in a narrow dtype.
        self._exponents = np.floor(np.log2(np.maximum(magnitudes, typical))).astype(np.int16)

    # These three are computed on demand, since each is as large as the function's input or output.

    @property
    def terms(self) -> Array:
        """The size of each term of the weighted sum."""
        return np.asarray(np.abs(self._grad_outputs * self._outputs))

    def magnitudes(self, indices: Indices = ALL) -> Array:
        """Return the absolute values of some elements, with zero for those that are not finite or too small to move."""
        magnitudes = np.abs(self._point[indices])
        return np.where((magnitudes >= _TINIEST) & (magnitudes < np.inf), magnitudes, 0)

    def sizes(self, indices: Indices = ALL) -> Array:
        """Return the unit in which each of some elements is moved."""
        return np.asarray(np.ldexp(1.0, self._exponents[indices]))

    def at_precision(self, precision: Precision) -> Differences:
        return Differences(self._function, self._point, self._all_grad_outputs, precision)

    def direction(self, indices: Array, seed: int = 0) -> Array:
        """Return a random direction that moves just these elements, each by about its size."""
        direction = np.zeros_like(self._point)
        direction[indices] = np.ldexp(signed_noise(seed, self._point.shape), self._exponents)[indices]
        return direction

    def axis(self, index: int) -> Array:
        direction = np.zeros_like(self._point)
        direction[index] = 1
        return direction

    def changes(self, direction: Array, step: float = 1) -> Array:
        """Return how each term changes over a step. Outputs that do not move then cost the sum no precision."""
        changes = self._function(self._point + step * direction)[self._counted] - self._outputs
        changes *= self._grad_outputs
        return np.asarray(changes)

    def rough(self, direction: Array, step: float) -> Slope:
        """Return the central difference, from two evaluations. Its spread is the gap between the one-sided ones."""
        below, has_moved_below = self._rise(direction, -step)
        above, has_moved_above = self._rise(direction, step)
        noise = self._rounding(has_moved_below | has_moved_above) / step
        return Slope((above - below) / (2 * step), step, abs(above + below) / step, noise)

    def _rise(self, direction: Array, step: float) -> tuple[float, Array]:
        """Return how the sum changes over a step, and which of its terms do."""
        changes = self.changes(direction, step)
        return float(changes.sum()), changes != 0

    def careful(self, direction: Array, step: float, jitter: float = 0) -> Slope:
        """Return a slope from points up to two steps away. `jitter` is the noise that was measured, if any.

        At a kink the central differences agree at every step, so the one-sided ones have a say.
        """
        offsets, estimators = _estimators(self.precision.points)
        rises = np.zeros_like(offsets)
        has_moved = np.zeros(self._outputs.shape, bool)
        for position in np.flatnonzero(offsets):
            rises[position], moved_terms = self._rise(direction, offsets[position] * step)
            has_moved |= moved_terms
        if not np.isfinite(rises).all():
            return Slope(np.nan, step, np.inf, 0)
        estimates = estimators @ rises / step
        noise = max(self._rounding(has_moved), jitter) * norm(estimators[0]) / step
        return Slope(float(estimates[0]), step, float(np.ptp(estimates)), noise)

    def jitter(self, direction: Array) -> float:
        """Measure the noise of the sum, which exceeds its rounding if the function cancels or works in a narrower type.

        It is measured beside the point, since the point itself may be a kink.
        """
        rises = [self.changes(direction, times * self.precision.noise_step).sum() for times in range(3, 12)]
        return float(np.nan_to_num(np.median(np.abs(np.diff(rises, 4))) / 4))

    def reached_terms(self, index: int) -> Array:
        """Return the sizes of the terms that an element moves."""
        step = self.precision.steps[0] * float(self.sizes(index))
        return np.asarray(self.terms[self.changes(self.axis(index), step) != 0])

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


def signed_noise(seed: int, shape: tuple[int, ...]) -> Array:
    """Return random numbers with two decimals, none so near to zero that it would hide an element."""
    return (_cached_noise if math.prod(shape) <= _MOST_CACHED else _noise)(seed, shape)


def _noise(seed: int, shape: tuple[int, ...]) -> Array:
    noise = np.asarray(np.random.RandomState(seed).choice(np.r_[-150:-49, 50:151] / 100, shape))
    noise.setflags(write=False)
    return noise


_cached_noise = functools.lru_cache(maxsize=32)(_noise)
