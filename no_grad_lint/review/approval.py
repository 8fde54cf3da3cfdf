"""Decides whether the whitelist changes have their approval."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing, quoted
from no_grad_lint.project.config import TABLE
from no_grad_lint.project.owners import Approvers
from no_grad_lint.review.reviews import Review, Reviews
from no_grad_lint.review.sides import Side, Trees
from no_grad_lint.review.whitelist_changes import Succession, WhitelistChange

_WITHDRAWALS = {"CHANGES_REQUESTED": "requested changes", "DISMISSED": "was dismissed"}


@dataclass(frozen=True)
class Gate:
    """The changes that one set of approvers decides on."""

    op_types: tuple[str, ...]
    approvers: Approvers
    approved_by: tuple[str, ...]
    notes: tuple[str, ...]  # why a review does not count, or none can

    @property
    def is_granted(self) -> bool:
        return len(self.approved_by) >= self.approvers.required


@dataclass(frozen=True)
class Approval:
    gates: tuple[Gate, ...]
    approvers: tuple[Approvers, ...]  # of the whitelists in effect, whether or not they change
    warnings: tuple[str, ...]

    @property
    def needed(self) -> bool:
        return bool(self.gates)

    @property
    def granted(self) -> bool:
        return self.needed and all(gate.is_granted for gate in self.gates)

    @property
    def is_missing(self) -> bool:
        return self.needed and not self.granted


class Gatekeeper:
    def __init__(self, trees: Trees, base: Side, head: Side, reviews: Reviews | None) -> None:
        self._trees, self._base, self._head, self._reviews = trees, base, head, reviews

    def approvers(self, succession: Succession) -> Approvers:
        """The old whitelist's owners, so that a change cannot put the new one where its author is the owner."""
        before, after = succession.before, succession.after
        if not before.is_bundled:
            return self._trees.approvers(succession.folder, self._base.name(before.path))
        return self._trees.approvers(succession.folder, None if after.is_bundled else self._head.name(after.path))

    def decide(self, successions: Sequence[Succession], changes: Sequence[WhitelistChange]) -> Approval:
        groups: defaultdict[Approvers, list[WhitelistChange]] = defaultdict(list)
        for change in changes:
            if change.needs_approval:
                groups[self.approvers(change.succession)].append(change)
        gates = tuple(self._gate(approvers, group) for approvers, group in groups.items())
        everyone = tuple(groups or dict.fromkeys(map(self.approvers, successions)))
        return Approval(gates, everyone, self._reviews.warnings if self._reviews else ())

    def _gate(self, approvers: Approvers, changes: list[WhitelistChange]) -> Gate:
        approved_by, notes = [], list(self._obstacles(approvers))
        for review in self._deciding_reviews():
            name = review.login or f"user id {review.user_id}"
            if not any(map(review.is_by, approvers.people)):
                if review.state == "APPROVED":
                    notes.append(f"The approval by {name} does not count: they are not an approver.")
            elif review.state in _WITHDRAWALS:
                notes.append(
                    f"The latest review by {name} {_WITHDRAWALS[review.state]}, which cancels any earlier approval."
                )
            elif flaw := self._flaw(review, changes):
                notes.append(f"The approval by {name} does not count: {flaw}.")
            else:
                approved_by.append(name)
        return Gate(tuple(sorted({change.op_type for change in changes})), approvers, tuple(approved_by), tuple(notes))

    def _deciding_reviews(self) -> list[Review]:
        """Each person's last review that is more than a comment."""
        reviews = [each for each in (self._reviews.items if self._reviews else ()) if each.state != "COMMENTED"]
        ids = {each.login.lower(): each.user_id for each in reviews if each.login and each.user_id is not None}
        latest = {each.user_id or ids.get(login := (each.login or "").lower(), login): each for each in reviews}
        return [review for person, review in latest.items() if person]

    def _obstacles(self, approvers: Approvers) -> Iterator[str]:
        if approvers.groups:
            groups = listing(approvers.groups)
            yield f"{groups} cannot be resolved offline: list the people as `approvers` in [tool.{TABLE}]."
        if 0 < len(approvers.people) < approvers.required:
            yield f"{approvers.required} approvals are required, but there are fewer approvers."
        if self._reviews is None:
            yield "No reviews were given: pass them with `--reviews`."
            return
        items = self._reviews.items
        if (
            any(isinstance(each, int) for each in approvers.people)
            and items
            and all(each.user_id is None for each in items)
        ):
            yield "These reviews have no numeric user ids, so approvers given by id cannot match: use `gh api`."
        if any(each.state == "APPROVED" and each.login is None and each.user_id is None for each in items):
            yield "An approval by a deleted account does not count."

    def _flaw(self, review: Review, changes: list[WhitelistChange]) -> str | None:
        """An approval covers only the entries that its giver could see."""
        if review.commit is None:
            return "it names no commit, so there is no telling what was approved"
        commit = self._trees.repository.find_commit(review.commit)
        if commit is None or not commit.startswith(review.commit.lower()):  # a branch may be named like an id
            return f"its commit {review.commit[:10]} is not in this clone, as after a force-push; ask for a new one"
        then = self._trees.side(commit)
        try:
            missing = {change.op_type for change in changes if not self._was_held(change, then)}
        except LintError:
            return f"the whitelist cannot be read at its commit {commit[:10]}"
        return f"its commit {commit[:10]} did not yet hold {quoted(missing)}; ask for a new one" if missing else None

    def _was_held(self, change: WhitelistChange, then: Side) -> bool:
        succession = change.succession
        if succession.is_displaced:
            return change.is_held_by(then.whitelist_named(self._head.name(succession.after.path)))
        whitelist = then.whitelist(succession.folder)
        return whitelist.is_bundled == succession.after.is_bundled and change.is_held_by(whitelist)
