"""The `github` format of findings."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.check.output.advice import message_with_advice
from no_grad_lint.check.result import CheckResult
from no_grad_lint.report.github import annotation


def finding_annotations(result: CheckResult) -> Iterator[str]:
    """Yield one annotation for each finding."""
    for finding in result.findings:
        title = f"{finding.rule.code} {finding.rule.name}"
        lines = message_with_advice(result, finding)
        yield annotation(finding.severity, title, lines, finding.span, result.repository)
