"""What the two modes share: which classes of a target are run, and why none is, if none is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.model.facts import Input
from no_grad_lint.probe.patterns import by_pattern
from no_grad_lint.probe.results import OnClassTried, Probed, Run
from no_grad_lint.probe.runner.messages import CheckCall, Failed, ListChecks, Load, SampleChoice, Tests
from no_grad_lint.probe.session import Session
from no_grad_lint.probe.targets import Selection, Target


@dataclass(frozen=True)
class Candidate:
    """A class that has been run up to its gradient checks."""

    target: Target
    tests: Tests
    check_calls: Sequence[CheckCall]
    checked_slots: frozenset[str]  # by any class of the target

    @property
    def name(self) -> str:
        return self.tests.class_name

    def inputs(self, check_call: CheckCall) -> list[str]:
        """Return the variables that have a gradient, for all that the tests and the op's definition say."""
        names = []
        for variable in check_call.variables:
            is_constant = self.target.policy.has_gradient(self.target.op_type, Input(variable.slot)) is False
            if variable.is_float and (variable.slot in self.checked_slots or not is_constant):
                names.append(variable.name)
        return names

    @property
    def fullest(self) -> CheckCall:
        """The check that compares the most gradients."""
        return max(self.check_calls, key=lambda check_call: len(set(check_call.checked) - check_call.excluded))

    @property
    def sample(self) -> SampleChoice:
        """The class's call of its API, as the test makes it."""
        return SampleChoice(self.tests, tuple(self.inputs(self.fullest)))

    @property
    def checked(self) -> set[str]:
        """The variables whose slots some class of the target checks."""
        return {variable.name for variable in self.fullest.variables if variable.slot in self.checked_slots}


@dataclass(frozen=True)
class Unfit:
    """Why a class gives a mode nothing to do."""

    reason: str
    is_shown: bool = True  # as a skipped run


class Mode(ABC):
    """A way to probe the target of one session."""

    default_budget: ClassVar[int]  # of classes for each target

    def __init__(self, session: Session, target: Target, selection: Selection) -> None:
        self.session = session
        self.target = target
        self.selection = selection

    @abstractmethod
    def objection(self, candidate: Candidate) -> Unfit | None:
        """Say why a class cannot be run, if it cannot."""

    @abstractmethod
    def run(self, candidate: Candidate) -> list[Run]:
        """Run a class."""

    def objection_from_source(self) -> str | None:
        """Say what spares the target even the import of its file, if anything does."""
        return None

    def probe(self, on_class_tried: OnClassTried) -> Probed:
        target = self.target
        if reason := self.objection_from_source():
            return Probed(target, [], reason)
        loading = self.session.ask(Load())
        if isinstance(loading, Failed) and loading.outcome.failed:
            return Probed(target, [], "its file cannot be imported", import_error=loading.outcome.detail)
        takes_all = self.selection.takes_every_class
        classes = [cls for cls in target.classes if takes_all or not cls.is_half] or target.classes
        listed = {cls.tests: self.session.ask(ListChecks(cls.tests)) for cls in classes}
        slots = _find_checked_slots(answer for answer in listed.values() if not isinstance(answer, Failed))

        candidates: dict[str, Candidate] = {}
        runs_by_class: dict[str, list[Run]] = {}
        objections = []
        for tests, answer in listed.items():
            name = tests.class_name
            if isinstance(answer, Failed):
                runs_by_class[name] = [Run.as_written(target, name, answer.outcome)]
                continue
            candidate = Candidate(target, tests, answer, slots)
            if (unfit := self.objection(candidate)) is None:
                candidates[name] = candidate
                continue
            objections.append(unfit.reason)
            if unfit.is_shown:
                runs_by_class[name] = [Run(target, name, Outcome("skipped", unfit.reason))]
        runs_by_class |= self._run_within_budget(candidates, on_class_tried)

        runs = [run for cls in classes for run in runs_by_class.get(cls.name, ())]
        reason = "" if any(run.is_probe for run in runs) else _explain_idleness(runs, objections)
        return Probed(target, runs if takes_all else _without_skipped_classes(runs), reason)

    def _run_within_budget(
        self, candidates: dict[str, Candidate], on_class_tried: OnClassTried
    ) -> dict[str, list[Run]]:
        """Run one class of each pattern. One that is skipped gives way to the next of its pattern, for free."""
        if self.selection.takes_every_class:
            groups = deque([name] for name in candidates)
            budget = self.selection.max_classes or len(groups)
        else:
            groups = deque(by_pattern({name: candidate.fullest for name, candidate in candidates.items()}))
            budget = self.selection.max_classes or self.default_budget
        runs_by_class = {}
        while groups and budget:
            name, *others = groups.popleft()
            runs_by_class[name] = self.run(candidates[name])
            on_class_tried(runs_by_class[name])
            if not all(map(_is_skipped_class, runs_by_class[name])):
                budget -= 1
            elif others:
                groups.appendleft(others)
        return runs_by_class


def _find_checked_slots(classes: Iterable[Sequence[CheckCall]]) -> frozenset[str]:
    slots = set()
    for check_calls in classes:
        for check_call in check_calls:
            for variable in check_call.variables:
                if variable.name in check_call.checked or variable.slot in check_call.checked:
                    slots.add(variable.slot)
    return frozenset(slots)


def _is_skipped_class(run: Run) -> bool:
    return run.outcome.verdict == "skipped" and not run.trial


def _without_skipped_classes(runs: list[Run]) -> list[Run]:
    """Drop the classes that were skipped. If all were, the first stands for them."""
    return [run for run in runs if run.change or not _is_skipped_class(run)] or runs[:1]


def _explain_idleness(runs: list[Run], objections: list[str]) -> str:
    """Return the most telling reason why nothing was probed."""
    outcomes = [run.outcome for run in runs]
    reasons = [outcome.detail for outcome in outcomes if outcome.verdict == "unsupported"]
    reasons += [
        f"it fails as written: {outcome.detail}" for outcome in outcomes if outcome.verdict == "baseline-failed"
    ]
    reasons += objections
    reasons += [outcome.detail for outcome in outcomes if outcome.verdict == "skipped"]
    return reasons[0] if reasons else "nothing was left to try"
