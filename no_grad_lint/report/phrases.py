"""Sentences about a check's result that several formats share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from no_grad_lint.check import CheckResult, ExemptUse
from no_grad_lint.model.facts import Span
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.project.whitelists import FILE_NAME, Whitelist
from no_grad_lint.rules import not_none
from no_grad_lint.rules.guidance import Guidance
from no_grad_lint.source.files import relative

DODGES = {
    "emptied-test": "a gradient test that does nothing",
    "skip_check_grad_ci": "`skip_check_grad_ci`",
    "no_need_check_grad": "`no_need_check_grad = True`",
    "only_check_prim": "`only_check_prim=True`",
}


def place(span: Span) -> str:
    return f"{relative(span.path)}:{span.line}:{span.column}"


def class_names(finding: Finding) -> list[str]:
    return list(dict.fromkeys(each.text for each in finding.classes))


def describe_use(use: ExemptUse) -> str:
    names = "names that cannot be determined" if use.names is None else quoted(use.names) or "an empty set"
    op = f"`{use.op_type}`" if use.op_type else "an undetermined op"
    return f"{op} passes {names} in {count(len(use.classes), 'class', 'classes')}"


def totals(result: CheckResult) -> str:
    parts = [count(number, severity) for severity in ("error", "warning") if (number := result.count(severity))]
    return listing(parts) or "No findings"


def summary(result: CheckResult) -> Iterator[str]:
    """The first line has the verdict."""
    if result.files_seen or result.findings:
        yield f"{totals(result)} in {count(result.files_seen, 'file')}."
        by_kind = ", ".join(f"{number} by {kind}" for kind, number in sorted(result.exemptions.items()))
        exempt = f"{len(result.exempt)} exempt" + (f" ({by_kind})" if by_kind else "")
        passing = count(result.checks_with_set, "check passes", "checks pass")
        yield f"{passing} a no_grad_set: {exempt}, {result.unresolved} unresolved."
    else:
        yield "Nothing to check: no Python files found."
    if result.files_excluded:
        yield f"{count(result.files_excluded, 'file')} excluded."
    for why in dict.fromkeys(each.text for each in result.skipped):
        paths = [relative(each.span.path) for each in result.skipped if each.text == why]
        yield f"Skipped as {why}: {listing(paths, most=4)}."
    yield from whitelist_lines(result.whitelists)


def whitelist_lines(whitelists: Iterable[Whitelist]) -> Iterator[str]:
    return (f"Whitelist: {each.shown_path} (version {each.version})" for each in whitelists)


def advice(guidance: Guidance) -> Iterator[str]:
    """The steps for one op, the remedy that needs no approval first."""
    whitelist = guidance.whitelist
    unchecked = [name for name, fate in guidance.excluded.items() if not fate.is_harmless]
    inputs = f"{quoted(unchecked)} too" if unchecked else "every input"
    yield f"Either pass no_grad_set=None and check {inputs}; that needs no approval."
    if whitelist.is_bundled:
        yield (
            f"Or start the project's own whitelist, since the bundled one is in use: copy {whitelist.path} to "
            f"white_list/{FILE_NAME}, and add this line to {guidance.list_name}: `{guidance.line}`"
        )
    else:
        yield f"Or add this line to {guidance.list_name} in {whitelist.shown_path}: `{guidance.line}`"
    yield f"Who approves: {guidance.approvers.describe()}."
    verdict = ", so this is a good candidate for approval" if guidance.is_good_candidate else ""
    yield f"For the request: {guidance.finding}{verdict}."


def full_message(result: CheckResult, finding: Finding) -> Iterator[str]:
    """For formats in which a finding is read by itself, so its guidance has to come with it."""
    yield finding.message
    if finding.classes:
        yield f"op: {finding.op_type or 'undetermined'}; classes: {listing(class_names(finding), most=4)}"
    yield f"help: {finding.help}"
    if finding.rule is not_none.RULE:
        for guidance in result.guidance:
            if guidance.op_type == finding.op_type:
                yield from advice(guidance)
