"""The `text` and `concise` formats of findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from no_grad_lint.check.output.phrases import advice, class_names, describe_use, summary
from no_grad_lint.check.result import CheckResult
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import listing
from no_grad_lint.report.blocks import Block, Heading, Line, Prose
from no_grad_lint.report.phrases import place
from no_grad_lint.report.snippets import Snippets

STYLES = {"error": "bold red", "warning": "bold yellow"}


def render_check(result: CheckResult, *, concise: bool, show_exempt: bool) -> Iterator[Block]:
    yield from render_findings(result, concise=concise)
    if show_exempt:
        yield from _exempt_uses(result)
    yield from render_guidance(result)
    yield from render_summary(summary(result), failed=result.failed)


def render_summary(lines: Iterable[str], *, failed: bool) -> Iterator[Line]:
    verdict, *rest = lines
    yield [(verdict, "bold red" if failed else "bold")]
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
        yield [(f"{place(finding.span)}: ", "bold"), (label, STYLES[finding.severity]), f" {finding.message}{op}"]
        if not concise:
            yield from _details(finding, snippets)
            yield []
    if concise and result.findings:
        yield []


def _details(finding: Finding, snippets: Snippets) -> Iterator[Line]:
    inside = next((each for each in finding.related if finding.call and finding.call.contains(each.span)), None)
    yield from snippets.render(finding.span, inside.span if inside else None, STYLES[finding.severity])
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
    for use in result.exempt:
        yield [(f"{place(use.span)}: ", "bold"), (f"exempt [{use.exempted_by}]", "green"), f" {describe_use(use)}"]
    if result.exempt:
        yield []


def render_guidance(result: CheckResult) -> Iterator[Block]:
    for guidance in result.guidance:
        yield Heading(f"`{guidance.op_type}` needs a change or an approval")
        yield from map(Prose, advice(guidance, result.since))
        yield []
