"""Finds and reads the `no_grad_set` whitelist: a Python module of literal lists, which is never executed."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.paddle.harness import LIST_SPELLINGS, PERMANENT_LIST, TEMPORARY_LIST, WHITELIST_MODULE
from no_grad_lint.project.python_syntax import parse_quietly
from no_grad_lint.source.files import FileSystem, digest, relative
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.text import MAX_PARSED_BYTES, NEWLINE, Unreadable, decode, split_lines, too_large

WHITELIST_FILE = f"{WHITELIST_MODULE}.py"
# Where a whitelist may lie, relative to the folder whose tests it governs. The first that has one wins.
FOLDERS = (
    "white_list",
    "whitelist",
    "test/white_list",
    "python/tests/white_list",
    "python/paddle/fluid/tests/unittests/white_list",
)
_TOP_FOLDERS = {name.partition("/")[0] for name in FOLDERS}
_COMMENT_OR_LITERAL = re.compile(f"[rRuU]?(?:{COMMENT_OR_STRING.decode()})")


class StringLiteral(NamedTuple):
    """One string literal in a whitelist's source."""

    value: str
    start: int  # an offset into the decoded text


class WhitelistEntry(NamedTuple):
    """One item of a whitelist's lists."""

    op_type: str
    list_name: str  # always Paddle's spelling
    line: int
    literals: tuple[StringLiteral, ...] = ()  # several where a comma is missing

    @property
    def parts(self) -> list[str]:
        """Return the ops that a missing comma joins into this entry, or an empty list if no comma is missing."""
        parts = [literal.value for literal in self.literals if literal.value]
        return parts if len(parts) > 1 else []


@dataclass(frozen=True)
class Whitelist:
    """The ops whose tests may pass a `no_grad_set`, as one file lists them."""

    path: str
    entries: tuple[WhitelistEntry, ...]
    declared_version: str | None = None  # the file's `VERSION`
    permanent_spelling: str = PERMANENT_LIST  # the file's name for the permanent list
    is_bundled: bool = False  # it comes with the linter, and is no file of the project

    @cached_property
    def lists(self) -> dict[str, str]:
        """Map each op to the name of its list. An op on both counts as permanent."""
        permanent_last = sorted(self.entries, key=lambda entry: entry.list_name == PERMANENT_LIST)
        return {entry.op_type: entry.list_name for entry in permanent_last}

    @cached_property
    def joined_entries(self) -> dict[str, WhitelistEntry]:
        """Map each op that a missing comma keeps off the whitelist to the entry that swallowed it."""
        return {part: entry for entry in self.entries for part in entry.parts}

    @property
    def version(self) -> str:
        """Return the file's `VERSION`, if any, and a digest that changes with the entries but not with their order."""
        listed = sorted({(entry.op_type, entry.list_name) for entry in self.entries})
        short_digest = digest(repr(listed).encode())[:8]
        if self.declared_version:
            return f"{self.declared_version}+{short_digest}"
        return short_digest

    @property
    def is_placeholder(self) -> bool:
        """Tell whether this stands for no whitelist at all."""
        return self.is_bundled and not self.entries

    @property
    def shown_path(self) -> str:
        """Return the path as reports show it."""
        if self.is_bundled:
            return f"<bundled>/whitelist/{WHITELIST_FILE}"
        return relative(self.path)

    def spelling(self, list_name: str) -> str:
        """Return the name that this file gives to a list, given Paddle's name for it."""
        if list_name == PERMANENT_LIST:
            return self.permanent_spelling
        return list_name


class WhitelistSource:
    """A whitelist's text and syntax tree. Making one raises `LintError` if the file cannot be parsed."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.text, self.module = _decode_and_parse(path, data)
        self.lines = split_lines(self.text)
        self._line_starts = [0, *(newline.end() for newline in NEWLINE.finditer(self.text))]

    def offsets(self, node: ast.expr) -> tuple[int, int]:
        """Return the offsets into the text at which a node starts and ends."""
        start = self._offset(node.lineno, node.col_offset)
        end = self._offset(node.end_lineno or 0, node.end_col_offset or 0)
        return start, end

    def _offset(self, line_number: int, column: int) -> int:
        line = self.lines[line_number - 1]
        if not line.isascii():  # the tree counts columns in bytes of UTF-8
            column = len(line.encode()[:column].decode())
        return self._line_starts[line_number - 1] + column

    def literals(self, node: ast.Constant) -> tuple[StringLiteral, ...]:
        """Return the literals that make up a string. The tree shows adjacent ones as one constant."""
        literals = []
        for token in _COMMENT_OR_LITERAL.finditer(self.text, *self.offsets(node)):
            if not token[0].startswith("#"):
                value = token[0].lstrip("rRuU").strip("'\"")
                literals.append(StringLiteral(value, token.start()))
        return tuple(literals)


def read_whitelist(path: str, files: FileSystem) -> Whitelist:
    """Read the whitelist at a path, or raise `LintError`."""
    try:
        return parse_whitelist(path, files.read(path))
    except Unreadable as error:
        raise LintError(f"cannot read the whitelist {relative(path)}: {error}") from None


def bundled_whitelist() -> Whitelist:
    """Read the whitelist that comes with the linter, for projects that have none."""
    from importlib.resources import files

    resource = files("no_grad_lint.whitelist") / WHITELIST_FILE
    return parse_whitelist(str(resource), resource.read_bytes(), is_bundled=True)


def no_whitelist() -> Whitelist:
    """Return an empty placeholder, marked as bundled, for a test whose whitelist is not known."""
    return replace(bundled_whitelist(), entries=())


def parse_whitelist(path: str, data: bytes, *, is_bundled: bool = False) -> Whitelist:
    """Parse a whitelist's source. Raise `LintError` if it holds anything but literals, or has neither list."""
    source = WhitelistSource(path, data)
    lists, version = _evaluate_module(path, source.module)
    if not lists:
        raise LintError(f"the whitelist {relative(path)} defines neither {PERMANENT_LIST} nor {TEMPORARY_LIST}")
    entries = []
    for name, strings in lists.items():
        for string in strings:
            entries.append(
                WhitelistEntry(str(string.value), LIST_SPELLINGS[name], string.lineno, source.literals(string))
            )
    if len(lists) > 2:  # the permanent list has both of its names, and one may be an alias of the other
        entries = list(dict.fromkeys(entries))
    permanent_spelling = PERMANENT_LIST
    if PERMANENT_LIST not in lists and "NO_CHECK_LIST" in lists:
        permanent_spelling = "NO_CHECK_LIST"
    return Whitelist(path, tuple(entries), version, permanent_spelling, is_bundled)


