"""What a probe finds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import FIRST, KINDS, Trial
from no_grad_lint.model.facts import Remark
from no_grad_lint.probe.runner.messages import CPU, HarnessCall, SampleChoice
from no_grad_lint.probe.targets import AnyTarget, ApiTarget, Omission
from no_grad_lint.project.whitelists import Whitelist


@dataclass(frozen=True)
class CheckChange:
    """A change to a test's own gradient check."""

    action: Literal["exclude", "check"]
    input: str
    test: str
    instead: tuple[str, ...] = ()  # what is checked, where the test checks only the input that is excluded


@dataclass(frozen=True, eq=False)
class Run:
    """One attempt on one class. With neither a changed check nor a trial, it is the test as written."""

    target: AnyTarget
    class_name: str
    outcome: Outcome
    change: CheckChange | None = None
    trial: Trial | None = None
    call: HarnessCall | None = None  # the harness's last check
    sample: SampleChoice | None = None  # the class's call of its API, if it has one
    dtype: str | None = None  # in which a trial's gradient was computed
    never_checked: frozenset[str] = frozenset()  # the inputs that the class excludes and does not check
    written_failure: str | None = None  # the verdict, if it fails as written by a crash or in computing a gradient

    @classmethod
    def as_written(cls, target: AnyTarget, class_name: str, outcome: Outcome) -> Run:
        """Return the run of a class that could not be varied. An error outside a gradient only leaves it unverified."""
        if not outcome.failed:
            return cls(target, class_name, outcome)
        is_fault = outcome.verdict in ("wrong-gradient", "crash") or _is_in_gradient_kernel(outcome)
        failure = outcome.verdict if is_fault else None
        return cls(target, class_name, replace(outcome, verdict="baseline-failed"), written_failure=failure)

    @property
    def failure(self) -> str | None:
        """How the run fails the probe, if it does."""
        return self.outcome.verdict if self.outcome.failed else self.written_failure

    @property
    def in_gradient(self) -> bool:
        """Whether it fails as written, and in computing a gradient."""
        return self.written_failure == "wrong-gradient" or (
            self.written_failure is not None and _is_in_gradient_kernel(self.outcome)
        )

    @property
    def verified_something(self) -> bool:
        return self.is_probe and self.outcome.verified_something

    @property
    def input(self) -> str | None:
        """What is excluded, checked or frozen."""
        if self.change:
            return self.change.input
        if self.trial and self.trial.frozen:
            return ", ".join(self.trial.frozen)
        return None

    @property
    def action(self) -> str | None:
        if self.change:
            return self.change.action
        return "exclude" if self.input else None

    @property
    def device(self) -> str:
        """Where a trial ran. The harness chooses for itself, which counts as the CPU."""
        return self.sample.device if self.sample else CPU

    @property
    def variant(self) -> str | None:
        return self.sample.variant if self.sample else None

    @property
    def kind(self) -> str | None:
        """The kind of its variant."""
        return self.variant.partition(":")[0] if self.variant else None

    @property
    def lacks_kernel(self) -> bool:
        """Whether the gradient would have fallen back to the CPU."""
        return self.outcome.verdict == "unsupported" and self.outcome.lacks_kernel

    @property
    def is_probe(self) -> bool:
        """Whether it tried a gradient in a way of the probe's own."""
        return bool(self.change or self.trial) and self.outcome.verdict != "skipped" and not self.lacks_kernel


OnClassTried = Callable[[list[Run]], None]  # is given the runs of each class as soon as they are done


def _is_in_gradient_kernel(outcome: Outcome) -> bool:
    return "grad" in (outcome.kernel or "").lower()


@dataclass(frozen=True)
class Script:
    run: Run
    text: str  # a whole program
    regression_test: str  # the same, as a test class
    outcome: Outcome  # of running it
    is_public: bool  # it needs nothing but Paddle's public API


@dataclass(frozen=True)
class ForwardCrash:
    """A variant that died or hung before any gradient was asked of it, which is no fault of the gradient's."""

    target: AnyTarget
    sample: SampleChoice
    outcome: Outcome

    @property
    def variant(self) -> str:
        return str(self.sample.variant)

    @property
    def dtype(self) -> str | None:
        return self.sample.dtype


