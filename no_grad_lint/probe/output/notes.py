"""What the text and the page say of all that is no fault, and was not left out."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from no_grad_lint.gradcheck.account import Account, Status
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.wording import count, listing
from no_grad_lint.probe.accounting import untried_rules
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import describe_attempt, describe_detail, describe_verdict, node_id
from no_grad_lint.probe.results import ForwardCrash, ProbeResult, Run
from no_grad_lint.report.phrases import place


class Note(NamedTuple):
    name: str  # of an op or a file
    subject: str  # the same, for a sentence
    text: str
    about: Sequence[Run | ForwardCrash] = ()


class NoteSection(NamedTuple):
    title: str
    notes: list[Note]


def note_sections(result: ProbeResult, known: Known, account: Account) -> list[NoteSection]:
    failing_ops = {run.target.op_type for run in result.runs if run.failure and not known.covers(run)}
    regressions = [entry for entry in account.having(Status.FAILED) if entry.subject not in failing_ops]
    sections: dict[str, Iterable[Note]] = {
        "Fixed": _fixed(known.fixed(result.runs)),
        "Tests that fail as written": (_failing_as_written(run, known) for run in result.runs if run.written_failure),
        "No longer verified": (_on_op(entry.subject, entry.reason) for entry in regressions),
        "Changed kernels of other devices": (
            _on_op(op_type, f"it needs {code_span(f'--jacobian --device {device}')}")
            for op_type, device in result.other_devices
        ),
        "Composite rules that were not tried": (
            _on_op(op_type, f"in {mode} mode, {reason}") for (op_type, mode), reason in untried_rules(result).items()
        ),
        "Variants that crash in the forward": _forward_crashes(result),
        "Inputs that get no gradient": (
            _on_op(probed.target.op_type, listing(map(code_span, probed.constants)))
            for probed in result.probed
            if probed.constants
        ),
        "Not findings": _non_findings(result),
        "Files that could not be analyzed or imported": (
            Note(os.path.basename(problem.span.path), verbatim(place(problem.span)), f"not probed: {problem.text}")
            for problem in result.problems
        ),
    }
    filled = (NoteSection(title, list(notes)) for title, notes in sections.items())
    return [section for section in filled if section.notes]


def _on_op(op_type: str, text: str, about: Sequence[Run | ForwardCrash] = ()) -> Note:
    return Note(op_type, code_span(op_type), text, about)


def _fixed(runs: Iterable[Run]) -> Iterator[Note]:
    """Yield a note for each op, with the attempts that failed in an earlier report and pass in this one."""
    by_op: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_op[run.target.op_type].append(run)
    for op_type, own in by_op.items():
        yield _on_op(op_type, "; ".join(dict.fromkeys(verbatim(describe_attempt(run)) for run in own)), own)


def _failing_as_written(run: Run, known: Known) -> Note:
    outcome = run.outcome
    text = outcome.detail
    if outcome.kernel and outcome.kernel not in outcome.detail:
        text += f" (in {outcome.kernel})"
    subject = f"{code_span(run.target.op_type)} ({verbatim(node_id(run))})"
    return Note(run.target.op_type, subject, f"{text} (known)" if known.covers(run) else text, [run])


def _forward_crashes(result: ProbeResult) -> Iterator[Note]:
    """Yield a note for each op. These are no faults of its gradient, so they fail nothing."""
    by_op: defaultdict[str, list[ForwardCrash]] = defaultdict(list)
    for crash in result.forward_crashes:
        by_op[crash.target.op_type].append(crash)
    for op_type, crashes in by_op.items():
        variants = dict.fromkeys(code_span(crash.variant) for crash in crashes)
        yield _on_op(op_type, listing(variants, most=4), crashes)


def _non_findings(result: ProbeResult) -> Iterator[Note]:
    """Yield a note for each op and each reason for which its runs neither failed nor plainly passed.

    An op that was not probed at all has its reason under "Left out" instead.
    """
    similar_runs: defaultdict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for run in result.runs:
        if _deserves_note(run) and run.target.op_type in result.ops:
            reason = re.split(r", at |\d", run.outcome.detail)[0]  # places and numbers differ from run to run
            similar_runs[run.target.op_type, run.outcome.verdict, reason].append(run)
    for (op_type, verdict, _), runs in similar_runs.items():
        which_runs = f"{verbatim(node_id(runs[0]))}, {verbatim(describe_attempt(runs[0]))}"
        if len(runs) > 1:
            which_runs += f", and {count(len(runs) - 1, 'more run')}"
        text = f"{describe_verdict(verdict)}: {describe_detail(runs[0].outcome)}"
        yield Note(op_type, f"{code_span(op_type)} ({which_runs})", text, runs)


def _deserves_note(run: Run) -> bool:
    """Tell whether a run belongs under "Not findings": it has a detail to report, but did not fail.

    Unsupported runs and skipped trials are too common to list, and failures as written have their own section.
    Variants are made to hit kinks and edges.
    """
    outcome = run.outcome
    if not outcome.detail or run.failure or run.variant:
        return False
    is_skipped_trial = run.trial is not None and outcome.verdict == "skipped"
    return outcome.verdict != "unsupported" and not is_skipped_trial
