"""Pairs each whitelist in effect after a change with the one in effect before it.

The pairs go by the folders that the whitelists govern, not by their paths, so that a moved or shadowed one counts.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace

from no_grad_lint.model.errors import LintError
from no_grad_lint.project.config import Config
from no_grad_lint.project.git import LINK, SUBMODULE
from no_grad_lint.project.owners import Approvers
from no_grad_lint.project.whitelists import WHITELIST_FILE, Whitelist
from no_grad_lint.review.change import PYPROJECT, Change
from no_grad_lint.survey.harness_imports import defines_a_whitelist


@dataclass(frozen=True)
class WhitelistPair:
    """The whitelists that govern a folder without the change and with it.

    `before` has the entries at the tip of the base, and `after` those that there will be once the change is merged.
    """

    folder: str
    before: Whitelist
    after: Whitelist
    config: Config  # the base's
    approvers: Approvers  # the old whitelist's, so that a change cannot put the new one where its author is the owner
    test: str = ""  # a test whose harness imports the whitelist, for when the folder alone does not identify it
    is_displaced: bool = False  # the change puts another whitelist in effect, but a harness may still import this one


def merge_whitelists(change: Change) -> list[WhitelistPair]:
    """Return the whitelists before and after the change, in pairs, for the files under review.

    Each is merged with the edits made at the tip of the base since the change branched off. As a side effect they are
    stored in `merged_whitelists` of the base and of the head, so call this before judging either side.
    """
    pairs = _unchanged_pairs(change) or _pairs_by_test(change)
    for pair in reversed(pairs):  # so that the first pair of a path wins
        change.base.merged_whitelists[pair.before.path] = pair.before
        change.head.merged_whitelists[pair.after.path] = pair.after
    return pairs


def _unchanged_pairs(change: Change) -> list[WhitelistPair]:
    """Return the pairs of a change that leaves every whitelist alone, or an empty list if any may differ.

    This spares most changes the search for all the tests.
    """
    base, head = change.base, change.head
    for name in change.changed:
        if any(defines_a_whitelist(side.read(name) or b"") for side in (base, head)):
            return []

    roots = _whitelist_roots(change)
    changed_roots = _nearest_roots(change.changed & change.scope, roots)
    pairs = {}
    for folder in sorted(_nearest_roots(change.scope, roots)):
        before = base.whitelist(folder)
        after = head.whitelist(folder)
        if not _is_same_whitelist(before, after):
            return []
        if after.path not in pairs and (folder in changed_roots or not after.is_bundled):
            pairs[after.path] = _merged_pair(change, folder, before, after)

    for test in sorted(change.affected & head.python_files):
        if not (head.imported_whitelist(test) or base.imported_whitelist(test)):
            continue
        folder = posixpath.dirname(test)
        before = _imported_on_base(change, test, old_name=test) or base.whitelist(folder)
        after = head.whitelist(folder, test)
        if not _is_same_whitelist(before, after):
            return []
        if after.path not in pairs:
            pairs[after.path] = _merged_pair(change, folder, before, after, test)
    return list(pairs.values())


def _is_same_whitelist(before: Whitelist, after: Whitelist) -> bool:
    return before.path == after.path and before.lists == after.lists


def _whitelist_roots(change: Change) -> set[str]:
    """Return the folders, on either side, that may have a different whitelist from their parent folder."""
    roots = {""}
    for side in (change.base, change.head):
        for name, entry in side.files.entries.items():
            if name.endswith((PYPROJECT, WHITELIST_FILE)) or entry.mode in (LINK, SUBMODULE):
                folder = posixpath.dirname(name)
                while folder:
                    roots.add(folder)
                    folder = posixpath.dirname(folder)
    return roots


def _nearest_roots(names: set[str], roots: set[str]) -> set[str]:
    """Return, for each of these files, the nearest of the roots above it."""
    nearest = set()
    for folder in {name.rpartition("/")[0] for name in names}:
        while folder not in roots:
            folder = posixpath.dirname(folder)
        nearest.add(folder)
    return nearest


def _pairs_by_test(change: Change) -> list[WhitelistPair]:
    """Return the pairs that govern each test in scope, following tests and whitelists that have moved.

    A whitelist that governs no test gets a pair too, from any Python file in its folders.
    """
    base, head = change.base, change.head
    deleted_by_basename = {posixpath.basename(name): name for name in sorted(base.python_files - head.python_files)}
    pairs: dict[tuple[str, str, str | None], WhitelistPair] = {}
    seen: set[tuple[str, str, str, str]] = set()
    whitelists_with_tests: set[str] = set()
    for name, is_test in _tests_then_all_files(change):
        test = name if is_test else ""
        old_name = name
        if name not in base.python_files:
            old_name = deleted_by_basename.get(posixpath.basename(name), name)
        folder = posixpath.dirname(name)
        old_folder = posixpath.dirname(old_name)
        old_import = _imported_on_base(change, test, old_name) if is_test else None
        new_import = head.imported_whitelist(test)

        # Files that agree in all of these have the same pair.
        old_import_path = old_import.path if old_import else ""
        new_import_path = new_import.path if new_import else ""
        situation = (folder, old_folder, new_import_path, old_import_path)
        if situation in seen:
            continue
        seen.add(situation)

        after = head.whitelist(folder, test)
        if is_test:
            whitelists_with_tests.add(after.path)
        elif after.is_bundled or after.path in whitelists_with_tests:
            continue
        before = old_import or _replaced_whitelist(change, folder, old_folder, after, deleted_by_basename)
        config = change.governance.config(folder)
        naming_config = config.path if config.whitelist else None
        key = (before.path, after.path, naming_config)
        if key not in pairs:
            pairs[key] = _merged_pair(change, folder, before, after, test)
    in_effect = list(pairs.values())
    return in_effect + _displaced_pairs(change, in_effect)


def _tests_then_all_files(change: Change) -> Iterator[tuple[str, bool]]:
    """Yield the head's tests in scope, each with True, and then all its Python files in scope, each with False."""
    for name in sorted(change.head.tests & change.scope):
        yield name, True
    for name in sorted(change.scope & change.head.python_files):
        yield name, False


