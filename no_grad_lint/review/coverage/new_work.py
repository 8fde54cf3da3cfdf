"""Finds the gradients that a change brings, by an op's definition or by a test, and that no check will cover."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.strength import LOOSE_TOLERANCE
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.paddle.families import GENERAL, Family
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.project.policy import Policy
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.gradient_code import (
    has_gradient_code,
    has_gradient_in_operator,
    moves_definition,
    operator_code,
)
from no_grad_lint.review.coverage.impact import Harm, describe_inputs
from no_grad_lint.review.coverage.input_checks import Affected
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.coverage.op_tests import OpTests, TestsByOp, differentiable_inputs, tests_by_op
from no_grad_lint.review.definitions import RedefinedOp, redefined_ops
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import relative

# The calls by which a test gets a gradient to compare for itself. The last is a private method of `OpTest`.
_TAKES_A_GRADIENT = re.compile(rb"\.backward\(|\bgrad\(|\bgradients\(|\._get_gradient\(")


def new_work_losses(change: Change) -> Iterator[Loss]:
    """Yield a loss for each op with new gradients that no check covers, or only a loose one."""
    redefined = [op for op in redefined_ops(change) if not op.is_renamed]
    gained = {op.op_type: (op, names) for op in redefined if (names := _gained_gradients(op))}
    # The changed files alone are read first, since most changes bring no gradient that they do not check themselves.
    changed_tests = change.changed & change.scope
    after = tests_by_op(change.head.evidence(changed_tests, Interest.TESTS))
    before = tests_by_op(change.base.evidence(changed_tests, Interest.TESTS))
    suspects = [key for key in list(after) if _new_gaps(before[key], after[key])]
    op_types = gained.keys() | {op_type for op_type, _ in suspects}
    if not op_types:
        return

    evidence = _evidence_of(change.head, op_types, changed_tests)
    all_after = tests_by_op(evidence)
    all_before = tests_by_op(_evidence_of(change.base, op_types, changed_tests))
    reported: set[tuple[str, str]] = set()
    for op, names in gained.values():
        if _is_new_to_paddle(change, op, all_before):
            for loss in _definition_losses(op, names, all_after, evidence):
                reported.update((op.op_type, normalize_name(name)) for name in names)
                yield _with_tests_by_hand(loss, change)
    for key in suspects:
        op_type, family = key
        gaps = _new_gaps(before[key], after[key]) & _new_gaps(all_before[key], all_after[key])
        names = [name for name in sorted(gaps) if family != GENERAL or (op_type, normalize_name(name)) not in reported]
        if code := operator_code(change.head, change, op_type):
            names = [name for name in names if has_gradient_in_operator(code, name)]
        policy = evidence.policy(after[key].classes[0][0])
        for loss in _test_losses(op_type, family, names, after[key], all_after[key], policy):
            yield _with_tests_by_hand(loss, change)


def _with_tests_by_hand(loss: Loss, change: Change) -> Loss:
    """Point the reviewer to the changed tests that may compare the op's gradient in a way that is not counted."""
    if loss.kind != "new-unchecked":
        return loss
    op_name = (loss.op_type or "").encode()
    sources = {name: change.head.read(name) or b"" for name in sorted(change.changed & change.scope)}
    names = [name for name, source in sources.items() if op_name in source and _TAKES_A_GRADIENT.search(source)]
    tests = [relative(change.head.path(name)) for name in names if os.path.basename(name).startswith("test")]
    if not tests:
        return loss
    return replace(loss, cause=f"{loss.cause}; a gradient that is taken by hand, as in {tests[0]}, does not count")


def _evidence_of(side: Side, op_types: set[str], changed_tests: set[str]) -> Evidence:
    return side.evidence(side.tests_of_ops(op_types) | changed_tests, Interest.TESTS)


def _new_gaps(before: OpTests, after: OpTests) -> set[str]:
    """Return the inputs that are new and unchecked, and those whose first check is loose."""
    old_names = set(map(normalize_name, before.cells))
    checked_names = {normalize_name(name) for name in before.cells if before.is_checked(name)}
    has_unknown_inputs = any(sighting.inputs is None for _, cls in before.classes for sighting in cls.sightings)
    gaps = set()
    for name in after.cells:
        is_new = normalize_name(name) not in old_names and not has_unknown_inputs
        is_first_check = normalize_name(name) not in checked_names and (is_new or before.is_unchecked(name))
        is_unchecked = after.is_unchecked(name) or after.misses_device
        if (is_new and is_unchecked) or (is_first_check and after.loose_tolerance(name)):
            gaps.add(name)
    return gaps


def _gained_gradients(op: RedefinedOp) -> list[str]:
    """Return the inputs that get a gradient by an op's new definition. Renaming an input gains none."""
    old = op.before.differentiable_inputs(op.op_type)
    new = op.after.differentiable_inputs(op.op_type)
    was_unclear = op.before.location(op.op_type) and not old and not op.before.lacks_backward(op.op_type)
    if was_unclear or len(new) <= len(old):
        return []
    return [name for name in new if not op.before.has_gradient(op.op_type, name)]


