"""Finds the Python files in a folder, as git would see them."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.source.files import FileSystem, ancestors, is_within
from no_grad_lint.source.index import tracked_files
from no_grad_lint.source.patterns import Patterns
from no_grad_lint.source.text import Unreadable

_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
_TOOL_FOLDERS = frozenset({".git", ".hg", ".nox", ".svn", ".tox", "__pycache__", "node_modules"})
_VIRTUAL_ENVIRONMENT_MARK = "pyvenv.cfg"


class Contents(NamedTuple):
    """The paths of the Python files and of the subfolders in a folder."""

    files: list[str]
    folders: list[str]


class Walker:
    """Walks folders. It leaves out virtual environments, tools' folders, and what git ignores and does not track."""

    def __init__(self, files: FileSystem, root: str) -> None:
        self._files = files
        self._root = root
        self._contents: dict[str, Contents] = {}
        self._gitignores: dict[str, list[Patterns]] = {}
        self._tracked: dict[str, set[str]] = {}  # by repository
        self._ignored_folders: set[str] = set()  # those that are entered for the sake of tracked files

    def python_files(self, top: str) -> Iterator[str]:
        for _, files in self.folders(top):
            yield from files

    def all_python_files(self, top: str) -> Iterator[str]:
        """Yield the Python files below a folder, and also those that a sparse checkout leaves out."""
        yield from self.python_files(top)
        for path in self._files.left_out:
            if path.endswith(".py") and is_within(path, top):
                yield path

    def ignored_python_files(self, top: str) -> Iterator[str]:
        """Yield the Python files below a folder that a walk leaves out only because git ignores them."""
        walked = set(self.python_files(top))
        pending = [top]
        while pending:
            contents = self._list_with_ignored(pending.pop())
            yield from (path for path in contents.files if path not in walked)
            pending += reversed(contents.folders)

    def folders(self, top: str) -> Iterator[tuple[str, list[str]]]:
        """Yield each folder from `top` down, with its Python files. Links are not followed, so loops cannot arise."""
        pending = [top]
        while pending:
            folder = pending.pop()
            contents = self.contents_of(folder)
            yield folder, contents.files
            pending += reversed(contents.folders)

    def contents_of(self, folder: str) -> Contents:
        if folder not in self._contents:
            self._contents[folder] = self._without_ignored(folder, self._list_with_ignored(folder))
        return self._contents[folder]

    def _list_with_ignored(self, folder: str) -> Contents:
        """List a folder without regard to `.gitignore`. Of a virtual environment, no subfolder is listed."""
        listing = self._files.listing(folder)
        prefix = os.path.join(folder, "")
        files = [prefix + name for name in sorted(listing.files) if name.endswith(".py")]
        files = [path for path in files if path not in self._files.left_out]
        if _VIRTUAL_ENVIRONMENT_MARK in listing.files:
            return Contents(files, [])
        subfolders = listing.folders - listing.special - _TOOL_FOLDERS
        return Contents(files, [prefix + name for name in sorted(subfolders)])

    def _without_ignored(self, folder: str, contents: Contents) -> Contents:
        """Drop from a folder's contents what git ignores, unless it is a tracked file or a folder that has one."""
        ignored = self._ignored(folder, contents.files + [path + os.sep for path in contents.folders])
        if not ignored:
            return contents
        tracked = self._tracked_in(folder)
        files = [path for path in contents.files if path not in ignored or path in tracked]
        folders = [path for path in contents.folders if path + os.sep not in ignored or path in tracked]
        self._ignored_folders.update(path for path in folders if path + os.sep in ignored)
        return Contents(files, folders)

    def files_ending_in(self, suffixes: tuple[str, ...], folder: str) -> list[str]:
        """Return a folder's regular files of another kind than Python, unless git ignores and does not track them."""
        listing = self._files.listing(folder)
        paths = [
            os.path.join(folder, name) for name in sorted(listing.files - listing.special) if name.endswith(suffixes)
        ]
        ignored = self._ignored(folder, paths)
        return [path for path in paths if path not in ignored or self._is_tracked(path)]

    def links_in(self, folder: str) -> list[str]:
        """Return the links in a folder that lead to a folder, and the dangling ones whose names have no extension."""
        listing = self._files.listing(folder)
        if not listing.special or _VIRTUAL_ENVIRONMENT_MARK in listing.files:
            return []
        links = []
        for name in sorted(listing.special - _TOOL_FOLDERS):
            path = os.path.join(folder, name)
            if name in listing.folders or not (_EXTENSION.search(name) or os.path.exists(path)):
                links.append(path)
        ignored = self._ignored(folder, [path + os.sep for path in links])
        return [path for path in links if path + os.sep not in ignored or self._is_tracked(path)]

    def _is_tracked(self, path: str) -> bool:
        return path in tracked_files(self._repository_of(os.path.dirname(path)), self._files)

    def _repository_of(self, folder: str) -> str:
        """Return the top of the nearest repository that holds a folder, or else the project's root."""
        for candidate in ancestors(folder):
            if os.path.exists(os.path.join(candidate, ".git")):
                return candidate
        return self._root

    def _ignored(self, folder: str, paths: list[str]) -> set[str]:
        """Return those of the paths in a folder that git ignores."""
        if folder in self._ignored_folders:
            return set(paths)
        return _ignored_by(self._gitignores_at(folder), paths)

    def _tracked_in(self, folder: str) -> set[str]:
        """Return the Python files that a folder's repository tracks, and the folders above them."""
        top = self._repository_of(folder)
        if top not in self._tracked:
            tracked = {path for path in tracked_files(top, self._files) if path.endswith(".py")}
            for parent in {os.path.dirname(path) for path in tracked}:
                tracked.update(ancestors(parent, top))
            self._tracked[top] = tracked
        return self._tracked[top]

    def _gitignores_at(self, folder: str) -> list[Patterns]:
        """Return the `.gitignore` files that are in force in a folder, outermost first."""
        if folder not in self._gitignores:
            listing = self._files.listing(folder)
            gitignores = self._inherited_gitignores(folder)
            if ".gitignore" in listing.files and ".gitignore" not in listing.special:
                lines = self._read_lines(os.path.join(folder, ".gitignore"))
                gitignores = [*gitignores, Patterns(folder, lines)]
            self._gitignores[folder] = gitignores
        return self._gitignores[folder]

    def _inherited_gitignores(self, folder: str) -> list[Patterns]:
        """Return the `.gitignore` files above a folder that are in force in it.

        There are none at the top of a project or a repository, or in an ignored folder at which a walk starts.
        """
        listing = self._files.listing(folder)
        parent = os.path.dirname(folder)
        if folder in (self._root, parent) or ".git" in listing.folders or ".git" in listing.files:
            return []
        gitignores = self._gitignores_at(parent)
        was_asked_for_by_name = parent not in self._contents
        if was_asked_for_by_name and _ignored_by(gitignores, [folder + os.sep]):
            return []
        return gitignores

    def _read_lines(self, path: str) -> list[str]:
        try:
            text = os.fsdecode(self._files.read(path).removeprefix(codecs.BOM_UTF8))
        except Unreadable:  # then more files are checked, not fewer
            return []
        return [line.removesuffix("\r") for line in text.split("\n")]


def _ignored_by(gitignores: list[Patterns], paths: list[str]) -> set[str]:
    """Return the paths that these `.gitignore` files ignore. Where they disagree, the later file wins."""
    last_matches = {}
    for patterns in gitignores:
        last_matches.update(patterns.matches(paths))
    return {path for path, match in last_matches.items() if match.ignores}
