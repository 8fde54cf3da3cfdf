"""Takes samples through the checker's trials: on the CPU or a device, as written and in their variants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from no_grad_lint.gradcheck.examination import examine, examine_variant, refusal_in, signature
from no_grad_lint.gradcheck.outcomes import Description, Outcome
from no_grad_lint.gradcheck.trials import FIRST, Trial
from no_grad_lint.probe.results import ForwardCrash, Run, VariantRuns
from no_grad_lint.probe.runner.messages import (
    CPU,
    Attempt,
    Describe,
    Failed,
    FindSignOfDesign,
    ListVariants,
    SampleChoice,
)
from no_grad_lint.probe.session import Session

COMPOSITE = "composite"  # the kind of variant that switches composite rules on
# Each mode has rules of its own. Reports hold these names of the variants that try them, so they do not change.
COMPOSITE_VARIANTS = {
    "dynamic": "composite: its rules are on",
    "static": "composite: its rules are on, under paddle.jit.to_static",
}

_DTYPES = ("float32", "float64", "float16", "bfloat16")  # for a complex sample, the first two stand for their pairs
_DEATHS = ("crash", "timeout")
_CLASSES_VARIED = 2  # for each op in each file
_MANY_INPUTS = 5


@dataclass(frozen=True)
class Plan:
    """What is tried on each sample."""

    trials: Sequence[str]
    inputs: Sequence[str] = ()  # only the trials that freeze these
    variant_kinds: Sequence[str] | None = None  # None for no variants, and empty for all kinds
    has_chosen_trials: bool = False  # they are not just the default ones

    def with_kind(self, kind: str) -> Plan:
        """Return a plan that also has the variants of this kind."""
        if self.variant_kinds is not None and not self.variant_kinds:
            return self
        return replace(self, variant_kinds=(*(self.variant_kinds or ()), kind))


@dataclass(frozen=True)
class _RemoteHost:
    """A sample in a runner."""

    session: Session
    sample: SampleChoice

    def describe(self) -> Description | Outcome:
        answer = self.session.ask(Describe(self.sample))
        # Earlier trials may have damaged the process.
        if isinstance(answer, Failed) and answer.outcome.verdict == "crash":
            answer = self.session.ask(Describe(self.sample))
        return answer.outcome if isinstance(answer, Failed) else answer

    def attempt(self, trial: Trial, *, afresh: bool = False) -> Outcome:
        answer = self.session.ask(Attempt(self.sample, trial, afresh))
        return answer.outcome if isinstance(answer, Failed) else answer


class TrialRunner:
    """Runs the samples of one target, and remembers them for `vary`."""

    def __init__(self, session: Session, plan: Plan) -> None:
        self._session = session
        self._target = session.target
        self._plan = plan
        self._as_written: dict[SampleChoice, dict[Trial, Outcome]] = {}

    def describe(self, sample: SampleChoice) -> Description | Outcome:
        return _RemoteHost(self._session, sample).describe()

    def run(self, sample: SampleChoice, *, is_complex: bool) -> list[Run]:
        """Run a sample as written. There is always a run, if only to say why nothing was tried."""
        if self._session.device == CPU:
            runs = self._run_on_cpu(sample)
        else:
            runs = self._run_on_device(sample, _DTYPES[:2] if is_complex else _DTYPES)
        if runs:
            return runs
        if self._plan.inputs:
            reason = "it has none of the chosen inputs"
        else:
            reason = "it has too few inputs or outputs for the chosen trials"
        return [Run(self._target, sample.tests.class_name, Outcome("skipped", reason))]

    def vary(self) -> VariantRuns:
        """Run the variants of the first few samples that were run, if the plan has any."""
        varied = VariantRuns()
        if self._plan.variant_kinds is None:
            return varied
        shown = {signature(*pair) for outcomes in self._as_written.values() for pair in outcomes.items()}
        classes: set[str] = set()
        for sample, as_written in self._worth_varying():
            if len(classes | {sample.tests.class_name}) > _CLASSES_VARIED:
                continue
            names = self._session.ask(ListVariants(sample, tuple(self._plan.variant_kinds)))
            if isinstance(names, Failed) or not names:
                continue
            classes.add(sample.tests.class_name)
            for name in names:
                self._run_variant(replace(sample, variant=name), as_written, shown, varied)
        return varied

    def _worth_varying(self) -> list[tuple[SampleChoice, dict[Trial, Outcome]]]:
        """Return the samples whose gradient was verified, and then those where it failed. Of others none can tell."""
        firsts = {sample: outcomes.get(FIRST, Outcome("ok")) for sample, outcomes in self._as_written.items()}
        samples = [sample for sample, first in firsts.items() if first.verified_something]
        samples += [sample for sample, first in firsts.items() if first.failed]
        return [(sample, self._as_written[sample]) for sample in samples]

    def _run_variant(
        self, sample: SampleChoice, as_written: dict[Trial, Outcome], shown: set[tuple[str, str]], varied: VariantRuns
    ) -> None:
        host = _RemoteHost(self._session, sample)
        description = host.describe()
        if isinstance(description, Description):
            outcomes = examine_variant(host, description, self._trials_for_variant(description), as_written, shown)
            if refusal_in(outcomes):
                varied.refused += 1
            else:
                varied.tried += 1
                varied.runs += self._as_runs(sample, description, outcomes)
        elif description.verdict in _DEATHS:
            varied.forward_crashes.append(ForwardCrash(self._target, sample, description))
        else:
            varied.refused += 1

    def _trials_for_variant(self, description: Description) -> Sequence[str]:
        """The work of `second-frozen` grows with the square of the inputs, which for a layer can take minutes."""
        if self._plan.has_chosen_trials or len(description.inputs) <= _MANY_INPUTS:
            return self._plan.trials
        return [name for name in self._plan.trials if name != "second-frozen"]

    def _run_on_cpu(self, sample: SampleChoice) -> list[Run]:
        description = self.describe(sample)
        if isinstance(description, Description):
            return self._examine(sample, description)
        if description.lacks_kernel:
            description = Outcome("skipped", "the CPU has no kernel for its dtype; try --device")
        return [Run.as_written(self._target, sample.tests.class_name, description)]

    def _run_on_device(self, on_cpu: SampleChoice, dtypes: Sequence[str]) -> list[Run]:
        """Run the trials in each dtype for which the device has the gradient's kernels."""
        name = on_cpu.tests.class_name
        # This tells a test that crashes by itself from a crash of the device.
        as_written = self.describe(replace(on_cpu, dtype="float64"))
        if isinstance(as_written, Outcome) and as_written.verdict != "error":
            return [Run.as_written(self._target, name, as_written)]

        runs: list[Run] = []
        without_kernel: list[Run] = []
        refusals: list[Outcome] = []
        for dtype in dtypes:
            sample = replace(on_cpu, device=self._session.device, dtype=dtype)
            description = self.describe(sample)
            if isinstance(description, Description):
                found = self._examine(sample, description)
                if all(run.lacks_kernel for run in found):
                    without_kernel += found
                else:
                    runs += found
            elif description.verdict in _DEATHS:
                outcome = replace(description, cause=f"{description.cause}, in the forward")
                runs.append(Run(self._target, name, outcome, trial=FIRST, sample=sample, dtype=dtype))
            else:
                refusals.append(description)
        if runs or without_kernel or not refusals:
            return runs or without_kernel[:1]
        refusal = next((outcome for outcome in refusals if not outcome.lacks_kernel), None)
        if refusal is None:
            refusal = Outcome("skipped", f"it has no kernel on {self._session.device}, in any float dtype")
        return [Run.as_written(self._target, name, refusal)]

    def _examine(self, sample: SampleChoice, description: Description) -> list[Run]:
        outcomes = examine(_RemoteHost(self._session, sample), description, self._plan.trials)
        if FIRST in outcomes:
            outcomes[FIRST] = self._allow_for_design(sample, outcomes[FIRST])
        self._as_written[sample] = outcomes
        return self._as_runs(sample, description, outcomes)

    def _as_runs(self, sample: SampleChoice, description: Description, outcomes: dict[Trial, Outcome]) -> list[Run]:
        wanted = set(self._plan.inputs)
        name = sample.tests.class_name
        return [
            Run(self._target, name, outcome, trial=trial, sample=sample, dtype=description.dtype)
            for trial, outcome in outcomes.items()
            if not wanted or (trial.frozen and wanted.issuperset(trial.frozen))
        ]

    def _allow_for_design(self, sample: SampleChoice, outcome: Outcome) -> Outcome:
        """Make a wrong value inconclusive if the test shows that the gradient is not meant to be the derivative."""
        if outcome.element is None:
            return outcome
        sign = self._session.ask(FindSignOfDesign(sample, outcome.element.of))
        if isinstance(sign, str):
            return Outcome("inconclusive", f"perhaps by design, as {sign}: {outcome.detail}")
        return outcome
