"""A review in every format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from no_grad_lint.check.output import sarif, text
from no_grad_lint.check.output.github import finding_annotations
from no_grad_lint.check.output.markdown import findings_table
from no_grad_lint.check.output.phrases import describe_use
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.report import github, json_format, markdown
from no_grad_lint.report.blocks import Block, Heading, Prose, Report
from no_grad_lint.report.phrases import place
from no_grad_lint.review.output import phrases as say
from no_grad_lint.review.output.json_format import review_document
from no_grad_lint.review.run import ReviewResult

# For the formats that have nothing but findings to carry the verdict in.
_APPROVAL = RuleInfo(
    "approval",
    "approval-needed",
    "error",
    title="a change lacks its approval",
    what="Without an approval, the change adds an op to the whitelist, moves one to the permanent list or silences "
    "an NG008 error; or, where that is gated, it loses coverage or adds to another whitelist.",
    why="Each of these can hide a wrong gradient.",
    example="",
    instead="",
    remedy="Ask an approver to review the pull request.",
)


class _Item(NamedTuple):
    """A whitelist change, a silenced error or a loss, for the formats that show each at its place."""

    title: str
    message: str
    span: Span
    op_type: str | None
    is_in_base: bool
    remedy: str | None  # if it fails the review


def render_review(result: ReviewResult, output: str) -> Report:
    if output == "json":
        return json_format.dumps(review_document(result))
    if output == "sarif":
        blocking = [
            Finding(_APPROVAL, "error", each.span, each.message, each.remedy, each.span.path, each.op_type)
            for each in _items(result)
            if each.remedy
        ]
        return json_format.dumps(sarif.sarif_document(result.check, blocking))
    if output == "github":
        lines = [f"{say.verdict(result)}.", *say.verdict_details(result), *say.closing(result)]
        return github.log(_annotations(result), lines)
    if output == "markdown":
        return markdown.to_markdown(_markdown_blocks(result), markdown.MAX_COMMENT_CHARACTERS)
    return _text_blocks(result, concise=output == "concise")


def _text_blocks(result: ReviewResult, *, concise: bool) -> Iterator[Block]:
    """The verdict comes last, where a terminal leaves it in sight."""
    yield from text.render_findings(result.check, concise=concise)
    yield from text.render_guidance(result.check)
    yield from _sections(result)
    yield from _section(say.verdict(result), say.verdict_details(result), always=True)
    yield from text.render_summary(say.closing(result), failed=result.failed)


def _markdown_blocks(result: ReviewResult) -> Iterator[Block]:
    yield Heading(f"no-grad-lint: {say.verdict(result)}")
    yield from map(Prose, (*say.verdict_details(result), *say.closing(result)))
    yield from findings_table(result.check)
    yield from text.render_guidance(result.check)
    yield from _sections(result)


def _sections(result: ReviewResult) -> Iterator[Block]:
    yield from _section("Whitelist changes", map(say.describe_change, result.whitelist_changes))
    silenced = (f"{place(each.span)}: {say.describe_silenced(each)}" for each in result.silenced)
    yield from _section("Sets that cannot be judged", silenced)
    losses = say.losses_by_cause(result.losses)
    lines = (f"{loss.message} ({'was ' * loss.is_in_base}at {place(loss.span)})" for loss in losses)
    yield from _section("Coverage lost", lines)
    yield from _section("Other whitelists", map(say.describe_other, result.other_changes))
    uses = (f"{place(use.span)}: {describe_use(use)} ({use.exempted_by})" for use in result.check.exempt)
    yield from _section("New uses under an existing exemption (for information)", uses)
    yield from _section("Notes", result.notes)


def _section(heading: str, lines: Iterable[str], *, always: bool = False) -> list[Block]:
    items = [Prose(line) for line in lines]
    return [Heading(heading), *items, []] if items or always else []


def _items(result: ReviewResult) -> Iterator[_Item]:
    def remedy(subject: object) -> str | None:
        gate = result.approval.unmet_gate(subject)
        return " ".join([say.describe_gate(gate), *gate.notes]) if gate else None

    for change in result.whitelist_changes:
        step = say.describe_refusal([change.op_type]) if change.is_refused else remedy(change)
        yield _Item("Whitelist change", say.describe_change(change), change.span, change.op_type, False, step)
    for each in result.silenced:
        yield _Item("Silenced error", say.describe_silenced(each), each.span, each.op_type, False, remedy(each))
    for loss in result.losses:
        yield _Item("Coverage lost", loss.message, loss.span, loss.op_type, loss.is_in_base, remedy(loss))
    for other in result.other_changes:
        yield _Item("Other whitelist", say.describe_other(other), other.span, None, False, remedy(other))


def _annotations(result: ReviewResult) -> Iterator[str]:
    top, items = result.check.repository, list(_items(result))
    for each in items:
        if each.remedy:
            span = None if each.is_in_base else each.span
            yield github.annotation("error", "Approval needed", [each.message, each.remedy], span, top)
    yield from finding_annotations(result.check)
    for warning in result.approval.warnings:
        yield github.annotation("warning", "Reviews", [warning], None, top)
    for each in items:
        if not each.remedy:
            yield github.annotation("notice", each.title, [each.message], None if each.is_in_base else each.span, top)
    for use in result.check.exempt:
        yield github.annotation("notice", "New use of no_grad_set", [describe_use(use)], use.span, top)
    for note in result.notes:
        yield github.annotation("notice", "Note", [note], None, top)
