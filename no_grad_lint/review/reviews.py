"""Reads a pull request's reviews, in each shape that `gh` and GitHub's REST API give."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.errors import LintError

_STATES = ("APPROVED", "CHANGES_REQUESTED", "COMMENTED", "DISMISSED", "PENDING")
_PAGE_SIZES = (30, 100)  # GitHub's default and its maximum
_COMMAND = "gh api --paginate repos/OWNER/REPO/pulls/NUMBER/reviews"


@dataclass(frozen=True)
class PullRequestReview:
    """One review on GitHub. None stands for what the input does not give."""

    login: str | None
    user_id: int | None
    state: str
    commit: str | None
    time: float | None = None  # when it was submitted, in seconds since 1970

    def is_by(self, person: str | int) -> bool:
        """Tell whether the reviewer has this numeric id, or this login in any letter case."""
        if isinstance(person, int):
            return self.user_id == person
        return (self.login or "").lower() == person.lower()


@dataclass(frozen=True)
class PullRequestReviews:
    """The submitted reviews of a pull request, with any warnings about the input that they came from."""

    items: tuple[PullRequestReview, ...]  # oldest first
    warnings: tuple[str, ...] = ()


def parse_reviews(data: bytes) -> PullRequestReviews:
    """Parse the JSON that `gh` prints, leaving out pending reviews. Raise `LintError` if it is malformed."""
    pages = [page for document in _json_documents(data) for page in _pages(document)]
    records = [record for page in pages for record in page]
    reviews = []
    for number, record in enumerate(records, 1):
        review = _parse_review(number, record)
        if review.state != "PENDING":
            reviews.append(review)
    if all(review.time is not None for review in reviews):
        reviews.sort(key=lambda review: review.time or 0)
    warnings = []
    if len(pages) == 1 and len(records) in _PAGE_SIZES:
        warnings.append(
            f"Exactly {len(records)} reviews were given, which looks like one truncated page: "
            f"later ones may be missing. Use {code_span(_COMMAND)}."
        )
    return PullRequestReviews(tuple(reviews), tuple(warnings))


def _json_documents(data: bytes) -> Iterator[Any]:
    """Yield each JSON document in the input, since older versions of `gh` print one array after another."""
    try:
        text = data.decode(json.detect_encoding(data)).strip()
        if not text:
            raise _malformed("the input is empty, as when the command before it failed")
        position = 0
        while position < len(text):
            document, position = json.JSONDecoder().raw_decode(text, position)
            yield document
            while position < len(text) and text[position].isspace():
                position += 1
    except (ValueError, RecursionError) as error:
        raise _malformed(f"it is not JSON ({error})") from None


def _pages(document: Any) -> list[list[Any]]:
    """Return the pages of reviews that one JSON document holds."""
    match document:
        case {"reviews": list(page)}:
            return [page]
        case {"message": str(message)}:
            raise _malformed(f"it is an error from GitHub ({message})")
        case {"state": _}:
            return [[document]]
        case list() if document and all(isinstance(page, list) for page in document):
            return document
        case list():
            return [document]
    raise _malformed("it is neither a list of reviews nor an object with `reviews`")


def _parse_review(number: int, record: Any) -> PullRequestReview:
    """Parse one review, as `gh api` or `gh pr view` spells it. `number` names it in errors."""
    if not isinstance(record, dict) or str(record.get("state")).upper() not in _STATES:
        raise _malformed(f"review {number} has no `state` that a review can have")
    if "user" not in record and "author" not in record:
        raise _malformed(f"review {number} has neither `user` nor `author`")
    user = record.get("user") or record.get("author") or {}
    commit = record.get("commit") or {}
    if not isinstance(user, dict) or not isinstance(commit, dict):
        raise _malformed(f"the user or the commit of review {number} is not an object")

    login = user.get("login")
    if not isinstance(login, str | None):
        raise _malformed(f"the login of review {number} is not a string")
    user_id = user.get("id")
    if type(user_id) is not int:
        user_id = None
    commit_id = record.get("commit_id") or commit.get("oid") or None
    if commit_id is not None and not (isinstance(commit_id, str) and re.fullmatch(r"[0-9a-fA-F]{7,64}", commit_id)):
        raise _malformed(f"the commit of review {number} is not a commit id")
    time = _parse_time(number, record.get("submitted_at") or record.get("submittedAt"))
    return PullRequestReview(login, user_id, record["state"].upper(), commit_id, time)


def _parse_time(number: int, text: Any) -> float | None:
    """Return an ISO 8601 time as seconds since 1970. One without a zone is in UTC."""
    if not text:
        return None
    try:
        time = datetime.fromisoformat(str(text).replace("Z", "+00:00"))
        return time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp()
    except ValueError:
        raise _malformed(f"the time of review {number} is not like 2025-02-07T09:30:00Z") from None


def _malformed(reason: str) -> LintError:
    return LintError(f"cannot read the reviews: {reason}; pass the output of {code_span(_COMMAND)}")
