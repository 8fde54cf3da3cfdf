"""A commit, or the working tree as git sees it, standing in for the disk at the repository's own paths."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import cached_property

from no_grad_lint.model.errors import LintError
from no_grad_lint.project.git import LINK, SUBMODULE, Entry, Repository
from no_grad_lint.source.files import FileSystem, Listing, is_within
from no_grad_lint.source.text import Unreadable, read_bytes

_MOST_LINKS = 40
_NOTHING = Listing(frozenset(), frozenset(), frozenset())


class GitTree(FileSystem):
    """Links are followed within the tree. What lies outside the repository is read from the disk."""

    is_checkout = False

    def __init__(self, repository: Repository, commit: str | None, untracked: bool = True) -> None:
        super().__init__()
        self.repository, self.commit, self._untracked = repository, commit, untracked
        self._prefix = os.path.join(repository.top, "")
        self._submodules: dict[str, FileSystem | None] = {}
        self._real_paths: dict[str, str] = {}

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """By git's names: from the top, and with `/`."""
        return self.repository.entries(self.commit) if self.commit else self.repository.working_entries(self._untracked)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        found: defaultdict[str, list[str]] = defaultdict(list, {"": []})
        for name in self.entries:
            is_new = True
            while is_new:
                name, _, child = name.rpartition("/")
                is_new = name not in found
                found[name].append(child)
        return dict(found)

    def path(self, name: str) -> str:
        return self._prefix + name.replace("/", os.sep) if name else self.repository.top

    def name(self, path: str) -> str:
        return "" if path == self.repository.top else path.removeprefix(self._prefix).replace(os.sep, "/")

    def real_path(self, path: str, links: int = 0) -> str:
        if not is_within(path, self.repository.top):
            return os.path.realpath(path)
        entry = self.entries.get(name := self.name(path))
        if name in self._children or (entry and entry.mode != LINK):
            return path
        if path not in self._real_paths:
            folder, last = os.path.split(path)
            real = os.path.join(self.real_path(folder, links), last)
            entry = self.entries.get(name := self.name(real))
            if entry and entry.mode == LINK and links < _MOST_LINKS:
                target = os.fsdecode(self.repository.blob(entry.id, name)) if entry.id else os.readlink(real)
                real = os.path.normpath(os.path.join(os.path.dirname(real), target))
                real = self.real_path(self._reentering(real), links + 1)
            self._real_paths[path] = real
        return self._real_paths[path]

    def _reentering(self, path: str) -> str:
        """An absolute link may name the repository by way of another link."""
        if is_within(path, self.repository.top):
            return path
        return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))

    def _elsewhere(self, real: str) -> FileSystem | None:
        """The view that holds a path which is not this tree's own."""
        if not is_within(real, self.repository.top):
            return self._disk
        submodule = self._submodule_around(real)
        return self._submodule(submodule) if submodule else None

    @cached_property
    def _disk(self) -> FileSystem:
        return FileSystem()

    def _submodule_around(self, real: str) -> str | None:
        name = self.name(real)
        while name not in self._children and name not in self.entries:
            name = name.rpartition("/")[0]
        return name if name in self.entries and self.entries[name].mode == SUBMODULE else None

    def _submodule(self, name: str) -> FileSystem | None:
        """None unless it is checked out and holds the commit that this tree names."""
        if name not in self._submodules:
            found: FileSystem | None = None
            if os.path.exists(os.path.join(self.path(name), ".git")):
                found = self._disk if self.commit is None else self._submodule_at(name)
            self._submodules[name] = found
        return self._submodules[name]

    def _submodule_at(self, name: str) -> FileSystem | None:
        try:
            repository = Repository(self.path(name), obeys_environment=False)
        except LintError:
            return None
        commit = repository.find_commit(self.entries[name].id or "")
        return GitTree(repository, commit) if commit and repository.top == self.path(name) else None

    def missing_submodule(self, path: str) -> str | None:
        """The submodule into which a path leads, if that cannot be read."""
        real = self.real_path(path)
        name = is_within(real, self.repository.top) and self._submodule_around(real)
        return name if name and not self._submodule(name) else None

    def _read(self, path: str) -> bytes:
        real = self.real_path(path)
        if other := self._elsewhere(real):
            return other.read(real)
        entry = self.entries.get(name := self.name(real))
        if entry is None and self.commit is None:  # git ignores it, but a link or a flag may name it
            return read_bytes(real)
        if entry is None or entry.mode in (LINK, SUBMODULE):
            raise Unreadable(path, "no such file or directory")
        return read_bytes(real) if entry.is_checked_out or not entry.id else self.repository.blob(entry.id, name)

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            real = self.real_path(folder)
            other = self._elsewhere(real)
            self._listings[folder] = other.listing(real) if other else self._list(self.name(real))
        return self._listings[folder]

    def _list(self, folder: str) -> Listing:
        if folder not in self._children:
            return _NOTHING
        prefix, children = folder and f"{folder}/", frozenset(self._children[folder])
        modes = {child: entry.mode for child in children if (entry := self.entries.get(prefix + child))}
        special = frozenset(child for child, mode in modes.items() if mode in (LINK, SUBMODULE))
        folders = (children - modes.keys()) | {each for each in special if self.is_folder(self.path(prefix + each))}
        return Listing(children - folders, frozenset(folders), special)

    def is_file(self, path: str) -> bool:
        if path in self.overlay:
            return True
        real = self.real_path(path)
        if other := self._elsewhere(real):
            return other.is_file(real)
        entry = self.entries.get(self.name(real))
        if entry is None:
            return self.commit is None and real != path and os.path.isfile(real)
        return entry.mode not in (LINK, SUBMODULE)

    def is_folder(self, path: str) -> bool:
        real = self.real_path(path)
        entry = self.entries.get(self.name(real))
        if self.name(real) in self._children or (entry and entry.mode == SUBMODULE):
            return True
        other = self._elsewhere(real)
        return bool(other and other.is_folder(real))

    def exists(self, path: str) -> bool:
        folder, name = os.path.split(path)
        if name == ".git":  # wherever `GIT_DIR` puts it, and a submodule is part of this tree
            return folder == self.repository.top
        listing = self.listing(folder)
        return name in listing.files or name in listing.folders or path in self.overlay
