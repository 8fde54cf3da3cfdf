"""Expands the paths given into the files to check."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.project.policy import Options, Policies, Policy, Project
from no_grad_lint.project.whitelists import governed_folder
from no_grad_lint.source.files import FileSystem, is_within
from no_grad_lint.source.patterns import Patterns
from no_grad_lint.source.walk import Walker

LINKED_FOLDER = "a linked folder"
DANGLING_LINK = "a dangling link"

_patterns = lru_cache(maxsize=16)(Patterns)  # a hook passes its files one by one


@dataclass
class Discovered:
    files: dict[str, Policy] = field(default_factory=dict)
    policies: list[Policy] = field(default_factory=list)  # those of the paths given, files or no files
    excluded: int = 0
    skipped: list[Remark] = field(default_factory=list)  # linked folders, dangling links and special files
    unlistable: dict[str, tuple[Policy, str]] = field(default_factory=dict)


def discover(
    paths: Sequence[str], options: Options, files: FileSystem, policies: Policies, literally: bool = False
) -> Discovered:
    """`literally` takes absolute paths of files that exist, and a whitelist among them as just a file."""
    found = Discovered()
    seen: set[str] = set()
    walked: set[str] = set()
    links: list[str] = []
    for path in paths if literally else _with_governed_tests(paths, files, policies):
        is_folder = not literally and path not in files.overlay and os.path.isdir(path)
        top = path if is_folder else os.path.dirname(path)
        project = policies.project(top)
        found.policies.append(policies.policy(project, top))
        exclude = _exclude_patterns(options, project, top)
        walker = Walker(files, project.root)
        for folder, contents in walker.folders(top) if is_folder else [(top, [path])]:
            if is_folder:
                walked.add(folder)
            new = [file for file in contents if file not in seen]
            seen.update(new)
            kept = [file for file in new if not exclude.covers(file)] if exclude else new
            found.excluded += len(new) - len(kept)
            if is_folder and files.listing(folder).special:
                skipped = {file: why for file in kept if (why := _why_skipped(file, files))}
                found.skipped += (Remark(Span(file), why) for file, why in skipped.items())
                kept = [file for file in kept if file not in skipped]
                links += (link for link in walker.links_in(folder) if not (exclude and exclude.covers(link + os.sep)))
            if kept:
                found.files.update(dict.fromkeys(kept, policies.policy(project, folder)))
            if is_folder and folder in files.unlistable and not (exclude and exclude.covers(folder + os.sep)):
                found.unlistable[folder] = found.policies[-1], files.unlistable[folder]
    for link in dict.fromkeys(links):
        if link not in walked:
            found.skipped.append(Remark(Span(link), LINKED_FOLDER if os.path.isdir(link) else DANGLING_LINK))
    return found


def _with_governed_tests(paths: Sequence[str], files: FileSystem, policies: Policies) -> Iterator[str]:
    """A whitelist stands for the tests that it governs too: removing an entry breaks files that did not change."""
    for given in paths:
        path = os.path.abspath(given)
        if not given or not (path in files.overlay or os.path.lexists(path)):
            raise LintError(f"no such file or folder: {given or repr(given)}")
        yield (path := _in_own_project(path, files, policies))
        if not os.path.isdir(path):
            project = policies.project(os.path.dirname(path))
            if path == project.config.whitelist:
                yield project.root
            elif governed := governed_folder(path):
                yield governed if is_within(governed, project.root) else project.root


def _in_own_project(path: str, files: FileSystem, policies: Policies) -> str:
    """The real path, where a linked folder would hide a whitelist or a config that applies there."""
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    if (real := os.path.realpath(folder)) == folder:
        return path
    own, seen = (_settings_files(policies.at(each)) for each in (real, folder))
    if own <= seen:
        return path
    moved = real + path.removeprefix(folder)
    if path in files.overlay:
        files.overlay[moved] = files.overlay.pop(path)
    return moved


def _settings_files(policy: Policy) -> set[str]:
    paths = policy.config.path, policy.choice.path if policy.choice.is_tied else None
    return {os.path.realpath(path) for path in paths if path}


def _exclude_patterns(options: Options, project: Project, folder: str) -> Patterns | None:
    if options.exclude is not None:
        base, lines = os.getcwd(), options.exclude
    else:
        base, lines = os.path.dirname(project.config.path or ""), project.config.exclude
    lines = tuple(line.removeprefix(".") if line.startswith("./") else line for line in lines)
    return _patterns(base if is_within(folder, base) else folder, lines) if lines else None


def _why_skipped(path: str, files: FileSystem) -> str | None:
    folder, _, name = path.rpartition(os.sep)
    if name not in files.listing(folder or os.sep).special or os.path.isfile(path):
        return None
    return "not a regular file" if os.path.exists(path) else DANGLING_LINK
