"""The failures that a variant brings on by design, and that are no faults."""

from __future__ import annotations

import math

import numpy as np

from no_grad_lint.gradcheck.judging.ambiguities import with_ties_broken
from no_grad_lint.gradcheck.numerics.precision import Array
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import joined

_STRAY = 1e10  # a larger gradient comes from stray memory, and from no convention


def allow_for_convention(sample: Sample, outcome: Outcome) -> Outcome:
    """Return an outcome that does not fail if a convention explains this one, and else this one."""
    conventions = sample.conventions
    if conventions.is_twin and "has been modified by an inplace operation" in outcome.detail:
        return Outcome("unsupported", outcome.detail)
    element = outcome.element
    if element is None or element.difference is None:
        return outcome
    actual, expected = float(element.actual or 0), float(element.expected)
    if element.of == conventions.may_be_constant and element.actual is None:
        detail = f"perhaps by design, as for a label: {outcome.detail}"
        return Outcome("inconclusive", detail, is_partial=True)
    if conventions.may_ignore_elements and expected == 0 and abs(actual) < _STRAY:
        return Outcome("inconclusive", f"perhaps by convention, as the function ignores the element: {outcome.detail}")
    tolerance = 4 * sample.bound.precision.tolerance
    if any(math.isclose(actual * count, expected, rel_tol=tolerance) for count in conventions.divisors):
        return Outcome("inconclusive", f"perhaps by design, as a flag divides it by a count: {outcome.detail}")
    return outcome


def may_ignore_elements(varied: Sample) -> bool:
    """Tell whether a flag that changes the outputs may, by convention, leave a gradient to an element that it ignores.

    It may make a repeated index overwrite, as in `scatter`, or make the whole function flat, as a hard one-hot is.
    """
    if any(np.unique(array).size < array.size for array in _integers(varied)):
        return True
    here, nearby = (joined(function.outputs.values()) for function in (varied.bound, with_ties_broken(varied.bound)))
    return np.allclose(nearby, here, rtol=0, atol=4 * varied.bound.precision.epsilon * abs(here).max(initial=0))


def gradient_divisors(varied: Sample) -> frozenset[int]:
    """Return the counts by which a flag that leaves the outputs alone may divide the gradient, as its whole purpose.

    Those are what the integer arguments say: the length of a sequence, or how often an index occurs.
    """
    counts: set[int] = set()
    for array in _integers(varied):
        values, frequencies = np.unique(array, return_counts=True)
        counts.update(values.tolist(), frequencies.tolist())
    return frozenset(count for count in counts if count > 1)


def _integers(sample: Sample) -> list[Array]:
    return [value.array for value in sample.tensor_arguments.values() if value.is_integer and value.array.size]
