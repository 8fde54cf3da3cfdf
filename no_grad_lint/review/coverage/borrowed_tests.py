"""Finds the tests that a change puts on a disable list, and whose source is not in the repository.

A vendor may run Paddle's own tests from its submodule, by naming them in a file beside its disable list.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Span
from no_grad_lint.project.disable_lists import read_entries
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.impact import Harm
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.source.files import is_within


def borrowed_test_losses(change: Change) -> Iterator[Loss]:
    """Yield a loss for each such test that ran before. What it checks is unknown, so it may check a gradient."""
    for name, folder in change.changed_disable_lists.items():
        path = change.head.path(name)
        old_entries = read_entries(path, change.base.files)
        own_tests = {os.path.basename(test) for test in map(change.head.path, change.scope) if is_within(test, folder)}
        if not own_tests:
            continue
        running = _names_beside(path, change) - old_entries.keys()
        for test, line in read_entries(path, change.head.files).items():
            if test in running and f"{test}.py" not in own_tests:
                yield Loss(
                    kind="not-run",
                    subject=test,
                    span=Span(path, line, 1, line, 1),
                    impact="any gradient check in it is lost, and its source is not in this repository",
                    cause=f"{code_span(test)} is on the disable list {code_span(os.path.basename(path))}",
                    parts=frozenset([(path, test)]),
                    harm=Harm.CONDITION,
                )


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
