"""The edits to source text that turn `set("Filter")` and `("Filter")` into `{"Filter"}`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from no_grad_lint.model.facts import Span
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.text import NEWLINE, encoding_of

_SPACE = r"(?:\s|#[^\r\n]*[\r\n])*"  # comments too
_STRING = r"""[rRuU]?(?:'[^'\\]*'|"[^"\\]*")"""
_ARGUMENT = rf"{_SPACE}(?:{_STRING}|\(\s*{_STRING}\s*\)){_SPACE},?{_SPACE}"
_SET_CALL = re.compile(rf"(?P<frozen>frozen)?set[ \t]*\((?P<argument>{_ARGUMENT})\)")
_OPENING_PARENTHESIS = re.compile(r"[=,]\s*(\()\s*\Z")
_CLOSING_PARENTHESIS = re.compile(r"\s*(\))")
_ASSIGNMENT_TO_NO_GRAD = re.compile(r"no_grad\w*\s*=[\s(]*\Z", re.IGNORECASE)
_MAX_LOOKBEHIND = 200  # characters


class Edit(NamedTuple):
    """The replacement of a slice of a file's decoded text."""

    start: int
    end: int
    replacement: str


def edits_for(span: Span, files: FileSystem, *, is_argument: bool) -> tuple[Edit, ...]:
    """Return the edits that make the value at `span` a set of one string, or none if that is not safe.

    `is_argument` tells whether the value is written in the very call that takes it.
    """
    data = files.read(span.path)
    encoding = encoding_of(span.path, data)
    text = data.decode(encoding)
    if text.encode(encoding) != data:  # writing the file back would change other bytes too
        return ()
    line_starts = [0, *(match.end() for match in NEWLINE.finditer(text))]
    start = line_starts[span.line - 1] + span.column - 1
    end = line_starts[span.end_line - 1] + span.end_column - 1
    if call := _SET_CALL.fullmatch(text, start, end):
        return _edits_for_set_call(call)
    return _edits_for_string(text, start, end, is_argument=is_argument)


def _edits_for_set_call(call: re.Match[str]) -> tuple[Edit, ...]:
    """Return the edits that turn `set("X")` into `{"X"}`, or `frozenset("X")` into `frozenset({"X"})`."""
    argument_start, argument_end = call.span("argument")
    if call["frozen"]:
        return Edit(argument_start, argument_start, "{"), Edit(argument_end, argument_end, "}")
    return Edit(call.start(), argument_start, "{"), Edit(argument_end, call.end(), "}")


def _edits_for_string(text: str, start: int, end: int, *, is_argument: bool) -> tuple[Edit, ...]:
    """Return the edits that turn `"X"` or `("X")` into `{"X"}`, or none if other code may need it as a string."""
    lookbehind_start = max(start - _MAX_LOOKBEHIND, 0)
    if not is_argument and not _ASSIGNMENT_TO_NO_GRAD.search(text, lookbehind_start, start):
        return ()
    if not re.fullmatch(_STRING, text[start:end]):
        return ()
    opening = _OPENING_PARENTHESIS.search(text, lookbehind_start, start)
    closing = _CLOSING_PARENTHESIS.match(text, end)
    if opening and closing:
        return Edit(*opening.span(1), "{"), Edit(*closing.span(1), "}")
    return Edit(start, start, "{"), Edit(end, end, "}")


def apply_edits(path: str, edits: Iterable[Edit], files: FileSystem) -> bytes:
    """Return a file's content with the edits made, in the file's own encoding. Nothing is written."""
    data = files.read(path)
    encoding = encoding_of(path, data)
    text = data.decode(encoding)
    for start, end, replacement in sorted(edits, reverse=True):  # from the end, so that the offsets hold
        text = text[:start] + replacement + text[end:]
    return text.encode(encoding)
