"""Works out, for each op, whether each input's gradient is checked on each backend."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from no_grad_lint.evidence.elsewhere import CheckGroup, GradientStatus, worst_status
from no_grad_lint.evidence.strength import Strength
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import GradCheck, HigherOrderCheck, Input, Names, Span
from no_grad_lint.paddle.harness import GRADIENT_OP_SUFFIX
from no_grad_lint.project.policy import Policy

CellState = Literal["checked", "partly-checked", "not-differentiable", "never-checked", "unknown"]

_STATE_BY_STATUS: dict[GradientStatus, CellState] = {
    GradientStatus.UNCHECKED: "never-checked",
    GradientStatus.UNKNOWN: "unknown",
    GradientStatus.CHECKED: "checked",
    GradientStatus.NO_GRADIENT: "not-differentiable",
}


@dataclass
class Cell:
    """What one backend's tests do with one input's gradient. Only `calls` has the checks that do not count."""

    state: CellState = "never-checked"
    checked_at: set[Span] = field(default_factory=set)
    excluded_at: set[Span] = field(default_factory=set)  # these reach the kernel's branch for an unwanted gradient
    strengths: set[Strength] = field(default_factory=set)  # of the `check_grad` calls in `checked_at`
    unchecked_parts: Names = ()  # the sub-names that are left out of a partly checked list input
    calls: dict[Span, set[Strength]] = field(default_factory=dict)  # each `check_grad` that names the input
    own_device: str | None = None  # the device that the backend's tests are there for, if there is one


@dataclass(frozen=True)
class OpMatrix:
    """One op's table of cells, with a row for each input and a column for each backend."""

    op_type: str
    cells: dict[str, dict[str, Cell]]  # by input, then by backend
    has_checks: bool  # its tests call `check_grad`, whether or not those calls count

    @property
    def backends(self) -> list[str]:
        return sorted({backend for row in self.cells.values() for backend in row})

    @property
    def checked_inputs(self) -> list[str]:
        """Return the inputs that a `check_grad` compares on some backend."""
        return [name for name, row in self.cells.items() if any(cell.strengths for cell in row.values())]

    @property
    def unchecked_inputs(self) -> list[str]:
        """Return the inputs that are known to be checked on no backend."""
        return [name for name, row in self.cells.items() if _states(row) == {"never-checked"}]

    @property
    def partly_checked_inputs(self) -> list[str]:
        """Return the list inputs of which some backend checks a part, and none the whole."""
        names = []
        for name, row in self.cells.items():
            states = _states(row)
            if "partly-checked" in states and "checked" not in states:
                names.append(name)
        return names

    @property
    def is_probe_candidate(self) -> bool:
        """Tell whether the op is worth probing: several inputs are checked, but no test excludes any of them."""
        checked_inputs = self.checked_inputs
        if len(checked_inputs) < 2:
            return False
        return not any(cell.excluded_at for name in checked_inputs for cell in self.cells[name].values())


def _states(row: dict[str, Cell]) -> set[CellState]:
    return {cell.state for cell in row.values()}


@dataclass
class _OpTests:
    """The inputs that an op's tests give it, and the checks that they make."""

    policy: Policy  # that of the first file which tests the op
    inputs_by_backend: defaultdict[str, set[Input]] = field(default_factory=lambda: defaultdict(set))
    uses: list[Use] = field(default_factory=list)


def build_matrices(evidence: Evidence) -> list[OpMatrix]:
    """Return a matrix for each op that has a test, sorted by op.

    The cells come from the calls to `check_grad`. They are then amended for the two other ways to test a gradient:
    `gradient_checker` or `assert_gradients`, and a test of the backward op.
    """
    tests_by_op = _tests_by_op(evidence)
    matrices = [
        _MatrixBuilder(op_type, tests_by_op[op_type]).build(evidence.checks_by_folder)
        for op_type in sorted(tests_by_op)
    ]
    _set_own_devices(matrices, evidence)
    for use in evidence.first_order_uses:
        for matrix in matrices:
            if use.is_of_op(matrix.op_type):
                _add_first_order_check(matrix, use.backend, use.check)
    for matrix in matrices:
        if backward_tests := tests_by_op.get(matrix.op_type + GRADIENT_OP_SUFFIX):
            _add_backward_op_tests(matrix, backward_tests.inputs_by_backend.keys())
    return matrices


def _set_own_devices(matrices: list[OpMatrix], evidence: Evidence) -> None:
    a_test_by_backend = {os.path.dirname(path): path for path in evidence.facts}
    devices = {backend: evidence.policy(path).family_of(path).device for backend, path in a_test_by_backend.items()}
    for matrix in matrices:
        for row in matrix.cells.values():
            for backend, cell in row.items():
                cell.own_device = devices[backend]


def _tests_by_op(evidence: Evidence) -> dict[str, _OpTests]:
    tests_by_op: dict[str, _OpTests] = {}
    for path, facts in evidence.facts.items():
        backend = os.path.dirname(path)
        setups = {(sighting.op_type, sighting.inputs) for cls in facts.classes for sighting in cls.sightings}
        for op_type, inputs in setups:
            if op_type is None:
                continue
            if op_type not in tests_by_op:
                tests_by_op[op_type] = _OpTests(evidence.policy(path))
            present_inputs = (op_input for op_input in inputs or () if op_input.present)
            tests_by_op[op_type].inputs_by_backend[backend].update(present_inputs)
    for use in evidence.distinct_uses:
        if use.check.op_type is not None:
            tests_by_op[use.check.op_type].uses.append(use)
    return tests_by_op


