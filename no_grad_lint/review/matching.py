"""Tells what is new from what only moved. Line numbers play no part."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

from no_grad_lint.model.facts import Span
from no_grad_lint.review.sides import Side

Item = TypeVar("Item")


class Print(NamedTuple):
    """What identifies a thing across a change. Two match only if their `essence` does."""

    essence: Hashable
    file: str
    text: bytes
    owners: Hashable


# From the closest likeness to the loosest: untouched, in a renamed class, in another file, edited in place.
_LIKENESSES = (("file", "text", "owners"), ("file", "text"), ("text", "owners"), ("file", "owners"))


def fingerprint(side: Side, essence: Hashable, span: Span, owners: Hashable = None) -> Print:
    """The text is that of the span's lines, less what a formatter or a comment changes."""
    name = side.name(span.path)
    lines = (side.read(name) or b"").split(b"\n")[span.line - 1 : span.end_line]
    return Print(essence, name, re.sub(rb"""#.*|[\s,'"]""", b"", b"\n".join(lines)), owners)


def compare(
    base: Side, before: Sequence[Item], head: Side, after: Sequence[Item], identify: Callable[[Side, Item], Print]
) -> tuple[list[Item], list[Item]]:
    """The items that are new, and those that are gone. Each old one accounts for at most one new one."""
    old = {index: identify(base, item) for index, item in enumerate(before)}
    new = {index: identify(head, item) for index, item in enumerate(after)}
    for fields in _LIKENESSES:
        waiting = defaultdict(list)
        for index, each in old.items():
            waiting[_key(each, fields)].append(index)
        for index, each in list(new.items()):
            if twins := waiting.get(_key(each, fields)):
                del new[index], old[twins.pop(0)]
    return [after[index] for index in new], [before[index] for index in old]


def _key(print: Print, fields: tuple[str, ...]) -> Hashable:
    return print.essence, *(getattr(print, field) for field in fields)
