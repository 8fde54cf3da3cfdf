"""The underlined source of a finding."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator

from no_grad_lint.model.facts import Span
from no_grad_lint.report.blocks import Line
from no_grad_lint.report.safety import inert
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.text import Unreadable, decode, split_lines

_MAX_COLUMNS = 160
_MAX_LINES = 8


class Snippets:
    def __init__(self, files: FileSystem) -> None:
        self._files = files
        self._lines: dict[str, list[str]] = {}

    def lines_of(self, path: str) -> list[str]:
        if path not in self._lines:
            try:
                self._lines[path] = split_lines(decode(path, self._files.read(path)))
            except Unreadable:
                self._lines[path] = []
        return self._lines[path]

    def render(self, primary: Span, secondary: Span | None, style: str) -> Iterator[Line]:
        """The lines from `primary` to `secondary`, which lies in the same call, with both marked."""
        lines = self.lines_of(primary.path)
        marks = [(primary, "^"), *([(secondary, "-")] if secondary else [])]
        first, last = (min(span.line for span, _ in marks), min(max(span.line for span, _ in marks), len(lines)))
        gutter = len(str(last))
        for number in range(first, last + 1):
            if last - first >= _MAX_LINES and first < number < last:
                yield from [[(" " * (gutter + 1) + "...", "dim")]] if number == first + 1 else []
                continue
            text, underline = _mark(lines[number - 1], [mark for mark in marks if mark[0].line == number])
            yield [(f"  {number:>{gutter}} | ", "dim"), text]
            if underline:
                yield [(f"  {'':>{gutter}} | ", "dim"), (underline, style)]


def _mark(text: str, marks: list[tuple[Span, str]]) -> tuple[str, str]:
    """A line as it is shown, and the line of marks that goes under it."""
    if not marks and text.isascii() and text.isprintable():
        return text[:_MAX_COLUMNS] + "..." * (len(text) > _MAX_COLUMNS), ""
    start = max(marks[0][0].column - _MAX_COLUMNS // 2, 0) if marks and len(text) > _MAX_COLUMNS else 0
    shown, underline = ("...", "   ") if start else ("", "")
    for column, character in enumerate(text[start : start + _MAX_COLUMNS] + " ", start + 1):
        visible = "    " if character == "\t" else inert(character)
        visible = "\\[" if character == "[" and shown.endswith("##") else visible
        sign = next((sign for span, sign in marks if _covers(span, column, len(text))), " ")
        shown += visible
        underline += sign * sum(map(_width, visible))
    return shown.rstrip() + "..." * (len(text) > start + _MAX_COLUMNS), underline.rstrip()


def _covers(span: Span, column: int, length: int) -> bool:
    end = span.end_column if span.end_line == span.line else length + 1
    return span.column <= column < max(end, span.column + 1)


def _width(character: str) -> int:
    return 0 if unicodedata.combining(character) else 1 + (unicodedata.east_asian_width(character) in "WF")
