"""Words the sentences about a review that several formats share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from no_grad_lint.check.output.phrases import totals, whitelist_lines
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import TEMPORARY_LIST
from no_grad_lint.report.phrases import how_to_get_definitions
from no_grad_lint.review.approval import Decision, describe_requests
from no_grad_lint.review.coverage.impact import describe_inputs
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.other_whitelists import OtherWhitelistChange
from no_grad_lint.review.run import ReviewResult
from no_grad_lint.review.whitelist_changes import WhitelistChange
from no_grad_lint.source.files import relative

# Why each gate would stop a change, worded to follow "the change".
_GATE_REASONS = {"coverage": "loses coverage", "whitelists": "may widen another whitelist"}


def describe_whitelist_change(entry: WhitelistChange) -> str:
    """Say what happens to a whitelist entry, whether that needs approval, and which tests use the entry."""
    pair = entry.pair
    old_list = pair.before.spelling(entry.old_list or "")
    new_list = pair.after.spelling(entry.new_list or "")
    if entry.kind == "added":
        action = f"added to {new_list}"
    elif entry.kind == "removed":
        action = f"removed from {old_list}"
    else:
        action = f"moved from {old_list} to {new_list}"
    if pair.before.path != pair.after.path and pair.folder:
        action += f" for {pair.folder}"

    if entry.is_refused:
        status = "the list is closed"
    elif entry.needs_approval:
        status = "needs approval"
    else:
        status = "needs no approval"
    return f"{code_span(entry.op_type)} {action} ({status}): {_describe_uses(entry)}."


def _describe_uses(entry: WhitelistChange) -> str:
    """Say which tests use an entry after the change or, if none does, which used it before."""
    evidence = entry.evidence
    if evidence and evidence.calls:
        uses = count(len(evidence.calls), "use")
        if entry.kind == "removed":
            uses = f"still {uses}"
        tests = _list_paths(evidence.tests)
        backends = _list_paths(evidence.backends)
        return f"{uses} in {tests} (backends: {backends}); {evidence.describe()}"
    former = entry.former_evidence
    if former and former.calls:
        uses = f"{count(len(former.calls), 'use')} in {_list_paths(former.tests)}"
        if former.excluded:
            uses += f", which excluded {quoted(former.excluded)},"
        return f"its {uses} went with it"
    return evidence.describe() if evidence else ""


def _list_paths(paths: Iterable[str]) -> str:
    return listing(map(relative, paths), most=4)


def describe_other_whitelist_change(edit: OtherWhitelistChange) -> str:
    """Say what happens to another whitelist and, unless an entry is removed, who owns the file."""
    path = verbatim(relative(edit.span.path))
    if edit.kind == "removed":
        return f"{code_span(edit.entry or '')} removed from {edit.list_name} in {path}."
    owners = f"Its owners: {edit.owners.describe()}." if edit.owners.source else "It has no code owner."
    if edit.stale_path:
        owners += f" CODEOWNERS still has it as {verbatim(relative(edit.stale_path))}, so GitHub will not ask them."
    if edit.kind == "unreadable":
        return f"{path} is changed but cannot be read: {edit.problem}. {owners}"
    return f"{code_span(edit.entry or '')} added to {edit.list_name} in {path}. {owners}"


def describe_silenced(finding: Finding) -> str:
    return f"A comment silences this error (needs approval): {finding.message}."


def merge_losses_by_cause(losses: list[Loss]) -> Iterator[Loss]:
    """Yield one loss for each line of the report, merging those that would say the same.

    The "no-longer-checked" losses, of which there is one for each input, are merged if they share a cause. A loss
    without an impact is left out if another loss gives the same cause with an impact.
    """
    causes_with_impact = {loss.cause for loss in losses if loss.impact}
    lines: defaultdict[int | str | None, list[Loss]] = defaultdict(list)
    for index, loss in enumerate(losses):
        if not loss.impact and loss.cause in causes_with_impact:
            continue
        key = loss.cause if loss.kind == "no-longer-checked" else index
        lines[key].append(loss)
    for group in lines.values():
        if len(group) == 1:
            yield group[0]
        else:
            inputs = describe_inputs((loss.op_type or "", loss.subject) for loss in group)
            yield replace(group[0], impact=f"no test checks {inputs} any more")


def verdict(result: ReviewResult) -> str:
    """Return the heading that says whether the change needs approval, and whether it has it."""
    if result.refused:
        return f"Refused: {TEMPORARY_LIST} is closed"
    if result.approval.is_granted:
        return "Approval needed and granted"
    if result.approval.is_needed:
        return "Approval needed and not granted"
    if result.ungated:
        return f"Review by hand: the change {listing(_GATE_REASONS[gate] for gate in result.ungated)}"
    return "No approval needed"


def describe_decision(decision: Decision) -> str:
    """Say who has approved a group of requests, or who has yet to."""
    subjects = describe_requests(decision.requests)
    subjects = subjects[0].upper() + subjects[1:]
    if decision.is_granted:
        return f"{subjects}: approved by {listing(decision.approved_by)}."
    if decision.approvers.source:
        text = f"{subjects}: ask {decision.approvers.describe()}."
    else:
        text = f"{subjects} can be approved by {decision.approvers.describe()}."
    if decision.approved_by:
        text += f" So far approved by {listing(decision.approved_by)}."
    return text


def describe_refusal(op_types: list[str]) -> str:
    """Say that the ops cannot go on the temporary list because it is closed, and what to do instead."""
    return (
        f"{quoted(op_types)} cannot go on {TEMPORARY_LIST}, whoever approves: "
        "the base's config has `close-need-to-fix`. "
        "Check the excluded inputs in other tests, and ask for the permanent list."
    )


def missing_definitions(result: ReviewResult) -> Iterator[str]:
    """Yield what it means that no op definitions were found, and how to get them, if they could rule out a loss."""
    if not result.has_definitions and any(loss.presumes_a_gradient for loss in result.losses):
        yield "A new input or an opt-out is reported even if it turns out that it has no gradient to check."
        yield how_to_get_definitions(result.absent_paddle)


def verdict_details(result: ReviewResult) -> Iterator[str]:
    """Yield the lines that explain the verdict."""
    if result.refused:
        yield describe_refusal([entry.op_type for entry in result.refused])
    for decision in result.approval.decisions:
        yield describe_decision(decision)
        yield from decision.notes
    for gate in result.ungated:
        yield f"A change that {_GATE_REASONS[gate]} needs approval only with `--gate {gate}`."
    for warning in result.approval.warnings:
        yield f"Warning: {warning}"


def summary_lines(result: ReviewResult) -> Iterator[str]:
    """Yield the lines that count the findings and the files, and name the whitelists in effect."""
    findings = totals(result.check).lower()
    fixed = result.fixed_count or "none"
    files = count(result.files_changed, "source file")
    yield f"The change brings {findings} and fixes {fixed} ({files} changed since {result.merge_base[:10]})."
    yield from whitelist_lines(result.check.whitelists)
