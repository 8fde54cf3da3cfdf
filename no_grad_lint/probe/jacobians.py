"""`probe --jacobian`: the checker's trials, on each test's call of its API."""

from __future__ import annotations

from dataclasses import replace

from no_grad_lint.probe.modes import Candidate, Mode, Unfit
from no_grad_lint.probe.results import OnClassTried, Probed, Run
from no_grad_lint.probe.runner.messages import CPU, Failed, FindGradients, SampleChoice
from no_grad_lint.probe.session import Session
from no_grad_lint.probe.targets import Selection, Target
from no_grad_lint.probe.trials import Plan, TrialRunner


class Jacobians(Mode):
    default_budget = 8

    def __init__(self, session: Session, target: Target, selection: Selection, plan: Plan) -> None:
        super().__init__(session, target, selection)
        self._runner = TrialRunner(session, plan)

    def objection(self, candidate: Candidate) -> Unfit | None:
        if candidate.fullest.api is None and self.session.device == CPU:
            return Unfit("its test has no `python_api`")
        if not candidate.sample.inputs:
            return Unfit("its test checks the gradient of no float input")
        return None

    def run(self, candidate: Candidate) -> list[Run]:
        is_complex = any(variable.dtype.startswith("complex") for variable in candidate.fullest.variables)
        return self._runner.run(self._without_constants(candidate), is_complex=is_complex)

    def probe(self, on_class_tried: OnClassTried) -> Probed:
        return super().probe(on_class_tried).with_variants(self._runner.vary())

    def _without_constants(self, candidate: Candidate) -> SampleChoice:
        """Leave out the inputs that no class checks and that get no gradient, as labels rightly do not."""
        sample = candidate.sample
        kept = candidate.checked
        if kept.issuperset(sample.inputs):
            return sample
        # A device's test may be in a dtype for which the CPU has no kernel.
        dtype = None if self.session.device == CPU else "float64"
        with_gradients = self.session.ask(FindGradients(replace(sample, dtype=dtype)))
        if not isinstance(with_gradients, Failed):
            kept.update(with_gradients)
        elif not kept.intersection(sample.inputs):  # then the trials will say what fails
            return sample
        return replace(sample, inputs=tuple(name for name in sample.inputs if name in kept))
