"""Renders changes to files as a unified diff."""

from __future__ import annotations

import difflib
import io
import re

from no_grad_lint.report.safety import inert
from no_grad_lint.source.files import relative
from no_grad_lint.source.text import decode
from no_grad_lint.source.writing import Changes


def render_diff(changes: Changes) -> str:
    """A unified diff. Tabs and line ends stay, so that it applies; other control characters are spelled out."""
    lines = []
    for path, contents in changes.items():
        before, after = (io.StringIO(decode(path, data), newline="\n").readlines() for data in contents)
        name = inert(relative(path))
        name += "\t" * (" " in name)  # or `patch` would stop at the space
        for line in difflib.unified_diff(before, after, f"a/{name}", f"b/{name}"):
            lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return re.sub(r"(?:[^\t\r\n]|\r(?!\n))+", lambda match: inert(match[0]), "".join(lines))
