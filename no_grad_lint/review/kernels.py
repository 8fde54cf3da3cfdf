"""Finds the kernels whose source a change touches, and the checks that reach them.

An edit counts for the kernels whose functions reach it, in a header or in a file that is compiled apart. One that leads
to no kernel counts for all that include its file.
"""

from __future__ import annotations

from dataclasses import dataclass

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.gaps import gaps_in
from no_grad_lint.evidence.kernels import KernelCoverage, kernel_coverage
from no_grad_lint.paddle.kernels import Kernel
from no_grad_lint.review.change import Change
from no_grad_lint.review.edited_code import edited_definitions, kernels_reached
from no_grad_lint.review.gradient_rules import holds_rules

MAX_OPS_A_FILE = 20  # a file that bears on more ops than this gets one line for them all


@dataclass(frozen=True)
class KernelChange:
    """A changed file, and one gradient kernel that it registers or that includes it."""

    path: str
    coverage: KernelCoverage
    is_removed: bool
    function: str | None  # a public one that runs the kernel, if no op test does


@dataclass(frozen=True)
class SharedCodeChange:
    """A changed file on which too many gradient kernels depend to list them."""

    path: str
    kernels: list[Kernel]


def touched_kernels(change: Change) -> dict[str, list[Kernel]]:
    """Return the kernels, forward ones too, that use what is edited in each C++ file, outside its comments."""
    sources = change.head.policy("").kernel_sources
    removed = _removed_kernels(change)
    touched = {}
    for name in sorted(change.changed_sources):
        if not holds_rules(name) and (edited := edited_definitions(change, name)):
            path = change.head.path(name)
            gone = [kernel for kernel in removed if kernel.span.path == path]
            touched[name] = kernels_reached(sources, path, edited) + gone
    return touched


def _removed_kernels(change: Change) -> list[Kernel]:
    """Return the kernels that the changed files registered on the base, and that none of them does any more."""
    paths = sorted(map(change.head.path, change.changed_sources))
    before = [kernel for path in paths for kernel in change.base.policy("").kernel_sources.registered_in(path)]
    after = [kernel for path in paths for kernel in change.head.policy("").kernel_sources.registered_in(path)]
    kept = {(kernel.name, kernel.backend) for kernel in after}
    return [kernel for kernel in before if (kernel.name, kernel.backend) not in kept]


def kernel_changes(change: Change) -> tuple[list[KernelChange], list[SharedCodeChange]]:
    """Return the gradient kernels that a change touches, the unchecked first, and the edits that many of them share."""
    if not change.changed_sources:
        return [], []
    head = change.head
    definitions = head.policy("").definitions
    paths: dict[Kernel, str] = {}
    shared = []
    for name, all_kernels in touched_kernels(change).items():
        path = head.path(name)
        kernels = [kernel for kernel in all_kernels if kernel.order]
        if _are_many(kernels):
            shared.append(SharedCodeChange(path, kernels))
            continue
        for kernel in kernels:
            if kernel not in paths or kernel.span.path == path:
                paths[kernel] = path
    if not paths:
        return [], shared

    families = {kernel.family for kernel in paths}
    tests = head.tests_of_ops({op_type for kernel in paths for op_type in kernel.op_types(definitions)})
    tests_of_families = {test for test in tests if head.policy("").family_of(head.path(test)) in families}
    evidence = head.evidence(tests_of_families, Interest.TESTS)
    evidence = head.with_gaps_filled(gaps_in(kernels=kernel_coverage(evidence, paths, head.policy(""))), evidence)
    removed = _removed_kernels(change)
    coverages = kernel_coverage(evidence, paths, head.policy(""))
    functions = head.policy("").op_functions
    changes = [
        KernelChange(
            paths[it.kernel], it, it.kernel in removed, None if it.tests else functions.public_name(it.op_type)
        )
        for it in coverages
    ]
    return sorted(changes, key=lambda edit: (not edit.coverage.is_unchecked, edit.coverage.kernel.name)), shared


def _are_many(kernels: list[Kernel]) -> bool:
    return len({kernel.stem for kernel in kernels}) > MAX_OPS_A_FILE
