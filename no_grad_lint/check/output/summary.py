"""The summary of a check: its verdict, and how much it looked at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from no_grad_lint.check.output.phrases import severity_counts, totals, whitelist_lines
from no_grad_lint.check.result import CheckResult, Comparison
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import TEMPORARY_LIST
from no_grad_lint.project.owners import Approvers
from no_grad_lint.source.files import relative


def summary_lines(result: CheckResult) -> Iterator[str]:
    """Yield the lines of the summary. The first has the verdict."""
    yield from refusal_lines(result)
    if result.files_seen and result.files_without_rules == result.files_seen:
        yield "Nothing is checked: `select` and `ignore` leave no rule."
    elif result.since:
        yield from _comparison_lines(result, result.since)
    elif result.files_seen or result.findings:
        yield from _total_lines(result)
    else:
        yield "Nothing to check: no Python files found."
    yield from pending_approval_lines(result)
    yield from result.notes
    if result.files_excluded:
        yield f"{count(result.files_excluded, 'file')} excluded."
    yield from _skipped_lines(result)
    yield from whitelist_lines(result.whitelists)


def refusal_lines(result: CheckResult) -> Iterator[str]:
    """Yield a line that names the ops that the change puts on a closed list, if there are any."""
    if not result.since:
        return
    refused_ops = {entry.op_type for entry in result.since.entries if entry.is_refused}
    if refused_ops:
        yield f"{quoted(refused_ops)} cannot go on {TEMPORARY_LIST}, which `close-need-to-fix` has closed."


def pending_approval_lines(result: CheckResult) -> Iterator[str]:
    """Yield lines that say which of the change's whitelist entries will need approval, and whose."""
    if not result.since:
        return
    ops_by_request: defaultdict[tuple[str, Approvers], list[str]] = defaultdict(list)
    for entry in result.since.entries:
        if not entry.is_refused:
            ops_by_request[entry.list_name, entry.approvers].append(entry.op_type)
    for (list_name, approvers), ops in ops_by_request.items():
        entries = f"{quoted(ops)} on {list_name}"
        yield f"Putting {entries} will need approval. Who approves: {approvers.describe()}."


def _total_lines(result: CheckResult) -> Iterator[str]:
    """Yield the verdict and the counts of a run that compares with no revision."""
    yield f"{totals(result)} in {count(result.files_seen, 'file')}."
    exempt = f"{len(result.exempt)} exempt"
    if result.exempt:
        by_reason = ", ".join(f"{number} by {reason}" for reason, number in sorted(result.exemptions.items()))
        exempt += f" ({by_reason})"
    checks_pass = count(result.checks_with_set, "check passes", "checks pass")
    yield f"{checks_pass} a no_grad_set: {exempt}, {result.unresolved} unresolved."
    if result.files_without_rules:
        yield f"Nothing is checked in {count(result.files_without_rules, 'file')}, for which no rule is selected."


def _comparison_lines(result: CheckResult, since: Comparison) -> Iterator[str]:
    """Yield the verdict and the counts of a run that compares with a revision."""
    revision = verbatim(since.revision)
    if since.merge_base.startswith(revision):  # it is a hash
        revision = revision[:10]
    new_findings = listing(severity_counts(result, prefix="new "))
    if since.files_changed or new_findings or since.entries or since.fixed:
        verdict = f"{new_findings or 'No new findings'} since {revision}"
        if since.fixed:
            verdict += f", and {since.fixed:,} fixed"
        yield f"{verdict} ({count(since.files_changed, 'source file')} changed)."
    else:
        yield f"Nothing to compare: no source file has changed since {revision}."

    old_findings = count(since.old, "old finding")
    if since.old and since.counts_all:
        yield f"{old_findings} not shown."
    elif since.old:
        yield f"{old_findings} not shown, in the files that the change can affect."
    elif since.counts_all:
        yield "No old findings."


def _skipped_lines(result: CheckResult) -> Iterator[str]:
    """Yield a line for each reason for which paths were skipped."""
    paths_by_reason: defaultdict[str, list[str]] = defaultdict(list)
    for skip in result.skipped:
        paths_by_reason[skip.text].append(verbatim(relative(skip.span.path)))
    for reason, paths in paths_by_reason.items():
        yield f"Skipped as {reason}: {listing(paths, most=4)}."
