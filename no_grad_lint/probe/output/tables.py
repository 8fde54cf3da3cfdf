"""The tables of verdicts with which the report of a probe opens."""

from __future__ import annotations

from collections import defaultdict

from no_grad_lint.gradcheck.outcomes import FAILURES, ORDERS, Outcome
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.probe.output.failures import PAST_TENSE
from no_grad_lint.probe.results import Probed
from no_grad_lint.report.blocks import Line, Styled, Table

# The worst verdict comes first.
_VERDICT_STYLES = dict.fromkeys(FAILURES, "bold red") | {
    "baseline-failed": "yellow",
    "inconclusive": "yellow",
    "ok": "green",
    "unsupported": "dim",
    "skipped": "dim",
}


def trial_table(probed_ops: list[Probed]) -> Table:
    """Return the table for `--jacobian`, in which a cell has the worst verdict of a trial over an op's classes."""
    trial_names: dict[str, None] = {}
    for probed in probed_ops:
        for run in probed.runs:
            if run.trial:
                trial_names[run.trial.name] = None
    columns = sorted(trial_names, key=list(ORDERS).index)
    rows: list[Line] = []
    for probed in probed_ops:
        verdicts = [_worst_verdict(probed, trial_name) for trial_name in columns]
        rows.append([*_op_cells(probed), *verdicts])
    return Table(["op", "classes", *columns], rows)


def _worst_verdict(probed: Probed, trial_name: str) -> Styled:
    """Return the worst verdict of one trial, or an empty cell if the op had no such trial."""
    verdicts = {run.outcome.verdict for run in probed.runs if run.trial and run.trial.name == trial_name}
    for verdict, style in _VERDICT_STYLES.items():
        if verdict in verdicts:
            return verdict, style
    return ""


def input_table(probed_ops: list[Probed]) -> Table:
    """Return the table for a probe without `--jacobian`. A class's inputs with the same verdict share a row."""
    rows: list[Line] = []
    for probed in probed_ops:
        inputs_by_row: defaultdict[tuple[str, str, Styled], list[str]] = defaultdict(list)
        for run in probed.runs:
            if run.variation:
                key = (run.class_name, run.variation.action, _verdict_cell(run.outcome))
                inputs_by_row[key].append(run.variation.input)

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
    text = outcome.verdict
    if outcome.is_flaky:
        text += " (flaky)"
    return text, _VERDICT_STYLES[outcome.verdict]


def _op_cells(probed: Probed) -> list[str]:
    """Return the first two cells of a row: the op, and how many of its classes were tried."""
    return [verbatim(probed.target.op_type), f"{probed.classes_tried} of {len(probed.target.classes)}"]
