"""Answers the question "is this input checked elsewhere?" for every command."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from no_grad_lint.model.facts import GradCheck, Input, Remark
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
    """Return the least reassuring of the statuses."""
    return min(statuses, key=list(GradientStatus).index)


def how_to_check(names: str, obstacle: Remark | None) -> str:
    """Return advice on getting some inputs checked. `obstacle` is what keeps an existing check from counting."""
    if obstacle:
        return f"get a test of {names} to run: {obstacle.text}"
    return f"add a test that checks {names}"


class CheckGroup:
    """The checks among which to look for one that covers an input.

    A group is usually a folder's checks, since one backend's tests say nothing about another's. For NG005 it is a
    class's checks.
    """

    def __init__(self, checks: Iterable[tuple[GradCheck, Remark | None]], incomplete_ops: Collection[str] = ()) -> None:
        """Group checks that each come with their obstacle, or with None if they count.

        `incomplete_ops` are the ops that may have more checks, in code that the analysis did not follow.
        """
        self._lazy_checks = checks
        self._incomplete_ops = incomplete_ops

    @classmethod
    def of_class(cls, checks: Iterable[GradCheck]) -> CheckGroup:
        """Group one class's checks. CMake is not consulted, since it runs or drops a class's tests together."""
        return cls((check, check.setting.obstacle) for check in checks)

    def gradient_status(
        self, policy: Policy, op_type: str | None, variable: str, arrays: Collection[Input], *, is_tested: bool = True
    ) -> GradientStatus:
        """Return whether these checks cover the gradient of one of an op's variables.

        `arrays` are the values that tests give for the variable's input, and are empty if the variable is not known to
        be an input. `is_tested` tells whether the op has any gradient check.
        """
        if self._is_compared(op_type, variable):
            return GradientStatus.CHECKED
        if not arrays:
            return GradientStatus.UNKNOWN
        if policy.has_gradient(op_type, *arrays, is_tested=is_tested) is False:
            return GradientStatus.NO_GRADIENT
        if self._is_compared(op_type, None):
            return GradientStatus.UNKNOWN
        return GradientStatus.UNCHECKED

    def variable_obstacle(self, op_type: str | None, variable: str) -> Remark | None:
        """Return the obstacle of a check that would compare an unchecked variable, if there is such a check."""
        return self._obstacle_by_variable.get((op_type, variable))

    def op_obstacle(self, op_type: str | None) -> Remark | None:
        """Return the commonest obstacle if the op has checks here and none of them counts."""
        obstacles = self._obstacle_counts.get(op_type)
        if not obstacles or None in obstacles:
            return None
        commonest, _ = obstacles.most_common(1)[0]
        return commonest

    def _is_compared(self, op_type: str | None, variable: str | None) -> bool:
        """Tell whether a check that counts compares the variable. None asks about undetermined variables."""
        key = op_type, variable
        return key in self._obstacle_by_variable and self._obstacle_by_variable[key] is None

    @cached_property
    def _checks(self) -> list[tuple[GradCheck, Remark | None]]:
        """Return the checks, evaluated on first use: most groups are never asked, and obstacles may need CMake."""
        return list(self._lazy_checks)

    @cached_property
    def _obstacle_by_variable(self) -> dict[tuple[str | None, str | None], Remark | None]:
        """Map each op and compared variable to None if a check of it counts, and otherwise to the first obstacle.

        The variable is None for a check whose `inputs_to_check` is undetermined.
        """
        obstacles: dict[tuple[str | None, str | None], Remark | None] = {}
        for op_type in self._incomplete_ops:
            obstacles[op_type, None] = None
        for check, obstacle in self._checks:
            is_undetermined = check.checked is None and not check.malformed
            variables = [None] if is_undetermined else check.compared
            for variable in variables:
                if obstacle is None:
                    obstacles[check.op_type, variable] = None
                else:
                    obstacles.setdefault((check.op_type, variable), obstacle)
        return obstacles

    @cached_property
    def _obstacle_counts(self) -> dict[str | None, Counter[Remark | None]]:
        """Count each op's checks by their obstacle. None stands for the checks that count, or may."""
        counts: defaultdict[str | None, Counter[Remark | None]] = defaultdict(Counter)
        for op_type in self._incomplete_ops:
            counts[op_type][None] = 1
        for check, obstacle in self._checks:
            counts[check.op_type][obstacle] += 1
        return counts
