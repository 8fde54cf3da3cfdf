"""Matches things across a change, to tell what is new from what has only moved. Line numbers play no part."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from no_grad_lint.model.facts import Span
from no_grad_lint.review.sides import Side

T = TypeVar("T")


class Fingerprint(NamedTuple):
    """The traits by which a finding, a call or a comment is recognized on the other side of a change."""

    identity: Hashable  # must be equal for a match
    file: str
    code: bytes
    context: Hashable  # such as the classes in which it occurs
    extent: frozenset[str] = frozenset()  # what it covers; a thing whose extent has grown is new


# The ways in which two fingerprints can match, from the closest to the loosest.
_MATCH_KEYS = (
    attrgetter("identity", "file", "code", "context"),  # untouched
    attrgetter("identity", "file", "code"),  # in a renamed class
    attrgetter("identity", "code", "context"),  # moved to another file
    attrgetter("identity", "file", "context"),  # edited in place
)


def fingerprint(side: Side, identity: Hashable, span: Span, context: Hashable = None) -> Fingerprint:
    return Fingerprint(identity, span.path, normalized_code(side, span), context)


def normalized_code(side: Side, span: Span) -> bytes:
    """Return a span's lines without comments, and without the spaces, commas and quotes that a formatter changes."""
    lines = side.lines(span.path)[span.line - 1 : span.end_line]
    return re.sub(rb"""#.*|[\s,'"]""", b"", b"\n".join(lines))


def added_and_removed(
    base: Side,
    before: Sequence[T],
    head: Side,
    after: Sequence[T],
    fingerprint_of: Callable[[Side, T], Fingerprint],
) -> tuple[list[T], list[T]]:
    """Return the items of `after` that match none of `before`, and those of `before` that match none of `after`."""
    old = {index: fingerprint_of(base, item) for index, item in enumerate(before)}
    new = {index: fingerprint_of(head, item) for index, item in enumerate(after)}
    pop_pairs(old, new, _MATCH_KEYS, _has_not_grown)
    added = [after[index] for index in new]
    removed = [before[index] for index in old]
    return added, removed


def _has_not_grown(old: Fingerprint, new: Fingerprint) -> bool:
    return new.extent <= old.extent


def pop_pairs(
    old: dict[int, T],
    new: dict[int, T],
    keys: Iterable[Callable[[T], Hashable]],
    can_pair: Callable[[T, T], bool] = lambda old_item, new_item: True,
) -> list[tuple[T, T]]:
    """Pair old items with new ones, one to one, remove them from both dicts and return the pairs.

    Two items make a pair if they have the same key and `can_pair` accepts them. The keys are tried in turn.
    """
    pairs = []
    for key in keys:
        if not old or not new:
            break
        old_by_key: defaultdict[Hashable, dict[int, T]] = defaultdict(dict)
        for old_index, old_item in old.items():
            old_by_key[key(old_item)][old_index] = old_item
        for new_index, new_item in list(new.items()):
            candidates = old_by_key.get(key(new_item), {})
            for old_index, old_item in candidates.items():
                if can_pair(old_item, new_item):
                    del candidates[old_index], old[old_index], new[new_index]
                    pairs.append((old_item, new_item))
                    break
    return pairs
