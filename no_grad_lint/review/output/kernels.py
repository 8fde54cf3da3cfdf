"""Words what a review says of changed kernels."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from no_grad_lint.model.code_spans import code_span, verbatim
from no_grad_lint.model.wording import count, listing
from no_grad_lint.report.phrases import place
from no_grad_lint.review.kernels import KernelChange, SharedCodeChange
from no_grad_lint.review.run import ReviewResult
from no_grad_lint.source.files import relative

_MAX_TESTS_IN_A_COMMAND = 3
_COMMIT_DIGITS = 10


def kernel_lines(result: ReviewResult) -> Iterator[str]:
    """Yield a line for each changed kernel, and one for each file that many kernels share."""
    for edit in result.kernel_changes:
        command = probe_command(edit)
        line = describe_kernel_change(edit)
        if command and edit.coverage.tests:
            line += f" Try {code_span(command)}."
        elif command:
            line += f" If that is the op's function, try {code_span(command)}."
        yield line
    for shared in result.shared_code_changes:
        yield f"{describe_shared_code(shared)} Try {code_span(probe_all_command(result))}."


def describe_kernel_change(edit: KernelChange) -> str:
    """Say which op and backend a changed kernel belongs to, and how it is checked."""
    coverage = edit.coverage
    kernel = coverage.kernel
    subject = f"{code_span(kernel.name)} of {code_span(coverage.op_type)} on {kernel.backend}"
    if edit.is_removed:
        return f"{subject} is no longer registered in {verbatim(relative(edit.path))}."
    if coverage.status == "checked":
        verdict = f"its strongest check is {coverage.description}"
    elif coverage.is_unchecked:
        verdict = f"no check runs there, as {coverage.description}"
    else:
        verdict = coverage.description
    if coverage.check:
        verdict += f", at {verbatim(place(coverage.check))}"
    return f"{subject} (changed in {verbatim(relative(edit.path))}): {verdict}."


def describe_shared_code(shared: SharedCodeChange) -> str:
    backends = listing(sorted({kernel.backend for kernel in shared.kernels}))
    kernels = count(len(shared.kernels), "gradient kernel")
    return f"{verbatim(relative(shared.path))} is shared by {kernels}, on {backends}."


def probe_command(edit: KernelChange) -> str | None:
    """Return the command that tries a kernel. Without an op test that checks a gradient, it guesses the function."""
    coverage = edit.coverage
    kernel = coverage.kernel
    if edit.is_removed or kernel.is_sparse:
        return None
    words = ["no-grad-lint", "probe"]
    if coverage.tests:
        words += map(relative, coverage.tests[:_MAX_TESTS_IN_A_COMMAND])
        words += ["--jacobian", "--op", coverage.op_type]
    else:
        words += ["--api", coverage.likely_api]
    if "custom" in kernel.devices:
        words += ["--device", kernel.backend]
    elif "cpu" not in kernel.devices:
        words += ["--device", kernel.devices[0]]
    return shlex.join(words)


def probe_all_command(result: ReviewResult) -> str:
    return f"no-grad-lint probe --jacobian --since {result.merge_base[:_COMMIT_DIGITS]}"
