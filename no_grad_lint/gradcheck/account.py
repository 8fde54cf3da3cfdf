"""The account of a run: how each thing ended that it was asked to check.

The exit status of `probe`, the assertion of `assert_gradients` and the headlines of both come from it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum


class Status(Enum):
    FAILED = "failed"
    ACCEPTED = "accepted as known"
    VERIFIED = "verified"
    UNVERIFIED = "not verified"


@dataclass(frozen=True)
class Entry:
    """An op, a file, a trial, an input or an output, and how its check ended."""

    subject: str
    status: Status
    reason: str = ""
    is_required: bool = False  # the run cannot pass while this is not verified


@dataclass(frozen=True)
class Account:
    entries: Sequence[Entry]
    may_be_idle: bool = False  # nothing was asked for in particular, as of a shard that may get no op

    def having(self, status: Status) -> list[Entry]:
        return [entry for entry in self.entries if entry.status is status]

    @property
    def missing(self) -> list[Entry]:
        """What had to be verified, and was not."""
        return [entry for entry in self.having(Status.UNVERIFIED) if entry.is_required]

    @property
    def is_idle(self) -> bool:
        return all(entry.status is Status.UNVERIFIED for entry in self.entries)

    @property
    def is_complete(self) -> bool:
        """Whether the run did what it was asked to, whatever it found."""
        return not self.missing and (self.may_be_idle or not self.is_idle)

    @property
    def passes(self) -> bool:
        return self.is_complete and not self.having(Status.FAILED)

    def tally(self) -> str:
        """Count the entries of each status, as in "1 failed, 2 verified". The verified are counted even if none is."""
        counts = {status: len(self.having(status)) for status in Status}
        shown = [status for status in Status if counts[status] or status is Status.VERIFIED]
        return ", ".join(f"{counts[status]:,} {status.value}" for status in shown)
