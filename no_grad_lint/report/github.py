"""The `github` format: workflow commands that annotate a pull request."""

from __future__ import annotations

from collections.abc import Iterable

from no_grad_lint.model.facts import Span
from no_grad_lint.report.safety import escape_controls
from no_grad_lint.source.files import relative


def annotation(level: str, title: str, lines: Iterable[str], span: Span | None, repository: str | None) -> str:
    """Return the workflow command that shows a message at `span`, or on the whole run if there is no span."""
    properties: dict[str, object] = {}
    if span is not None:
        properties = {"file": relative(span.path, repository), "line": span.line, "col": span.column}
        if span.end_line == span.line and span.end_column > span.column:
            properties |= {"endLine": span.end_line, "endColumn": span.end_column}
    properties["title"] = title
    parameters = ",".join(f"{name}={_escape_property(str(value))}" for name, value in properties.items())
    message = "%0A".join(map(_escape_message, lines))
    return f"::{level} {parameters}::{message}"


def log(annotations: Iterable[str], closing: Iterable[str]) -> str:
    """Return a step's output: the annotations, and then closing lines that cannot be taken for commands."""
    lines = [*annotations, *map(escape_controls, closing)]
    return "".join(f"{line}\n" for line in lines)


def _escape_message(text: str) -> str:
    return escape_controls(text).replace("%", "%25")


def _escape_property(text: str) -> str:
    return _escape_message(text).replace(":", "%3A").replace(",", "%2C")
