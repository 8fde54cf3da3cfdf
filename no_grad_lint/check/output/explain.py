"""Renders the rules' documentation, for `explain` and for `docs/rules.md`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.check.output.text import SEVERITY_STYLES
from no_grad_lint.model.findings import RuleInfo
from no_grad_lint.report.blocks import Block, Line, Table
from no_grad_lint.rules import RULES


class _Section(NamedTuple):
    """A part of a rule's documentation."""

    heading: str
    prose: str = ""
    code: str = ""


def _sections(rule: RuleInfo) -> list[_Section]:
    return [
        _Section("What", prose=rule.what),
        _Section("Why", prose=rule.why),
        _Section("Example", code=rule.example),
        _Section("Instead", prose=rule.remedy, code=rule.instead),
    ]


def _describe_level(rule: RuleInfo) -> str:
    if rule.can_be_silenced:
        return rule.severity
    return f"{rule.severity}; no comment silences it"


def render_rule_list() -> Iterator[Block]:
    """Yield what `explain` prints when it is given no rule."""
    rows: list[Line] = []
    for rule in RULES:
        level = (rule.severity, SEVERITY_STYLES[rule.severity])
        rows.append([rule.code, rule.name, level, rule.title])
    yield Table(["code", "name", "level", "fires when"], rows)
    yield []
    yield ["Run `no-grad-lint explain RULE` for one rule's reasons and remedy."]


def render_rule(rule: RuleInfo) -> Iterator[Line]:
    """Yield what `explain` prints for one rule."""
    yield [(f"{rule.code} {rule.name}", "bold"), f" ({_describe_level(rule)})"]
    for section in _sections(rule):
        yield []
        yield [(section.heading, "bold")]
        for line in textwrap.wrap(section.prose, 76):
            yield [f"  {line}"]
        for line in section.code.splitlines():
            yield [(f"    {line}", "cyan")]


def rule_markdown(rule: RuleInfo) -> str:
    """Return the sections of one rule's documentation as Markdown."""
    paragraphs = []
    for section in _sections(rule):
        paragraphs.append(textwrap.fill(f"**{section.heading}.** {section.prose}", 110, break_on_hyphens=False))
        if section.code:
            paragraphs.append(f"```{rule.language}\n{section.code}\n```")
    return "\n\n".join(paragraphs)


def rules_markdown() -> str:
    """Return the part of `docs/rules.md` that a test keeps in step with the rules."""
    table = "| code | name | level | fires when |\n| --- | --- | --- | --- |\n"
    pages = []
    for rule in RULES:
        link = f"[{rule.code}](#{rule.code.lower()}-{rule.name})"
        table += f"| {link} | `{rule.name}` | {rule.severity} | {rule.title} |\n"
        pages.append(f"## {rule.code} {rule.name}\n\nLevel: {_describe_level(rule)}.\n\n{rule_markdown(rule)}\n")
    return "\n".join([table, *pages])
