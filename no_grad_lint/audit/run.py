"""Gathers the parts of an audit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.audit.entries import EntryAudit, audit_entries
from no_grad_lint.audit.gaps import find_gap
from no_grad_lint.audit.matrix import OpMatrix, build_matrices
from no_grad_lint.audit.weak_checks import IdleOp, LooseTolerance, NeverRun, idle_ops, loose_tolerances, never_run
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Dodge, FileFacts, HigherOrderCheck, Names, Remark, Span
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.model.wording import suggestion
from no_grad_lint.project.policy import Options
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.discovery import Discovered
from no_grad_lint.survey.gather import Surveyor


class CallRow(NamedTuple):
    """One combination of values at one call. None is undetermined, except as `passes_set` explains."""

    path: str
    line: int
    op_type: str | None
    inputs: Names | None
    checked: Names | None
    passes_set: bool
    no_grad_set: Names | None
    bfloat16: bool


@dataclass(frozen=True)
class AuditResult:
    ops: list[OpMatrix]
    calls: dict[CallRow, list[str]]  # each with the classes that make it
    entries: list[EntryAudit]
    idle_ops: list[IdleOp]
    never_run: list[NeverRun]
    loose: list[LooseTolerance]
    dodges: list[Dodge]
    higher_order: list[HigherOrderCheck]
    problems: list[Remark]  # what could not be read or followed
    whitelists: list[Whitelist]
    is_partial: bool  # a whitelist governs tests outside the paths
    unattributed: tuple[Span, ...]  # where a set may be passed for any op, or under any whitelist
    skipped: list[Remark]
    definitions: list[str]
    files_seen: int
    files_excluded: int
    files: FileSystem


def audit(
    paths: Sequence[str],
    options: Options | None = None,
    ops: Sequence[str] = (),
    progress: Progress = no_progress,
    *,
    everything: bool = False,
) -> AuditResult:
    """Audit files and folders, for all ops or those named. Raises `LintError` if that cannot be done."""
    surveyor = Surveyor(options or Options())
    found = surveyor.discover(paths)
    tests = _tests_to_audit(surveyor, found, with_gradient_free=everything or bool(ops))
    surveyed = surveyor.gather(found, tests, Interest.TESTS, progress)
    evidence = Evidence(surveyed.facts, surveyed.policy)
    policies = {each.whitelist.path: each for each in (*found.policies, *found.files.values())}
    gaps = {each.path: find_gap(surveyor, found, policies[each.path]) for each in surveyed.whitelists}
    all_facts = surveyed.facts.values()
    matrices = build_matrices(evidence)
    result = AuditResult(
        ops=matrices,
        calls=_call_rows(evidence),
        entries=[each for path, gap in gaps.items() for each in audit_entries(evidence, policies[path], gap)],
        idle_ops=idle_ops(evidence, matrices),
        never_run=never_run(evidence),
        loose=loose_tolerances(evidence),
        dodges=[dodge for facts in all_facts for dodge in facts.dodges],
        higher_order=list(_one_per_call([check for facts in all_facts for check in facts.higher_order])),
        problems=list(dict.fromkeys(each for facts in all_facts for each in _problems(facts))),
        whitelists=surveyed.whitelists,
        is_partial=any(gaps.values()),
        unattributed=evidence.unattributed,
        skipped=found.skipped,
        definitions=sorted({each.definitions.folder for each in set(found.files.values()) if each.definitions}),
        files_seen=len(found.files),
        files_excluded=found.excluded,
        files=surveyed.files,
    )
    return _narrowed(result, ops) if ops else result


def _tests_to_audit(surveyor: Surveyor, found: Discovered, *, with_gradient_free: bool) -> list[str]:
    """Return the files that may be op tests. Those of ops that have no gradient are left out unless asked for."""
    tests = []
    for path, policy in found.files.items():
        triage = surveyor.triage(policy)
        if not triage.may_be_a_test(path):
            continue
        if with_gradient_free or not triage.has_no_gradients(path, policy.definitions):
            tests.append(path)
    return tests


def _problems(facts: FileFacts) -> Iterator[Remark]:
    yield from (*facts.unreadable, *facts.lost_checks)
    for each in facts.limits:
        yield Remark(each.span, f"this may pass a set in a way that was not followed: that depends on {each.reason}")


def _call_rows(evidence: Evidence) -> dict[CallRow, list[str]]:
    rows: defaultdict[CallRow, dict[str, None]] = defaultdict(dict)
    for use in evidence.uses:
        check, value = use.check, use.check.no_grad_set
        inputs = None if check.inputs is None else tuple(sorted(each.name for each in check.inputs if each.present))
        span = check.span
        row = CallRow(
            span.path,
            span.line,
            check.op_type,
            inputs,
            check.checked,
            value is not None,
            value.names if value else None,
            check.bfloat16,
        )
        rows[row][use.cls.name] = None
    return {row: list(rows[row]) for row in sorted(rows, key=lambda row: (row.path, row.line, repr(row)))}


def _one_per_call(checks: list[HigherOrderCheck]) -> Iterator[HigherOrderCheck]:
    """One for each call and API. A call whose API some class makes known needs no entry without one."""
    traced = {check.span for check in checks if check.api}
    merged: dict[object, HigherOrderCheck] = {}
    for check in sorted(checks, key=lambda check: (check.span, check.api or "")):
        if check.api or check.span not in traced:
            first = merged.setdefault((check.span, check.api), check)
            if check.inputs is not None:
                merged[check.span, check.api] = replace(
                    first, inputs=tuple(dict.fromkeys((*(first.inputs or ()), *check.inputs)))
                )
    return iter(merged.values())


def _narrowed(result: AuditResult, ops: Sequence[str]) -> AuditResult:
    def last_name(check: HigherOrderCheck) -> str:
        return (check.api or "").rpartition(".")[2]

    known = {
        *(each.op_type for each in result.ops),
        *(each.op_type for each in result.entries),
        *map(last_name, result.higher_order),
    }
    for name in ops:
        if name not in known:
            raise LintError(
                f"no test in these paths, and no whitelist entry, has the op `{name}`{suggestion(name, known)}"
            )
    return replace(
        result,
        ops=[each for each in result.ops if each.op_type in ops],
        calls={row: classes for row, classes in result.calls.items() if row.op_type in ops},
        entries=[each for each in result.entries if each.op_type in ops],
        idle_ops=[each for each in result.idle_ops if each.op_type in ops],
        never_run=[each for each in result.never_run if not set(ops).isdisjoint(each.op_types)],
        loose=[each for each in result.loose if each.op_type in ops],
        dodges=[each for each in result.dodges if not set(ops).isdisjoint(each.op_types)],
        higher_order=[each for each in result.higher_order if last_name(each) in ops],
    )
