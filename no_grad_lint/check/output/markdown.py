"""The `markdown` format of findings: the summary, a table, and then the guidance."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.check.output.phrases import describe_use
from no_grad_lint.check.output.summary import summary_lines
from no_grad_lint.check.output.text import render_guidance
from no_grad_lint.check.result import CheckResult
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import count
from no_grad_lint.report.blocks import Block, Heading, Prose, Table
from no_grad_lint.report.phrases import place

_MAX_ROWS = 60


def markdown_blocks(result: CheckResult, *, show_exempt: bool) -> Iterator[Block]:
    """Yield the whole report of `check`."""
    verdict, *details = summary_lines(result)
    yield Heading(f"no-grad-lint: {verdict.removesuffix('.')}")
    yield from map(Prose, details)
    yield from findings_table(result)
    yield from render_guidance(result)
    if show_exempt and result.exempt:
        yield Heading("Exempt uses")
        for use in result.exempt:
            yield Prose(f"{code_span(place(use.span))}: {describe_use(use)} ({use.exempted_by})")


def findings_table(result: CheckResult) -> Iterator[Block]:
    """Yield a table of the findings, if there are any. Errors come first, since a long table is cut."""
    findings = sorted(result.findings, key=lambda finding: finding.severity != "error")
    rows = [_finding_row(finding) for finding in findings[:_MAX_ROWS]]
    if rows:
        yield Table(["where", "rule", "op", "finding", "what to do"], rows)
    if left_out := len(findings) - len(rows):
        yield [f"And {count(left_out, 'more finding')}: use `--format text` to see them."]


def _finding_row(finding: Finding) -> list[str]:
    return [
        code_span(place(finding.span)),
        f"{finding.severity} {finding.rule.code}",
        verbatim(finding.op_type or ""),
        finding.message,
        finding.help,
    ]
