"""Positions of nodes, several times cheaper than libcst's `PositionProvider`.

It regenerates the code, as the provider does, but notes only the index of each node's first and last token.
That takes libcst's private `CodegenState`, so a test compares the two.
"""

from __future__ import annotations

from bisect import bisect_right
from itertools import accumulate
from typing import Any

import libcst as cst
from libcst._nodes.internal import CodegenState

from no_grad_lint.source.text import NEWLINE


class _Recorder(CodegenState):
    """Also serves as the context manager that libcst enters for each node, to save making one each time."""

    def __init__(self, tree: cst.Module) -> None:
        super().__init__(tree.default_indent, tree.default_newline)
        self.add_token = self.tokens.append  # type: ignore[method-assign,assignment]
        self.entered: list[tuple[cst.CSTNode, int]] = []
        self.extents: dict[cst.CSTNode, tuple[int, int]] = {}

    def record_syntactic_position(self, node: cst.CSTNode, **_: object) -> Any:
        self.entered.append((node, len(self.tokens)))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        node, start = self.entered.pop()
        self.extents[node] = (start, len(self.tokens))


class Positions:
    def __init__(self, tree: cst.Module) -> None:
        recorder = _Recorder(tree)
        tree._codegen(recorder)
        self._extents = recorder.extents
        self._offsets = [0, *accumulate(map(len, recorder.tokens))]
        self._line_starts = [0, *(match.end() for match in NEWLINE.finditer("".join(recorder.tokens)))]

    def of(self, node: cst.CSTNode) -> tuple[int, int, int, int]:
        """Line, column, end line and end column of an expression or a small statement."""
        first, last = self._extents[node]
        return (*self._locate(first), *self._locate(last))

    def _locate(self, token: int) -> tuple[int, int]:
        offset = self._offsets[min(token, len(self._offsets) - 1)]
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1
