"""Does the trials of one sample in this process, and turns what Paddle raises into outcomes."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.judging.ambiguities import with_ties_broken
from no_grad_lint.gradcheck.judging.baseline import against_baseline
from no_grad_lint.gradcheck.judging.verification import against_differences
from no_grad_lint.gradcheck.omissions import find_omissions
from no_grad_lint.gradcheck.outcomes import Description, Element, Outcome
from no_grad_lint.gradcheck.running import settings
from no_grad_lint.gradcheck.running.autograd import NoDerivative
from no_grad_lint.gradcheck.running.functions import BoundFunction
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import joined
from no_grad_lint.gradcheck.trials import ORDINALS, Trial
from no_grad_lint.gradcheck.variants.conventions import allow_for_convention
from no_grad_lint.gradcheck.variants.variant import Refused


class Checker:
    """`prepare` gives the prepared sample. It runs the user's function, so it is called only in the process of a trial.

    With `may_fall_back`, a gradient for which the device lacks a kernel is still judged, but its pass says so.
    """

    def __init__(self, prepare: Callable[[], Sample], *, may_fall_back: bool = False) -> None:
        self._prepare = prepare
        self._may_fall_back = may_fall_back

    @cached_property
    def sample(self) -> Sample:
        with checking():
            return self._prepare()

    @cached_property
    def _judged(self) -> BoundFunction:
        return replace(self.sample.bound, may_fall_back=self.sample.device == settings.CPU)

    def renewed(self) -> Checker:
        """Return a checker of the same sample that remembers no gradient."""
        return Checker(self._prepare, may_fall_back=self._may_fall_back)

    def describe(self) -> Description | Outcome:
        """Evaluate the sample once. An outcome says why that failed."""
        try:
            sample = self.sample
            with checking():
                omissions = tuple(find_omissions(sample))
        except Exception as error:
            return diagnosis.of_error(error)
        if not sample.outputs:
            return Outcome("error", "it returns no float tensor")
        arguments = sample.tensor_arguments.items()
        machinery = sample.machinery
        return Description(
            sample.inputs,
            sample.outputs,
            sample.dtype,
            shapes=", ".join(f"{name} {list(value.shape)}" for name, value in arguments),
            highest_order=1 if machinery.is_static or machinery.repeats_backward else 3,  # those give no graph
            omissions=omissions,
            has_hidden_leaves=sample.graph.has_hidden_leaves,
            is_composite=machinery.is_composite,
        )

    def attempt(self, trial: Trial, *, with_stacks: bool = False) -> Outcome:
        """Run a trial. `with_stacks` makes Paddle's errors carry their native stacks, which is slow."""
        try:
            sample = self.sample
        except Refused as refusal:  # a forward that reads stray memory may have seemed sound in another process
            return Outcome("skipped", str(refusal))
        with checking(), settings.flag("FLAGS_call_stack_level", 2 if with_stacks else 1):
            outcome = allow_for_convention(sample, _attempt(self._judged, trial))
            if outcome.verdict != "unsupported" or not outcome.lacks_kernel:
                return outcome
            if self._may_fall_back:
                reservation = f"{outcome.detail}, so the CPU's was checked"
                return _attempt(sample.bound, trial).with_reservation(reservation)
            # A missing helper, such as the `add` that sums two gradients, must not hide a wrong kernel beside it.
            if not str(outcome.kernel).endswith("_grad") and (helped := _attempt(sample.bound, trial)).failed:
                return helped
            return outcome


@contextlib.contextmanager
def checking() -> Iterator[None]:
    """Give the function dynamic mode and gradients, and keep quiet about the points that it is taken to."""
    with settings.dynamic_mode(), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _attempt(function: BoundFunction, trial: Trial) -> Outcome:
    try:
        return _run(function, trial)
    except NoDerivative as error:
        return Outcome("unsupported", str(error))
    except Exception as error:
        if not function.may_fall_back and (no_kernel := diagnosis.of_missing_kernel(error)):
            return no_kernel
        outcome = diagnosis.of_error(error)
        if diagnosis.denies_derivative(str(error)):
            return Outcome("unsupported", outcome.detail)
        if isinstance(error, MemoryError) and function.device != settings.CPU:
            return Outcome("inconclusive", f"the device ran out of memory: {outcome.detail}")
        return outcome


def _run(function: BoundFunction, trial: Trial) -> Outcome:
    if trial.has_baseline:
        return against_baseline(function, trial)
    if trial.order == 1:
        outcome = against_differences(function)
        has_elements = any(value.array.size for value in function.outputs.values())
        if outcome.verified_something and has_elements and not any(function.gradients.values()):
            return Outcome("inconclusive", "no input gets a gradient, and the function is flat at these inputs")
        return outcome
    outcome = against_differences(derivative_under(function, trial, trial.order - 1))
    if outcome.element is not None and _only_at_kinks(function, trial, outcome.element):
        return Outcome(
            "inconclusive", f"the function has a kink or is not finite, where {outcome.detail}", is_partial=True
        )
    if outcome.failed:
        return replace(outcome, cause=f"{outcome.cause} at {ORDINALS[trial.order]} order")
    return outcome


def derivative_under(function: BoundFunction, trial: Trial, order: int) -> BoundFunction:
    """Return the gradients of some order as a function, under the trial's conditions."""
    function = function.freezing(trial.frozen)
    for step in range(1, order + 1):
        used = [trial.used] if trial.used else function.inputs
        function = function.derivative(used, step, constant_grad_outputs=trial.constant_grad_outputs)
    return function


def _only_at_kinks(function: BoundFunction, trial: Trial, element: Element) -> bool:
    """Tell whether a derivative is off only where there is no lower one. Its kernel may take the other side."""
    if not np.isfinite(joined(function.outputs.values())).all():
        return True
    if not np.isfinite(float(element.actual or 0)):
        return False
    lower = (function, *(derivative_under(function, trial, order) for order in range(1, trial.order - 1)))
    if all(against_differences(each).verdict == "ok" for each in lower):
        return False
    return not against_differences(derivative_under(with_ties_broken(function), trial, trial.order - 1)).failed
