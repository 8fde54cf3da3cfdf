"""Renders a review in the format that the user asks for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from no_grad_lint.check.output import sarif, text
from no_grad_lint.check.output.github import finding_annotations
from no_grad_lint.check.output.markdown import findings_table
from no_grad_lint.check.output.phrases import describe_use
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.report import github, json_format, markdown
from no_grad_lint.report.blocks import Block, Heading, Prose, Report
from no_grad_lint.report.phrases import NO_DEFINITIONS, place
from no_grad_lint.review.approval import Approval
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.output import phrases
from no_grad_lint.review.output.json_format import review_document
from no_grad_lint.review.output.kernels import gradient_code_section, op_rows, shared_code_lines
from no_grad_lint.review.run import ReviewResult

# SARIF has nothing but findings to carry the verdict in, so a missing approval is reported under this rule.
_APPROVAL_RULE = RuleInfo(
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


class _LocatedMessage(NamedTuple):
    """A message about a whitelist change, a silenced error or a loss, for the formats that show each at its place."""

    title: str
    text: str
    span: Span
    op_type: str | None
    remedy: str | None  # None unless it fails the review
    is_in_base: bool = False

    @property
    def span_in_head(self) -> Span | None:
        """Return the span, or None if it points at code that the change removes."""
        return None if self.is_in_base else self.span


def render_review(result: ReviewResult, output: str) -> Report:
    """Render a review in the format that `output` names."""
    if output == "json":
        return json_format.dumps(review_document(result))
    if output == "sarif":
        return json_format.dumps(sarif.sarif_document(result.check, _approval_findings(result)))
    if output == "github":
        lines = [f"{phrases.verdict(result)}.", *phrases.verdict_details(result), *phrases.summary_lines(result)]
        return github.log(_github_annotations(result), lines)
    if output == "markdown":
        return markdown.to_markdown(_markdown_blocks(result), markdown.MAX_COMMENT_CHARACTERS)
    return _text_blocks(result, concise=output == "concise")


def _text_blocks(result: ReviewResult, *, concise: bool) -> Iterator[Block]:
    """Yield the report for a terminal. The verdict comes last, where it stays in sight."""
    yield from _section(NO_DEFINITIONS, phrases.missing_definitions(result))
    yield from text.render_findings(result.check, concise=concise)
    yield from text.render_guidance(result.check)
    yield from _sections(result)
    yield from _section(phrases.verdict(result), phrases.verdict_details(result), even_if_empty=True)
    yield from text.render_summary(phrases.summary_lines(result), failed=result.failed)


def _markdown_blocks(result: ReviewResult) -> Iterator[Block]:
    """Yield the report for a comment on a pull request, which has the verdict first."""
    yield Heading(f"no-grad-lint: {phrases.verdict(result)}")
    yield from map(Prose, phrases.verdict_details(result))
    yield from map(Prose, phrases.summary_lines(result))
    yield from _section(NO_DEFINITIONS, phrases.missing_definitions(result))
    yield from findings_table(result.check)
    yield from text.render_guidance(result.check)
    yield from _sections(result)


def _sections(result: ReviewResult) -> Iterator[Block]:
    """Yield the sections that the text and the Markdown reports share."""
    yield from _section("Whitelist changes", map(phrases.describe_whitelist_change, result.whitelist_changes))
    silenced = (f"{verbatim(place(finding.span))}: {phrases.describe_silenced(finding)}" for finding in result.silenced)
    yield from _section("Sets that cannot be judged", silenced)
    yield from _section("Coverage lost", map(_loss_line, phrases.merge_losses_by_cause(result.losses)))
    other_changes = map(phrases.describe_other_whitelist_change, result.other_whitelist_changes)
    yield from _section("Other whitelists", other_changes)
    yield from gradient_code_section(result)
    uses = (f"{verbatim(place(use.span))}: {describe_use(use)} ({use.exempted_by})" for use in result.check.exempt)
    yield from _section("New uses under an existing exemption (for information)", uses)
    yield from _section("Notes", result.notes)


def _loss_line(loss: Loss) -> str:
    if loss.is_in_base:
        return f"{loss.message} (was at {verbatim(place(loss.span))})"
    return f"{loss.message} (at {verbatim(place(loss.span))})"


def _section(heading: str, lines: Iterable[str], *, even_if_empty: bool = False) -> list[Block]:
    """Return a heading, its lines and a blank line, or nothing if there are no lines."""
    paragraphs = [Prose(line) for line in lines]
    if not paragraphs and not even_if_empty:
        return []
    return [Heading(heading), *paragraphs, []]


def _located_messages(result: ReviewResult) -> Iterator[_LocatedMessage]:
    """Yield a message for each change to a whitelist, each silenced error and each loss of coverage."""
    approval = result.approval
    for entry in result.whitelist_changes:
        description = phrases.describe_whitelist_change(entry)
        remedy = phrases.describe_refusal([entry.op_type]) if entry.is_refused else _remedy(approval, entry)
        yield _LocatedMessage("Whitelist change", description, entry.span, entry.op_type, remedy)
    for finding in result.silenced:
        description = phrases.describe_silenced(finding)
        yield _LocatedMessage("Silenced error", description, finding.span, finding.op_type, _remedy(approval, finding))
    for loss in result.losses:
        remedy = _remedy(approval, loss)
        yield _LocatedMessage("Coverage lost", loss.message, loss.span, loss.op_type, remedy, loss.is_in_base)
    for edit in result.other_whitelist_changes:
        description = phrases.describe_other_whitelist_change(edit)
        yield _LocatedMessage("Other whitelist", description, edit.span, op_type=None, remedy=_remedy(approval, edit))


def _remedy(approval: Approval, subject: object) -> str | None:
    """Say how to get the approval that a part of the change lacks, or return None if it lacks none."""
    decision = approval.pending_decision(subject)
    if decision is None:
        return None
    return " ".join([phrases.describe_decision(decision), *decision.notes])


def _approval_findings(result: ReviewResult) -> list[Finding]:
    """Return a finding for each part of the change that is refused or lacks its approval."""
    return [
        Finding(_APPROVAL_RULE, "error", message.span, message.text, message.remedy, message.span.path, message.op_type)
        for message in _located_messages(result)
        if message.remedy
    ]


def _github_annotations(result: ReviewResult) -> Iterator[str]:
    """Yield the annotations for GitHub Actions, with what fails the review first."""
    top = result.check.repository
    messages = list(_located_messages(result))
    for message in messages:
        if message.remedy:
            lines = [message.text, message.remedy]
            yield github.annotation("error", "Approval needed", lines, message.span_in_head, top)
    yield from finding_annotations(result.check)
    for warning in result.approval.warnings:
        yield github.annotation("warning", "Reviews", [warning], None, top)
    for message in messages:
        if not message.remedy:
            yield github.annotation("notice", message.title, [message.text], message.span_in_head, top)
    for use in result.check.exempt:
        yield github.annotation("notice", "New use of no_grad_set", [describe_use(use)], use.span, top)
    for line in (*map(str, op_rows(result)), *shared_code_lines(result)):
        yield github.annotation("notice", "Gradient code changed", [line], None, top)
    for note in result.notes:
        yield github.annotation("notice", "Note", [note], None, top)
