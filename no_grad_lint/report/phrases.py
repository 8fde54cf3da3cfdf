"""Words that the reports of all commands share."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from no_grad_lint.model.facts import Span
from no_grad_lint.source.files import relative


def place(span: Span) -> str:
    """Return where a span starts, as `path:line:column`."""
    return f"{relative(span.path)}:{span.line}:{span.column}"


def command_line(arguments: Iterable[str]) -> str:
    """Return a call of no-grad-lint that can be pasted into a shell."""
    return shlex.join(["no-grad-lint", *arguments])


def path_argument(path: str) -> str:
    """Return a path as a command's argument: relative, and not to be mistaken for a flag."""
    name = relative(path)
    return f"./{name}" if name.startswith("-") else name
