"""The `text` and `markdown` formats of a probe."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from no_grad_lint.check.output.phrases import whitelist_lines
from no_grad_lint.gradcheck.account import Account, Entry, Status
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.model.wording import count, listing
from no_grad_lint.probe.faults import Fault, group_faults
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import (
    describe_approval,
    describe_cause,
    describe_subject,
    describe_verdict,
    distinct_attempts,
    node_id,
    regression_test,
    repeat_command,
    script_of,
)
from no_grad_lint.probe.output.issues import IssuePaths
from no_grad_lint.probe.output.notes import note_sections
from no_grad_lint.probe.output.tables import input_table, trial_table
from no_grad_lint.probe.results import ProbeResult, Run
from no_grad_lint.probe.runner.messages import CPU
from no_grad_lint.probe.targets import ApiTarget
from no_grad_lint.report.blocks import Block, Code, Heading, Prose
from no_grad_lint.source.files import relative

_MAX_OPS_LEFT_OUT = 10_000  # in effect, all of them
_MAX_OPS_IN_SUMMARY = 50


def render_probe(
    result: ProbeResult, known: Known, account: Account, issue_paths: Mapping[Fault, IssuePaths]
) -> Iterator[Block]:
    """Yield the whole report of `probe`: a table, each new fault in full, the rest in brief, and a summary."""
    if result.notes:
        yield from ([note] for note in result.notes)
        if not account.entries:
            return
        yield []
    probed_ops = [probed for probed in result.probed if probed.classes_tried]
    if probed_ops:
        if result.device is None:
            yield input_table(probed_ops)
        else:
            yield trial_table(probed_ops, result.shown_trials, by_dtype=result.device != CPU, of_api=result.is_of_api)
        yield []

    faults = group_faults(result.runs)
    for fault in faults:
        if not fault.is_known(known):
            yield from _render_fault(result, fault.shown_runs(known), issue_paths.get(fault))
    known_runs = [fault.runs[0] for fault in faults if fault.is_known(known)]
    yield from _render_section("Known failures", (f"{describe_subject(it)}: {it.outcome.cause}" for it in known_runs))
    for section in note_sections(result, known, account):
        yield from _render_section(section.title, (f"{note.subject}: {note.text}" for note in section.notes))
    yield from _render_left_out(result)

    yield [(f"{headline(result, account)}.", "bold" if account.passes else "bold red")]
    if failed := account.having(Status.FAILED):
        yield [(f"Failed: {_list_subjects(failed)}.", "bold red")]
    if account.missing:
        yield [(f"Asked for, but not verified: {_list_subjects(account.missing)}.", "bold red")]
    for line in (*count_fixed(result, known), *count_lines(result), *whitelist_lines(result.whitelists)):
        yield [line]


def _render_section(title: str, items: Iterable[str]) -> Iterator[Block]:
    """Yield a heading and its items, or nothing if there are no items."""
    if lines := list(items):
        yield Heading(title)
        yield from map(Prose, lines)
        yield []


def _render_fault(result: ProbeResult, runs: list[Run], paths: IssuePaths | None) -> Iterator[Block]:
    """Yield the section on a fault's new failures, with the first as the example."""
    run = runs[0]
    title = [describe_verdict(run.outcome.verdict), describe_subject(run), describe_cause(run)]
    yield Heading(": ".join(filter(None, title)))
    yield Prose(describe_runs(runs))
    if run.outcome.detail != run.outcome.cause:
        yield Prose(f"Cause: {run.outcome.detail}")
    yield Prose("To repeat it:")
    yield Code(repeat_command(result, run), "shell")
    test = regression_test(result, run) if run.change else None
    if test:
        yield Prose("A regression test, to follow the file's other classes:")
        yield Code(test)
        yield Prose(describe_approval(run))
    if paths:
        issue = f"The text for an issue is {verbatim(paths.issue)}"
        if paths.script:
            yield Prose(f"{issue}; the script is {verbatim(paths.script)}.")
        else:
            yield Prose(f"{issue}; there is no script, as {script_of(result, runs)}.")
    yield []


