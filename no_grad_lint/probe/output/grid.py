"""Lays out the ops by trial and by kind of variant for the probe's page."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from no_grad_lint.gradcheck.trials import KINDS
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.wording import count
from no_grad_lint.probe.faults import Fault
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import (
    PAST_TENSE,
    describe_attempt,
    describe_detail,
    describe_subject,
    describe_verdict,
    node_id,
)
from no_grad_lint.probe.results import ForwardCrash, ProbeResult, Run
from no_grad_lint.probe.runner.messages import CPU
from no_grad_lint.report.page_parts import COLUMN, LEVEL, Case, Grid, GridCell, GridRow, Level, overall

NEW = Level("new fault", "✗", "bad", "It fails, and no earlier report that was given has that failure.")
KNOWN = Level("known fault", "!", "poor", "It fails, as in an earlier report.")
BROKEN = Level("fails as written", "⊘", "weak", "The test fails before anything is changed.")
FORWARD = Level("forward crash", "↯", "weak", "A variant crashes or hangs before any gradient, which fails nothing.")
INCONCLUSIVE = Level("inconclusive", "?", "fair", "Differences cannot tell, as at a kink. This is no failure.")
OK = Level("ok", "✓", "good", "The gradients agree.")
NOT_TRIED = Level("not tried", "·", "idle", "It was skipped, or Paddle has no such derivative or kernel.")
LEVELS = [NEW, KNOWN, BROKEN, FORWARD, INCONCLUSIVE, OK, NOT_TRIED]

VERDICT = "verdict"  # the filters that this page adds
CAUSE = "cause"

_Attempt = Run | ForwardCrash
_PRECEDENCE = [NEW, KNOWN, BROKEN, FORWARD, OK, INCONCLUSIVE, NOT_TRIED]
_LEVELS_BY_VERDICT = {"baseline-failed": BROKEN, "inconclusive": INCONCLUSIVE, "ok": OK}
_AS_WRITTEN = "as written"
_FIRST_COLUMNS = {
    _AS_WRITTEN: "The test is run unchanged.",
    "input excluded": "The project's harness runs the check with one input in `no_grad_set`.",
    "input checked": "The harness checks an input that the test only excludes.",
    **{name: kind.meaning for name, kind in KINDS.items()},
}
_KEY = {
    "a blank cell": "That does not apply, as `frozen` to a single input; or the forward refused those variants.",
    "Op": "An op as its tests name it, or a public function or class. On a device, each dtype has a row.",
    "Verdict": "How a run ended, new or known: with a `wrong gradient`; with an `error`, a `crash` or a `timeout` in "
    "the backward; `unsupported`, as Paddle has no such derivative; `skipped`; or as the level of the same name says.",
    "Cause": "What a failure ends in, such as a signal, an exception or a kind of wrong value.",
    "accepted as known": "An op of which each failure is in an earlier report.",
    "Overall": "The worst of the row's cells, among those that are chosen. `ok` outweighs `inconclusive`.",
}
_MAX_RUNS_IN_A_CELL = 4


def verdict_grid(result: ProbeResult, known: Known, faults: Sequence[Fault]) -> Grid:
    """Return a row for each op, and on a device for each dtype, with the new faults first."""
    left_out = set(KINDS).difference(result.shown_trials)
    attempts: list[_Attempt] = [*result.runs, *result.forward_crashes]
    by_cell: defaultdict[tuple[str, ...], defaultdict[str, list[_Attempt]]] = defaultdict(lambda: defaultdict(list))
    meanings: dict[str, str] = {}
    for attempt in attempts:
        names: tuple[str, ...] = (attempt.target.op_type,)
        if result.device not in (None, CPU):
            names += (attempt.dtype or "",)
        if (column := _column_of(attempt)) not in left_out:
            by_cell[names][column].append(attempt)
            meanings.setdefault(column, _meaning_of(attempt))
    fault_of = {run: fault for fault in faults for run in fault.runs}
    rows = [
        GridRow(names, {column: _cell(own, known, fault_of) for column, own in by_cell[names].items()})
        for names in sorted(by_cell)
    ]
    rows.sort(key=lambda row: LEVELS.index(overall(row, _PRECEDENCE)))
    columns = [*(column for column in _FIRST_COLUMNS if column in meanings), *sorted(meanings - _FIRST_COLUMNS.keys())]
    return Grid("Op", {column: meanings[column] for column in columns}, rows, LEVELS, _PRECEDENCE, _KEY)


def cases_of_attempts(attempts: Iterable[_Attempt], known: Known) -> list[Case]:
    """Return what the filters go by, for each different attempt."""
    cases: list[Case] = []
    for attempt in attempts:
        case = {COLUMN: _column_of(attempt), LEVEL: _level_of(attempt, known).name}
        if isinstance(attempt, ForwardCrash):
            case[VERDICT] = FORWARD.name
        else:
            case[VERDICT] = describe_verdict(attempt.outcome.verdict)
            if attempt.outcome.failed:  # without the kernel or the message, which hardly two faults share
                case[CAUSE] = re.split(r" in \S+::|:", attempt.outcome.cause)[0]
        if case not in cases:
            cases.append(case)
    return cases


def _column_of(attempt: _Attempt) -> str:
    if attempt.variant:
        return attempt.variant.partition(":")[0]
    assert isinstance(attempt, Run)
    if attempt.trial:
        return attempt.trial.name
    return f"input {PAST_TENSE[attempt.change.action]}" if attempt.change else _AS_WRITTEN


def _meaning_of(attempt: _Attempt) -> str:
    if attempt.variant:
        change = attempt.variant.partition(": ")[2]
        return f"The trials that do not fail as written, on variants such as: {verbatim(change)}."
    return _FIRST_COLUMNS[_column_of(attempt)]


def _level_of(attempt: _Attempt, known: Known) -> Level:
    if isinstance(attempt, ForwardCrash):
        return FORWARD
    if attempt.outcome.failed:
        return KNOWN if known.covers(attempt) else NEW
    return _LEVELS_BY_VERDICT.get(attempt.outcome.verdict, NOT_TRIED)


def _cell(attempts: list[_Attempt], known: Known, fault_of: Mapping[Run, Fault]) -> GridCell:
    """Return a cell with the worst level of some attempts, the first few that have it, and links to their faults."""
    levels = [_level_of(attempt, known) for attempt in attempts]
    level = min(levels, key=LEVELS.index)
    tally = ", ".join(f"{times} {each.name}" for each, times in Counter(levels).most_common())
    worst = [attempt for attempt, own in zip(attempts, levels, strict=True) if own == level]
    details = [_describe(attempt) for attempt in worst[:_MAX_RUNS_IN_A_CELL]]
    failures = [attempt for attempt in attempts if isinstance(attempt, Run) and attempt in fault_of]
    links = {fault_of[run].id: f"Go to the fault: {describe_subject(run)}" for run in reversed(failures)}
    # A filter finds the cell by the level that it shows, and by any failure or crash behind that.
    found_by = [it for it, own in zip(attempts, levels, strict=True) if own == level or it.outcome.failed]
    summary = f"{level.meaning} {count(len(attempts), 'run')}: {tally}."
    return GridCell(level, "", summary, details, cases_of_attempts(found_by, known), links)


def _describe(attempt: _Attempt) -> str:
    if isinstance(attempt, ForwardCrash):
        return f"{code_span(attempt.variant)}: {attempt.outcome.detail}"
    subject = f"{code_span(describe_attempt(attempt))} in {verbatim(node_id(attempt))}"
    return f"{subject}: {describe_detail(attempt.outcome)}" if attempt.outcome.detail else subject
