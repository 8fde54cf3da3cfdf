"""`check --since` and the hook `no-grad-lint-new`: only what a change brings, with no approval asked for."""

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
    found = new_findings(revision, None, paths, options, progress, everything=True)
    return _result(found, revision, counts_all=True)


def check_for_hook(
    files: Sequence[str], environment: Mapping[str, str], options: Options, progress: Progress = no_progress
) -> CheckResult:
    """The range that pre-commit names, or else the commit being made.

    If the files are neither's, as under `--all-files`, they are checked in full: a pass would look like the tree's.
    """
    start, end = environment.get("PRE_COMMIT_FROM_REF"), environment.get("PRE_COMMIT_TO_REF")
    if start and end:
        return _result(new_findings(start, end, (), options, progress), start)
    if _are_being_committed(files):
        return _result(new_findings("HEAD", None, (), options, progress, untracked=False), "HEAD")
    note = "No commit or range to compare with, so old findings are reported too."
    return replace(check(files, options, progress), notes=[note])


def _are_being_committed(files: Sequence[str]) -> bool:
    repository = Repository(os.getcwd())
    if repository.find_commit("HEAD") is None:
        return False
    names = {relative(os.path.abspath(path), repository.top) for path in files}
    return names.issubset(repository.staged_names()) or len(repository.working_parents()) > 1


def _result(found: NewFindings, revision: str, *, counts_all: bool = False) -> CheckResult:
    entries = [
        NewEntry(each.op_type, each.pair.after.spelling(each.new_list), each.pair.approvers, each.is_refused)
        for each in found.whitelist_changes
        if each.new_list and (each.needs_approval or each.is_refused)
    ]
    return replace(
        found.check,
        failed=found.check.failed or bool(found.closed),
        since=Comparison(revision, found.merge_base, found.files_changed, found.old, counts_all, found.fixed, entries),
        notes=[*found.notes, *map(_approval_ahead, found.silenced)],
    )


def _approval_ahead(silenced: Finding) -> str:
    place = f"{relative(silenced.span.path)}:{silenced.span.line}"
    return f"The comment that silences NG008 at {place} will need approval, as a whitelist entry does."
