"""Keeps a variant's probabilities summing to 1. A gradient may take that for granted, as with soft labels."""

from __future__ import annotations

import numpy as np

from no_grad_lint.gradcheck.numerics.precision import PRECISIONS
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.signatures import axis_arguments
from no_grad_lint.gradcheck.running.values import Value


def keeping_probabilities(original: Sample, varied: Sample) -> Sample:
    """Scale the probabilities whose shape or axis has changed to sum to 1 again. Raises `ValueError` if they cannot."""
    arrays = {}
    has_other_axis = _axis_arguments(original) != _axis_arguments(varied)
    for name, value in varied.tensor_arguments.items():
        before = original.values.get(name)
        if before is None or (before.shape == value.shape and not has_other_axis):
            continue
        axes = _axes_that_sum_to_one(before)
        if not axes or not value.array.size:
            continue
        axis = _follow_axis(original, varied, axes, before.array.ndim)
        if not -value.array.ndim <= axis < value.array.ndim or axis % value.array.ndim in _axes_that_sum_to_one(value):
            continue
        totals = value.array.sum(axis, keepdims=True)
        if (value.array < 0).any() or not totals.all():
            raise ValueError(f"{name} would no longer hold probabilities")
        arrays[name] = value.array / totals
    return varied.holding(arrays) if arrays else varied


def _axes_that_sum_to_one(value: Value) -> list[int]:
    array = value.array
    if not value.is_float or value.is_complex or value.pattern or not array.size or (array < 0).any():
        return []
    tolerance = PRECISIONS[value.dtype].tolerance
    is_trivial = bool((array == 1).all())
    return [axis for axis in range(array.ndim) if not is_trivial and np.allclose(array.sum(axis), 1, rtol=tolerance)]


def _follow_axis(original: Sample, varied: Sample, axes: list[int], rank: int) -> int:
    """Return a variant's axis of probabilities: the one that an argument names, or else the same from the end."""
    now = _axis_arguments(varied)
    for key, axis in _axis_arguments(original).items():
        if axis % rank in axes and key in now:
            return now[key]
    return axes[-1] - rank


def _axis_arguments(sample: Sample) -> dict[int | str, int]:
    return axis_arguments(sample.function, sample.arguments)
