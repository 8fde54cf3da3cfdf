"""Finds the gradient checks that are worth little or nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Names, Remark, Span
from no_grad_lint.paddle.harness import FUNCTION_CHECKS


class NeverRun(NamedTuple):
    """A group of checks that do not count for the same reason, such as a skip."""

    cause: Remark
    op_types: Names
    classes: Names
    calls: tuple[Span, ...]


class OpNotRun(NamedTuple):
    """An op that has calls to `check_grad` in a folder, none of which counts."""

    op_type: str
    backend: str
    cause: Remark  # the commonest obstacle
    calls: tuple[Span, ...]
    is_compared_by_hand: bool = False  # which is then all that checks it


class LooseTolerance(NamedTuple):
    """A call that compares an op's gradients in some dtype with a tolerance of `LOOSE_TOLERANCE` or more."""

    span: Span
    op_type: str | None
    dtype: str | None
    tolerance: float
    classes: Names
    condition: Remark | None  # without which no class makes it so


def find_ops_not_run(evidence: Evidence) -> list[OpNotRun]:
    """Return the ops none of whose checks counts in some folder, those with the most calls first."""
    calls: defaultdict[tuple[str, str], set[Span]] = defaultdict(set)
    for check in evidence.everywhere.checks:
        if check.grad_check and check.op_type:
            calls[check.op_type, check.backend].add(check.span)
    ops = []
    for (op_type, backend), spans in calls.items():
        coverage, policy = evidence.in_folder(backend), evidence.inputs.policies[op_type]
        if cause := coverage.op_obstacle(op_type, policy):
            by_hand = any(check.strength.counts for check in coverage.of_op(op_type, policy))
            ops.append(OpNotRun(op_type, backend, cause, tuple(sorted(spans)), by_hand))
    return sorted(ops, key=lambda op: (-len(op.calls), op.op_type, op.backend))


def find_never_run(evidence: Evidence) -> list[NeverRun]:
    """Return the checks that do not count or that no test reaches, grouped by cause, in source order."""
    uses_by_obstacle = _uses_by_obstacle(evidence)
    groups = []
    for obstacle, uses in uses_by_obstacle.items():
        op_types = sorted({use.check.op_type for use in uses if use.check.op_type})
        calls = sorted({use.check.span for use in uses})
        groups.append(NeverRun(obstacle, tuple(op_types), _class_names(uses), tuple(calls)))
    groups += _higher_order_not_run(evidence)
    for cause in _dead_check_causes(evidence).difference(uses_by_obstacle):
        groups.append(NeverRun(cause, op_types=(), classes=(), calls=(cause.span,)))
    return sorted(groups, key=lambda group: (group.cause.span, group.cause.text))


def _higher_order_not_run(evidence: Evidence) -> Iterator[NeverRun]:
    """Yield the calls to `gradient_checker` and `assert_gradients` that count in no test, grouped by cause."""
    all_checks = [check for check in evidence.everywhere.checks if check.function in FUNCTION_CHECKS]
    counting = {check.span for check in all_checks if check.strength.counts}
    checks_by_obstacle = defaultdict(list)
    for check in all_checks:
        if check.strength.obstacle and check.span not in counting:
            checks_by_obstacle[check.strength.obstacle].append(check)
    for obstacle, checks in checks_by_obstacle.items():
        classes = dict.fromkeys(check.cls for check in checks if check.cls)
        yield NeverRun(obstacle, (), tuple(classes), tuple(sorted({check.span for check in checks})))


def _uses_by_obstacle(evidence: Evidence) -> dict[Remark, list[Use]]:
    """Group the uses that do not count by their obstacle.

    A check that runs on no device is left out if its test makes another check that counts. For example, a test may
    check in one way on a GPU and in another elsewhere, and be skipped without a GPU: it still tests the kernel.
    """
    running_tests = set()
    obstructed = []
    for use in evidence.uses:
        strength = use.strength
        if strength.obstacle is None:
            running_tests.add(_test_id(use))
        else:
            obstructed.append((use, strength.obstacle, strength.devices))

    uses_by_obstacle = defaultdict(list)
    for use, obstacle, devices in obstructed:
        if devices or _test_id(use) not in running_tests:
            uses_by_obstacle[obstacle].append(use)
    return uses_by_obstacle


def _test_id(use: Use) -> tuple[str, str, str]:
    return use.file, use.cls.name, use.check.test


def _dead_check_causes(evidence: Evidence) -> set[Remark]:
    """Return why each unreachable check is never reached, unless its test checks the same inputs by other calls."""
    # A subclass in another file may reach a call that is dead in its own.
    reached = {use.check.span for use in evidence.uses}
    causes = set()
    for facts in evidence.facts.values():
        for dead_check in facts.dead_checks:
            if not dead_check.is_redundant and dead_check.cause.span not in reached:
                causes.add(dead_check.cause)
    return causes


def find_loose_tolerances(evidence: Evidence) -> list[LooseTolerance]:
    """Return the calls with a loose tolerance, once for each op, dtype and tolerance, with the loosest first.

    Those that hang on a condition come last.
    """
    groups: defaultdict[tuple[Span, str | None, str | None, float], list[Use]] = defaultdict(list)
    for use in evidence.uses:
        strength = use.strength
        if strength.is_loose:
            groups[use.check.span, use.check.op_type, strength.dtype, strength.tolerance or 0].append(use)
    tolerances = []
    for (span, op_type, dtype, tolerance), uses in groups.items():
        conditions = min((use.strength.conditions for use in uses), key=len)
        condition = conditions[0] if conditions else None
        tolerances.append(LooseTolerance(span, op_type, dtype, tolerance, _class_names(uses), condition))
    tolerances.sort(key=lambda loose: (-loose.tolerance, loose.span, loose.op_type or "", loose.dtype or ""))
    return sorted(tolerances, key=lambda loose: loose.condition is not None)


def _class_names(uses: list[Use]) -> Names:
    return tuple(dict.fromkeys(use.cls.name for use in uses))
