"""`probe --jacobian`: the checker's trials, on each test's call of its API."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from no_grad_lint.gradcheck.examination import examine
from no_grad_lint.gradcheck.outcomes import Description, Outcome
from no_grad_lint.gradcheck.trials import FIRST, Trial
from no_grad_lint.probe.modes import Candidate, Mode, Unfit
from no_grad_lint.probe.results import Run
from no_grad_lint.probe.runner.messages import (
    CPU,
    Attempt,
    Describe,
    Failed,
    FindGradients,
    FindSignOfDesign,
    SampleChoice,
)
from no_grad_lint.probe.session import Session
from no_grad_lint.probe.targets import Selection

_DTYPES = ("float32", "float64", "float16", "bfloat16")  # for a complex sample, the first two stand for their pairs
_DEATHS = ("crash", "timeout")


@dataclass(frozen=True)
class _RemoteBench:
    """A sample in a runner."""

    session: Session
    sample: SampleChoice

    def describe(self) -> Description | Outcome:
        answer = self.session.ask(Describe(self.sample))
        if (
            isinstance(answer, Failed) and answer.outcome.verdict == "crash"
        ):  # earlier trials may have damaged the process
            answer = self.session.ask(Describe(self.sample))
        return answer.outcome if isinstance(answer, Failed) else answer

    def attempt(self, trial: Trial, *, afresh: bool = False) -> Outcome:
        answer = self.session.ask(Attempt(self.sample, trial, afresh))
        return answer.outcome if isinstance(answer, Failed) else answer


class Jacobians(Mode):
    default_budget = 8

    def __init__(self, session: Session, selection: Selection, trials: Sequence[str]) -> None:
        super().__init__(session, selection)
        self._trials = trials

    def objection(self, candidate: Candidate) -> Unfit | None:
        if candidate.fullest.api is None and self.session.device == CPU:
            return Unfit("its test has no `python_api`")
        if not candidate.sample.inputs:
            return Unfit("its test checks the gradient of no float input")
        return None

    def run(self, candidate: Candidate) -> list[Run]:
        if self.session.device == CPU:
            runs = self._run_on_cpu(candidate)
        else:
            runs = self._run_on_device(candidate)
        if runs:
            return runs
        if self.selection.inputs:
            reason = "it has none of the chosen inputs"
        else:
            reason = "it has too few inputs or outputs for the chosen trials"
        return [Run(self.target, candidate.name, Outcome("skipped", reason))]

    def _run_on_cpu(self, candidate: Candidate) -> list[Run]:
        sample = candidate.sample
        description = _RemoteBench(self.session, sample).describe()
        if isinstance(description, Description) and not candidate.checked.issuperset(description.inputs):
            sample = self._without_constants(candidate, sample)
            description = _RemoteBench(self.session, sample).describe()
        if isinstance(description, Description):
            return self._examine(sample, description)
        if description.lacks_kernel:
            description = Outcome("skipped", "the CPU has no kernel for its dtype; try --device")
        return [Run.as_written(self.target, candidate.name, description)]

    def _run_on_device(self, candidate: Candidate) -> list[Run]:
        """Run the trials in each dtype for which the device has the gradient's kernels."""
        on_cpu = replace(candidate.sample, dtype="float64")
        if not candidate.checked.issuperset(on_cpu.inputs):
            on_cpu = self._without_constants(candidate, on_cpu)
        # This tells a test that crashes by itself from a crash of the device.
        as_written = _RemoteBench(self.session, on_cpu).describe()
        if isinstance(as_written, Outcome) and as_written.verdict != "error":
            return [Run.as_written(self.target, candidate.name, as_written)]

        is_complex = any(variable.dtype.startswith("complex") for variable in candidate.fullest.variables)
        runs: list[Run] = []
        without_kernel: list[Run] = []
        refusals: list[Outcome] = []
        for dtype in _DTYPES[:2] if is_complex else _DTYPES:
            sample = replace(on_cpu, device=self.session.device, dtype=dtype)
            bench = _RemoteBench(self.session, sample)
            description = bench.describe()
            if isinstance(description, Description):
                found = self._examine(sample, description)
                if all(run.lacks_kernel for run in found):
                    without_kernel += found
                else:
                    runs += found
            elif description.verdict in _DEATHS:
                outcome = replace(description, cause=f"{description.cause}, in the forward")
                runs.append(Run(self.target, candidate.name, outcome, trial=FIRST, sample=sample, dtype=dtype))
            else:
                refusals.append(description)
        if runs or without_kernel or not refusals:
            return runs or without_kernel[:1]
        refusal = next((outcome for outcome in refusals if not outcome.lacks_kernel), None)
        if refusal is None:
            refusal = Outcome("skipped", f"it has no kernel on {self.session.device}, in any float dtype")
        return [Run.as_written(self.target, candidate.name, refusal)]

    def _without_constants(self, candidate: Candidate, sample: SampleChoice) -> SampleChoice:
        """Leave out the inputs that no class checks and that get no gradient, as labels rightly do not."""
        with_gradients = self.session.ask(FindGradients(sample))
        kept = candidate.checked
        if not isinstance(with_gradients, Failed):
            kept.update(with_gradients)
        return replace(sample, inputs=tuple(name for name in sample.inputs if name in kept))

    def _examine(self, sample: SampleChoice, description: Description) -> list[Run]:
        outcomes = examine(_RemoteBench(self.session, sample), description, self._trials)
        if FIRST in outcomes:
            outcomes[FIRST] = self._allow_for_design(sample, outcomes[FIRST])
        wanted = set(self.selection.inputs)
        name = sample.tests.class_name
        return [
            Run(self.target, name, outcome, trial=trial, sample=sample, dtype=description.dtype)
            for trial, outcome in outcomes.items()
            if not wanted or (trial.frozen and wanted.issuperset(trial.frozen))
        ]

    def _allow_for_design(self, sample: SampleChoice, outcome: Outcome) -> Outcome:
        """Make a wrong value inconclusive if the test shows that the gradient is not meant to be the derivative."""
        if outcome.element is None:
            return outcome
        sign = self.session.ask(FindSignOfDesign(sample, outcome.element.of))
        if isinstance(sign, str):
            return Outcome("inconclusive", f"perhaps by design, as {sign}: {outcome.detail}")
        return outcome
