"""Compares the gradient checks on the two sides of a change, and collects the losses."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.checks import Check
from no_grad_lint.evidence.strength import Strength, Weakness, shortfall
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import OptOut, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.paddle.families import Family
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.borrowed_tests import borrowed_replacement, borrowed_test_losses
from no_grad_lint.review.coverage.causes import TEST_REMOVED, UNDETERMINED, Cause, CauseFinder
from no_grad_lint.review.coverage.gradient_code import leaves_no_gradient
from no_grad_lint.review.coverage.impact import Harm, Impact, describe_function_checks, impact_of, summarize_impacts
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
    missing_list_losses,
    unreadable_file_losses,
)
from no_grad_lint.review.coverage.new_work import new_work
from no_grad_lint.review.coverage.opt_outs import new_opt_outs, opt_out_losses
from no_grad_lint.review.coverage.outputs import output_losses
from no_grad_lint.review.coverage.scope import files_to_compare
from no_grad_lint.source.files import relative

_COMPARED = (
    "Other tests check the same inputs on the same devices, in the same dtypes and modes, and as tightly. "
    "Shapes, values and attributes were not compared."
)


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
        check = self.old.check
        return self.old.gradient, check.api, check.file, check.cls, check.test, new_strength


def compare_coverage(change: Change) -> LostCoverage:
    """Return all the ways in which gradients are checked less after a change."""
    return _LossFinder(change).run()


class _LossFinder:
    """Holds the evidence of both sides of a change while its losses are worked out."""

    def __init__(self, change: Change) -> None:
        self._change = change
        files, edited = files_to_compare(change)
        self._before = change.base.with_comparisons_by_hand(edited, change.base.evidence(files, Interest.CHECKS))
        self._after = change.head.with_comparisons_by_hand(edited, change.head.evidence(files, Interest.CHECKS))
        self._head_checks = input_checks_in(self._after)
        self._matched = match_checks(input_checks_in(self._before), self._head_checks)
        self._new_opt_outs = new_opt_outs(self._before, self._after)
        self._leaves_no_gradient = cache(partial(leaves_no_gradient, change))
        self._unchecked_inputs = cache(self._find_unchecked_inputs)
        self._strengths_left: dict[Hashable, list[Strength]] = {}  # by gradient and folder

    def run(self) -> LostCoverage:
        """Return the losses, the worst first, with notes on what is harmless or cannot be compared."""
        # The checks of an input that no test checks any more are grouped by that input, and the rest by their cause.
        by_input: defaultdict[tuple[str, str], list[_LostCheck]] = defaultdict(list)
        by_cause: defaultdict[Cause, list[_LostCheck]] = defaultdict(list)
        of_functions: defaultdict[tuple[Cause, bool], list[_LostCheck]] = defaultdict(list)
        removed_ops = set()
        replaced = {}
        for lost in self._lost_checks():
            old = lost.old
            if lost.new is None and (borrowed := borrowed_replacement(self._change, old)):
                replaced[relative(old.check.file)] = code_span(borrowed)
            elif old.is_of_function:
                if not old.strength.is_by_hand or self._was_the_last_check(old.check):
                    of_functions[lost.cause, old.strength.is_by_hand].append(lost)
            elif lost.new is None and self._leaves_no_gradient(old.op_type, self._before.family_of(old.check.file)):
                removed_ops.add(old.op_type)
            elif lost.cause.kind == UNDETERMINED or _is_still_named(old, self._remaining):
                by_cause[lost.cause].append(lost)
            else:
                by_input[old.op_type, old.input].append(lost)

        losses = [_unchecked_input_loss(by_input[key]) for key in sorted(by_input)]
        losses += self._null_gradient_losses()
        losses += (_function_loss(cause, group) for (cause, _), group in of_functions.items())
        notes = list(self._undetermined_strength_notes())
        notes += (f"{path} gives way to Paddle's {test}, which was not read." for path, test in replaced.items())
        if removed_ops:
            notes.append(f"The change removes checks of {quoted(removed_ops)}, but leaves no gradient code for them.")
        for cause, group in by_cause.items():
            loss = self._weakening_loss(cause, group)
            classes = quoted({lost.old.owner for lost in group})
            path = group[0].old.check.file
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
        for found in new_work(self._change):
            if isinstance(found, Loss):
                losses.append(found)
            else:
                notes.append(found)
        losses += borrowed_test_losses(self._change)
        losses += missing_list_losses(self._change)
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
        lost = [(old, (new or old).check.backend) for old, new in self._matched.lost if old.use]
        backends = {backend for _, backend in lost}
        tests = head.tests_mentioning({old.op_type for old, _ in lost})
        nearby = {name for name in tests if os.path.dirname(head.path(name)) in backends}
        evidence = head.evidence(nearby, Interest.CHECKS).including(self._after)

        one_of_each = {(old.op_type, old.input, backend): old for old, backend in lost}
        missing = {old.op_type for old in one_of_each.values() if not _is_still_named(old, evidence)}
        missing.update(
            op_type for op_type, name in _null_gradient_tests(self._before) if not _is_excluded(op_type, name, evidence)
        )
        evidence = head.evidence(head.tests_mentioning(missing), Interest.CHECKS).including(evidence)
        gaps = [
            (old.op_type, backend) for (*_, backend), old in one_of_each.items() if not _peers(old, backend, evidence)
        ]
        return head.with_gaps_filled(gaps, evidence)

    def _lost_checks(self) -> Iterator[_LostCheck]:
        """Yield each weakened or removed check with its cause, unless other checks have taken its place."""
        change = self._change
        causes = CauseFinder(change.base, self._before, change.head, self._after, self._head_checks, self._new_opt_outs)
        for old, new in self._matched.lost:
            is_replaced = new is None and self._gives_way_to_another_kind(old)
            if not is_replaced and (cause := causes.find(old, new)):
                yield _LostCheck(old, new, cause)

    def _gives_way_to_another_kind(self, old: InputCheck) -> bool:
        """Tell whether new checks of an op's function make up for a check of the op, or the other way round."""
        added = [new for new in self._matched.added if new.check.backend == old.check.backend]
        if old.use:
            spans = {new.check.span for new in added if new.is_of_function}
            checks = _peers(old, old.check.backend, self._after) if spans else []
            strengths = [check.strength for check in checks if check.span in spans]
        else:
            of_op = [new for new in added if new.use and old.check.is_surely_of(new.op_type)]
            is_complete = len({new.gradient for new in of_op}) > old.position
            strengths = [new.strength for new in of_op if is_complete]
        return shortfall(old.strength, strengths)[0] is Weakness.NONE

    def _was_the_last_check(self, old: Check) -> bool:
        """Tell whether a comparison by hand was of a gradient that its family no longer checks in any way."""
        family = self._before.family_of(old.file)
        op_types = old.policy.op_functions.ops_of(old.api) if old.api else [old.op_type or ""]
        for op_type in filter(old.is_surely_of, op_types):
            for name in self._unchecked_inputs(op_type, family, old.strength.order):
                checks = self._before.everywhere.of_input(op_type, name, old.policy).checks if name else [old]
                if old.span in (check.span for check in checks):
                    return True
        return False

    def _find_unchecked_inputs(self, op_type: str, family: Family, order: int) -> list[str]:
        """Return the inputs of an op that a family leaves unchecked on the head. An empty name stands for them all."""
        head = self._change.head
        policy = head.policy("")

        def unchecked_in(evidence: Evidence) -> list[str]:
            coverage = evidence.in_family(family)
            if not any(check.strength.counts for check in coverage.of_op(op_type, policy, order)):
                return [""]
            names = evidence.inputs.differentiable(op_type, policy) if order == 1 else []
            return [name for name in names if coverage.of_input(op_type, name, policy).is_unchecked]

        if not unchecked_in(self._after) or self._leaves_no_gradient(op_type, family):
            return []
        evidence = head.evidence(head.tests_mentioning([op_type]), Interest.CHECKS).including(self._after)
        return unchecked_in(evidence) and unchecked_in(head.with_gaps_filled([(op_type, family)], evidence))

    def _weakening_loss(self, cause: Cause, group: list[_LostCheck]) -> Loss:
        """Return the one loss for all the checks of ops that are lost to a cause."""
        impacts = [(lost.old, self._impact(lost)) for lost in group]
        op_types = {lost.old.op_type for lost in group}
        inputs = ", ".join(sorted({lost.old.input for lost in group}))
        return replace(
            _loss(cause, group, cause.key.owner if isinstance(cause.key, OptOut) else inputs),
            op_type=op_types.pop() if len(op_types) == 1 else None,
            impact=summarize_impacts(impacts, name_classes=not cause.takes_classes),
            harm=min(impact.harm for _, impact in impacts),
        )

    def _impact(self, lost: _LostCheck) -> Impact:
        """Return how much worse a lost check's input is checked by the tests that remain in its folder."""
        old = lost.old
        backend = (lost.new or old).check.backend
        if (old.gradient, backend) not in self._strengths_left:
            self._strengths_left[old.gradient, backend] = list(
                {peer.strength for peer in _peers(old, backend, self._remaining)}
            )
        return impact_of(old.strength, backend, self._strengths_left[old.gradient, backend])

    def _null_gradient_losses(self) -> Iterator[Loss]:
        """Yield a loss for each input that a test excluded under an exemption, and that none excludes any more."""
        for (op_type, name), old in sorted(_null_gradient_tests(self._before).items()):
            if _is_excluded(op_type, name, self._after) or _is_excluded(op_type, name, self._remaining):
                continue
            if not self._leaves_no_gradient(op_type, self._change.head.policy("").family_of(old.path)):
                subject = f"{code_span(name)} of {code_span(op_type)}"
                yield Loss(
                    kind="no-longer-excluded",
                    op_type=op_type,
                    subject=name,
                    span=old,
                    impact=f"no test excludes {subject} any more, so its kernel never runs with it frozen",
                    parts=frozenset([("excluded", op_type, name)]),
                    harm=Harm.CONDITION,
                    is_in_base=True,
                )

    def _undetermined_strength_notes(self) -> Iterator[str]:
        """Yield notes on the checks that only seem kept, since part of their strength can no longer be determined."""
        classes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for old, new in self._matched.kept:
            if field := newly_undetermined(old, new):
                classes[new.check.file, field].add(new.owner)
        for (path, field), names in classes.items():
            yield f"The {field} of {quoted(names)} in {relative(path)} can no longer be determined, nor compared."


