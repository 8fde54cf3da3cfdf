"""Compares the gradient checks on the two sides of a change, and collects the losses."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import GradCheck, OptOut, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.borrowed_tests import borrowed_test_losses
from no_grad_lint.review.coverage.causes import TEST_REMOVED, UNDETERMINED, Cause, CauseFinder
from no_grad_lint.review.coverage.gradient_code import leaves_no_gradient
from no_grad_lint.review.coverage.higher_order import higher_order_losses
from no_grad_lint.review.coverage.impact import NO_IMPACT, Harm, Impact, impact_of, summarize_impacts
from no_grad_lint.review.coverage.input_checks import (
    InputCheck,
    input_checks_in,
    match_checks,
    newly_undetermined,
    strength_key,
)
from no_grad_lint.review.coverage.losses import (
    Loss,
    harness_losses,
    ignore_comment_losses,
    unreadable_file_losses,
)
from no_grad_lint.review.coverage.new_work import new_work_losses
from no_grad_lint.review.coverage.opt_outs import new_opt_outs, opt_out_losses
from no_grad_lint.review.coverage.outputs import output_losses
from no_grad_lint.review.coverage.scope import files_to_compare
from no_grad_lint.source.files import relative

_COMPARED = (
    "Other tests check the same inputs on the same devices, in the same dtypes and modes, and as tightly. "
    "Shapes, values and attributes were not compared."
)

# Pairs of an op and the name of one of its inputs. None stands for undetermined.
_OpInputs = set[tuple[str | None, str | None]]


@dataclass(frozen=True)
class LostCoverage:
    """The losses of a change, with notes on what is harmless or cannot be compared."""

    losses: list[Loss]  # the worst first
    notes: list[str]


class _LostCheck(NamedTuple):
    """A check of the base, with the weaker check that it has become, if any, and the cause."""

    old: InputCheck
    new: InputCheck | None
    cause: Cause

    @property
    def part(self) -> Hashable:
        """Return a key that identifies this lost check in any version of the change, for `Loss.parts`."""
        new_strength = strength_key(self.new.strength) if self.new else None
        return self.old.gradient, self.old.file, self.old.cls, self.old.test, new_strength


def compare_coverage(change: Change) -> LostCoverage:
    """Return all the ways in which gradients are checked less after a change."""
    return _LossFinder(change).run()


class _LossFinder:
    """Holds the evidence of both sides of a change while its losses are worked out."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self._files = files_to_compare(change)
        self._before = change.base.evidence(self._files, Interest.CHECKS)
        self._after = change.head.evidence(self._files, Interest.CHECKS)
        self._head_checks = input_checks_in(self._after)
        self._matched = match_checks(input_checks_in(self._before), self._head_checks)
        self._new_opt_outs = new_opt_outs(self._before, self._after)
        self._leaves_no_gradient = cache(partial(leaves_no_gradient, change))

    def run(self) -> LostCoverage:
        """Return the losses, the worst first, with notes on what is harmless or cannot be compared."""
        # The checks of an input that no test checks any more are grouped by that input, and the rest by their cause.
        by_input: defaultdict[tuple[str, str], list[_LostCheck]] = defaultdict(list)
        by_cause: defaultdict[Cause, list[_LostCheck]] = defaultdict(list)
        still_compared = _compared_inputs(self._remaining)
        still_compared.update((op_type, None) for op_type, _ in self._checked_as_functions)
        removed_ops = set()
        for lost in self._lost_checks():
            if self._is_of_removed_gradient(lost):
                removed_ops.add(lost.old.op_type)
            elif lost.cause.kind == UNDETERMINED or _may_include(still_compared, lost.old.op_type, lost.old.input):
                by_cause[lost.cause].append(lost)
            else:
                by_input[lost.old.op_type, lost.old.input].append(lost)

        losses = [_unchecked_input_loss(by_input[key]) for key in sorted(by_input)]
        losses += self._null_gradient_losses()
        notes = list(self._undetermined_strength_notes())
        if removed_ops:
            notes.append(f"The change removes checks of {quoted(removed_ops)}, but leaves no gradient code for them.")
        for cause, group in by_cause.items():
            loss = self._weakening_loss(cause, group)
            classes = quoted({lost.old.cls for lost in group})
            path = group[0].old.file
            if cause.kind == UNDETERMINED:
                notes.append(f"What {classes} in {relative(path)} checks can no longer be determined.")
            elif cause.kind == TEST_REMOVED and loss.harm is Harm.NONE:
                notes.append(f"The change removes {classes} from {relative(path)}. {_COMPARED}")
            elif cause.kind == "dtype-lost" and loss.harm is Harm.NONE:
                notes.append(f"{loss.cause}. {_COMPARED}")
            else:
                losses.append(loss)

        other_opt_outs = [opt_out for opt_out in self._new_opt_outs if Cause.of_opt_out(opt_out) not in by_cause]
        losses += opt_out_losses(self._change, other_opt_outs, self._before, self._after)
        losses += output_losses(self._change, self._before, self._after)
        losses += higher_order_losses(self._before, self._after)
        losses += new_work_losses(self._change)
        losses += borrowed_test_losses(self._change)
        losses += ignore_comment_losses(self._change, self._before, self._after)
        losses += unreadable_file_losses(self._change, self._before, self._after)
        losses += harness_losses(self._change)
        return LostCoverage(sorted(losses, key=lambda loss: loss.harm), notes)

    @cached_property
    def _remaining(self) -> Evidence:
        """Return the evidence from the head's tests of the ops that lose a check.

        Tests in other folders are read only if an input may be left with no check, or no exclusion, at all.
        """
        head = self._change.head
        lost_checks = []
        backends = set()
        for old, new in self._matched.lost:
            lost_checks.append(old)
            backends.add(old.backend)
            if new:
                backends.add(new.backend)
        tests_of_ops = head.tests_mentioning({check.op_type for check in lost_checks})
        nearby = {name for name in tests_of_ops if os.path.dirname(head.path(name)) in backends} | self._files
        evidence = head.evidence(nearby, Interest.CHECKS) if lost_checks else self._after

        missing = {(check.op_type, check.input) for check in lost_checks} - _compared_inputs(evidence)
        missing |= _null_gradient_tests(self._before).keys() - _excluded_inputs(evidence)
        elsewhere = head.tests_mentioning({op_type for op_type, _ in missing})
        if elsewhere:
            return head.evidence(nearby | elsewhere, Interest.CHECKS)
        return evidence

    @cached_property
    def _remaining_checks(self) -> dict[tuple[Hashable, str], list[InputCheck]]:
        """Return the remaining checks that count, by gradient and folder."""
        checks: defaultdict[tuple[Hashable, str], list[InputCheck]] = defaultdict(list)
        for check in input_checks_in(self._remaining):
            if check.strength.counts:
                checks[check.gradient, check.backend].append(check)
        return checks

    @cached_property
    def _checked_as_functions(self) -> set[tuple[str, str]]:
        """Return each op that loses a check and whose function is newly checked, with the folder where it is."""
        op_types = {old.op_type for old, _ in self._matched.lost}

        def checked_in(evidence: Evidence) -> set[tuple[str, str]]:
            return {(op, use.backend) for use in evidence.first_order_uses for op in op_types if use.is_of_op(op)}

        return checked_in(self._after) - checked_in(self._before)

    @cached_property
    def _undetermined_ops(self) -> set[tuple[str | None, str]]:
        """Return each op and folder that has a remaining check whose inputs are undetermined, or not named."""
        ops: set[tuple[str | None, str]] = set(self._checked_as_functions)
        for use in self._remaining.uses:
            if use.check.checked is None and not use.check.malformed and use.strength.counts:
                ops.add((use.check.op_type, use.backend))
        return ops

    def _lost_checks(self) -> Iterator[_LostCheck]:
        """Yield each weakened or removed check with its cause, unless other checks in its class still cover it."""
        change = self._change
        causes = CauseFinder(change.base, self._before, change.head, self._after, self._head_checks, self._new_opt_outs)
        for old, new in self._matched.lost:
            if cause := causes.find(old, new):
                yield _LostCheck(old, new, cause)

    def _is_of_removed_gradient(self, lost: _LostCheck) -> bool:
        old = lost.old
        return lost.new is None and self._leaves_no_gradient(old.op_type, old.use.policy.family_of(old.file))

    def _weakening_loss(self, cause: Cause, group: list[_LostCheck]) -> Loss:
        """Return the one loss for all the checks that are lost to a cause."""
        old_checks = tuple(lost.old for lost in group)
        impacts = [(lost.old, self._impact(lost)) for lost in group]
        op_types = {check.op_type for check in old_checks}
        if isinstance(cause.key, OptOut):
            subject = cause.key.owner
        else:
            subject = ", ".join(sorted({check.input for check in old_checks}))
        return Loss(
            kind=cause.kind,
            op_type=old_checks[0].op_type if len(op_types) == 1 else None,
            subject=subject,
            span=cause.span,
            impact=summarize_impacts(impacts, name_classes=not cause.takes_classes),
            cause=cause.describe({check.cls for check in old_checks}),
            parts=frozenset(lost.part for lost in group),
            harm=min(impact.harm for _, impact in impacts),
            is_in_base=cause.is_in_base,
            affected=tuple(check.affected for check in old_checks),
        )

    def _impact(self, lost: _LostCheck) -> Impact:
        """Return how much worse a lost check's input is checked by the tests that remain in its folder.

        No harm is claimed if one of those tests checks undetermined inputs of the op, since it may cover this one.
        """
        backend = (lost.new or lost.old).backend
        if (lost.old.op_type, backend) in self._undetermined_ops:
            return NO_IMPACT
        return impact_of(lost.old, backend, self._remaining_checks[lost.old.gradient, backend])

    def _null_gradient_losses(self) -> Iterator[Loss]:
        """Yield a loss for each input that a test excluded under an exemption, and that none excludes any more."""
        still_excluded = _excluded_inputs(self._remaining)
        for (op_type, name), span in sorted(_null_gradient_tests(self._before).items()):
            family = self._change.head.policy("").family_of(span.path)
            if not _may_include(still_excluded, op_type, name) and not self._leaves_no_gradient(op_type, family):
                subject = f"{code_span(name)} of {code_span(op_type)}"
                yield Loss(
                    kind="no-longer-excluded",
                    op_type=op_type,
                    subject=name,
                    span=span,
                    impact=f"no test excludes {subject} any more, so its kernel never runs with it frozen",
                    parts=frozenset([("excluded", op_type, name)]),
                    harm=Harm.CONDITION,
                    is_in_base=True,
                )

    def _undetermined_strength_notes(self) -> Iterator[str]:
        """Yield notes on the checks that only seem kept, since part of their strength can no longer be determined."""
        classes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for old, new in self._matched.kept:
            if field := newly_undetermined(old.strength, new.strength):
                classes[new.file, field].add(new.cls)
        for (path, field), names in classes.items():
            yield f"The {field} of {quoted(names)} in {relative(path)} can no longer be determined, nor compared."


