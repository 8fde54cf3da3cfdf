"""Parses text with libcst, and finds the positions of nodes.

This is the one module that uses libcst's private API, because its `PositionProvider` takes several times as long as
parsing does. A test compares the two, so run it before upgrading libcst.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import libcst as cst
from libcst._nodes.internal import CodegenState

from no_grad_lint.analysis.lowered.form import Anchor
from no_grad_lint.source.text import Unreadable, split_lines

MAX_ADJACENT_STRINGS = 3000  # libcst's own limit


class ParserCrash(Unreadable):
    """libcst's native parser has panicked."""


def parse(path: str, text: str) -> cst.Module:
    """Return the syntax tree of some text from a file, or raise `Unreadable`."""
    try:
        return cst.parse_module(text)
    except cst.ParserSyntaxError as error:
        raise _syntax_error(path, text, error) from None
    except cst.CSTValidationError as error:
        raise Unreadable(path, f"libcst rejects its syntax: {error}") from None
    except (RecursionError, MemoryError):
        raise Unreadable(path, "it is nested too deeply for the parser") from None
    except BaseException as error:  # a panic of the native parser is no Exception
        cause = str(error).partition("\n")[0]
        raise ParserCrash(path, f"it kills the parser, as extreme nesting does ({cause})") from None


def _syntax_error(path: str, text: str, error: cst.ParserSyntaxError) -> Unreadable:
    """Describe a syntax error, in CPython's words if it has any. libcst lists every token that it would accept."""
    try:
        ast.parse(text)
    except SyntaxError as native:
        return Unreadable(path, f"syntax error: {native.msg}", native.lineno or 1, max(native.offset or 1, 1))
    except (ValueError, RecursionError, MemoryError):
        pass
    if "concatenated string" in error.message:
        reason = f"it has adjacent string literals past libcst's limit of {MAX_ADJACENT_STRINGS:,}"
    else:
        reason = f"libcst rejects its syntax: {error.message.splitlines()[0][:100]}"
    return Unreadable(path, reason, error.raw_line, error.raw_column + 1)


class _TokenRecorder(CodegenState):
    """Regenerates code as `PositionProvider` does, but notes only the range of tokens that each node has.

    It is also the context manager that libcst enters for each node, which saves making one each time.
    """

    def __init__(self, default_indent: str, default_newline: str) -> None:
        super().__init__(default_indent, default_newline)
        self.ranges: dict[int, tuple[int, int]] = {}  # by the id of a node
        self._open_nodes: list[tuple[cst.CSTNode, int]] = []

    def record_syntactic_position(self, node: cst.CSTNode, **_: object) -> Any:
        self._open_nodes.append((node, len(self.tokens)))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        node, start = self._open_nodes.pop()
        self.ranges[id(node)] = (start, len(self.tokens))


class Tree:
    """The syntax tree of a statement's skeleton, or of a whole module."""

    def __init__(self, root: cst.BaseStatement | cst.Module, module: cst.Module, indent: str = "") -> None:
        self.statements: Sequence[cst.BaseStatement] = root.body if isinstance(root, cst.Module) else (root,)
        self._root = root
        self._indent = indent
        self._default_indent = module.default_indent
        self._default_newline = module.default_newline

    @cached_property
    def tokens_and_ranges(self) -> tuple[list[str], dict[int, tuple[int, int]]]:
        """Return the tokens that spell the tree, and by the id of each node the range of them that it has."""
        recorder = _TokenRecorder(self._default_indent, self._default_newline)
        recorder.increase_indent(self._indent)
        self._root._codegen(recorder)
        return recorder.tokens, recorder.ranges


class Parsed(NamedTuple):
    """A text, as the tree of its skeleton and the words that the placeholders there stand for."""

    text: str
    tree: Tree
    words: dict[str, str]

    def extent(self, at: Anchor, is_name: bool) -> tuple[int, int, int, int]:
        """Return the line, column, end line and end column of a node, or of just its name, within the text."""
        if is_name and type(at) is cst.Call:
            at = at.func
        if is_name and type(at) is cst.Attribute:
            at = at.attr
        tokens, ranges = self.tree.tokens_and_ranges
        start, end = ranges.get(id(at), (0, 0))
        spelled = [self.words.get(token, token) for token in tokens[:end]]
        return (*_position_after("".join(spelled[:start])), *_position_after("".join(spelled)))


def _position_after(text: str) -> tuple[int, int]:
    lines = split_lines(text)
    return len(lines), len(lines[-1]) + 1
