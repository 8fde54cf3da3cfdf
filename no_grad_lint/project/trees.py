"""Presents a commit, or the working tree as git sees it, as a file system at the repository's own paths."""

from __future__ import annotations

import os
from functools import cached_property

from no_grad_lint.model.errors import LintError
from no_grad_lint.project.git import LINK, SUBMODULE, Repository, TreeEntry
from no_grad_lint.source.files import FileSystem, Listing, is_within
from no_grad_lint.source.text import Unreadable, read_bytes

_MAX_LINKS = 40
_EMPTY_LISTING = Listing(frozenset(), frozenset(), frozenset())


class GitTree(FileSystem):
    """The files of a commit, or of the working tree if `commit` is None.

    A *path* is absolute, as on the disk. A *name* is git's: from the top, with `/`, and empty for the top itself.
    Links are followed within the tree. What lies outside the repository is read from the disk.
    """

    is_checkout = False

    def __init__(self, repository: Repository, commit: str | None, untracked: bool = True) -> None:
        super().__init__()
        self.repository = repository
        self.commit = commit
        self._includes_untracked = untracked
        self._prefix = os.path.join(repository.top, "")
        self._submodules: dict[str, FileSystem | None] = {}
        self._real_paths: dict[str, str] = {}

    @cached_property
    def entries(self) -> dict[str, TreeEntry]:
        """Return the tree's files, links and submodules, by name."""
        if self.commit:
            return self.repository.entries(self.commit)
        return self.repository.working_entries(untracked=self._includes_untracked)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        """Map the name of each folder to the base names of what it holds."""
        children: dict[str, list[str]] = {"": []}
        for name in self.entries:
            folder, _, child = name.rpartition("/")
            while folder not in children:  # a new folder is in turn a child of the one above
                children[folder] = [child]
                folder, _, child = folder.rpartition("/")
            children[folder].append(child)
        return children

    def path(self, name: str) -> str:
        """Return the path that a name stands for."""
        if not name:
            return self.repository.top
        return self._prefix + name.replace("/", os.sep)

    def name(self, path: str) -> str:
        """Return git's name for a path in the repository."""
        if path == self.repository.top:
            return ""
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def real_path(self, path: str, links_followed: int = 0) -> str:
        """Resolve the links in a path as `os.path.realpath` does, but by the links that this tree holds."""
        if not is_within(path, self.repository.top):
            return os.path.realpath(path)
        name = self.name(path)
        entry = self.entries.get(name)
        if name in self._children or (entry and entry.mode != LINK):
            return path
        if path not in self._real_paths:
            folder, base_name = os.path.split(path)
            real_path = os.path.join(self.real_path(folder, links_followed), base_name)
            entry = self.entries.get(self.name(real_path))
            if entry and entry.mode == LINK and links_followed < _MAX_LINKS:
                real_path = self.real_path(self._link_target(real_path, entry), links_followed + 1)
            self._real_paths[path] = real_path
        return self._real_paths[path]

    def _link_target(self, link: str, entry: TreeEntry) -> str:
        """Return the path that a link points to, which may be another link."""
        if entry.id:
            blob = self.repository.blob(entry.id, self.name(link))
            content = os.fsdecode(blob)
        else:
            content = os.readlink(link)
        target = os.path.normpath(os.path.join(os.path.dirname(link), content))
        if is_within(target, self.repository.top):
            return target
        # An absolute link may lead back into the repository by way of another link.
        folder, base_name = os.path.split(target)
        return os.path.join(os.path.realpath(folder), base_name)

    def _delegate_for(self, real_path: str) -> FileSystem | None:
        """Return the file system for a path outside the repository or in a readable submodule, and else None."""
        if not is_within(real_path, self.repository.top):
            return self._disk
        submodule_name = self._enclosing_submodule(real_path)
        if submodule_name:
            return self._submodule(submodule_name)
        return None

    @cached_property
    def _disk(self) -> FileSystem:
        return FileSystem()

    def _enclosing_submodule(self, real_path: str) -> str | None:
        """Return the name of the submodule that is or holds a path, if there is one."""
        name = self.name(real_path)
        while name not in self._children and name not in self.entries:
            name = name.rpartition("/")[0]
        if name in self.entries and self.entries[name].mode == SUBMODULE:
            return name
        return None

    def _submodule(self, name: str) -> FileSystem | None:
        """Return a submodule's files, or None unless it is checked out and holds the commit that this tree names."""
        if name not in self._submodules:
            self._submodules[name] = self._open_submodule(name)
        return self._submodules[name]

    def _open_submodule(self, name: str) -> FileSystem | None:
        folder = self.path(name)
        if not os.path.exists(os.path.join(folder, ".git")):
            return None
        if self.commit is None:
            return self._disk
        try:
            repository = Repository(folder, obeys_environment=False)
        except LintError:
            return None
        commit = repository.find_commit(self.entries[name].id or "")
        if commit and repository.top == folder:
            return GitTree(repository, commit)
        return None

    def missing_submodule(self, path: str) -> str | None:
        """Return the name of the submodule into which a path leads, if that submodule cannot be read."""
        real_path = self.real_path(path)
        if not is_within(real_path, self.repository.top):
            return None
        name = self._enclosing_submodule(real_path)
        if name and not self._submodule(name):
            return name
        return None

    def _read(self, path: str) -> bytes:
        real_path = self.real_path(path)
        if delegate := self._delegate_for(real_path):
            return delegate.read(real_path)
        name = self.name(real_path)
        entry = self.entries.get(name)
        if entry is None and self.commit is None:  # git ignores it, but a link or a command-line option may name it
            return read_bytes(real_path)
        if entry is None or entry.mode in (LINK, SUBMODULE):
            raise Unreadable(path, "no such file or directory")
        if entry.is_checked_out or not entry.id:
            return read_bytes(real_path)
        return self.repository.blob(entry.id, name)

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            real_path = self.real_path(folder)
            if delegate := self._delegate_for(real_path):
                self._listings[folder] = delegate.listing(real_path)
            else:
                self._listings[folder] = self._list_entries(self.name(real_path))
        return self._listings[folder]

    def _list_entries(self, name: str) -> Listing:
        """List a folder of this tree. A link or a submodule counts as whatever it leads to."""
        if name not in self._children:
            return _EMPTY_LISTING
        prefix = f"{name}/" if name else ""
        children = frozenset(self._children[name])
        folders = set()
        special = set()
        for child in children:
            entry = self.entries.get(prefix + child)
            if entry is None:  # folders have no entries
                folders.add(child)
            elif entry.mode in (LINK, SUBMODULE):
                special.add(child)
                if self.is_folder(self.path(prefix + child)):
                    folders.add(child)
        return Listing(children - folders, frozenset(folders), frozenset(special))

    def is_file(self, path: str) -> bool:
        if path in self.overlay:
            return True
        real_path = self.real_path(path)
        if delegate := self._delegate_for(real_path):
            return delegate.is_file(real_path)
        entry = self.entries.get(self.name(real_path))
        if entry is None:  # a link in the working tree may lead to a file that git ignores
            return self.commit is None and real_path != path and os.path.isfile(real_path)
        return entry.mode not in (LINK, SUBMODULE)

    def is_folder(self, path: str) -> bool:
        real_path = self.real_path(path)
        name = self.name(real_path)
        entry = self.entries.get(name)
        if name in self._children or (entry and entry.mode == SUBMODULE):
            return True
        delegate = self._delegate_for(real_path)
        return delegate is not None and delegate.is_folder(real_path)

    def exists(self, path: str) -> bool:
        folder, base_name = os.path.split(path)
        if base_name == ".git":
            # The top always has a `.git`, even if `GIT_DIR` moves it. A submodule has none: it is part of this tree.
            return folder == self.repository.top
        listing = self.listing(folder)
        return base_name in listing.files or base_name in listing.folders or path in self.overlay
