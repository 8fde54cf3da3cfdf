"""Parsing and positions. This is the one module that uses libcst's private API, so check it on an upgrade."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import libcst as cst
from libcst._nodes.internal import CodegenState

from no_grad_lint.analysis.lowered.form import Anchor
from no_grad_lint.source.text import Unreadable, split_lines

MAX_ADJACENT_STRINGS = 3000  # libcst's own


def parse(path: str, text: str) -> cst.Module:
    """Raises `Unreadable`."""
    try:
        return cst.parse_module(text)
    except cst.ParserSyntaxError as error:
        raise _syntax_error(path, text, error) from None
    except (RecursionError, MemoryError):
        raise Unreadable(path, "it is nested too deeply for the parser") from None
    except BaseException as error:  # a panic of the native parser is no Exception
        cause = str(error).partition("\n")[0]
        raise Unreadable(path, f"it kills the parser, as extreme nesting does ({cause})") from None


def _syntax_error(path: str, text: str, error: cst.ParserSyntaxError) -> Unreadable:
    """Prefer CPython's wording and position: libcst lists every token that it would have accepted."""
    try:
        ast.parse(text)
    except SyntaxError as native:
        return Unreadable(path, f"syntax error: {native.msg}", native.lineno or 1, max(native.offset or 1, 1))
    except (ValueError, RecursionError, MemoryError):
        pass
    reason = f"libcst rejects its syntax: {error.message.splitlines()[0][:100]}"
    if "concatenated string" in error.message:
        reason = f"it has adjacent string literals past libcst's limit of {MAX_ADJACENT_STRINGS:,}"
    return Unreadable(path, reason, error.raw_line, error.raw_column + 1)


class _Recorder(CodegenState):
    """Regenerates code as `PositionProvider` does, but notes only each node's first and last token.

    It also serves as the context manager that libcst enters for each node, to save making one each time.
    """

    def __init__(self, default_indent: str, default_newline: str) -> None:
        super().__init__(default_indent, default_newline)
        self.add_token = self.tokens.append  # type: ignore[method-assign,assignment]
        self.entered: list[tuple[cst.CSTNode, int]] = []
        self.extents: dict[int, tuple[int, int]] = {}

    def record_syntactic_position(self, node: cst.CSTNode, **_: object) -> Any:
        self.entered.append((node, len(self.tokens)))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        node, start = self.entered.pop()
        self.extents[id(node)] = (start, len(self.tokens))


class Tree:
    """The parse of a statement's skeleton, or of a whole module."""

    def __init__(self, root: cst.BaseStatement | cst.Module, module: cst.Module, indent: str = "") -> None:
        self._root, self._indent, self._defaults = root, indent, (module.default_indent, module.default_newline)
        self.statements: Sequence[cst.BaseStatement] = root.body if isinstance(root, cst.Module) else (root,)

    @cached_property
    def generated(self) -> tuple[list[str], dict[int, tuple[int, int]]]:
        """Its tokens, and the range of them that each node has."""
        recorder = _Recorder(*self._defaults)
        recorder.increase_indent(self._indent)
        self._root._codegen(recorder)
        return recorder.tokens, recorder.extents


class Parsed(NamedTuple):
    """A text, as a tree and the words that its placeholders stand for."""

    text: str
    tree: Tree
    words: dict[str, str]

    def extent(self, at: Anchor, is_name: bool) -> tuple[int, int, int, int]:
        if is_name:
            at = at.func if type(at) is cst.Call else at
            at = at.attr if type(at) is cst.Attribute else at
        tokens, extents = self.tree.generated
        first, last = extents.get(id(at), (0, 0))
        spelled = [*map(self.words.get, tokens[:last], tokens)]
        return (*_end_of("".join(spelled[:first])), *_end_of("".join(spelled)))


def _end_of(text: str) -> tuple[int, int]:
    lines = split_lines(text)
    return len(lines), len(lines[-1]) + 1
