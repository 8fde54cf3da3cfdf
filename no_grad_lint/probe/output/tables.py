"""The tables of verdicts with which the report of a probe opens."""

from __future__ import annotations

from collections import defaultdict

from no_grad_lint.gradcheck.outcomes import FAILURES, Outcome
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.probe.output.failures import PAST_TENSE, describe_verdict
from no_grad_lint.probe.results import Probed, Run
from no_grad_lint.report.blocks import Line, Styled, Table

# The worst verdict comes first.
_VERDICT_STYLES = dict.fromkeys(FAILURES, "bold red") | {
    "baseline-failed": "yellow",
    "inconclusive": "yellow",
    "ok": "green",
    "no kernel": "dim",
    "unsupported": "dim",
    "skipped": "dim",
}


def trial_table(probed_ops: list[Probed], columns: list[str], *, by_dtype: bool, of_api: bool) -> Table:
    """Return the table for `--jacobian`, in which a cell has the worst verdict of a trial over an op's classes."""
    has_forward_crash = any(probed.varied.forward_crashes for probed in probed_ops)
    rows: list[Line] = []
    for probed in probed_ops:
        runs_by_row: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
        for run in probed.runs:
            if run.trial:
                runs_by_row[(str(run.dtype),) if by_dtype else ()].append(run)
        op_cells = [verbatim(probed.target.op_type)] if of_api else _op_cells(probed)
        for dtype_cells, runs in runs_by_row.items():
            verdicts = [_worst_verdict(runs, name) for name in columns]
            if has_forward_crash:
                verdicts.append(("crash", "yellow") if probed.varied.forward_crashes else ("-", "dim"))
            rows.append([*op_cells, *dtype_cells, *verdicts])
            op_cells = [""] * len(op_cells)
    headings = ["function"] if of_api else ["op", "classes"]
    if by_dtype:
        headings.append("dtype")
    return Table([*headings, *columns, *(["forward"] if has_forward_crash else [])], rows)


def _worst_verdict(runs: list[Run], trial_name: str) -> Styled:
    """Return the worst verdict of one trial, or a dash if it does not apply, as `frozen` to a single input."""
    verdicts = set()
    for run in runs:
        if run.trial and run.trial.name == trial_name:
            verdicts.add("no kernel" if run.lacks_kernel else run.outcome.verdict)
    for verdict, style in _VERDICT_STYLES.items():
        if verdict in verdicts:
            return describe_verdict(verdict), style
    return "-", "dim"


def input_table(probed_ops: list[Probed]) -> Table:
    """Return the table for a probe without `--jacobian`. A class's inputs with the same verdict share a row."""
    rows: list[Line] = []
    for probed in probed_ops:
        inputs_by_row: defaultdict[tuple[str, str, Styled], list[str]] = defaultdict(list)
        for run in probed.runs:
            if run.change:
                key = (run.class_name, run.change.action, _verdict_cell(run.outcome))
                inputs_by_row[key].append(run.change.input)

        # An op and a class are named only in their first row.
        op_cells = _op_cells(probed)
        previous_class = None
        for (class_name, action, verdict), inputs in inputs_by_row.items():
            class_cell = "" if class_name == previous_class else verbatim(class_name)
            input_cell = f"{', '.join(map(verbatim, inputs))} {PAST_TENSE[action]}"
            rows.append([*op_cells, class_cell, input_cell, verdict])
            op_cells = ["", ""]
            previous_class = class_name
    return Table(["op", "classes", "class", "input", "verdict"], rows)


def _verdict_cell(outcome: Outcome) -> Styled:
    text = describe_verdict(outcome.verdict)
    if outcome.is_flaky:
        text += " (flaky)"
    return text, _VERDICT_STYLES[outcome.verdict]


def _op_cells(probed: Probed) -> list[str]:
    """Return the first two cells of a row: the op, and how many of its classes were tried."""
    return [verbatim(probed.target.op_type), f"{probed.classes_tried} of {probed.target.class_count}"]
