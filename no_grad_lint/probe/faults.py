"""Tells which failures of an op have one cause.

A kernel that reads stray memory fails in a new way each time, and two wrong formulas fail alike. So failures are told
apart by their *trigger*, which is what it takes to bring them about. Those in the same kernel are one fault too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.results import Run
from no_grad_lint.report.page_parts import page_id

_LIKE_KINDS = {"zero-row": "zeros"}  # that reach the same branch of a kernel
_KINDS_OF_OPTIONS = ("flag", "choice", "optional", "pair", "composite")  # each of their variants reaches its own


class _Trigger(NamedTuple):
    variant: str  # its kind, or its whole change if it sets an option; empty for the call as written
    attempt: str  # the trial, or what was done to the harness's check
    symptom: str  # a wrong value, or else a failure to give one


@dataclass(frozen=True)
class Fault:
    """The failures of one op that have one cause."""

    id: str  # the same in each report that has the fault
    op_type: str
    runs: list[Run] = field(compare=False)

    @property
    def kernel(self) -> str | None:
        return next(filter(None, (run.outcome.kernel for run in self.runs)), None)

    def is_known(self, known: Known) -> bool:
        return all(map(known.covers, self.runs))

    def shown_runs(self, known: Known) -> list[Run]:
        """Return the failures that a report is about: the new ones, if there are any."""
        return [run for run in self.runs if not known.covers(run)] or self.runs


def group_faults(runs: Iterable[Run]) -> list[Fault]:
    failures: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if run.outcome.failed:
            failures[run.target.op_type].append(run)
    return [fault for op_type in sorted(failures) for fault in _faults_of(op_type, failures[op_type])]


def count_triggers(runs: Iterable[Run]) -> int:
    """Count the faults that some runs showed, which now pass."""
    return len({(run.target.op_type, _trigger_of(run)) for run in runs})


def _faults_of(op_type: str, failures: Sequence[Run]) -> list[Fault]:
    own = {run: _trigger_of(run) for run in failures}
    triggers = {run: _simplest(trigger, own.values()) for run, trigger in own.items()}
    groups: list[set[object]] = []  # each has the triggers and the kernels' causes of one fault
    for run in failures:
        marks: set[object] = {triggers[run], run.outcome.cause} if run.outcome.kernel else {triggers[run]}
        linked = [group for group in groups if group & marks]
        groups = [*(group for group in groups if group not in linked), marks.union(*linked)]
    faults = []
    for group in groups:
        runs = sorted((run for run in failures if triggers[run] in group), key=lambda run: len(own[run].variant))
        faults.append(Fault(page_id(op_type, *filter(None, min(triggers[run] for run in runs))), op_type, runs))
    return sorted(faults, key=lambda fault: (bool(fault.runs[0].variant), fault.id))


def _trigger_of(run: Run) -> _Trigger:
    symptom = _symptom_of(run.outcome)
    if run.trial is None:
        return _Trigger("", str(run.action), symptom)
    if run.kind in _KINDS_OF_OPTIONS:
        variant = str(run.variant).partition(": ")[2]
    elif symptom == "wrong" and run.trial.has_baseline:  # what is frozen or unused sets it off, at whatever values
        variant = ""
    else:
        variant = run.kind or ("complex" if (run.dtype or "").startswith("complex") else "")
    return _Trigger(_LIKE_KINDS.get(variant, variant), run.trial.name, symptom)


def _symptom_of(outcome: Outcome) -> str:
    """An error in a kernel may be a crash next time. One that Python code raises is always of the same type."""
    if outcome.verdict == "error" and not outcome.kernel:
        return outcome.cause.partition(":")[0]
    return "wrong" if outcome.verdict == "wrong-gradient" else "fails"


def _simplest(trigger: _Trigger, others: Iterable[_Trigger]) -> _Trigger:
    """Return the trigger of one option, if this one only sets another beside it."""
    options = trigger.variant.replace(", and ", ", ").split(", ")
    if "to_static" in trigger.variant:  # which has rules of its own
        return trigger
    simpler = (other for other in others if other[1:] == trigger[1:] and other.variant in options)
    return min(simpler, default=trigger)
