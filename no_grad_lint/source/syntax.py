"""Parsed source: a module's outline at once, each function's body when it is first needed."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, cast

import libcst as cst

from no_grad_lint.model.facts import Span
from no_grad_lint.source.nodes import walk
from no_grad_lint.source.positions import Positions
from no_grad_lint.source.split import Fragment, split, whole
from no_grad_lint.source.text import COMMENT_OR_STRING, MAX_PARSED_BYTES, Unreadable, decode, too_large

MAX_NESTING = 200  # CPython's own limit on brackets
_KEPT_CHARACTERS = 600_000  # of parsed text, which is some 50 MB of trees

_NOT_BRACKETS = bytes(set(range(256)) - set(b"()[]{}"))
_BRACKET_STEP = dict.fromkeys(b"([{", 1) | dict.fromkeys(b")]}", -1)


class _Tree:
    """A parsed text. Tests repeat whole methods, so pieces with the same text share one."""

    def __init__(self, text: str) -> None:
        self.module = cst.parse_module(text)
        self.kinds: dict[cst.CSTNode, frozenset[type]] = {}

    @cached_property
    def positions(self) -> Positions:
        return Positions(self.module)


_trees: dict[str, _Tree] = {}
_parsed_pieces: list[Piece] = []


class Piece:
    """A part of a file that is parsed by itself: the module's outline, or one function's body."""

    def __init__(self, path: str, fragment: Fragment, bodies: Mapping[str, Piece] | None = None) -> None:
        self.path = path
        self.text, self._lines = fragment
        self._bodies = bodies or {}
        self._homes: dict[cst.CSTNode, Piece] = {}
        self.constants: dict[cst.CSTNode, Any] = {}  # for whoever evaluates its literals
        self._spans: dict[cst.CSTNode, Span] = {}

    @cached_property
    def _tree(self) -> _Tree:
        if self.text not in _trees:
            try:
                _trees[self.text] = _Tree(self.text)
            except cst.ParserSyntaxError as error:
                raise self._syntax_error(error) from None
            except (RecursionError, MemoryError):
                raise Unreadable(self.path, "it is nested too deeply for the parser") from None
            except BaseException as error:  # a panic of the native parser is no Exception
                cause = str(error).partition("\n")[0]
                raise Unreadable(self.path, f"it kills the parser, as extreme nesting does ({cause})") from None
        _parsed_pieces.append(self)
        return _trees[self.text]

    @property
    def root(self) -> cst.Module:
        return self._tree.module

    @property
    def statements(self) -> Sequence[cst.BaseStatement]:
        return self._tree.module.body

    def home_of(self, function: cst.FunctionDef | cst.Lambda) -> Piece:
        """The piece that holds a function's body. Asking does not parse it."""
        if self._bodies and function not in self._homes:
            match function.body:
                case cst.IndentedBlock(body=[cst.SimpleStatementLine(body=[cst.Expr(cst.Name(stub))])]):
                    self._homes[function] = self._bodies.get(stub, self)
        return self._homes.get(function, self)

    def body_of(self, function: cst.FunctionDef) -> tuple[Piece, cst.BaseSuite]:
        home = self.home_of(function)
        return home, (function if home is self else cast(cst.If, home.statements[0])).body

    def kinds_in(self, node: cst.CSTNode) -> frozenset[type]:
        """The types of the nodes below `node`, leaving out the insides of nested functions."""
        kinds = self._tree.kinds
        if node not in kinds:
            kinds[node] = frozenset(map(type, walk(node, skip=(cst.FunctionDef, cst.Lambda))))
        return kinds[node]

    def span(self, node: cst.CSTNode) -> Span:
        if node not in self._spans:
            found = self._sole("", node.value) if type(node) is cst.SimpleString and "\n" not in node.value else None
            self._spans[node] = found or self._generated_span(node)
        return self._spans[node]

    def name_span(self, definition: cst.ClassDef | cst.FunctionDef) -> Span:
        keyword = "class " if type(definition) is cst.ClassDef else "def "
        return self._sole(keyword, definition.name.value, "(") or self.span(definition.name)

    def start_of(self, function: cst.FunctionDef) -> Span:
        """A place that tells a function from all others, and is cheaper to find than its name."""
        home = self.home_of(function)
        return self.name_span(function) if home is self else Span(self.path, home._file_line(2))

    def _sole(self, before: str, token: str, after: str = "") -> Span | None:
        """Where a token stands, if its text occurs just once. That saves working out every position."""
        offset = self.text.find(needle := before + token + after)
        if offset < 0 or self.text.find(needle, offset + 1) >= 0 or "\r" in self.text:
            return None
        line = self._file_line(self.text.count("\n", 0, offset) + 1)
        column = offset + len(before) - self.text.rfind("\n", 0, offset)
        return Span(self.path, line, column, line, column + len(token))

    def _generated_span(self, node: cst.CSTNode) -> Span:
        line, column, end_line, end_column = self._tree.positions.of(node)
        return Span(self.path, self._file_line(line), column, self._file_line(end_line), end_column)

    def _file_line(self, line: int) -> int:
        return self._lines[max(min(line, len(self._lines)), 1) - 1]

    def _syntax_error(self, error: cst.ParserSyntaxError) -> Unreadable:
        """Prefer CPython's wording and position: libcst lists every token that it would have accepted."""
        try:
            ast.parse(self.text)
        except SyntaxError as native:
            line, column = self._file_line(native.lineno or 1), max(native.offset or 1, 1)
            return Unreadable(self.path, f"syntax error: {native.msg}", line, column)
        except (ValueError, RecursionError, MemoryError):
            pass
        reason = f"libcst rejects its syntax: {error.message.splitlines()[0][:100]}"
        return Unreadable(self.path, reason, self._file_line(error.raw_line), error.raw_column + 1)


