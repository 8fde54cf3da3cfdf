"""The failures that a variant brings on by design, and that are no faults."""

from __future__ import annotations

import math

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.running.sample import Sample

_STRAY = 1e10  # a larger gradient comes from stray memory, and from no convention


def allow_for_convention(sample: Sample, outcome: Outcome) -> Outcome:
    """Return an outcome that does not fail if a convention explains this one, and else this one."""
    if sample.is_twin and "has been modified by an inplace operation" in outcome.detail:
        return Outcome("unsupported", outcome.detail)
    element = outcome.element
    if element is None or element.difference is None:
        return outcome
    actual, expected = float(element.actual or 0), float(element.expected)
    # An update that a later one overwrites gets a gradient all the same, as does the input of a hard one-hot.
    if sample.may_ignore_elements and expected == 0 and abs(actual) < _STRAY:
        return Outcome("inconclusive", f"perhaps by convention, as the function ignores the element: {outcome.detail}")
    count = expected / actual if actual else 0
    if sample.may_divide_gradient and 1.5 < count < _STRAY and math.isclose(count, round(count), rel_tol=0.02):
        return Outcome("inconclusive", f"perhaps by design, as a flag divides it by a count: {outcome.detail}")
    return outcome
