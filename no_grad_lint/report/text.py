"""The `text` and `concise` formats of findings."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.check import CheckResult
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.report.phrases import advice, class_names, place, summary
from no_grad_lint.report.snippets import Snippets
from no_grad_lint.report.terminal import Line

STYLES = {"error": "bold red", "warning": "bold yellow"}


def render_check(result: CheckResult, *, concise: bool, show_exempt: bool) -> Iterator[Line]:
    yield from render_findings(result, concise=concise)
    if show_exempt:
        yield from _exempt_uses(result)
    yield from render_guidance(result)
    verdict, *rest = summary(result)
    yield [(verdict, "bold red" if result.failed else "bold")]
    yield from ([line] for line in rest)


def render_findings(result: CheckResult, *, concise: bool) -> Iterator[Line]:
    snippets = Snippets(result.files)
    for finding in result.findings:
        label = f"{finding.severity} {finding.rule.code} [{finding.rule.name}]"
        op = (
            f" (op {finding.op_type})"
            if concise and finding.op_type and f"`{finding.op_type}`" not in finding.message
            else ""
        )
        yield [
            (f"{place(finding.span)}: ", "bold"),
            (label, STYLES[finding.severity]),
            f" {finding.message}{op}",
        ]
        if not concise:
            yield from _details(finding, snippets)
            yield []
    if concise and result.findings:
        yield []


def _details(finding: Finding, snippets: Snippets) -> Iterator[Line]:
    inside = next(
        (each for each in finding.related if finding.call and finding.call.contains(each.span)), None
    )
    yield from snippets.render(finding.span, inside and inside.span, STYLES[finding.severity])
    if finding.classes:
        names = class_names(finding)
        yield _field("op", finding.op_type or "undetermined")
        yield _field("class" if len(names) == 1 else "classes", listing(names, most=4))
    for each in finding.related:
        if each is not inside:
            yield _field("note", f"{each.text}: {place(each.span)}")
    yield _field("help", finding.help, "bold cyan")


def _field(name: str, text: str, style: str = "bold") -> Line:
    return [(f"  {name}: ", style), text]


def _exempt_uses(result: CheckResult) -> Iterator[Line]:
    for uses in result.exempt:
        check = uses[0].check
        names = quoted({name for use in uses for name in use.check.named}) or (
            "nothing" if check.names_are_known else "unknown names"
        )
        classes = count(len({use.cls for use in uses}), "class", "classes")
        yield [
            (f"{place(check.span)}: ", "bold"),
            (f"exempt [{uses[0].exemption}]", "green"),
            f" {check.op_type or 'an undetermined op'} passes {names} in {classes}",
        ]
    if result.exempt:
        yield []


def render_guidance(result: CheckResult) -> Iterator[Line]:
    for guidance in result.guidance:
        yield [(f"`{guidance.op_type}` needs a change or an approval", "bold")]
        yield from ([f"  {step}"] for step in advice(guidance))
        yield []
