"""The result of `check`, as its formats and the Python API see it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.check.guidance import Guidance
from no_grad_lint.evidence.uses import Use
from no_grad_lint.model.facts import Names, Remark, Span
from no_grad_lint.model.findings import Finding
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.rules import unresolved
from no_grad_lint.source.files import FileSystem


@dataclass(frozen=True)
class ExemptUse:
    """A call that passes a set, which every class that makes it for this op may do."""

    span: Span
    op_type: str | None
    exempted_by: str
    names: Names | None
    classes: Names

    @classmethod
    def of(cls, uses: list[Use]) -> ExemptUse:
        first = uses[0]
        names = tuple(sorted({name for use in uses for name in use.check.named}))
        are_known = all(use.check.names_are_known for use in uses)
        classes = tuple(dict.fromkeys(use.cls.name for use in uses))
        return cls(first.check.span, first.check.op_type, first.exemption or "", names if are_known else None, classes)


class NewEntry(NamedTuple):
    """One that a change adds to a list, or moves there."""

    op_type: str
    list_name: str
    approvers: Approvers
    is_refused: bool  # the list is closed


class Comparison(NamedTuple):
    revision: str  # as it was given
    merge_base: str
    files_changed: int
    old: int
    counts_all: bool  # or only the old findings of the files that the change can affect
    fixed: int
    entries: list[NewEntry]


@dataclass(frozen=True)
class CheckResult:
    findings: list[Finding]
    guidance: list[Guidance]
    failed: bool  # there is an error, or a warning under `strict`
    whitelists: list[Whitelist]  # the one that governs the most files comes first
    files_seen: int
    files_excluded: int
    files_without_rules: int  # those of the files seen for which the config or the flags select no rule
    skipped: list[Remark]
    checks_with_set: int  # one for each call and op
    exempt: list[ExemptUse]
    repository: str | None
    files: FileSystem
    since: Comparison | None = None  # if so, the findings and the sets are only the new ones
    notes: Sequence[str] = ()

    def count(self, severity: str) -> int:
        return sum(finding.severity == severity for finding in self.findings)

    @cached_property
    def guidance_by_op(self) -> dict[str | None, list[Guidance]]:
        found: dict[str | None, list[Guidance]] = {}
        for guidance in self.guidance:
            found.setdefault(guidance.op_type, []).append(guidance)
        return found

    @property
    def unresolved(self) -> int:
        return sum(finding.rule is unresolved.RULE for finding in self.findings)

    @property
    def exemptions(self) -> Counter[str]:
        return Counter(each.exempted_by for each in self.exempt)
