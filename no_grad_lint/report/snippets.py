"""Shows the source of a finding, with its place underlined."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.model.facts import Span
from no_grad_lint.report.blocks import Line
from no_grad_lint.report.safety import escape_controls
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.text import Unreadable, decode, split_lines

_MAX_COLUMNS = 160
_MAX_LINES = 8


class _Mark(NamedTuple):
    """A span, and the character with which its first line is underlined."""

    span: Span
    symbol: str


class Snippets:
    """Renders excerpts of source files, and reads each file only once."""

    def __init__(self, files: FileSystem) -> None:
        self._files = files
        self._lines_by_path: dict[str, list[str]] = {}

    def render(self, primary: Span, secondary: Span | None, style: str) -> Iterator[Line]:
        """Yield the lines from `primary` to `secondary`, which lies in the same call, with both underlined.

        Of a long excerpt, only the first and the last line are shown.
        """
        lines = self._lines_of(primary.path)
        marks = [_Mark(primary, "^")]
        if secondary:
            marks.append(_Mark(secondary, "-"))
        marked_lines = [mark.span.line for mark in marks]
        first = min(marked_lines)
        last = min(max(marked_lines), len(lines))
        is_too_long = last - first >= _MAX_LINES
        gutter_width = len(str(last))
        for number in range(first, last + 1):
            if is_too_long and first < number < last:
                if number == first + 1:
                    yield [(" " * (gutter_width + 1) + "...", "dim")]
                continue
            marks_on_line = [mark for mark in marks if mark.span.line == number]
            shown, underline = _render_line(lines[number - 1], marks_on_line)
            yield [(f"  {number:>{gutter_width}} | ", "dim"), shown]
            if underline:
                yield [(f"  {'':>{gutter_width}} | ", "dim"), (underline, style)]

    def _lines_of(self, path: str) -> list[str]:
        """Return a file's lines, or none if it cannot be read."""
        if path not in self._lines_by_path:
            try:
                self._lines_by_path[path] = split_lines(decode(path, self._files.read(path)))
            except Unreadable:
                self._lines_by_path[path] = []
        return self._lines_by_path[path]


def _render_line(text: str, marks: list[_Mark]) -> tuple[str, str]:
    """Return a source line as it is shown, and its underline. A long line is cut to the part around its first mark."""
    is_too_long = len(text) > _MAX_COLUMNS
    if not marks and text.isascii() and text.isprintable():
        if is_too_long:
            return text[:_MAX_COLUMNS] + "...", ""
        return text, ""

    start = 0
    if marks and is_too_long:
        start = max(marks[0].span.column - _MAX_COLUMNS // 2, 0)
    end = start + _MAX_COLUMNS
    shown = "..." if start else ""
    underline = " " * len(shown)
    # The added space lets a mark point just past the end of the line.
    for column, character in enumerate(text[start:end] + " ", start + 1):
        if character == "\t":
            visible = "    "
        elif character == "[" and shown.endswith("##"):
            visible = "\\["  # `escape_controls` would do this later, and shift the text against its underline
        else:
            visible = escape_controls(character)
        shown += visible
        underline += _symbol_under(column, marks, len(text)) * sum(map(_display_width, visible))
    shown = shown.rstrip()
    if len(text) > end:
        shown += "..."
    return shown, underline.rstrip()


def _symbol_under(column: int, marks: list[_Mark], line_length: int) -> str:
    """Return the symbol of the first mark that covers a column, or a space. A mark covers at least one column."""
    for span, symbol in marks:
        end_column = span.end_column if span.end_line == span.line else line_length + 1
        if span.column <= column < max(end_column, span.column + 1):
            return symbol
    return " "


def _display_width(character: str) -> int:
    """Return the number of cells that a character takes in a terminal."""
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return 2
    return 1
