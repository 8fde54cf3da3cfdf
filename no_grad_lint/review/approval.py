"""Decides, from a pull request's reviews, whether the parts of a change that need approval have it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing
from no_grad_lint.project.config import TABLE
from no_grad_lint.project.owners import Approvers
from no_grad_lint.review.change import Change
from no_grad_lint.review.reviews import PullRequestReview, PullRequestReviews

_WITHDRAWALS = {"CHANGES_REQUESTED": "requested changes", "DISMISSED": "was dismissed"}


class ApprovalRequest(NamedTuple):
    """One part of a change that needs approval, with the people who can give it."""

    subject: object  # what needs approval: a change to a whitelist, a silenced finding or a loss of coverage
    label: str  # the words for it in a sentence
    approvers: Approvers
    is_part_of: Callable[[Change], bool]  # tells whether an earlier version of the change had it already


@dataclass(frozen=True)
class Decision:
    """The answer of one set of approvers to all the requests that go to them."""

    requests: tuple[ApprovalRequest, ...]
    approvers: Approvers
    approved_by: tuple[str, ...]
    notes: tuple[str, ...]  # why a review does not count, or why none can

    @property
    def is_granted(self) -> bool:
        return len(self.approved_by) >= self.approvers.required


@dataclass(frozen=True)
class Approval:
    """The state of approval of a whole change, with one decision for each set of approvers."""

    decisions: tuple[Decision, ...]
    approvers: tuple[Approvers, ...]  # of the decisions; if there are none, of the whitelists in effect
    warnings: tuple[str, ...]

    @property
    def is_needed(self) -> bool:
        return bool(self.decisions)

    @property
    def is_granted(self) -> bool:
        return self.is_needed and all(decision.is_granted for decision in self.decisions)

    @property
    def is_missing(self) -> bool:
        return self.is_needed and not self.is_granted

    def pending_decision(self, subject: object) -> Decision | None:
        """Return the first decision on a request's subject that is not granted, if there is one."""
        for decision in self.decisions:
            if not decision.is_granted and any(request.subject is subject for request in decision.requests):
                return decision
        return None


def describe_requests(requests: Iterable[ApprovalRequest]) -> str:
    """Return the labels of the requests as a phrase, naming each label once."""
    return listing(dict.fromkeys(request.label for request in requests))


def decide_approval(
    change: Change,
    reviews: PullRequestReviews | None,
    requests: Iterable[ApprovalRequest],
    default_approvers: Iterable[Approvers],
) -> Approval:
    """Group the requests by their approvers, and decide each group from the reviews.

    The result names `default_approvers` if there are no requests.
    """
    by_approvers: defaultdict[Approvers, list[ApprovalRequest]] = defaultdict(list)
    for request in requests:
        by_approvers[request.approvers].append(request)
    all_approvers = tuple(by_approvers)
    if not all_approvers:
        all_approvers = tuple(dict.fromkeys(default_approvers))
    counter = _ApprovalCounter(change, reviews, all_approvers)
    decisions = tuple(counter.decide(approvers, group) for approvers, group in by_approvers.items())
    warnings = reviews.warnings if reviews else ()
    return Approval(decisions, all_approvers, warnings)


class _ApprovalCounter:
    """Counts the approvals that are valid, and explains those that are not."""

    def __init__(self, change: Change, reviews: PullRequestReviews | None, all_approvers: Sequence[Approvers]) -> None:
        self._change = change
        self._reviews = reviews
        self._all_approvers = all_approvers
        self._change_at_commit: dict[str, Change] = {}

    def decide(self, approvers: Approvers, requests: list[ApprovalRequest]) -> Decision:
        """Return the decision of one set of approvers, from each person's latest review."""
        approved_by = []
        notes = list(_setup_problems(approvers, self._reviews))
        for review in _latest_reviews(self._reviews):
            name = review.login or f"user id {review.user_id}"
            if not _is_by_approver(review, [approvers]):
                if review.state == "APPROVED" and not _is_by_approver(review, self._all_approvers):
                    notes.append(f"The approval by {name} does not count: they are not an approver.")
            elif review.state in _WITHDRAWALS:
                withdrawal = _WITHDRAWALS[review.state]
                notes.append(f"The latest review by {name} {withdrawal}, which cancels any earlier approval.")
            elif reason := self._why_invalid(review, requests):
                notes.append(f"The approval by {name} does not count: {reason}.")
            else:
                approved_by.append(name)
        return Decision(tuple(requests), approvers, tuple(approved_by), tuple(notes))

    def _why_invalid(self, review: PullRequestReview, requests: list[ApprovalRequest]) -> str | None:
        """Return the reason why an approval does not cover the requests, or None if it does.

        An approval covers only what the reviewer could see at the commit that they approved.
        """
        if review.commit is None:
            return "it names no commit (`commit_id`), so there is no telling what was approved"
        repository = self._change.repository
        commit = repository.find_commit(review.commit)
        # A branch may be named like a commit's id, so check that the id itself was found.
        if commit is None or not commit.startswith(review.commit.lower()):
            return f"its commit {review.commit[:10]} is not in this clone, as after a force-push; ask for a new one"
        if review.time is not None and review.time < repository.commit_time(commit):
            return f"it was given before its commit {commit[:10]} was made, as after a force-push; ask for a new one"
        try:
            if commit not in self._change_at_commit:
                self._change_at_commit[commit] = self._change.as_of(commit)
            approved_change = self._change_at_commit[commit]
            unseen = [request for request in requests if not request.is_part_of(approved_change)]
        except LintError as error:
            return f"its commit {commit[:10]} cannot be judged ({error})"
        if unseen:
            return f"its commit {commit[:10]} did not yet hold {describe_requests(unseen)}; ask for a new one"
        return None


def _is_by_approver(review: PullRequestReview, approver_sets: Iterable[Approvers]) -> bool:
    return any(review.is_by(person) for approvers in approver_sets for person in approvers.people)


def _latest_reviews(reviews: PullRequestReviews | None) -> list[PullRequestReview]:
    """Return each person's last review that is more than a comment."""
    if reviews is None:
        return []
    deciding = [review for review in reviews.items if review.state != "COMMENTED"]
    # Some reviews may give a person's login alone, and others the id as well.
    id_by_login: dict[str, int] = {}
    for review in deciding:
        if review.login and review.user_id is not None:
            id_by_login[review.login.lower()] = review.user_id
    latest: dict[int | str, PullRequestReview] = {}
    for review in deciding:
        login = (review.login or "").lower()
        person: int | str = review.user_id or id_by_login.get(login, login)
        if person:
            latest[person] = review
    return list(latest.values())


def _setup_problems(approvers: Approvers, reviews: PullRequestReviews | None) -> Iterator[str]:
    """Yield a note for each flaw in the list of approvers, or in the reviews given, that may prevent approval."""
    if approvers.groups:
        groups = listing(approvers.groups)
        yield f"{groups} cannot be resolved offline: list the people as `approvers` in [tool.{TABLE}]."
    if 0 < len(approvers.people) < approvers.required:
        yield f"{approvers.required} approvals are required, but there are fewer approvers."
    if reviews is None:
        yield "No reviews were given: pass them with `--reviews`."
        return
    needs_ids = any(isinstance(person, int) for person in approvers.people)
    without_id = [review for review in reviews.items if review.user_id is None]
    if needs_ids and without_id and len(without_id) == len(reviews.items):
        yield "These reviews have no numeric user ids, so approvers given by id cannot match: use `gh api`."
    if any(review.state == "APPROVED" and review.login is None for review in without_id):
        yield "An approval by a deleted account does not count."