class _MatrixBuilder:
    """Fills in one op's matrix from its calls to `check_grad`.

    A check names *variables*. A plain input is one variable, and a list input has one for each of its parts.
    """

    def __init__(self, op_type: str, tests: _OpTests) -> None:
        self._op_type = op_type
        self._tests = tests
        self._cells: defaultdict[str, defaultdict[str, Cell]] = defaultdict(lambda: defaultdict(Cell))
        self._arrays: defaultdict[str, list[Input]] = defaultdict(list)  # by input, the values that tests give for it
        self._input_by_variable: dict[str, str] = {}
        # By input and backend, the input's variables in the tests that check or exclude it.
        self._variables: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def build(self, checks_by_folder: dict[str, CheckGroup]) -> OpMatrix:
        self._add_inputs()
        for use in self._tests.uses:
            self._add_use(use)
        for name, row in self._cells.items():
            for backend in row:
                self._decide_state(name, backend, checks_by_folder[backend])
        sorted_cells = {name: dict(sorted(self._cells[name].items())) for name in sorted(self._cells)}
        return OpMatrix(self._op_type, sorted_cells, has_checks=bool(self._tests.uses))

    def _add_inputs(self) -> None:
        """Add an empty cell for each input that a backend's tests give the op."""
        for backend, inputs in self._tests.inputs_by_backend.items():
            for op_input in inputs:
                self._cells[op_input.name][backend] = Cell()
                self._arrays[op_input.name].append(op_input)
        for name in sorted(self._arrays):
            for op_input in self._arrays[name]:
                for variable in op_input.variables:
                    self._input_by_variable[variable] = name

    def _add_use(self, use: Use) -> None:
        """Record a check in the cells of the inputs that it compares or excludes."""
        check = use.check
        strength = use.strength
        for variable in check.compared | check.excluded:
            op_input = check.input_of(variable)
            if op_input is None:
                name = self._infer_input_name(check, variable)
                variables: Names = (variable,)
            else:
                name = op_input.name
                variables = op_input.variables
            if not name:
                continue
            if not strength.counts and use.backend not in self._cells.get(name, ()):
                continue
            cell = self._cells[name][use.backend]
            if variable not in check.excluded:
                cell.calls.setdefault(check.span, set()).add(strength)
            if not strength.counts:
                continue
            self._variables[name, use.backend].update(variables)
            if variable in check.excluded:
                cell.excluded_at.add(check.span)
            else:
                cell.checked_at.add(check.span)
                cell.strengths.add(strength)

    def _infer_input_name(self, check: GradCheck, variable: str) -> str | None:
        """Return the input to which a variable belongs, where the check's own inputs do not name the variable.

        If the check has just one list input with undetermined parts, the variable is taken for a part of it. If it has
        several, the answer is None. If it has none, the op's other tests may tell.
        """
        undetermined_lists = [op_input.name for op_input in check.inputs or () if op_input.parts is None]
        if len(undetermined_lists) > 1:
            return None
        if undetermined_lists:
            return undetermined_lists[0]
        return self._input_by_variable.get(variable, variable)

    def _decide_state(self, name: str, backend: str, checks: CheckGroup) -> None:
        """Set a cell's state from the worst status among its input's variables."""
        variables = self._variables[name, backend] or {name}
        statuses = {}
        for variable in sorted(variables):
            statuses[variable] = checks.gradient_status(
                self._tests.policy, self._op_type, variable, self._arrays[name], is_tested=bool(self._tests.uses)
            )
        cell = self._cells[name][backend]
        cell.state = _STATE_BY_STATUS[worst_status(statuses.values())]
        if cell.state == "never-checked" and cell.checked_at:
            cell.state = "partly-checked"
            cell.unchecked_parts = tuple(part for part in statuses if statuses[part] is GradientStatus.UNCHECKED)


def _add_first_order_check(matrix: OpMatrix, backend: str, check: HigherOrderCheck) -> None:
    """Mark the inputs that a check of a function covers as checked, and those that it may cover as unknown.

    The call is given tensors, and not the op's names for them, so which inputs it covers is not always clear.
    """
    differentiable_rows = {name: row for name, row in matrix.cells.items() if _states(row) - {"not-differentiable"}}
    if check.input_count >= len(differentiable_rows):
        covered = set(differentiable_rows)
    else:
        tensor_names = {name.lower() for name in check.inputs or ()}
        covered = {name for name in differentiable_rows if name.lower() in tensor_names}
    has_unmatched_tensors = len(covered) < check.input_count

    for name, row in differentiable_rows.items():
        if name in covered:
            cell = row.setdefault(backend, Cell())
            cell.state = "checked"
            cell.unchecked_parts = ()
            cell.checked_at.add(check.span)
        elif has_unmatched_tensors:
            cell = row.setdefault(backend, Cell())
            if cell.state == "never-checked":
                cell.state = "unknown"


def _add_backward_op_tests(matrix: OpMatrix, backends: Iterable[str]) -> None:
    """Mark the unchecked inputs as unknown on the backends that test the op's backward op.

    A test of the op `x_grad` compares gradients of `x` as its outputs, but does not say which.
    """
    for row in matrix.cells.values():
        for backend in row.keys() & backends:
            if row[backend].state == "never-checked":
                row[backend].state = "unknown"