def _loss(cause: Cause, group: list[_LostCheck], subject: str) -> Loss:
    return Loss(
        kind=cause.kind,
        subject=subject,
        span=cause.span,
        cause=cause.describe({lost.old.owner for lost in group if lost.cause == cause}),
        parts=frozenset(lost.part for lost in group),
        is_in_base=cause.is_in_base,
        affected=tuple(lost.old.affected for lost in group),
    )


def _unchecked_input_loss(group: list[_LostCheck]) -> Loss:
    """Return the loss for an input that no test checks any more. It gives the cause of the first lost check."""
    first = group[0].old
    return replace(
        _loss(group[0].cause, group, first.input),
        kind="no-longer-checked",
        op_type=first.op_type,
        span=first.check.span,
        impact=f"no test checks {code_span(first.input)} of {code_span(first.op_type)} any more",
        harm=Harm.UNCHECKED,
        is_in_base=True,
    )


def _function_loss(cause: Cause, group: list[_LostCheck]) -> Loss:
    checks = [lost.old for lost in group]
    subjects = {part.check.api for part in checks if part.check.api} or {part.check.function for part in checks}
    is_gone = cause.kind in ("not-run", "check-removed")
    return replace(
        _loss(cause, group, ", ".join(sorted(subjects))),
        impact=f"{describe_function_checks(checks)} is {'lost' if is_gone else 'weaker'}",
        harm=Harm.CHECK if is_gone else Harm.TOLERANCE,
    )


