"""Reads from git's index which files a checkout tracks, and which of them it lacks."""

from __future__ import annotations

import os

from no_grad_lint.source.files import FileSystem

# How `git ls-files -t --stage` starts a record: with H for a checked-out entry or S for a skipped one, and its mode.
_SKIPPED_FILE = ("S 100",)
_SUBMODULE = ("H 160000", "S 160000")


def tracked_files(top: str, files: FileSystem) -> set[str]:
    """Return the paths of the files that the repository at `top` tracks."""
    return {_path(top, name) for name in _list_files(top, files)}


def absent_files(top: str, files: FileSystem) -> set[str]:
    """Return the tracked files that a sparse checkout leaves out, without links and submodules."""
    git_folder = os.path.join(top, ".git")
    if files.is_folder(git_folder) and not files.exists(os.path.join(git_folder, "info", "sparse-checkout")):
        return set()  # the usual case, which needs no process
    return {path for path in _entries(top, files, _SKIPPED_FILE) if not os.path.lexists(path)}


def absent_submodules(top: str, files: FileSystem) -> list[str]:
    """Return the submodules that are not checked out."""
    if not files.is_file(os.path.join(top, ".gitmodules")):
        return []
    return [path for path in _entries(top, files, _SUBMODULE) if not files.exists(os.path.join(path, ".git"))]


def _entries(top: str, files: FileSystem, prefixes: tuple[str, ...]) -> list[str]:
    """Return the paths of the index entries whose records start with one of the prefixes."""
    records = _list_files(top, files, "-t", "--stage")
    return [_path(top, record.partition("\t")[2]) for record in records if record.startswith(prefixes)]


def _list_files(top: str, files: FileSystem, *flags: str) -> list[str]:
    """Return the records that `git ls-files` prints with these flags, or an empty list if git fails."""
    output = files.ask_git(top, "ls-files", "-z", *flags) or b""
    return os.fsdecode(output).split("\0")[:-1]


def _path(top: str, name: str) -> str:
    return os.path.join(top, *name.split("/"))
