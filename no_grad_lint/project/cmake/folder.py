"""Gives a `CMakeLists.txt` the files beside it. Paths are relative to its folder, and have `/`."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator

from no_grad_lint.project.decoding import read_utf8
from no_grad_lint.source.files import FileSystem, Listing


def is_outside(path: str) -> bool:
    """Tell whether a path leaves the folder, or starts with a variable that is not known."""
    return path.startswith(("../", "/", "$"))


class Folder:
    def __init__(self, files: FileSystem, path: str) -> None:
        self._files = files
        self._path = path

    def _listing(self, path: str) -> Listing:
        return self._files.listing(os.path.normpath(os.path.join(self._path, path)))

    def has_file(self, path: str) -> bool:
        parent, name = posixpath.split(path)
        return (not parent or self.has_folder(parent)) and name in self._listing(parent).files

    def has_folder(self, path: str) -> bool:
        return self._files.is_folder(os.path.normpath(os.path.join(self._path, path)))

    def read(self, path: str) -> str:
        return read_utf8(os.path.normpath(os.path.join(self._path, path)), self._files)

    def python_files_named_in(self, script: str) -> list[str]:
        """Return the Python files beside a shell script that it names, and so is taken to run."""
        names = re.findall(rb"\w+\.py\b", self._files.read_or_empty(os.path.normpath(os.path.join(self._path, script))))
        return list(filter(self.has_file, (posixpath.join(posixpath.dirname(script), name.decode()) for name in names)))

    def glob(self, pattern: str, *, is_recursive: bool) -> Iterator[str]:
        """Yield the paths that match a pattern. Links to folders are not followed."""
        parent, name = posixpath.split(pattern)
        if "*" in parent:
            folders = list(filter(self.has_folder, self.glob(parent, is_recursive=False)))
        else:
            folders = [parent] if self.has_folder(parent) else []
        for folder in folders:  # the list grows as it is read
            listing = self._listing(folder)
            for match in sorted(fnmatch.filter(listing.files | listing.folders, name)):
                yield posixpath.join(folder, match)
            if is_recursive:
                folders += (posixpath.join(folder, inner) for inner in sorted(listing.folders - listing.special))
