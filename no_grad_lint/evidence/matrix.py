"""Lays out, for each op, how each input's gradient is checked on each backend."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from no_grad_lint.evidence.coverage import GradientStatus, InputCoverage
from no_grad_lint.evidence.uses import Evidence

CellState = Literal["checked", "partly-checked", "not-differentiable", "never-checked", "unknown"]

_STATE_BY_STATUS: dict[GradientStatus, CellState] = {
    GradientStatus.UNCHECKED: "never-checked",
    GradientStatus.UNKNOWN: "unknown",
    GradientStatus.CHECKED: "checked",
    GradientStatus.NO_GRADIENT: "not-differentiable",
}


def state_of(cell: InputCoverage) -> CellState:
    return "partly-checked" if cell.unchecked_parts else _STATE_BY_STATUS[cell.status]


@dataclass(frozen=True)
class OpMatrix:
    """One op's table of cells, with a row for each input and a column for each backend."""

    op_type: str
    cells: dict[str, dict[str, InputCoverage]]  # by input, then by backend
    has_checks: bool  # its tests call `check_grad`, whether or not those calls count

    @property
    def backends(self) -> list[str]:
        return sorted({backend for row in self.cells.values() for backend in row})

    @property
    def unchecked_inputs(self) -> list[str]:
        """Return the inputs that are known to be checked on no backend."""
        return [name for name in self.cells if self._states(name) == {"never-checked"}]

    @property
    def partly_checked_inputs(self) -> list[str]:
        """Return the list inputs of which some backend checks a part, and none the whole."""
        return [name for name in self.cells if self._states(name) & {"checked", "partly-checked"} == {"partly-checked"}]

    @property
    def is_probe_candidate(self) -> bool:
        """Tell whether the op is worth probing: `check_grad` checks several inputs, but excludes none of them."""
        rows = [row.values() for row in self.cells.values()]
        checked = [row for row in rows if any(check.grad_check for cell in row for check in cell.counting)]
        return len(checked) > 1 and not any(cell.excluded_at for row in checked for cell in row)

    def _states(self, name: str) -> set[CellState]:
        return set(map(state_of, self.cells[name].values()))


def build_matrices(evidence: Evidence, only: Container[str] | None = None) -> list[OpMatrix]:
    """Return a matrix for each op that has an op test, or for `only` some of them, sorted by op."""
    with_functions = sorted({os.path.dirname(path) for path, facts in evidence.facts.items() if facts.function_checks})
    op_types = sorted(op_type for op_type in evidence.inputs.policies if only is None or op_type in only)
    return [_matrix(evidence, op_type, with_functions) for op_type in op_types]


def _matrix(evidence: Evidence, op_type: str, with_functions: list[str]) -> OpMatrix:
    """Return an op's matrix. A folder that only checks its function gets a cell too, unless that adds nothing."""
    policy = evidence.inputs.policies[op_type]
    rows: defaultdict[str, dict[str, InputCoverage]] = defaultdict(dict)
    for folder in set(map(os.path.dirname, evidence.inputs.by_file[op_type])):
        coverage = evidence.in_folder(folder)
        for name in coverage.input_names(op_type):
            rows[name][folder] = coverage.of_input(op_type, name, policy)
    folders = [folder for folder in with_functions if evidence.in_folder(folder).of_op(op_type, policy)]
    for name, row in rows.items():
        is_checked = any(cell.status is GradientStatus.CHECKED for cell in row.values())
        for folder in set(folders) - row.keys():
            cell = evidence.in_folder(folder).of_input(op_type, name, policy)
            checks = [check for check in cell.checks + cell.possible_checks if check.api and check.strength.counts]
            if any(check.kind != "borrowed" and not (is_checked and check.kind == "by-hand") for check in checks):
                row[folder] = cell
    cells = {name: dict(sorted(rows[name].items())) for name in sorted(rows)}
    return OpMatrix(op_type, cells, has_checks=op_type in evidence.inputs.with_checks)
