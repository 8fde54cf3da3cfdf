"""Models the change under review: its head, its merge base, the tip of its base, and the files that it affects."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.progress import Progress
from no_grad_lint.paddle.kernels import SOURCE_SUFFIXES
from no_grad_lint.paddle.op_definitions import may_define_ops
from no_grad_lint.project.config import read_config
from no_grad_lint.project.disable_lists import disabled_folder
from no_grad_lint.project.git import LINK, Repository
from no_grad_lint.project.owners import CODEOWNERS_PATHS
from no_grad_lint.project.policy import Options
from no_grad_lint.project.pytest_config import PYTEST_FILES
from no_grad_lint.project.schedule import CMAKE_FILE, may_schedule_tests
from no_grad_lint.project.trees import GitTree
from no_grad_lint.project.whitelists import WHITELIST_FILE
from no_grad_lint.review.governance import Governance
from no_grad_lint.review.repairs import repair_configs, repair_definitions, repair_encodings, repair_whitelists
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import is_within, relative
from no_grad_lint.source.imports import TEST_FOLDERS

PYPROJECT = "pyproject.toml"

_RELEVANT_ENDINGS = (".py", ".yaml", PYPROJECT, "CODEOWNERS", *PYTEST_FILES)


class Change:
    """A change to a repository, seen as three sides.

    `head` is the changed tree, `base` is the merge base from which it departs, and `tip` is the commit that it will be
    merged into. The sets of files hold git's names, from the top of the repository and with `/`.
    """

    def __init__(
        self,
        repository: Repository,
        tip: str,
        head: str | None,
        paths: Sequence[str],
        options: Options,
        progress: Progress,
        *,
        untracked: bool = True,
    ) -> None:
        self.repository = repository
        self._tip_commit = tip
        self._paths = paths
        self._progress = progress
        if options.whitelist:
            options = replace(options, whitelist=_resolve_folder(options.whitelist))
        if options.config:
            options = replace(options, config=_resolve_folder(options.config))
        self._options = options

        head_commits = [head] if head else repository.working_parents()
        self.merge_base = repository.merge_base(tip, head_commits)
        # If the tip is the merge base, the two sides share one tree.
        trees = {commit: GitTree(repository, commit) for commit in (tip, self.merge_base)}
        self._head_files = GitTree(repository, head, untracked)
        self.governance = Governance(trees[tip], options)
        notes = [note for files in trees.values() for note in self._repair(files)]
        self.repair_notes = list(dict.fromkeys(notes))
        self.tip = self._make_side(trees[tip])
        self.base = self._make_side(trees[self.merge_base])
        self.head = self._make_side(self._head_files)

    @classmethod
    def between(
        cls,
        base: str,
        head: str | None,
        paths: Sequence[str],
        options: Options | None,
        progress: Progress,
        *,
        untracked: bool = True,
    ) -> Change:
        """Return the change between two revisions as the user spells them. No head means the working tree."""
        repository = Repository(os.getcwd())
        tip = repository.commit(base)
        head_commit = repository.commit(head) if head else None
        return cls(repository, tip, head_commit, paths, options or Options(), progress, untracked=untracked)

    def as_of(self, commit: str) -> Change:
        """Return this change as it stood at an earlier commit."""
        return Change(self.repository, self._tip_commit, commit, self._paths, self._options, self._progress)

    def is_same_as(self, other: Change) -> bool:
        """Tell whether both changes make the same edits to the same files."""
        if (self.merge_base, self.changed) != (other.merge_base, other.changed):
            return False
        return all(self.head.read(name) == other.head.read(name) for name in self.changed)

    def _make_side(self, files: GitTree) -> Side:
        """Return the side for a tree. If the tree lacks the file that `--config` names, it gets the tip's copy."""
        config = self._options.config
        if config and is_within(config, self.repository.top) and not files.is_file(config):
            files.overlay[config] = self.tip.files.read(config)
        return Side(files, self._options, self.governance.config, self._progress)

    def _repair(self, files: GitTree) -> Iterator[str]:
        """Put stand-ins for the broken configs and whitelists of a tree of the base, and yield a note for each.

        The head gets no such help: what is still broken there is an error.
        """
        options = self._options
        configs = [options.config] if options.config else _paths_named(files, PYPROJECT)
        configs = [path for path in configs if is_within(path, self.repository.top)]
        yield from repair_configs(files, configs)

        whitelists = _paths_named(files, WHITELIST_FILE)
        if options.whitelist:
            whitelists.append(options.whitelist)
        for path in filter(files.is_file, configs):
            config = read_config(path, files, required=False)
            if config and config.whitelist:
                whitelists.append(config.whitelist)
        yield from repair_whitelists(files, whitelists)

        # These are read only if the review needs them, so they get a stand-in only if the change touches them.
        touched = [files.path(name) for name in _edited_or_deleted(files, self._head_files)]
        texts = {*map(files.path, CODEOWNERS_PATHS), *filter(_is_decoded_for_tests, touched)}
        texts.update(path for path in touched if path.endswith(SOURCE_SUFFIXES) and b"\0" in files.read_or_empty(path))
        yield from repair_encodings(files, sorted(texts.intersection(touched)))
        yield from repair_definitions(files, list(filter(may_define_ops, touched)))

    @cached_property
    def changed(self) -> set[str]:
        """Return the Python and settings files whose content differs."""
        relevant = (name for name in self._touched if name.endswith(_RELEVANT_ENDINGS))
        return set(filter(self._differs, relevant)) | self.changed_disable_lists.keys() | self.changed_schedules

    @cached_property
    def changed_sources(self) -> set[str]:
        """Return the C++ files whose content differs."""
        return {name for name in self._touched if name.endswith(SOURCE_SUFFIXES) and self._differs(name)}

    @cached_property
    def changed_schedules(self) -> set[str]:
        """Return the CMake files, and the lists and scripts that those may use, whose content differs."""
        return {name for name in self._touched if may_schedule_tests(name) and self._differs(name)}

    @cached_property
    def changed_disable_lists(self) -> dict[str, str]:
        """Return the disable lists whose content differs, each with the path of the folder whose tests it disables."""
        configured = self.governance.config("").disable_lists
        folders = {}
        for name in sorted(self._touched):
            folder = disabled_folder(self.head.path(name), self.repository.top, configured)
            if folder and self._differs(name):
                folders[name] = folder
        return folders

    @cached_property
    def _touched(self) -> set[str]:
        """Return the files that may differ. A link may, since its content is that of its target."""
        old_entries = self.base.files.entries
        new_entries = self.head.files.entries
        names = old_entries.keys() - new_entries.keys()
        for name, new in new_entries.items():
            old = old_entries.get(name)
            if old is None or old.id != new.id or LINK in (old.mode, new.mode):
                names.add(name)
        return names

    def _differs(self, name: str) -> bool:
        return self.base.read(name) != self.head.read(name)

    @cached_property
    def scope(self) -> set[str]:
        """Return the Python files of the base and of the head that lie below the paths which the user gave."""
        return self.within_paths(self.base.python_files | self.head.python_files)

    def within_paths(self, names: set[str]) -> set[str]:
        """Return those of some files that lie below the paths which the user gave."""
        if not self._paths:
            return names
        within: set[str] = set()
        for path in self._paths:
            prefix = self._name_in_repository(path)
            within |= {name for name in names if prefix in (".", name) or name.startswith(f"{prefix}/")}
        return within

    def _name_in_repository(self, path: str) -> str:
        """Return a path of the command line as seen from the top of the repository, or raise `LintError`."""
        absolute = os.path.realpath(path) if os.path.isdir(path) else _resolve_folder(path)
        exists = self.base.files.exists(absolute) or self.head.files.exists(absolute) or os.path.exists(path)
        if not (exists and is_within(absolute, self.repository.top)):
            raise LintError(f"no such file or folder in this repository, before or after the change: {path}")
        return relative(absolute, self.repository.top)

    @cached_property
    def affected(self) -> set[str]:
        """Return the files in scope that are changed, import a changed file, or are collected differently by pytest."""
        affected = self.changed | self.head.tests_depending_on(self.changed)
        # Only the base knows which tests imported a deleted file.
        affected |= self.base.tests_depending_on(self.changed - self.head.python_files)
        affected |= self._tests_collected_differently()
        return affected & self.scope

    def _tests_collected_differently(self) -> set[str]:
        """Return the tests below each folder in which the change alters the names that pytest collects as tests."""
        folders = {posixpath.dirname(name) for name in self.changed if posixpath.basename(name) in PYTEST_FILES}
        prefixes = tuple(
            posixpath.join(folder, "")
            for folder in folders
            if self.base.policy(folder).pytest_names != self.head.policy(folder).pytest_names
        )
        if not prefixes:
            return set()
        return {name for name in self.head.tests if name.startswith(prefixes)}


def _is_decoded_for_tests(path: str) -> bool:
    """Tell whether a file is likely to be read as UTF-8 to learn which tests run."""
    if path.endswith(".txt") and not path.endswith(CMAKE_FILE):
        return not TEST_FOLDERS.isdisjoint(path.split(os.sep))
    return may_schedule_tests(path) and not path.endswith(".sh")


def _edited_or_deleted(old: GitTree, new: GitTree) -> list[str]:
    new_entries = new.entries
    return [name for name, entry in old.entries.items() if name not in new_entries or new_entries[name].id != entry.id]


def _paths_named(files: GitTree, basename: str) -> list[str]:
    """Return the paths of all the files in a tree that have this base name."""
    candidates = (name for name in files.entries if name.endswith(basename))  # much quicker than `basename`
    return [files.path(name) for name in candidates if posixpath.basename(name) == basename]


def _resolve_folder(path: str) -> str:
    """Return an absolute path with the links among its folders resolved, as git gives the top of the repository."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(os.path.realpath(folder), name)
