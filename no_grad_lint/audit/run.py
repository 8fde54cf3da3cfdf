"""Runs an audit, and gathers its parts into one result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.audit.calls import CallRow, call_rows, first_tests, higher_order_calls
from no_grad_lint.audit.entries import EntryAudit, audit_entries
from no_grad_lint.audit.gaps import find_gap, ignored_tests
from no_grad_lint.audit.kernels import BackendKernels, audit_kernels, unguarded_outputs
from no_grad_lint.audit.weak_checks import (
    LooseTolerance,
    NeverRun,
    OpNotRun,
    find_loose_tolerances,
    find_never_run,
    find_ops_not_run,
)
from no_grad_lint.evidence.gaps import files_that_may_fill, gaps_in
from no_grad_lint.evidence.matrix import OpMatrix, build_matrices
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import FunctionCheck, OptOut, Remark, Span, UnguardedOutput
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.model.wording import suggestion
from no_grad_lint.project.policy import Options, Policy
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.discovery import Discovered
from no_grad_lint.survey.function_checks import with_function_checks
from no_grad_lint.survey.gather import Surveyor


@dataclass(frozen=True)
class AuditResult:
    """Everything that an audit found, for the output formats and for `--fix`."""

    matrices: list[OpMatrix]
    calls: dict[CallRow, list[str]]  # each with the names of the classes that make it
    tests: dict[tuple[str, str], list[Span]]  # by op and folder, the first class that tests it in each file
    families: dict[str, str]  # the name of each folder's
    entries: list[EntryAudit]
    ops_not_run: list[OpNotRun]
    never_run: list[NeverRun]
    kernels: list[BackendKernels]
    unguarded_outputs: list[UnguardedOutput]
    loose_tolerances: list[LooseTolerance]
    opt_outs: list[OptOut]
    higher_order: list[FunctionCheck]
    problems: list[Remark]  # what could not be read or followed
    whitelists: list[Whitelist]
    is_partial: bool  # a whitelist governs tests outside the paths
    unattributed: tuple[Span, ...]  # where a set may be passed for any op, or under any whitelist
    skipped: list[Remark]  # the linked folders, dangling links and special files that were not read
    definition_folders: list[str]  # where the op definitions were found
    absent_paddle: str | None  # the submodule that would bring them, if it is not checked out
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
    """Audit files and folders, for all ops or for those named. Raise `LintError` if that cannot be done.

    The tests of ops that have no gradient are left out, unless `everything` is set or ops are named.
    """
    surveyor = Surveyor(options or Options())
    discovered = surveyor.discover(paths)

    def is_to_be_audited(path: str) -> bool:
        """Tell whether a test is wanted. Those of ops that have no gradient are left out unless asked for."""
        policy = discovered.files[path]
        return bool(everything or ops) or not surveyor.triage(policy).has_no_gradients(path, policy.definitions)

    with surveyor.workers():
        survey = surveyor.gather(discovered, discovered.files, Interest.TESTS, progress, only_if=is_to_be_audited)
        evidence = Evidence(survey.facts, survey.policy)
        kernels = (each for backend in audit_kernels(surveyor, discovered, evidence) for each in backend.kernels)
        functions = files_that_may_fill(gaps_in(build_matrices(evidence), kernels), discovered.files)
        evidence = with_function_checks(evidence, surveyor, functions, progress)

    all_policies = (*discovered.policies, *discovered.files.values())
    policy_by_whitelist = {policy.whitelist.path: policy for policy in all_policies}
    gap_by_whitelist = {
        whitelist.path: find_gap(surveyor, discovered, policy_by_whitelist[whitelist.path])
        for whitelist in survey.whitelists
    }
    calls = call_rows(evidence)
    entries: list[EntryAudit] = []
    for whitelist_path, gap in gap_by_whitelist.items():
        policy = policy_by_whitelist[whitelist_path]
        audited = list(audit_entries(evidence, policy, gap))
        entries += _with_uses_in_ignored_tests(audited, surveyor, discovered, policy)

    result = AuditResult(
        matrices=build_matrices(evidence),
        calls=calls,
        tests=first_tests(evidence),
        families={os.path.dirname(path): evidence.policy(path).family_of(path).name for path in evidence.facts},
        entries=entries,
        ops_not_run=find_ops_not_run(evidence),
        never_run=find_never_run(evidence),
        kernels=audit_kernels(surveyor, discovered, evidence),
        unguarded_outputs=unguarded_outputs(discovered, evidence),
        loose_tolerances=find_loose_tolerances(evidence),
        opt_outs=[opt_out for facts in evidence.facts.values() for opt_out in facts.opt_outs],
        higher_order=higher_order_calls(evidence),
        problems=_problems(evidence),
        whitelists=survey.whitelists,
        is_partial=any(gap_by_whitelist.values()),
        unattributed=evidence.unattributed,
        skipped=discovered.skipped,
        definition_folders=_definition_folders(discovered),
        absent_paddle=_absent_paddle(discovered),
        files_seen=len(discovered.files) or len(discovered.kernel_sources),
        files_excluded=discovered.excluded,
        files=survey.files,
    )
    if ops:
        _require_known_ops(result, ops)
        return _only_ops(result, set(ops))
    return result


def _with_uses_in_ignored_tests(
    entries: list[EntryAudit], surveyor: Surveyor, discovered: Discovered, policy: Policy
) -> list[EntryAudit]:
    """Return the audits of a whitelist's entries, where those that a test which git ignores may need are not unused."""
    if policy.whitelist.is_bundled or not any(entry.evidence.status == "unused" and not entry.gap for entry in entries):
        return entries
    ignored = surveyor.discover(ignored_tests(surveyor, discovered, policy), literally=True)
    survey = surveyor.gather(ignored, ignored.files, Interest.SETS)
    evidence = Evidence(survey.facts, survey.policy)
    return [entry.with_possible_uses_in(evidence) for entry in entries]


