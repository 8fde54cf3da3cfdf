"""Defines what the rules report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from no_grad_lint.model.facts import Remark, Span

Severity = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class RuleInfo:
    """A rule's identity and its documentation, which feeds `explain`, the docs and SARIF."""

    code: str
    name: str
    severity: Severity
    title: str
    what: str  # what the rule reports
    why: str  # why that is harmful
    example: str  # code that breaks the rule
    instead: str  # code to write in its place
    remedy: str  # how to get from the one to the other, in prose
    can_be_silenced: bool = True  # by an ignore comment
    language: str = "python"  # of the examples


@dataclass(frozen=True, slots=True)
class Finding:
    """One violation of a rule, at one place in the source."""

    rule: RuleInfo
    severity: Severity
    span: Span
    message: str
    help: str
    linted_file: str  # the file whose analysis led here; `span` may lie in a base class's
    op_type: str | None = None
    classes: tuple[Remark, ...] = ()  # each class's place and name
    related: tuple[Remark, ...] = ()
    call: Span | None = None  # the lines on which an ignore comment counts

    @property
    def order(self) -> tuple[Span, str, str, str]:
        """Return the key by which reports sort findings."""
        return self.span, self.rule.code, self.op_type or "", self.message
