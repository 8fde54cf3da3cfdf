"""Makes the standard streams safe to use, whatever state the caller left them in."""

from __future__ import annotations

import io
import os
import sys

from no_grad_lint.model.errors import LintError


class _ClosedInput(io.RawIOBase):
    """Stands in for a closed standard input, and raises an error that says so if it is read."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        raise LintError("standard input is closed, so `-` cannot be read")


def prepare() -> None:
    """Replace the streams that are closed, and have the output streams escape what they cannot encode.

    The null device is opened on a closed stream's file descriptor, or the next pipe to a worker would get that number.
    """
    if sys.stdin is None:
        os.open(os.devnull, os.O_RDONLY)
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_ClosedInput()))
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        stream = getattr(sys, name)
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if isinstance(stream.buffer, io.RawIOBase):
            # Under PYTHONUNBUFFERED, Python drops in silence what a full disk does not take. A buffer raises for it.
            stream = io.TextIOWrapper(io.BufferedWriter(stream.buffer), stream.encoding, line_buffering=True)
            setattr(sys, name, stream)
        stream.reconfigure(errors="backslashreplace")  # for consoles that are not UTF-8


def finish() -> None:
    """Flush the output streams, and drop what cannot be written, which Python would complain of as it exits."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
