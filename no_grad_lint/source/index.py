"""What git's index says of a checkout."""

from __future__ import annotations

import os

from no_grad_lint.source.files import Files


def tracked_files(top: str, files: Files) -> set[str]:
    return {os.path.join(top, *name.split("/")) for name in _names(files.ask_git(top, "ls-files", "-z"))}


def absent_files(top: str, files: Files) -> set[str]:
    """The tracked files that a sparse checkout leaves out."""
    git_folder = os.path.join(top, ".git")
    if files.is_folder(git_folder) and not files.exists(os.path.join(git_folder, "info", "sparse-checkout")):
        return set()  # the usual case, without starting a process
    skipped = (name[2:] for name in _names(files.ask_git(top, "ls-files", "-z", "-t")) if name.startswith("S "))
    return {path for name in skipped if not os.path.lexists(path := os.path.join(top, *name.split("/")))}


def staged_content(top: str, path: str, files: Files) -> bytes | None:
    return files.ask_git(top, "cat-file", "blob", ":" + os.path.relpath(path, top).replace(os.sep, "/"))


def _names(output: bytes | None) -> list[str]:
    return os.fsdecode(output or b"").split("\0")[:-1]
