"""The `github` format: workflow commands that annotate a pull request."""

from __future__ import annotations

from collections.abc import Iterable

from no_grad_lint.model.facts import Span
from no_grad_lint.report.safety import inert
from no_grad_lint.source.files import relative


def annotation(level: str, title: str, lines: Iterable[str], span: Span | None, repository: str | None) -> str:
    properties: dict[str, object] = {}
    if span is not None:
        properties = {"file": relative(span.path, repository), "line": span.line, "col": span.column}
        if span.end_line == span.line and span.end_column > span.column:
            properties |= {"endLine": span.end_line, "endColumn": span.end_column}
    listed = ",".join(f"{name}={_property(str(value))}" for name, value in (properties | {"title": title}).items())
    return f"::{level} {listed}::" + "%0A".join(map(_message, lines))


def _message(text: str) -> str:
    return inert(text).replace("%", "%25")


def _property(text: str) -> str:
    return _message(text).replace(":", "%3A").replace(",", "%2C")


def log(annotations: Iterable[str], closing: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in (*annotations, *map(inert, closing)))
