"""Words what a review says of changed gradient code."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.wording import count, listing
from no_grad_lint.report.blocks import Block, Heading, Prose, Table
from no_grad_lint.report.phrases import place
from no_grad_lint.review.kernels import KernelChange, SharedCodeChange
from no_grad_lint.review.run import ReviewResult
from no_grad_lint.source.files import relative

_MAX_TESTS_IN_A_COMMAND = 3
_MAX_OPEN_ROWS = 8
_COMMIT_DIGITS = 10


class OpRow(NamedTuple):
    """All the gradient code of one op that a change touches."""

    op_type: str
    parts: str
    checks: str
    next_step: str

    def __str__(self) -> str:
        return f"{code_span(self.op_type)} ({self.parts}): {'; '.join(filter(None, [self.checks, self.next_step]))}"


def gradient_code_section(result: ReviewResult) -> Iterator[Block]:
    rows = op_rows(result)
    if not rows and not result.shared_code_changes:
        return
    yield Heading("Gradient code changed (for information)")
    if rows:
        summary = count(len(rows), "op") if len(rows) > _MAX_OPEN_ROWS else ""
        cells = [[verbatim(row.op_type), *row[1:]] for row in rows]
        yield Table(["op", "changed", "checks", "next step"], cells, folded_as=summary)
    yield from map(Prose, shared_code_lines(result))
    yield []


def op_rows(result: ReviewResult) -> list[OpRow]:
    """Return a row for each op. Those with a kernel that nothing checks come first."""
    kernels: defaultdict[str, list[KernelChange]] = defaultdict(list)
    parts: defaultdict[str, list[str]] = defaultdict(list)
    for edit in result.kernel_changes:
        kernels[edit.coverage.op_type].append(edit)
        parts[edit.coverage.op_type].append(edit.coverage.kernel.backend)
    for rule in result.rule_changes:
        parts[rule.op_type].append(rule.part)
    return [
        OpRow(
            op_type,
            ", ".join(dict.fromkeys(changed)),
            _describe_checks(kernels[op_type]),
            _next_step(op_type, kernels[op_type], result),
        )
        for op_type, changed in parts.items()
    ]


def shared_code_lines(result: ReviewResult) -> Iterator[str]:
    for shared in result.shared_code_changes:
        yield f"{describe_shared_code(shared)} Try {code_span(probe_all_command(result))}."


def _describe_checks(edits: list[KernelChange]) -> str:
    """Say how an op's kernels are checked. The backends for which that is the same are named together."""
    backends: defaultdict[str, list[str]] = defaultdict(list)
    lowest_order = min((edit.coverage.kernel.order for edit in edits), default=1)
    for edit in edits:
        if edit.coverage.kernel.order == lowest_order:
            backends[_describe_status(edit)].append(edit.coverage.kernel.backend)
    if len(backends) == 1:
        return next(iter(backends))
    return "; ".join(f"on {listing(dict.fromkeys(names))} {status}" for status, names in backends.items())


def _next_step(op_type: str, edits: list[KernelChange], result: ReviewResult) -> str:
    present = [edit for edit in edits if not edit.is_removed]
    if not edits:
        return code_span(f"{probe_all_command(result)} --op {op_type}")
    for edit in sorted(present, key=lambda edit: edit.coverage.kernel.device_flag != "cpu"):
        if command := probe_command(edit):
            return code_span(command)
    if not present or all(edit.coverage.kernel.is_for_selected_rows for edit in present):
        return ""
    if all(edit.coverage.kernel.is_sparse for edit in present):
        return f"check the function of {code_span(op_type)} with `assert_gradients`"
    return f"add an op test of {code_span(op_type)} with a `python_api` and a gradient check"


def _describe_status(edit: KernelChange) -> str:
    coverage = edit.coverage
    if edit.is_removed:
        return "it is no longer registered"
    if coverage.status == "checked":
        return f"its strongest check is {coverage.description}"
    return f"no check runs there, as {coverage.description}" if coverage.is_unchecked else coverage.description


def describe_kernel_change(edit: KernelChange) -> str:
    """Say which op and backend a changed kernel belongs to, and how it is checked."""
    coverage = edit.coverage
    kernel = coverage.kernel
    subject = f"{code_span(kernel.name)} of {code_span(coverage.op_type)} on {kernel.backend}"
    if edit.is_removed:
        return f"{subject} is no longer registered in {verbatim(relative(edit.path))}."
    verdict = _describe_status(edit)
    if coverage.check:
        verdict += f", at {verbatim(place(coverage.check))}"
    return f"{subject} (changed in {verbatim(relative(edit.path))}): {verdict}."


def describe_shared_code(shared: SharedCodeChange) -> str:
    backends = listing(sorted({kernel.backend for kernel in shared.kernels}))
    kernels = count(len(shared.kernels), "gradient kernel")
    return f"{verbatim(relative(shared.path))} is shared by {kernels}, on {backends}."


def probe_command(edit: KernelChange) -> str | None:
    """Return the command that tries a kernel, or None if its op has neither a test nor a public function."""
    coverage = edit.coverage
    kernel = coverage.kernel
    if edit.is_removed or kernel.is_for_selected_rows or not (coverage.tests or edit.function):
        return None
    words = ["no-grad-lint", "probe"]
    if coverage.tests:
        words += map(relative, coverage.tests[:_MAX_TESTS_IN_A_COMMAND])
        words += ["--jacobian", "--op", coverage.op_type]
    else:
        words += ["--api", str(edit.function)]
    if kernel.device_flag != "cpu":
        words += ["--device", kernel.device_flag]
    return shlex.join(words)


def probe_all_command(result: ReviewResult) -> str:
    return f"no-grad-lint probe --jacobian --since {result.merge_base[:_COMMIT_DIGITS]}"
