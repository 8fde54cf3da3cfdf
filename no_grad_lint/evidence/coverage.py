"""Answers the question "how is this input checked here?" for every rule and every command."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from no_grad_lint.evidence.checks import Check
from no_grad_lint.evidence.strength import rank
from no_grad_lint.model.facts import FileFacts, GradCheck, Input, Names, Remark, Span
from no_grad_lint.paddle.harness import GRADIENT_OP_SUFFIX
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.paddle.op_functions import function_name
from no_grad_lint.project.policy import Policy


class GradientStatus(enum.Enum):
    """Whether some check covers an input's gradient. The members run from the least to the most reassuring."""

    UNCHECKED = "not checked elsewhere"
    UNKNOWN = "not known to be checked elsewhere"
    CHECKED = "checked elsewhere"
    NO_GRADIENT = "not differentiable"

    @property
    def is_harmless(self) -> bool:
        """Tell whether the input can be excluded without hiding a gradient."""
        return self in (GradientStatus.CHECKED, GradientStatus.NO_GRADIENT)


def worst_status(statuses: Iterable[GradientStatus]) -> GradientStatus:
    return min(statuses, key=list(GradientStatus).index)


def how_to_check(names: str, obstacle: Remark | None) -> str:
    """Return advice on getting some inputs checked. `obstacle` is what keeps an existing check from counting."""
    if obstacle:
        return f"get a test of {names} to run: {obstacle.text}"
    return f"add a test that checks {names}"


class InputCoverage(NamedTuple):
    """What some tests do with the gradient of one input, or of one part of a list input."""

    status: GradientStatus
    checks: list[Check]  # those that compare it, whether or not they count
    possible_checks: list[Check]  # those that may
    excluded_at: Collection[Span] = ()  # by checks that count, and so reach the branch for an unwanted gradient
    unchecked_parts: Names = ()  # of a list input whose other parts are checked

    @property
    def counting(self) -> list[Check]:
        """Return the checks that count. Those by hand are left out if there are others."""
        counting = [check for check in self.checks if check.strength.counts]
        return [check for check in counting if not check.strength.is_by_hand] or counting

    @property
    def best(self) -> Check | None:
        return min(self.counting, key=lambda check: (rank(check.strength), check.span), default=None)

    @property
    def is_unchecked(self) -> bool:
        """Tell whether it may have a gradient, and it is sure that no test checks any part of it."""
        return self.status is GradientStatus.UNCHECKED and not self.counting

    @property
    def is_only_by_hand(self) -> bool:
        return any(check.strength.is_by_hand for check in self.counting)

    @property
    def obstacle(self) -> Remark | None:
        """Return what keeps its first check from counting, if none counts."""
        return self.checks[0].strength.obstacle if self.checks and not self.counting else None


