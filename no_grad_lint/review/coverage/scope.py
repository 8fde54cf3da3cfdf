"""Chooses the files whose checks a change may weaken."""

from __future__ import annotations

import posixpath

from no_grad_lint.project.other_whitelists import THRESHOLDS_FILE
from no_grad_lint.project.schedule import CMAKE_FILE
from no_grad_lint.review.change import Change


def files_to_compare(change: Change) -> tuple[set[str], set[str]]:
    """Return the files whose checks may differ between the two sides, and those that are edited or rescheduled.

    The first are `change.affected`, the files that CI runs differently, and the tests of ops whose tolerance is
    loosened.
    """
    rescheduled = _rescheduled_files(change)
    run_by_import = _files_run_by_import(change, rescheduled | change.changed)
    affected = change.affected
    indirectly_affected = rescheduled | run_by_import | _tests_of_loosened_ops(change)
    return affected | (indirectly_affected & change.scope), (change.changed | rescheduled) & change.scope


def _rescheduled_files(change: Change) -> set[str]:
    """Return the files that a changed `CMakeLists.txt` or disable list runs in other builds than before."""
    # A list, a script or an included file may serve any `CMakeLists.txt`.
    tops = (posixpath.dirname(name) if name.endswith(CMAKE_FILE) else "" for name in change.changed_schedules)
    folders = tuple(posixpath.join(top, "") for top in tops)
    folders += tuple(posixpath.join(change.head.name(folder), "") for folder in change.changed_disable_lists.values())
    old_schedule = change.base.policy("").schedule
    new_schedule = change.head.policy("").schedule
    rescheduled = set()
    for name in change.head.python_files:
        if name.startswith(folders):
            path = change.head.path(name)
            if old_schedule.of_file(path).reach != new_schedule.of_file(path).reach:
                rescheduled.add(name)
    return rescheduled


def _files_run_by_import(change: Change, importers: set[str]) -> set[str]:
    """Return the files whose classes run, in some builds, only because one of these files imports them."""
    imported: set[str] = set()
    for side in (change.base, change.head):
        schedule = side.policy("").schedule
        for name in side.python_files.intersection(importers):
            imported.update(map(side.name, schedule.run_through_import(side.path(name))))
    return imported


def _tests_of_loosened_ops(change: Change) -> set[str]:
    """Return the tests of the ops that are new on the threshold whitelist, which loosens a float64 tolerance."""
    op_types: set[str] = set()
    for name in change.changed:
        if posixpath.basename(name) == THRESHOLDS_FILE:
            folder = posixpath.dirname(name)
            old_ops = change.base.policy(folder).loose_in_float64 or frozenset()
            new_ops = change.head.policy(folder).loose_in_float64 or frozenset()
            op_types |= new_ops - old_ops
    return change.head.tests_mentioning(op_types)
