"""Words what the audit's text and its page both say."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable

from no_grad_lint.audit.run import AuditResult
from no_grad_lint.evidence.entries import EntryStatus
from no_grad_lint.model.facts import Span
from no_grad_lint.model.wording import count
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


def describe_places(spans: Iterable[Span]) -> str:
    """Return the places with each file named once, as in `a.py:3, 9; b.py:5`."""
    lines_by_path: defaultdict[str, dict[str, None]] = defaultdict(dict)  # Each inner dict is an ordered set.
    for span in sorted(spans):
        lines_by_path[relative(span.path)][str(span.line)] = None
    return "; ".join(f"{path}:{', '.join(lines)}" for path, lines in lines_by_path.items())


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
