"""The parts of a report, which print to a terminal or turn into Markdown. Their text is never markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Styled = str | tuple[str, str]  # text, or text and a rich style
Line = Sequence[Styled]  # never wrapped, so that paths stay whole


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Prose:
    """An indented item, which a terminal wraps at spaces."""

    text: str


@dataclass(frozen=True)
class Code:
    text: str
    language: str = "python"


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Styled]]


Block = Line | Heading | Prose | Code | Table
Report = str | Iterable[Block]
