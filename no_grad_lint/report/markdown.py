"""Turns blocks into Markdown that is fit for a pull request comment or a step summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from no_grad_lint.check import CheckResult
from no_grad_lint.model.wording import count
from no_grad_lint.report.blocks import Block, Code, Heading, Prose, Styled, Table
from no_grad_lint.report.phrases import describe_use, place, summary
from no_grad_lint.report.safety import inert, markdown
from no_grad_lint.report.text import render_guidance

MAX_COMMENT_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment
_MAX_ROWS = 60


def to_markdown(blocks: Iterable[Block], limit: int | None = None) -> str:
    text, previous = "", None
    for block in filter(None, blocks):
        is_next_item = isinstance(block, Prose) and isinstance(previous, Prose)
        rendered = ("\n" if text and not is_next_item else "") + _render(block) + "\n"
        if limit is not None and len(text) + len(rendered) > limit:
            return f"{text}\nThe rest is left out for length: use `--format text` to see it.\n"
        text, previous = text + rendered, block
    return text


def _render(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {markdown(text)}"
        case Prose(text):
            return f"- {markdown(text)}"
        case Code(text, language):
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
            return "\n".join([fence + language, *map(inert, text.split("\n")), fence])
        case Table(headers, rows):
            return "\n".join([_row(headers), "|" + " --- |" * len(headers), *map(_row, rows)])
    return markdown("".join(map(_text, block)))


def _row(cells: Sequence[Styled]) -> str:
    return "| " + " | ".join(markdown(_text(cell)) for cell in cells) + " |"


def _text(part: Styled) -> str:
    return part if isinstance(part, str) else part[0]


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
