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
    """A call that passes a set, and is allowed to in every class that makes the call for this op."""

    span: Span
    op_type: str | None
    exempted_by: str
    names: Names | None  # in the set; None if they cannot be determined
    classes: Names

    @classmethod
    def of(cls, uses: list[Use]) -> ExemptUse:
        """Sum up the uses of one call for one op."""
        names: Names | None = None
        if all(use.check.names_are_known for use in uses):
            names = tuple(sorted({name for use in uses for name in use.check.named}))
        first = uses[0]
        return cls(
            span=first.check.span,
            op_type=first.check.op_type,
            exempted_by=first.exemption or "",
            names=names,
            classes=tuple(dict.fromkeys(use.cls.name for use in uses)),
        )


class NewEntry(NamedTuple):
    """A whitelist entry that a change adds to a list, or moves there."""

    op_type: str
    list_name: str
    approvers: Approvers
    is_refused: bool  # the list is closed


class Comparison(NamedTuple):
    """How the tree differs from an earlier revision, under `--since` or `--pre-commit`."""

    revision: str  # as it was given
    merge_base: str
    files_changed: int
    old: int  # the number of findings that the revision has too
    counts_all: bool  # if not, `old` counts only in the files that the change can affect
    fixed: int  # the number of findings that only the revision has
    entries: list[NewEntry]


@dataclass(frozen=True)
class CheckResult:
    """The findings of a run, its verdict, and the counts that say how much it looked at."""

    findings: list[Finding]
    guidance: list[Guidance]
    failed: bool  # there is an error, or a warning under `strict`
    whitelists: list[Whitelist]  # the one that governs the most files comes first
    files_seen: int
    files_excluded: int
    files_without_rules: int  # those of the files seen for which the config or the flags select no rule
    skipped: list[Remark]  # the paths that were passed over, each with the reason
    checks_with_set: int  # one for each call and op
    exempt: list[ExemptUse]
    repository: str | None  # the top folder of the git repository
    files: FileSystem
    since: Comparison | None = None  # if set, the findings and the sets are only the new ones
    notes: Sequence[str] = ()

    def count(self, severity: str) -> int:
        """Count the findings of one severity."""
        return sum(finding.severity == severity for finding in self.findings)

    @cached_property
    def guidance_by_op(self) -> dict[str | None, list[Guidance]]:
        by_op: dict[str | None, list[Guidance]] = {}
        for guidance in self.guidance:
            by_op.setdefault(guidance.op_type, []).append(guidance)
        return by_op

    @property
    def unresolved(self) -> int:
        """Count the NG008 findings."""
        return sum(finding.rule is unresolved.RULE for finding in self.findings)

    @property
    def exemptions(self) -> Counter[str]:
        """Count the exempt uses by what exempts them."""
        return Counter(use.exempted_by for use in self.exempt)
