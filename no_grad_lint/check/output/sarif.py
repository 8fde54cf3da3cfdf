"""The `sarif` format: SARIF 2.1.0, as GitHub's code scanning takes it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from no_grad_lint import __version__
from no_grad_lint.check.output.advice import message_with_advice
from no_grad_lint.check.output.explain import rule_markdown
from no_grad_lint.check.output.json_format import whitelist_json
from no_grad_lint.check.result import CheckResult
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.report.json_format import Json
from no_grad_lint.rules import RULES
from no_grad_lint.source.files import relative

# In a message, brackets would start a link, and braces a placeholder.
_MESSAGE_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def sarif_document(result: CheckResult, more: Sequence[Finding] = ()) -> Json:
    """Return a SARIF log of the result's findings, followed by those in `more`.

    The rules of those extra findings need not be in `RULES`; `review` reports a missing approval in this way.
    """
    rules = list(dict.fromkeys([*RULES, *(finding.rule for finding in more)]))
    findings = [*result.findings, *more]
    driver = {"name": "no-grad-lint", "version": __version__, "rules": [_sarif_rule(rule) for rule in rules]}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(result, finding, rules.index(finding.rule)) for finding in findings],
        "properties": {"whitelists": [whitelist_json(whitelist) for whitelist in result.whitelists]},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_rule(rule: RuleInfo) -> Json:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.title[0].upper() + rule.title[1:]},
        "fullDescription": {"text": f"{rule.what} {rule.why}"},
        "help": {"text": rule.remedy, "markdown": rule_markdown(rule)},
        "defaultConfiguration": {"level": rule.severity},
    }


def _sarif_result(result: CheckResult, finding: Finding, rule_index: int) -> Json:
    related_locations = []
    for index, note in enumerate(finding.related):
        location = _sarif_location(note.span, result.repository)
        related_locations.append(location | {"id": index, "message": _sarif_message([note.text])})
    return {
        "ruleId": finding.rule.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _sarif_message(message_with_advice(result, finding)),
        "locations": [_sarif_location(finding.span, result.repository)],
        "relatedLocations": related_locations,
    }


def _sarif_message(lines: Iterable[str]) -> Json:
    return {"text": "\n".join(lines).translate(_MESSAGE_ESCAPES)}


def _sarif_location(span: Span, repository: str | None) -> Json:
    region = {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
    uri = quote(os.fsencode(relative(span.path, repository)))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
