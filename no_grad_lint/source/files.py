"""The file system as one run sees it, and helpers for paths."""

from __future__ import annotations

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from no_grad_lint.source.git import ask_git
from no_grad_lint.source.text import Unreadable, read_bytes

PathTest = Literal["isdir", "isfile", "lexists"]  # the names of functions in `os.path`


class Listing(NamedTuple):
    """The names in a folder."""

    files: frozenset[str]
    folders: frozenset[str]
    special: frozenset[str]  # those of either kind that are links, FIFOs and the like


class FileSystem:
    """Reads files and lists folders.

    The `overlay` has contents that stand in for files on disk, such as standard input or a trial fix. Files that a
    sparse checkout leaves out are read from git's index, so that no other file takes their place.
    """

    is_checkout = True  # false in a view of a commit, which leaves nothing out

    def __init__(self, overlay: Mapping[str, bytes] | None = None) -> None:
        self.overlay = dict(overlay or {})
        self.left_out: dict[str, str] = {}  # the repository of each file that a sparse checkout leaves out
        self.unlistable: dict[str, str] = {}  # the reason, for each folder that could not be listed
        self._left_out_files: defaultdict[str, set[str]] = defaultdict(set)  # their names, by folder
        self._left_out_folders: dict[str, set[str]] = {}  # the subfolders that lead to them, by folder
        self._snapshot: dict[str, bytes | None] | None = None
        self._previous_snapshot: dict[str, bytes | None] = {}
        self._listings: dict[str, Listing] = {}
        self._digests: dict[str, str] = {}

    def read(self, path: str) -> bytes:
        """Return a file's content, or raise `Unreadable`."""
        if self._snapshot is None:
            return self._read_with_overlay(path)
        data = self._snapshot.get(path) or self._previous_snapshot.get(path)
        if data is None:
            self._snapshot[path] = None  # which stays if the file cannot be read
            data = self._read_with_overlay(path)
        self._snapshot[path] = data
        return data

    def read_or_empty(self, path: str) -> bytes:
        """Return a file's content, or no bytes if it cannot be read, for a search that need not report that."""
        try:
            return self.read(path)
        except Unreadable:
            return b""

    def _read_with_overlay(self, path: str) -> bytes:
        if path in self.overlay:
            return self.overlay[path]
        return self._read(path)

    def _read(self, path: str) -> bytes:
        """Read a file from the disk, or from git's index if a sparse checkout leaves it out."""
        if path not in self.left_out:
            return read_bytes(path)
        repository = self.left_out[path]
        content = self.ask_git(repository, "cat-file", "blob", f":{relative(path, repository)}")
        if content is None:
            folder = relative(os.path.dirname(path), repository)
            raise Unreadable(path, f"it is not in this clone; run `git sparse-checkout add {folder}`")
        return content

    def add_left_out(self, repository: str, paths: Iterable[str]) -> None:
        """Make files that a sparse checkout leaves out appear where they would be."""
        for path in paths:
            self.left_out[path] = repository
            folder, name = os.path.split(path)
            self._left_out_files[folder].add(name)
            self._add_left_out_folder(folder, repository)

    def _add_left_out_folder(self, folder: str, repository: str) -> None:
        """Make a folder that holds left-out files appear, and likewise those above it in the repository."""
        if folder in self._left_out_folders:
            return
        self._left_out_folders[folder] = set()
        if folder != repository:
            parent, name = os.path.split(folder)
            self._add_left_out_folder(parent, repository)
            self._left_out_folders[parent].add(name)

    def _is_off_disk(self, path: str) -> bool:
        """Tell whether a file's content comes from the overlay or from git's index, and not from the disk."""
        return path in self.overlay or path in self.left_out

    def start_snapshot(self) -> None:
        """Keep the content of each file that is read from now on, so that one analysis sees one version of it.

        What the previous snapshot holds is reused, because most tests import the same few files.
        """
        self._previous_snapshot = self._snapshot or {}
        self._snapshot = {}

    def snapshot(self) -> Mapping[str, bytes | None]:
        """Return the files that were read since `start_snapshot`, with None for those that could not be."""
        return self._snapshot or {}

    def digest(self, path: str) -> str:
        """Return the digest of a file's content, or an empty string if it cannot be read."""
        if path not in self._digests:
            self._digests[path] = self._digest(path)
        return self._digests[path]

    def _digest(self, path: str) -> str:
        try:
            return digest(self.read(path))
        except Unreadable:
            return ""

    def listing(self, folder: str) -> Listing:
        """Return the names in a folder. One that cannot be listed is empty, and is noted in `unlistable`."""
        if folder not in self._listings:
            self._listings[folder] = self._list_folder(folder)
        return self._listings[folder]

    def _list_folder(self, folder: str) -> Listing:
        files = {os.path.basename(path) for path in self.overlay if os.path.dirname(path) == folder}
        files.update(self._left_out_files.get(folder, ()))
        folders = set(self._left_out_folders.get(folder, ()))
        special = set()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_file(follow_symlinks=False):
                        files.add(entry.name)
                    elif entry.is_dir(follow_symlinks=False):
                        folders.add(entry.name)
                    elif self._test("isdir", entry.path):
                        special.add(entry.name)
                        folders.add(entry.name)
                    else:
                        special.add(entry.name)
                        files.add(entry.name)
        except OSError as error:
            is_left_out = isinstance(error, FileNotFoundError) and folder in self._left_out_folders
            if not is_left_out:
                self.unlistable[folder] = (error.strerror or str(error)).lower()
        return Listing(frozenset(files), frozenset(folders), frozenset(special))

    def folders_among(self, folder: str, names: Iterable[str]) -> set[str]:
        """Return those of the names that are subfolders of a folder.

        The folder is not listed just for this, since one above the project may be large and change all the time.
        """
        if folder in self._listings:
            return set(self._listings[folder].folders.intersection(names))
        return {name for name in names if self.is_folder(os.path.join(folder, name))}

    def is_file(self, path: str) -> bool:
        """Tell whether a path is a file, or a link that leads to one."""
        folder, _, name = path.rpartition(os.sep)
        listing = self._listings.get(folder)
        if listing is None or name in listing.special:
            return self._is_off_disk(path) or self._test("isfile", path)
        return name in listing.files

    def is_folder(self, path: str) -> bool:
        return path in self._left_out_folders or self._test("isdir", path)

    def exists(self, path: str) -> bool:
        """Tell whether anything has this path, even a dangling link."""
        return self._is_off_disk(path) or self._test("lexists", path)

    def ask_git(self, top: str, *args: str) -> bytes | None:
        """Return what a git command prints in the repository at `top`, or None if it fails."""
        return ask_git(top, *args)

    def _test(self, test: PathTest, path: str) -> bool:
        """Apply the `os.path` function named `test` to a path. The cache overrides this to record the answer."""
        return bool(getattr(os.path, test)(path))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def ancestors(folder: str, top: str | None = None) -> list[str]:
    """Return a folder and those above it, nearest first, as far as `top` or the root."""
    folders = [folder]
    while folder != top and os.path.dirname(folder) != folder:
        folder = os.path.dirname(folder)
        folders.append(folder)
    return folders


def is_within(path: str, folder: str) -> bool:
    """Tell whether a path is the given folder or lies below it."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def relative(path: str, folder: str | None = None) -> str:
    """Return a path as reports show it: from `folder` or the working directory, and with `/`."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:  # it is on another drive
        return path.replace(os.sep, "/")
