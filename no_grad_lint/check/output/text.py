"""The `text` and `concise` formats of findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from no_grad_lint.check.output.advice import advice_lines
from no_grad_lint.check.output.phrases import class_names, describe_use
from no_grad_lint.check.output.summary import summary_lines
from no_grad_lint.check.result import CheckResult
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Remark
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import listing
from no_grad_lint.report.blocks import Block, Heading, Line, Prose
from no_grad_lint.report.phrases import place
from no_grad_lint.report.snippets import Snippets

SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow"}


def text_blocks(result: CheckResult, *, concise: bool, show_exempt: bool) -> Iterator[Block]:
    """Yield the whole report of `check`."""
    yield from render_findings(result, concise=concise)
    if show_exempt:
        yield from _render_exempt_uses(result)
    yield from render_guidance(result)
    yield from render_summary(summary_lines(result), failed=result.failed)


def render_findings(result: CheckResult, *, concise: bool) -> Iterator[Line]:
    """Yield a line for each finding and, unless `concise`, its source and details."""
    snippets = Snippets(result.files)
    for finding in result.findings:
        yield _render_headline(finding, concise=concise)
        if not concise:
            yield from _render_details(finding, snippets)
            yield []
    if concise and result.findings:
        yield []


def render_guidance(result: CheckResult) -> Iterator[Block]:
    """Yield a section of advice for each op that needs the whitelist."""
    for guidance in result.guidance:
        yield Heading(f"{code_span(guidance.op_type)} needs a change or an approval")
        for line in advice_lines(guidance, result.since):
            yield Prose(line) if isinstance(line, str) else line
        yield []


def render_summary(lines: Iterable[str], *, failed: bool) -> Iterator[Line]:
    """Yield the lines of a summary, with the first one, the verdict, in bold."""
    verdict, *details = lines
    style = "bold red" if failed else "bold"
    yield [(verdict, style)]
    for line in details:
        yield [line]


def _render_headline(finding: Finding, *, concise: bool) -> Line:
    """Return a finding's first line. A concise one has no details to name the op, so it does that itself."""
    label = f"{finding.severity} {finding.rule.code} [{finding.rule.name}]"
    message = finding.message
    if concise and finding.op_type and code_span(finding.op_type) not in message:
        message += f" (op {finding.op_type})"
    return [(f"{place(finding.span)}: ", "bold"), (label, SEVERITY_STYLES[finding.severity]), f" {message}"]


def _render_details(finding: Finding, snippets: Snippets) -> Iterator[Line]:
    """Yield a finding's source, op, classes, notes and help. A note within the call is underlined, not listed."""
    underlined_note = _first_note_within_call(finding)
    underlined_span = underlined_note.span if underlined_note else None
    yield from snippets.render(finding.span, underlined_span, SEVERITY_STYLES[finding.severity])
    if finding.classes:
        yield _render_field("op", finding.op_type or "undetermined")
        names = class_names(finding)
        label = "class" if len(names) == 1 else "classes"
        yield _render_field(label, listing(names, most=4))
    for note in finding.related:
        if note is not underlined_note:
            yield _render_field("note", f"{note.text}: {place(note.span)}")
    yield _render_field("help", finding.help, style="bold cyan")


def _first_note_within_call(finding: Finding) -> Remark | None:
    for note in finding.related:
        if finding.call and finding.call.contains(note.span):
            return note
    return None


def _render_field(label: str, text: str, style: str = "bold") -> Line:
    return [(f"  {label}: ", style), text]


def _render_exempt_uses(result: CheckResult) -> Iterator[Line]:
    for use in result.exempt:
        yield [(f"{place(use.span)}: ", "bold"), (f"exempt [{use.exempted_by}]", "green"), f" {describe_use(use)}"]
    if result.exempt:
        yield []
