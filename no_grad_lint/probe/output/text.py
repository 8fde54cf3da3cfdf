"""The `text` and `markdown` formats of a probe."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from no_grad_lint.check.output.phrases import whitelist_lines
from no_grad_lint.gradcheck.account import Account, Entry, Status
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.wording import count, listing
from no_grad_lint.probe.accounting import untried_rules
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import (
    describe_approval,
    describe_attempt,
    describe_verdict,
    distinct_attempts,
    node_id,
    regression_test,
    repeat_command,
)
from no_grad_lint.probe.output.issues import IssuePaths
from no_grad_lint.probe.output.tables import input_table, trial_table
from no_grad_lint.probe.results import Fault, ProbeResult, Run
from no_grad_lint.probe.runner.messages import CPU
from no_grad_lint.probe.targets import ApiTarget
from no_grad_lint.report.blocks import Block, Code, Heading, Prose
from no_grad_lint.report.phrases import place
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

    new_faults = [fault for fault in result.faults if not all(map(known.covers, fault.runs))]
    for fault in new_faults:
        yield from _render_fault(result, fault, known, issue_paths.get(fault))

    known_faults = [fault for fault in result.faults if fault not in new_faults]
    yield from _render_section("Known failures", map(_describe_fault, known_faults))
    yield from render_remarks(result, known, account)

    yield [(f"{headline(result, account)}.", "bold" if account.passes else "bold red")]
    if failed := account.having(Status.FAILED):
        yield [(f"Failed: {_list_subjects(failed)}.", "bold red")]
    if account.missing:
        yield [(f"Asked for, but not verified: {_list_subjects(account.missing)}.", "bold red")]
    for line in (*count_lines(result), *whitelist_lines(result.whitelists)):
        yield [line]


def render_remarks(result: ProbeResult, known: Known, account: Account) -> Iterator[Block]:
    """Yield the sections on all that is no fault."""
    failing_baselines = (_describe_failing_baseline(run, known) for run in result.runs if run.written_failure)
    problems = (f"{verbatim(place(problem.span))}: not probed: {problem.text}" for problem in result.problems)
    failing_ops = {run.target.op_type for run in result.runs if run.failure and not known.covers(run)}
    regressions = [entry for entry in account.having(Status.FAILED) if entry.subject not in failing_ops]
    other_devices = (
        f"{code_span(op_type)} needs {code_span(f'--jacobian --device {device}')}"
        for op_type, device in result.other_devices
    )
    yield from _render_section("Fixed", _describe_fixed(known.fixed(result.runs)))
    yield from _render_section("Tests that fail as written", failing_baselines)
    yield from _render_section("No longer verified", (f"{code_span(it.subject)}: {it.reason}" for it in regressions))
    yield from _render_section("Changed kernels of other devices", other_devices)
    yield from _render_section("Composite rules that were not tried", _describe_untried_rules(result))
    yield from _render_section("Variants that crash in the forward", _describe_forward_crashes(result))
    yield from _render_section("Inputs that get no gradient", _describe_constants(result))
    yield from _render_section("Not findings", _describe_non_findings(result))
    yield from _render_left_out(result)
    yield from _render_section("Files that could not be analyzed or imported", problems)


def _render_section(title: str, items: Iterable[str]) -> Iterator[Block]:
    """Yield a heading and its items, or nothing if there are no items."""
    if lines := list(items):
        yield Heading(title)
        yield from map(Prose, lines)
        yield []


def _render_fault(result: ProbeResult, fault: Fault, known: Known, paths: IssuePaths | None) -> Iterator[Block]:
    """Yield the section on a new fault, with the first of its new failures as the example."""
    new_runs = [run for run in fault.runs if not known.covers(run)]
    run = new_runs[0]
    verdict = describe_verdict(run.outcome.verdict)
    repeats_verdict = fault.cause.removeprefix("a ") == verdict
    yield Heading(f"{verdict}: {code_span(fault.op_type) if repeats_verdict else _describe_fault(fault)}")
    yield Prose(describe_runs(new_runs))
    if run.outcome.detail != fault.cause:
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
            yield Prose(f"{issue}; there is no script, as {result.scripts[fault]}.")
    yield []


def describe_runs(runs: list[Run]) -> str:
    """Say what some runs tried, and in which classes."""
    classes = verbatim(node_id(runs[0]))
    if other_classes := len(set(map(node_id, runs))) - 1:
        classes += f" and {count(other_classes, 'other class', 'other classes')}"
    return f"With {listing(distinct_attempts(runs), most=4)}, in {classes}."


def _describe_fault(fault: Fault) -> str:
    return f"{code_span(fault.op_type)}: {fault.cause}"


def _describe_fixed(runs: Iterable[Run]) -> Iterator[str]:
    """Yield a line for each op, with the attempts that failed in an earlier report and pass in this one."""
    attempts_by_op: defaultdict[str, list[str]] = defaultdict(list)
    for run in runs:
        attempts_by_op[run.target.op_type].append(verbatim(describe_attempt(run)))
    for op_type, attempts in attempts_by_op.items():
        yield f"{code_span(op_type)}: {'; '.join(dict.fromkeys(attempts))}"


def _describe_failing_baseline(run: Run, known: Known) -> str:
    """Say how a test fails as written, and in which kernel."""
    outcome = run.outcome
    line = f"{code_span(run.target.op_type)} ({verbatim(node_id(run))}): {outcome.detail}"
    if outcome.kernel and outcome.kernel not in outcome.detail:
        line += f" (in {outcome.kernel})"
    return f"{line} (known)" if known.covers(run) else line


def _describe_forward_crashes(result: ProbeResult) -> Iterator[str]:
    """Yield a line for each op. These are no faults of its gradient, so they fail nothing."""
    variants_by_op: defaultdict[str, list[str]] = defaultdict(list)
    for crash in result.forward_crashes:
        variants_by_op[crash.target.op_type].append(code_span(str(crash.sample.variant)))
    for op_type, variants in variants_by_op.items():
        yield f"{code_span(op_type)}: {listing(dict.fromkeys(variants), most=4)}"


def _describe_untried_rules(result: ProbeResult) -> Iterator[str]:
    for (op_type, mode), reason in untried_rules(result).items():
        yield f"{code_span(op_type)}, in {mode} mode: {reason}"


def _describe_constants(result: ProbeResult) -> Iterator[str]:
    for probed in result.probed:
        if probed.constants:
            yield f"{code_span(probed.target.op_type)}: {listing(map(code_span, probed.constants))}"


def _describe_non_findings(result: ProbeResult) -> Iterator[str]:
    """Yield a line for each op and each reason for which its runs neither failed nor plainly passed.

    An op that was not probed at all has its reason under "Left out" instead.
    """
    similar_runs: defaultdict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for run in result.runs:
        if _deserves_remark(run) and run.target.op_type in result.ops:
            reason = re.split(r", at |\d", run.outcome.detail)[0]  # places and numbers differ from run to run
            similar_runs[run.target.op_type, run.outcome.verdict, reason].append(run)
    for run, *other_runs in similar_runs.values():
        which_runs = f"{verbatim(node_id(run))}, {verbatim(describe_attempt(run))}"
        if other_runs:
            which_runs += f", and {count(len(other_runs), 'more run')}"
        verdict = describe_verdict(run.outcome.verdict)
        yield f"{code_span(run.target.op_type)} ({which_runs}): {verdict}: {run.outcome.detail}"


def _deserves_remark(run: Run) -> bool:
    """Tell whether a run belongs under "Not findings": it has a detail to report, but did not fail.

    Unsupported runs and skipped trials are too common to list, and failures as written have their own section.
    Variants are made to hit kinks and edges.
    """
    outcome = run.outcome
    if not outcome.detail or run.failure or run.variant:
        return False
    is_skipped_trial = run.trial is not None and outcome.verdict == "skipped"
    return outcome.verdict != "unsupported" and not is_skipped_trial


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
