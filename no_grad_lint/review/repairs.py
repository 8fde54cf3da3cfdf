"""Stands in for a whitelist or a config that is broken on the base, so that its repair can be reviewed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from no_grad_lint.model.errors import LintError
from no_grad_lint.paddle.harness import LIST_SPELLINGS
from no_grad_lint.project.config import TABLE, read_config
from no_grad_lint.project.trees import GitTree
from no_grad_lint.project.whitelists import read_whitelist
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.text import Unreadable

_MOST_VERSIONS = 20
_TOKEN = re.compile(rb"(?m)^[ \t]*(\w+)[ \t]*(?:[:=]|\+=)|(%s)" % COMMENT_OR_STRING)


def mend_configs(files: GitTree, paths: Collection[str]) -> Iterator[str]:
    """The last version that can be read stands in, and never the change's, which could appoint its approver."""
    for path in paths:
        if files.commit and files.is_file(path) and not _is_config(path, files):
            commits = files.repository.versions(files.commit, files.name(path), _MOST_VERSIONS)
            earlier = (GitTree(files.repository, commit) for commit in commits)
            sound = next((each for each in earlier if each.is_file(path) and _is_config(path, each)), None)
            files.overlay[path] = sound.read(path) if sound else f"[tool.{TABLE}]".encode()
            stand_in = f"its version at {(sound.commit or '')[:10]} decides" if sound else "the defaults decide"
            yield f"{files.name(path)} cannot be read on the base, so {stand_in} this review."


def _is_config(path: str, files: FileSystem) -> bool:
    try:
        read_config(path, files, required=False)
    except LintError:
        return False
    return True


def mend_whitelists(files: GitTree, paths: Collection[str]) -> Iterator[str]:
    for path in filter(files.is_file, paths):
        try:
            read_whitelist(path, files)
        except LintError:
            files.overlay[path] = _spelled_out(files, path)
            yield f"{files.name(path)} cannot be read on the base, so the names spelled out in it count as its entries."


def _spelled_out(files: FileSystem, path: str) -> bytes:
    """A whitelist of the plain words in quotes that follow each list's name."""
    lists: dict[str, list[str]] = {name: [] for name in LIST_SPELLINGS.values()}
    current: list[str] = []
    try:
        tokens = _TOKEN.findall(files.read(path))
    except Unreadable:
        tokens = []
    for name, string in tokens:
        if name:
            current = lists.get(LIST_SPELLINGS.get(name.decode(), ""), [])
        elif word := re.fullmatch(rb"""["'](\w+)["']""", string):
            current.append(word[1].decode())
    return "".join(f"{name} = {entries}\n" for name, entries in lists.items()).encode()
