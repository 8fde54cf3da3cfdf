"""Defines a loss of coverage, and builds the losses that need no matching of checks."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import get_args

from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.facts import IgnoreComment, OptOutKind, Remark, Span
from no_grad_lint.model.wording import quoted
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.harness_changes import harness_changes
from no_grad_lint.review.coverage.impact import Harm
from no_grad_lint.review.coverage.input_checks import Affected
from no_grad_lint.review.matching import Fingerprint, added_and_removed, fingerprint
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import relative


@dataclass(frozen=True, kw_only=True)
class Loss:
    """One way in which gradients are checked less after a change."""

    kind: str  # docs/strength.md lists them
    op_type: str | None = None  # None unless there is just one
    subject: str  # the inputs, the test, the rules or the functions
    span: Span
    impact: str | None = None  # what becomes of the inputs
    cause: str | None = None
    parts: frozenset[Hashable]  # a key for each thing lost; an approved commit must have lost them all already
    harm: Harm = Harm.NONE
    is_in_base: bool = False  # the span points into the base, at code that the change removes
    affected: tuple[Affected, ...] = ()

    @property
    def message(self) -> str:
        return ": ".join(filter(None, [self.impact, self.cause]))

    @property
    def presumes_a_gradient(self) -> bool:
        """Tell whether the loss is of a kind that the op definitions may rule out, by saying there is no gradient."""
        return self.kind in ("new-unchecked", *get_args(OptOutKind))


def ignore_comment_losses(change: Change, before: Evidence, after: Evidence) -> Iterator[Loss]:
    """Yield a loss for each new ignore comment."""
    old_comments = _ignore_comments(before)
    new_comments = _ignore_comments(after)
    added, _ = added_and_removed(change.base, old_comments, change.head, new_comments, _fingerprint_comment)
    for comment in added:
        rules = quoted(comment.rules)
        yield Loss(
            kind="ignore-comment",
            subject=rules,
            span=comment.span,
            cause=f"a new comment ignores {rules or 'nothing'}",
            parts=frozenset([_fingerprint_comment(change.head, comment)]),
        )


def _ignore_comments(evidence: Evidence) -> list[IgnoreComment]:
    """Return the ignore comments of the files themselves, without those of the modules that they import."""
    comments = []
    for path, facts in evidence.facts.items():
        comments += [comment for comment in facts.ignores if comment.span.path == path]
    return comments


def _fingerprint_comment(side: Side, comment: IgnoreComment) -> Fingerprint:
    return fingerprint(side, comment.rules, comment.span)


def unreadable_file_losses(change: Change, before: Evidence, after: Evidence) -> Iterator[Loss]:
    """Yield a loss for each changed file that can be read on neither side.

    If a file could be read before, the checks that it had are lost instead.
    """
    old_problems = _read_problems(before)
    new_problems = _read_problems(after)
    changed_paths = set(map(change.head.path, change.changed))
    for path in sorted(old_problems.keys() & new_problems.keys() & changed_paths):
        problem = new_problems[path]
        yield Loss(
            kind="unreadable",
            subject=relative(path),
            span=problem.span,
            impact=f"{relative(path)} is changed but cannot be read, so its checks may be weaker",
            cause=problem.text,
            parts=frozenset([(path, *change.head.lines(path))]),
            harm=Harm.DTYPE,
        )


def _read_problems(evidence: Evidence) -> dict[str, Remark]:
    """Return why each unreadable file cannot be read, by its path."""
    return {problem.span.path: problem for facts in evidence.facts.values() for problem in facts.unreadable}


def missing_list_losses(change: Change) -> Iterator[Loss]:
    """Yield a loss for each disable list that the base's config names and the head lacks, as it may have moved."""
    for path in change.governance.config("").disable_lists:
        if not change.head.files.is_file(path):
            yield Loss(
                kind="unreadable",
                subject=relative(path),
                span=Span(path),
                impact="it cannot be told which tests are disabled",
                cause=f"`disable-lists` names {relative(path)}, which is not a file",
                parts=frozenset([path]),
                harm=Harm.UNCHECKED,
                is_in_base=True,
            )


def harness_losses(change: Change) -> Iterator[Loss]:
    """Yield a loss for each file of the harness whose checking code is edited."""
    for edit in harness_changes(change):
        cause = f"the change edits {quoted(edit.names)}" if edit.names else "it cannot be parsed on both sides"
        yield Loss(
            kind="harness-changed",
            subject=", ".join(edit.names),
            span=edit.span,
            impact=f"any check made through {relative(edit.span.path)} may be weaker",
            cause=cause,
            parts=frozenset([edit.digest]),
            harm=Harm.UNCHECKED,
        )
