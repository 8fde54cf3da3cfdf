"""Writes fixes and reports to files, without destroying what a user has there."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Container, Mapping

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing
from no_grad_lint.source.files import relative
from no_grad_lint.source.text import Unreadable, read_bytes

Changes = Mapping[str, tuple[bytes, bytes]]  # each file's content before and after


def write_changes(changes: Changes) -> None:
    """Nothing is written unless every file looks writable. An error says which files were."""
    written: list[str] = []
    try:
        for path, (before, _) in changes.items():
            if read_bytes(path) != before:
                raise Unreadable(path, "it changed meanwhile, so run the command again")
            if not os.access(path, os.W_OK):
                raise Unreadable(path, "it is read-only")
        for path, (before, after) in changes.items():
            _write(os.path.realpath(path), before, after)
            written.append(relative(path))
    except (OSError, Unreadable) as error:
        done = f"Already fixed: {listing(written, most=len(written))}" if written else "No file was changed"
        raise LintError(f"cannot fix {relative(path)}: {error}. {done}.") from None


def write_new_files(stem: str, texts: Mapping[str, str], taken: Container[str] = ()) -> str:
    """Write each text to the stem plus its suffix, and return the stem. No file is replaced, and no link followed.

    If one of the names is that of a link, or of a file that says something else, the stem gets a number.
    """
    contents = {suffix: text.encode() for suffix, text in texts.items()}
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    free = next(
        each
        for each in stems
        if each not in taken and all(_is_free_for(each + suffix, data) for suffix, data in contents.items())
    )
    for suffix, data in contents.items():
        if not os.path.lexists(free + suffix):
            with open(free + suffix, "xb") as file:
                file.write(data)
    return free


def _is_free_for(path: str, data: bytes) -> bool:
    if not os.path.lexists(path):
        return True
    try:
        return not os.path.islink(path) and read_bytes(path) == data
    except Unreadable:
        return False


def _write(path: str, before: bytes, after: bytes) -> None:
    """Atomically, unless a new file would lose the old one's hard links or owner."""
    if os.stat(path).st_nlink == 1:
        with contextlib.suppress(PermissionError):
            return _replace(path, after)
    try:
        _overwrite(path, after)
    except OSError:  # a full disk, say; the old content has its room already
        _overwrite(path, before)
        raise


def _overwrite(path: str, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()


def _replace(path: str, data: bytes) -> None:
    descriptor, temporary = tempfile.mkstemp(prefix=".no-grad-lint-", dir=os.path.dirname(path))
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            status = os.stat(path)
            os.chown(temporary, status.st_uid, status.st_gid)
        shutil.copymode(path, temporary)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)
