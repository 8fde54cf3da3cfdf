"""The one answer to "is this input checked elsewhere?"."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from no_grad_lint.model.facts import GradCheck, Input, Remark
from no_grad_lint.project.policy import Policy


class Fate(enum.Enum):
    """What becomes of an excluded input's gradient, from the least to the most reassuring."""

    UNCHECKED = "not checked elsewhere"
    UNKNOWN = "not known to be checked elsewhere"
    CHECKED = "checked elsewhere"
    NO_GRADIENT = "not differentiable"

    @property
    def is_harmless(self) -> bool:
        return self in (Fate.CHECKED, Fate.NO_GRADIENT)


def worst(fates: Iterable[Fate]) -> Fate:
    return min(fates, key=list(Fate).index)


def how_to_check(names: str, obstacle: Remark | None) -> str:
    return f"get a test of {names} to run: {obstacle.text}" if obstacle else f"add a test that checks {names}"


class CheckGroup:
    """The checks among which to look: a folder's, as one backend says nothing of another; for NG005, a class's."""

    def __init__(self, checks: Iterable[tuple[GradCheck, Remark | None]], unsure: Iterable[str | None] = ()) -> None:
        """Each check comes with what keeps it from counting. The `unsure` ops may have more, not followed."""
        self._pending, self._unsure = checks, unsure

    @cached_property
    def _checks(self) -> list[tuple[GradCheck, Remark | None]]:
        """Most scopes are never asked, and working out what counts may take reading CMake's files."""
        return list(self._pending)

    @classmethod
    def of_class(cls, checks: Iterable[GradCheck]) -> CheckGroup:
        """CMake need not be asked, as it runs or drops a class's tests together."""
        return cls((check, check.setting.obstacle) for check in checks)

    @cached_property
    def _obstacles(self) -> dict[tuple[str | None, str | None], Remark | None]:
        """For each op and variable compared, None if that counts. The variable is None where it is undetermined."""
        found: dict[tuple[str | None, str | None], Remark | None] = {(op, None): None for op in self._unsure}
        for check, obstacle in self._checks:
            for variable in [None] if check.checked is None and not check.malformed else check.compared:
                found[check.op_type, variable] = obstacle and found.get((check.op_type, variable), obstacle)
        return found

    def stoppage(self, op_type: str | None) -> Remark | None:
        """If the op has checks here and not one of them counts, return the commonest reason."""
        reasons = self._reasons.get(op_type)
        return reasons.most_common(1)[0][0] if reasons and None not in reasons else None

    @cached_property
    def _reasons(self) -> dict[str | None, Counter[Remark | None]]:
        found = defaultdict(Counter, {op_type: Counter[Remark | None]([None]) for op_type in self._unsure})
        for check, obstacle in self._checks:
            found[check.op_type][obstacle] += 1
        return found

    def _is_compared(self, op_type: str | None, variable: str | None) -> bool:
        return self._obstacles.get((op_type, variable), False) is None

    def obstacle(self, op_type: str | None, variable: str) -> Remark | None:
        """For an unchecked variable, why a check that would compare it does not count, if there is one."""
        return self._obstacles.get((op_type, variable))

    def fate(
        self, policy: Policy, op_type: str | None, variable: str, arrays: Collection[Input], *, is_tested: bool = True
    ) -> Fate:
        """`arrays` are those that tests give for the variable's input; none if it is not known to be one."""
        if self._is_compared(op_type, variable):
            return Fate.CHECKED
        if arrays and policy.has_gradient(op_type, *arrays, is_tested=is_tested) is False:
            return Fate.NO_GRADIENT
        return Fate.UNKNOWN if not arrays or self._is_compared(op_type, None) else Fate.UNCHECKED
