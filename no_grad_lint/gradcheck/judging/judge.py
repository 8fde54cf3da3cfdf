"""Judges the gradient of each input by the differences of one reference."""

from __future__ import annotations

import functools
from dataclasses import replace
from functools import cached_property

import numpy as np

from no_grad_lint.gradcheck.judging import ambiguities, wording
from no_grad_lint.gradcheck.judging.conditioning import Conditioning, flat_gradient
from no_grad_lint.gradcheck.judging.references import (
    ITSELF,
    Reference,
    differences_of,
    is_erratic,
    output_error,
)
from no_grad_lint.gradcheck.numerics.comparison import compare, compare_faint
from no_grad_lint.gradcheck.numerics.differences import Differences
from no_grad_lint.gradcheck.numerics.elements import Claim
from no_grad_lint.gradcheck.numerics.findings import Doubt, Mismatch
from no_grad_lint.gradcheck.numerics.precision import PRECISIONS, Array, Precision
from no_grad_lint.gradcheck.outcomes import CLOSE_OVER, Difference, Omission, Outcome
from no_grad_lint.gradcheck.reasons import ILL_CONDITIONED, LOST_PRECISION, SIGNS_OF_ROUNDING, TRIANGLE, UNBOUNDED
from no_grad_lint.gradcheck.running.functions import BoundFunction, Gradients

_MOST_DOUBTS = 3  # that an outcome names
_SAME_OUTPUTS = 2  # outputs further apart than this many tolerances come from different functions
_SLACK = 1.5  # a pass that needed more than this many times the usual allowance says so
_PLAINLY_OFF = 4  # times all that rounding explains
_LARGE_OUTPUTS = 1e3  # relative to the inputs; they can absorb a slope that matters


