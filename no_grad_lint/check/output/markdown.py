"""The `markdown` format of findings: a table, followed by the guidance."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.check.output.phrases import describe_use, summary
from no_grad_lint.check.output.text import render_guidance
from no_grad_lint.check.result import CheckResult
from no_grad_lint.model.wording import count
from no_grad_lint.report.blocks import Block, Heading, Prose, Table
from no_grad_lint.report.phrases import place

_MAX_ROWS = 60


def findings_table(result: CheckResult) -> Iterator[Block]:
    """Errors first, since a long table is cut."""
    findings = sorted(result.findings, key=lambda finding: finding.severity != "error")
    rows = [
        [f"`{place(each.span)}`", f"{each.severity} {each.rule.code}", each.op_type or "", each.message, each.help]
        for each in findings[:_MAX_ROWS]
    ]
    if rows:
        yield Table(["where", "rule", "op", "finding", "what to do"], rows)
    if left_out := len(findings) - len(rows):
        yield [f"And {count(left_out, 'more finding')}: use `--format text` to see them."]


def check_blocks(result: CheckResult, *, show_exempt: bool) -> Iterator[Block]:
    verdict, *rest = summary(result)
    yield Heading(f"no-grad-lint: {verdict.removesuffix('.')}")
    yield from map(Prose, rest)
    yield from findings_table(result)
    yield from render_guidance(result)
    if show_exempt and result.exempt:
        yield Heading("Exempt uses")
        yield from (Prose(f"`{place(use.span)}`: {describe_use(use)} ({use.exempted_by})") for use in result.exempt)
