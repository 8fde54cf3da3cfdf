"""Builds the page of `audit --format html`."""

from __future__ import annotations

from no_grad_lint.audit.output.grid import matrix_grid
from no_grad_lint.audit.output.lists import Lists
from no_grad_lint.audit.output.phrases import describe_totals, missing_definitions
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.check.output.phrases import whitelist_lines
from no_grad_lint.report.html import render_page
from no_grad_lint.report.origin import origin_of


def audit_page(result: AuditResult, path: str) -> str:
    """`path` is one of those that were audited."""
    grid = matrix_grid(result)
    lists = Lists(result, grid)
    tasks = [lists.ops_not_run(), lists.hiding_entries(), lists.unchecked_inputs()]
    if result.unguarded_outputs:  # of kernels nothing is said unless some were found
        tasks.insert(0, lists.unguarded_outputs())
    if result.kernels:
        tasks.append(lists.unchecked_kernels())
    others = [lists.problems(), lists.never_run(), lists.loose_tolerances(), lists.probe_candidates()]
    return render_page(
        "audit/output/page.html",
        origin_of(path),
        filters=grid.filters("Backend"),
        totals=describe_totals(result),
        whitelist_lines=list(whitelist_lines(result.whitelists)),
        missing_definitions=missing_definitions(result),
        tasks=tasks,
        grid=grid,
        whitelists=list(lists.whitelists()),
        others=[each for each in others if each.items],
    )