class Judge:
    """Compares some gradients of the judged function with one reference."""

    def __init__(self, judged: BoundFunction, gradients: Gradients, how: Reference) -> None:
        self._judged = judged
        self._gradients = gradients
        self._how = how
        self._reference = how.of(judged)
        self._conditioning = functools.lru_cache(lambda precision: Conditioning(self._reference, precision))

    @property
    def has_same_outputs(self) -> bool:
        return self._output_error <= _SAME_OUTPUTS * self._judged.precision.tolerance

    @cached_property
    def _output_error(self) -> float:
        return output_error(self._judged, self._reference)

    def outcome(self) -> Outcome:
        failures: dict[str, Outcome] = {}
        doubts = []
        omissions = []
        for name in self._judged.inputs:
            value = self._judged.values[name]
            finding = self.finding(name)
            if finding is not None and self._is_erratic:
                return wording.ERRATIC
            if isinstance(finding, Mismatch):
                finding = self._as_ambiguity(name, finding)
            if isinstance(finding, Mismatch):
                failures[name] = self._blame(name, finding)
                continue
            if finding is None and not np.isfinite(value.flat).all():
                finding = Doubt("inputs that are not finite", is_partial=bool(np.isfinite(value.flat).any()))
            if finding is not None:
                doubts.append(f"{finding.reason}, at {wording.describe_place(name, value, finding.index)}")
            if not value.array.size:
                omissions.append(Omission(name, "is empty", CLOSE_OVER))
            elif finding is not None and not finding.is_partial:
                omissions.append(
                    Omission(
                        name, f"has no element that differences can judge at these values: {finding.reason}", CLOSE_OVER
                    )
                )
        if failures:
            return replace(wording.first_of(failures), omissions=tuple(omissions))
        if not doubts:
            return Outcome("ok", omissions=tuple(omissions))
        has_verified = len(omissions) < len(self._judged.inputs)
        detail = "; ".join(doubts[:_MOST_DOUBTS])
        return Outcome("inconclusive", detail, is_partial=has_verified, omissions=tuple(omissions))

    @cached_property
    def _is_erratic(self) -> bool:
        return is_erratic(self._judged)

    def finding(self, name: str) -> Mismatch | Doubt | None:
        """Compare one input's gradient: at first with the usual allowance, and then with all that rounding explains."""
        value = self._judged.values[name]
        precision = self._precision_for(name)
        differences = differences_of(self._reference, name)
        gradient = flat_gradient(self._gradients, name, value)
        claim = Claim(gradient, precision.allowance(gradient), precision.largest)
        vanishes = self._conditioning(precision).vanishes(name, differences, self._gradients)
        if vanishes and differences.terms.max(initial=0) <= _LARGE_OUTPUTS * differences.sizes().max(initial=1):
            return None
        verified, doubt = self._verify_reference(name, differences)
        first_finding = compare(differences, claim, verified)
        if not isinstance(first_finding, Mismatch) and (faint := self._find_faint(name, differences, claim)):
            return faint
        if first_finding is None:
            return doubt
        if ambiguities.folds_onto_triangle(value, differences, claim):
            return Doubt(TRIANGLE, first_finding.index)
        if isinstance(first_finding, Doubt):
            return first_finding
        if vanishes:
            return Doubt(LOST_PRECISION, first_finding.index, is_partial=False)

        return self._allow_for_rounding(name, differences, claim, verified, first_finding) or doubt

    def _allow_for_rounding(
        self, name: str, differences: Differences, claim: Claim, verified: Array | None, mismatch: Mismatch
    ) -> Mismatch | Doubt | None:
        """Compare again, with an allowance for all that rounding explains."""
        precision = self._precision_for(name)
        conditioning = self._conditioning(precision)
        usual = claim.allowance
        if self.has_same_outputs and precision is self._judged.precision:
            # A kernel whose forward is less exact than its dtype, as with TF32, may have a backward as inexact.
            largest = np.abs(claim.gradient[np.isfinite(claim.gradient)]).max(initial=0)
            usual = np.maximum(usual, 2 * self._output_error * largest)
        allowance = np.maximum(usual, conditioning.allowance(name))
        off = abs(mismatch.claimed - mismatch.slope.value)
        index = mismatch.index
        if index is not None and not off <= _PLAINLY_OFF * usual[index]:
            is_explained = off <= _PLAINLY_OFF * allowance[index]
            if not (is_explained and conditioning.bears_out(name, index, mismatch.slope, off)):
                return mismatch
        finding = compare(differences, replace(claim, allowance=allowance), verified)
        if finding is None and index is None:
            return Doubt(ILL_CONDITIONED)
        if finding is None and off > _SLACK * claim.allowance.max():
            return Doubt(ILL_CONDITIONED, index)
        return finding

    def _find_faint(self, name: str, differences: Differences, claim: Claim) -> Mismatch | None:
        """Judge the elements that are much smaller than the largest. The conditioning is worked out only if need be."""
        precision = self._precision_for(name)
        if not compare_faint(differences, replace(claim, allowance=np.zeros_like(claim.allowance)), precision):
            return None
        if self._output_error > precision.roundings * precision.epsilon:  # the kernel only approximates the function
            return None
        allowance = self._conditioning(precision).allowance(name)
        return compare_faint(differences, replace(claim, allowance=allowance), precision)

    def _precision_for(self, name: str) -> Precision:
        """Return an input's own precision if nothing narrower lies on its way to the outputs, and else the call's."""
        own = PRECISIONS[self._judged.values[name].dtype]
        if own is self._judged.precision:
            return own
        value = self._reference.values[name]
        try:
            moved = self._reference.moved({name: value.array * (1 + 1 / 32) + 1e-3}).outputs
        except Exception:  # it has left the function's domain
            return self._judged.precision
        for key, output in self._judged.outputs.items():
            expected = self._reference.outputs[key].array
            if np.array_equal(moved[key].array, expected, equal_nan=True):
                continue
            tolerance = own.roundings * own.epsilon * np.abs(np.nan_to_num(expected)).max(initial=0)
            is_exact = self._how != ITSELF and np.allclose(output.array, expected, rtol=0, atol=tolerance)
            if PRECISIONS[output.dtype].epsilon > own.epsilon or not is_exact:
                return self._judged.precision
        return own

    def _verify_reference(self, name: str, differences: Differences) -> tuple[Array | None, Doubt | None]:
        """Return the reference's own gradient, unless differences contradict it, and any doubt that they leave.

        With it every element is compared, however many there are.
        """
        if self._reference_gradients is None:
            return None, None
        value = self._reference.values[name]
        gradient = flat_gradient(self._reference_gradients, name, value)
        finding = compare(differences, Claim(gradient, self._reference.precision.allowance(gradient)))
        if isinstance(finding, Mismatch) or (finding is not None and finding.reason in SIGNS_OF_ROUNDING):
            return None, None
        return gradient, finding

    @cached_property
    def _reference_gradients(self) -> Gradients | None:
        if self._how == ITSELF:
            return None
        try:
            return self._reference.gradients
        except Exception:  # the backward is written for one dtype or device
            return None

    def _as_ambiguity(self, name: str, mismatch: Mismatch) -> Mismatch | Doubt:
        def is_wrong(function: BoundFunction) -> bool:
            try:
                return isinstance(Judge(function, function.gradients, self._how).finding(name), Mismatch)
            except Exception:  # it has left the function's domain
                return False

        if not np.isfinite(mismatch.claimed) and self._may_inherit_nan(name, mismatch):
            is_partial = bool(np.isfinite(flat_gradient(self._gradients, name, self._judged.values[name])).any())
            return Doubt("a gradient that is not finite, as some outputs are not", mismatch.index, is_partial)
        if not np.isfinite(mismatch.claimed) and not mismatch.slope.value and self._has_pole_beside(name):
            return self._find_beside_pole(name) or Doubt(f"zero times {UNBOUNDED} in another input", mismatch.index)
        if ambiguities.is_rounding_noise(self._judged, self._reference, name, mismatch):
            return Doubt(LOST_PRECISION, mismatch.index)
        return ambiguities.find_ambiguity(self._judged, name, mismatch, is_wrong) or mismatch

    def _find_beside_pole(self, name: str) -> Mismatch | None:
        """Judge a gradient again, with zeros where it is not finite."""
        value = self._judged.values[name]
        flat = flat_gradient(self._gradients, name, value)
        cleaned = value.holding(value.shaped(np.where(np.isfinite(flat), flat, 0)))
        finding = Judge(self._judged, {**self._gradients, name: cleaned}, self._how).finding(name)
        if not isinstance(finding, Mismatch):
            return None
        return finding if finding.index is None else replace(finding, claimed=float(flat[finding.index]))

    def _has_pole_beside(self, name: str) -> bool:
        """Tell whether another input has no bounded slope, as a scale of zero has not."""
        findings = (self.finding(other) for other in self._judged.inputs if other != name)
        return any(isinstance(finding, Doubt) and finding.reason == UNBOUNDED for finding in findings)

    @cached_property
    def _is_only_masked(self) -> bool:
        return ambiguities.is_only_masked(self._judged)

    def _may_inherit_nan(self, name: str, mismatch: Mismatch) -> bool:
        """Tell whether outputs that are not finite may be what spoils an element, as zero times infinity does."""
        outputs = self._judged.outputs
        finite = [key for key, output in outputs.items() if np.isfinite(output.array).all()]
        if len(finite) == len(outputs) or self._is_only_masked:
            return False
        if not finite:
            return True
        gradients = self._judged.gradients_from(finite)
        return bool(np.isfinite(flat_gradient(gradients, name, self._judged.values[name])[mismatch.index]))

    def _blame(self, name: str, mismatch: Mismatch) -> Outcome:
        if mismatch.index is None:
            return wording.wrong_scale(name, mismatch.claimed / mismatch.slope.value)
        actual = None if self._gradients[name] is None else mismatch.claimed
        reference = self._reference
        step = float(mismatch.slope.step)
        difference = Difference(step, reference.values[name].dtype, reference.device, reference.default_dtype)
        value = self._judged.values[name]
        return wording.wrong_element(name, value, mismatch.index, actual, mismatch.slope.value, difference)
