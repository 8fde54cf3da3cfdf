"""Lays out the matrix of ops and inputs by backend for the audit's page, and grades each cell."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator

from no_grad_lint.audit.output.phrases import OPT_OUT_PHRASES, backend_names
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.evidence.checks import Check
from no_grad_lint.evidence.coverage import InputCoverage
from no_grad_lint.evidence.matrix import OpMatrix, state_of
from no_grad_lint.evidence.strength import LOOSE_TOLERANCE, describe_devices, rank
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.model.facts import OptOut, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.report.page_parts import Grid, GridCell, GridRow, Level, cases_of, overall
from no_grad_lint.report.phrases import describe_places, place
from no_grad_lint.source.files import relative

_TIGHT_TOLERANCE = 1e-5

NOT_RUN = Level("does not run", "✗✗", "bad", "Its checks are written, but none of them counts.")
UNCHECKED = Level("unchecked", "✗", "poor", "It may have a gradient, and no check compares it.")
OFF_DEVICE = Level("off its device", "↷", "weak", "Its checks do not ask for this backend's device.")
PARTLY = Level("partly checked", "½", "weak", "It is a list, and no check compares some of its parts.")
LOOSE = Level("loose", "!", "weak", f"Its best check has a tolerance of {LOOSE_TOLERANCE} or more.")
UNKNOWN = Level("unknown", "?", "idle", "A check may compare it in a way that was not followed.")
BY_HAND = Level("by hand", "h", "fair", "A test compares it by hand, which is the weakest kind of check.")
CONDITIONAL = Level("conditional", "if", "fair", "Each of its checks runs only under a condition.")
HALF = Level("half precision", "≈", "fair", "Its best check is in float16 or bfloat16.")
CHECKED = Level("checked", "✓", "good", f"It is checked at a tolerance below {LOOSE_TOLERANCE}.")
TIGHT = Level("tight", "✓✓", "best", f"It is checked at a tolerance of {_TIGHT_TOLERANCE:g} or less.")
NO_GRADIENT = Level("no gradient", "·", "idle", "It has no gradient to check.")
LEVELS = [
    NOT_RUN,
    UNCHECKED,
    OFF_DEVICE,
    PARTLY,
    LOOSE,
    UNKNOWN,
    BY_HAND,
    CONDITIONAL,
    HALF,
    CHECKED,
    TIGHT,
    NO_GRADIENT,
]

_DTYPE_LABELS = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "complex128": "c128",
    "complex64": "c64",
}
_PRECEDENCE = [*reversed(LEVELS[:-1]), NO_GRADIENT]  # a row is as good as its best cell
_KEY = {
    "a blank cell": "No op test in that folder gives the op this input.",
    "f64, f32, f16, bf16, c128, c64": "The dtype of the best check: float64 to bfloat16, and the two complex ones.",
    "Op and input": "An op as its tests name it in `op_type`, and a key of their `inputs`.",
    "Overall": "The best of the row's cells, among the backends that are chosen.",
}


def matrix_grid(result: AuditResult) -> Grid:
    """Return the grid, with the inputs at the greatest risk first and the backends with the most cells first."""
    names = backend_names(result)
    places = _Places(result)
    # An op that has gradient tests and misses an input is likelier an oversight than one that has none.
    matrices = sorted(result.matrices, key=lambda matrix: not matrix.has_checks)
    rows = [row for matrix in matrices for row in _rows_of(matrix, names, places)]
    rows.sort(key=lambda row: LEVELS.index(overall(row, _PRECEDENCE)))
    sizes = Counter(column for row in rows if not row.is_optional for column in row.cells)
    folders = sorted(names, key=lambda folder: (-sizes[names[folder]], names[folder]))
    columns = {names[folder]: f"The tests in {verbatim(relative(folder))}/." for folder in folders}
    return Grid("Op and input", columns, rows, LEVELS, _PRECEDENCE, _KEY)


class _Places:
    """Says where an op's tests are, for a cell that has no call of its own to show."""

    def __init__(self, result: AuditResult) -> None:
        self._tests = result.tests
        self._calls: defaultdict[tuple[str | None, str], list[Span]] = defaultdict(list)
        self._opt_outs: defaultdict[tuple[str, str], list[OptOut]] = defaultdict(list)
        for call in result.calls:
            self._calls[call.op_type, os.path.dirname(call.path)].append(Span(call.path, call.line))
        for opt_out in result.opt_outs:
            for op_type in opt_out.op_types:
                self._opt_outs[op_type, os.path.dirname(opt_out.span.path)].append(opt_out)

    def of(self, op_type: str, folder: str) -> Iterator[str]:
        if tests := self._tests.get((op_type, folder)):
            yield f"The op's tests: {verbatim(describe_places(tests))}"
        if calls := self._calls[op_type, folder]:
            yield f"Its gradient checks: {verbatim(describe_places(calls))}"
        for kind, phrase in OPT_OUT_PHRASES.items():
            if spans := [opt_out.span for opt_out in self._opt_outs[op_type, folder] if opt_out.kind == kind]:
                yield f"Opted out by {phrase}: {verbatim(describe_places(spans))}"


