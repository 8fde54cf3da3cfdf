"""For each op, what becomes of each input's gradient on each backend."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from no_grad_lint.evidence.elsewhere import CheckGroup, Fate, worst
from no_grad_lint.evidence.strength import Strength, best
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import GradCheck, HigherOrderCheck, Input, Names, Span
from no_grad_lint.paddle.harness import GRADIENT_OP_SUFFIX
from no_grad_lint.project.policy import Policy

State = Literal["checked", "partly-checked", "not-differentiable", "never-checked", "unknown"]

_STATES: dict[Fate, State] = {
    Fate.UNCHECKED: "never-checked",
    Fate.UNKNOWN: "unknown",
    Fate.CHECKED: "checked",
    Fate.NO_GRADIENT: "not-differentiable",
}


@dataclass
class Cell:
    """Only checks that count are in it."""

    state: State = "never-checked"
    checked_at: set[Span] = field(default_factory=set)
    excluded_at: set[Span] = field(default_factory=set)  # these reach the null-gradient branch
    strengths: set[Strength] = field(default_factory=set)
    unchecked_parts: Names = ()  # of a list input that is partly checked

    @property
    def best(self) -> Strength | None:
        return best(self.strengths)


@dataclass(frozen=True)
class OpMatrix:
    op_type: str
    cells: dict[str, dict[str, Cell]]  # by input, then by backend
    has_checks: bool  # in the source, whether or not they count

    @property
    def backends(self) -> list[str]:
        return sorted({backend for row in self.cells.values() for backend in row})

    @property
    def checked_inputs(self) -> list[str]:
        """Those that a `check_grad` compares."""
        return [name for name, row in self.cells.items() if any(cell.strengths for cell in row.values())]

    @property
    def unchecked_inputs(self) -> list[str]:
        """Those that no backend checks."""
        return [name for name, row in self.cells.items() if {cell.state for cell in row.values()} == {"never-checked"}]

    @property
    def partly_checked_inputs(self) -> list[str]:
        """The list inputs of which some backend checks a part, and none all."""
        states = {name: {cell.state for cell in row.values()} for name, row in self.cells.items()}
        return [name for name, found in states.items() if "partly-checked" in found and "checked" not in found]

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
    uses: list[Use] = field(default_factory=list)


def build_matrices(evidence: Evidence) -> list[OpMatrix]:
    ops: dict[str, _Sightings] = {}
    for path, facts in evidence.facts.items():
        backend = os.path.dirname(path)
        for op_type, inputs in {(each.op_type, each.inputs) for cls in facts.classes for each in cls.sightings}:
            if op_type is not None:
                sightings = ops.get(op_type) or ops.setdefault(op_type, _Sightings(evidence.policy(path)))
                sightings.inputs[backend].update(each for each in inputs or () if each.present)
    for use in evidence.distinct_uses:
        if use.check.op_type is not None:
            ops[use.check.op_type].uses.append(use)
    matrices = {op_type: _matrix(op_type, ops[op_type], evidence.folders) for op_type in sorted(ops)}
    for path, check in _first_order_checks(evidence):
        for op_type, matrix in matrices.items():
            if _is_of_op(check, op_type, ops[op_type].policy):
                _add_first_order_check(matrix, os.path.dirname(path), check)
    for op_type, matrix in matrices.items():
        if backward := ops.get(op_type + GRADIENT_OP_SUFFIX):
            _add_tests_of_the_backward(matrix, backward.inputs)
    return list(matrices.values())


def _first_order_checks(evidence: Evidence) -> Iterator[tuple[str, HigherOrderCheck]]:
    """Those of a higher order take the first gradient on trust, so they do not check it."""
    for path, facts in evidence.facts.items():
        for check in facts.higher_order:
            if check.order == 1 and check.runs and evidence.policy(path).schedule.slot(path).builds:
                yield path, check


def _is_of_op(check: HigherOrderCheck, op_type: str, policy: Policy) -> bool:
    if check.api is None:
        return check.op_type == op_type
    module, _, name = check.api.rpartition(".")
    if "sparse" in module.split("."):  # those ops reuse the names of dense ones
        return False
    return name == op_type or (policy.definitions is not None and name == policy.definitions.current_name(op_type))


def _add_first_order_check(matrix: OpMatrix, backend: str, check: HigherOrderCheck) -> None:
    """`gradient_checker` gets tensors, and not the op's names for them, so it may be unclear which it covers."""
    rows = {
        name: row
        for name, row in matrix.cells.items()
        if any(cell.state != "not-differentiable" for cell in row.values())
    }
    given = {name.lower() for name in check.inputs or ()}
    covered = rows.keys() if check.input_count >= len(rows) else {name for name in rows if name.lower() in given}
    for name, row in rows.items():
        if name in covered:
            cell = row.setdefault(backend, Cell())
            cell.state, cell.unchecked_parts = "checked", ()
            cell.checked_at.add(check.span)
        elif len(covered) < check.input_count and row.setdefault(backend, Cell()).state == "never-checked":
            row[backend].state = "unknown"


def _add_tests_of_the_backward(matrix: OpMatrix, backends: Iterable[str]) -> None:
    """A test of the op `x_grad` compares gradients of `x` as its outputs, but does not say which."""
    for row in matrix.cells.values():
        for backend in row.keys() & backends:
            if row[backend].state == "never-checked":
                row[backend].state = "unknown"


def _matrix(op_type: str, sightings: _Sightings, folders: dict[str, CheckGroup]) -> OpMatrix:
    cells: defaultdict[str, defaultdict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
    arrays: defaultdict[str, list[Input]] = defaultdict(list)
    for backend, found in sightings.inputs.items():
        for each in found:
            cells[each.name][backend] = Cell()
            arrays[each.name].append(each)
    owners = {part: name for name in sorted(arrays) for each in arrays[name] for part in each.variables}
    variables: defaultdict[tuple[str, str], set[str]] = defaultdict(set)  # those of the tests that check the input
    for use in sightings.uses:
        check, strength = use.check, use.strength
        for variable in check.compared | check.excluded if strength.counts else ():
            if name := _input_name(check, variable, owners):
                cell, given = cells[name][use.backend], check.input_of(variable)
                variables[name, use.backend].update(given.variables if given else [variable])
                if variable in check.excluded:
                    cell.excluded_at.add(check.span)
                else:
                    cell.checked_at.add(check.span)
                    cell.strengths.add(strength)
    is_tested = bool(sightings.uses)
    for name, row in cells.items():
        for backend, cell in row.items():
            fates = {
                each: folders[backend].fate(sightings.policy, op_type, each, arrays[name], is_tested=is_tested)
                for each in sorted(variables[name, backend] or [name])
            }
            cell.state = _STATES[worst(fates.values())]
            if cell.state == "never-checked" and cell.checked_at:
                cell.state = "partly-checked"
                cell.unchecked_parts = tuple(each for each, fate in fates.items() if fate is Fate.UNCHECKED)
    return OpMatrix(op_type, {name: dict(sorted(cells[name].items())) for name in sorted(cells)}, is_tested)


def _input_name(check: GradCheck, variable: str, owners: dict[str, str]) -> str | None:
    """The input to which a name belongs; where this test does not tell, the op's other tests may."""
    own = check.input_of(variable)
    if own is not None:
        return own.name
    open_lists = [each.name for each in check.inputs or () if each.parts is None]
    if open_lists:
        return open_lists[0] if len(open_lists) == 1 else None
    return owners.get(variable, variable)
