"""Compares the gradients of a trial with those of the plain trial, in the same dtype and on the same device."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.judging import wording
from no_grad_lint.gradcheck.judging.conditioning import Conditioning, flat_gradient
from no_grad_lint.gradcheck.judging.references import differences_of, is_erratic, usable_references
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.running.functions import BoundFunction, Gradients
from no_grad_lint.gradcheck.trials import FIRST, Trial


def against_baseline(function: BoundFunction, trial: Trial) -> Outcome:
    """Run a first-order trial that freezes inputs or leaves outputs unused."""
    varied = function.freezing(trial.frozen)
    if trial.used is None:
        gradients = varied.gradients
        baseline, source = function, "with nothing frozen"
    else:
        gradients = varied.gradients_from([trial.used])
        zeros = {name: np.zeros_like(output.array) for name, output in function.outputs.items() if name != trial.used}
        baseline, source = replace(function, given_grad_outputs=zeros), "with zeros for the other outputs"

    if misfit := wording.find_misfit(varied, gradients):
        if wording.find_misfit(varied, baseline.gradients):
            return Outcome("skipped", f"`{FIRST}` fails already")
        return misfit
    failures: dict[str, Outcome] = {}
    for name in varied.inputs:
        index = _find_most_different(baseline, name, gradients)
        if index is None:
            continue
        if not failures and is_erratic(function):
            return wording.ERRATIC
        value = function.values[name]
        actual = None if gradients[name] is None else flat_gradient(gradients, name, value)[index]
        expected = flat_gradient(baseline.gradients, name, value)[index]
        failures[name] = wording.wrong_element(name, value, index, actual, expected, source)
    return wording.first_of(failures) if failures else Outcome("ok")


def _find_most_different(baseline: BoundFunction, name: str, gradients: Gradients) -> int | None:
    """Return the element of a gradient that is furthest beyond its allowance, or None if none is.

    Where the baseline is not finite it says nothing, since zero times infinity is in it.
    """
    value = baseline.values[name]
    expected = flat_gradient(baseline.gradients, name, value)
    off = np.nan_to_num(np.abs(flat_gradient(gradients, name, value) - expected), nan=np.inf)
    off[~np.isfinite(expected)] = 0
    allowance = baseline.precision.allowance(expected)
    if not (off > allowance).any():
        return None
    reference = next(usable_references(baseline)).of(baseline)
    conditioning = Conditioning(reference, baseline.precision)
    excess = off - np.maximum(allowance, conditioning.allowance(name))
    if not (excess > 0).any():
        return None
    if conditioning.vanishes(name, differences_of(reference, name), {**baseline.gradients, name: gradients[name]}):
        return None
    return int(np.argmax(excess))
