"""Reads Python source as bytes, and decodes it."""

from __future__ import annotations

import io
import os
import re
import stat
import tokenize

from no_grad_lint.model.spans import Remark, Span

MAX_PARSED_BYTES = 2_000_000  # libcst needs some 150 bytes of memory for each
MAX_READ_BYTES = 64_000_000
NEWLINE = re.compile(r"\r\n|\r|\n")

# Opening without blocking keeps a FIFO from hanging the run. Windows lacks the first flag, and only it has the second.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class Unreadable(Exception):
    """A file cannot be read, decoded or parsed."""

    def __init__(self, path: str, reason: str, line: int = 1, column: int = 1) -> None:
        super().__init__(reason)
        self.remark = Remark(Span(path, line, column, line, column), reason)


def read_bytes(path: str) -> bytes:
    """Return the content of a regular file, or raise `Unreadable`."""
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise Unreadable(path, "it is not a regular file")
            if status.st_size > MAX_READ_BYTES:
                raise Unreadable(path, too_large(status.st_size))
            return os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise Unreadable(path, (error.strerror or str(error)).lower()) from None


def too_large(size: int) -> str:
    """Return the message that says why a file of this size is refused."""
    return f"it has {size:,} bytes, past the size limit of {MAX_PARSED_BYTES:,}"


def encoding_of(path: str, data: bytes) -> str:
    """Return the encoding that the BOM or the coding line names, or else UTF-8."""
    if b"\0" in data:
        raise Unreadable(path, "it holds NUL bytes, as UTF-16 does; Python needs an encoding such as UTF-8")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    except SyntaxError as error:
        reason = f"its first two lines must be valid utf-8, and any coding line must name an encoding: {error.msg}"
        raise Unreadable(path, reason) from None
    return encoding


def decode(path: str, data: bytes) -> str:
    """Return a file's text with its line ends as they are, or raise `Unreadable`."""
    encoding = encoding_of(path, data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        reason = f"it is not valid {encoding}, and no coding line names its real encoding"
        raise Unreadable(path, reason, data.count(b"\n", 0, error.start) + 1) from None
    except (LookupError, ValueError):
        raise Unreadable(path, f"its coding line names {encoding}, which is no text encoding") from None


def split_lines(text: str) -> list[str]:
    """Split text at the line ends that Python knows. `str.splitlines` would also split it at form feeds."""
    if "\r" in text:
        return NEWLINE.split(text)
    return text.split("\n")