def _displaced_pairs(change: Change, in_effect: list[WhitelistPair]) -> list[WhitelistPair]:
    """Return a pair for each whitelist that the change takes out of effect but leaves in the tree."""
    paths_in_effect = {pair.after.path for pair in in_effect}
    displaced: dict[str, WhitelistPair] = {}
    for pair in in_effect:
        path = pair.before.path
        if not pair.before.is_bundled and change.head.files.is_file(path) and path not in paths_in_effect:
            merged = _merged_pair(change, pair.folder, change.base.whitelist_at(path), change.head.whitelist_at(path))
            displaced.setdefault(path, replace(merged, is_displaced=True))
    return list(displaced.values())


def _imported_on_base(change: Change, test: str, old_name: str) -> Whitelist | None:
    """Return the whitelist that a test's harness imported on the base, if any.

    For a new test, that is the whitelist which its present harness imported there.
    """
    base = change.base
    importer = old_name
    imported = change.head.imported_whitelist(test)
    if imported and old_name not in base.python_files:
        importer = change.head.name(imported.harness)
    if not base.imported_whitelist(importer):
        return None
    return base.whitelist(posixpath.dirname(importer), importer)


def _replaced_whitelist(
    change: Change, folder: str, old_folder: str, after: Whitelist, deleted_by_basename: dict[str, str]
) -> Whitelist:
    """Return the whitelist of the base whose place `after` takes in a folder."""
    base = change.base
    before = base.whitelist(folder)
    is_new_whitelist = not after.is_bundled and not base.files.exists(after.path)
    if before.is_bundled and is_new_whitelist and not base.files.listing(base.path(folder)).files:
        # The folder is new too, so the tests and their whitelist may have moved together.
        before = base.whitelist(old_folder)
        deleted_namesake = deleted_by_basename.get(posixpath.basename(base.name(after.path)))
        if before.is_bundled and deleted_namesake:
            return base.whitelist_at(base.path(deleted_namesake))
    return before


def _merged_pair(change: Change, folder: str, before: Whitelist, after: Whitelist, test: str = "") -> WhitelistPair:
    """Return the pair for two whitelists, after merging into both the edits made at the tip of the base."""
    tip = _whitelist_at_tip(change, folder, before, test)
    if tip.lists != before.lists:
        if not after.is_bundled and (after.path == before.path or not change.head.files.exists(before.path)):
            after = _rebase(before, after, tip)
        elif before.is_bundled and after.is_bundled:  # the base has got a whitelist of its own since the merge base
            after = replace(after, entries=tip.entries)
        before = replace(before, entries=tip.entries)

    if not before.is_bundled:
        path = before.path
    elif not after.is_bundled:
        path = after.path
    else:
        path = None
    config = change.governance.whitelist_config(folder, path)
    approvers = change.governance.approvers(folder, path)
    return WhitelistPair(folder, before, after, config, approvers, test)


def _rebase(before: Whitelist, after: Whitelist, tip: Whitelist) -> Whitelist:
    """Return `after` with the tip's entries for all the ops that the change does not edit."""
    op_types = before.lists.keys() | after.lists.keys()
    edited = {op_type for op_type in op_types if before.lists.get(op_type) != after.lists.get(op_type)}
    from_change = [entry for entry in after.entries if entry.op_type in edited]
    from_tip = [entry for entry in tip.entries if entry.op_type not in edited]
    return replace(after, entries=(*from_change, *from_tip))


def _whitelist_at_tip(change: Change, folder: str, before: Whitelist, test: str) -> Whitelist:
    """Return what a whitelist of the merge base has become at the tip of the base."""
    if change.tip.files is change.base.files:
        return before
    tip = change.tip.whitelist(folder, test)
    tip_lacks_import = bool(change.head.imported_whitelist(test)) and not change.tip.imported_whitelist(test)
    if (tip.is_bundled or tip_lacks_import) and not before.is_bundled:  # it may have moved with its tests
        try:
            return change.tip.whitelist_at(change.governance.path_at_tip(before.path))
        except LintError:
            return before
    return tip
