"""Works out how far rounding can move the gradient of a right kernel.

A right kernel gives the exact gradient of inputs that are a few roundings off. So the inputs are shaken by that much,
and the reference shows how far its gradient moves. That takes in sums that cancel, matrices that are nearly singular,
and kinks that lie within a rounding of the point.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from no_grad_lint.gradcheck.numerics.differences import Differences, norm
from no_grad_lint.gradcheck.numerics.precision import Array, Precision
from no_grad_lint.gradcheck.running.functions import BoundFunction, Gradients
from no_grad_lint.gradcheck.running.values import Value, joined

_SHAKES = 12
_SAFETY = 1.5  # the largest of a few random shakes is not the largest that there is
_LARGEST_SHAKE = 0.25  # relative to the inputs


class Conditioning:
    """The conditioning of a reference, for a kernel that computes in the given precision."""

    def __init__(self, reference: BoundFunction, precision: Precision) -> None:
        self._reference = reference
        self._precision = precision
        self._rounding = precision.roundings * precision.epsilon

    def allowance(self, name: str) -> Array:
        """Return how far rounding can move each element of an input's gradient."""
        value = self._reference.values[name]
        moves = np.zeros_like(value.flat)
        for shaken in self._shaken_gradients:
            before, after = flat_gradient(self._reference.gradients, name, value), flat_gradient(shaken, name, value)
            moves = np.fmax(moves, np.abs(after - before))
        return np.asarray(_SAFETY * np.nan_to_num(moves, posinf=0))

    def allowance_for_zero(self, name: str, differences: Differences, gradients: Gradients) -> float:
        """Return how large the rounding errors may be in a gradient that should vanish, or 0 if it should not.

        Such a gradient, as of a bias ahead of a normalization, has no scale of its own, so it borrows one.
        """
        direction = differences.direction(differences.movable, seed=4)
        slope = differences.careful(direction, differences.precision.steps[0], differences.jitter(direction))
        if not abs(slope.value) + slope.spread <= 30 * slope.noise:
            return 0
        scales = [differences.terms.max(initial=0) / differences.sizes.max(initial=1e-300)]
        for other, gradient in gradients.items():
            if other != name and gradient is not None:
                scales.append(np.abs(np.nan_to_num(gradient.flat, posinf=0, neginf=0)).max(initial=0))
        relative = self._precision.epsilon**0.5
        return float(relative * max(scales) + min(relative, 1000 * self._precision.epsilon))

    @cached_property
    def _shaken_gradients(self) -> list[Gradients]:
        reference = self._reference
        try:
            reference.gradients  # noqa: B018  (to see whether it has any)
        except Exception:
            return []
        random = np.random.RandomState(0)
        amplitude = min(self._rounding / self._responsiveness(), max(_LARGEST_SHAKE, self._rounding))
        results = []
        for _ in range(_SHAKES):
            arrays = {name: _shake(value, amplitude, random) for name, value in self._floats().items()}
            grad_outputs = {
                name: _shake(value, self._rounding, random) for name, value in reference.grad_outputs.items()
            }
            try:
                results.append(replace(reference.moved(arrays), given_grad_outputs=grad_outputs).gradients)
            except Exception:  # it has left the function's domain
                continue
        return results

    def _responsiveness(self) -> float:
        """Return the relative change of the outputs for a relative change of the inputs, at most 1.

        A kernel may compute the gradient from the rounded output, as `1 - y * y` does for `tanh`. Where the output
        hardly responds, its rounding stands for a much larger change of the inputs.
        """
        outputs = joined(self._reference.outputs.values())
        is_finite = np.isfinite(outputs)
        amplitude = max(self._rounding, 1e-6)
        random = np.random.RandomState(1)
        scaled = {name: value.array * (1 + amplitude) for name, value in self._floats().items()}
        shaken = {name: _shake(value, amplitude, random) for name, value in self._floats().items()}
        changes = [0.0]
        for arrays in (scaled, shaken):
            try:
                moved = joined(self._reference.moved(arrays).outputs.values())
                changes.append(norm(np.nan_to_num(moved - outputs)[is_finite]))
            except Exception:  # it has left the function's domain
                continue
        size = amplitude * norm(outputs[is_finite])
        if max(changes) >= size:
            return 1
        return max(max(changes) / size, 1e-30)

    def _floats(self) -> dict[str, Value]:
        return {name: self._reference.values[name] for name in self._reference.inputs}


def flat_gradient(gradients: Gradients, name: str, value: Value) -> Array:
    """Return an input's gradient as a flat vector. One that is absent or has the wrong shape counts as zeros."""
    gradient = gradients[name]
    if gradient is None or gradient.flat.shape != value.flat.shape:
        return np.zeros_like(value.flat)
    return gradient.flat


def _shake(value: Value, amplitude: float, random: np.random.RandomState) -> Array:
    """Move each element up or down by up to this share of itself."""
    shares = amplitude * random.uniform(0.5, 1, value.flat.shape) * random.choice([-1, 1], value.flat.shape)
    return value.shaped(value.flat * (1 + shares))
