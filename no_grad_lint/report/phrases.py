"""Words that the reports of all commands share."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from no_grad_lint.model.facts import Span
from no_grad_lint.source.files import relative


def place(span: Span) -> str:
    return f"{relative(span.path)}:{span.line}:{span.column}"


def command(*words: str, paths: Iterable[str]) -> str:
    """A command line that can be pasted into a shell."""
    names = (f"./{name}" if name.startswith("-") else name for name in map(relative, paths))
    return shlex.join(["no-grad-lint", *words, *names])
