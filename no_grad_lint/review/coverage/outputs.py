"""Finds the outputs that no check differentiates any more, which leaves a part of the op's backward untested."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.uses import Evidence, Use
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.wording import quoted
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.impact import Harm
from no_grad_lint.review.coverage.input_checks import Affected
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.source.files import relative

_UsesByOp = dict[tuple[str, str], list[Use]]  # by op and folder


def output_losses(change: Change, before: Evidence, after: Evidence) -> Iterator[Loss]:
    """Yield a loss for each op and folder that still has checks, of which none differentiates some output any more."""
    old_uses = _counting_uses(before)
    new_uses = _counting_uses(after)
    suspects = [key for key in old_uses if _lost_outputs(old_uses[key], new_uses.get(key, []), is_complete=False)]
    if not suspects:
        return
    tests = change.head.tests_mentioning({op_type for op_type, _ in suspects})
    remaining = _counting_uses(change.head.evidence(tests, Interest.CHECKS))
    for op_type, backend in suspects:
        old = old_uses[op_type, backend]
        new = new_uses.get((op_type, backend), [])
        others = remaining.get((op_type, backend), [])
        lost = _lost_outputs(old, new, is_complete=False) & _lost_outputs(old, others, is_complete=True)
        if lost:
            yield _loss(op_type, backend, lost, old, new)


def _counting_uses(evidence: Evidence) -> _UsesByOp:
    uses: defaultdict[tuple[str, str], list[Use]] = defaultdict(list)
    for use in evidence.uses:
        if use.check.op_type and not use.check.malformed and use.strength.counts:
            uses[use.check.op_type, use.backend].append(use)
    return uses


def _lost_outputs(old: list[Use], new: list[Use], *, is_complete: bool) -> set[str]:
    """Return the outputs that the old checks differentiate and the new ones do not.

    With `is_complete`, the new checks are all that the folder has. If it has none, its inputs are reported instead.
    Without it, they are those of the same files, so that a new name among them may be that of a renamed output.
    """
    if any(use.check.differentiated is None for use in new) or (is_complete and not new):
        return set()
    old_names = _differentiated(old)
    new_names = _differentiated(new)
    lost = old_names - new_names
    if not is_complete and new_names - old_names:
        lost &= {name for use in new for name in use.check.outputs}
    return lost


def _differentiated(uses: list[Use]) -> set[str]:
    return {name for use in uses for name in use.check.differentiated or ()}


def _loss(op_type: str, backend: str, outputs: set[str], old: list[Use], new: list[Use]) -> Loss:
    former = [use for use in old if outputs.intersection(use.check.differentiated or ())]
    classes = {use.cls.name for use in former}
    successors = [use for use in new if use.cls.name in classes]
    noun = "output" if len(outputs) == 1 else "outputs"
    return Loss(
        kind="output-lost",
        op_type=op_type,
        subject=", ".join(sorted(outputs)),
        span=(successors or former)[0].check.span,
        impact=f"no check in {relative(backend)}/ differentiates the {noun} {quoted(outputs)} of {code_span(op_type)}",
        cause=f"{quoted(classes)} did",
        parts=frozenset(("output", op_type, backend, name) for name in outputs),
        harm=Harm.DTYPE,
        is_in_base=not successors,
        affected=tuple(Affected(use.file, use.cls.name) for use in former),
    )
