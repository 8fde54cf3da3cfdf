"""The `json` format of findings, and the parts of it that other commands' reports share.

Keys may be added in later releases, never removed.
"""

from __future__ import annotations

from collections.abc import Sequence

from no_grad_lint.check.guidance import Guidance
from no_grad_lint.check.output.phrases import class_names
from no_grad_lint.check.result import CheckResult, Comparison, ExemptUse, NewEntry
from no_grad_lint.evidence.entries import EntryEvidence
from no_grad_lint.model.facts import OptOut
from no_grad_lint.model.findings import Finding
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.report.json_format import Json, location, locations, remark
from no_grad_lint.source.files import relative

SCHEMA_VERSION = 1
_MAX_RELATED_CLASSES = 10


def check_document(result: CheckResult, *, show_exempt: bool = False) -> Json:
    """Return the whole report of `check`."""
    document = header(result.whitelists) | {
        "summary": _summary_json(result),
        "findings": [describe_finding(finding) for finding in result.findings],
        "guidance": [_guidance_json(guidance) for guidance in result.guidance],
    }
    if result.since:
        document["since"] = _comparison_json(result.since, result.notes)
    if show_exempt:
        document["exempt"] = [exempt_use(use) for use in result.exempt]
    return document


def header(whitelists: Sequence[Whitelist]) -> Json:
    """Return the keys with which the report of every command opens."""
    described = [whitelist_json(whitelist) for whitelist in whitelists]
    main_whitelist = described[0] if described else None
    return {"schema_version": SCHEMA_VERSION, "whitelist": main_whitelist, "whitelists": described}


def whitelist_json(whitelist: Whitelist) -> Json:
    return {"path": whitelist.shown_path, "version": whitelist.version, "bundled": whitelist.is_bundled}


def describe_finding(finding: Finding) -> Json:
    """Return the JSON for a finding. Its first few classes are listed among the related places."""
    related = [remark(note) for note in finding.related]
    for test_class in finding.classes[:_MAX_RELATED_CLASSES]:
        related.append(location(test_class.span) | {"message": f"class {test_class.text}"})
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
        "related": related,
    }


def exempt_use(use: ExemptUse) -> Json:
    """Return the JSON for an exempt call: its place, what it passes and what exempts it."""
    return location(use.span) | {
        "op_type": use.op_type,
        "exempted_by": use.exempted_by,
        "classes": use.classes,
        "no_grad_set": known(use.names),
    }


def usage(evidence: EntryEvidence) -> Json:
    """Return the JSON keys that say how the tests use a whitelist entry."""
    return {
        "status": evidence.status,
        "evidence": evidence.describe(),
        "tests": [relative(path) for path in evidence.tests],
        "backends": [relative(path) for path in evidence.backends],
        "excluded": _excluded_inputs_json(evidence),
        "uses": locations(evidence.calls),
        "uses_excluding_nothing": locations(evidence.calls_excluding_nothing),
    }


def describe_opt_out(opt_out: OptOut) -> Json:
    """Return the JSON that says where and how a test opts out of its gradient check."""
    return location(opt_out.span) | {"kind": opt_out.kind, "in": opt_out.owner, "op_types": opt_out.op_types}


def known(value: object) -> object:
    """Return the value, or "unknown" in place of None."""
    return "unknown" if value is None else value


def _summary_json(result: CheckResult) -> Json:
    return {
        "files": result.files_seen,
        "excluded": result.files_excluded,
        "without_rules": result.files_without_rules,
        "skipped": [{"path": relative(skip.span.path), "reason": skip.text} for skip in result.skipped],
        "errors": result.count("error"),
        "warnings": result.count("warning"),
        "checks_with_set": result.checks_with_set,
        "exempt": dict(sorted(result.exemptions.items())),
        "unresolved": result.unresolved,
    }


def _guidance_json(guidance: Guidance) -> Json:
    return {
        "op_type": guidance.op_type,
        "whitelist": guidance.whitelist.shown_path,
        "list": guidance.list_name,
        "line": guidance.line,
        "approvers": guidance.approvers.names,
        "excluded": _excluded_inputs_json(guidance.evidence),
        "evidence": guidance.evidence.describe(),
    }


def _excluded_inputs_json(evidence: EntryEvidence) -> Json:
    """Return, for each excluded input, whether another test checks it."""
    return {name: status.value for name, status in evidence.excluded.items()}


def _comparison_json(since: Comparison, notes: Sequence[str]) -> Json:
    return {
        "revision": since.revision,
        "merge_base": since.merge_base,
        "files_changed": since.files_changed,
        "old": since.old,
        "fixed": since.fixed,
        "new_entries": [_new_entry_json(entry) for entry in since.entries],
        "notes": notes,
    }


def _new_entry_json(entry: NewEntry) -> Json:
    return {
        "op_type": entry.op_type,
        "list": entry.list_name,
        "approvers": entry.approvers.names,
        "refused": entry.is_refused,
    }
