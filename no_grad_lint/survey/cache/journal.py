"""Records all that a run asks of the disk and of git, so that a later run can tell quickly that nothing has changed.

As git does, the journal takes a file's size, inode, mtime and ctime to stand for its content. Those are its *stamp*.
A file has none while it is so young that it could still change within the same tick of the file system's clock.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

from no_grad_lint.source.files import FileSystem, Listing, PathTest, digest
from no_grad_lint.source.git import ask_git

_SECOND = 10**9
_FINE_TICK = _SECOND // 10
_COARSE_TICK = 3 * _SECOND  # for file systems that round their times
_STAMP_OF_MISSING_FILE = 0

StampedDigests = dict[str, list[Any]]  # by path: a stamp, and the digest that the file had with it


class JournaledFileSystem(FileSystem):
    """The disk, with a note of each question that it is asked."""

    def __init__(self, overlay: Mapping[str, bytes] | None = None) -> None:
        super().__init__(overlay)
        self._began = time.time_ns()
        self._stamps: dict[str, int | None] = {}
        self._path_tests: dict[tuple[PathTest, str], bool] = {}
        self._git_digests: dict[tuple[str, ...], str | None] = {}  # of the output, by repository and arguments
        self._earlier_digests: StampedDigests = {}
        self._new_digests: StampedDigests = {}
        self._is_complete = not self.overlay

    def journal(self) -> dict[str, Any] | None:
        """Return the journal as JSON, or None if the run depends on something that it does not hold."""
        if not self._is_complete or None in self._stamps.values():
            return None
        return {
            "stamps": self._stamps,
            "path_tests": list(self._path_tests.items()),
            "git": list(self._git_digests.items()),
        }

    def mark_incomplete(self) -> None:
        """Note that the run depends on something else too, such as a file that a worker saw in another state."""
        self._is_complete = False

    def add_earlier_digests(self, digests: StampedDigests) -> None:
        """Take digests from an earlier run. Each is used for as long as its file has the same stamp."""
        self._earlier_digests |= digests

    def new_digests(self) -> StampedDigests:
        """Return the digests that this run had to compute, and that a later one can reuse."""
        return self._new_digests

    def is_unchanged(self, path: str) -> bool:
        """Tell whether a file is known, without reading it, to be as an earlier run saw it."""
        return path in self._earlier_digests and self._earlier_digests[path][0] == self._stamp(path)

    def _stamp(self, path: str) -> int | None:
        """Note that the run depends on a path. This comes before reading it, so that a change in between shows."""
        if self._is_off_disk(path):
            return None
        if path not in self._stamps:
            self._stamps[path] = _stamp_of(path, self._began)
        return self._stamps[path]

    def _read(self, path: str) -> bytes:
        self._stamp(path)
        return super()._read(path)

    def _digest(self, path: str) -> str:
        if self.is_unchanged(path):
            return str(self._earlier_digests[path][1])
        stamp = self._stamp(path)
        content_digest = super()._digest(path)
        if content_digest and stamp is not None:
            self._new_digests[path] = [stamp, content_digest]
        return content_digest

    def _list_folder(self, folder: str) -> Listing:
        self._stamp(folder)
        listing = super()._list_folder(folder)
        for name in listing.special:  # a link can begin or cease to dangle while its folder stays the same
            self._test("isfile", os.path.join(folder, name))
        return listing

    def _test(self, test: PathTest, path: str) -> bool:
        if (test, path) not in self._path_tests:
            self._path_tests[test, path] = super()._test(test, path)
        return self._path_tests[test, path]

    def ask_git(self, top: str, *args: str) -> bytes | None:
        output = super().ask_git(top, *args)
        self._git_digests.setdefault((top, *args), _digest_of_output(output))
        return output


def still_holds(journal: dict[str, Any]) -> bool:
    """Tell whether the disk and git would give each answer in a journal again."""
    now = time.time_ns()
    return (
        all(getattr(os.path, test)(path) == answer for (test, path), answer in journal["path_tests"])
        and all(_stamp_of(path, now) == stamp for path, stamp in journal["stamps"].items())
        and all(_digest_of_output(ask_git(*command)) == answer for command, answer in journal["git"])
    )


def _stamp_of(path: str, now: int) -> int | None:
    """Return the stamp of a file or a folder, or None if it is too young to have one."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return _STAMP_OF_MISSING_FILE
    is_rounded = status.st_ctime_ns % (_SECOND // 100) == 0
    tick = _COARSE_TICK if is_rounded else _FINE_TICK
    if now - max(status.st_mtime_ns, status.st_ctime_ns) < tick:
        return None
    return hash((status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns))


def _digest_of_output(output: bytes | None) -> str | None:
    if output is None:
        return None
    return digest(output)
