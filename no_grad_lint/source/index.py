"""What git's index says of a checkout."""

from __future__ import annotations

import os

from no_grad_lint.source.files import FileSystem


def tracked_files(top: str, files: FileSystem) -> set[str]:
    return {os.path.join(top, *name.split("/")) for name in _names(files.ask_git(top, "ls-files", "-z"))}


def absent_files(top: str, files: FileSystem) -> set[str]:
    """The tracked files that a sparse checkout leaves out, less links and submodules."""
    git_folder = os.path.join(top, ".git")
    if files.is_folder(git_folder) and not files.exists(os.path.join(git_folder, "info", "sparse-checkout")):
        return set()  # the usual case, without starting a process
    return {path for path in _entries(top, files, "S 100") if not os.path.lexists(path)}


def absent_submodules(top: str, files: FileSystem) -> list[str]:
    """Return the submodules that are not checked out."""
    if not files.is_file(os.path.join(top, ".gitmodules")):
        return []
    submodules = _entries(top, files, ("H 160000", "S 160000"))
    return [path for path in submodules if not files.exists(os.path.join(path, ".git"))]


def _entries(top: str, files: FileSystem, kind: str | tuple[str, ...]) -> list[str]:
    """Return the paths in the index whose tag and mode start so."""
    records = _names(files.ask_git(top, "ls-files", "-z", "-t", "--stage"))
    return [os.path.join(top, *each.partition("\t")[2].split("/")) for each in records if each.startswith(kind)]


def _names(output: bytes | None) -> list[str]:
    return os.fsdecode(output or b"").split("\0")[:-1]
