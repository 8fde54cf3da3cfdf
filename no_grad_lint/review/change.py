"""A change: its two sides, the tip of its base, and the files in which they differ."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.progress import Progress
from no_grad_lint.project.config import read_config
from no_grad_lint.project.git import LINK, Repository
from no_grad_lint.project.policy import Options
from no_grad_lint.project.pytest_config import PYTEST_FILES
from no_grad_lint.project.trees import GitTree
from no_grad_lint.project.whitelists import FILE_NAME
from no_grad_lint.review.base_rules import BaseRules
from no_grad_lint.review.repairs import mend_configs, mend_whitelists
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import is_within, relative

MANIFEST = "pyproject.toml"


class Change:
    """`base` is the merge base, from which `head` departs; `tip` is what it will be merged into."""

    def __init__(
        self,
        repository: Repository,
        tip: str,
        head: str | None,
        paths: Sequence[str],
        options: Options,
        progress: Progress,
        untracked: bool = True,
    ) -> None:
        self.repository, self._tip_commit, self._paths, self._progress = repository, tip, paths, progress
        whitelist, config = (path and _in_real_folder(path) for path in (options.whitelist, options.config))
        self._options = replace(options, whitelist=whitelist, config=config)
        self.merge_base = repository.merge_base(tip, [head] if head else repository.working_parents())
        trees = {commit: GitTree(repository, commit) for commit in (tip, self.merge_base)}
        self.rules = BaseRules(trees[tip], self._options)
        self.repairs = list(dict.fromkeys(note for files in trees.values() for note in self._mend(files)))
        self.tip, self.base = self._side(trees[tip]), self._side(trees[self.merge_base])
        self.head = self._side(GitTree(repository, head, untracked))

    @classmethod
    def between(
        cls,
        base: str,
        head: str | None,
        paths: Sequence[str],
        options: Options | None,
        progress: Progress,
        untracked: bool = True,
    ) -> Change:
        """From the revisions as the user gives them. No head means the working tree."""
        repository = Repository(os.getcwd())
        tip = repository.commit(base)
        return cls(
            repository, tip, repository.commit(head) if head else None, paths, options or Options(), progress, untracked
        )

    def as_of(self, commit: str) -> Change:
        """The same change, as it stood at an earlier commit."""
        return Change(self.repository, self._tip_commit, commit, self._paths, self._options, self._progress)

    def is_same_as(self, other: Change) -> bool:
        """Whether both make the same edits to the same files."""
        return (self.merge_base, self.changed) == (other.merge_base, other.changed) and all(
            self.head.read(name) == other.head.read(name) for name in self.changed
        )

    def _side(self, files: GitTree) -> Side:
        config = self._options.config
        if config and is_within(config, self.repository.top) and not files.is_file(config):
            files.overlay[config] = self.tip.files.read(config)
        return Side(files, self._options, self.rules.config, self._progress)

    def _mend(self, files: GitTree) -> Iterator[str]:
        """The head gets no such help: what is still broken there is an error."""
        given = self._options
        configs = [given.config] if given.config else _named(files, MANIFEST)
        configs = [path for path in configs if is_within(path, self.repository.top)]
        yield from mend_configs(files, configs)
        found = (read_config(path, files, required=False) for path in configs if files.is_file(path))
        named = [given.whitelist, *(config.whitelist for config in found if config)]
        yield from mend_whitelists(files, [*_named(files, FILE_NAME), *filter(None, named)])

    @cached_property
    def changed(self) -> set[str]:
        """The Python files and settings whose content differs. A link's is that of its target."""
        before, after = self.base.files.entries, self.head.files.entries
        suspects = {
            name
            for name, entry in after.items()
            if entry.mode == LINK or (old := before.get(name)) is None or old.id != entry.id or old.mode == LINK
        }
        endings = (".py", ".yaml", MANIFEST, "CODEOWNERS", "CMakeLists.txt", *PYTEST_FILES)
        return {
            name
            for name in suspects | (before.keys() - after.keys())
            if name.endswith(endings) and self.base.read(name) != self.head.read(name)
        }

    @cached_property
    def scope(self) -> set[str]:
        """The Python files below the paths given, on either side."""
        top, python = self.repository.top, self.base.python_files | self.head.python_files
        found = set() if self._paths else python
        for path in self._paths:
            absolute = os.path.realpath(path) if os.path.isdir(path) else _in_real_folder(path)
            is_known = any(side.files.exists(absolute) for side in (self.base, self.head)) or os.path.exists(path)
            if not (is_known and is_within(absolute, top)):
                raise LintError(f"no such file or folder in this repository, before or after the change: {path}")
            prefix = relative(absolute, top)
            found |= {name for name in python if prefix in (".", name) or name.startswith(f"{prefix}/")}
        return found

    @cached_property
    def affected(self) -> set[str]:
        """The changed files and the tests that import them. Only the base knows who imported a deleted one."""
        found = self.changed | self.head.depending_on(self.changed)
        found |= self.base.depending_on(self.changed - self.head.python_files)
        return (found | self._collected_differently()) & self.scope

    def _collected_differently(self) -> set[str]:
        """Return the tests below a folder in which the change gives pytest other names to collect."""
        folders = {posixpath.dirname(name) for name in self.changed if posixpath.basename(name) in PYTEST_FILES}
        prefixes = tuple(
            posixpath.join(folder, "")
            for folder in folders
            if self.base.policy(folder).pytest_names != self.head.policy(folder).pytest_names
        )
        return {name for name in self.head.tests if name.startswith(prefixes)} if prefixes else set()


def _named(files: GitTree, basename: str) -> list[str]:
    return [
        files.path(name) for name in files.entries if name.endswith(basename) and posixpath.basename(name) == basename
    ]


def _in_real_folder(path: str) -> str:
    """With the links among its folders resolved, as git has them resolved in the repository's top."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)
