"""Cuts a module into statements, so that only those that get evaluated are parsed, and equal ones just once.

The splitter goes by indentation, brackets and strings alone. Text that it cannot follow is left whole.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.source.lexing import CannotFollow, lex

_ODD_WHITESPACE = re.compile(r"\r(?!\n)|\f|\n(?: +\t|\t+ )")
_ROUND_BRACKETS = str.maketrans("[{]}", "(())")
_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_DEFINITIONS = ("def ", "class ", "async def ")
_STRING_MARK = '"'  # stands for a whole string literal in an outline

# The numbers of its first and last physical line, its indentation, and the outline of those two lines joined.
_LogicalLine = tuple[int, int, int, str]


class StatementText(NamedTuple):
    """The text of one statement. For a definition, `pass` stands in place of the body, which comes apart."""

    line: int
    text: str
    body: BodyText | None = None


class BodyText(NamedTuple):
    """The text of a module, or of the body of a function or a class."""

    file_lines: list[str]  # those of the whole file, without comments and docstrings
    logical_lines: list[_LogicalLine]

    @property
    def text(self) -> str:
        if not self.logical_lines:
            return ""
        return self._between(self.logical_lines[0][0], self.logical_lines[-1][1])

    @property
    def is_indented(self) -> bool:
        return self.logical_lines[0][2] > 0

    def statements(self) -> Iterator[StatementText]:
        """Yield the statements of this body, except for `pass`."""
        lines = self.logical_lines
        index = 0
        while index < len(lines):
            first, last, indent, outline = lines[index]
            index += 1
            while outline[0] == "@" and index < len(lines):
                _, last, _, outline = lines[index]
                index += 1
            block_start = index
            while index < len(lines) and (lines[index][2] > indent or _CLAUSE.match(lines[index][3])):
                index += 1

            if index == block_start:
                if outline != "pass":
                    yield StatementText(first, self._between(first, last))
            elif outline[-1] == ":" and outline.startswith(_DEFINITIONS):
                header = self._between(first, last)
                body = BodyText(self.file_lines, lines[block_start:index])
                yield StatementText(first, f"{header}\n{indent_of(header)} pass", body)
            else:
                yield StatementText(first, self._between(first, lines[index - 1][1]))

    def _between(self, first: int, last: int) -> str:
        return "\n".join(self.file_lines[first - 1 : last])


def split(text: str) -> BodyText | None:
    """Return a module's body, or None if the text cannot be followed."""
    if ("\r" in text or "\f" in text or "\t" in text) and _ODD_WHITESPACE.search(text):
        return None
    try:
        code, outline = _code_and_outline(text.replace("\r\n", "\n"))
        logical_lines = _logical_lines(outline)
    except CannotFollow:
        return None
    file_lines = code.split("\n")
    for index, (first, last, indent, line_outline) in enumerate(logical_lines):
        if line_outline == _STRING_MARK:  # a docstring, which becomes `pass` and blank lines
            file_lines[first - 1] = indent_of(file_lines[first - 1]) + "pass"
            file_lines[first:last] = [""] * (last - first)
            logical_lines[index] = first, first, indent, "pass"
    return BodyText(file_lines, logical_lines)


def indent_of(text: str) -> str:
    return text[: -len(text.lstrip(" \t"))]


def _code_and_outline(text: str) -> tuple[str, str]:
    """Return the text without its comments, and an outline of that in which only the structure is left.

    In the outline each string is one mark, and all brackets are round. Both have the lines of the text.
    """
    code_parts: list[str] = []
    outline_parts: list[str] = []
    for code, token in lex(text):
        if not token or token[0] == "#":
            code_parts.append(code.rstrip(" \t") if token else code)
            outline_parts.append(code)
        else:
            continuations = "\\\n" * token.count("\n")
            code_parts += code, token
            outline_parts += code, continuations, _STRING_MARK
    outline = "".join(outline_parts).translate(_ROUND_BRACKETS).expandtabs()
    return "".join(code_parts), outline


def _logical_lines(outline: str) -> list[_LogicalLine]:
    logical_lines = []
    open_brackets = 0
    first = 0  # the line on which the current logical line began, or 0 between two
    indent = 0
    first_text = ""
    indents = [0]  # of the blocks that are open
    opens_block = False
    for number, line in enumerate(outline.split("\n"), 1):
        text = line.strip(" ")
        if not text:
            continue
        if not first:
            first = number
            indent = line.find(text)
            first_text = ""
        open_brackets += text.count("(") - text.count(")")
        if open_brackets == 0 and text[-1] != "\\":
            if opens_block or indent != indents[-1]:
                indents = _indents_after(indents, indent, opens_block)
            logical_lines.append((first, number, indent, first_text + text))
            first = 0
            opens_block = text[-1] == ":"
        elif not first_text and text != "\\":
            first_text = text
    if first or opens_block:
        raise CannotFollow
    return logical_lines


def _indents_after(indents: list[int], indent: int, starts_block: bool) -> list[int]:
    """Return the indents of the blocks that are open at a new line, or raise `CannotFollow` if it fits none.

    Statements are parsed apart, so the parser would not see that their indentation disagrees.
    """
    if starts_block and indent > indents[-1]:
        return [*indents, indent]
    if not starts_block and indent in indents:
        return indents[: indents.index(indent) + 1]
    raise CannotFollow
