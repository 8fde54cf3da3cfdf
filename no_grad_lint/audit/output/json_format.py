"""The `json` format of an audit."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from no_grad_lint.audit.entries import EntryAudit
from no_grad_lint.audit.matrix import OpMatrix
from no_grad_lint.audit.run import AuditResult, CallRow
from no_grad_lint.check.output.json_format import dodge, header, known, usage
from no_grad_lint.evidence.strength import Strength
from no_grad_lint.report.json_format import Json, location, locations, remark
from no_grad_lint.source.files import relative


def audit_document(result: AuditResult) -> Json:
    return header(result.whitelists) | {
        "summary": {
            "files": result.files_seen,
            "partial": result.is_partial,
            "op_definitions": _paths(result.definitions),
        },
        "ops": [_op(each) for each in result.ops],
        "calls": [_call(row) | {"classes": classes} for row, classes in result.calls.items()],
        "whitelist_entries": [_entry(each) for each in result.entries],
        "probe_candidates": [each.op_type for each in result.ops if each.is_probe_candidate],
        "ops_not_run": [
            remark(each.cause)
            | {"op_type": each.op_type, "backend": relative(each.backend), "calls": locations(each.calls)}
            for each in result.idle_ops
        ],
        "never_run": [
            remark(each.cause) | {"op_types": each.op_types, "classes": each.classes, "calls": locations(each.calls)}
            for each in result.never_run
        ],
        "loose_tolerances": [
            location(each.span)
            | {"op_type": known(each.op_type), "dtype": known(each.dtype)}
            | {"tolerance": _finite(each.tolerance), "classes": each.classes}
            for each in result.loose
        ],
        "dodges": [dodge(each) for each in result.dodges],
        "higher_order": [
            location(each.span)
            | {"function": each.function, "order": each.order, "api": known(each.api), "inputs": known(each.inputs)}
            for each in result.higher_order
        ],
        "problems": [remark(each) for each in result.problems],
    }


def _paths(paths: Iterable[str]) -> list[str]:
    return [relative(path) for path in paths]


def _op(op: OpMatrix) -> Json:
    cells = [
        {
            "input": name,
            "backend": relative(backend),
            "status": cell.state,
            "checked_at": locations(cell.checked_at),
            "excluded_at": locations(cell.excluded_at),
            "unchecked_parts": cell.unchecked_parts,
            **_strength(cell.best),
        }
        for name, row in op.cells.items()
        for backend, cell in row.items()
    ]
    return {
        "op_type": op.op_type,
        "inputs": list(op.cells),
        "backends": _paths(op.backends),
        "never_checked": op.unchecked_inputs,
        "partly_checked": op.partly_checked_inputs,
        "cells": cells,
    }


def _strength(best: Strength | None) -> Json:
    if best is None:
        return {"dtype": None, "tolerance": None, "devices": []}
    return {"dtype": known(best.dtype), "tolerance": known(_finite(best.tolerance)), "devices": best.devices}


def _finite(tolerance: float | None) -> float | None:
    """JSON has no infinity."""
    return tolerance and min(sys.float_info.max, tolerance)


def _call(row: CallRow) -> Json:
    return {
        "path": relative(row.path),
        "line": row.line,
        "op_type": known(row.op_type),
        "inputs": known(row.inputs),
        "checked": known(row.checked),
        "no_grad_set": known(row.no_grad_set) if row.passes_set else None,
        "bfloat16": row.bfloat16,
    }


def _entry(entry: EntryAudit) -> Json:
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