def _peers(old: InputCheck, backend: str, evidence: Evidence) -> list[Check]:
    """Return a folder's checks of the same gradient that count, and those whose inputs are undetermined."""
    cell = evidence.in_folder(backend).of_input(old.op_type, old.input, old.check.policy)
    peers = [check for check in cell.possible_checks if check.grad_check]
    for check in cell.checks:
        call = check.grad_check
        if call is None or (old.input, old.position) in map(call.place_of, call.compared):
            peers.append(check)
    return [check for check in peers if check.strength.counts]


def _is_still_named(old: InputCheck, evidence: Evidence) -> bool:
    """Tell whether any test is written to check an input, or may be, whether or not it runs."""
    cell = evidence.everywhere.of_input(old.op_type, old.input, old.check.policy)
    return bool(cell.checks) or any(check.grad_check for check in cell.possible_checks)


def _is_excluded(op_type: str, name: str, evidence: Evidence) -> bool:
    """Tell whether any test excludes an input, or may."""
    for use in evidence.set_uses_by_op.get(op_type, ()):
        check = use.check
        if not (check.names_are_known or check.malformed) or any(
            check.place_of(part)[0] == name for part in check.excluded
        ):
            return True
    return False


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
                    spans.setdefault((check.op_type, check.place_of(variable)[0]), check.span)
    return spans
