"""Tells which failures of an op have one cause.

A kernel that reads stray memory crashes or raises as chance has it, and two wrong formulas fail alike. So failures are
told apart by their *trigger*, which is what it takes to bring them about. Those in the same kernel are one fault too.
"""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.results import Run
from no_grad_lint.probe.trials import COMPOSITE_VARIANTS
from no_grad_lint.report.page_parts import page_id

_LIKE_KINDS = {"zero-row": "zeros"}  # that reach the same branch of a kernel
_KINDS_OF_OPTIONS = ("flag", "choice", "optional", "pair", "composite")  # each of their variants reaches its own


class _Trigger(NamedTuple):
    variant: str  # its kind, or its whole change if it sets an option; empty for the call as written
    attempt: str  # the trial, or what was done to the harness's check
    symptom: str  # a wrong value, or else a failure to give one

    def is_implied_by(self, other: _Trigger) -> bool:
        """Tell whether the other takes less: it is the call as written, or sets one of this one's options."""
        if (self.attempt, self.symptom) != (other.attempt, other.symptom):
            return False
        if self.variant == COMPOSITE_VARIANTS["static"].partition(": ")[2]:  # it has other rules than dynamic mode
            return other.variant in ("", "static")
        return other.variant in ("", *re.split(r", (?:and )?", self.variant))


@dataclass(frozen=True)
class Fault:
    """The failures of one op that have one cause."""

    id: str  # made of the op and its plainest trigger
    op_type: str
    runs: list[Run] = field(compare=False)  # those of that trigger come first
    other_ids: Sequence[str] = field(compare=False)  # of its other triggers, which may be its id in another report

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


def _faults_of(op_type: str, failures: Sequence[Run]) -> Iterator[Fault]:
    by_trigger = _group_by_trigger(failures)
    for triggers in _merge_by_kernel(by_trigger):
        ids = [page_id(op_type, *filter(None, trigger)) for trigger in triggers]
        yield Fault(ids[0], op_type, [run for trigger in triggers for run in by_trigger[trigger]], ids[1:])


def _group_by_trigger(failures: Sequence[Run]) -> dict[_Trigger, list[Run]]:
    """File each failure under the least that is known to bring it about. Those that take just that come first."""
    triggers = {run: _trigger_of(run) for run in failures}
    groups: defaultdict[_Trigger, list[Run]] = defaultdict(list)
    for run, own in triggers.items():
        groups[min(filter(own.is_implied_by, set(triggers.values())), default=own)].append(run)
    return {least: sorted(runs, key=lambda run: triggers[run] != least) for least, runs in groups.items()}


def _merge_by_kernel(by_trigger: Mapping[_Trigger, list[Run]]) -> list[list[_Trigger]]:
    """Return the triggers of each fault, in order. Two are of one fault if they fail alike in the same kernel."""
    causes = {it: {run.outcome.cause for run in runs if run.outcome.kernel} for it, runs in by_trigger.items()}
    groups: list[list[_Trigger]] = []
    for trigger in by_trigger:
        linked = [group for group in groups if any(causes[trigger] & causes[other] for other in group)]
        groups = [group for group in groups if group not in linked]
        groups.append(sorted([trigger, *itertools.chain(*linked)]))
    return sorted(groups)


def _trigger_of(run: Run) -> _Trigger:
    symptom = _symptom_of(run.outcome)
    if run.trial is None:
        return _Trigger("", str(run.action), symptom)
    if run.kind in _KINDS_OF_OPTIONS:
        variant = re.sub(r"=-?\d+", "", str(run.variant).partition(": ")[2])  # a number comes from the class's data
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
