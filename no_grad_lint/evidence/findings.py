"""Builds the findings that rules report."""

from __future__ import annotations

from collections.abc import Sequence

from no_grad_lint.evidence.uses import Use
from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.model.findings import Finding, RuleInfo, Severity


def finding_at_call(
    rule: RuleInfo, uses: Sequence[Use], message: str, help: str, severity: Severity | None = None
) -> Finding:
    """Return one finding for the uses of a call with one op, however many classes make the call."""
    check = uses[0].check
    related = []
    if check.no_grad_set and check.no_grad_set.origin:
        related.append(Remark(check.no_grad_set.origin, "the value comes from here"))
    if check.op_origin:
        related.append(Remark(check.op_origin, "the op is named here"))
    classes = dict.fromkeys(Remark(use.cls.span, use.cls.name) for use in uses)
    return Finding(
        rule=rule,
        severity=severity or rule.severity,
        span=check.span,
        message=message,
        help=help,
        linted_file=uses[0].file,
        op_type=check.op_type,
        classes=tuple(classes),
        related=tuple(related),
        call=check.call,
    )


def finding_at_span(
    rule: RuleInfo, linted_file: str, span: Span, message: str, help: str, severity: Severity | None = None
) -> Finding:
    """Return a finding that belongs to no test class. An ignore comment counts on the lines of `span`."""
    return Finding(rule, severity or rule.severity, span, message, help, linted_file, call=span)
