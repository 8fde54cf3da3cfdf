"""Lays out the matrix of ops and inputs by backend for the audit's page, and grades each cell."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from no_grad_lint.audit.output.phrases import describe_places
from no_grad_lint.evidence.checks import Check
from no_grad_lint.evidence.coverage import InputCoverage
from no_grad_lint.evidence.matrix import OpMatrix, state_of
from no_grad_lint.evidence.strength import LOOSE_TOLERANCE, describe_devices, rank
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.model.facts import Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.report.html import Grid, GridCell, GridRow, Level
from no_grad_lint.report.phrases import place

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


def matrix_grid(matrices: list[OpMatrix], backend_names: dict[str, str]) -> Grid:
    """Return the grid, with the inputs at the greatest risk first and the backends with the most cells first."""
    # An op that has gradient tests and misses an input is likelier an oversight than one that has none.
    matrices = sorted(matrices, key=lambda matrix: not matrix.has_checks)
    rows = [row for matrix in matrices for row in _rows_of(matrix, backend_names)]
    rows.sort(key=lambda row: LEVELS.index(row.level))
    sizes = Counter(column for row in rows if not row.is_optional for column in row.cells)
    columns = sorted({column for row in rows for column in row.cells}, key=lambda column: (-sizes[column], column))
    return Grid(("Op", "Input"), columns, rows, LEVELS)


def _rows_of(matrix: OpMatrix, backend_names: dict[str, str]) -> Iterator[GridRow]:
    """Yield a row for each input. Its overall level is that of its best cell, unless some of its checks do not run."""
    states = {state_of(cell) for row in matrix.cells.values() for cell in row.values()}
    for name, row in matrix.cells.items():
        cells = {backend_names[backend]: _grid_cell(cell) for backend, cell in row.items()}
        levels = [cell.level for cell in cells.values() if cell.level != NO_GRADIENT]
        overall = NOT_RUN if NOT_RUN in levels else max(levels, key=LEVELS.index, default=NO_GRADIENT)
        yield GridRow((matrix.op_type, name), cells, overall, is_optional=states == {"not-differentiable"})


def _grid_cell(cell: InputCoverage) -> GridCell:
    level = _level_of(cell)
    summary = level.meaning
    if cell.unchecked_parts:
        summary += f" These are {quoted(cell.unchecked_parts)}."
    label = ""
    if best := cell.best:
        label = _DTYPE_LABELS.get(best.strength.dtype or "", "")
        if not (best.strength.always_runs or best.strength.misses_own_device):
            summary += f" Its best check runs on {_describe_reach(best)}."
    return GridCell(level, label, summary, list(_calls_behind(cell)))


def _level_of(cell: InputCoverage) -> Level:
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
