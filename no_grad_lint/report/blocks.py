"""The parts of a report, which print to a terminal or turn into Markdown.

Their text holds no markup but the backticks around code, as in `name`; see `model.code_spans`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

Styled = str | tuple[str, str]  # text, or text and a rich style
Line = Sequence[Styled]  # never wrapped, so that paths stay whole; an empty one is a blank line


@dataclass(frozen=True)
class Heading:
    """The title of a section."""

    text: str


@dataclass(frozen=True)
class Prose:
    """An indented item, which a terminal wraps at spaces."""

    text: str


@dataclass(frozen=True)
class Code:
    """Lines of code, which keep their line breaks."""

    text: str
    language: str = "python"


@dataclass(frozen=True)
class Table:
    """A table in which every row has one cell for each header."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Styled]]
    folded_as: str = ""  # what Markdown shows in its place, until it is opened


Block = Line | Heading | Prose | Code | Table
Report = str | Iterable[Block]  # a string is printed as it is

_BLOCK_TYPES: dict[str, Any] = {"Code": Code, "Heading": Heading, "Prose": Prose, "Table": Table}


def unstyled(part: Styled) -> str:
    """Return the text without its style."""
    return part if isinstance(part, str) else part[0]


def encode_report(report: Report) -> str | list[Any]:
    """Return a report in a form that JSON can hold, so that it can be cached."""
    if isinstance(report, str):
        return report
    encoded: list[Any] = []
    for block in report:
        if isinstance(block, (Code, Heading, Prose, Table)):
            encoded.append((type(block).__name__, astuple(block)))
        else:
            encoded.append(("Line", block))
    return encoded


def decode_report(encoded: str | list[Any]) -> Report:
    """Return the report that `encode_report` was given."""
    if isinstance(encoded, str):
        return encoded
    blocks: list[Block] = []
    for kind, parts in encoded:
        if kind == "Line":
            blocks.append(parts)
        else:
            blocks.append(_BLOCK_TYPES[kind](*parts))
    return blocks