def describe_runs(runs: list[Run]) -> str:
    """Say what some runs tried, and in which classes."""
    classes = verbatim(node_id(runs[0]))
    if other_classes := len(set(map(node_id, runs))) - 1:
        classes += f" and {count(other_classes, 'other class', 'other classes')}"
    return f"With {listing(distinct_attempts(runs), most=4)}, in {classes}."


def _render_left_out(result: ProbeResult) -> Iterator[Block]:
    """Yield each reason for which ops were not probed, the rarest first, with the lines that would check them."""
    by_reason: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for omission in result.left_out:
        by_reason[omission.reason][omission.op_type or relative(omission.path)] = omission.assertion
    if not by_reason:
        return
    yield Heading("Left out")
    for reason, assertions in sorted(by_reason.items(), key=lambda item: len(item[1])):
        yield Prose(f"{listing(map(verbatim, sorted(assertions)), most=_MAX_OPS_LEFT_OUT)}: {reason}")
        if any(assertions.values()):
            yield Code("\n".join(assertions[name] for name in sorted(assertions)))
    yield []


def _count_subjects(result: ProbeResult, number: int) -> str:
    if any(isinstance(probed.target, ApiTarget) and probed.target.is_of_class for probed in result.probed):
        return count(number, "class or method", "functions, classes and methods")
    return count(number, "function" if result.is_of_api else "op")


def headline(result: ProbeResult, account: Account) -> str:
    """Count how the ops ended, and say so if the report is partial."""
    files = len({problem.span.path for problem in result.problems})
    subjects = _count_subjects(result, len(account.entries) - files)
    if files:
        subjects += f" and {count(files, 'unusable file')}"
    line = f"{subjects}: {account.tally()}"
    return f"Partial report, as {result.partial}. {line}" if result.partial else line


def _list_subjects(entries: Iterable[Entry]) -> str:
    return listing((verbatim(entry.subject) for entry in entries), most=_MAX_OPS_IN_SUMMARY)


def count_fixed(result: ProbeResult, known: Known) -> Iterator[str]:
    """Yield the line that counts the known faults which are gone, if there are any."""
    if fixed := known.count_fixed_faults(result.runs):
        yield f"{count(fixed, 'known fault is', 'known faults are')} fixed."


def count_lines(result: ProbeResult) -> Iterator[str]:
    """Yield the lines that count the classes tried and the runs of each verdict."""
    classes_tried = sum(probed.classes_tried for probed in result.probed)
    class_total = sum(probed.target.class_count for probed in result.probed)
    ops_left_out = {omission.op_type or omission.path for omission in result.left_out}
    if result.is_of_api:
        yield f"Tried {classes_tried:,} of {_count_subjects(result, class_total)}."
    else:
        left_out = count(len(ops_left_out), "op")
        yield f"Tried {classes_tried:,} of {count(class_total, 'class', 'classes')}; {left_out} left out."
    tried = sum(probed.varied.tried for probed in result.probed)
    refused = sum(probed.varied.refused for probed in result.probed)
    if tried or refused or result.forward_crashes:
        crashes = len(result.forward_crashes)
        yield f"Tried {count(tried, 'variant')}; the forward refused {refused:,} more, and crashed in {crashes:,}."
    if result.runs:
        runs = count(len(result.runs), "run")
        if result.paddle_version:
            runs += f" on Paddle {result.paddle_version}"
        if result.device not in (None, CPU):
            runs += f" and {verbatim(result.device)}"
        verdict_counts = Counter(describe_verdict(run.outcome.verdict) for run in result.runs)
        verdicts = ", ".join(f"{number:,} {verdict}" for verdict, number in verdict_counts.most_common())
        yield f"{runs}: {verdicts}."
