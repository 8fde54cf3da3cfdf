"""Turns blocks into Markdown that is fit for a pull request comment or a step summary."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from no_grad_lint.model.code_spans import fence_for
from no_grad_lint.report.blocks import Block, Code, Heading, Prose, Styled, Table, unstyled
from no_grad_lint.report.safety import escape_controls, escape_markdown

MAX_COMMENT_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment

_LEFT_OUT = "\nThe rest is left out for length: use `--format text` to see it.\n"


def to_markdown(blocks: Iterable[Block], limit: int | None = None) -> str:
    """Return blocks as a page. If it would pass `limit` characters, a note takes the place of the last blocks."""
    page = ""
    previous = None
    for block in blocks:
        if not block:  # a blank line, which the page gets between blocks anyway
            continue
        rendered = _render_block(block) + "\n"
        continues_list = isinstance(block, Prose) and isinstance(previous, Prose)
        if page and not continues_list:
            rendered = "\n" + rendered
        if limit is not None and len(page) + len(rendered) + len(_LEFT_OUT) > limit:
            return page + _LEFT_OUT
        page += rendered
        previous = block
    return page


def _render_block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {escape_markdown(text)}"
        case Prose(text):
            return f"- {escape_markdown(text)}"
        case Code(text, language):
            return _render_code(text, language)
        case Table(headers, rows, folded_as):
            delimiter_row = "|" + " --- |" * len(headers)
            table = "\n".join([_render_row(headers), delimiter_row, *map(_render_row, rows)])
            if folded_as:
                return f"<details><summary>{escape_markdown(folded_as)}</summary>\n\n{table}\n\n</details>"
            return table
    return escape_markdown("".join(map(unstyled, block)))


def _render_code(text: str, language: str) -> str:
    fence = fence_for(text, shortest=3)
    lines = map(escape_controls, text.split("\n"))
    return "\n".join([fence + language, *lines, fence])


def _render_row(cells: Sequence[Styled]) -> str:
    return "| " + " | ".join(escape_markdown(unstyled(cell), in_table=True) for cell in cells) + " |"
