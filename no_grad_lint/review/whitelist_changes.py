"""Compares the whitelist entries in effect, folder by folder, so that a moved or shadowed whitelist counts."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from no_grad_lint.evidence.entries import EntryEvidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Span
from no_grad_lint.paddle.harness import PERMANENT_LIST, TEMPORARY_LIST
from no_grad_lint.project.config import Config
from no_grad_lint.project.git import LINK, SUBMODULE
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.whitelists import FILE_NAME, Whitelist
from no_grad_lint.review.change import MANIFEST, Change
from no_grad_lint.survey.harness_imports import defines_a_whitelist

_BY_RISK = ("not-run", "hides-gradient", "unknown", "no-effect", "unused", "non-differentiable", "complementary")


@dataclass(frozen=True)
class WhitelistPair:
    """The whitelist that governs a folder without the change and with it. The entries are those once merged."""

    folder: str
    before: Whitelist
    after: Whitelist
    config: Config  # the base's
    approvers: Approvers  # the old whitelist's, so that a change cannot put the new one where its author is the owner
    test: str = ""  # one whose harness imports the whitelist, where the folder alone does not tell
    is_displaced: bool = False  # the change puts another in effect, but the harness may still import this one


@dataclass(frozen=True)
class WhitelistChange:
    op_type: str
    old_list: str | None
    new_list: str | None
    pair: WhitelistPair
    evidence: EntryEvidence | None = None  # from the tests as the change leaves them
    former_evidence: EntryEvidence | None = None  # for a removal

    @property
    def change(self) -> Literal["added", "removed", "moved"]:
        return "added" if self.old_list is None else "removed" if self.new_list is None else "moved"

    @property
    def needs_approval(self) -> bool:
        return self.old_list is None or self.new_list == PERMANENT_LIST

    @property
    def is_refused(self) -> bool:
        """It is new on a list that the base has closed, which no approval makes up for."""
        return self.new_list == TEMPORARY_LIST and self.pair.config.close_need_to_fix

    @property
    def risk(self) -> tuple[bool, bool, int]:
        """The least is the riskiest."""
        return (
            not self.is_refused,
            not self.needs_approval,
            _BY_RISK.index(self.evidence.status) if self.evidence else 0,
        )

    @property
    def span(self) -> Span:
        after = self.pair.after
        line = next((each.line for each in after.entries if each[:2] == (self.op_type, self.new_list)), 1)
        return Span(self.pair.before.path if after.is_bundled else after.path, line, 1, line, 1)

    def was_held(self, then: Change) -> bool:
        pair = self.pair
        held = (
            then.head.whitelist_at(pair.after.path)
            if pair.is_displaced
            else then.head.whitelist(pair.folder, pair.test)
        )
        is_same_kind = held.is_bundled == pair.after.is_bundled
        return is_same_kind and held.lists.get(self.op_type) in (self.new_list, PERMANENT_LIST)


def changes_in(pairs: Sequence[WhitelistPair]) -> Iterator[WhitelistChange]:
    for pair in pairs:
        old, new = pair.before.lists, pair.after.lists
        for op_type in sorted(old.keys() | new.keys()):
            if old.get(op_type) != new.get(op_type):
                yield WhitelistChange(op_type, old.get(op_type), new.get(op_type), pair)


def merge_whitelists(change: Change) -> list[WhitelistPair]:
    """Each pair of whitelists that governs a file under review. From now on, both sides are judged by them."""
    pairs = _untouched_pairs(change) or _pairs_by_test(change)
    for pair in reversed(pairs):
        change.base.in_effect[pair.before.path], change.head.in_effect[pair.after.path] = pair.before, pair.after
    return pairs


def _untouched_pairs(change: Change) -> list[WhitelistPair]:
    """Empty if any whitelist may differ. This spares most changes the search for tests."""
    base, head = change.base, change.head
    if any(defines_a_whitelist(side.read(name) or b"") for name in change.changed for side in (base, head)):
        return []
    starts = {""}  # the folders at which another whitelist may take over
    for side in (base, head):
        for name, entry in side.files.entries.items():
            if name.endswith((MANIFEST, FILE_NAME)) or entry.mode in (LINK, SUBMODULE):
                starts.update(name.rsplit("/", depth)[0] for depth in range(1, name.count("/") + 1))
    touched = {_nearest(name.rpartition("/")[0], starts) for name in change.changed & change.scope}
    found = {}
    for folder in sorted({_nearest(each, starts) for each in {name.rpartition("/")[0] for name in change.scope}}):
        before, after = base.whitelist(folder), head.whitelist(folder)
        if (before.path, before.lists) != (after.path, after.lists):
            return []
        if after.path not in found and (folder in touched or not after.is_bundled):
            found[after.path] = _merged_pair(change, folder, before, after)
    for test in sorted(change.affected & head.python_files):
        if head.imported_whitelist(test) or base.imported_whitelist(test):
            folder = posixpath.dirname(test)
            before, after = _imported_before(change, test, test) or base.whitelist(folder), head.whitelist(folder, test)
            if (before.path, before.lists) != (after.path, after.lists):
                return []
            if after.path not in found:
                found[after.path] = _merged_pair(change, folder, before, after, test)
    return list(found.values())


def _imported_before(change: Change, test: str, former: str) -> Whitelist | None:
    """Return the whitelist that a test's harness imported on the base. A new test goes by the harness that it has."""
    base, imported = change.base, change.head.imported_whitelist(test)
    harness = change.head.name(imported.harness) if imported and former not in base.python_files else ""
    name = next(filter(base.imported_whitelist, (former, harness)), None)
    return base.whitelist(posixpath.dirname(name), name) if name else None


