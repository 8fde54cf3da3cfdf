"""Compares the other whitelists, which lie beside the one for `no_grad_set`, entry by entry."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from no_grad_lint.model.facts import Span
from no_grad_lint.project.other_whitelists import ListModule, read_lists
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.review.change import Change
from no_grad_lint.review.sides import Side
from no_grad_lint.review.whitelist_pairs import WhitelistPair


@dataclass(frozen=True)
class OtherWhitelistChange:
    """An entry that is added to or removed from another whitelist, or an edit to one that cannot be read."""

    span: Span
    kind: Literal["added", "removed", "unreadable"]
    list_name: str | None  # None if the file cannot be read, and so is `entry`
    entry: str | None
    owners: Approvers
    stale_path: str | None  # the path under which CODEOWNERS names the owners, if it is not the file's
    pair: WhitelistPair  # the `no_grad_set` whitelists beside the file
    problem: str | None = None  # why the file cannot be read

    @property
    def may_loosen(self) -> bool:
        """Tell whether the edit may exempt more tests. An edit that cannot be read may."""
        return self.kind != "removed"

    def is_part_of(self, earlier: Change, current: Change) -> bool:
        """Tell whether an earlier version of the change had this entry, or this content of an unreadable file."""
        path = self.span.path
        if self.list_name is None:
            return earlier.head.lines(path) == current.head.lines(path)
        lists = read_lists(path, earlier.head.files).lists
        return self.entry in lists.get(self.list_name, ())


def other_whitelist_changes(change: Change, pairs: Sequence[WhitelistPair]) -> list[OtherWhitelistChange]:
    """Return the changes to the whitelists beside those of the pairs, with the removals last."""
    distinct: dict[object, OtherWhitelistChange] = {}
    for pair in pairs:
        old_paths = _whitelists_beside(change.base, pair.before)
        new_paths = _whitelists_beside(change.head, pair.after)
        for name in sorted(old_paths | new_paths):
            for edit in _compare_file(change, pair, old_paths.get(name), new_paths.get(name)):
                distinct.setdefault((edit.span.path, edit.list_name, edit.entry), edit)
    return sorted(distinct.values(), key=lambda edit: not edit.may_loosen)


def _whitelists_beside(side: Side, whitelist: Whitelist) -> dict[str, str]:
    """Return the paths of the other modules in a whitelist's folder, by file name.

    If the folder is not named like one for whitelists, only the modules that are named like a whitelist count.
    """
    if whitelist.is_bundled:
        return {}
    folder, whitelist_name = os.path.split(whitelist.path)
    paths = {}
    for name in side.files.listing(folder).files - {whitelist_name}:
        folder_and_name = f"{os.path.basename(folder)}/{name}"
        if name.endswith(".py") and "whitelist" in folder_and_name.replace("_", ""):
            paths[name] = os.path.join(folder, name)
    return paths


def _compare_file(
    change: Change, pair: WhitelistPair, old_path: str | None, new_path: str | None
) -> Iterator[OtherWhitelistChange]:
    """Yield the changes to one file. A path is None on the side that lacks the file."""
    base, head = change.base, change.head
    if old_path and new_path and base.lines(old_path) == head.lines(new_path):
        return
    old = read_lists(old_path, base.files) if old_path else ListModule()
    new = read_lists(new_path, head.files) if new_path else ListModule()
    path = new_path or old_path or ""
    base_path = old_path or path
    stale_path = change.governance.stale_path(base_path)
    owners = change.governance.owners(stale_path or base_path)
    make_change = partial(OtherWhitelistChange, owners=owners, stale_path=stale_path, pair=pair)
    if new.problem or (old.problem and new.lists):
        problem = new.problem or f"on the base, {old.problem}"
        yield make_change(Span(path), "unreadable", list_name=None, entry=None, problem=problem)
        return
    tip = read_lists(base_path, change.tip.files)
    for list_name in sorted(old.lists | new.lists):
        old_entries = old.lists.get(list_name, {})
        new_entries = new.lists.get(list_name, {})
        tip_entries = tip.lists.get(list_name, {})
        for entry in sorted(new_entries.keys() - old_entries.keys() - tip_entries.keys()):
            line = new_entries[entry]
            yield make_change(Span(path, line, 1, line, 1), "added", list_name, entry)
        for entry in sorted(old_entries.keys() - new_entries.keys()):
            yield make_change(Span(path), "removed", list_name, entry)
