"""Compares the whitelist entries in effect, folder by folder, so that a moved or shadowed whitelist counts."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from no_grad_lint.model.facts import Span
from no_grad_lint.paddle.harness import PERMANENT_LIST
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.review.sides import Side
from no_grad_lint.rules.entries import Usage


@dataclass(frozen=True)
class Succession:
    """The whitelist that governs a folder before and after the change."""

    folder: str
    before: Whitelist
    after: Whitelist
    is_displaced: bool = False  # the change puts another in effect, but the harness may still import this one


@dataclass(frozen=True)
class WhitelistChange:
    op_type: str
    old_list: str | None
    new_list: str | None
    succession: Succession
    usage: Usage | None = None  # in the tests as the change leaves them
    former_usage: Usage | None = None  # for a removal

    @property
    def change(self) -> Literal["added", "removed", "moved"]:
        return "added" if self.old_list is None else "removed" if self.new_list is None else "moved"

    @property
    def needs_approval(self) -> bool:
        return self.old_list is None or self.new_list == PERMANENT_LIST

    @property
    def span(self) -> Span:
        after = self.succession.after
        line = next((each.line for each in after.entries if each[:2] == (self.op_type, self.new_list)), 1)
        return Span(self.succession.before.path if after.is_bundled else after.path, line, 1, line, 1)

    def is_held_by(self, whitelist: Whitelist) -> bool:
        return whitelist.lists.get(self.op_type) in (self.new_list, PERMANENT_LIST)


def successions(base: Side, head: Side, scope: Collection[str]) -> list[Succession]:
    """One for each pair of whitelists. Folders without tests count only for a whitelist that governs no test."""
    gone = {posixpath.basename(name): name for name in sorted(base.names - head.names)}
    tests = sorted(head.tests.keys() & set(scope))
    found: dict[object, Succession] = {}
    folders: set[tuple[str, str]] = set()
    governing: set[str] = set()
    for index, name in enumerate([*tests, *sorted(set(scope) & head.python_files)]):
        former = name if name in base.names else gone.get(posixpath.basename(name), name)
        if (pair := (posixpath.dirname(name), posixpath.dirname(former))) in folders:
            continue
        folders.add(pair)
        after = head.whitelist(pair[0])
        if index < len(tests):
            governing.add(after.path)
        elif after.is_bundled or after.path in governing:
            continue
        before = _predecessor(base, head, *pair, after, gone)
        key = before.path, after.path, base.config_naming_whitelist(pair[0])
        found.setdefault(key, Succession(pair[0], before, after))
    in_effect = {each.after.path for each in found.values()}
    for each in list(found.values()):
        if (name := base.name(each.before.path)) in head.names and head.path(name) not in in_effect:
            found.setdefault(name, Succession(each.folder, each.before, head.whitelist_named(name), is_displaced=True))
    return list(found.values())


def _predecessor(
    base: Side, head: Side, folder: str, former_folder: str, after: Whitelist, gone: dict[str, str]
) -> Whitelist:
    before = base.whitelist(folder)
    is_new_whitelist = not after.is_bundled and head.name(after.path) not in base.names
    if before.is_bundled and is_new_whitelist and folder not in map(posixpath.dirname, base.names):
        before = base.whitelist(former_folder)  # the tests and their whitelist may have moved together
        if before.is_bundled and (moved := gone.get(posixpath.basename(head.name(after.path)))):
            return base.whitelist_named(moved)
    return before


def changes_in(succession: Succession) -> Iterator[WhitelistChange]:
    old, new = succession.before.lists, succession.after.lists
    for op_type in sorted(old.keys() | new.keys()):
        if old.get(op_type) != new.get(op_type):
            yield WhitelistChange(op_type, old.get(op_type), new.get(op_type), succession)
