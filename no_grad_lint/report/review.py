"""A review in every format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.report import github, json_format, markdown, sarif, text
from no_grad_lint.report.blocks import Block, Heading, Prose, Report
from no_grad_lint.report.json_format import Json
from no_grad_lint.report.phrases import DODGES, describe_use, place, totals, whitelist_lines
from no_grad_lint.review import ReviewResult
from no_grad_lint.review.approval import Approval, Gate
from no_grad_lint.review.coverage import Loss
from no_grad_lint.review.whitelist_changes import WhitelistChange
from no_grad_lint.source.files import relative

# For the formats that have nothing but findings to carry the verdict in.
_APPROVAL = RuleInfo(
    "approval",
    "approval-needed",
    "error",
    title="a whitelist entry lacks its approval",
    what="The change adds an op to the whitelist, or moves one to the permanent list, without an approval.",
    why="An op on the whitelist may exclude inputs from its gradient checks.",
    example="",
    instead="",
    remedy="Ask an approver to review the pull request.",
)


def render_review(result: ReviewResult, output: str) -> Report:
    if output == "json":
        return json_format.dumps(_document(result))
    if output == "sarif":
        return json_format.dumps(sarif.sarif_document(result.check, list(_missing_approvals(result))))
    if output == "github":
        return github.log(_annotations(result), [*_approval_lines(result.approval), *_closing(result)])
    if output == "markdown":
        return markdown.to_markdown(_markdown_blocks(result), markdown.MAX_COMMENT_CHARACTERS)
    return _text_blocks(result, concise=output == "concise")


def _text_blocks(result: ReviewResult, *, concise: bool) -> Iterator[Block]:
    """The verdict comes last, where a terminal leaves it in sight."""
    yield from text.render_findings(result.check, concise=concise)
    yield from text.render_guidance(result.check)
    yield from _sections(result)
    yield from _section(_verdict(result.approval), _approval_details(result.approval), always=True)
    yield from text.render_summary(_closing(result), failed=result.failed)


def _markdown_blocks(result: ReviewResult) -> Iterator[Block]:
    yield Heading(f"no-grad-lint: {_verdict(result.approval)}")
    yield from map(Prose, (*_approval_details(result.approval), *_closing(result)))
    yield from markdown.findings_table(result.check)
    yield from text.render_guidance(result.check)
    yield from _sections(result)


def _sections(result: ReviewResult) -> Iterator[Block]:
    yield from _section("Whitelist changes", map(_describe_change, result.whitelist_changes))
    uses = (f"{place(use.span)}: {describe_use(use)} ({use.exempted_by})" for use in result.check.exempt)
    yield from _section("New uses under an existing exemption (for information)", uses)
    losses = (f"{_describe_loss(loss)} ({'was ' * loss.is_in_base}at {place(loss.span)})" for loss in result.losses)
    yield from _section("Coverage lost (for information)", losses)
    yield from _section("Notes", result.notes)


def _section(heading: str, lines: Iterable[str], *, always: bool = False) -> list[Block]:
    items = [Prose(line) for line in lines]
    return [Heading(heading), *items, []] if items or always else []


def _describe_change(change: WhitelistChange) -> str:
    succession = change.succession
    old, new = (succession.before.spelling(change.old_list or ""), succession.after.spelling(change.new_list or ""))
    what = {"added": f"added to {new}", "removed": f"removed from {old}", "moved": f"moved from {old} to {new}"}
    where = (
        f" for {succession.folder}"
        if succession.before.shown_path != succession.after.shown_path and succession.folder
        else ""
    )
    needs = "needs" if change.needs_approval else "needs no"
    line = f"`{change.op_type}` {what[change.change]}{where} ({needs} approval): "
    usage, former = change.usage, change.former_usage
    if usage and usage.calls:
        tests, backends = (listing(map(relative, paths), most=4) for paths in (usage.tests, usage.backends))
        still = "still " * (change.change == "removed")
        return f"{line}{still}{count(len(usage.calls), 'use')} in {tests} (backends: {backends}); {usage.describe()}."
    if former and former.calls:
        excluded = f", which excluded {quoted(former.excluded)}," if former.excluded else ""
        tests = listing(map(relative, former.tests), most=4)
        return f"{line}its {count(len(former.calls), 'use')} in {tests}{excluded} went with it."
    return f"{line}{usage.describe() if usage else ''}."


def _describe_loss(loss: Loss) -> str:
    if loss.kind == "no-longer-checked":
        return f"no test checks `{loss.subject}` of `{loss.op_type}` any more"
    if loss.kind == "no-longer-excluded":
        return f"no test excludes `{loss.subject}` of `{loss.op_type}` any more, so its null-gradient test is lost"
    if loss.kind == "ignore-comment":
        return f"a new comment ignores {loss.subject or 'nothing'}"
    return (
        f"{loss.subject} newly has {DODGES[loss.kind]}"
        if loss.kind != "emptied-test"
        else f"the gradient test {loss.subject} is newly emptied"
    )


def _verdict(approval: Approval) -> str:
    if not approval.needed:
        return "No approval needed"
    return "Approval needed and granted" if approval.granted else "Approval needed and not granted"


def _describe_gate(gate: Gate) -> str:
    if gate.is_granted:
        return f"{quoted(gate.op_types)}: approved by {listing(gate.approved_by)}."
    so_far = f" So far approved by {listing(gate.approved_by)}." if gate.approved_by else ""
    verb = ": ask" if gate.approvers.source else " can be approved by"
    return f"{quoted(gate.op_types)}{verb} {gate.approvers.describe()}.{so_far}"


def _approval_details(approval: Approval) -> Iterator[str]:
    for gate in approval.gates:
        yield _describe_gate(gate)
        yield from gate.notes
    yield from (f"Warning: {warning}" for warning in approval.warnings)


def _approval_lines(approval: Approval) -> list[str]:
    return [f"{_verdict(approval)}.", *_approval_details(approval)]


def _closing(result: ReviewResult) -> Iterator[str]:
    brought = f"The change brings {totals(result.check).lower()} and fixes {result.fixed or 'none'}"
    yield f"{brought} ({count(result.files_changed, 'Python file')} changed since {result.merge_base[:10]})."
    yield from whitelist_lines(result.check.whitelists)


def _missing_approvals(result: ReviewResult) -> Iterator[Finding]:
    for change in result.whitelist_changes:
        for gate in result.approval.gates if change.needs_approval else ():
            if not gate.is_granted and change.op_type in gate.op_types:
                help = " ".join([_describe_gate(gate), *gate.notes])
                yield Finding(
                    _APPROVAL, "error", change.span, _describe_change(change), help, change.span.path, change.op_type
                )


def _annotations(result: ReviewResult) -> Iterator[str]:
    top = result.check.repository
    for each in _missing_approvals(result):
        yield github.annotation("error", "Approval needed", [each.message, each.help], each.span, top)
    yield from github.finding_annotations(result.check)
    for warning in result.approval.warnings:
        yield github.annotation("warning", "Reviews", [warning], None, top)
    for change in result.whitelist_changes:
        if not (change.needs_approval and result.approval.is_missing):
            yield github.annotation("notice", "Whitelist change", [_describe_change(change)], change.span, top)
    for loss in result.losses:
        yield github.annotation(
            "notice", "Coverage lost", [_describe_loss(loss)], None if loss.is_in_base else loss.span, top
        )
    for use in result.check.exempt:
        yield github.annotation("notice", "New use of no_grad_set", [describe_use(use)], use.span, top)


def _document(result: ReviewResult) -> Json:
    document, approval = json_format.check_document(result.check), result.approval
    document["summary"] |= {"fixed": result.fixed, "files_changed": result.files_changed}
    return document | {
        "merge_base": result.merge_base,
        "whitelist_changes": [_change(each) for each in result.whitelist_changes],
        "new_uses": [json_format.exempt_use(use) for use in result.check.exempt],
        "coverage_lost": [
            json_format.location(loss.span)
            | {
                "kind": loss.kind,
                "op_type": loss.op_type,
                "subject": loss.subject,
                "in_base": loss.is_in_base,
                "message": _describe_loss(loss),
            }
            for loss in result.losses
        ],
        "approval": {
            "needed": approval.needed,
            "granted": approval.granted,
            "approvers": list(dict.fromkeys(name for each in approval.approvers for name in each.names)),
            "required": max((each.required for each in approval.approvers), default=1),
            "approved_by": list(dict.fromkeys(name for gate in approval.gates for name in gate.approved_by)),
            "notes": [note for gate in approval.gates for note in (_describe_gate(gate), *gate.notes)],
            "warnings": approval.warnings,
        },
        "notes": result.notes,
    }


def _change(change: WhitelistChange) -> Json:
    return {
        "op_type": change.op_type,
        "change": change.change,
        "from": change.old_list,
        "to": change.new_list,
        "needs_approval": change.needs_approval,
        **json_format.location(change.span),
        "message": _describe_change(change),
        **(json_format.usage(change.usage) if change.usage else {}),
        "before": json_format.usage(change.former_usage) if change.former_usage else None,
    }
