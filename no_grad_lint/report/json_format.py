"""The parts that the JSON reports of all commands share."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.source.files import relative

Json = dict[str, Any]


def dumps(document: Json) -> str:
    """Return a document as ASCII JSON, with `##[` escaped so that a CI runner that sees it does not obey it."""
    return json.dumps(document, indent=2).replace("##[", "#\\u0023[") + "\n"


def location(span: Span) -> Json:
    """Return the path, line and column at which a span starts."""
    return {"path": relative(span.path), "line": span.line, "column": span.column}


def locations(spans: Iterable[Span]) -> list[Json]:
    """Return the location of each span, in sorted order."""
    return [location(span) for span in sorted(spans)]


def remark(note: Remark) -> Json:
    """Return a remark's location and message."""
    return location(note.span) | {"message": note.text}
