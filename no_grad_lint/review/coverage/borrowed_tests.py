"""Finds the tests that a change puts on a disable list, and whose source is not in the repository.

A vendor may run Paddle's own tests from its submodule, by naming them in a file beside its disable list.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Span
from no_grad_lint.model.wording import listing
from no_grad_lint.paddle import harness
from no_grad_lint.project.cmake_syntax import scan_commands
from no_grad_lint.project.decoding import read_utf8
from no_grad_lint.project.disable_lists import read_entries
from no_grad_lint.project.schedule import CMAKE_FILE
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.impact import Harm
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.source.files import is_within

_MAX_TESTS_NAMED = 30


def borrowed_test_losses(change: Change) -> Iterator[Loss]:
    """Yield a loss for each disable list that gains borrowed tests, any of which may check a gradient."""
    for name, folder in change.changed_disable_lists.items():
        path = change.head.path(name)
        own_tests = {harness.stem(test) for test in map(change.head.path, change.scope) if is_within(test, folder)}
        if not own_tests:
            continue
        disabled_before = read_entries(path, change.base.files).keys() | _removed_by_cmake(path, change)
        borrowed = _names_beside(path, change) - disabled_before - own_tests
        lines = {test: line for test, line in read_entries(path, change.head.files).items() if test in borrowed}
        if lines:
            yield _loss(path, lines)


def _loss(disable_list: str, lines: dict[str, int]) -> Loss:
    """Return the loss for some tests, which are given with their lines in the list."""
    first_line = min(lines.values())
    tests = listing(map(code_span, lines), most=_MAX_TESTS_NAMED)
    return Loss(
        kind="not-run",
        subject=", ".join(lines),
        span=Span(disable_list, first_line, 1, first_line, 1),
        impact="tests whose source is not in this repository no longer run, and may have checked gradients",
        cause=f"the disable list {code_span(os.path.basename(disable_list))} gains {tests}",
        parts=frozenset((disable_list, test) for test in lines),
        harm=Harm.CONDITION,
    )


def _removed_by_cmake(disable_list: str, change: Change) -> set[str]:
    """Return the tests that the base's `CMakeLists.txt` beside a list removes by name, under any condition or none.

    Moving one to the list is taken to lose nothing. `Schedule` cannot tell, since it knows only a folder's own files.
    """
    text = read_utf8(os.path.join(os.path.dirname(disable_list), CMAKE_FILE), change.base.files)
    removed: set[str] = set()
    for command in scan_commands(text):
        if command.name == "list" and command.arguments[:1] == ["REMOVE_ITEM"]:
            removed.update(map(harness.stem, command.arguments[2:]))
    return removed


def _names_beside(disable_list: str, change: Change) -> set[str]:
    """Return the lines of the other text files in a list's folder, as they were on the base."""
    files = change.base.files
    folder = os.path.dirname(disable_list)
    names: set[str] = set()
    for name in files.listing(folder).files:
        path = os.path.join(folder, name)
        if name.endswith(".txt") and path != disable_list:
            names.update(map(os.fsdecode, files.read_or_empty(path).split()))
    return names
