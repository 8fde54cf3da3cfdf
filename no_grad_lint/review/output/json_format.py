"""A review as JSON."""

from __future__ import annotations

from no_grad_lint.check.output.json_format import check_document, describe_finding, exempt_use, usage
from no_grad_lint.report.json_format import Json, location
from no_grad_lint.review.approval import Approval
from no_grad_lint.review.coverage import Loss
from no_grad_lint.review.other_whitelists import OtherChange
from no_grad_lint.review.output.phrases import describe_change, describe_gate, describe_other
from no_grad_lint.review.run import ReviewResult
from no_grad_lint.review.whitelist_changes import WhitelistChange
from no_grad_lint.source.files import relative


def review_document(result: ReviewResult) -> Json:
    document = check_document(result.check)
    document["summary"] |= {"fixed": result.fixed, "files_changed": result.files_changed}
    return document | {
        "merge_base": result.merge_base,
        "whitelist_changes": [_change(each) for each in result.whitelist_changes],
        "other_whitelist_changes": [_other_change(each) for each in result.other_changes],
        "silenced": [describe_finding(each) for each in result.silenced],
        "new_uses": [exempt_use(use) for use in result.check.exempt],
        "coverage_lost": [_loss(each) for each in result.losses],
        "approval": _approval(result.approval) | {"gates": result.gates, "ungated": result.ungated},
        "notes": result.notes,
    }


def _change(change: WhitelistChange) -> Json:
    return {
        "op_type": change.op_type,
        "change": change.change,
        "from": change.old_list,
        "to": change.new_list,
        "needs_approval": change.needs_approval,
        "refused": change.is_refused,
        **location(change.span),
        "message": describe_change(change),
        **(usage(change.evidence) if change.evidence else {}),
        "before": usage(change.former_evidence) if change.former_evidence else None,
    }


def _other_change(change: OtherChange) -> Json:
    return location(change.span) | {
        "list": change.list_name,
        "entry": change.entry,
        "change": change.change,
        "approvers": change.owners.names,
        "message": describe_other(change),
    }


def _loss(loss: Loss) -> Json:
    inputs = sorted({(each.op_type, each.input, relative(each.backend)) for each in loss.claims})
    return location(loss.span) | {
        "kind": loss.kind,
        "op_type": loss.op_type,
        "subject": loss.subject,
        "in_base": loss.is_in_base,
        "message": loss.message,
        "cause": loss.cause,
        "inputs": [{"op_type": op_type, "input": name, "backend": backend} for op_type, name, backend in inputs],
        "classes": sorted({each.cls for each in loss.claims}),
    }


def _approval(approval: Approval) -> Json:
    return {
        "needed": approval.needed,
        "granted": approval.granted,
        "approvers": list(dict.fromkeys(name for each in approval.approvers for name in each.names)),
        "required": max((each.required for each in approval.approvers), default=1),
        "approved_by": list(dict.fromkeys(name for gate in approval.gates for name in gate.approved_by)),
        "notes": [note for gate in approval.gates for note in (describe_gate(gate), *gate.notes)],
        "warnings": approval.warnings,
    }
