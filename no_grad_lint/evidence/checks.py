"""Defines the one record for every kind of check, and makes it from each kind of fact."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from no_grad_lint.evidence.strength import Strength, strength
from no_grad_lint.model.facts import FunctionCheck, GradCheck, Names, Setting, Span
from no_grad_lint.paddle.harness import ASSERTIONS
from no_grad_lint.paddle.op_functions import function_name
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.schedule import BorrowedTest, Scheduling

Kind = Literal["check_grad", "gradient_checker", "assert_gradients", "by-hand", "borrowed"]


@dataclass(frozen=True, eq=False, slots=True)
class Check:
    """One test comparing gradients. It is of the op `op_type`, unless it checks the function `api`."""

    kind: Kind
    function: str  # the one that it calls; for a borrowed test, the test's name
    file: str  # the test file; the call may lie in another
    policy: Policy
    cls: str  # empty if no test gets to it in a way that was followed
    test: str
    span: Span
    strength: Strength
    requested_devices: Names  # those that its code asks for, whatever CMake allows
    op_type: str | None
    api: str | None = None
    tensors: Names = ()  # the known names of the tensors that it varies
    tensor_count: int = 0  # all of those, or 0 if that is not known
    grad_check: GradCheck | None = None  # for `check_grad`, which names the op's own inputs

    @property
    def backend(self) -> str:
        return os.path.dirname(self.file)

    def is_surely_of(self, op_type: str) -> bool:
        """Tell whether it is known to run an op. A function may choose among several."""
        if self.api is None:
            return self.op_type == op_type
        return self.kind != "borrowed" and self.policy.op_functions.of_op(op_type).get(function_name(self.api), False)

    def checks_order(self, order: int) -> bool:
        """Tell whether it checks a derivative. Only `assert_gradients` also checks those below its own."""
        return order == self.strength.order or (self.kind == "assert_gradients" and order < self.strength.order)


def op_check(check: GradCheck, cls: str, file: str, policy: Policy, scheduling: Scheduling) -> Check:
    return Check(
        kind="check_grad",
        function="check_grad",
        file=file,
        policy=policy,
        cls=cls,
        test=check.test,
        span=check.span,
        strength=strength(check, scheduling, policy, file),
        requested_devices=check.setting.devices,
        op_type=check.op_type,
        grad_check=check,
    )


def function_checks(facts: Iterable[tuple[FunctionCheck, Scheduling]], file: str, policy: Policy) -> Iterator[Check]:
    """Yield one check for all the runs of a call in one test, such as those over a list of places."""
    runs: defaultdict[Hashable, list[tuple[FunctionCheck, Strength]]] = defaultdict(list)
    for fact, scheduling in facts:
        key = fact.cls, fact.test, fact.span, fact.order, fact.api, fact.setting.dtype
        runs[key].append((fact, strength(fact, scheduling, policy, file)))
    for group in runs.values():
        fact, _ = max(group, key=lambda run: run[0].input_count)
        kind: Kind = "assert_gradients" if fact.function in ASSERTIONS else "gradient_checker"
        yield Check(
            kind="by-hand" if fact.is_by_hand else kind,
            function=fact.function,
            file=file,
            policy=policy,
            cls=fact.cls,
            test=fact.test,
            span=fact.span,
            strength=_combined([worth for _, worth in group]),
            requested_devices=fact.setting.devices,
            op_type=None if fact.api else fact.op_type,
            api=fact.api,
            tensors=fact.inputs or (),
            tensor_count=fact.input_count,
        )


def _combined(strengths: list[Strength]) -> Strength:
    """Return the least conditional of the runs that count, with the devices of them all."""
    counting = [worth for worth in strengths if worth.counts] or strengths[:1]
    devices = dict.fromkeys(device for worth in counting for device in worth.devices)
    return replace(min(counting, key=lambda worth: len(worth.conditions)), devices=tuple(devices))


def borrowed_check(test: BorrowedTest, policy: Policy) -> Check:
    """Return what a test whose source is not at hand may check: any input of the function that it is named after."""
    setting = Setting(("custom",), max_relative_error=None, atol=None)
    file = test.span.path
    # Whether the submodule has the file is a condition of CMake's, but no real one.
    scheduling = test.scheduling._replace(conditions=())
    worth = strength(FunctionCheck(test.span, test.name, 1, setting), scheduling, policy, file)
    subject = test.name.removeprefix("test_").removesuffix("_op")
    return Check("borrowed", test.name, file, policy, "", "", test.span, worth, setting.devices, subject, api=subject)
