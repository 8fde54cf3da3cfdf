"""Words what the audit's text and its page both say."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import get_args

from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.evidence.entries import EntryStatus
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.wording import count, listing
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.report.phrases import how_to_get_definitions
from no_grad_lint.source.files import relative
from no_grad_lint.source.imports import TEST_FOLDERS

STATUS_PHRASES: dict[EntryStatus, str] = {
    "not-run": "its tests do not run",
    "hides-gradient": "hides a gradient",
    "unused": "unused",
    "no-effect": "excludes nothing",
    "unknown": "unknown",
    "non-differentiable": "excludes no gradient",
    "complementary": "checked by another test",
}
OPT_OUT_PHRASES = {
    "emptied-test": "a gradient test that does nothing",
    "skip_check_grad_ci": "`skip_check_grad_ci`",
    "no_need_check_grad": "`no_need_check_grad = True`",
    "only_check_prim": "`only_check_prim=True`",
}
_USUAL_FOLDER = "unittests"


def backend_names(result: AuditResult) -> dict[str, str]:
    """Return a short name for each folder of tests, such as `npu` for `backends/npu/tests/unittests`."""
    folders = {backend for matrix in result.matrices for backend in matrix.backends}
    folders.update(op.backend for op in result.ops_not_run)
    if not folders:
        return {}
    root = os.path.commonpath([os.path.dirname(folder) for folder in folders])
    paths = {folder: relative(folder, root) for folder in folders}
    short_names = {folder: _without_usual_parts(path) for folder, path in paths.items()}
    taken = list(short_names.values())
    return {folder: name if taken.count(name) == 1 else paths[folder] for folder, name in short_names.items()}


def _without_usual_parts(path: str) -> str:
    parts = [part for part in path.split("/") if part not in TEST_FOLDERS and part != _USUAL_FOLDER]
    return "/".join(parts) or path


def listed_entries(result: AuditResult, whitelist: Whitelist, *, with_unused: bool) -> list[EntryAudit]:
    """Return the entries of a whitelist, the most urgent first."""
    entries = [it for it in result.entries if it.whitelist is whitelist and (with_unused or it.evidence.calls)]
    return sorted(entries, key=lambda entry: get_args(EntryStatus).index(entry.evidence.status))


def advise_on_whitelist(result: AuditResult, entries: list[EntryAudit]) -> Iterator[str]:
    """Yield what goes for the entries of one whitelist as a whole."""
    gap = entries[0].gap  # they all have the same
    if gap and not entries[0].whitelist.is_bundled:
        remedy = gap.remedy(result.files_excluded)
        yield f"The paths cover only part of the tests that it governs, so `unused` proves nothing. {remedy}"
    yield from (_describe_repetition(entry) for entry in entries if entry.is_duplicate or entry.is_on_both_lists)
    if not gap and any(entry.next_step == "remove it" or entry.should_move for entry in entries):
        yield "`audit --fix` removes what is unused or repeated, and prints the moves as a patch."


def _describe_repetition(entry: EntryAudit) -> str:
    problem = "is on both lists" if entry.is_on_both_lists else "is listed more than once"
    lines = listing(str(line) for line in dict.fromkeys(entry.lines))
    return f"{code_span(entry.op_type)} {problem}, at line {lines}: keep one."


def describe_totals(result: AuditResult) -> str:
    calls = {(row.path, row.line) for row in result.calls}
    totals = f"{count(len(result.matrices), 'op')} and {count(len(calls), 'gradient check')}"
    return f"{totals} in {count(result.files_seen, 'file')}."


def missing_definitions(result: AuditResult) -> list[str]:
    """Return what it means that no op definitions were found, and how to get them; or nothing if they were."""
    if result.definition_folders or not result.matrices:
        return []
    return [
        "Every input of floats is taken to have a gradient, so optimizers, labels and ops without a backward "
        "are listed as unchecked too.",
        how_to_get_definitions(result.absent_paddle),
    ]
