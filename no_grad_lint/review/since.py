"""Runs `check --since` and the hook `no-grad-lint-new`, which report what a change brings and ask for no approval."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from no_grad_lint.check import check
from no_grad_lint.check.result import CheckResult, Comparison, NewEntry
from no_grad_lint.model.findings import Finding
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.git import Repository
from no_grad_lint.project.policy import Options
from no_grad_lint.review.findings import NewFindings, new_findings
from no_grad_lint.source.files import relative


def check_since(revision: str, paths: Sequence[str], options: Options, progress: Progress = no_progress) -> CheckResult:
    """Check the working tree, and report only the findings that are new since a revision."""
    findings = new_findings(revision, None, paths, options, progress, judge_all=True)
    return _to_check_result(findings, revision, counts_all=True)


def check_for_hook(
    files: Sequence[str], environment: Mapping[str, str], options: Options, progress: Progress = no_progress
) -> CheckResult:
    """Report the findings that are new in the range that pre-commit names, or else in the commit being made.

    If the files belong to neither, as under `--all-files`, they are checked in full, since a pass would be taken to
    mean that the whole tree is clean.
    """
    from_ref = environment.get("PRE_COMMIT_FROM_REF")
    to_ref = environment.get("PRE_COMMIT_TO_REF")
    if from_ref and to_ref:
        return _to_check_result(new_findings(from_ref, to_ref, (), options, progress), from_ref)
    if _are_being_committed(files):
        return _to_check_result(new_findings("HEAD", None, (), options, progress, untracked=False), "HEAD")
    note = "No commit or range to compare with, so old findings are reported too."
    return replace(check(files or ["."], options, progress), notes=[note])


def _are_being_committed(files: Sequence[str]) -> bool:
    """Tell whether there is a commit to compare with, and the files are all staged or a merge is in progress."""
    repository = Repository(os.getcwd())
    if repository.find_commit("HEAD") is None:
        return False
    names = {relative(os.path.abspath(path), repository.top) for path in files}
    return names.issubset(repository.staged_names()) or len(repository.working_parents()) > 1


def _to_check_result(findings: NewFindings, revision: str, *, counts_all: bool = False) -> CheckResult:
    """Return the new findings as a result of `check`, with the comparison that its summary reports.

    `counts_all` tells whether the old findings were counted in all the files, or only in those that are affected.
    """
    new_entries = []
    for entry in findings.whitelist_changes:
        if entry.new_list and (entry.needs_approval or entry.is_refused):
            list_name = entry.pair.after.spelling(entry.new_list)
            new_entries.append(NewEntry(entry.op_type, list_name, entry.pair.approvers, entry.is_refused))
    comparison = Comparison(
        revision,
        findings.merge_base,
        findings.files_changed,
        findings.old_count,
        counts_all,
        findings.fixed_count,
        new_entries,
    )
    return replace(
        findings.check,
        failed=findings.check.failed or any(entry.is_refused for entry in findings.whitelist_changes),
        since=comparison,
        notes=[*findings.notes, *map(_silenced_note, findings.silenced)],
    )


def _silenced_note(finding: Finding) -> str:
    place = f"{relative(finding.span.path)}:{finding.span.line}"
    return f"The comment that silences NG008 at {place} will need approval, as a whitelist entry does."
