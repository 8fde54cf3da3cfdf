"""The `github` format of findings: one annotation each."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.check.output.phrases import full_message
from no_grad_lint.check.result import CheckResult
from no_grad_lint.report.github import annotation


def finding_annotations(result: CheckResult) -> Iterator[str]:
    for each in result.findings:
        title = f"{each.rule.code} {each.rule.name}"
        yield annotation(each.severity, title, full_message(result, each), each.span, result.repository)
