"""Gets the settings that a sparse checkout leaves out from git's index, so that no others take their place."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable
from functools import cache

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import Files, relative
from no_grad_lint.source.index import absent_files, staged_content


class SparseCheckouts:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._absent = cache(self._find_absent)

    def _find_absent(self, repository: str | None) -> set[str]:
        is_checkout = type(self._files) is Files  # a view of a commit lacks nothing
        return absent_files(repository, self._files) if repository and is_checkout else set()

    def restore(self, repository: str | None, paths: Iterable[str], *, required: bool = True) -> None:
        """Those of the paths that are left out go into the overlay."""
        if not (repository and (absent := self._absent(repository))):
            return
        for path in absent.intersection(paths).difference(self._files.overlay):
            if (content := staged_content(repository, path, self._files)) is not None:
                self._files.overlay[path] = content
            elif required:
                folder = relative(os.path.dirname(path), repository)
                raise LintError(f"{relative(path)} is not in this clone; run `git sparse-checkout add {folder}`")

    def restore_named(self, repository: str | None, names: Container[str], *, required: bool = True) -> None:
        """Restore the files of these names, wherever they lie."""
        paths = [path for path in self._absent(repository) if os.path.basename(path) in names]
        self.restore(repository, paths, required=required)
