"""Shows on a terminal which trial is running, once a check takes long."""

from __future__ import annotations

import contextlib
import shutil
import sys
import time
from collections.abc import Iterator

from no_grad_lint.gradcheck import isolation

_QUIET_SECONDS = 2
_ERASE_LINE = "\r\x1b[K"


class Progress:
    def __init__(self, name: str) -> None:
        self.step = ""  # what is being done
        self._name = name
        self._start = time.monotonic()
        self._is_shown = False

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        """Keep a line up to date, and erase it in the end. Anything but a terminal gets nothing."""
        try:
            with isolation.listening_for_heartbeats(self._draw):
                yield
        finally:
            if self._is_shown:
                print(_ERASE_LINE, end="", file=sys.stderr, flush=True)

    def _draw(self) -> None:
        seconds = time.monotonic() - self._start
        if seconds >= _QUIET_SECONDS and sys.stderr.isatty():
            line = f"checking {self._name}, {seconds:.0f} s: {self.step}"[: shutil.get_terminal_size().columns - 1]
            print(_ERASE_LINE + line, end="", file=sys.stderr, flush=True)
            self._is_shown = True
