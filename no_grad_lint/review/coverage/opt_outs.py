"""Finds the opt-outs that a change brings, such as `skip_check_grad_ci`, and tells which of them hide a gradient.

One is no loss if its test has no gradient, or is known to check it in another way. In a new test for one device, it is
a loss only if it leaves the kernel unchecked in a dtype that the kernel has.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import FileFacts, OpClass, OptOut
from no_grad_lint.model.wording import count
from no_grad_lint.paddle.families import GENERAL
from no_grad_lint.paddle.harness import BFLOAT16, GRADIENT_OP_SUFFIX
from no_grad_lint.project.policy import Policy
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.causes import Cause
from no_grad_lint.review.coverage.impact import Harm
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.matching import pop_pairs


def new_opt_outs(before: Evidence, after: Evidence) -> list[OptOut]:
    """Return the opt-outs that the change brings."""
    old = dict(enumerate(_opt_outs(before)))
    new = dict(enumerate(_opt_outs(after)))
    # An opt-out is not new if only its ops differ (through its subclasses), or its file, or its owner's name, or both
    # its file and that name. The four keys allow for these in turn.
    pop_pairs(old, new, [lambda opt_out: (opt_out.kind, opt_out.span.path, opt_out.owner)])
    pop_pairs(old, new, [lambda opt_out: (opt_out.kind, opt_out.owner, opt_out.op_types)])
    pop_pairs(old, new, [lambda opt_out: (opt_out.kind, opt_out.span.path, opt_out.op_types)])
    pop_pairs(old, new, [lambda opt_out: (opt_out.kind, opt_out.op_types)])
    return list(new.values())


def _opt_outs(evidence: Evidence) -> list[OptOut]:
    return [opt_out for facts in evidence.facts.values() for opt_out in facts.opt_outs]


def opt_out_losses(change: Change, opt_outs: list[OptOut], before: Evidence, after: Evidence) -> Iterator[Loss]:
    """Yield the losses for new opt-outs that disable no check of the base, such as those in new tests.

    A device's tests are copied from Paddle's, opt-outs and all, and most need `no_need_check_grad` to do without
    float64. So there a new test's opt-out counts only if it leaves a kernel unchecked in some dtype.
    """
    if not opt_outs:
        return
    changed_tests = change.head.evidence(change.changed & change.scope, Interest.TESTS).facts
    marked_classes = {(opt_out.span.path, opt_out.owner) for opt_out in opt_outs if opt_out.kind != "emptied-test"}
    tested_ops = {op_type for facts in changed_tests.values() for cls in facts.classes for op_type in cls.op_types}
    alike: defaultdict[Hashable, list[OptOut]] = defaultdict(list)
    of_devices = []
    for opt_out in opt_outs:
        path = opt_out.span.path
        if opt_out.kind == "emptied-test" and (path, opt_out.owner.rpartition(".")[0]) in marked_classes:
            continue  # The mark on its class says the same.
        policy = after.policy(path)
        if policy.kernel_sources.is_for_inference(policy.family_of(path)) or _is_checked_as_a_function(opt_out, after):
            continue
        classes = [cls for cls in after.facts[path].classes if cls.name in opt_out.classes]
        old_names = {cls.name for cls in before.facts.get(path, FileFacts()).classes}
        if policy.family_of(path) != GENERAL and old_names.isdisjoint(opt_out.classes):
            of_devices.append((opt_out, classes))
        elif not classes or any(_may_have_a_gradient(cls, policy, tested_ops) for cls in classes):
            alike[opt_out.kind, path, opt_out.op_types].append(opt_out)
    yield from map(_loss_of_all, alike.values())
    if of_devices:
        yield from _unchecked_dtype_losses(change, of_devices)


def _is_checked_as_a_function(opt_out: OptOut, after: Evidence) -> bool:
    """Tell whether the classes that opt out of `check_grad` check a gradient in another way."""
    checks = after.function_checks_in(opt_out.span.path)
    callers = {check.cls for check in checks if check.checks_order(1) and check.strength.counts}
    return bool(opt_out.classes) and callers.issuperset(opt_out.classes)


def _may_have_a_gradient(cls: OpClass, policy: Policy, tested_ops: set[str]) -> bool:
    """Tell whether a test may have a gradient to check.

    One of integers has none, nor one of an op with no backward. A backward that is tested as an op needs no check.
    """
    for sighting in cls.sightings:
        backward_op = (sighting.op_type or "").removesuffix(GRADIENT_OP_SUFFIX) + GRADIENT_OP_SUFFIX
        if backward_op in tested_ops:
            continue
        if sighting.op_type and policy.definitions and policy.definitions.lacks_backward(sighting.op_type):
            continue
        if not sighting.inputs:
            return True
        if any(policy.has_gradient(sighting.op_type, array) is not False for array in sighting.inputs):
            return True
    return not cls.sightings


def _unchecked_dtype_losses(change: Change, opt_outs: list[tuple[OptOut, list[OpClass]]]) -> Iterator[Loss]:
    """Yield one loss for each op and dtype that a device has a kernel for, and checks only in other dtypes."""
    op_types = {op_type for opt_out, _ in opt_outs for op_type in opt_out.op_types}
    evidence = change.head.evidence(change.head.tests_mentioning(op_types), Interest.CHECKS)
    reported = set()
    policy = change.head.policy("")
    for opt_out, classes in opt_outs:
        family = policy.family_of(opt_out.span.path)
        for op_type, dtype in sorted({pair for cls in classes for pair in _ops_and_dtypes(cls)}):
            checks = evidence.in_family(family).of_op(op_type, policy)
            dtypes = {check.strength.dtype for check in checks if check.grad_check and check.strength.counts}
            if not dtypes or dtypes & {dtype, None} or (op_type, family, dtype) in reported:
                continue  # An op with no check at all is new work.
            kernels = policy.gradient_kernels(op_type, family)
            if kernels is None or any(dtype in kernel.dtypes for kernel in kernels):
                reported.add((op_type, family, dtype))
                impact = f"{code_span(op_type)} is not checked in {dtype} for {family.name}"
                yield replace(_loss(opt_out), impact=impact, harm=Harm.DTYPE)


def _ops_and_dtypes(cls: OpClass) -> Iterator[tuple[str, str]]:
    """Yield each op of a test with the dtype of its first input of floats, where both are known."""
    for sighting in cls.sightings:
        dtypes = ("bfloat16" if array.dtype == BFLOAT16 else array.dtype for array in sighting.inputs or ())
        floats = [dtype for dtype in dtypes if dtype and "float" in dtype]
        if sighting.op_type and floats:
            yield sighting.op_type, floats[0]


def _loss_of_all(opt_outs: list[OptOut]) -> Loss:
    """Return one loss for the opt-outs of one kind in one file's tests of an op."""
    first, *others = map(_loss, opt_outs)
    if not others:
        return first
    parts = first.parts.union(*(other.parts for other in others))
    return replace(first, cause=f"{first.cause}, and likewise {count(len(others), 'more test')}", parts=parts)


def _loss(opt_out: OptOut) -> Loss:
    return Loss(
        kind=opt_out.kind,
        op_type=opt_out.op_types[0] if len(opt_out.op_types) == 1 else None,
        subject=opt_out.owner,
        span=opt_out.span,
        cause=Cause.of_opt_out(opt_out).text,
        parts=frozenset([(opt_out.kind, opt_out.span.path, opt_out.owner)]),
    )
