"""Renders changes to files as a unified diff."""

from __future__ import annotations

import difflib
import io
import re

from no_grad_lint.report.safety import escape_controls
from no_grad_lint.source.files import relative
from no_grad_lint.source.text import decode
from no_grad_lint.source.writing import Changes

_BETWEEN_TABS_AND_LINE_ENDS = re.compile(r"(?:[^\t\r\n]|\r(?!\n))+")


def render_diff(changes: Changes) -> str:
    """Return a unified diff. Tabs and line ends stay, so that it applies; other control characters are escaped."""
    lines = []
    for path, (old_data, new_data) in changes.items():
        old_lines = _lines_with_ends(path, old_data)
        new_lines = _lines_with_ends(path, new_data)
        name = escape_controls(relative(path))
        if " " in name:
            name += "\t"  # or `patch` would stop at the space
        for line in difflib.unified_diff(old_lines, new_lines, f"a/{name}", f"b/{name}"):
            lines.append(line)
            if not line.endswith("\n"):
                lines.append("\n\\ No newline at end of file\n")
    return _BETWEEN_TABS_AND_LINE_ENDS.sub(lambda match: escape_controls(match[0]), "".join(lines))


def _lines_with_ends(path: str, data: bytes) -> list[str]:
    """Split a file's text at line feeds alone, as `patch` does."""
    return io.StringIO(decode(path, data), newline="\n").readlines()
