"""Finds the Python files in a folder, as git would see them."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator

from no_grad_lint.source.files import FileSystem, ancestors, is_within
from no_grad_lint.source.index import tracked_files
from no_grad_lint.source.patterns import Patterns
from no_grad_lint.source.text import Unreadable

_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
_TOOL_FOLDERS = frozenset({".git", ".hg", ".nox", ".svn", ".tox", "__pycache__", "node_modules"})


class Walker:
    def __init__(self, files: FileSystem, root: str) -> None:
        self._files = files
        self._root = root
        self._gitignores: dict[str, list[Patterns]] = {}
        self._tracked: dict[str, set[str]] = {}
        self._ignored_folders: set[str] = set()  # those that are entered for the sake of tracked files
        self.visited: dict[str, tuple[list[str], list[str]]] = {}

    def python_files(self, top: str) -> Iterator[str]:
        return (path for _, files in self.folders(top) for path in files)

    def all_python_files(self, top: str) -> Iterator[str]:
        """With those that a sparse checkout leaves out."""
        yield from self.python_files(top)
        yield from (path for path in self._files.left_out if path.endswith(".py") and is_within(path, top))

    def folders(self, top: str) -> Iterator[tuple[str, list[str]]]:
        """Each with its Python files. Links to folders are not followed, so loops cannot arise."""
        pending = [top]
        while pending:
            files, folders = self.contents_of(folder := pending.pop())
            yield folder, files
            pending += reversed(folders)

    def contents_of(self, folder: str) -> tuple[list[str], list[str]]:
        """The Python files and the folders in it."""
        if folder not in self.visited:
            listing = self._files.listing(folder)
            prefix = os.path.join(folder, "")
            files = [prefix + name for name in sorted(listing.files) if name.endswith(".py")]
            files = [path for path in files if path not in self._files.left_out]
            below = () if "pyvenv.cfg" in listing.files else listing.folders - listing.special - _TOOL_FOLDERS
            folders = [prefix + name for name in sorted(below)]
            if ignored := self._ignored(folder, [*files, *(each + os.sep for each in folders)]):
                tracked = self._tracked_in(folder)
                files = [path for path in files if path not in ignored or path in tracked]
                folders = [path for path in folders if path + os.sep not in ignored or path in tracked]
                self._ignored_folders.update(path for path in folders if path + os.sep in ignored)
            self.visited[folder] = files, folders
        return self.visited[folder]

    def links_in(self, folder: str) -> list[str]:
        """Return the links in a folder that lead to a folder, or that dangle and are named like one."""
        listing = self._files.listing(folder)
        if not listing.special or "pyvenv.cfg" in listing.files:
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
        return next((each for each in ancestors(folder) if os.path.exists(os.path.join(each, ".git"))), self._root)

    def _ignored(self, folder: str, paths: list[str]) -> set[str]:
        return set(paths) if folder in self._ignored_folders else _ignored_by(self._gitignores_at(folder), paths)

    def _tracked_in(self, folder: str) -> set[str]:
        """The Python files that the folder's repository tracks, and the folders above them."""
        top = self._repository_of(folder)
        if top not in self._tracked:
            files = {path for path in tracked_files(top, self._files) if path.endswith(".py")}
            folders = {os.path.dirname(path) for path in files}
            self._tracked[top] = files.union(*(ancestors(each, top) for each in folders))
        return self._tracked[top]

    def _gitignores_at(self, folder: str) -> list[Patterns]:
        """The patterns in force in a folder, outermost first."""
        if folder not in self._gitignores:
            listing, above = self._files.listing(folder), os.path.dirname(folder)
            is_top = folder in (self._root, above) or ".git" in listing.folders or ".git" in listing.files
            found = [] if is_top else self._gitignores_at(above)
            if above not in self.visited and _ignored_by(found, [folder + os.sep]):  # so it was asked for by name
                found = []
            if ".gitignore" in listing.files and ".gitignore" not in listing.special:
                found = [*found, Patterns(folder, self._lines(os.path.join(folder, ".gitignore")))]
            self._gitignores[folder] = found
        return self._gitignores[folder]

    def _lines(self, path: str) -> list[str]:
        try:
            text = os.fsdecode(self._files.read(path).removeprefix(codecs.BOM_UTF8))
        except Unreadable:  # then more files are checked, not fewer
            return []
        return [line.removesuffix("\r") for line in text.split("\n")]


def _ignored_by(gitignores: list[Patterns], paths: list[str]) -> set[str]:
    found = {path: match for patterns in gitignores for path, match in patterns.matches(paths).items()}
    return {path for path, match in found.items() if match.ignores}
