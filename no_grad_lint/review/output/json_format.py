"""Renders a review as JSON, with the keys that docs/output.md lists."""

from __future__ import annotations

import os

from no_grad_lint.check.output.json_format import check_document, describe_finding, exempt_use, usage
from no_grad_lint.report.json_format import Json, location
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.kernels import KernelChange, SharedCodeChange
from no_grad_lint.review.other_whitelists import OtherWhitelistChange
from no_grad_lint.review.output import kernels, phrases
from no_grad_lint.review.run import ReviewResult
from no_grad_lint.review.whitelist_changes import WhitelistChange
from no_grad_lint.source.files import relative


def review_document(result: ReviewResult) -> Json:
    """Return the document of `check` for the new findings, with the keys of `review` added."""
    document = check_document(result.check)
    document["summary"] |= {"fixed": result.fixed_count, "files_changed": result.files_changed}
    return document | {
        "merge_base": result.merge_base,
        "whitelist_changes": [_whitelist_change_json(entry) for entry in result.whitelist_changes],
        "other_whitelist_changes": [_other_whitelist_change_json(edit) for edit in result.other_whitelist_changes],
        "silenced": [describe_finding(finding) for finding in result.silenced],
        "new_uses": [exempt_use(use) for use in result.check.exempt],
        "coverage_lost": [_loss_json(loss) for loss in result.losses],
        "kernel_changes": [
            *map(_kernel_change_json, result.kernel_changes),
            *(_shared_code_json(shared, result) for shared in result.shared_code_changes),
        ],
        "rule_changes": [
            {"path": relative(rule.path), "op_type": rule.op_type, "part": rule.part} for rule in result.rule_changes
        ],
        "approval": _approval_json(result),
        "notes": result.notes,
    }


def _whitelist_change_json(entry: WhitelistChange) -> Json:
    document: Json = {
        "op_type": entry.op_type,
        "change": entry.kind,
        "from": entry.old_list,
        "to": entry.new_list,
        "needs_approval": entry.needs_approval,
        "refused": entry.is_refused,
        **location(entry.span),
        "message": phrases.describe_whitelist_change(entry),
    }
    if entry.evidence:
        document |= usage(entry.evidence)
    document["before"] = usage(entry.former_evidence) if entry.former_evidence else None
    return document


def _other_whitelist_change_json(edit: OtherWhitelistChange) -> Json:
    return location(edit.span) | {
        "list": edit.list_name,
        "entry": edit.entry,
        "change": edit.kind,
        "approvers": edit.owners.names,
        "message": phrases.describe_other_whitelist_change(edit),
    }


def _loss_json(loss: Loss) -> Json:
    inputs = set()
    for test in loss.affected:
        if test.op_type and test.input:
            inputs.add((test.op_type, test.input, relative(os.path.dirname(test.file)) if test.cls else ""))
    return location(loss.span) | {
        "kind": loss.kind,
        "op_type": loss.op_type,
        "subject": loss.subject,
        "in_base": loss.is_in_base,
        "message": loss.message,
        "cause": loss.cause,
        "inputs": [
            {"op_type": op_type, "input": name, "backend": backend or None} for op_type, name, backend in sorted(inputs)
        ],
        "classes": sorted({test.cls for test in loss.affected if test.cls}),
    }


def _kernel_change_json(edit: KernelChange) -> Json:
    coverage = edit.coverage
    return {
        "path": relative(edit.path),
        "op_type": coverage.op_type,
        "backend": coverage.kernel.backend,
        "kernels": [coverage.kernel.name],
        "status": "removed" if edit.is_removed else coverage.status,
        "check": location(coverage.check) if coverage.check else None,
        "probe": kernels.probe_command(edit),
        "message": kernels.describe_kernel_change(edit),
    }


def _shared_code_json(shared: SharedCodeChange, result: ReviewResult) -> Json:
    backends = {kernel.backend for kernel in shared.kernels}
    return {
        "path": relative(shared.path),
        "op_type": None,
        "backend": backends.pop() if len(backends) == 1 else None,
        "kernels": sorted({kernel.name for kernel in shared.kernels}),
        "status": "shared",
        "check": None,
        "probe": kernels.probe_all_command(result),
        "message": kernels.describe_shared_code(shared),
    }


def _approval_json(result: ReviewResult) -> Json:
    approval = result.approval
    approver_names = [name for approvers in approval.approvers for name in approvers.names]
    approved_by: list[str] = []
    notes = []
    for decision in approval.decisions:
        approved_by += decision.approved_by
        notes += [phrases.describe_decision(decision), *decision.notes]
    return {
        "needed": approval.is_needed,
        "granted": approval.is_granted,
        "approvers": list(dict.fromkeys(approver_names)),
        "required": max((approvers.required for approvers in approval.approvers), default=1),
        "approved_by": list(dict.fromkeys(approved_by)),
        "notes": notes,
        "warnings": approval.warnings,
        "gates": result.gates,
        "ungated": result.ungated,
    }
