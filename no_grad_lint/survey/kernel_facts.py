"""Gets the facts of kernels' source files. They are read in this process, and not cached one by one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from no_grad_lint.analysis.triage.directives import cpp_ignore_comments
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import FileFacts, Remark, Span
from no_grad_lint.paddle.kernels import COMPILED_SUFFIXES
from no_grad_lint.project.policy import Policy
from no_grad_lint.survey.gather import Survey

if TYPE_CHECKING:
    from no_grad_lint.kernel_code.null_uses import KernelReader


def with_kernel_facts(survey: Survey) -> Survey:
    """Return a survey with the facts of the kernel sources that it discovered."""
    facts = kernel_facts(survey.discovered.kernel_sources)
    return replace(survey, facts=dict(sorted({**survey.facts, **facts}.items()))) if facts else survey


def kernel_facts(sources: Mapping[str, Policy]) -> dict[str, FileFacts]:
    """Return the facts of those files that have any."""
    readers: dict[str, KernelReader] = {}  # by the root of each project
    facts = {}

    @cache
    def has_every_kernel(policy: Policy) -> bool:
        """Tell whether all the project's gradient kernels are among the sources, so that no header adds a finding."""
        return all(path in sources for path in policy.kernel_sources.gradient_files)

    for path, policy in sources.items():
        try:
            is_compiled = path.endswith(COMPILED_SUFFIXES)
            found = _facts_of(path, policy, readers, is_read=is_compiled or not has_every_kernel(policy))
        except LintError as error:
            found = FileFacts(unreadable=(Remark(Span(path), str(error)),))
        if found.unguarded_outputs or found.ignores or found.unreadable:
            facts[path] = found
    return facts


def _facts_of(path: str, policy: Policy, readers: dict[str, KernelReader], *, is_read: bool) -> FileFacts:
    """Without `is_read`, only the file's comments are wanted."""
    data = policy.kernel_sources.read(path)
    outputs = []
    if is_read and (b"_grad" if path.endswith(COMPILED_SUFFIXES) else b"Tensor") in data:
        from no_grad_lint.kernel_code.null_uses import KernelReader  # which loads the parser

        root = policy.project.root
        if root not in readers:
            readers[root] = KernelReader(policy.kernel_sources, policy.definitions)
        outputs = readers[root].unguarded_outputs(path)
    # A use may lie in a header, and so may the comment that silences it.
    paths = dict.fromkeys([path, *(output.span.path for output in outputs)])
    ignores = (comment for each in paths for comment in cpp_ignore_comments(each, policy.kernel_sources.read(each)))
    return FileFacts(unguarded_outputs=tuple(outputs), ignores=tuple(ignores))
