"""The `json` format of an audit."""

from __future__ import annotations

from collections.abc import Iterable

from no_grad_lint.audit import AuditResult, CallRow, EntryAudit
from no_grad_lint.audit.matrix import OpMatrix
from no_grad_lint.report.json_format import Json, dodge, header, known, location, locations, remark, usage
from no_grad_lint.source.files import relative


def audit_document(result: AuditResult) -> Json:
    return header(result.whitelists) | {
        "summary": {
            "files": result.files_seen,
            "partial": bool(result.partly_covered),
            "op_definitions": _paths(result.definitions),
        },
        "ops": [_op(each) for each in result.ops],
        "calls": [_call(row) | {"classes": classes} for row, classes in result.calls.items()],
        "whitelist_entries": [_entry(each) for each in result.entries],
        "probe_candidates": [each.op_type for each in result.ops if each.is_probe_candidate],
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
        }
        for name, row in op.cells.items()
        for backend, cell in row.items()
    ]
    return {
        "op_type": op.op_type,
        "inputs": list(op.cells),
        "backends": _paths(op.backends),
        "never_checked": op.unchecked_inputs,
        "cells": cells,
    }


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
        **usage(entry.usage),
        "next_step": entry.next_step,
        "whitelist": entry.whitelist.shown_path,
        "lines": entry.lines,
        "duplicate": entry.is_duplicate,
        "on_both_lists": entry.is_on_both_lists,
    }
