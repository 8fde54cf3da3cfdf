"""Lists the calls to gradient checks, merging the classes that make a call with the same values."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.facts import FunctionCheck, GradCheck, Names, Span


class CallRow(NamedTuple):
    """One combination of values at a call to the harness. None stands for undetermined."""

    path: str
    line: int
    op_type: str | None
    inputs: Names | None
    checked: Names | None
    passes_set: bool
    no_grad_set: Names | None  # also None if no set is passed
    bfloat16: bool


def call_rows(evidence: Evidence) -> dict[CallRow, list[str]]:
    """Return the distinct calls in source order, each with the names of the classes that make it."""
    class_names: defaultdict[CallRow, dict[str, None]] = defaultdict(dict)  # Each inner dict is an ordered set.
    for use in evidence.uses:
        class_names[_call_row(use.check)][use.cls.name] = None
    rows = sorted(class_names, key=lambda row: (row.path, row.line, repr(row)))
    return {row: list(class_names[row]) for row in rows}


def _call_row(check: GradCheck) -> CallRow:
    inputs = None
    if check.inputs is not None:
        inputs = tuple(sorted(op_input.name for op_input in check.inputs if op_input.present))
    excluded_names = None
    if check.no_grad_set is not None:
        excluded_names = check.no_grad_set.names
    return CallRow(
        path=check.span.path,
        line=check.span.line,
        op_type=check.op_type,
        inputs=inputs,
        checked=check.checked,
        passes_set=check.no_grad_set is not None,
        no_grad_set=excluded_names,
        bfloat16=check.bfloat16,
    )


def first_tests(evidence: Evidence) -> dict[tuple[str, str], list[Span]]:
    """Return, by op and folder, the first class that tests the op in each file."""
    spans: defaultdict[tuple[str, str], dict[str, Span]] = defaultdict(dict)
    for path, facts in evidence.facts.items():
        for cls in facts.classes:
            for op_type in cls.op_types:
                spans[op_type, os.path.dirname(path)].setdefault(path, cls.span)
    return {key: list(by_file.values()) for key, by_file in spans.items()}


def higher_order_calls(evidence: Evidence) -> list[FunctionCheck]:
    """Return one higher-order check for each call and API, with the inputs of all the classes that make it.

    A call whose API is known in some class gets no further entry for the classes in which it is not.
    """
    checks = [check for facts in evidence.facts.values() for check in facts.function_checks if not check.is_by_hand]
    checks.sort(key=lambda check: (check.span, check.api or ""))
    calls_with_known_api = {check.span for check in checks if check.api}
    merged: dict[tuple[Span, str | None], FunctionCheck] = {}
    for check in checks:
        if not check.api and check.span in calls_with_known_api:
            continue
        key = check.span, check.api
        earlier = merged.setdefault(key, check)
        if check.inputs is not None:
            earlier_inputs = earlier.inputs or ()
            all_inputs = tuple(dict.fromkeys(earlier_inputs + check.inputs))
            merged[key] = replace(earlier, inputs=all_inputs)
    return list(merged.values())
