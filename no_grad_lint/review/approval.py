"""Decides whether what needs approval has it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing
from no_grad_lint.project.config import TABLE
from no_grad_lint.project.owners import Approvers
from no_grad_lint.review.change import Change
from no_grad_lint.review.reviews import Review, Reviews

_WITHDRAWALS = {"CHANGES_REQUESTED": "requested changes", "DISMISSED": "was dismissed"}


class ApprovalRequest(NamedTuple):
    """One thing that needs approval."""

    subject: object  # a whitelist change, a silenced finding or a loss
    label: str
    approvers: Approvers
    was_held: Callable[[Change], bool]  # whether the change already had it, as of an earlier commit


@dataclass(frozen=True)
class Gate:
    """The requests that one set of approvers decides on."""

    requests: tuple[ApprovalRequest, ...]
    approvers: Approvers
    approved_by: tuple[str, ...]
    notes: tuple[str, ...]  # why a review does not count, or none can

    @property
    def is_granted(self) -> bool:
        return len(self.approved_by) >= self.approvers.required


@dataclass(frozen=True)
class Approval:
    gates: tuple[Gate, ...]
    approvers: tuple[Approvers, ...]  # of the gates; without any, of the whitelists in effect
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

    def unmet_gate(self, subject: object) -> Gate | None:
        unmet = (gate for gate in self.gates if not gate.is_granted)
        return next((gate for gate in unmet if any(each.subject is subject for each in gate.requests)), None)


def labels(requests: Iterable[ApprovalRequest]) -> str:
    return listing(dict.fromkeys(each.label for each in requests))


class Gatekeeper:
    def __init__(self, change: Change, reviews: Reviews | None) -> None:
        self._change, self._reviews = change, reviews
        self._earlier: dict[str, Change] = {}

    def decide(self, requests: Iterable[ApprovalRequest], standing: Iterable[Approvers]) -> Approval:
        groups: defaultdict[Approvers, list[ApprovalRequest]] = defaultdict(list)
        for request in requests:
            groups[request.approvers].append(request)
        gates = tuple(self._gate(approvers, group, groups) for approvers, group in groups.items())
        everyone = tuple(groups or dict.fromkeys(standing))
        return Approval(gates, everyone, self._reviews.warnings if self._reviews else ())

    def _gate(self, approvers: Approvers, requests: list[ApprovalRequest], everyone: Iterable[Approvers]) -> Gate:
        approved_by, notes = [], list(self._obstacles(approvers))
        for review in self._deciding_reviews():
            name = review.login or f"user id {review.user_id}"
            if not any(map(review.is_by, approvers.people)):
                if review.state == "APPROVED" and not any(
                    review.is_by(who) for each in everyone for who in each.people
                ):
                    notes.append(f"The approval by {name} does not count: they are not an approver.")
            elif review.state in _WITHDRAWALS:
                notes.append(
                    f"The latest review by {name} {_WITHDRAWALS[review.state]}, which cancels any earlier approval."
                )
            elif flaw := self._flaw(review, requests):
                notes.append(f"The approval by {name} does not count: {flaw}.")
            else:
                approved_by.append(name)
        return Gate(tuple(requests), approvers, tuple(approved_by), tuple(notes))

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

    def _flaw(self, review: Review, requests: list[ApprovalRequest]) -> str | None:
        """An approval covers only what its giver could see."""
        if review.commit is None:
            return "it names no commit, so there is no telling what was approved"
        repository = self._change.repository
        commit = repository.find_commit(review.commit)
        if commit is None or not commit.startswith(review.commit.lower()):  # a branch may be named like an id
            return f"its commit {review.commit[:10]} is not in this clone, as after a force-push; ask for a new one"
        if review.time is not None and review.time < repository.commit_time(commit):
            return f"it was given before its commit {commit[:10]} was made, as after a force-push; ask for a new one"
        try:
            if commit not in self._earlier:
                self._earlier[commit] = self._change.as_of(commit)
            missing = [each for each in requests if not each.was_held(self._earlier[commit])]
        except LintError as error:
            return f"its commit {commit[:10]} cannot be judged ({error})"
        return f"its commit {commit[:10]} did not yet hold {labels(missing)}; ask for a new one" if missing else None
