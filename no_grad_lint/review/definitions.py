"""Finds the ops whose YAML definitions a change edits."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.review.change import Change


class RedefinedOp(NamedTuple):
    """An op that is defined otherwise on the head, with the definitions of both sides."""

    op_type: str
    before: OpDefinitions
    after: OpDefinitions
    is_renamed: bool  # it is new, and an op with the same arguments is gone


def redefined_ops(change: Change) -> Iterator[RedefinedOp]:
    """Yield the ops whose entries are new or edited. A change that brings the first definitions redefines nothing."""
    folders = {posixpath.dirname(name) for name in change.changed if name.endswith(".yaml")}
    sides = ((change.base.policy(folder), change.head.policy(folder)) for folder in sorted(folders))
    for before, after in dict.fromkeys((old.definitions, new.definitions) for old, new in sides):
        if before and after:
            gone = [op_type for op_type in before.ops_defined_otherwise(after) if not after.location(op_type)]
            signatures = {before.tensor_arguments(op_type) for op_type in gone}
            for op_type in sorted(after.ops_defined_otherwise(before)):
                is_renamed = not before.location(op_type) and after.tensor_arguments(op_type) in signatures
                yield RedefinedOp(op_type, before, after, is_renamed)