def _is_new_to_paddle(change: Change, op: RedefinedOp, before: TestsByOp) -> bool:
    """Tell whether an op's gradients are new, and have not merely moved into the definitions from C++ or other YAML."""
    if op.before.differentiable_inputs(op.op_type):
        return True
    if any(op_type == op.op_type and tests.has_check for (op_type, _), tests in before.items()):
        return False
    return not (moves_definition(change, op.op_type) or has_gradient_code(change.base, op.op_type, op.after))


def _definition_losses(op: RedefinedOp, names: list[str], after: TestsByOp, evidence: Evidence) -> Iterator[Loss]:
    """Yield the losses for the gradients that an op's definition brings. A check on any backend covers one."""
    op_type = op.op_type
    tests = OpTests()
    for (tested_op, _), family_tests in after.items():
        if tested_op == op_type:
            tests.classes += family_tests.classes
            tests.uses += family_tests.uses
            for name, cells in family_tests.cells.items():
                tests.cells[name] += cells
    spellings = {normalize_name(name): name for name in tests.cells}
    names = [spellings.get(normalize_name(name), name) for name in names]
    span = op.after.location(op_type)
    # A check that names the inputs otherwise than the definition does, or not at all, may cover any of them.
    has_other_names = any(
        tests.is_checked(name) and op.after.has_gradient(op_type, name) is None for name in spellings.values()
    )
    has_api_check = not tests.classes and any(use.is_of_op(op_type) for use in evidence.first_order_uses)
    has_unknown_check = any(check.checked is None for _, cls in tests.classes for check in cls.checks)
    if span is None or has_other_names or has_api_check or has_unknown_check:
        return
    unchecked = [name for name in names if name not in tests.cells or tests.is_unchecked(name)]
    if unchecked:
        yield _unchecked_loss(op_type, unchecked, tests, span, where="")
    yield from _loose_losses(op_type, names, tests)


def _test_losses(
    op_type: str, family: Family, names: list[str], changed: OpTests, tests: OpTests, policy: Policy
) -> Iterator[Loss]:
    """Yield the losses for the inputs that a family's `changed` tests bring, among all its `tests` of the op."""
    differentiable = differentiable_inputs(op_type, family, changed, tests, policy)
    misses_kernel = tests.misses_device and bool(policy.gradient_kernels(op_type, family))
    unchecked = [name for name in names if name in differentiable and (misses_kernel or tests.is_unchecked(name))]
    if unchecked:
        where = f" for {family.name}" if family.name else ""
        yield _unchecked_loss(op_type, unchecked, changed, changed.classes[0][1].span, where)
    yield from _loose_losses(op_type, names, tests)


def _unchecked_loss(op_type: str, names: list[str], tests: OpTests, fallback: Span, where: str) -> Loss:
    """Return the loss for new inputs that no check covers. It points at where a check could be added."""
    checks = [use.check for use in tests.uses]
    span = fallback
    if written := [use for use in tests.uses if use.check.compared.intersection(names)]:
        span = written[0].check.span
        if obstacle := written[0].strength.obstacle:
            advice = f"get its check to run, as {obstacle.text}"
        else:
            advice = "give the device's place to `check_grad_with_place`"
    elif unpaired := [check for check in checks if set(check.unpaired).intersection(names)]:
        span = unpaired[0].span
        advice = f"add the expected gradient of {quoted(names)} to `user_defined_grads`"
    elif checks:
        span = checks[0].span
        advice = f"add {quoted(names)} to the inputs of a `check_grad`"
    elif tests.classes:
        span = tests.classes[0][1].span
        advice = f"add a `check_grad` of {quoted(names)} to {code_span(tests.classes[0][1].name)}"
    else:
        advice = "add an `OpTest` with a `check_grad`, or call `assert_gradients`"
    subject = describe_inputs((op_type, name) for name in names)
    return Loss(
        kind="new-unchecked",
        op_type=op_type,
        subject=", ".join(sorted(names)),
        span=span,
        impact=f"the change brings {subject}, which no check{where} covers",
        cause=advice,
        parts=frozenset(("new", op_type, name, where) for name in names),
        harm=Harm.UNCHECKED,
        affected=_affected(op_type, names, tests) or tuple(Affected(span.path, "", op_type, name) for name in names),
    )


def _loose_losses(op_type: str, names: list[str], tests: OpTests) -> Iterator[Loss]:
    """Yield one loss for those of some new inputs that are checked only loosely, if any are."""
    tolerances = {name: tolerance for name in names if (tolerance := tests.loose_tolerance(name))}
    if not tolerances:
        return
    span = min(span for name in tolerances for cell in tests.cells[name] for span in cell.checked_at)
    subject = describe_inputs((op_type, name) for name in tolerances)
    yield Loss(
        kind="new-loose",
        op_type=op_type,
        subject=", ".join(sorted(tolerances)),
        span=span,
        impact=f"the first check of {subject} has a tolerance of {min(tolerances.values()):g}",
        cause=f"add one with a tolerance below {LOOSE_TOLERANCE}, in float64 if the kernel has it",
        parts=frozenset(("loose", op_type, name, span.path, tolerances[name]) for name in tolerances),
        harm=Harm.TOLERANCE,
        affected=_affected(op_type, tolerances, tests),
    )


def _affected(op_type: str, names: Iterable[str], tests: OpTests) -> tuple[Affected, ...]:
    return tuple(Affected(path, cls.name, op_type, name) for path, cls in tests.classes for name in names)