class OpInputs:
    """The inputs that tests give to each op. Which of them have a gradient does not depend on the backend."""

    def __init__(self, facts: Mapping[str, FileFacts], policy: Callable[[str], Policy]) -> None:
        self.policies: dict[str, Policy] = {}  # by op, that of its first test
        self.by_file: defaultdict[str, dict[str, set[str]]] = defaultdict(dict)  # by op, the names in each test file
        self.with_checks: set[str] = set()  # the ops whose tests call `check_grad`
        self._arrays: defaultdict[str, defaultdict[str, set[Input]]] = defaultdict(lambda: defaultdict(set))
        for path, file_facts in facts.items():
            sightings = {id(sighting): sighting for cls in file_facts.classes for sighting in cls.sightings}
            for sighting in sightings.values():
                if op_type := sighting.op_type:
                    self._add(op_type, sighting.inputs or (), path, policy(path))
                    if isinstance(sighting, GradCheck):
                        self.with_checks.add(op_type)

    def _add(self, op_type: str, inputs: Iterable[Input], path: str, policy: Policy) -> None:
        self.policies.setdefault(op_type, policy)
        names = self.by_file[op_type].setdefault(path, set())
        for array in inputs:
            if array.present:
                names.add(array.name)
                self._arrays[op_type][array.name].add(array)

    def arrays(self, op_type: str, name: str) -> Collection[Input]:
        return self._arrays[op_type].get(name, ())

    def has_gradient(self, op_type: str, name: str) -> bool | None:
        if not (arrays := self.arrays(op_type, name)):
            return None
        return self.policies[op_type].has_gradient(op_type, *arrays, is_tested=op_type in self.with_checks)

    def differentiable(self, op_type: str, policy: Policy) -> list[str]:
        """Return an op's inputs that may have a gradient: those of its tests or, if it has none, of its definition."""
        if not self._arrays[op_type] and policy.definitions:
            return policy.definitions.differentiable_inputs(op_type)
        return [name for name in self._arrays[op_type] if self.has_gradient(op_type, name) is not False]

    def name_of(self, check: GradCheck, variable: str) -> str | None:
        """Return the input that a check's variable belongs to, or None if it may be a part of several lists."""
        if declared := check.input_of(variable):
            return declared.name
        undetermined_lists = [op_input.name for op_input in check.inputs or () if op_input.parts is None]
        if undetermined_lists:
            return undetermined_lists[0] if len(undetermined_lists) == 1 else None
        arrays = (array for arrays in self._arrays[check.op_type or ""].values() for array in arrays)
        return max((array.name for array in arrays if variable in array.variables), default=variable)


