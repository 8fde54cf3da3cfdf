"""Finds the gradient kernels that a backend registers and that none of its tests checks."""

from __future__ import annotations

import os
from typing import NamedTuple

from no_grad_lint.evidence.kernels import KernelCoverage, kernel_coverage
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import UnguardedOutput
from no_grad_lint.paddle.families import Family
from no_grad_lint.project.policy import Policy
from no_grad_lint.rules import judge
from no_grad_lint.source.walk import Walker
from no_grad_lint.survey.discovery import Discovered
from no_grad_lint.survey.gather import Surveyor
from no_grad_lint.survey.kernel_facts import kernel_facts


class BackendKernels(NamedTuple):
    """The gradient kernels that are registered for one backend, such as "GPU" or "npu"."""

    backend: str
    total: int
    kernels: list[KernelCoverage]  # all of them, unless some ops were chosen
    borrows_tests: bool  # its CI also runs tests from Paddle's submodule, which are not audited

    @property
    def unchecked(self) -> list[KernelCoverage]:
        return [coverage for coverage in self.kernels if coverage.is_unchecked]


def audit_kernels(surveyor: Surveyor, discovered: Discovered, evidence: Evidence) -> list[BackendKernels]:
    """Return the kernels of each backend whose tests were all audited. Of the others, nothing can be said."""
    backends = []
    for (_, family), policy in _families_in(evidence).items():
        if _has_unseen_test(surveyor, discovered, policy, family):
            continue
        borrows = bool(family.folder and policy.schedule.borrowed_tests(family.folder))
        registered = policy.kernel_sources.gradient_kernels(family)
        kernels = [kernel for kernel in registered if not kernel.is_for_selected_rows]
        by_backend: dict[str, dict[str, KernelCoverage]] = {}
        for coverage in kernel_coverage(evidence, kernels, policy):
            backend = family.name if family.folder else coverage.kernel.backend
            by_backend.setdefault(backend, {}).setdefault(coverage.kernel.name, coverage)
        for backend, by_name in by_backend.items():
            backends.append(BackendKernels(backend, len(by_name), [by_name[name] for name in sorted(by_name)], borrows))
    return sorted(backends, key=lambda kernels: kernels.backend.lower())


def unguarded_outputs(discovered: Discovered, evidence: Evidence) -> list[UnguardedOutput]:
    """Return what NG011 reports of the kernels in the audit's paths, and of those that its tests are written for."""
    sources = dict(discovered.kernel_sources)
    for (_, family), policy in _families_in(evidence).items():
        sources.update((kernel.span.path, policy) for kernel in policy.kernel_sources.gradient_kernels(family))
    facts = kernel_facts(sources)
    reported = {finding.span for finding in judge(Evidence(facts, sources.__getitem__))}
    outputs = {output for each in facts.values() for output in each.unguarded_outputs if output.span in reported}
    return sorted(outputs, key=lambda output: (output.backend.lower(), output.kernel, output.span))


def _families_in(evidence: Evidence) -> dict[tuple[str, Family], Policy]:
    """Return a policy for each family that has a test, with the root of its project."""
    policies: dict[tuple[str, Family], Policy] = {}
    for path in evidence.facts:
        policy = evidence.policy(path)
        policies.setdefault((policy.project.root, policy.family_of(path)), policy)
    return policies


def _has_unseen_test(surveyor: Surveyor, discovered: Discovered, policy: Policy, family: Family) -> bool:
    """Tell whether a family has a gradient test that the audit's paths leave out."""
    walker = Walker(policy.files, policy.project.root)
    for top in policy.test_folders(family):
        for path in walker.python_files(top):
            if path in discovered.files or policy.family_of(path) != family or not policy.files.is_file(path):
                continue
            try:
                if surveyor.triage(surveyor.policies.at(os.path.dirname(path))).may_check_gradients(path):
                    return True
            except LintError:  # it has a broken config of its own, so it cannot be judged
                return True
    return False
