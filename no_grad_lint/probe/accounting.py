"""Says how each op ended that a probe was asked to check. Its exit status and its headline come from this alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from no_grad_lint.gradcheck.account import Account, Entry, Status
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.results import ProbeResult, Run
from no_grad_lint.probe.trials import COMPOSITE_VARIANTS
from no_grad_lint.source.files import relative


def account_of(result: ProbeResult, known: Known) -> Account:
    """Return an entry for each op, and for each file whose ops could not even be reached."""
    # Tests that fail before any gradient, as in a broken environment, are something to probe.
    is_broken = any(run.outcome.verdict == "baseline-failed" for run in result.runs)
    entries = [*_op_entries(result, known), *_rule_entries(result), *_file_entries(result, known)]
    account = Account(entries, may_be_idle=result.scope.may_be_idle and not is_broken)
    return _accepting_left_out(account, known)


def _accepting_left_out(account: Account, known: Known) -> Account:
    """Accept the ops that the known report left out too, but only those that would keep the run from passing."""
    is_wrongly_idle = account.is_idle and not account.may_be_idle
    entries = []
    for entry in account.entries:
        is_in_the_way = entry.status is Status.UNVERIFIED and (entry.is_required or is_wrongly_idle)
        if is_in_the_way and known.has_left_unverified(entry.subject):
            entry = replace(entry, status=Status.ACCEPTED, is_required=False)
        entries.append(entry)
    return replace(account, entries=entries)


def _op_entries(result: ProbeResult, known: Known) -> Iterator[Entry]:
    runs: defaultdict[str, list[Run]] = defaultdict(list)
    for run in result.runs:
        runs[run.target.op_type].append(run)
    reasons: dict[str, str] = {}
    for omission in result.left_out:
        reasons.setdefault(omission.op_type or relative(omission.path), omission.reason)
    for op_type in sorted(runs.keys() | reasons.keys()):
        yield _op_entry(op_type, runs[op_type], reasons.get(op_type), result, known)
    for op_type, device in result.other_devices:
        yield Entry(
            f"{op_type} on {device}", Status.UNVERIFIED, f"its changed kernel needs `--jacobian --device {device}`"
        )


def _op_entry(op_type: str, runs: list[Run], left_out: str | None, result: ProbeResult, known: Known) -> Entry:
    """`left_out` says why nothing was tried, if that is so."""
    failures = [run for run in runs if run.failure]
    if new := [run for run in failures if not known.covers(run)]:
        return Entry(op_type, Status.FAILED, new[0].outcome.detail)
    if any(run.verified_something for run in runs):
        return Entry(op_type, Status.ACCEPTED if failures else Status.VERIFIED)
    if failures and any(run.is_probe for run in failures):
        return Entry(op_type, Status.ACCEPTED)

    reason = left_out or next((run.outcome.detail for run in runs if run.outcome.detail), "")
    is_finished = not any(probed.is_cut_short for probed in result.probed if probed.target.op_type == op_type)
    if is_finished and not result.scope.is_narrowed and known.has_verified(op_type, result.device, result.scope.trials):
        return Entry(op_type, Status.FAILED, f"it was verified in the known report, and now is not: {reason}")
    if failures:
        return Entry(op_type, Status.ACCEPTED, reason)
    return Entry(op_type, Status.UNVERIFIED, reason, is_required=op_type in result.scope.named)


def untried_rules(result: ProbeResult) -> dict[tuple[str, str], str]:
    """Return why each changed composite rule of an op that ran was not tried, by op and mode."""
    tried = {(run.target.op_type, run.variant) for run in result.runs if run.failure or run.verified_something}
    return {
        (op_type, mode): "no variant that switches it on was verified" if result.device else "it needs `--jacobian`"
        for op_type, mode in sorted(result.scope.composite)
        if op_type in result.ops and (op_type, COMPOSITE_VARIANTS[mode]) not in tried
    }


def _rule_entries(result: ProbeResult) -> Iterator[Entry]:
    for (op_type, mode), reason in untried_rules(result).items():
        yield Entry(f"the {mode} composite rule of {op_type}", Status.UNVERIFIED, reason, bool(result.device))


def _file_entries(result: ProbeResult, known: Known) -> Iterator[Entry]:
    for problem in {problem.span.path: problem for problem in result.problems}.values():
        status = Status.ACCEPTED if known.has_unusable_file(problem.span.path) else Status.UNVERIFIED
        yield Entry(relative(problem.span.path), status, problem.text, is_required=True)
