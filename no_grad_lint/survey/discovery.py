"""Expands the paths that a user gives into the files to check."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.paddle.kernels import SOURCE_SUFFIXES, is_kernel_folder
from no_grad_lint.project.policy import Options, Policies, Policy, Project
from no_grad_lint.project.whitelists import governed_folder
from no_grad_lint.source.files import FileSystem, is_within, relative
from no_grad_lint.source.patterns import Patterns
from no_grad_lint.source.walk import Walker

LINKED_FOLDER = "a linked folder"
DANGLING_LINK = "a dangling link"

_cached_patterns = lru_cache(maxsize=16)(Patterns)  # a hook passes its files one by one


class Unlistable(NamedTuple):
    """Why a folder could not be listed, and the policy under which to report that."""

    policy: Policy
    reason: str


@dataclass
class Discovered:
    """The files to check, each with its policy, and an account of what was left out."""

    files: dict[str, Policy] = field(default_factory=dict)
    kernel_sources: dict[str, Policy] = field(default_factory=dict)  # the C++ and CUDA files, which are not in `files`
    policies: list[Policy] = field(default_factory=list)  # those of the paths given, whether or not they hold files
    excluded: int = 0
    skipped: list[Remark] = field(default_factory=list)  # linked folders, dangling links and special files
    unlistable: dict[str, Unlistable] = field(default_factory=dict)


def discover(
    paths: Sequence[str], options: Options, files: FileSystem, policies: Policies, *, literally: bool = False
) -> Discovered:
    """Find the Python files and the kernel sources under some paths.

    If they are taken `literally`, the paths must be absolute and name files that exist, and a whitelist among them is
    just a file.
    """
    search = _Search(options, files, policies)
    if literally:
        for path in paths:
            search.add_file(path)
    else:
        for path in _with_governed_tests(paths, files, policies):
            if path not in files.overlay and os.path.isdir(path):
                search.add_folder(path)
            else:
                search.add_file(path)
    return search.finish()


class _Search:
    """Collects the files of one `discover`, each of them once."""

    def __init__(self, options: Options, files: FileSystem, policies: Policies) -> None:
        self._options = options
        self._files = files
        self._policies = policies
        self._discovered = Discovered()
        self._seen_files: set[str] = set()
        self._walked_folders: set[str] = set()
        self._links: list[str] = []

    def add_file(self, path: str) -> None:
        folder = os.path.dirname(path)
        project = self._policies.project(folder)
        policy = self._policies.policy(project, folder)
        self._discovered.policies.append(policy)
        if self._admit([path], _exclude_patterns(self._options, project, folder)):
            found = self._discovered.kernel_sources if path.endswith(SOURCE_SUFFIXES) else self._discovered.files
            found[path] = policy

    def add_folder(self, top: str) -> None:
        project = self._policies.project(top)
        top_policy = self._policies.policy(project, top)
        self._discovered.policies.append(top_policy)
        exclude = _exclude_patterns(self._options, project, top)
        walker = Walker(self._files, project.root)
        for folder, contents in walker.folders(top):
            self._walked_folders.add(folder)
            paths = self._admit(contents, exclude)
            if self._files.listing(folder).special:
                paths = self._without_special_files(paths)
                self._links += [link for link in walker.links_in(folder) if not _excludes_folder(exclude, link)]
            if paths:
                self._discovered.files.update(dict.fromkeys(paths, self._policies.policy(project, folder)))
            if is_kernel_folder(relative(folder, os.path.dirname(project.root))):
                sources = self._admit(walker.files_ending_in(SOURCE_SUFFIXES, folder), exclude)
                self._discovered.kernel_sources.update(dict.fromkeys(sources, self._policies.policy(project, folder)))
            if folder in self._files.unlistable and not _excludes_folder(exclude, folder):
                self._discovered.unlistable[folder] = Unlistable(top_policy, self._files.unlistable[folder])

    def finish(self) -> Discovered:
        """Note the linked folders that were not also given as paths, and return all that was found."""
        for link in dict.fromkeys(self._links):
            if link not in self._walked_folders:
                self._skip(link, LINKED_FOLDER if os.path.isdir(link) else DANGLING_LINK)
        return self._discovered

    def _admit(self, paths: list[str], exclude: Patterns | None) -> list[str]:
        """Return those of the paths that are new and not excluded, and count those that are excluded."""
        new = [path for path in paths if path not in self._seen_files]
        self._seen_files.update(new)
        if exclude is None:
            return new
        admitted = [path for path in new if not exclude.covers(path)]
        self._discovered.excluded += len(new) - len(admitted)
        return admitted

    def _without_special_files(self, paths: list[str]) -> list[str]:
        """Return the paths that lead to regular files, and note the others as skipped."""
        regular = []
        for path in paths:
            folder, name = os.path.split(path)
            if name not in self._files.listing(folder).special or os.path.isfile(path):
                regular.append(path)
            elif os.path.exists(path):
                self._skip(path, "not a regular file")
            else:
                self._skip(path, DANGLING_LINK)
        return regular

    def _skip(self, path: str, reason: str) -> None:
        self._discovered.skipped.append(Remark(Span(path), reason))


def _with_governed_tests(paths: Sequence[str], files: FileSystem, policies: Policies) -> Iterator[str]:
    """Yield each path made absolute, and after a whitelist the folder that it governs.

    Removing an entry from a whitelist breaks files that did not change.
    """
    for given in paths:
        path = os.path.abspath(given)
        if not given or not (path in files.overlay or os.path.lexists(path)):
            raise LintError(f"no such file or folder: {given or repr(given)}")
        path = _in_own_project(path, files, policies)
        yield path
        if os.path.isdir(path):
            continue
        project = policies.project(os.path.dirname(path))
        if path == project.config.whitelist:
            yield project.root
        elif governed := governed_folder(path):
            yield governed if is_within(governed, project.root) else project.root


def _in_own_project(path: str, files: FileSystem, policies: Policies) -> str:
    """Resolve the links in a path if they would hide a whitelist or a config that applies at the real place."""
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    real_folder = os.path.realpath(folder)
    if real_folder == folder:
        return path
    if _settings_files(policies.at(real_folder)) <= _settings_files(policies.at(folder)):
        return path
    real_path = real_folder + path.removeprefix(folder)
    if path in files.overlay:
        files.overlay[real_path] = files.overlay.pop(path)
    return real_path


def _settings_files(policy: Policy) -> set[str]:
    """Return the real paths of a policy's config and whitelist."""
    paths = [policy.config.path]
    if policy.choice.is_tied:
        paths.append(policy.choice.path)
    return {os.path.realpath(path) for path in paths if path}


def _exclude_patterns(options: Options, project: Project, folder: str) -> Patterns | None:
    """Return the patterns of `--exclude`, which start at the working directory, or else those of the config."""
    if options.exclude is not None:
        base = os.getcwd()
        lines = options.exclude
    else:
        base = os.path.dirname(project.config.path or "")
        lines = project.config.exclude
    if not lines:
        return None
    if not is_within(folder, base):
        base = folder
    return _cached_patterns(base, tuple(map(_anchored_as_in_git, lines)))


def _anchored_as_in_git(pattern: str) -> str:
    """Turn `./old`, which git would match with nothing, into `/old`."""
    if pattern.startswith("./"):
        return pattern[1:]
    return pattern


def _excludes_folder(exclude: Patterns | None, folder: str) -> bool:
    return exclude is not None and exclude.covers(folder + os.sep)
