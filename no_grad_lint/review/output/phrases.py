"""Sentences about a review that several formats share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from no_grad_lint.check.output.phrases import totals, whitelist_lines
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import TEMPORARY_LIST
from no_grad_lint.review.approval import Gate, labels
from no_grad_lint.review.coverage import Loss
from no_grad_lint.review.effects import name_inputs
from no_grad_lint.review.other_whitelists import OtherChange
from no_grad_lint.review.run import ReviewResult
from no_grad_lint.review.whitelist_changes import WhitelistChange
from no_grad_lint.source.files import relative

_UNGATED = {"coverage": "loses coverage", "whitelists": "may widen another whitelist"}


def describe_change(change: WhitelistChange) -> str:
    pair = change.pair
    old, new = pair.before.spelling(change.old_list or ""), pair.after.spelling(change.new_list or "")
    what = {"added": f"added to {new}", "removed": f"removed from {old}", "moved": f"moved from {old} to {new}"}
    where = f" for {pair.folder}" if pair.before.path != pair.after.path and pair.folder else ""
    needs = "the list is closed" if change.is_refused else f"needs {'' if change.needs_approval else 'no '}approval"
    line = f"`{change.op_type}` {what[change.change]}{where} ({needs}): "
    now, former = change.evidence, change.former_evidence
    if now and now.calls:
        tests, backends = (listing(map(relative, paths), most=4) for paths in (now.tests, now.backends))
        still = "still " * (change.change == "removed")
        return f"{line}{still}{count(len(now.calls), 'use')} in {tests} (backends: {backends}); {now.describe()}."
    if former and former.calls:
        excluded = f", which excluded {quoted(former.excluded)}," if former.excluded else ""
        tests = listing(map(relative, former.tests), most=4)
        return f"{line}its {count(len(former.calls), 'use')} in {tests}{excluded} went with it."
    return f"{line}{now.describe() if now else ''}."


def describe_other(change: OtherChange) -> str:
    path = relative(change.span.path)
    if change.change == "removed":
        return f"`{change.entry}` removed from {change.list_name} in {path}."
    owners = f"Its owners: {change.owners.describe()}." if change.owners.source else "It has no code owner."
    if change.stale_path:
        owners += f" CODEOWNERS still has it as {relative(change.stale_path)}, so GitHub will not ask them."
    if change.change == "unreadable":
        return f"{path} is changed but cannot be read: {change.problem}. {owners}"
    return f"`{change.entry}` added to {change.list_name} in {path}. {owners}"


def describe_silenced(finding: Finding) -> str:
    return f"A comment silences this error (needs approval): {finding.message}."


def losses_by_cause(losses: list[Loss]) -> Iterator[Loss]:
    """The inputs that no test checks any more are a loss each, but take one line for each cause."""
    groups: defaultdict[object, list[Loss]] = defaultdict(list)
    explained = {loss.cause for loss in losses if loss.effect}
    for index, loss in enumerate(losses):
        if loss.effect or loss.cause not in explained:
            groups[(loss.cause,) if loss.kind == "no-longer-checked" else index].append(loss)
    for first, *others in groups.values():
        inputs = name_inputs((each.op_type or "", each.subject) for each in (first, *others))
        yield replace(first, effect=f"no test checks {inputs} any more") if others else first


def verdict(result: ReviewResult) -> str:
    approval = result.approval
    if result.refused:
        return f"Refused: {TEMPORARY_LIST} is closed"
    if approval.needed:
        return "Approval needed and granted" if approval.granted else "Approval needed and not granted"
    if result.ungated:
        return f"Review by hand: the change {listing(_UNGATED[gate] for gate in result.ungated)}"
    return "No approval needed"


def describe_gate(gate: Gate) -> str:
    subjects = labels(gate.requests)
    subjects = subjects[0].upper() + subjects[1:]
    if gate.is_granted:
        return f"{subjects}: approved by {listing(gate.approved_by)}."
    so_far = f" So far approved by {listing(gate.approved_by)}." if gate.approved_by else ""
    verb = ": ask" if gate.approvers.source else " can be approved by"
    return f"{subjects}{verb} {gate.approvers.describe()}.{so_far}"


def describe_refusal(ops: list[str]) -> str:
    return (
        f"{quoted(ops)} cannot go on {TEMPORARY_LIST}, whoever approves: the base's config has `close-need-to-fix`. "
        "Check the excluded inputs in other tests, and ask for the permanent list."
    )


def verdict_details(result: ReviewResult) -> Iterator[str]:
    if result.refused:
        yield describe_refusal([each.op_type for each in result.refused])
    for gate in result.approval.gates:
        yield describe_gate(gate)
        yield from gate.notes
    for name in result.ungated:
        yield f"A change that {_UNGATED[name]} needs approval only with `--gate {name}`."
    yield from (f"Warning: {warning}" for warning in result.approval.warnings)


def closing(result: ReviewResult) -> Iterator[str]:
    brought = f"The change brings {totals(result.check).lower()} and fixes {result.fixed or 'none'}"
    yield f"{brought} ({count(result.files_changed, 'Python file')} changed since {result.merge_base[:10]})."
    yield from whitelist_lines(result.check.whitelists)
