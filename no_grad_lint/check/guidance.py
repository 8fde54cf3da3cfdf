"""What to ask for, and whom, when an op needs a place on the whitelist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from no_grad_lint.evidence.entries import EntryEvidence, entry_evidence
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Names
from no_grad_lint.model.findings import Finding
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.rules import not_none


@dataclass(frozen=True)
class Guidance:
    op_type: str
    whitelist: Whitelist
    approvers: Approvers
    evidence: EntryEvidence
    list_name: str | None  # None while no list would take the entry
    tests: Names  # the files with the findings
    whitelist_is_named: bool  # by a flag or the config, so a search might not find it

    @property
    def line(self) -> str:
        return f"{self.op_type!r},"


def guidance_for(evidence: Evidence, findings: Iterable[Finding]) -> list[Guidance]:
    """One for each op, and whitelist, that has an NG001 finding."""
    reported = {(finding.span, finding.op_type) for finding in findings if finding.rule is not_none.RULE}
    by_op: defaultdict[tuple[str, str], list[Use]] = defaultdict(list)
    for uses in evidence.calls_where(not_none.is_violation) if reported else ():
        for use in uses:
            if use.check.op_type and (use.check.span, use.check.op_type) in reported:
                by_op[use.check.op_type, use.policy.whitelist.path].append(use)
    return [
        _guidance(evidence.surroundings, op_type, uses[0].policy, {use.file for use in uses})
        for (op_type, _), uses in sorted(by_op.items())
    ]


def _guidance(evidence: Evidence, op_type: str, policy: Policy, tests: set[str]) -> Guidance:
    whitelist = policy.whitelist
    found = entry_evidence(evidence, op_type, whitelist.path)
    recommended = found.recommended_list(policy.config)
    return Guidance(
        op_type,
        whitelist,
        policy.approvers,
        found,
        recommended and whitelist.spelling(recommended),
        tuple(sorted(tests)),
        whitelist_is_named=bool(policy.config.whitelist),
    )
