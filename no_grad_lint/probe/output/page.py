"""Builds the page of `probe --format html`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from no_grad_lint.gradcheck.account import Account
from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.wording import count, listing
from no_grad_lint.probe.faults import Fault, group_faults
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import (
    describe_approval,
    describe_cause,
    describe_subject,
    describe_verdict,
    regression_test,
    repeat_command,
    script_of,
)
from no_grad_lint.probe.output.grid import CAUSE, VERDICT, cases_of_attempts, verdict_grid
from no_grad_lint.probe.output.notes import note_sections
from no_grad_lint.probe.output.text import count_fixed, count_lines, describe_runs, headline
from no_grad_lint.probe.results import ProbeResult, Run, Script
from no_grad_lint.report.html import render_page
from no_grad_lint.report.origin import origin_of
from no_grad_lint.report.page_parts import Case, Filter, Item, ItemList, page_id
from no_grad_lint.source.files import relative


class _FaultCard(NamedTuple):
    """What the page shows of one fault."""

    id: str
    other_ids: Sequence[str]
    run: Run  # the example
    cases: list[Case]
    verdict: str
    subject: str
    cause: str
    where: str
    kernel: str | None
    command: str
    script: Script | str  # or why there is none
    regression_test: str  # empty unless the project's harness found the fault
    approval: str


def probe_page(result: ProbeResult, known: Known, account: Account) -> str:
    faults = group_faults(result.runs)
    new_faults = [_card(result, fault, known) for fault in faults if not fault.is_known(known)]
    known_faults = [_card(result, fault, known) for fault in faults if fault.is_known(known)]
    grid = verdict_grid(result, known, faults)
    cases = [case for row in grid.rows for cell in row.cells.values() for case in cell.cases]
    filters = grid.filters("Trial or variant")
    for key, label in ((VERDICT, "Verdict"), (CAUSE, "Cause")):
        filters.append(Filter(key, label, sorted({case[key] for case in cases if key in case})))
    tests = [probed.target.path for probed in result.probed if not result.is_of_api]
    totals = [f"{headline(result, account)}."] if account.entries else []
    totals += [f"{count(len(new_faults), 'new fault')}, {len(known_faults):,} known.", *count_fixed(result, known)]
    return render_page(
        "probe/output/page.html",
        origin_of(tests[0] if tests else os.getcwd()),
        filters=filters,
        totals=" ".join(totals),
        is_of_api=result.is_of_api,
        comparison=_describe_comparison(known),
        lines=[*result.notes, *count_lines(result)] if result.probed else result.notes,
        grid=grid,
        new_faults=new_faults,
        known_faults=known_faults,
        others=list(_lists(result, known, account)),
    )


def _describe_comparison(known: Known) -> str:
    if not known.sources:
        return "No earlier report was given with `--known`, so every fault counts as new."
    reports = (
        code_span(path) + (f", of Paddle {verbatim(paddle)}" if paddle else "") for path, paddle in known.sources
    )
    return f"A fault is new if it is not in {listing(reports, 'or')}."


def _card(result: ProbeResult, fault: Fault, known: Known) -> _FaultCard:
    """Return a fault's card. Its example is a new failure if there is one, and the one that its script shows."""
    runs = fault.shown_runs(known)
    script = script_of(result, runs)
    run = script.run if isinstance(script, Script) else runs[0]
    return _FaultCard(
        id=fault.id,
        other_ids=fault.other_ids,
        run=run,
        cases=cases_of_attempts(fault.runs, known),
        verdict=describe_verdict(run.outcome.verdict),
        subject=describe_subject(run),
        cause=describe_cause(run),
        where=describe_runs(runs),
        kernel=fault.kernel,
        command=repeat_command(result, run),
        script=script,
        regression_test=(regression_test(result, run) or "") if run.change else "",
        approval=describe_approval(run),
    )


def _lists(result: ProbeResult, known: Known, account: Account) -> Iterator[ItemList]:
    for title, notes in note_sections(result, known, account):
        items = [Item((note.name,), [note.subject, note.text], cases_of_attempts(note.about, known)) for note in notes]
        yield ItemList(page_id(title.lower()), title, "", ["Of", "Note"], items)
    left_out = []
    for omission in dict.fromkeys(result.left_out):
        name = omission.op_type or relative(omission.path)
        where = code_span(omission.assertion) if omission.assertion else verbatim(relative(omission.path))
        left_out.append(Item((name,), [verbatim(name), omission.reason, where]))
    if left_out:
        headings = ["Op", "Why", "To check it in a test" if result.is_of_api else "In"]
        yield ItemList("left-out", "Left out", "Nothing of these was verified.", headings, left_out)
