"""How a long job tells its caller how far it has got."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, done: int, total: int, /) -> None: ...


def no_progress(done: int, total: int) -> None:
    pass
