"""The C3 algorithm, which gives a class its method resolution order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

_Class = TypeVar("_Class")


def c3_merge(orders: Iterable[Sequence[_Class]]) -> list[_Class]:
    """Merge orders of classes into one that agrees with them all.

    Stand-ins for unknown bases can make that impossible. The leftmost candidate then goes first.
    """
    pending = [list(order) for order in orders if order]
    merged = []
    while pending:
        head = _next_head(pending)
        merged.append(head)
        remainders = [[cls for cls in order if cls is not head] for order in pending]
        pending = [order for order in remainders if order]
    return merged


def _next_head(orders: list[list[_Class]]) -> _Class:
    """Return the first class that heads an order and is in the tail of none, or else the very first class."""
    for order in orders:
        if not any(order[0] in other[1:] for other in orders):
            return order[0]
    return orders[0][0]
