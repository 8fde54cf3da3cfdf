"""Cuts the function bodies out of a module, so that libcst parses only those that get evaluated.

CPython's parser is eight times as fast as libcst's. It vouches for the syntax of what stays unparsed, and
tells where to cut. A module that it rejects, such as one in a newer syntax, is left whole for libcst.
"""

from __future__ import annotations

import ast
import io
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

STUB = "__no_grad_lint_body_"


class Fragment(NamedTuple):
    """Code that parses by itself, and for each of its lines the number that it has in the file."""

    text: str
    lines: Sequence[int]


def split(text: str) -> tuple[Fragment, dict[str, Fragment]]:
    """The module with a stub name in place of each body, and the bodies by stub name."""
    lines = io.StringIO(text, newline="").readlines()
    kept: list[tuple[int, str]] = []
    bodies: dict[str, Fragment] = {}
    position = 1
    for first, last, indent in _bodies(text, lines):
        stub = f"{STUB}{len(bodies)}"
        bodies[stub] = Fragment("".join(["def _():\n", *lines[first - 1 : last]]), range(first - 1, last + 1))
        kept += [*enumerate(lines[position - 1 : first - 1], position), (first, f"{indent}{stub}\n")]
        position = last + 1
        while position <= len(lines) and lines[position - 1].isspace():
            position += 1
    kept += enumerate(lines[position - 1 :], position)
    if bodies:  # the module is valid, so its opening comments, a licence as a rule, are no part of a string
        kept = list(dropwhile(lambda line: line[1].startswith("#"), kept))
    return Fragment("".join(line for _, line in kept), [number for number, _ in kept] or [1]), bodies


def _bodies(text: str, lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """First line, last line and indentation of each body that has its lines to itself."""
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for function in _outermost_functions(module.body):
        opening = function.body[0]
        start = min([opening, *getattr(opening, "decorator_list", ())], key=lambda node: node.lineno).lineno
        indent = lines[start - 1][: opening.col_offset]
        last = function.end_lineno or start
        continued = any(lines[number - 1].rstrip().endswith("\\") for number in (start - 1, last))
        if indent.isspace() and not continued and (start == opening.lineno or "@" in lines[start - 1]):
            yield start, last, indent


def _outermost_functions(body: list[ast.stmt]) -> Iterator[ast.FunctionDef]:
    for statement in body:
        if isinstance(statement, ast.FunctionDef):
            yield statement
        elif isinstance(statement, ast.ClassDef):
            yield from _outermost_functions(statement.body)