def _unchecked_input_loss(group: list[_LostCheck]) -> Loss:
    """Return the loss for an input that no test checks any more. It gives the cause of the first lost check."""
    first = group[0].old
    cause = group[0].cause
    return Loss(
        kind="no-longer-checked",
        op_type=first.op_type,
        subject=first.input,
        span=first.use.check.span,
        impact=f"no test checks {code_span(first.input)} of {code_span(first.op_type)} any more",
        cause=cause.describe({lost.old.cls for lost in group if lost.cause == cause}),
        parts=frozenset(lost.part for lost in group),
        harm=Harm.UNCHECKED,
        is_in_base=True,
        affected=tuple(lost.old.affected for lost in group),
    )


def _compared_inputs(evidence: Evidence) -> _OpInputs:
    """Return the inputs whose gradient any check compares."""
    inputs: _OpInputs = set()
    for check in {use.check for use in evidence.uses}:
        if check.checked is None and not check.malformed:
            inputs.add((check.op_type, None))
        inputs.update((check.op_type, _input_name(check, variable)) for variable in check.compared)
    return inputs


def _excluded_inputs(evidence: Evidence) -> _OpInputs:
    """Return the inputs that any check excludes."""
    inputs: _OpInputs = set()
    for check in {use.check for use in evidence.uses}:
        if not check.names_are_known and not check.malformed:
            inputs.add((check.op_type, None))
        inputs.update((check.op_type, _input_name(check, variable)) for variable in check.excluded)
    return inputs


def _may_include(inputs: _OpInputs, op_type: str, name: str) -> bool:
    """Tell whether the inputs hold this one, or an undetermined input of the same op."""
    return (op_type, name) in inputs or (op_type, None) in inputs


def _input_name(check: GradCheck, variable: str) -> str:
    """Return the key of `self.inputs` that a variable belongs to, or the variable if that is not known."""
    declared = check.input_of(variable)
    return declared.name if declared else variable


def _null_gradient_tests(evidence: Evidence) -> dict[tuple[str, str], Span]:
    """Return, by op and input, the place of the first check that runs with that input excluded.

    Such a *null-gradient test* is the only one to reach the kernel's branch for an unwanted gradient. A set that has no
    exemption makes no such test, since the harness refuses it.
    """
    spans: dict[tuple[str, str], Span] = {}
    for uses in evidence.calls:
        for use in uses:
            check = use.check
            if use.exemption and use.strength.counts and check.op_type and not check.is_doubtful:
                for variable in sorted(check.excluded):
                    spans.setdefault((check.op_type, _input_name(check, variable)), check.span)
    return spans
