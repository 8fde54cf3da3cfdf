"""The failures that a variant brings on by design, and that are no faults."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.judging.ambiguities import with_ties_broken
from no_grad_lint.gradcheck.numerics.precision import Array
from no_grad_lint.gradcheck.outcomes import Omission, Outcome
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import Value, joined
from no_grad_lint.gradcheck.variants.variant import Refused, agree, prepared_like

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
        omission = Omission(element.of, "gets no gradient when it is given, which is right only if it is a constant")
        return Outcome("inconclusive", detail, is_partial=True, omissions=(omission,))
    if conventions.may_ignore_elements and expected == 0 and abs(actual) < _STRAY:
        return Outcome("inconclusive", f"perhaps by convention, as the function ignores the element: {outcome.detail}")
    tolerance = 4 * sample.bound.precision.tolerance
    if any(math.isclose(actual * count, expected, rel_tol=tolerance) for count in conventions.divisors):
        return Outcome("inconclusive", f"perhaps by design, as a flag divides it by a count: {outcome.detail}")
    return outcome


def _may_ignore_elements(varied: Sample) -> bool:
    """Tell whether a flag that changes the outputs may, by convention, leave a gradient to an element that it ignores.

    It may make a repeated index overwrite, as in `scatter`, or make the whole function flat, as a hard one-hot is.
    """
    if any(np.unique(array).size < array.size for array in _integers(varied)):
        return True
    here, nearby = (joined(function.outputs.values()) for function in (varied.bound, with_ties_broken(varied.bound)))
    return np.allclose(nearby, here, rtol=0, atol=4 * varied.bound.precision.epsilon * abs(here).max(initial=0))


def _gradient_divisors(varied: Sample) -> frozenset[int]:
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


def allowing_for_switch(original: Sample, unswitched: Sample, sample: Sample) -> Sample:
    """Note the conventions by which a flag or a string may be meant to give another gradient than the derivative."""
    try:
        before = prepared_like(original, unswitched).bound.outputs
    except Exception:  # the other half of a pair does not work alone
        before = {}
    if _only_completes_a_basis(before, sample):
        raise Refused("it only adds arbitrary columns to the outputs")
    if agree(before, sample.bound.outputs, original):
        return sample.with_conventions(divisors=_gradient_divisors(sample))
    return sample.with_conventions(may_ignore_elements=_may_ignore_elements(sample))


def _only_completes_a_basis(before: Mapping[str, Value], varied: Sample) -> bool:
    """Tell whether an option only adds arbitrary columns, as `full_matrices` does in `svd`. Those get no gradient."""
    after = varied.bound.outputs
    if before.keys() != after.keys() or any(before[name].array.ndim != after[name].array.ndim for name in before):
        return False
    if all(before[name].array.shape == after[name].array.shape for name in before):
        return False
    blocks = {
        name: replace(after[name], array=after[name].array[tuple(map(slice, before[name].array.shape))])
        for name in before
    }
    return agree(before, blocks, varied)
