"""Chooses the renderer for a format."""

from __future__ import annotations

from collections.abc import Iterable

from no_grad_lint.check import CheckResult
from no_grad_lint.report import json_format, text
from no_grad_lint.report.terminal import Block

Report = str | Iterable[Block]


def render_check(result: CheckResult, output: str, *, show_exempt: bool = False) -> Report:
    if output == "json":
        return json_format.dumps(json_format.check_document(result, show_exempt=show_exempt))
    return text.render_check(result, concise=output == "concise", show_exempt=show_exempt)
