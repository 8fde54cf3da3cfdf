"""Tells which further files may check, through its function, an op that some op tests leave unchecked.

Such files are many and slow to evaluate, so they are read only where they may be all that checks a gradient.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable

from no_grad_lint.evidence.coverage import GradientStatus
from no_grad_lint.evidence.kernels import KernelCoverage
from no_grad_lint.evidence.matrix import OpMatrix
from no_grad_lint.paddle.families import Family
from no_grad_lint.project.policy import Policy


class Gaps:
    """Some ops, each with where a check of it is wanted: in a folder, in a family, or for None anywhere."""

    def __init__(self, gaps: Iterable[tuple[str, str | Family | None]]) -> None:
        self._ops: defaultdict[str | Family | None, set[str]] = defaultdict(set)
        for op_type, where in gaps:
            self._ops[where].add(op_type)

    @classmethod
    def of(cls, matrices: Iterable[OpMatrix] = (), kernels: Iterable[KernelCoverage] = ()) -> Gaps:
        gaps: list[tuple[str, str | Family | None]] = []
        for matrix in matrices:
            for name, row in matrix.cells.items():
                for folder in (folder for folder in row if row[folder].status is GradientStatus.UNCHECKED):
                    gaps.append((matrix.op_type, None if name in matrix.unchecked_inputs else folder))
        gaps += ((it.op_type, it.kernel.family) for it in kernels if it.is_unchecked and not it.kernel.is_sparse)
        return cls(gaps)

    def __bool__(self) -> bool:
        return any(self._ops.values())

    def may_be_filled_by(self, path: str, policy: Policy) -> bool:
        op_types = self._ops[os.path.dirname(path)] | self._ops[policy.family_of(path)] | self._ops[None]
        source = policy.files.read_or_empty(path) if op_types else b""
        return (b"grad" in source or b"backward" in source) and policy.op_functions.are_named_in(op_types, source)
