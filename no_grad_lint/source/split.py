"""Cuts the function bodies out of a module, so that libcst parses only those that get evaluated.

It goes by indentation, brackets and strings alone. Text that it cannot follow is left whole.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from no_grad_lint.source.text import COMMENT_OR_STRING

STUB = "__no_grad_lint_body_"

_TOKEN = re.compile(COMMENT_OR_STRING.decode())
_ODD_LINE_END = re.compile(r"\r(?!\n)|\f")
_ONE_KIND_OF_BRACKET = str.maketrans("[{]}", "(())")


class Fragment(NamedTuple):
    """Code that parses by itself, and for each of its lines the number that it has in the file."""

    text: str
    lines: Sequence[int]


class _Statement(NamedTuple):
    """A logical line, with its strings emptied and its comments gone."""

    first: int
    last: int
    indent: str
    code: str


class _Confusing(Exception):
    pass


def whole(text: str) -> Fragment:
    return Fragment(text, range(1, len(text) + 2))


def split(text: str) -> tuple[Fragment, dict[str, Fragment]]:
    """The module with a stub name in place of each outermost body, and the bodies, under `if 1:`, by stub name."""
    try:
        statements = list(_statements(text))
    except _Confusing:
        return whole(text), {}
    lines = io.StringIO(text, newline="").readlines()
    kept: list[tuple[int, str]] = []
    bodies: dict[str, Fragment] = {}
    for statement, body in _with_bodies(statements):
        kept += enumerate(lines[statement.first - 1 : statement.last], statement.first)
        if body:
            stub, first, last = f"{STUB}{len(bodies)}", body[0].first, body[-1].last
            bodies[stub] = Fragment("".join(["if 1:\n", *lines[first - 1 : last]]), range(first - 1, last + 1))
            kept.append((first, f"{body[0].indent}{stub}\n"))
    return Fragment("".join(line for _, line in kept), [number for number, _ in kept] or [1]), bodies


def _with_bodies(statements: list[_Statement]) -> Iterator[tuple[_Statement, list[_Statement]]]:
    """The statements outside functions, each `def` with those of its body."""
    index = 0
    while index < len(statements):
        statement = statements[index]
        start = index = index + 1
        if statement.code.startswith("def ") and statement.code.endswith(":"):
            width = len(statement.indent.expandtabs())
            while index < len(statements) and len(statements[index].indent.expandtabs()) > width:
                index += 1
        yield statement, statements[start:index]


def _statements(text: str) -> Iterator[_Statement]:
    if ("\r" in text or "\f" in text) and _ODD_LINE_END.search(text):
        raise _Confusing
    depth, first, opening = 0, 0, ""
    for number, line in enumerate(_TOKEN.sub(_emptied, text).translate(_ONE_KIND_OF_BRACKET).split("\n"), 1):
        if not (code := line.strip(" \t\r")):
            continue
        if not first:
            first, opening = number, line
        depth += code.count("(") - code.count(")")
        if depth == 0 and code[-1] != "\\":
            head = opening.lstrip(" \t")
            yield _Statement(first, number, opening[: -len(head)], code if first == number else head + code)
            first = 0
    if first:
        raise _Confusing


def _emptied(match: re.Match[str]) -> str:
    token = match[0]
    if token[0] == "#":
        return ""
    is_formatted = "f" in match.string[max(match.start() - 2, 0) : match.start()].lower().replace("t", "f")
    if len(token) < 2 or token[-1] != token[0] or (is_formatted and token.count("{") != token.count("}")):
        raise _Confusing  # unclosed, or an f-string with its own quotes nested in it
    return "\\\n" * token.count("\n") + '"'