@dataclass
class VariantRuns:
    """What the variants of one target gave."""

    runs: list[Run] = field(default_factory=list)
    tried: int = 0
    refused: int = 0
    forward_crashes: list[ForwardCrash] = field(default_factory=list)


@dataclass(frozen=True)
class Probed:
    """What one target gave."""

    target: AnyTarget
    runs: list[Run]
    reason: str = ""  # why nothing was probed, if that is so
    scripts: Mapping[Run, Script | str] = field(default_factory=dict)  # for one run of each fault; or why there is none
    varied: VariantRuns = field(default_factory=VariantRuns)
    constants: tuple[str, ...] = ()  # the float arguments of an example that get no gradient
    import_error: str = ""  # why its file cannot be imported, if it cannot
    is_cut_short: bool = False  # the probe was interrupted before it was done

    def with_variants(self, varied: VariantRuns) -> Probed:
        return replace(self, runs=self.runs + varied.runs, varied=varied)

    @property
    def omission(self) -> Omission:
        """What to say of the target if its op is probed nowhere."""
        assertion = self.target.assertion if isinstance(self.target, ApiTarget) else ""
        return Omission(self.target.path, self.target.op_type, self.reason, assertion)

    @property
    def classes_tried(self) -> int:
        return len({run.class_name for run in self.runs if run.is_probe})


@dataclass(frozen=True)
class Scope:
    """What a probe was asked for."""

    named: frozenset[str] = frozenset()  # the ops that must be verified, unlike those that a folder or a module brings
    trials: tuple[str, ...] = ()
    has_chosen_trials: bool = False  # they are not just the default ones
    composite: frozenset[tuple[str, str]] = frozenset()  # each op with a changed composite rule, and that rule's mode
    is_narrowed: bool = False  # to some classes or inputs
    may_be_idle: bool = False  # a shard, or a change, may have nothing that can be probed


@dataclass(frozen=True)
class ProbeResult:
    probed: list[Probed]
    unprobed: list[Omission]  # from the source alone
    python: str
    timeout: float
    device: str | None  # on which the trials ran; None without `--jacobian`
    whitelists: list[Whitelist]
    problems: list[Remark]  # files that could not be analyzed or imported, so were not probed
    paddle_version: str | None
    notes: tuple[str, ...] = ()  # on how `--since` chose the ops
    scope: Scope = Scope()
    other_devices: tuple[tuple[str, str], ...] = ()  # each op whose changed kernel is for another device, with that
    partial: str = ""  # why some of the work was not done, if it was not

    @cached_property
    def runs(self) -> list[Run]:
        return [run for probed in self.probed for run in probed.runs]

    @property
    def forward_crashes(self) -> list[ForwardCrash]:
        return [crash for probed in self.probed for crash in probed.varied.forward_crashes]

    @property
    def is_of_api(self) -> bool:
        return any(isinstance(probed.target, ApiTarget) for probed in self.probed)

    @cached_property
    def shown_trials(self) -> list[str]:
        """The trials that get a column. Unless they were chosen, those of which Paddle supports none are left out."""
        runs = self.runs
        if not self.scope.has_chosen_trials:
            runs = [run for run in runs if run.outcome.verdict != "unsupported" or run.trial == FIRST]
        names = {run.trial.name for run in runs if run.trial}
        return [name for name in KINDS if name in names]

    @cached_property
    def ops(self) -> set[str]:
        """The ops that were probed."""
        return {run.target.op_type for run in self.runs if run.is_probe}

    @cached_property
    def scripts(self) -> dict[Run, Script | str]:
        return {run: script for probed in self.probed for run, script in probed.scripts.items()}

    @property
    def written_scripts(self) -> list[Script]:
        return [script for script in self.scripts.values() if isinstance(script, Script)]

    @cached_property
    def left_out(self) -> list[Omission]:
        """The reasons for each op that was probed in no file. That a file checks no gradient is the least of them."""
        omissions = [probed.omission for probed in self.probed]
        with_checks = {omission.op_type for omission in omissions}
        omissions += [omission for omission in self.unprobed if omission.op_type not in with_checks]
        return [omission for omission in omissions if omission.op_type not in self.ops]
