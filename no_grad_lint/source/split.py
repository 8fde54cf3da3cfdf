"""Cuts a module into statements, so that only those that get evaluated are parsed, and equal ones just once.

It goes by indentation, brackets and strings alone. Text that it cannot follow is left whole.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.source.text import COMMENT_OR_STRING

_TOKEN = re.compile(COMMENT_OR_STRING.decode())
_ODD_SPACE = re.compile(r"\r(?!\n)|\f|\n(?: +\t|\t+ )")
_ONE_KIND_OF_BRACKET = str.maketrans("[{]}", "(())")
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_DEFINITIONS = ("def ", "class ", "async def ")

# A logical line: its first and last line, its depth, and its code with strings emptied and comments gone.
_Line = tuple[int, int, int, str]


class BodyText(NamedTuple):
    """A module, or the body of a function or a class."""

    lines: list[str]  # of the whole file, without its comments and docstrings
    logical: list[_Line]

    @property
    def text(self) -> str:
        return "\n".join(self.lines[self.logical[0][0] - 1 : self.logical[-1][1]]) if self.logical else ""

    def statements(self) -> Iterator[tuple[int, str, BodyText | None]]:
        """Each with its line and text. A definition's body comes apart, and `pass` stands in its place."""
        lines, logical = self
        index, count = 0, len(logical)
        while index < count:
            first, last, depth, code = logical[index]
            index += 1
            while code[0] == "@" and index < count:
                _, last, _, code = logical[index]
                index += 1
            start = index
            while index < count and (logical[index][2] > depth or _CLAUSE.match(logical[index][3])):
                index += 1
            if index == start:
                if code != "pass":
                    yield first, "\n".join(lines[first - 1 : last]), None
            elif code[-1] == ":" and code.startswith(_DEFINITIONS):
                indent = indent_of(lines[first - 1])
                yield (
                    first,
                    "\n".join([*lines[first - 1 : last], f"{indent} pass"]),
                    BodyText(lines, logical[start:index]),
                )
            else:
                yield first, "\n".join(lines[first - 1 : logical[index - 1][1]]), None


class _Confusing(Exception):
    pass


def split(text: str) -> BodyText | None:
    """None if the text cannot be followed."""
    if ("\r" in text or "\f" in text or "\t" in text) and _ODD_SPACE.search(text):
        return None
    text = text.replace("\r\n", "\n")
    kept: list[str] = []  # the text between comments
    start = 0

    def emptied(match: re.Match[str]) -> str:
        nonlocal start
        if match[0][0] != "#":
            return _emptied(match)
        kept.append(text[start : match.start()].rstrip(" \t"))
        start = match.end()
        return ""

    try:
        logical = _logical_lines(_TOKEN.sub(emptied, text).translate(_ONE_KIND_OF_BRACKET).expandtabs())
    except _Confusing:
        return None
    lines = "".join([*kept, text[start:]]).split("\n")
    for index, (first, last, depth, code) in enumerate(logical):
        if code == '"':  # a docstring
            lines[first - 1 : last] = [indent_of(lines[first - 1]) + "pass", *[""] * (last - first)]
            logical[index] = first, first, depth, "pass"
    return BodyText(lines, logical)


def indent_of(line: str) -> str:
    return line[: -len(line.lstrip(" \t"))]


def _logical_lines(text: str) -> list[_Line]:
    found = []
    brackets, first, depth, head = 0, 0, 0, ""
    depths, opens = [0], False
    for number, line in enumerate(text.split("\n"), 1):
        if not (code := line.strip(" ")):
            continue
        if not first:
            first, depth, head = number, line.find(code), ""
        brackets += code.count("(") - code.count(")")
        if brackets == 0 and code[-1] != "\\":
            if opens or depth != depths[-1]:
                _check_depth(depths, depth, opens)
            found.append((first, number, depth, head + code))
            first, opens = 0, code[-1] == ":"
        elif not head and code != "\\":
            head = code
    if first or opens:
        raise _Confusing
    return found


def _check_depth(depths: list[int], depth: int, opens: bool) -> None:
    """Statements are parsed apart, so the parser does not see whether their indentation agrees."""
    if opens != (depth > depths[-1]) or not (opens or depth in depths):
        raise _Confusing
    depths[:] = [*(each for each in depths if each < depth), depth]


def _emptied(match: re.Match[str]) -> str:
    token = match[0]
    if len(token) < 2 or token[-1] != token[0]:
        raise _Confusing  # unclosed
    if token.count("{") != token.count("}"):
        prefix = match.string[max(match.start() - 2, 0) : match.start()].lower()
        if "f" in prefix or "t" in prefix:
            raise _Confusing  # an f-string with its own quotes nested in it
    return "\\\n" * token.count("\n") + '"' if "\n" in token else '"'
