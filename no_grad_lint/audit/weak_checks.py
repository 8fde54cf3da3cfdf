"""The gradient checks that are worth little or nothing."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from no_grad_lint.audit.matrix import OpMatrix
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.facts import Names, Remark, Span


class NeverRun(NamedTuple):
    """One cause, with all the checks that it keeps from counting."""

    cause: Remark
    op_types: Names
    classes: Names
    calls: tuple[Span, ...]


class IdleOp(NamedTuple):
    """An op that has gradient checks in a folder, of which not one counts."""

    op_type: str
    backend: str
    cause: Remark  # the commonest
    calls: tuple[Span, ...]


class LooseTolerance(NamedTuple):
    span: Span
    op_type: str | None
    dtype: str | None
    tolerance: float
    classes: Names


def idle_ops(evidence: Evidence, matrices: list[OpMatrix]) -> list[IdleOp]:
    """Those with the most calls come first. One that `gradient_checker` covers in that folder is not idle."""
    checked = {
        (op.op_type, backend)
        for op in matrices
        for row in op.cells.values()
        for backend in row
        if row[backend].checked_at
    }
    calls: defaultdict[tuple[str, str], set[Span]] = defaultdict(set)
    for use in evidence.distinct_uses:
        if use.check.op_type and (use.check.op_type, use.backend) not in checked:
            calls[use.check.op_type, use.backend].add(use.check.span)
    found = [
        IdleOp(op_type, backend, cause, tuple(sorted(spans)))
        for (op_type, backend), spans in calls.items()
        if (cause := evidence.folders[backend].stoppage(op_type))
    ]
    return sorted(found, key=lambda op: (-len(op.calls), op.op_type, op.backend))


def never_run(evidence: Evidence) -> list[NeverRun]:
    """A test that makes one check on a GPU and another elsewhere still runs, if it is skipped without a GPU."""
    obstacles = [(use, use.strength.obstacle) for use in evidence.uses]
    running = {(use.file, use.cls.name, use.check.test) for use, obstacle in obstacles if obstacle is None}
    by_cause: defaultdict[Remark, list[Use]] = defaultdict(list)
    for use, obstacle in obstacles:
        is_other_branch = not use.strength.devices and (use.file, use.cls.name, use.check.test) in running
        if obstacle and not is_other_branch:
            by_cause[obstacle].append(use)
    found = [
        NeverRun(
            cause,
            tuple(sorted({use.check.op_type for use in uses if use.check.op_type})),
            _classes(uses),
            tuple(sorted({use.check.span for use in uses})),
        )
        for cause, uses in by_cause.items()
    ]
    reached = {use.check.span for use in evidence.uses}  # a subclass in another file may reach a dead one
    dead = {
        check.cause
        for facts in evidence.facts.values()
        for check in facts.dead_checks
        if not check.is_redundant and check.cause.span not in reached
    }
    found += (NeverRun(each, (), (), (each.span,)) for each in dead.difference(by_cause))
    return sorted(found, key=lambda each: (each.cause.span, each.cause.text))


def loose_tolerances(evidence: Evidence) -> list[LooseTolerance]:
    """The loosest first."""
    groups: defaultdict[tuple[Span, str | None, str | None, float], list[Use]] = defaultdict(list)
    for use in evidence.uses:
        if (strength := use.strength).is_loose:
            groups[use.check.span, use.check.op_type, strength.dtype, strength.tolerance or 0].append(use)
    found = (LooseTolerance(*key, _classes(uses)) for key, uses in groups.items())
    return sorted(found, key=lambda each: (-each.tolerance, each.span, each.op_type or "", each.dtype or ""))


def _classes(uses: list[Use]) -> Names:
    return tuple(dict.fromkeys(use.cls.name for use in uses))
