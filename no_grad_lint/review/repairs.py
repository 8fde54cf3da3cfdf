"""Replaces, in memory, the configs, whitelists and other settings files that cannot be read on the base.

Otherwise the review would stop at the broken file, and the change that repairs it could never pass.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial

from no_grad_lint.model.errors import LintError
from no_grad_lint.paddle.harness import LIST_SPELLINGS
from no_grad_lint.paddle.yaml_entries import read_entries
from no_grad_lint.project.config import TABLE, read_config
from no_grad_lint.project.decoding import decode_utf8
from no_grad_lint.project.trees import GitTree
from no_grad_lint.project.whitelists import read_whitelist
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.text import Unreadable

_Reader = Callable[[str, FileSystem], object]  # raises `LintError` for a broken file

_MAX_VERSIONS = 20
# The first group is a name that is assigned to, and the second a comment or a string.
_TOKEN = re.compile(rb"(?m)^[ \t]*(\w+)[ \t]*(?:[:=]|\+=)|(%s)" % COMMENT_OR_STRING)


def repair_configs(files: GitTree, paths: Collection[str]) -> Iterator[str]:
    """Overlay each broken config with its last version that can be read, and yield a note that says so.

    The change's own version never stands in, since it could appoint its approver.
    """
    return _go_back(files, paths, partial(read_config, required=False), f"[tool.{TABLE}]".encode())


def repair_definitions(files: GitTree, paths: Collection[str]) -> Iterator[str]:
    """Do likewise for files of op definitions."""
    return _go_back(files, paths, read_entries, b"")


def _go_back(files: GitTree, paths: Collection[str], read: _Reader, default: bytes) -> Iterator[str]:
    if not files.commit:
        return
    for path in paths:
        if not files.is_file(path) or _is_readable(path, files, read):
            continue
        for commit in files.repository.versions(files.commit, files.name(path), _MAX_VERSIONS):
            earlier = GitTree(files.repository, commit)
            if earlier.is_file(path) and _is_readable(path, earlier, read):
                files.overlay[path] = earlier.read(path)
                stand_in = f"its version at {commit[:10]} decides"
                break
        else:
            files.overlay[path] = default
            stand_in = "the defaults decide"
        yield f"{files.name(path)} cannot be read on the base, so {stand_in} this review."


def _is_readable(path: str, files: FileSystem, read: _Reader) -> bool:
    try:
        read(path, files)
    except LintError:
        return False
    return True


def repair_encodings(files: GitTree, paths: Collection[str]) -> Iterator[str]:
    """Overlay each file that is not UTF-8 with the ASCII characters in it, and yield a note that says so."""
    for path in filter(files.is_file, paths):
        data = files.read(path)
        try:
            decode_utf8(path, data)
        except LintError:
            files.overlay[path] = re.sub(rb"[^\x01-\x7f]", b"", data)
            yield f"{files.name(path)} is not UTF-8 on the base, so only its ASCII characters count there."


def repair_whitelists(files: GitTree, paths: Collection[str]) -> Iterator[str]:
    """Overlay each broken whitelist with the entries that can be made out in it, and yield a note that says so."""
    for path in filter(files.is_file, paths):
        try:
            read_whitelist(path, files)
        except LintError:
            files.overlay[path] = _salvage_whitelist(files, path)
            yield f"{files.name(path)} cannot be read on the base, so the names spelled out in it count as its entries."


def _salvage_whitelist(files: FileSystem, path: str) -> bytes:
    """Return the source of a whitelist made of the quoted words that follow each list's name in a broken one."""
    try:
        tokens = _TOKEN.findall(files.read(path))
    except Unreadable:
        tokens = []
    lists: dict[str, list[str]] = {name: [] for name in LIST_SPELLINGS.values()}
    current_list = None
    for assigned_name, string in tokens:
        if assigned_name:
            current_list = LIST_SPELLINGS.get(assigned_name.decode())
            continue
        word = re.fullmatch(rb"""["'](\w+)["']""", string)
        if word and current_list:
            lists[current_list].append(word[1].decode())
    return "".join(f"{name} = {entries}\n" for name, entries in lists.items()).encode()
