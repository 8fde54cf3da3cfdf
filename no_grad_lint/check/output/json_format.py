"""The `json` format of findings. Keys may be added in later releases, never removed."""

from __future__ import annotations

from collections.abc import Sequence

from no_grad_lint.check.guidance import Guidance
from no_grad_lint.check.output.phrases import class_names
from no_grad_lint.check.result import CheckResult, ExemptUse
from no_grad_lint.evidence.entries import EntryEvidence
from no_grad_lint.model.facts import Dodge
from no_grad_lint.model.findings import Finding
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.report.json_format import Json, location, locations, remark
from no_grad_lint.source.files import relative

SCHEMA_VERSION = 1


def dodge(found: Dodge) -> Json:
    return location(found.span) | {"kind": found.kind, "in": found.owner, "op_types": found.op_types}


def usage(found: EntryEvidence) -> Json:
    return {
        "status": found.status,
        "evidence": found.describe(),
        "tests": [relative(path) for path in found.tests],
        "backends": [relative(path) for path in found.backends],
        "excluded": {name: fate.value for name, fate in found.excluded.items()},
        "uses": locations(found.calls),
        "uses_excluding_nothing": locations(found.idle_calls),
    }


def header(whitelists: Sequence[Whitelist]) -> Json:
    described = [{"path": each.shown_path, "version": each.version, "bundled": each.is_bundled} for each in whitelists]
    return {"schema_version": SCHEMA_VERSION, "whitelist": next(iter(described), None), "whitelists": described}


def check_document(result: CheckResult, *, show_exempt: bool = False) -> Json:
    document = header(result.whitelists) | {
        "summary": {
            "files": result.files_seen,
            "excluded": result.files_excluded,
            "without_rules": result.files_without_rules,
            "skipped": [{"path": relative(each.span.path), "reason": each.text} for each in result.skipped],
            "errors": result.count("error"),
            "warnings": result.count("warning"),
            "checks_with_set": result.checks_with_set,
            "exempt": dict(sorted(result.exemptions.items())),
            "unresolved": result.unresolved,
        },
        "findings": [describe_finding(each) for each in result.findings],
        "guidance": [_guidance(each) for each in result.guidance],
    }
    if since := result.since:
        document["since"] = {
            "revision": since.revision,
            "merge_base": since.merge_base,
            "files_changed": since.files_changed,
            "old": since.old,
            "fixed": since.fixed,
            "new_entries": [
                {"op_type": each.op_type, "list": each.list_name}
                | {"approvers": each.approvers.names, "refused": each.is_refused}
                for each in since.entries
            ],
            "notes": result.notes,
        }
    if show_exempt:
        document["exempt"] = [exempt_use(use) for use in result.exempt]
    return document


def exempt_use(use: ExemptUse) -> Json:
    details = {"op_type": use.op_type, "exempted_by": use.exempted_by, "classes": use.classes}
    return location(use.span) | details | {"no_grad_set": known(use.names)}


def known(value: object) -> object:
    return "unknown" if value is None else value


def describe_finding(finding: Finding) -> Json:
    return {
        "code": finding.rule.code,
        "rule": finding.rule.name,
        "severity": finding.severity,
        **location(finding.span),
        "end_line": finding.span.end_line,
        "end_column": finding.span.end_column,
        "op_type": finding.op_type,
        "classes": class_names(finding),
        "message": finding.message,
        "help": finding.help,
        "related": [
            *map(remark, finding.related),
            *(location(each.span) | {"message": f"class {each.text}"} for each in finding.classes[:10]),
        ],
    }


def _guidance(guidance: Guidance) -> Json:
    return {
        "op_type": guidance.op_type,
        "whitelist": guidance.whitelist.shown_path,
        "list": guidance.list_name,
        "line": guidance.line,
        "approvers": guidance.approvers.names,
        "excluded": {name: fate.value for name, fate in guidance.evidence.excluded.items()},
        "evidence": guidance.evidence.describe(),
    }
