"""For each op, what becomes of each input's gradient on each backend."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from no_grad_lint.model.facts import GradCheck, Input, Span
from no_grad_lint.paddle.harness import NON_DIFFERENTIABLE_DTYPES
from no_grad_lint.project.policy import Policy
from no_grad_lint.rules.evidence import Evidence

State = Literal["checked", "not-differentiable", "never-checked", "unknown"]


@dataclass
class Cell:
    state: State = "never-checked"
    checked_at: set[Span] = field(default_factory=set)
    excluded_at: set[Span] = field(default_factory=set)  # these reach the null-gradient branch


@dataclass(frozen=True)
class OpMatrix:
    op_type: str
    cells: dict[str, dict[str, Cell]]  # by input, then by backend
    has_checks: bool

    @property
    def backends(self) -> list[str]:
        return sorted({backend for row in self.cells.values() for backend in row})

    @property
    def checked_inputs(self) -> list[str]:
        return [name for name, row in self.cells.items() if any(cell.checked_at for cell in row.values())]

    @property
    def unchecked_inputs(self) -> list[str]:
        """Those that no backend checks."""
        return [name for name, row in self.cells.items() if {cell.state for cell in row.values()} == {"never-checked"}]

    @property
    def is_probe_candidate(self) -> bool:
        """Several inputs have gradients, and no test runs with any of them excluded."""
        checked = self.checked_inputs
        return len(checked) > 1 and not any(cell.excluded_at for name in checked for cell in self.cells[name].values())


@dataclass
class _Sightings:
    """All that the tests show of one op."""

    policy: Policy
    inputs: defaultdict[str, set[Input]] = field(default_factory=lambda: defaultdict(set))  # by backend
    checks: defaultdict[str, set[GradCheck]] = field(default_factory=lambda: defaultdict(set))


def build_matrices(evidence: Evidence) -> list[OpMatrix]:
    ops: dict[str, _Sightings] = {}
    for path, facts in evidence.facts.items():
        backend = os.path.dirname(path)
        for seen in {each for cls in facts.classes for each in cls.sightings}:
            if seen.op_type is not None:
                sightings = ops.get(seen.op_type) or ops.setdefault(seen.op_type, _Sightings(evidence.policy(path)))
                sightings.inputs[backend].update(each for each in seen.inputs or () if each.present)
                if isinstance(seen, GradCheck):
                    sightings.checks[backend].add(seen)
    return [_matrix(op_type, ops[op_type]) for op_type in sorted(ops)]


def _matrix(op_type: str, sightings: _Sightings) -> OpMatrix:
    cells: defaultdict[str, defaultdict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
    inputs = [each for found in sightings.inputs.values() for each in found]
    for backend, found in sightings.inputs.items():
        for each in found:
            cells[each.name][backend] = Cell()
    unsure = set()
    for backend, checks in sightings.checks.items():
        for check in checks:
            for variable in check.compared | check.excluded:
                if name := _input_name(check, variable, inputs):
                    cell = cells[name][backend]
                    (cell.excluded_at if variable in check.excluded else cell.checked_at).add(check.span)
            if check.checked is None and not check.malformed:
                unsure.add(backend)
    for name, row in cells.items():
        is_checked_somewhere = any(cell.checked_at for cell in row.values())
        lacks_gradient = not is_checked_somewhere and _lacks_gradient(op_type, name, inputs, sightings)
        for backend, cell in row.items():
            if cell.checked_at:
                cell.state = "checked"
            elif lacks_gradient or backend in unsure:
                cell.state = "not-differentiable" if lacks_gradient else "unknown"
    return OpMatrix(
        op_type, {name: dict(sorted(cells[name].items())) for name in sorted(cells)}, bool(sightings.checks)
    )


def _input_name(check: GradCheck, variable: str, inputs: list[Input]) -> str | None:
    """The input to which a name belongs; where this test does not tell, the op's other tests may."""
    own = check.input_of(variable)
    if own is not None:
        return own.name
    open_lists = [each.name for each in check.inputs or () if each.parts is None]
    if open_lists:
        return open_lists[0] if len(open_lists) == 1 else None
    return min((each.name for each in inputs if variable in (each.name, *each.variables)), default=variable)


def _lacks_gradient(op_type: str, name: str, inputs: list[Input], sightings: _Sightings) -> bool:
    definitions = sightings.policy.definitions
    if definitions and (
        definitions.has_gradient(op_type, name) is False
        or (not sightings.checks and definitions.lacks_backward(op_type))
    ):
        return True
    dtypes = {each.dtype for each in inputs if each.name == name} - {None}
    return bool(dtypes) and dtypes <= NON_DIFFERENTIABLE_DTYPES
