"""Finds the `no-grad-lint` comments in a file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from no_grad_lint.model.facts import IgnoreComment, Span
from no_grad_lint.paddle import cpp
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.text import decode, split_lines

_DIRECTIVE = r"\s*no-grad-lint\s*:\s*(?:ignore\s*\[([^\]]*)\]|[^#]*)"


def ignore_comments(path: str, data: bytes) -> Iterator[IgnoreComment]:
    """Yield each directive in a Python file's comments, with the rules that it names. A malformed one names none."""
    if b"no-grad-lint" in data:
        yield from _directives(path, decode(path, data), COMMENT_OR_STRING.decode(), "#")


def cpp_ignore_comments(path: str, data: bytes) -> Iterator[IgnoreComment]:
    if b"no-grad-lint" in data:
        yield from _directives(path, data.decode(errors="replace"), cpp.COMMENT_OR_LITERAL, r"/[/*]")


def _directives(path: str, text: str, tokens: str | re.Pattern[str], opening: str) -> Iterator[IgnoreComment]:
    """`tokens` matches the comments and the strings, and `opening` the start of a comment."""
    for token in re.finditer(tokens, text):
        if not re.match(opening, token[0]):
            continue
        for directive in re.finditer(opening + _DIRECTIVE, token[0]):
            lines_before = split_lines(text[: token.start() + directive.start()])
            line = len(lines_before)
            column = len(lines_before[-1]) + 1
            span = Span(path, line, column, line, column + len(directive[0].rstrip()))
            rules = (directive[1] or "").replace(",", " ").split()
            yield IgnoreComment(span, tuple(rules))
