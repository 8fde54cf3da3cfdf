"""The `sarif` format: SARIF 2.1.0, as GitHub's code scanning takes it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from no_grad_lint import __version__
from no_grad_lint.check.output.explain import rule_markdown
from no_grad_lint.check.output.json_format import header
from no_grad_lint.check.output.phrases import full_message
from no_grad_lint.check.result import CheckResult
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding, RuleInfo
from no_grad_lint.report.json_format import Json
from no_grad_lint.rules import RULES
from no_grad_lint.source.files import relative

_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def sarif_document(result: CheckResult, more: Sequence[Finding] = ()) -> Json:
    rules = list(dict.fromkeys([*RULES, *(finding.rule for finding in more)]))
    run = {
        "tool": {"driver": {"name": "no-grad-lint", "version": __version__, "rules": [_rule(rule) for rule in rules]}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(result, finding, rules.index(finding.rule)) for finding in (*result.findings, *more)],
        "properties": {"whitelists": header(result.whitelists)["whitelists"]},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _rule(rule: RuleInfo) -> Json:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.title[0].upper() + rule.title[1:]},
        "fullDescription": {"text": f"{rule.what} {rule.why}"},
        "help": {"text": rule.remedy, "markdown": rule_markdown(rule)},
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(result: CheckResult, finding: Finding, index: int) -> Json:
    return {
        "ruleId": finding.rule.code,
        "ruleIndex": index,
        "level": finding.severity,
        "message": _message(full_message(result, finding)),
        "locations": [_location(finding.span, result.repository)],
        "relatedLocations": [
            _location(each.span, result.repository) | {"id": number, "message": _message([each.text])}
            for number, each in enumerate(finding.related)
        ],
    }


def _message(lines: Iterable[str]) -> Json:
    """Brackets would start a link, and braces a placeholder."""
    return {"text": "\n".join(lines).translate(_ESCAPES)}


def _location(span: Span, repository: str | None) -> Json:
    region = {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }
    uri = quote(os.fsencode(relative(span.path, repository)))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
