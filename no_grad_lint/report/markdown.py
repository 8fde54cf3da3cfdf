"""Turns blocks into Markdown that is fit for a pull request comment or a step summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from no_grad_lint.report.blocks import Block, Code, Heading, Prose, Styled, Table
from no_grad_lint.report.safety import inert, markdown

MAX_COMMENT_CHARACTERS = 60_000  # GitHub takes 65,536 in a comment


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
