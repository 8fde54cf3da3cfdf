"""Decodes the files of a project that are not Python: its settings, CODEOWNERS, CMake files and lists."""

from __future__ import annotations

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.source.text import Unreadable


def read_utf8(path: str, files: FileSystem) -> str:
    """Return a file's text, which is empty if the file is missing. Raise `LintError` if it cannot be read."""
    if not files.is_file(path):
        return ""
    try:
        return decode_utf8(path, files.read(path))
    except Unreadable as error:
        raise LintError(f"cannot read {relative(path)}: {error}") from None


def decode_utf8(path: str, data: bytes) -> str:
    """Decode a file as UTF-8, with or without a BOM, or raise a `LintError` that names the file and the cause."""
    # UTF-16 without a BOM is often valid UTF-8, with a NUL beside every character.
    if b"\0" in data:
        raise _not_utf8(path, "it holds NUL bytes, as UTF-16 does")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _not_utf8(path, f"line {line} has the byte {error.object[error.start]:#x}") from None


def mentions(data: bytes, word: str) -> bool:
    """Tell whether a file holds an ASCII word, even in an encoding that `decode_utf8` will refuse."""
    return word.encode() in data.replace(b"\0", b"")


def _not_utf8(path: str, cause: str) -> LintError:
    return LintError(f"{relative(path)} is not UTF-8 ({cause}); save it as UTF-8")
