"""Finds the kernels whose source a change touches, and the checks that reach them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.gaps import gaps_in
from no_grad_lint.evidence.kernels import KernelCoverage, kernel_coverage
from no_grad_lint.paddle import cpp
from no_grad_lint.paddle.kernels import Kernel
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.review.change import Change

MAX_OPS_A_FILE = 20  # a file that bears on more ops than this gets one line for them all

_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_MAX_WORDS_IN_A_NAME = 8


@dataclass(frozen=True)
class KernelChange:
    """A changed file, and one gradient kernel that it registers or that includes it."""

    path: str
    coverage: KernelCoverage
    is_removed: bool


@dataclass(frozen=True)
class SharedCodeChange:
    """A changed file on which too many gradient kernels depend to list them."""

    path: str
    kernels: list[Kernel]


def touched_kernels(change: Change) -> dict[str, list[Kernel]]:
    """Return the kernels, forward ones too, that depend on each C++ file that is edited outside its comments."""
    sources = change.head.policy("").kernel_sources
    removed = _removed_kernels(change)
    touched = {}
    for name in sorted(change.changed_sources):
        if _is_edited(change, name):
            path = change.head.path(name)
            touched[name] = sources.depending_on(path) + [kernel for kernel in removed if kernel.span.path == path]
    return touched


def _removed_kernels(change: Change) -> list[Kernel]:
    """Return the kernels that the changed files registered on the base, and that none of them does any more."""
    paths = sorted(map(change.head.path, change.changed_sources))
    before = [kernel for path in paths for kernel in change.base.policy("").kernel_sources.registered_in(path)]
    after = [kernel for path in paths for kernel in change.head.policy("").kernel_sources.registered_in(path)]
    kept = {(kernel.name, kernel.backend) for kernel in after}
    return [kernel for kernel in before if (kernel.name, kernel.backend) not in kept]


def kernel_changes(change: Change) -> tuple[list[KernelChange], list[SharedCodeChange]]:
    """Return the gradient kernels that a change touches, the unchecked first, and the files that many of them share.

    Of the kernels that share a file, those that its edited code names are listed all the same, if they are few.
    """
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
            edited_names = _names_in_edited_code(change, name)
            named = [kernel for kernel in kernels if normalize_name(kernel.name) in edited_names]
            if _are_many(named):
                named = []
            shared.append(SharedCodeChange(path, [kernel for kernel in kernels if kernel not in named]))
            kernels = named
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
    changes = [KernelChange(paths[coverage.kernel], coverage, coverage.kernel in removed) for coverage in coverages]
    return sorted(changes, key=lambda edit: (not edit.coverage.is_unchecked, edit.coverage.kernel.name)), shared


def _are_many(kernels: list[Kernel]) -> bool:
    return len({kernel.stem for kernel in kernels}) > MAX_OPS_A_FILE


def _names_in_edited_code(change: Change, name: str) -> set[str]:
    """Return every run of words within a name in the edited declarations, such as `tanhgrad` of `TanhGradFunctor`."""
    old, new = _declarations(change, name)
    names: set[str] = set()
    for identifier in set(re.findall(r"\w+", " ".join(set(old) ^ set(new)))):
        words = [word.lower() for word in _WORD_OF_A_NAME.findall(identifier)][:_MAX_WORDS_IN_A_NAME]
        for start in range(len(words)):
            names.update("".join(words[start:end]) for end in range(start + 1, len(words) + 1))
    return names


def _is_edited(change: Change, name: str) -> bool:
    old, new = _declarations(change, name)
    return " ".join(old) != " ".join(new)


def _declarations(change: Change, name: str) -> tuple[list[str], list[str]]:
    """Return the declarations of a C++ file on the base and on the head."""
    old = cpp.code_of(change.base.read(name) or b"")
    new = cpp.code_of(change.head.read(name) or b"")
    return cpp.declarations(old), cpp.declarations(new)
