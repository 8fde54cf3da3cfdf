"""Builds the page of `audit --format html`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.audit.output.grid import matrix_grid
from no_grad_lint.audit.output.phrases import backend_names, describe_totals, missing_definitions
from no_grad_lint.audit.output.text import Sections
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.check.output.phrases import whitelist_lines
from no_grad_lint.model.code_spans import verbatim
from no_grad_lint.model.wording import listing
from no_grad_lint.report.blocks import Block, Table
from no_grad_lint.report.html import render_page, sections_of

_MAX_NAMES_IN_A_PREVIEW = 5


class _Task(NamedTuple):
    """One kind of thing to do first."""

    title: str
    names: list[str]  # one for each thing
    blocks: list[Block]

    @property
    def preview(self) -> str:
        return listing(map(verbatim, self.names), most=_MAX_NAMES_IN_A_PREVIEW)


def audit_page(result: AuditResult) -> str:
    sections = Sections(result, is_full=True, with_calls=False)
    others = [sections.never_run(), sections.loose_tolerances(), sections.probe_candidates()]
    others += [sections.opt_outs(), sections.higher_order()]
    return render_page(
        "audit/output/page.html",
        totals=describe_totals(result),
        whitelist_lines=list(whitelist_lines(result.whitelists)),
        missing_definitions=missing_definitions(result),
        tasks=list(_tasks(result, sections)),
        problems=sections_of(sections.problems()),
        matrix=matrix_grid(result.matrices, backend_names(result)),
        whitelists=sections_of(sections.whitelist_entries()),
        others=[section for blocks in others for section in sections_of(blocks)],
    )


def _tasks(result: AuditResult, sections: Sections) -> Iterator[_Task]:
    """Yield the things to do first, the most urgent first. Of kernels nothing is said unless some were found."""
    if result.unguarded_outputs:
        broken = [kernel for kernel, _ in dict.fromkeys((it.kernel, it.backend) for it in result.unguarded_outputs)]
        yield _Task(
            "Gradient kernels that break when an input is frozen",
            broken,
            _without_heading(sections.unguarded_outputs()),
        )

    ops_not_run = list(dict.fromkeys(op.op_type for op in result.ops_not_run))
    yield _Task("Ops whose gradient tests do not run", ops_not_run, _without_heading(sections.ops_not_run()))

    entries = [entry for entry in result.entries if entry.evidence.status == "hides-gradient"]
    rows = [[entry.op_type, entry.evidence.describe(), entry.next_step] for entry in entries]
    table = Table(["op", "evidence", "next step"], rows)
    yield _Task("Whitelist entries that hide a gradient", [entry.op_type for entry in entries], [table])

    matrices = [matrix for matrix in result.matrices if matrix.unchecked_inputs or matrix.partly_checked_inputs]
    op_types = [matrix.op_type for matrix in sorted(matrices, key=lambda matrix: not matrix.has_checks)]
    yield _Task("Ops with an input that nothing checks", op_types, _without_heading(sections.unchecked_inputs()))

    if result.kernels:
        largest_first = sorted(result.kernels, key=lambda backend: (backend.borrows_tests, -backend.total))
        kernels = [coverage.kernel.name for backend in largest_first for coverage in backend.unchecked]
        yield _Task("Gradient kernels that nothing checks", kernels, _without_heading(sections.unchecked_kernels()))


def _without_heading(blocks: Iterator[Block]) -> list[Block]:
    return list(blocks)[1:]
