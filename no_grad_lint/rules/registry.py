"""Looks rules up by name, and runs them."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from no_grad_lint.evidence.uses import Evidence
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
    unknown_input,
    unreadable_file,
    unresolved,
    unused_ignore,
    whitelist_modified,
)

_MODULES = (
    not_none,
    covers_all_inputs,
    checked_and_excluded,
    unknown_input,
    never_checked,
    whitelist_modified,
    malformed_call,
    unresolved,
    unreadable_file,
)
RULES: tuple[RuleInfo, ...] = (*(module.RULE for module in _MODULES), unused_ignore.RULE)
_BY_NAME = {name.lower(): rule for rule in RULES for name in (rule.code, rule.name)}


def rule_named(name: str, setting: str = "") -> RuleInfo:
    if name.lower() not in _BY_NAME:
        padded = re.sub(r"(?i)^(?:NG)?0*(\d+)$", lambda code: f"NG{code[1]:0>3}", name)
        nearest = did_you_mean(padded, (each for rule in RULES for each in (rule.code, rule.name)))
        hint = f"did you mean `{nearest}`?" if nearest else "`no-grad-lint explain` lists them"
        where = f"in `{setting}`: " if setting else ""
        raise LintError(f"{where}there is no rule `{name}`; {hint}")
    return _BY_NAME[name.lower()]


def enabled_rules(config: Config) -> set[RuleInfo]:
    selected = RULES if config.select is None else [rule_named(name, "select") for name in config.select]
    return set(selected) - {rule_named(name, "ignore") for name in config.ignore}


class Verdicts(NamedTuple):
    """The findings of the enabled rules, in the order of their places."""

    reported: list[Finding]
    silenced: list[Finding]  # by comments


def judge(evidence: Evidence) -> list[Finding]:
    return verdicts(evidence).reported


def verdicts(evidence: Evidence) -> Verdicts:
    findings: list[Finding] = [finding for module in _MODULES for finding in module.check(evidence)]
    findings += unused_ignore.check(evidence, findings[:], _BY_NAME)
    comments = defaultdict(set)
    for comment in (comment for facts in evidence.facts.values() for comment in facts.ignores):
        for name in comment.rules:
            comments[comment.span.path, comment.span.line].add(_BY_NAME.get(name.lower()))
    enabled = cache(lambda policy: enabled_rules(policy.config))
    kept: dict[object, Finding] = {}  # what lies in a shared module is found once for each importer
    for finding in findings:
        if finding.rule in enabled(evidence.policy(finding.linted_file)):
            kept.setdefault(finding.order, finding)
    result = Verdicts([], [])
    for finding in sorted(kept.values(), key=lambda finding: finding.order):
        is_silenced = any(finding.rule in comments.get(line, ()) for line in unused_ignore.silencing_lines(finding))
        (result.silenced if is_silenced else result.reported).append(finding)
    return result