def _nearest(folder: str, starts: set[str]) -> str:
    while folder not in starts:
        folder = folder.rpartition("/")[0]
    return folder


def _pairs_by_test(change: Change) -> list[WhitelistPair]:
    """Folders without tests count only for a whitelist that governs no test."""
    base, head = change.base, change.head
    gone = {posixpath.basename(name): name for name in sorted(base.python_files - head.python_files)}
    tests = sorted(head.tests & change.scope)
    found: dict[object, WhitelistPair] = {}
    places: set[tuple[str, str, str, str]] = set()
    governing: set[str] = set()
    for index, name in enumerate([*tests, *sorted(change.scope & head.python_files)]):
        former = name if name in base.python_files else gone.get(posixpath.basename(name), name)
        folder, former_folder = posixpath.dirname(name), posixpath.dirname(former)
        test = name if index < len(tests) else ""
        imported = _imported_before(change, test, former) if test else None
        now = head.imported_whitelist(test)
        if (place := (folder, former_folder, now.path if now else "", imported.path if imported else "")) in places:
            continue
        places.add(place)
        after = head.whitelist(folder, test)
        if index < len(tests):
            governing.add(after.path)
        elif after.is_bundled or after.path in governing:
            continue
        before = imported or _predecessor(change, folder, former_folder, after, gone)
        config = change.rules.config(folder)
        if (key := (before.path, after.path, config.whitelist and config.path)) not in found:
            found[key] = _merged_pair(change, folder, before, after, test)
    in_effect = {each.after.path for each in found.values()}
    for each in list(found.values()):
        if not each.before.is_bundled and head.files.is_file(path := each.before.path) and path not in in_effect:
            pair = _merged_pair(change, each.folder, base.whitelist_at(path), head.whitelist_at(path))
            found.setdefault(path, replace(pair, is_displaced=True))
    return list(found.values())


def _predecessor(change: Change, folder: str, former_folder: str, after: Whitelist, gone: dict[str, str]) -> Whitelist:
    base = change.base
    before = base.whitelist(folder)
    is_new_whitelist = not after.is_bundled and not base.files.exists(after.path)
    if before.is_bundled and is_new_whitelist and not base.files.listing(base.path(folder)).files:
        before = base.whitelist(former_folder)  # the tests and their whitelist may have moved together
        if before.is_bundled and (moved := gone.get(posixpath.basename(base.name(after.path)))):
            return base.whitelist_at(base.path(moved))
    return before


def _merged_pair(change: Change, folder: str, before: Whitelist, after: Whitelist, test: str = "") -> WhitelistPair:
    """The entries at the base's tip, and those with the change's edits made to them."""
    owned = next((each.path for each in (before, after) if not each.is_bundled), None)
    tip = _at_tip(change, folder, before, test)
    if tip.lists != before.lists:
        is_edited = not after.is_bundled and (after.path == before.path or not change.head.files.exists(before.path))
        if is_edited:
            edited = {op for op in before.lists | after.lists if before.lists.get(op) != after.lists.get(op)}
            kept = [each for each in after.entries if each.op_type in edited]
            after = replace(after, entries=(*kept, *(each for each in tip.entries if each.op_type not in edited)))
        elif before.is_bundled and after.is_bundled:  # the base has got a whitelist of its own since
            after = replace(after, entries=tip.entries)
        before = replace(before, entries=tip.entries)
    rules = change.rules
    return WhitelistPair(folder, before, after, rules.config_of(folder, owned), rules.approvers(folder, owned), test)


def _at_tip(change: Change, folder: str, before: Whitelist, test: str) -> Whitelist:
    if change.tip.files is change.base.files:
        return before
    tip = change.tip.whitelist(folder, test)
    lacks_the_test = change.head.imported_whitelist(test) and not change.tip.imported_whitelist(test)
    if (tip.is_bundled or lacks_the_test) and not before.is_bundled:  # it may have moved with its tests
        try:
            return change.tip.whitelist_at(change.rules.successor(before.path))
        except LintError:
            return before
    return tip
