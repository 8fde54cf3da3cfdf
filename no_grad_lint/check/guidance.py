"""Works out what to ask for, and whom, when an op needs a place on the whitelist."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from no_grad_lint.evidence.coverage import GradientStatus
from no_grad_lint.evidence.entries import EntryEvidence, entry_evidence
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Names, Span
from no_grad_lint.model.findings import Finding
from no_grad_lint.paddle.harness import ASSERT_OP_GRADIENTS
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.rules import not_none


class Replacement(NamedTuple):
    """Code that can stand in place of a call that passes a set, and freezes the inputs without one."""

    call: Span
    code: str


@dataclass(frozen=True)
class Guidance:
    """What a user needs to know to get one op onto one whitelist."""

    op_type: str
    whitelist: Whitelist
    approvers: Approvers
    evidence: EntryEvidence
    list_name: str | None  # the list to add it to, or None if the config bars new entries from that list
    tests: Names  # the files with the findings
    whitelist_is_named: bool  # an option or the config gives the whitelist's path, so a search may not find it
    replacement: Replacement | None  # for one of the calls, if its inputs and outputs are known

    @property
    def line(self) -> str:
        """Return the line to add to the whitelist."""
        return f"{self.op_type!r},"


def guidance_for(evidence: Evidence, findings: Iterable[Finding]) -> list[Guidance]:
    """Return guidance for each op that has an NG001 finding, once for each whitelist that judges it."""
    reported = {(finding.span, finding.op_type) for finding in findings if finding.rule is not_none.RULE}
    if not reported:
        return []
    uses_by_entry: defaultdict[tuple[str, str], list[Use]] = defaultdict(list)
    for uses in evidence.calls_where(not_none.is_violation):
        for use in uses:
            op_type = use.check.op_type
            if op_type and (use.check.span, op_type) in reported:
                uses_by_entry[op_type, use.policy.whitelist.path].append(use)
    return [
        _guidance_for_op(op_type, uses, evidence.surroundings) for (op_type, _), uses in sorted(uses_by_entry.items())
    ]


def _guidance_for_op(op_type: str, uses: list[Use], surroundings: Evidence) -> Guidance:
    """Return the guidance for uses that share an op and a whitelist. `surroundings` has the op's other tests too."""
    policy = uses[0].policy
    whitelist = policy.whitelist
    evidence = entry_evidence(surroundings, op_type, whitelist.path)
    recommended_list = evidence.recommended_list(policy.config)
    list_name = whitelist.spelling(recommended_list) if recommended_list else None
    return Guidance(
        op_type=op_type,
        whitelist=whitelist,
        approvers=policy.approvers,
        evidence=evidence,
        list_name=list_name,
        tests=tuple(sorted({use.file for use in uses})),
        whitelist_is_named=bool(policy.config.whitelist),
        replacement=_replacement_for(uses, surroundings),
    )


def _replacement_for(uses: list[Use], evidence: Evidence) -> Replacement | None:
    """Return what to write for one call, if possible one that always runs. It suits every class that makes it."""
    call = next((use for use in uses if use.strength.always_runs), uses[0]).check.span
    uses = [use for use in uses if use.check.span == call]
    inputs = set.intersection(*(_inputs_with_gradients(use, evidence) for use in uses))
    outputs = {use.check.differentiated for use in uses}
    if not inputs or len(outputs) > 1 or not (output_names := outputs.pop()):
        return None
    spelled_outputs = repr(output_names[0] if len(output_names) == 1 else list(output_names))
    lines = [
        f"from no_grad_lint.gradcheck import {ASSERT_OP_GRADIENTS}",
        f"{ASSERT_OP_GRADIENTS}(self, {sorted(inputs)}, {spelled_outputs})",
    ]
    return Replacement(call, "\n".join(lines))


def _inputs_with_gradients(use: Use, evidence: Evidence) -> set[str]:
    """Return the variables that a call checks, and those that it excludes unless they have no gradient."""
    excluded = use.check.excluded
    without_gradient = {
        name for name in excluded if evidence.coverage_of(use, name).status is GradientStatus.NO_GRADIENT
    }
    return set(use.check.compared | excluded) - without_gradient
