"""Tells which checks reach a gradient kernel, or why none does."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from no_grad_lint.evidence.checks import Check
from no_grad_lint.evidence.strength import describe_devices, describe_strength, rank
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Names, Span
from no_grad_lint.paddle.families import Family
from no_grad_lint.paddle.harness import DERIVATIVES, may_compare_by_hand
from no_grad_lint.paddle.kernels import Kernel
from no_grad_lint.paddle.op_functions import functions_named_in
from no_grad_lint.paddle.op_names import current_name, op_type_of
from no_grad_lint.project.policy import Policy
from no_grad_lint.source.walk import Walker

KernelStatus = Literal["checked", "unknown", "not-run", "other-device", "no-check", "no-test"]


@dataclass(frozen=True)
class KernelCoverage:
    """What the tests of its family do for one gradient kernel."""

    kernel: Kernel
    op_type: str
    status: KernelStatus
    description: str  # of the strongest check, or of why there is none
    tests: Names = ()  # the files with a `check_grad` of the op, counting or not; its namesakes come first
    check: Span | None = None  # the strongest check, or one that would reach the kernel if it counted

    @property
    def is_unchecked(self) -> bool:
        """Tell whether it is known that no check reaches the kernel."""
        return self.status not in ("checked", "unknown")

    @property
    def is_worth_a_search(self) -> bool:
        """Tell whether further tests should be read for a comparison by hand."""
        if self.kernel.is_sparse:
            return self.status != "checked"
        return self.is_unchecked and not self.kernel.is_for_selected_rows


def kernel_coverage(evidence: Evidence, kernels: Iterable[Kernel], policy: Policy) -> list[KernelCoverage]:
    checks_of = cache(lambda family: _KernelChecks(evidence, family, policy))
    return [checks_of(kernel.family).coverage(kernel) for kernel in kernels]


class _KernelChecks:
    """The checks that may reach the kernels of one family."""

    def __init__(self, evidence: Evidence, family: Family, policy: Policy) -> None:
        self._coverage = evidence.in_family(family)
        self._family = family
        self._policy = policy
        # An op test also runs the kernels of its op's successor, and in some modes those of its `python_api`.
        self._by_other_op: defaultdict[str, list[Check]] = defaultdict(list)
        for check in self._coverage.checks:
            if grad_check := check.grad_check:
                if grad_check.api and grad_check.setting.modes_on:
                    self._by_other_op[op_type_of(grad_check.api.rpartition(".")[2], policy.definitions)].append(check)
                self._by_other_op[self._successor(check.op_type or "")].append(check)
        self._tested = set(map(self._successor, self._coverage.tested_ops))

    def _successor(self, op_type: str) -> str:
        return op_type_of(current_name(op_type, self._policy.definitions), self._policy.definitions)

    def _sparse_test_naming(self, op_type: str, followed: set[str]) -> str | None:
        """Return a further test that takes a gradient, and names an op's function or a longer name, as `max_pool3d` is.

        Sparse ops are only ever compared by hand, often through methods and operators, which are not followed.
        """
        functions = (self._policy.op_functions.namesake(op_type), *self._policy.op_functions.of_op(op_type))
        tests = ((path, words) for path, words in self._sparse_tests.items() if path not in followed)
        return next((path for path, words in tests if any(word.startswith(functions) for word in words)), None)

    @cached_property
    def _sparse_tests(self) -> dict[str, set[str]]:
        """The words of each test that may compare a gradient of sparse tensors."""
        policy = self._policy
        walker = Walker(policy.files, policy.project.root)
        paths = (path for top in policy.test_folders(self._family) for path in walker.python_files(top))
        sources = {path: policy.files.read_or_empty(path) for path in sorted(paths)}
        return {
            path: functions_named_in(source)
            for path, source in sources.items()
            if b".sparse" in source and may_compare_by_hand(source) and policy.family_of(path) == self._family
        }

    def coverage(self, kernel: Kernel) -> KernelCoverage:
        """Return the strongest check that reaches a kernel, or the reason why none does."""
        op_types = kernel.op_types(self._policy.definitions)
        op_checks = [check for op_type in op_types for check in self._by_other_op.get(op_type, ())]
        checks = [check for op in op_types for check in self._coverage.of_op(op, self._policy, kernel.order)]
        checks += op_checks if kernel.order == 1 else ()
        files = {check.file for check in op_checks if check.op_type == op_types[0]}
        tests = tuple(sorted(files, key=lambda path: (op_types[0] not in os.path.basename(path), len(path), path)))

        def result(status: KernelStatus, description: str, check: Span | None = None) -> KernelCoverage:
            return KernelCoverage(kernel, op_types[0], status, description, tests, check)

        if kernel.is_for_selected_rows:
            return result("no-test", "no op test has selected rows")
        reaching = [
            check for check in checks if check.strength.counts and set(kernel.devices) & set(check.strength.devices)
        ]
        sure = [check for check in reaching if any(check.is_surely_of(op) for op in op_types) or check.grad_check]
        if best := min(sure, key=lambda check: (rank(check.strength), check.span), default=None):
            return result("checked", f"{code_span(best.function)} ({describe_strength(best.strength)})", best.span)
        if reaching:
            return result("unknown", f"a test of {code_span(reaching[0].api or '')} may check it", reaching[0].span)
        if kernel.order == 1 and any(map(self._coverage.may_have_more, op_types)):
            return result("unknown", "its tests may check it in a way that was not followed")
        if kernel.is_sparse and (test := self._sparse_test_naming(op_types[0], {check.file for check in checks})):
            return result("unknown", "a test may compare it by hand, in a way that was not followed", Span(test))
        checks = [check for check in checks if check.kind != "by-hand"] or checks
        for check in checks:
            if check.strength.obstacle and set(kernel.devices) & set(check.requested_devices):
                return result("not-run", check.strength.obstacle.text, check.strength.obstacle.span)
        if checks:
            description = f"the op's checks do not ask for {describe_devices(kernel.devices)}"
            return result("other-device", description, checks[0].span)
        if self._tested.intersection(op_types):
            return result("no-check", f"the op's tests check no {DERIVATIVES[kernel.order]}")
        if kernel.is_sparse:
            return result("no-test", "no test that takes a gradient names its function")
        return result("no-test", "this backend has no op test of the op")
