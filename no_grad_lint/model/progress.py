"""Defines how a long job tells its caller how far it has got."""

from typing import Protocol


class Progress(Protocol):
    """A callback that is told how many of a job's steps are done."""

    def __call__(self, done: int, total: int, /) -> None: ...


def no_progress(done: int, total: int) -> None:
    """Ignore a report of progress. This is the default callback."""
