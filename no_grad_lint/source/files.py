"""The file system as one run sees it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from no_grad_lint.source.git import ask_git
from no_grad_lint.source.journal import QUESTIONS, Journal
from no_grad_lint.source.text import Unreadable, read_bytes


class Listing(NamedTuple):
    files: frozenset[str]
    folders: frozenset[str]
    special: frozenset[str]  # those of either that are links, FIFOs and the like


class FileSystem:
    """Reads files and lists folders. An overlay stands in for files on disk: standard input, or a trial fix.

    What a sparse checkout leaves out is read from git's index, so that no other file takes its place.
    """

    def __init__(self, overlay: Mapping[str, bytes] | None = None) -> None:
        self.overlay = dict(overlay or {})
        self.left_out: dict[str, str] = {}  # each file's repository
        self._left_out_in: dict[str, tuple[set[str], set[str]]] = {}  # by folder, the names of its files and folders
        self.unlistable: dict[str, str] = {}
        self.journal: Journal | None = None  # once set, notes all that is asked of the disk
        self.trusted: dict[str, list[Any]] = {}  # by path, a stamp and the digest that the file had with it
        self._snapshot: dict[str, bytes | None] | None = None
        self._earlier: dict[str, bytes | None] = {}
        self._listings: dict[str, Listing] = {}
        self._digests: dict[str, str] = {}

    def read(self, path: str) -> bytes:
        data = (self._snapshot or {}).get(path) or self._earlier.get(path)
        try:
            if data is None:
                self.stamp(path)
                data = self.overlay[path] if path in self.overlay else self._read(path)
            return data
        finally:
            if self._snapshot is not None:
                self._snapshot[path] = data

    def _read(self, path: str) -> bytes:
        if path not in self.left_out:
            return read_bytes(path)
        repository = self.left_out[path]
        content = self.ask_git(repository, "cat-file", "blob", f":{relative(path, repository)}")
        if content is None:
            folder = relative(os.path.dirname(path), repository)
            raise Unreadable(path, f"it is not in this clone; run `git sparse-checkout add {folder}`")
        return content

    def add_left_out(self, repository: str, paths: Iterable[str]) -> None:
        for path in paths:
            self.left_out[path] = repository
            folder, name = os.path.split(path)
            is_new = folder not in self._left_out_in
            self._left_out_in.setdefault(folder, (set(), set()))[0].add(name)
            while is_new and folder != repository:
                folder, name = os.path.split(folder)
                is_new = folder not in self._left_out_in
                self._left_out_in.setdefault(folder, (set(), set()))[1].add(name)

    def stamp(self, path: str) -> int | None:
        """Note that the run depends on a file or a folder. None if its stamp does not stand for its content."""
        return None if self.journal is None or self._is_off_disk(path) else self.journal.stamp(path)

    def _is_off_disk(self, path: str) -> bool:
        return path in self.overlay or path in self.left_out

    def start_snapshot(self) -> None:
        """From now on keep each file as it is first read, or as the last snapshot has it."""
        self._earlier, self._snapshot = self._snapshot or {}, {}

    def snapshot_digests(self) -> dict[str, str]:
        return {path: "" if data is None else _digest_again(data) for path, data in (self._snapshot or {}).items()}

    def is_trusted(self, path: str) -> bool:
        """Whether a file is known, without reading it, to be as it was."""
        return path in self.trusted and self.trusted[path][0] == self.stamp(path)

    def size(self, path: str) -> int:
        """Only as a guide: it is 0 for what is not on disk."""
        try:
            return os.path.getsize(path)
        except (OSError, ValueError):
            return 0

    def digest(self, path: str) -> str:
        """Empty for a file that cannot be read."""
        if path not in self._digests:
            if self.is_trusted(path):
                found = self.trusted[path][1]
            else:
                stamp = self.stamp(path)
                try:
                    found = digest(self.read(path))
                except Unreadable:
                    found, stamp = "", None
                if stamp is not None:
                    self.trusted[path] = [stamp, found]
            self._digests[path] = found
        return self._digests[path]

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            self.stamp(folder)
            files, folders = map(set, self._left_out_in.get(folder, ((), ())))
            files.update(os.path.basename(path) for path in self.overlay if os.path.dirname(path) == folder)
            special = set()
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if entry.is_file(follow_symlinks=False):
                            files.add(entry.name)
                        elif entry.is_dir(follow_symlinks=False):
                            folders.add(entry.name)
                        else:
                            special.add(entry.name)
                            self._ask("isfile", entry.path)
                            (folders if self._ask("isdir", entry.path) else files).add(entry.name)
            except OSError as error:
                if not (isinstance(error, FileNotFoundError) and folder in self._left_out_in):
                    self.unlistable[folder] = (error.strerror or str(error)).lower()
            self._listings[folder] = Listing(frozenset(files), frozenset(folders), frozenset(special))
        return self._listings[folder]

    def folders_among(self, folder: str, names: Iterable[str]) -> set[str]:
        """A folder is not listed just for this: one above the project may be large, and change all the time."""
        if folder in self._listings:
            return set(self._listings[folder].folders.intersection(names))
        return {name for name in names if self.is_folder(os.path.join(folder, name))}

    def is_file(self, path: str) -> bool:
        """False for a dangling link, as for a missing file."""
        folder, _, name = path.rpartition(os.sep)
        listing = self._listings.get(folder)
        if listing is None or name in listing.special:
            return self._is_off_disk(path) or self._ask("isfile", path)
        return name in listing.files

    def is_folder(self, path: str) -> bool:
        return path in self._left_out_in or self._ask("isdir", path)

    def exists(self, path: str) -> bool:
        """True for a dangling link too."""
        return self._is_off_disk(path) or self._ask("lexists", path)

    def ask_git(self, top: str, *args: str) -> bytes | None:
        return ask_git(top, *args) if self.journal is None else self.journal.ask_git(top, *args)

    def _ask(self, question: str, path: str) -> bool:
        return QUESTIONS[question](path) if self.journal is None else self.journal.ask(question, path)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


_digest_again = lru_cache(maxsize=16)(digest)


def ancestors(folder: str, top: str | None = None) -> list[str]:
    """`folder` and those above it, nearest first, as far as `top`."""
    found = [folder]
    while found[-1] != top and (parent := os.path.dirname(found[-1])) != found[-1]:
        found.append(parent)
    return found


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def relative(path: str, folder: str | None = None) -> str:
    """A path as reports show it: from `folder` or the working directory, with `/`."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:  # on another drive
        return path.replace(os.sep, "/")
