"""Finds the `no-grad-lint` comments in a file."""

from __future__ import annotations

import re
from collections.abc import Iterator

from no_grad_lint.model.facts import IgnoreComment, Span
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.text import decode, split_lines

_DIRECTIVE = re.compile(r"#\s*no-grad-lint\s*:\s*(?:ignore\s*\[([^\]]*)\]|[^#]*)")


def ignore_comments(path: str, data: bytes) -> Iterator[IgnoreComment]:
    """Yield each directive in a file's comments, with the rules that it names. A malformed one names none."""
    if b"no-grad-lint" not in data:
        return
    text = decode(path, data)
    for token in re.finditer(COMMENT_OR_STRING.decode(), text):
        if not token[0].startswith("#"):
            continue
        for directive in _DIRECTIVE.finditer(token[0]):
            lines_before = split_lines(text[: token.start() + directive.start()])
            line = len(lines_before)
            column = len(lines_before[-1]) + 1
            span = Span(path, line, column, line, column + len(directive[0].rstrip()))
            rules = (directive[1] or "").replace(",", " ").split()
            yield IgnoreComment(span, tuple(rules))