class Site(NamedTuple):
    """A node in its file. Its position is worked out only if someone asks."""

    piece: Piece
    node: cst.CSTNode

    @property
    def span(self) -> Span:
        return self.piece.span(self.node)

    @property
    def name_span(self) -> Span:
        """Where the name of the called, defined or accessed thing stands."""
        node = self.node.func if type(self.node) is cst.Call else self.node
        if type(node) is cst.Attribute:
            node = node.attr
        elif type(node) is cst.ClassDef or type(node) is cst.FunctionDef:
            return self.piece.name_span(node)
        return self.piece.span(node)


@lru_cache(maxsize=64)
def parse(path: str, data: bytes) -> Piece:
    """A module's outline. Raises `Unreadable`, as the first use of any piece may."""
    if len(data) > MAX_PARSED_BYTES:
        raise Unreadable(path, too_large(len(data)))
    text = decode(path, data)
    brackets = re.sub(COMMENT_OR_STRING, b"", text.encode(errors="replace")).translate(None, _NOT_BRACKETS)
    if max(accumulate(map(_BRACKET_STEP.__getitem__, brackets)), default=0) > MAX_NESTING:
        raise Unreadable(path, f"its brackets are nested past the limit of {MAX_NESTING} levels")
    outline, bodies = split(text)
    return Piece(path, outline, {stub: Piece(path, body) for stub, body in bodies.items()})


def require_valid_syntax(path: str, data: bytes) -> None:
    """Raise `Unreadable` for an error anywhere, also in the bodies that will never be parsed.

    CPython's parser is ten times as fast as libcst's, so libcst sees only what that rejects, such as newer syntax.
    """
    text = decode(path, data)
    try:
        symtable.symtable(text, "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        _ = Piece(path, whole(text)).statements


def forget_trees_if_many() -> None:
    if sum(map(len, _trees)) >= _KEPT_CHARACTERS:
        forget_trees()


def forget_trees() -> None:
    """Free every tree, between two files. Unhooking them first spares the garbage collector a walk through them."""
    for piece in _parsed_pieces:
        vars(piece).clear()
    _parsed_pieces.clear()
    _trees.clear()
    parse.cache_clear()