class Coverage:
    """The checks of some tests: of a class, a backend or a family. They are made only once a question is asked.

    A check names *variables*. A plain input is one variable, and a list input has one for each of its parts.
    """

    def __init__(self, checks: Iterable[Check], files: Mapping[str, FileFacts], inputs: Callable[[], OpInputs]) -> None:
        self._lazy_checks = checks
        self.files = files
        self._lazy_inputs = inputs
        self._named_inputs = cache(self._index_by_input)

    def of_op(self, op_type: str, policy: Policy, order: int = 1) -> list[Check]:
        """Return the checks of one derivative of an op, and those of the op's functions."""
        checks = list(self._by_op.get(op_type, ()))
        if self._by_function:
            for function in policy.op_functions.of_op(op_type):
                checks += (check for check in self._by_function.get(function, ()) if check.op_type != op_type)
        return [check for check in checks if check.checks_order(order)]

    def may_have_more(self, op_type: str) -> bool:
        """Tell whether an op's gradient may also be checked in code that was not followed, or as an op of its own."""
        return op_type in self._incomplete_ops or op_type + GRADIENT_OP_SUFFIX in self.tested_ops

    def op_obstacle(self, op_type: str, policy: Policy) -> Remark | None:
        """Return the commonest obstacle if the op has checks here and none of them counts, those by hand aside."""
        obstacles = Counter(check.strength.obstacle for check in self.of_op(op_type, policy) if check.kind != "by-hand")
        if not obstacles or None in obstacles or op_type in self._incomplete_ops:
            return None
        return obstacles.most_common(1)[0][0]

    def of_input(self, op_type: str, name: str, policy: Policy) -> InputCoverage:
        """Return how an input is checked. A list is as badly checked as the worst of its parts."""
        named = self._named_inputs(op_type)[name]
        counting = [(check.grad_check, variable) for check, variable in named if check.strength.counts]
        variables: set[str] = set()
        excluded_at = set()
        for grad_check, variable in counting:
            assert grad_check is not None
            declared = grad_check.input_of(variable)
            variables.update(declared.variables if declared else [variable])
            if variable in grad_check.excluded:
                excluded_at.add(grad_check.span)
        parts = {
            variable: self.of_variable(op_type, name, variable, policy) for variable in sorted(variables or {name})
        }
        checks = [check for check, variable in named if check.grad_check and variable in check.grad_check.compared]
        checks += (check for part in parts.values() for check in part.checks)
        # A list is graded by its weakest part, so a part that is only compared by hand stands for it.
        checks = next((part.checks for part in parts.values() if part.is_only_by_hand), checks)
        unchecked = tuple(variable for variable in parts if parts[variable].status is GradientStatus.UNCHECKED)
        return InputCoverage(
            status=worst_status(part.status for part in parts.values()),
            checks=list(dict.fromkeys(checks)),
            possible_checks=list(dict.fromkeys(check for part in parts.values() for check in part.possible_checks)),
            excluded_at=excluded_at,
            unchecked_parts=unchecked if any(check.strength.counts for check in checks) else (),
        )

    def of_variable(self, op_type: str, name: str | None, variable: str, policy: Policy) -> InputCoverage:
        """Return how one variable is checked. `name` is its input, or None if it is not known to have one."""
        verdicts = {check: self._compares(check, op_type, name, variable) for check in self.of_op(op_type, policy)}
        checks = [check for check, compares in verdicts.items() if compares]
        possible = [check for check, compares in verdicts.items() if compares is None]
        if any(check.strength.counts for check in checks):
            status = GradientStatus.CHECKED
        elif name is None:
            status = GradientStatus.UNKNOWN
        elif self._inputs.has_gradient(op_type, name) is False:
            status = GradientStatus.NO_GRADIENT
        elif self.may_have_more(op_type) or any(check.strength.counts for check in possible):
            status = GradientStatus.UNKNOWN
        else:
            status = GradientStatus.UNCHECKED
        return InputCoverage(status, checks, possible)

    def _compares(self, check: Check, op_type: str, name: str | None, variable: str) -> bool | None:
        """Tell whether a check compares a variable. A function is given tensors, and not the op's names for them."""
        if grad_check := check.grad_check:
            return None if grad_check.checked is None and not grad_check.malformed else variable in grad_check.compared
        inputs = set(map(normalize_name, self._inputs.differentiable(op_type, check.policy)))
        if name and normalize_name(name) not in inputs:
            return False
        if not (name and check.is_surely_of(op_type)):
            return None
        tensors = set(map(normalize_name, check.tensors))
        needed = len(inputs) + (variable != name)  # A list has two parts at least.
        if check.tensor_count >= needed or not tensors.isdisjoint(map(normalize_name, (name, variable))):
            return True
        return False if variable == name and 0 < check.tensor_count == len(tensors & inputs) else None

    def input_names(self, op_type: str) -> set[str]:
        """Return the inputs that these tests give to an op, or name in a check that counts."""
        given = (names for path, names in self._inputs.by_file[op_type].items() if path in self.files)
        named = self._named_inputs(op_type)
        return set().union(*given, (name for name in named if any(check.strength.counts for check, _ in named[name])))

    def _index_by_input(self, op_type: str) -> defaultdict[str, list[tuple[Check, str]]]:
        """Map each input to the calls of `check_grad` that compare or exclude one of its variables."""
        named = defaultdict(list)
        for check in self._by_op.get(op_type, ()):
            if grad_check := check.grad_check:
                for variable in grad_check.compared | grad_check.excluded:
                    if name := self._inputs.name_of(grad_check, variable):
                        named[name].append((check, variable))
        return named

    @cached_property
    def checks(self) -> list[Check]:
        return list(self._lazy_checks)

    @cached_property
    def _inputs(self) -> OpInputs:
        return self._lazy_inputs()

    @cached_property
    def _by_op(self) -> dict[str | None, list[Check]]:
        checks = defaultdict(list)
        for check in self.checks:
            checks[check.op_type].append(check)
        return checks

    @cached_property
    def _by_function(self) -> dict[str, list[Check]]:
        checks = defaultdict(list)
        for check in self.checks:
            if check.api:
                checks[function_name(check.api)].append(check)
        return checks

    @cached_property
    def tested_ops(self) -> set[str]:
        return _ops_tested_in(self.files.values())

    @cached_property
    def _incomplete_ops(self) -> set[str]:
        return _ops_tested_in(facts for facts in self.files.values() if facts.may_hide_checks)


def _ops_tested_in(files: Iterable[FileFacts]) -> set[str]:
    return {op_type for facts in files for cls in facts.classes for op_type in cls.op_types}
