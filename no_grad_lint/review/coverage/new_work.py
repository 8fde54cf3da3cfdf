"""Finds the gradients that a change brings, by an op's definition or by a test, and that no check will cover.

A gradient is new if the definitions gain it, or if a test gives an op an input that no test for that device gave it
before. An op that is renamed, or moves into the definitions from elsewhere, is not new. A device owes a check only for
an op whose gradient kernel it has; without definitions, that kernel's outputs tell which inputs have a gradient. A new
op that is only compared by hand gets a note.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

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
from no_grad_lint.review.coverage.op_tests import OpTests, differentiable_inputs
from no_grad_lint.review.definitions import RedefinedOp, redefined_ops
from no_grad_lint.source.files import relative


def new_work(change: Change) -> Iterator[Loss | str]:
    """Yield a loss for each op with new gradients that no check covers, or only a loose one.

    Yield a note for each new op that is only compared by hand.
    """
    redefined = [op for op in redefined_ops(change) if not op.is_renamed]
    gained = [(op, names) for op in redefined if (names := _gained_gradients(op))]
    # The changed files alone are read first, since most changes bring no gradient that they do not check themselves.
    changed_tests = change.changed & change.scope
    after = change.head.evidence(changed_tests, Interest.TESTS)
    before = change.base.evidence(changed_tests, Interest.TESTS)
    tested = {
        (op, after.family_of(path)): after.policy(path)
        for op in after.inputs.policies
        for path in after.inputs.by_file[op]
    }
    suspects = {key: gaps for key, policy in tested.items() if (gaps := _new_gaps(before, after, *key, policy))}
    op_types = {op.op_type for op, _ in gained} | {op_type for op_type, _ in suspects}
    if not op_types:
        return

    all_after = change.head.evidence(change.head.tests_mentioning(op_types) | changed_tests, Interest.TESTS)
    all_after = change.head.with_comparisons_by_hand(changed_tests, all_after, op_types)
    all_before = change.base.evidence(change.base.tests_mentioning(op_types) | changed_tests, Interest.TESTS)
    reported: set[tuple[str, str]] = set()
    for op, names in gained:  # A test of a function that is left as it was cannot have checked a new gradient.
        if _is_new_to_paddle(change, op, all_before):
            for found in _definition_losses(op, names, OpTests(all_after, op.op_type, None, change.head.policy(""))):
                reported.update((op.op_type, normalize_name(name)) for name in names)
                yield found
    for (op_type, family), gaps in suspects.items():
        policy = tested[op_type, family]
        gaps &= _new_gaps(all_before, all_after, op_type, family, policy)
        names = [name for name in sorted(gaps) if family != GENERAL or (op_type, normalize_name(name)) not in reported]
        if code := operator_code(change.head, change, op_type):
            names = [name for name in names if has_gradient_in_operator(code, name)]
        if names:
            tests = OpTests(change.head.with_gaps_filled([(op_type, family)], all_after), op_type, family, policy)
            yield from _test_losses(family, names, OpTests(after, op_type, family, policy), tests)


def _new_gaps(base: Evidence, head: Evidence, op_type: str, family: Family, policy: Policy) -> set[str]:
    """Return the inputs that are new and unchecked, and those whose first check is loose."""
    before = OpTests(base, op_type, family, policy)
    after = OpTests(head, op_type, family, policy)
    old_names = {normalize_name(name): name for name in before.names}
    has_unknown_inputs = any(sighting.inputs is None for _, cls in before.classes for sighting in cls.sightings)
    gaps = set()
    for name in after.names:
        old_name = old_names.get(normalize_name(name))
        is_new = old_name is None and not has_unknown_inputs
        if (is_new and (after.is_unchecked(name) or after.misses_device)) or (
            (is_new or (old_name and before.is_unchecked(old_name))) and after.loose_tolerance(name)
        ):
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


def _is_new_to_paddle(change: Change, op: RedefinedOp, before: Evidence) -> bool:
    """Tell whether an op's gradients are new, and have not merely moved into the definitions from C++ or other YAML."""
    if op.before.differentiable_inputs(op.op_type):
        return True
    if OpTests(before, op.op_type, None, change.base.policy("")).has_check:
        return False
    return not (moves_definition(change, op.op_type) or has_gradient_code(change.base, op.op_type, op.after))


def _definition_losses(op: RedefinedOp, names: list[str], tests: OpTests) -> Iterator[Loss | str]:
    """Yield the losses for the gradients that an op's definition brings. A check on any backend covers one."""
    spellings = {normalize_name(name): name for name in tests.names}
    names = [spellings.get(normalize_name(name), name) for name in names]
    span = op.after.location(op.op_type)
    # A check that names the inputs otherwise than the definition does may cover any of them.
    other_names = [name for name in tests.names if op.after.has_gradient(op.op_type, name) is None]
    if span is None or any(check.grad_check for name in other_names for check in tests.cell(name).counting):
        return
    counting = [check for check in tests.checks if check.strength.counts]
    by_hand = [check for check in counting if check.strength.is_by_hand]
    # Which inputs a test compares by hand is partly a guess, so it is asked only beside checks that name theirs.
    unchecked = [] if by_hand and by_hand == counting else list(filter(tests.is_unchecked, names))
    if unchecked:
        yield _unchecked_loss(unchecked, tests, span, where="")
    yield from _loose_losses(names, tests)
    covered = (tests.cell(name) for name in names if name not in unchecked)
    if by_hand and any(cell.is_only_by_hand or not cell.counting for cell in covered):
        place = f"{relative(by_hand[0].span.path)}:{by_hand[0].span.line}"
        yield f"A new gradient of {code_span(op.op_type)} is at most compared by hand, at {place}."


def _test_losses(family: Family, names: list[str], changed: OpTests, tests: OpTests) -> Iterator[Loss]:
    """Yield the losses for the inputs that a family's `changed` tests bring, among all its `tests` of the op."""
    differentiable = differentiable_inputs(family, changed, tests)
    misses_kernel = tests.misses_device and bool(tests.policy.gradient_kernels(tests.op_type, family))
    unchecked = [name for name in names if name in differentiable and (misses_kernel or tests.is_unchecked(name))]
    if unchecked:
        where = f" for {family.name}" if family.name else ""
        _, first_class = changed.classes[0]
        yield _unchecked_loss(unchecked, changed, first_class.span, where)
    yield from _loose_losses(names, tests)


def _unchecked_loss(names: list[str], tests: OpTests, fallback: Span, where: str) -> Loss:
    """Return the loss for new inputs that no check covers. It points at where a check could be added."""
    op_type = tests.op_type
    checks = [check.grad_check for check in tests.checks if check.grad_check]
    span = fallback
    if written := [check for name in names for check in tests.cell(name).checks if check.kind != "borrowed"]:
        span = written[0].span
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
        _, first_class = tests.classes[0]
        span = first_class.span
        advice = f"add a `check_grad` of {quoted(names)} to {code_span(first_class.name)}"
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


def _loose_losses(names: list[str], tests: OpTests) -> Iterator[Loss]:
    """Yield one loss for those of some new inputs that are checked only loosely, if any are."""
    op_type = tests.op_type
    tolerances = {name: tolerance for name in names if (tolerance := tests.loose_tolerance(name))}
    if not tolerances:
        return
    span = min(check.span for name in tolerances for check in tests.cell(name).counting)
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
