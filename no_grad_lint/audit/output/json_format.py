"""Builds the document of `audit --format json`."""

from __future__ import annotations

import sys

from no_grad_lint.audit.calls import CallRow
from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.kernels import BackendKernels
from no_grad_lint.audit.run import AuditResult
from no_grad_lint.audit.weak_checks import LooseTolerance, NeverRun, OpNotRun
from no_grad_lint.check.output.json_format import describe_opt_out, header, known, usage
from no_grad_lint.evidence.checks import Check
from no_grad_lint.evidence.coverage import InputCoverage
from no_grad_lint.evidence.matrix import OpMatrix, state_of
from no_grad_lint.model.facts import FunctionCheck, UnguardedOutput
from no_grad_lint.report.json_format import Json, location, locations, remark
from no_grad_lint.source.files import relative


def audit_document(result: AuditResult) -> Json:
    return {
        **header(result.whitelists),
        "summary": {
            "files": result.files_seen,
            "partial": result.is_partial,
            "op_definitions": [relative(folder) for folder in result.definition_folders],
        },
        "ops": [_encode_matrix(matrix) for matrix in result.matrices],
        "calls": [_encode_call(row, classes) for row, classes in result.calls.items()],
        "whitelist_entries": [_encode_entry(entry) for entry in result.entries],
        "probe_candidates": [matrix.op_type for matrix in result.matrices if matrix.is_probe_candidate],
        "ops_not_run": [_encode_op_not_run(op) for op in result.ops_not_run],
        "never_run": [_encode_never_run(group) for group in result.never_run],
        "kernels": [_encode_kernels(kernels) for kernels in result.kernels],
        "unguarded_outputs": [_encode_unguarded_output(output) for output in result.unguarded_outputs],
        "loose_tolerances": [_encode_loose_tolerance(loose) for loose in result.loose_tolerances],
        "dodges": [describe_opt_out(opt_out) for opt_out in result.opt_outs],
        "higher_order": [_encode_higher_order(check) for check in result.higher_order],
        "problems": [remark(problem) for problem in result.problems],
    }


def _encode_unguarded_output(output: UnguardedOutput) -> Json:
    names = {"backend": output.backend, "kernel": output.kernel, "op_type": output.op_type, "frozen": output.frozen}
    return location(output.span) | names


def _encode_matrix(matrix: OpMatrix) -> Json:
    cells = []
    for name, row in matrix.cells.items():
        for backend, cell in row.items():
            cells.append(_encode_cell(name, backend, cell))
    return {
        "op_type": matrix.op_type,
        "inputs": list(matrix.cells),
        "backends": [relative(backend) for backend in matrix.backends],
        "never_checked": matrix.unchecked_inputs,
        "partly_checked": matrix.partly_checked_inputs,
        "cells": cells,
    }


def _encode_cell(input_name: str, backend: str, cell: InputCoverage) -> Json:
    return {
        "input": input_name,
        "backend": relative(backend),
        "status": state_of(cell),
        "checked_at": locations({check.span for check in cell.counting}),
        "excluded_at": locations(cell.excluded_at),
        "unchecked_parts": cell.unchecked_parts,
        **_encode_best(cell.best),
    }


def _encode_best(check: Check | None) -> Json:
    if check is None:
        return {"kind": None, "dtype": None, "tolerance": None, "devices": [], "conditions": []}
    strength = check.strength
    return {
        "kind": check.kind,
        "dtype": known(strength.dtype),
        "tolerance": known(_finite(strength.tolerance)),
        "devices": strength.devices,
        "conditions": [remark(condition) for condition in strength.conditions],
    }


def _finite(tolerance: float | None) -> float | None:
    """Return a tolerance with infinity, which JSON lacks, replaced by the largest float."""
    if tolerance is None:
        return None
    return min(sys.float_info.max, tolerance)


def _encode_call(row: CallRow, classes: list[str]) -> Json:
    return {
        "path": relative(row.path),
        "line": row.line,
        "op_type": known(row.op_type),
        "inputs": known(row.inputs),
        "checked": known(row.checked),
        "no_grad_set": known(row.no_grad_set) if row.passes_set else None,
        "bfloat16": row.bfloat16,
        "classes": classes,
    }


def _encode_entry(entry: EntryAudit) -> Json:
    return {
        "op_type": entry.op_type,
        "list": entry.list_name,
        **usage(entry.evidence),
        "next_step": entry.next_step,
        "whitelist": entry.whitelist.shown_path,
        "lines": entry.lines,
        "duplicate": entry.is_duplicate,
        "on_both_lists": entry.is_on_both_lists,
    }


def _encode_op_not_run(op: OpNotRun) -> Json:
    return {
        **remark(op.cause),
        "op_type": op.op_type,
        "backend": relative(op.backend),
        "calls": locations(op.calls),
        "compared_by_hand": op.is_compared_by_hand,
    }


def _encode_never_run(group: NeverRun) -> Json:
    return {
        **remark(group.cause),
        "op_types": group.op_types,
        "classes": group.classes,
        "calls": locations(group.calls),
    }


def _encode_kernels(kernels: BackendKernels) -> Json:
    unchecked = [
        {
            **location(coverage.kernel.span),
            "kernel": coverage.kernel.name,
            "op_type": coverage.op_type,
            "order": coverage.kernel.order,
            "status": coverage.status,
            "message": coverage.description,
        }
        for coverage in kernels.unchecked
    ]
    return {
        "backend": kernels.backend,
        "registered": kernels.total,
        "unchecked": unchecked,
        "borrows_tests": kernels.borrows_tests,
    }


def _encode_loose_tolerance(loose: LooseTolerance) -> Json:
    return {
        **location(loose.span),
        "op_type": known(loose.op_type),
        "dtype": known(loose.dtype),
        "tolerance": _finite(loose.tolerance),
        "classes": loose.classes,
        "condition": remark(loose.condition) if loose.condition else None,
    }


def _encode_higher_order(check: FunctionCheck) -> Json:
    return {
        **location(check.span),
        "function": check.function,
        "order": check.order,
        "api": known(check.api),
        "inputs": known(check.inputs),
    }
