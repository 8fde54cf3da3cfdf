"""Tells which checks reach a gradient kernel, or why none does."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Literal

from no_grad_lint.evidence.strength import Strength, describe_devices, describe_strength, strongest
from no_grad_lint.evidence.uses import Evidence, HigherOrderUse, Use
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import GradCheck, Names, Span
from no_grad_lint.paddle.families import Family
from no_grad_lint.paddle.harness import DERIVATIVES, GRADIENT_OP_SUFFIX
from no_grad_lint.paddle.kernels import Kernel
from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.paddle.op_names import current_name, op_type_of

KernelStatus = Literal["checked", "unknown", "not-run", "other-device", "no-check", "no-test"]


@dataclass(frozen=True)
class KernelCoverage:
    """What the tests of its family do for one gradient kernel."""

    kernel: Kernel
    op_type: str
    likely_api: str  # the function that is named after the op, which may not exist
    status: KernelStatus
    description: str  # of the strongest check, or of why there is none
    tests: Names = ()  # the files in which an op test checks the op's gradient, whether or not that counts
    check: Span | None = None  # the strongest check, or one that would reach the kernel if it counted

    @property
    def is_unchecked(self) -> bool:
        """Tell whether it is known that no check reaches the kernel."""
        return self.status not in ("checked", "unknown")


class KernelChecks:
    """The checks of some tests, indexed by the family and the op that they are about."""

    def __init__(self, evidence: Evidence, definitions: OpDefinitions | None) -> None:
        self._evidence = evidence
        self._definitions = definitions
        self._families = {path: evidence.policy(path).family_of(path) for path in evidence.facts}
        self._uses: defaultdict[tuple[Family, str], list[Use]] = defaultdict(list)
        self._uses_of_order = cache(self._select_uses_of_order)
        self._tested: set[tuple[Family, str]] = set()
        self._unfollowed: set[tuple[Family, str]] = set()  # these may have checks that the analysis did not follow
        for use in evidence.distinct_uses:
            for op_type in self._ops_run_by(use.check):
                self._uses[self._key(self._families[use.file], op_type)].append(use)
        for path, facts in evidence.facts.items():
            op_types = {op_type for cls in facts.classes for op_type in cls.op_types}
            keys = {self._key(self._families[path], op_type) for op_type in op_types}
            self._tested |= keys
            if facts.may_hide_checks:
                self._unfollowed |= keys

    def _ops_run_by(self, check: GradCheck) -> set[str]:
        """Return a check's op, and the one that its `python_api` is named after if some execution mode calls that."""
        op_types = {check.op_type} if check.op_type else set()
        if check.api and check.setting.modes_on:
            op_types.add(op_type_of(check.api.rpartition(".")[2], self._definitions))
        return op_types

    def _key(self, family: Family, op_type: str) -> tuple[Family, str]:
        """Return a key that is the same for an op's legacy name and its current one."""
        return family, op_type_of(current_name(op_type, self._definitions), self._definitions)

    def coverage(self, kernel: Kernel) -> KernelCoverage:
        """Return the strongest check that reaches a kernel, or the reason why none does."""
        op_types = kernel.op_types(self._definitions)
        keys = [(kernel.family, op_type) for op_type in op_types]
        op_uses = [use for key in keys for use in self._uses.get(key, ())]
        uses: list[Use | HigherOrderUse] = [*op_uses] if kernel.order == 1 else []
        uses += self._higher_order_uses(kernel, op_types)
        tests = tuple(sorted({use.file for use in op_uses}))
        api = f"paddle.{current_name(op_types[0], self._definitions)}"

        def result(status: KernelStatus, description: str, check: Span | None = None) -> KernelCoverage:
            return KernelCoverage(kernel, op_types[0], api, status, description, tests, check)

        if kernel.is_sparse:
            return result("no-test", "no op test has sparse tensors or selected rows")
        reaching = {use.strength: use for use in reversed(uses) if set(kernel.devices) & set(use.strength.devices)}
        best = strongest(reaching)
        if best:
            return result("checked", _describe_check(reaching[best], best), reaching[best].check.span)
        backward_keys = {(kernel.family, op_type + GRADIENT_OP_SUFFIX) for op_type in op_types}
        if kernel.order == 1 and (self._unfollowed.intersection(keys) or self._tested & backward_keys):
            return result("unknown", "its tests may check it in a way that was not followed")
        for use in uses:
            if use.strength.obstacle and set(kernel.devices) & set(use.check.setting.devices):
                return result("not-run", use.strength.obstacle.text, use.strength.obstacle.span)
        if uses:
            description = f"the op's checks do not ask for {describe_devices(kernel.devices)}"
            return result("other-device", description, uses[0].check.span)
        if self._tested.intersection(keys):
            return result("no-check", f"the op's tests check no {DERIVATIVES[kernel.order]}")
        return result("no-test", "this backend has no op test of the op")

    def _higher_order_uses(self, kernel: Kernel, op_types: Names) -> list[HigherOrderUse]:
        """Return the calls to `gradient_checker` or `assert_gradients` that check a kernel's op to its order."""
        return [use for use in self._uses_of_order(kernel.family, kernel.order) if any(map(use.is_of_op, op_types))]

    def _select_uses_of_order(self, family: Family, order: int) -> list[HigherOrderUse]:
        uses = self._evidence.higher_order_uses
        return [use for use in uses if self._families[use.file] == family and use.checks_order(order)]


def _describe_check(use: Use | HigherOrderUse, strength: Strength) -> str:
    if isinstance(use, HigherOrderUse):
        return code_span(use.check.function)
    return f"`check_grad` ({describe_strength(strength)})"
