"""Works out how far rounding can move the gradient of a right kernel.

A right kernel gives the exact gradient of inputs that are a few roundings off. So the inputs are shaken by that much,
and the reference shows how far its gradient moves. That takes in sums that cancel, matrices that are nearly singular,
and kinks that lie within a rounding of the point.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import cached_property

import numpy as np

from no_grad_lint.gradcheck.judging.references import differences_of
from no_grad_lint.gradcheck.numerics.differences import Differences, Slope, norm
from no_grad_lint.gradcheck.numerics.precision import FLOAT32, QUOTIENT_ROUNDINGS, Array, Precision
from no_grad_lint.gradcheck.running.functions import BoundFunction, Gradients
from no_grad_lint.gradcheck.running.values import Value, joined

_SHAKES = 12
_SAFETY = 1.5  # the largest of a few random shakes is not the largest that there is
_SHRINKS = (1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 64, 1 / 4096)  # the last only shows whether there is a bound
_OUTPUT_ROUNDINGS = 2
_LONG_STEP = 1 / 8
_NUDGE = 1 / 32  # a relative change that no dtype rounds away
_LARGEST_SHAKE = 0.25  # relative to the inputs


class Conditioning:
    """The conditioning of a reference, for a kernel that computes in the given precision."""

    def __init__(self, reference: BoundFunction, precision: Precision) -> None:
        self._reference = reference
        self._precision = precision
        self._rounding = precision.roundings * precision.epsilon
        self._term_rounding = max(self._rounding, 4 * FLOAT32.epsilon)  # Paddle holds float attributes in float32

    def allowance(self, name: str) -> Array:
        """Return how far rounding can move each element of an input's gradient."""
        value = self._reference.values[name]
        moves = np.zeros_like(value.flat)
        for shaken in self._shaken_gradients:
            before = flat_gradient(self._reference.gradients, name, value)
            after = flat_gradient(shaken, name, value)
            moves = np.fmax(moves, np.abs(after - before))
        of_terms = self._term_rounding * self._unsaturated_sizes(name) + self._quotient_rounding(name)
        return np.asarray(np.nan_to_num(_SAFETY * moves + of_terms, posinf=0))

    def _quotient_rounding(self, name: str) -> Array:
        """Return the rounding of terms as large as an output over its input, which cancel in a normalization.

        In half precision that would excuse any error, and the shakes come near it anyway.
        """
        point = self._reference.values[name].flat
        terms = joined(self._reference.outputs.values()) * joined(self._reference.grad_outputs.values())
        if terms.shape != point.shape or self._precision.epsilon > FLOAT32.epsilon:
            return np.zeros_like(point)
        return np.asarray(np.nan_to_num(QUOTIENT_ROUNDINGS * self._precision.epsilon * abs(terms / point), posinf=0))

    def _unsaturated_sizes(self, name: str) -> Array:
        """Return how large each element of a gradient gets on the way to smaller inputs, unless it has no bound there.

        Where a function is saturated, as `softmax` is for a confident row, its small gradient is the difference of
        terms of that size.
        """
        value = self._reference.values[name]
        sizes = [np.abs(flat_gradient(gradients, name, value)) for gradients in self._shrunk_gradients]
        if not sizes:
            return np.zeros_like(value.flat)
        largest = np.fmax.reduce(sizes[:-1])
        return np.where(sizes[-1] <= 2 * largest, largest, 0)

    @cached_property
    def _shrunk(self) -> list[BoundFunction]:
        floats = self._inputs().items()
        return [self._reference.moved({name: value.array * factor for name, value in floats}) for factor in _SHRINKS]

    @cached_property
    def _shrunk_gradients(self) -> list[Gradients]:
        try:
            return [function.gradients for function in self._shrunk]
        except Exception:  # it has left the function's domain
            return []

    def vanishes(self, name: str, differences: Differences, gradients: Gradients) -> bool:
        """Tell whether an input's gradient should be zero throughout, and is so but for rounding.

        Such a gradient, as of a bias ahead of a normalization, has no scale of its own, so it borrows one.
        """
        gradient = flat_gradient(gradients, name, self._reference.values[name])
        scales = [differences.terms.max(initial=0) / differences.sizes().max(initial=1e-300)]
        for other in gradients.values():
            if other is not None:
                scales.append(np.abs(np.nan_to_num(other.flat, posinf=0, neginf=0)).max(initial=0))
        relative = self._precision.epsilon**0.5
        if not np.abs(gradient).max(initial=0) <= relative * max(scales) + min(relative, 1e3 * self._precision.epsilon):
            return False
        random = differences.direction(differences.movable, seed=4)
        step = differences.precision.steps[0]
        if not gradient.any():
            rough = differences.rough(random, step)
            if rough.is_exactly_flat or abs(rough.value) > 1e6 * rough.noise > 0:  # a quick answer, either way
                return rough.is_exactly_flat
        for direction in (np.copysign(random, gradient), random):
            slope = differences.careful(direction, step, differences.jitter(direction))
            if not (abs(slope.value) <= 5 * slope.noise and slope.spread <= 30 * slope.noise):
                return False
        # A tiny slope beside a large term shows only over a long step.
        slope = differences.careful(random, _LONG_STEP, differences.jitter(random))
        return not abs(slope.value) > 30 * slope.error

    def bears_out(self, name: str, index: int, slope: Slope, off: float) -> bool:
        """Tell whether the slope itself is as unsteady as the allowance has it.

        The allowance comes from the reference's gradient, which changes at random if it is never written.
        """
        moves = [self._quotient_rounding(name)[index]]
        for function in (*self._shaken, *self._shrunk):
            with contextlib.suppress(Exception):  # it has left the function's domain
                differences = differences_of(function, name)
                other = differences.rough(differences.axis(index), slope.step).value
                moves.append(self._term_rounding * abs(other) if function in self._shrunk else abs(other - slope.value))
        return not off > 4 * _SAFETY * np.nanmax(moves) + slope.error

    @cached_property
    def _shaken(self) -> list[BoundFunction]:
        reference = self._reference
        random = np.random.RandomState(0)
        for_outputs = _OUTPUT_ROUNDINGS * self._precision.epsilon / self._responsiveness()
        amplitude = max(self._rounding, min(for_outputs, _LARGEST_SHAKE))
        functions = []
        for _ in range(_SHAKES):
            arrays = {name: _shake(value, amplitude, random) for name, value in self._inputs().items()}
            grad_outputs = {
                name: _shake(value, self._rounding, random) for name, value in reference.grad_outputs.items()
            }
            functions.append(replace(reference.moved(arrays), given_grad_outputs=grad_outputs))
        return functions

    @cached_property
    def _shaken_gradients(self) -> list[Gradients]:
        """The gradients of the reference and of its shakes, or none if it has none."""
        results = []
        for function in (self._reference, *self._shaken):
            try:
                results.append(function.gradients)
            except Exception:  # it has left the function's domain, or its backward is written for one dtype
                if function is self._reference:
                    break
        return results

    def _responsiveness(self) -> float:
        """Return the relative change of the outputs for a relative change of the inputs, at most 1.

        A kernel may compute the gradient from the rounded output, as `1 - y * y` does for `tanh`. Where the output
        hardly responds, its rounding stands for a much larger change of the inputs.
        """
        outputs = joined(self._reference.outputs.values())
        is_finite = np.isfinite(outputs)
        random = np.random.RandomState(1)
        scaled = {name: value.array * (1 + _NUDGE) for name, value in self._inputs().items()}
        shaken = {name: _shake(value, _NUDGE, random) for name, value in self._inputs().items()}
        changes = [0.0]
        for arrays in (scaled, shaken):
            try:
                moved = joined(self._reference.moved(arrays).outputs.values())
                changes.append(norm(np.nan_to_num(moved - outputs)[is_finite]))
            except Exception:  # it has left the function's domain
                continue
        size = _NUDGE * norm(outputs[is_finite])
        if max(changes) >= size:
            return 1
        return max(max(changes) / size, 1e-30)

    def _inputs(self) -> dict[str, Value]:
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
