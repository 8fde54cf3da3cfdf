"""Finds the borrowed tests that a change stops running. Their source is in Paddle, so any may check a gradient.

It is also a loss when a disable list gains a name that is no test of the repository. Deleting a test file gets only a
note if the vendor borrows Paddle's test of the same name or op.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.model.wording import listing
from no_grad_lint.paddle import harness
from no_grad_lint.project.disable_lists import is_chip_list, names_test, read_entries
from no_grad_lint.project.schedule import BorrowedTest
from no_grad_lint.review.change import Change
from no_grad_lint.review.coverage.impact import Harm
from no_grad_lint.review.coverage.input_checks import InputCheck
from no_grad_lint.review.coverage.losses import Loss
from no_grad_lint.review.sides import Side
from no_grad_lint.source.files import is_within

_MAX_TESTS_NAMED = 30


def borrowed_replacement(change: Change, old: InputCheck) -> str | None:
    """Return the test that the head borrows for a deleted one: Paddle's of the same name, or of the same op."""
    policy = change.head.policy("")
    vendor = policy.family_of(old.check.file).folder
    if vendor is None or change.head.files.is_file(old.check.file):
        return None
    module = harness.stem(old.check.file)
    is_paddles_op = policy.definitions is not None and policy.definitions.location(old.op_type) is not None
    for name in (f"test_{old.op_type or old.function}_op", module.rpartition("_")[0], module):
        test = policy.schedule.borrowed_as(vendor, name)
        if test and (test.name == name or is_paddles_op):  # A pattern does not tell that Paddle has such a test.
            return name
    return None


def borrowed_test_losses(change: Change) -> Iterator[Loss]:
    """Yield a loss for the tests that each disable list gains, and for those that each CMake file no longer runs."""
    reported: set[str] = set()
    for name, folder in change.changed_disable_lists.items():
        path = change.head.path(name)
        if lines := _newly_listed(change, path, folder):
            reported.update(lines)
            line = min(lines.values())
            cause = f"the disable list {code_span(os.path.basename(path))} gains"
            yield _loss(Remark(Span(path, line, 1, line, 1), cause), list(lines))

    families = (change.head.policy("").family_of(change.head.path(name)) for name in change.changed_schedules)
    for vendor in sorted({family.folder for family in families if family.folder}):
        schedule = change.head.policy("").schedule
        new_files = [path for path in map(change.head.path, change.changed & change.scope) if is_within(path, vendor)]
        copies = [path for path in new_files if b"grad" in change.head.files.read_or_empty(path)]
        replaced = {harness.stem(path).rpartition("_")[0] for path in copies if schedule.of_file(path).builds}
        dropped: defaultdict[Span, list[str]] = defaultdict(list)
        for old in _borrowed_tests(change.base, vendor):
            new = schedule.borrowed_as(vendor, old.name)
            is_kept = new is not None and len(new.scheduling.conditions) <= len(old.scheduling.conditions)
            if old.scheduling.builds and not is_kept and old.name not in reported | replaced:
                dropped[Span(old.span.path)].append(old.name)
        for span, names in dropped.items():
            yield _loss(Remark(span, "the vendor's CI no longer always runs"), names)


def _newly_listed(change: Change, path: str, folder: str) -> dict[str, int]:
    """Return the lines of those new entries of a list that name no test of the repository, nor one that did not run."""
    own_tests = _own_tests(change, folder)
    borrowed = _borrowed_tests(change.base, folder)
    if not own_tests or (is_chip_list(path) and not borrowed):  # There, a name that is no test is merely stale.
        return {}
    lists = (change.head.path(name) for name, other in change.changed_disable_lists.items() if other == folder)
    known = {entry for other in lists for entry in read_entries(other, change.base.files)}
    known.update(test.name for test in borrowed if not test.scheduling.builds)
    entries = read_entries(path, change.head.files)
    new = (entry for entry in entries if entry not in known)
    return {entry: entries[entry] for entry in new if not any(names_test(entry, test) for test in own_tests)}


def _own_tests(change: Change, folder: str) -> set[str]:
    return {harness.stem(name) for name in change.scope if is_within(change.head.path(name), folder)}


def _borrowed_tests(side: Side, folder: str) -> list[BorrowedTest]:
    policy = side.policy("")
    return policy.schedule.borrowed_tests(policy.family_of(os.path.join(folder, "test")).folder or folder)


def _loss(cause: Remark, tests: list[str]) -> Loss:
    return Loss(
        kind="not-run",
        subject=", ".join(tests),
        span=cause.span,
        impact="tests whose source is not in this repository no longer run, and may have checked gradients",
        cause=f"{cause.text} {listing(map(code_span, tests), most=_MAX_TESTS_NAMED)}",
        parts=frozenset((cause.span.path, test) for test in tests),
        harm=Harm.CONDITION,
    )
