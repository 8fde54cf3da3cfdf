"""Builds the page of `probe --format html`."""

from __future__ import annotations

from typing import NamedTuple

from no_grad_lint.gradcheck.account import Account
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.output.failures import describe_approval, describe_verdict, regression_test, repeat_command
from no_grad_lint.probe.output.grid import verdict_grid
from no_grad_lint.probe.output.text import count_lines, describe_runs, headline, render_remarks
from no_grad_lint.probe.results import Fault, ProbeResult, Script
from no_grad_lint.report.html import render_page, sections_of


class _FaultCard(NamedTuple):
    """What the page shows of one fault."""

    id: str
    fault: Fault
    verdict: str
    where: str
    detail: str
    command: str
    script: str  # empty if there is none, and `why_no_script` then says why
    why_no_script: str
    regression_test: str  # empty unless the project's harness found the fault
    approval: str


def probe_page(result: ProbeResult, known: Known, account: Account) -> str:
    new_faults = [fault for fault in result.faults if not all(map(known.covers, fault.runs))]
    known_faults = [fault for fault in result.faults if fault not in new_faults]
    ids = {fault: f"fault-{number}" for number, fault in enumerate(new_faults + known_faults, 1)}
    return render_page(
        "probe/output/page.html",
        verdict=headline(result, account) if account.entries else "",
        lines=[*result.notes, *count_lines(result)] if result.probed else result.notes,
        grid=verdict_grid(result, known, ids),
        new_faults=[_card(result, fault, known, ids[fault]) for fault in new_faults],
        known_faults=[_card(result, fault, known, ids[fault]) for fault in known_faults],
        remarks=sections_of(render_remarks(result, known, account)),
    )


def _card(result: ProbeResult, fault: Fault, known: Known, fault_id: str) -> _FaultCard:
    """Return a fault's card, with the first of its new failures, if it has any, as the example."""
    runs = [run for run in fault.runs if not known.covers(run)] or fault.runs
    run = runs[0]
    script = result.scripts[fault]
    return _FaultCard(
        id=fault_id,
        fault=fault,
        verdict=describe_verdict(run.outcome.verdict),
        where=describe_runs(runs),
        detail=run.outcome.detail,
        command=repeat_command(result, run),
        script=script.text.rstrip() if isinstance(script, Script) else "",
        why_no_script="" if isinstance(script, Script) else script,
        regression_test=(regression_test(result, run) or "") if run.change else "",
        approval=describe_approval(run),
    )
