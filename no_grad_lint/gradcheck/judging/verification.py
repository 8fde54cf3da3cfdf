"""Holds a function's gradients against the differences of the best reference that there is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.judging import wording
from no_grad_lint.gradcheck.judging.judge import Judge
from no_grad_lint.gradcheck.judging.references import (
    is_erratic,
    is_seeded,
    usable_references,
)
from no_grad_lint.gradcheck.numerics.findings import Mismatch
from no_grad_lint.gradcheck.outcomes import DO_NOT_RETURN, Omission, Outcome
from no_grad_lint.gradcheck.running.functions import BoundFunction, Gradients
from no_grad_lint.gradcheck.running.settings import CPU
from no_grad_lint.gradcheck.running.values import joined


def against_differences(judged: BoundFunction) -> Outcome:
    """Judge the gradient of each input. Raises what Paddle does in computing them."""
    if misfit := wording.find_misfit(judged, judged.gradients):
        return misfit
    is_finite = np.isfinite(joined(judged.outputs.values()))
    undefined = np.count_nonzero(~is_finite)
    if undefined and undefined == is_finite.size:
        return Outcome("inconclusive", "no output is finite at these inputs")
    if is_erratic(judged, repeats=1):
        return wording.ERRATIC

    outcome = _against_best_reference(judged)
    if undefined:
        outcome = outcome.with_reservation(f"the function is not finite in {undefined} of {is_finite.size} outputs")
    return replace(outcome, omissions=(*outcome.omissions, *_unchecked_outputs(judged)))


def _unchecked_outputs(judged: BoundFunction) -> Iterator[Omission]:
    for name, output in judged.outputs.items():
        if not np.isfinite(output.array).any():
            yield Omission(name, "has no finite element" if output.array.size else "is empty", DO_NOT_RETURN)


def _against_best_reference(judged: BoundFunction) -> Outcome:
    """Go through the references until one bears the gradient out, or is the same function and so has the last word.

    A random mask, an arbitrary sign or a constant that goes by the dtype makes a reference another function. But so
    does bad conditioning, and then what that reference did verify is the best that there is.
    """
    partial = None
    has_passed_over = False
    for reference in usable_references(judged):
        judge = Judge(judged, judged.gradients, reference)
        outcome = judge.outcome()
        if outcome.verdict == "ok" or judge.has_same_outputs:
            break
        has_passed_over = True
        if outcome.is_partial:
            partial = partial or outcome
    if partial and not (outcome.failed or outcome.verified_something):
        return partial
    if has_passed_over and judged.device != CPU and not is_seeded(judged):
        return outcome.with_reservation("its outputs differ from the CPU's, so it was compared with its own slopes")
    return outcome


def contradicts(judged: BoundFunction, gradients: Gradients) -> bool:
    """Tell whether gradients from elsewhere than Paddle are clearly not those of the function."""
    judge = Judge(judged, gradients, next(usable_references(judged)))
    return any(isinstance(judge.finding(name), Mismatch) for name in gradients)