def _rows_of(matrix: OpMatrix, names: dict[str, str], places: _Places) -> Iterator[GridRow]:
    states = {state_of(cell) for row in matrix.cells.values() for cell in row.values()}
    for name, row in matrix.cells.items():
        cells = {
            names[folder]: _grid_cell(cell, names[folder], places.of(matrix.op_type, folder))
            for folder, cell in row.items()
        }
        yield GridRow((matrix.op_type, name), cells, is_optional=states == {"not-differentiable"})


def _grid_cell(cell: InputCoverage, column: str, places: Iterator[str]) -> GridCell:
    level = level_of(cell)
    summary = level.meaning
    if cell.unchecked_parts:
        summary += f" These are {quoted(cell.unchecked_parts)}."
    label = ""
    if best := cell.best:
        label = _DTYPE_LABELS.get(best.strength.dtype or "", "")
        if not (best.strength.always_runs or best.strength.misses_own_device):
            summary += f" Its best check runs on {_describe_reach(best)}."
    details = [*_calls_behind(cell), *(() if cell.checks else places)]
    return GridCell(level, label, summary, details, cases_of([column], level))


def level_of(cell: InputCoverage) -> Level:
    match state_of(cell):
        case "not-differentiable":
            return NO_GRADIENT
        case "unknown":
            return UNKNOWN
        case "partly-checked":
            return PARTLY
    if cell.best is None:
        return NOT_RUN if cell.checks else UNCHECKED
    best = cell.best.strength
    if best.misses_own_device:
        return OFF_DEVICE
    if best.is_loose:
        return LOOSE
    if best.is_by_hand:
        return BY_HAND
    if best.conditions:
        return CONDITIONAL
    if best.dtype in ("float16", "bfloat16"):
        return HALF
    if best.tolerance is not None and best.tolerance <= _TIGHT_TOLERANCE:
        return TIGHT
    return CHECKED


def _calls_behind(cell: InputCoverage) -> Iterator[str]:
    """Yield a line for each way in which a cell's input is checked, or would be, with the places of the calls."""
    best_by_call: dict[Span, Check] = {}
    not_counting = [check for check in cell.checks if not check.strength.counts]
    for check in sorted(cell.counting + not_counting, key=lambda check: rank(check.strength)):
        best_by_call.setdefault(check.span, check)
    spans_by_text: defaultdict[str, set[Span]] = defaultdict(set)
    for span, check in best_by_call.items():
        spans_by_text[_describe_check(check)].add(span)
    if cell.possible_checks and not cell.counting:
        spans_by_text["Perhaps checked"].update(check.span for check in cell.possible_checks)
    if cell.excluded_at:
        spans_by_text["Excluded by `no_grad_set`"].update(cell.excluded_at)
    for text in sorted(spans_by_text):
        yield f"{text}: {verbatim(describe_places(spans_by_text[text]))}"


def _describe_check(check: Check) -> str:
    strength = check.strength
    if strength.obstacle:
        return f"Does not count, as {strength.obstacle.text} ({verbatim(place(strength.obstacle.span))})"
    if strength.is_by_hand:
        return f"Compared by hand, on {_describe_reach(check)}"
    means = "" if check.grad_check else f" by `{check.function}`"
    tolerance = "an unknown tolerance" if strength.tolerance is None else f"a tolerance of {strength.tolerance:g}"
    return f"Checked{means} in {strength.dtype or 'an unknown dtype'} at {tolerance}, on {_describe_reach(check)}"


def _describe_reach(check: Check) -> str:
    """Return the devices on which a check runs, with its first condition."""
    conditions = [f"but {condition.text}" for condition in check.strength.conditions[:1]]
    return ", ".join([describe_devices(check.strength.devices), *conditions])
