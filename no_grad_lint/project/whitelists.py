"""Reads a whitelist: a Python module of literal lists, which is never executed."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.paddle.harness import LIST_SPELLINGS, PERMANENT_LIST, TEMPORARY_LIST, WHITELIST_MODULE
from no_grad_lint.source.files import FileSystem, digest, relative
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.text import MAX_PARSED_BYTES, NEWLINE, Unreadable, decode, split_lines, too_large

FILE_NAME = f"{WHITELIST_MODULE}.py"
FOLDERS = (
    "white_list",
    "whitelist",
    "test/white_list",
    "python/tests/white_list",
    "python/paddle/fluid/tests/unittests/white_list",
)
_FIRST_FOLDERS = {name.partition("/")[0] for name in FOLDERS}
_COMMENT_OR_LITERAL = re.compile(f"[rRuU]?(?:{COMMENT_OR_STRING.decode()})")


class Literal(NamedTuple):
    value: str
    start: int  # in the decoded text


class Entry(NamedTuple):
    op_type: str
    list_name: str  # always Paddle's spelling
    line: int
    literals: tuple[Literal, ...] = ()  # several where a comma is missing

    @property
    def parts(self) -> list[str]:
        """The ops that a missing comma joins into this entry; none if it is sound."""
        parts = [each.value for each in self.literals if each.value]
        return parts if len(parts) > 1 else []


@dataclass(frozen=True)
class Whitelist:
    path: str
    entries: tuple[Entry, ...]
    declared_version: str | None = None
    permanent_spelling: str = PERMANENT_LIST
    is_bundled: bool = False

    @cached_property
    def lists(self) -> dict[str, str]:
        """Each op's list. An op on both counts as permanent."""
        ordered = sorted(self.entries, key=lambda entry: entry.list_name == PERMANENT_LIST)
        return {entry.op_type: entry.list_name for entry in ordered}

    @cached_property
    def joined_entries(self) -> dict[str, Entry]:
        """Each op that was meant to be listed, with the entry that a missing comma made of it."""
        return {part: entry for entry in self.entries for part in entry.parts}

    @property
    def version(self) -> str:
        """Its `VERSION`, and a digest that changes with the entries but not with their order."""
        entries = digest(repr(sorted({entry[:2] for entry in self.entries})).encode())[:8]
        return f"{self.declared_version}+{entries}" if self.declared_version else entries

    @property
    def is_placeholder(self) -> bool:
        """Whether it stands for no whitelist at all."""
        return self.is_bundled and not self.entries

    @property
    def shown_path(self) -> str:
        return f"<bundled>/whitelist/{FILE_NAME}" if self.is_bundled else relative(self.path)

    def spelling(self, list_name: str) -> str:
        return self.permanent_spelling if list_name == PERMANENT_LIST else list_name


def read_whitelist(path: str, files: FileSystem) -> Whitelist:
    try:
        return parse_whitelist(path, files.read(path))
    except Unreadable as error:
        raise LintError(f"cannot read the whitelist {relative(path)}: {error}") from None


def bundled_whitelist() -> Whitelist:
    from importlib.resources import files

    resource = files("no_grad_lint.whitelist") / FILE_NAME
    return parse_whitelist(str(resource), resource.read_bytes(), is_bundled=True)


def no_whitelist() -> Whitelist:
    """Return what is in effect for a test that is tied to none. Like the bundled one, it is no file of the project."""
    return replace(bundled_whitelist(), entries=())


def parse_whitelist(path: str, data: bytes, *, is_bundled: bool = False) -> Whitelist:
    lists: dict[str, list[ast.Constant]] = {}
    version = None
    source = Source(path, data)
    for statement in source.module.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name in LIST_SPELLINGS:
                    lists[name] = list(_strings(path, value, lists))
                    continue
                if name == "VERSION" and isinstance(value, ast.Constant):
                    version = _version(path, value)
            case ast.AugAssign(ast.Name(name), ast.Add(), value) if name in lists:
                lists[name] = [*lists[name], *_strings(path, value, lists)]
                continue
        _refuse_code(path, statement)
    if not lists:
        raise LintError(f"the whitelist {relative(path)} defines neither {PERMANENT_LIST} nor {TEMPORARY_LIST}")
    entries = (
        Entry(str(item.value), LIST_SPELLINGS[name], item.lineno, source.literals(item))
        for name in lists
        for item in lists[name]
    )
    spelling = PERMANENT_LIST if PERMANENT_LIST in lists or "NO_CHECK_LIST" not in lists else "NO_CHECK_LIST"
    return Whitelist(
        path, tuple(dict.fromkeys(entries)) if len(lists) > 2 else tuple(entries), version, spelling, is_bundled
    )


