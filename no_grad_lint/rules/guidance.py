"""What to ask for, and whom, when an op needs a place on the whitelist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.rules import not_none
from no_grad_lint.rules.evidence import Evidence, Fate, Use, fates


@dataclass(frozen=True)
class Guidance:
    op_type: str
    whitelist: Whitelist
    approvers: Approvers
    excluded: dict[str, Fate]
    is_complete: bool  # whether every name in the sets is known

    @property
    def is_good_candidate(self) -> bool:
        return self.is_complete and bool(self.excluded) and all(fate.is_harmless for fate in self.excluded.values())

    @property
    def list_name(self) -> str:
        return self.whitelist.spelling(PERMANENT_LIST if self.is_good_candidate else TEMPORARY_LIST)

    @property
    def line(self) -> str:
        return f"{self.op_type!r},"

    @property
    def finding(self) -> str:
        """What becomes of the excluded inputs."""
        if not self.excluded:
            return "its sets exclude no input" if self.is_complete else "the names in its sets cannot be determined"
        return describe_fates(self.excluded)


def describe_fates(excluded: dict[str, Fate]) -> str:
    groups = ([name for name, each in excluded.items() if each is fate] for fate in Fate)
    return "; ".join(
        f"{quoted(names)} {'is' if len(names) == 1 else 'are'} {fate.value}"
        for fate, names in zip(Fate, groups, strict=True)
        if names
    )


def guidance_for(evidence: Evidence, findings: Iterable[Finding]) -> list[Guidance]:
    """One for each op, and whitelist, that has an NG001 finding."""
    reported = {(finding.span, finding.op_type) for finding in findings if finding.rule is not_none.RULE}
    by_op: defaultdict[tuple[str, str], list[Use]] = defaultdict(list)
    for uses in evidence.calls_where(not_none.is_violation):
        for use in uses:
            if use.check.op_type and (use.check.span, use.check.op_type) in reported:
                by_op[use.check.op_type, use.policy.whitelist.path].append(use)
    return [
        Guidance(
            op_type,
            uses[0].policy.whitelist,
            uses[0].policy.approvers,
            fates(uses),
            all(use.check.names_are_known for use in uses),
        )
        for (op_type, _), uses in sorted(by_op.items())
    ]
