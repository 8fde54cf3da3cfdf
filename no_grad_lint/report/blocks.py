"""The parts of a report, which print to a terminal or turn into Markdown. Their text is never markup."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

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

_BLOCK_TYPES: dict[str, Any] = {"Code": Code, "Heading": Heading, "Prose": Prose, "Table": Table}


def encode_report(report: Report) -> str | list[Any]:
    """Return a report in a form that JSON can hold."""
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
    if isinstance(encoded, str):
        return encoded
    return [parts if kind == "Line" else _BLOCK_TYPES[kind](*parts) for kind, parts in encoded]