def _decode_and_parse(path: str, data: bytes) -> tuple[str, ast.Module]:
    if len(data) > MAX_PARSED_BYTES:
        raise _error(path, 1, too_large(len(data)))
    try:
        text = decode(path, data)
        return text, parse_quietly(text)
    except Unreadable as error:
        raise _error(path, error.remark.span.line, str(error)) from None
    except SyntaxError as error:
        raise _error(path, error.lineno or 1, f"syntax error: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise _error(path, 1, "it is nested too deeply") from None


def _evaluate_module(path: str, module: ast.Module) -> tuple[dict[str, list[ast.Constant]], str | None]:
    """Return the strings of each list, under the name that the file gives it, and the file's `VERSION`."""
    lists: dict[str, list[ast.Constant]] = {}
    version = None
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if name in LIST_SPELLINGS:
                    lists[name] = list(_strings_in(path, value, lists))
                    continue
                if name == "VERSION" and isinstance(value, ast.Constant):
                    version = _version_text(path, value)
            case ast.AugAssign(ast.Name(name), ast.Add(), value) if name in lists:
                lists[name] = [*lists[name], *_strings_in(path, value, lists)]
                continue
        if not _is_harmless(statement):
            raise _error(path, statement.lineno, "this statement is code; only literal lists of strings can be read")
    return lists, version


def _version_text(path: str, node: ast.Constant) -> str:
    try:
        return str(node.value)
    except ValueError:  # Python refuses to print thousands of digits
        raise _error(path, node.lineno, "`VERSION` is too large a number") from None


def _strings_in(path: str, expression: ast.expr, lists: dict[str, list[ast.Constant]]) -> Iterator[ast.Constant]:
    """Yield, in order, the strings of an expression that is built from literals and the lists defined so far."""
    pending = [expression]
    while pending:
        node = pending.pop()
        match node:
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                for item in items:
                    if not (isinstance(item, ast.Constant) and isinstance(item.value, str)):
                        raise _error(path, item.lineno, "an entry is not a string literal")
                    yield item
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
                pending += [right, left]
            case ast.Name(name) if name in lists:
                yield from lists[name]
            case ast.Call(ast.Name("set" | "frozenset" | "list" | "tuple"), [] | [_], []):
                pending += node.args
            case _:
                raise _error(path, node.lineno, "a list is not a literal list of strings")


def _is_harmless(statement: ast.stmt) -> bool:
    """Tell whether a statement cannot change the lists. Any code that runs could, but other literals cannot."""
    if isinstance(statement, ast.ImportFrom):
        return statement.module in ("__future__", "typing")
    if not isinstance(statement, (ast.Assign, ast.AnnAssign, ast.Expr, ast.Pass)):
        return False
    for node in ast.walk(statement):
        if isinstance(node, (ast.Call, ast.Attribute)):
            return False
        if isinstance(node, ast.Name) and node.id in LIST_SPELLINGS:
            return False
    return True


def _error(path: str, line: int, cause: str) -> LintError:
    return LintError(f"cannot read the whitelist at {relative(path)}:{line}: {cause}")


def whitelist_in(folder: str, files: FileSystem) -> str | None:
    """Return the whitelist that a folder has for its own tests and for those below it, if it has one."""
    if not files.folders_among(folder, _TOP_FOLDERS):
        return None
    return next(filter(files.exists, candidates_in(folder)), None)


def candidates_in(folder: str) -> Iterator[str]:
    """Yield the paths at which a folder's whitelist may lie, in order of precedence."""
    for name in FOLDERS:
        yield os.path.join(folder, *name.split("/"), WHITELIST_FILE)


def governed_folder(path: str) -> str | None:
    """Return the folder whose tests a whitelist governs, or None if it lies in none of the usual `FOLDERS`.

    Where several folders fit, the highest is taken: for `a/test/white_list/` that is `a`, and not `a/test`.
    """
    if os.path.basename(path) != WHITELIST_FILE:
        return None
    folder = os.path.dirname(path).replace(os.sep, "/")
    suffixes = [name for name in FOLDERS if folder.endswith(f"/{name}")]
    if not suffixes:
        return None
    return os.path.abspath(folder.removesuffix(max(suffixes, key=len)))
