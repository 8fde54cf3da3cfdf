"""Writes fixes and reports to files, without destroying what a user has there."""

from __future__ import annotations

import contextlib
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
    """Write each file's new content. Nothing is written unless every file is unchanged and looks writable."""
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
        progress = "No file was changed"
        if written:
            progress = f"Already fixed: {listing(written, most=len(written))}"
        raise LintError(f"cannot fix {relative(path)}: {error}. {progress}.") from None


def write_new_files(stem: str, texts: Mapping[str, str], taken: Container[str] = ()) -> str:
    """Write a group of files that share a stem, and return the stem that was used. `texts` is keyed by suffix.

    No file is replaced, and no link followed. So the stem gets a number if one of the paths is a link or a file with
    other content, or if the stem is among those already `taken`.
    """
    contents = {suffix: text.encode() for suffix, text in texts.items()}
    free_stem = stem
    number = 1
    while free_stem in taken or not all(_is_free_for(free_stem + suffix, data) for suffix, data in contents.items()):
        number += 1
        free_stem = f"{stem}-{number}"
    for suffix, data in contents.items():
        if not os.path.lexists(free_stem + suffix):
            with open(free_stem + suffix, "xb") as file:
                file.write(data)
    return free_stem


def _is_free_for(path: str, data: bytes) -> bool:
    """Tell whether a path is unused, or is a regular file that has this content already."""
    if not os.path.lexists(path):
        return True
    try:
        return not os.path.islink(path) and read_bytes(path) == data
    except Unreadable:
        return False


def _write(path: str, before: bytes, after: bytes) -> None:
    """Change a file's content from `before` to `after`.

    The file is replaced atomically where that keeps its hard links and its owner. Otherwise it is overwritten in place,
    and `before` is put back if that fails.
    """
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
    """Put a new file with the same owner and mode in the place of the old one."""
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
