"""Sentences about a check's result that several formats share."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

from no_grad_lint.check.guidance import Guidance
from no_grad_lint.check.result import CheckResult, Comparison, ExemptUse
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.whitelists import FILE_NAME, Entry, Whitelist
from no_grad_lint.report.phrases import command
from no_grad_lint.rules import not_none
from no_grad_lint.source.files import relative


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
    yield from refusals(result)
    if result.files_seen and result.files_without_rules == result.files_seen:
        yield "Nothing is checked: `select` and `ignore` leave no rule."
    elif result.since:
        yield from _comparison(result, result.since)
    elif result.files_seen or result.findings:
        yield f"{totals(result)} in {count(result.files_seen, 'file')}."
        by_kind = ", ".join(f"{number} by {kind}" for kind, number in sorted(result.exemptions.items()))
        exempt = f"{len(result.exempt)} exempt" + (f" ({by_kind})" if by_kind else "")
        passing = count(result.checks_with_set, "check passes", "checks pass")
        yield f"{passing} a no_grad_set: {exempt}, {result.unresolved} unresolved."
        if result.files_without_rules:
            yield f"Nothing is checked in {count(result.files_without_rules, 'file')}, for which no rule is selected."
    else:
        yield "Nothing to check: no Python files found."
    yield from approvals_ahead(result)
    yield from result.notes
    if result.files_excluded:
        yield f"{count(result.files_excluded, 'file')} excluded."
    for why in dict.fromkeys(each.text for each in result.skipped):
        paths = [relative(each.span.path) for each in result.skipped if each.text == why]
        yield f"Skipped as {why}: {listing(paths, most=4)}."
    yield from whitelist_lines(result.whitelists)


def _comparison(result: CheckResult, since: Comparison) -> Iterator[str]:
    revision = since.revision[:10] if since.merge_base.startswith(since.revision) else since.revision
    parts = [count(number, f"new {kind}") for kind in ("error", "warning") if (number := result.count(kind))]
    if since.files_changed or parts or since.entries or since.fixed:
        fixed = f", and {since.fixed:,} fixed" if since.fixed else ""
        changed = count(since.files_changed, "Python file")
        yield f"{listing(parts) or 'No new findings'} since {revision}{fixed} ({changed} changed)."
    else:
        yield f"Nothing to compare: no Python file has changed since {revision}."
    if since.counts_all:
        yield f"{count(since.old, 'old finding')} not shown." if since.old else "No old findings."
    elif since.old:
        yield f"{count(since.old, 'old finding')} not shown, in the files that the change can affect."


def refusals(result: CheckResult) -> Iterator[str]:
    if result.since and (ops := {each.op_type for each in result.since.entries if each.is_refused}):
        yield f"{quoted(ops)} cannot go on {TEMPORARY_LIST}, which `close-need-to-fix` has closed."


def approvals_ahead(result: CheckResult) -> Iterator[str]:
    groups: defaultdict[tuple[str, Approvers], list[str]] = defaultdict(list)
    for each in result.since.entries if result.since else ():
        if not each.is_refused:
            groups[each.list_name, each.approvers].append(each.op_type)
    for (list_name, approvers), ops in groups.items():
        yield f"Putting {quoted(ops)} on {list_name} will need approval. Who approves: {approvers.describe()}."


def whitelist_lines(whitelists: Iterable[Whitelist]) -> Iterator[str]:
    for whitelist in whitelists:
        yield f"Whitelist: {whitelist.shown_path} (version {whitelist.version})"
        yield from (f"Warning: {_missing_comma(whitelist, each)}." for each in whitelist.entries if each.parts)


def _missing_comma(whitelist: Whitelist, entry: Entry) -> str:
    parts = listing(f"`{part}`" for part in entry.parts)
    return f"a missing comma joins {parts} into one entry, at {whitelist.shown_path}:{entry.line}"


def advice(guidance: Guidance, since: Comparison | None = None) -> Iterator[str]:
    """The steps for one op: the remedy that needs no approval first, and the next command last."""
    whitelist, evidence = guidance.whitelist, guidance.evidence
    if joined := whitelist.joined_entries.get(guidance.op_type):
        yield f"It was meant to be listed, but {_missing_comma(whitelist, joined)}. Add the comma."
    else:
        unchecked = [name for name, fate in evidence.excluded.items() if not fate.is_harmless]
        inputs = f"{quoted(unchecked)} too" if unchecked else "every input"
        yield f"Either pass no_grad_set=None and check {inputs}; that needs no approval."
        yield "Or test frozen inputs with `no_grad_lint.gradcheck.assert_gradients`; that needs none either."
        yield _how_to_list(guidance)
    yield f"Who approves: {guidance.approvers.describe()}."
    verdict = ", so this is a good candidate for approval" if evidence.is_harmless else ""
    yield f"For the request: {evidence.describe()}{verdict}."
    yield f"Then run: `{_next_command(guidance, since)}`"


def _how_to_list(guidance: Guidance) -> str:
    whitelist = guidance.whitelist
    first, list_name = "", guidance.list_name
    if list_name is None:
        step = guidance.evidence.remedy or "make each set name inputs that another test checks"
        first, list_name = f", as {TEMPORARY_LIST} is closed, first {step}; then", whitelist.spelling(PERMANENT_LIST)
    if whitelist.is_bundled:
        return (
            f"Or{first} start the project's own whitelist, since the bundled one is in use: copy {whitelist.path} to "
            f"white_list/{FILE_NAME}, and add this line to {list_name}: `{guidance.line}`"
        )
    return f"Or{first} add this line to {list_name} in {whitelist.shown_path}: `{guidance.line}`"


def _next_command(guidance: Guidance, since: Comparison | None) -> str:
    flags = ["--since", since.revision] if since else []
    flags += ["--whitelist", guidance.whitelist.shown_path] if guidance.whitelist_is_named else []
    tests = guidance.tests if len(guidance.tests) <= 3 else [os.path.commonpath(guidance.tests)]
    return command("check", *flags, paths=tests)


def full_message(result: CheckResult, finding: Finding) -> Iterator[str]:
    """For formats in which a finding is read by itself, so its guidance has to come with it."""
    yield finding.message
    if finding.classes:
        yield f"op: {finding.op_type or 'undetermined'}; classes: {listing(class_names(finding), most=4)}"
    yield f"help: {finding.help}"
    for guidance in result.guidance_by_op.get(finding.op_type, ()) if finding.rule is not_none.RULE else ():
        yield from advice(guidance, result.since)