def _version(path: str, node: ast.Constant) -> str:
    try:
        return str(node.value)
    except ValueError:  # Python refuses to print thousands of digits
        raise _error(path, node.lineno, "`VERSION` is too large a number") from None


class Source:
    """A whitelist's text and syntax tree."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.text, self.module = _parse(path, data)
        self.lines = split_lines(self.text)
        self._starts = [0, *(match.end() for match in NEWLINE.finditer(self.text))]

    def span(self, node: ast.expr) -> tuple[int, int]:
        """Offsets into the text."""
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, number: int, column: int) -> int:
        line = self.lines[number - 1]  # the tree counts columns in bytes of UTF-8
        return self._starts[number - 1] + (column if line.isascii() else len(line.encode()[:column].decode()))

    def literals(self, node: ast.Constant) -> tuple[Literal, ...]:
        """The tree shows adjacent ones as one."""
        found = (match for match in _COMMENT_OR_LITERAL.finditer(self.text, *self.span(node)) if match[0][0] != "#")
        return tuple(Literal(match[0].lstrip("rRuU").strip("'\""), match.start()) for match in found)


def _parse(path: str, data: bytes) -> tuple[str, ast.Module]:
    if len(data) > MAX_PARSED_BYTES:
        raise _error(path, 1, too_large(len(data)))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            text = decode(path, data)
            return text, ast.parse(text)
    except Unreadable as error:
        raise _error(path, error.remark.span.line, str(error)) from None
    except SyntaxError as error:
        raise _error(path, error.lineno or 1, f"syntax error: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise _error(path, 1, "it is nested too deeply") from None


def _strings(path: str, node: ast.expr, known: dict[str, list[ast.Constant]]) -> Iterator[ast.Constant]:
    pending = [node]
    while pending:
        match node := pending.pop():
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                for item in items:
                    if not (isinstance(item, ast.Constant) and isinstance(item.value, str)):
                        raise _error(path, item.lineno, "an entry is not a string literal")
                    yield item
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
                pending += [right, left]
            case ast.Name(name) if name in known:
                yield from known[name]
            case ast.Call(ast.Name("set" | "frozenset" | "list" | "tuple"), [] | [_], []):
                pending += node.args
            case _:
                raise _error(path, node.lineno, "a list is not a literal list of strings")


def _refuse_code(path: str, statement: ast.stmt) -> None:
    """Anything that runs could change the lists behind the reader's back; other literals cannot."""
    if isinstance(statement, ast.ImportFrom) and statement.module in ("__future__", "typing"):
        return
    is_inert = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Pass)) and not any(
        isinstance(node, (ast.Call, ast.Attribute)) or (isinstance(node, ast.Name) and node.id in LIST_SPELLINGS)
        for node in ast.walk(statement)
    )
    if not is_inert:
        raise _error(path, statement.lineno, "this statement is code; only literal lists of strings can be read")


def _error(path: str, line: int, cause: str) -> LintError:
    return LintError(f"cannot read the whitelist at {relative(path)}:{line}: {cause}")


def whitelist_in(folder: str, files: FileSystem) -> str | None:
    """The whitelist that a folder offers to itself and those below it."""
    if not files.folders_among(folder, _FIRST_FOLDERS):
        return None
    return next(filter(files.exists, candidates_in(folder)), None)


def candidates_in(folder: str) -> Iterator[str]:
    return (os.path.join(folder, *name.split("/"), FILE_NAME) for name in FOLDERS)


def governed_folder(path: str) -> str | None:
    """The highest folder from which the search finds this file."""
    if os.path.basename(path) != FILE_NAME:
        return None
    folder = os.path.dirname(path).replace(os.sep, "/")
    matches = [name for name in FOLDERS if folder.endswith(f"/{name}")]
    return os.path.abspath(folder.removesuffix(max(matches, key=len))) if matches else None
