"""Looks rules up by name, and runs them."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.model.wording import did_you_mean
from no_grad_lint.project.config import Config
from no_grad_lint.rules import (
    checked_and_excluded,
    covers_all_inputs,
    malformed_call,
    never_checked,
    not_none,
    unguarded_output,
    unknown_input,
    unreadable_file,
    unresolved,
    unused_ignore,
    whitelist_modified,
)

# NG010 is not among these, since it needs the findings of all the others.
_RULE_MODULES = (
    not_none,
    covers_all_inputs,
    checked_and_excluded,
    unknown_input,
    never_checked,
    whitelist_modified,
    malformed_call,
    unresolved,
    unreadable_file,
    unguarded_output,
)
RULES: tuple[RuleInfo, ...] = tuple(
    sorted((module.RULE for module in (*_RULE_MODULES, unused_ignore)), key=lambda rule: rule.code)
)
_RULES_BY_NAME = {name.lower(): rule for rule in RULES for name in (rule.code, rule.name)}


def rule_named(name: str, setting: str = "") -> RuleInfo:
    """Return the rule with a code or name, in any case, or raise `LintError`.

    `setting` is the flag or config key that gave the name, for the error's message.
    """
    if rule := _RULES_BY_NAME.get(name.lower()):
        return rule
    message = f"there is no rule {code_span(name)}; {_hint(name)}"
    if setting:
        message = f"in {code_span(setting)}: {message}"
    raise LintError(message)


def _hint(unknown_name: str) -> str:
    """Suggest the rule that a name was meant for. A short code such as `NG1` or `1` is read as `NG001`."""
    padded = re.sub(r"(?i)^(?:NG)?0*(\d+)$", lambda match: f"NG{match[1]:0>3}", unknown_name)
    known_names = (name for rule in RULES for name in (rule.code, rule.name))
    if nearest := did_you_mean(padded, known_names):
        return f"did you mean {code_span(nearest)}?"
    return "`no-grad-lint explain` lists them"


def enabled_rules(config: Config) -> set[RuleInfo]:
    """Return the rules that a config selects and does not ignore. An unknown name raises `LintError`."""
    selected = set(RULES)
    if config.select is not None:
        selected = {rule_named(name, "select") for name in config.select}
    ignored = {rule_named(name, "ignore") for name in config.ignore}
    return selected - ignored


class RuleResults(NamedTuple):
    """The findings of the enabled rules, in source order."""

    reported: list[Finding]
    silenced: list[Finding]  # by ignore comments


def judge(evidence: Evidence) -> list[Finding]:
    """Run the rules, and return the findings that are enabled and that no comment silences."""
    return verdicts(evidence).reported


def verdicts(evidence: Evidence) -> RuleResults:
    """Run the rules, and divide the enabled findings by whether a comment silences them."""
    findings = _enabled_findings(evidence, _run_all_rules(evidence))
    ignored_rules = _ignored_rules_by_line(evidence)
    reported = []
    silenced = []
    for finding in findings:
        lines = unused_ignore.silencing_lines(finding)
        if any(finding.rule in ignored_rules.get(line, ()) for line in lines):
            silenced.append(finding)
        else:
            reported.append(finding)
    return RuleResults(reported, silenced)


def _run_all_rules(evidence: Evidence) -> list[Finding]:
    """Run every rule, enabled or not, so that a comment for a disabled rule is not taken for unused."""
    findings: list[Finding] = []
    for module in _RULE_MODULES:
        findings.extend(module.check(evidence))
    return [*findings, *unused_ignore.check(evidence, findings, _RULES_BY_NAME)]


def _enabled_findings(evidence: Evidence, findings: list[Finding]) -> list[Finding]:
    """Return the findings whose rule is enabled for their file, in source order and without repeats."""
    enabled_under = cache(lambda policy: enabled_rules(policy.config))
    distinct: dict[object, Finding] = {}  # What lies in a shared module is found once for each importer.
    for finding in findings:
        if finding.rule in enabled_under(evidence.policy(finding.linted_file)):
            distinct.setdefault(finding.order, finding)
    return sorted(distinct.values(), key=lambda finding: finding.order)


def _ignored_rules_by_line(evidence: Evidence) -> dict[tuple[str, int], set[RuleInfo]]:
    """Map the path and line of each ignore comment to the rules that it names."""
    ignored_rules = defaultdict(set)
    for facts in evidence.facts.values():
        for comment in facts.ignores:
            for name in comment.rules:
                if rule := _RULES_BY_NAME.get(name.lower()):
                    ignored_rules[comment.span.path, comment.span.line].add(rule)
    return ignored_rules