def _problems(evidence: Evidence) -> list[Remark]:
    """Return the places that the analysis could not read or follow, without repeats."""
    problems: list[Remark] = []
    for facts in evidence.facts.values():
        problems += facts.unreadable
        problems += facts.lost_checks
        for base in facts.missing_bases:
            problems.append(Remark(base.span, f"its base is in {code_span(base.module)}, which cannot be found"))
        for doubt in facts.doubts:
            text = f"this may pass a set in a way that was not followed: that depends on {doubt.reason}"
            problems.append(Remark(doubt.span, text))
    return list(dict.fromkeys(problems))


def _definition_folders(discovered: Discovered) -> list[str]:
    policies = set(discovered.files.values())
    return sorted({policy.definitions.folder for policy in policies if policy.definitions})


def _absent_paddle(discovered: Discovered) -> str | None:
    return next((policy.absent_paddle for policy in discovered.policies if policy.absent_paddle), None)


def _require_known_ops(result: AuditResult, ops: Sequence[str]) -> None:
    """Raise `LintError` for an op that the audit did not come across, since it is probably misspelled."""
    known_ops = {matrix.op_type for matrix in result.matrices}
    known_ops.update(entry.op_type for entry in result.entries)
    known_ops.update(_api_name(check) for check in result.higher_order)
    known_ops.update(coverage.op_type for kernels in result.kernels for coverage in kernels.unchecked)
    known_ops.update(output.op_type for output in result.unguarded_outputs)
    for op_type in ops:
        if op_type not in known_ops:
            hint = suggestion(op_type, known_ops)
            raise LintError(f"no test in these paths, and no whitelist entry, has the op {code_span(op_type)}{hint}")


def _only_ops(result: AuditResult, ops: set[str]) -> AuditResult:
    """Return the result without the parts that are about other ops."""
    return replace(
        result,
        matrices=[matrix for matrix in result.matrices if matrix.op_type in ops],
        calls={row: classes for row, classes in result.calls.items() if row.op_type in ops},
        entries=[entry for entry in result.entries if entry.op_type in ops],
        ops_not_run=[op for op in result.ops_not_run if op.op_type in ops],
        never_run=[group for group in result.never_run if ops.intersection(group.op_types)],
        kernels=[_only_kernels_of(kernels, ops) for kernels in result.kernels],
        unguarded_outputs=[output for output in result.unguarded_outputs if output.op_type in ops],
        loose_tolerances=[loose for loose in result.loose_tolerances if loose.op_type in ops],
        opt_outs=[opt_out for opt_out in result.opt_outs if ops.intersection(opt_out.op_types)],
        higher_order=[check for check in result.higher_order if _api_name(check) in ops],
    )


def _only_kernels_of(kernels: BackendKernels, ops: set[str]) -> BackendKernels:
    return kernels._replace(kernels=[coverage for coverage in kernels.kernels if coverage.op_type in ops])


def _api_name(check: FunctionCheck) -> str:
    """Return the name of the check's API without its module, which stands in for the op's. It is empty if unknown."""
    if check.api is None:
        return ""
    return check.api.rpartition(".")[2]
