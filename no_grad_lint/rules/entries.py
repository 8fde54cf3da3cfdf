"""What the tests say about one whitelist entry."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from no_grad_lint.model.facts import GradCheck, Names, Span
from no_grad_lint.model.wording import count, quoted
from no_grad_lint.rules.evidence import Evidence, Fate, Use, fates
from no_grad_lint.rules.guidance import describe_fates

Status = Literal["hides-gradient", "unused", "no-effect", "unknown", "non-differentiable", "complementary"]


@dataclass(frozen=True)
class Usage:
    """How an op's tests use `no_grad_set`. "Elsewhere" is any test of the op in the same folder."""

    calls: tuple[Span, ...]
    idle_calls: tuple[Span, ...]  # those that exclude no input
    undetermined_calls: tuple[Span, ...]  # those whose names are not known; or, with no calls, whose op is not
    tests: Names  # files
    backends: Names  # folders
    excluded: dict[str, Fate]

    @property
    def status(self) -> Status:
        found = set(self.excluded.values())
        if Fate.UNCHECKED in found:
            return "hides-gradient"
        if self.undetermined_calls or Fate.UNKNOWN in found:
            return "unknown"
        if not found:
            return "no-effect" if self.calls else "unused"
        return "complementary" if Fate.CHECKED in found else "non-differentiable"

    def describe(self) -> str:
        if not self.calls:
            doubt = f", but {count(len(self.undetermined_calls), 'call')} could not be attributed to an op"
            return "no test uses it" + (doubt if self.undetermined_calls else "")
        uses = count(len(self.calls), "use")
        parts = [describe_fates(self.excluded)] if self.excluded else []
        if self.idle_calls:
            parts.append(f"{len(self.idle_calls)} of {uses} exclude{'s' * (len(self.idle_calls) == 1)} nothing")
        if self.undetermined_calls:
            parts.append(f"the names in {len(self.undetermined_calls)} of {uses} cannot be determined")
        return "; ".join(parts)

    @property
    def hidden(self) -> str:
        return quoted(name for name, fate in self.excluded.items() if fate is Fate.UNCHECKED)


class Usages:
    def __init__(self, evidence: Evidence) -> None:
        self._checks: defaultdict[tuple[str | None, str], set[GradCheck]] = defaultdict(set)
        self._uses: defaultdict[str | None, list[Use]] = defaultdict(list)
        for use in evidence.uses:
            self._checks[use.check.op_type, use.backend].add(use.check)
            if use.check.no_grad_set is not None:
                self._uses[use.check.op_type].append(use)
        limits = [limit.span for facts in evidence.facts.values() for limit in (*facts.limits, *facts.unreadable)]
        self._unattributed = {
            *(use.check.span for use in self._uses[None]),
            *(call.span for _, call in evidence.strays),
            *limits,
        }

    def of(self, op_type: str, whitelist: str | None = None) -> Usage:
        """Among the tests that a whitelist, given by its path, governs; or among all."""
        uses = [use for use in self._uses[op_type] if whitelist in (None, use.policy.whitelist.path)]
        distinct = {(use.backend, use.check): use for use in uses}.values()
        calls = {use.check.span for use in uses}
        undetermined = {use.check.span for use in distinct if not (use.check.names_are_known or use.check.malformed)}
        return Usage(
            calls=tuple(sorted(calls)),
            idle_calls=tuple(sorted(calls - undetermined - {use.check.span for use in distinct if use.check.excluded})),
            undetermined_calls=tuple(sorted(undetermined if calls else self._unattributed)),
            tests=tuple(sorted({use.file for use in uses})),
            backends=tuple(sorted({use.backend for use in uses})),
            excluded=fates(distinct, lambda use, name: use.fate(name, self._checks[op_type, use.backend])),
        )
