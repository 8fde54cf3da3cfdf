"""Lays out the ops by trial and by kind of variant for the probe's page."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from no_grad_lint.gradcheck.trials import KINDS
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.wording import count
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import PAST_TENSE, describe_attempt, describe_verdict, node_id
from no_grad_lint.probe.results import Fault, ProbeResult, Run
from no_grad_lint.probe.runner.messages import CPU
from no_grad_lint.report.html import Grid, GridCell, GridRow, Level

NEW = Level("new fault", "✗", "bad", "It fails, and no earlier report has that.")
KNOWN = Level("known fault", "!", "poor", "It fails, as in an earlier report.")
BROKEN = Level("fails as written", "⊘", "weak", "The test fails before anything is changed.")
INCONCLUSIVE = Level("inconclusive", "?", "fair", "The comparison cannot tell.")
OK = Level("ok", "✓", "good", "The gradients agree.")
NOT_TRIED = Level("not tried", "·", "idle", "It was skipped, or Paddle has no such derivative or kernel.")
LEVELS = [NEW, KNOWN, BROKEN, INCONCLUSIVE, OK, NOT_TRIED]

_LEVELS_BY_VERDICT = {"baseline-failed": BROKEN, "inconclusive": INCONCLUSIVE, "ok": OK}
_AS_WRITTEN = "as written"
_FIRST_COLUMNS = [_AS_WRITTEN, *(f"input {action}" for action in PAST_TENSE.values()), *KINDS]
_MAX_RUNS_IN_A_CELL = 4


def verdict_grid(result: ProbeResult, known: Known, fault_ids: Mapping[Fault, str]) -> Grid:
    """Return a row for each op, and on a device for each dtype, with the new faults first."""
    is_on_device = result.device not in (None, CPU)
    runs: defaultdict[tuple[str, ...], defaultdict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in result.runs:
        names: tuple[str, ...] = (run.target.op_type,)
        if is_on_device:
            names += (run.dtype or "",)
        runs[names][_column_of(run)].append(run)

    rows = []
    for names in sorted(runs):
        cells = {column: _cell(column_runs, known, fault_ids) for column, column_runs in runs[names].items()}
        rows.append(GridRow(names, cells, _overall({cell.level for cell in cells.values()})))
    rows.sort(key=lambda row: LEVELS.index(row.level))
    used = {column for row in rows for column in row.cells}.difference(set(KINDS) - set(result.shown_trials))
    columns = [column for column in _FIRST_COLUMNS if column in used] + sorted(used.difference(_FIRST_COLUMNS))
    return Grid(("Op", "Dtype") if is_on_device else ("Op",), columns, rows, LEVELS)


def _column_of(run: Run) -> str:
    if run.kind:
        return run.kind
    if run.trial:
        return run.trial.name
    if run.change:
        return f"input {PAST_TENSE[run.change.action]}"
    return _AS_WRITTEN


def _level_of(run: Run, known: Known) -> Level:
    if run.outcome.failed:
        return KNOWN if known.covers(run) else NEW
    return _LEVELS_BY_VERDICT.get(run.outcome.verdict, NOT_TRIED)


def _overall(levels: set[Level]) -> Level:
    """Return the worst of a row's levels. Some trial of most ops hits a kink, so that does not outweigh a pass."""
    if OK in levels:
        levels = levels - {INCONCLUSIVE}
    return min(levels, key=LEVELS.index)


def _cell(runs: list[Run], known: Known, fault_ids: Mapping[Fault, str]) -> GridCell:
    """Return a cell with the worst verdict of some runs, the first few that have it, and links to their faults."""
    level = min((_level_of(run, known) for run in runs), key=LEVELS.index)
    verdicts = Counter(describe_verdict(run.outcome.verdict) for run in runs)
    summary = f"{count(len(runs), 'run')}: {', '.join(f'{times} {name}' for name, times in verdicts.most_common())}."
    worst = [run for run in runs if _level_of(run, known) == level and run.outcome.detail]
    details = [
        f"{code_span(describe_attempt(run))} in {verbatim(node_id(run))}: {run.outcome.detail}"
        for run in worst[:_MAX_RUNS_IN_A_CELL]
    ]
    faults = (Fault(run.target.op_type, run.outcome.cause, []) for run in runs if run.outcome.failed)
    links = {fault_ids[fault]: f"Go to the fault: {fault.cause}" for fault in faults}
    return GridCell(level, "", summary, details, links)
