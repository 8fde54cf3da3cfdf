"""Defines what `review` hands to `probe --since`."""

from __future__ import annotations

from typing import NamedTuple

from no_grad_lint.model.spans import Remark


class ChangedOps(NamedTuple):
    """The ops whose kernels, definitions or tests have changed since a revision."""

    revision: str
    op_types: set[str]  # those whose gradient an op test in the paths checks
    tests: list[str]  # the paths of those tests
    untested: set[str]  # the others that have a gradient
    other_devices: set[tuple[str, str]]  # each op with a changed kernel that this probe cannot reach, and its device
    problems: list[Remark]  # the changed tests that cannot be analyzed
    composite: set[tuple[str, str]]  # each op with a changed composite rule, and that rule's mode
