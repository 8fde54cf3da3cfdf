"""The rules' documentation, for `explain` and for `docs/rules.md`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from no_grad_lint.check.output.text import STYLES
from no_grad_lint.model.findings import RuleInfo
from no_grad_lint.report.blocks import Block, Line, Table
from no_grad_lint.rules import RULES


def _sections(rule: RuleInfo) -> list[tuple[str, str, str]]:
    """Each one's heading, prose and code."""
    return [
        ("What", rule.what, ""),
        ("Why", rule.why, ""),
        ("Example", "", rule.example),
        ("Instead", rule.remedy, rule.instead),
    ]


def _headline(rule: RuleInfo) -> str:
    return rule.severity + ("" if rule.can_be_silenced else "; no comment silences it")


def render_list() -> Iterator[Block]:
    rows: list[Line] = [[rule.code, rule.name, (rule.severity, STYLES[rule.severity]), rule.title] for rule in RULES]
    yield Table(["code", "name", "level", "fires when"], rows)
    yield []
    yield ["Run `no-grad-lint explain RULE` for one rule's reasons and remedy."]


def render_rule(rule: RuleInfo) -> Iterator[Line]:
    yield [(f"{rule.code} {rule.name}", "bold"), f" ({_headline(rule)})"]
    for heading, prose, code in _sections(rule):
        yield []
        yield [(heading, "bold")]
        yield from ([f"  {line}"] for line in textwrap.wrap(prose, 76))
        yield from ([(f"    {line}", "cyan")] for line in code.splitlines())


def rule_markdown(rule: RuleInfo) -> str:
    parts = []
    for heading, prose, code in _sections(rule):
        parts.append(textwrap.fill(f"**{heading}.** {prose}", 110, break_on_hyphens=False))
        parts += [f"```python\n{code}\n```"] if code else []
    return "\n\n".join(parts)


def rules_markdown() -> str:
    """The part of `docs/rules.md` that a test keeps in step with the rules."""
    table = "".join(
        f"| [{r.code}](#{r.code.lower()}-{r.name}) | `{r.name}` | {r.severity} | {r.title} |\n" for r in RULES
    )
    pages = (f"## {rule.code} {rule.name}\n\nLevel: {_headline(rule)}.\n\n{rule_markdown(rule)}\n" for rule in RULES)
    return "\n".join([f"| code | name | level | fires when |\n| --- | --- | --- | --- |\n{table}", *pages])
