"""Tells which files import a test class by name. unittest's loader runs it there too, as if it were defined there."""

from __future__ import annotations

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from no_grad_lint.paddle.harness import stem
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import MAX_PARSED_BYTES, Unreadable

_FROM_MODULE = re.compile(rb"from +[\w.]*?(\w+)[ \\\r\n]+import\b")


class ImportedName(NamedTuple):
    source: str  # the file that it comes from
    name: str  # as that file has it; `*` for all
    alias: str


class ClassImports:
    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self.names_in = cache(self._read_names)

    def importers(self, path: str, name: str) -> Iterator[tuple[str, str]]:
        """Yield each file whose globals hold this global of another, with the name that it has there."""
        for importer in self._by_module.get(stem(path), ()):
            for imported in self.names_in(importer):
                if imported.source == path and imported.name == name:
                    yield importer, imported.alias
                elif imported.source == path and imported.name == "*" and not name.startswith("_"):
                    yield importer, name

    @cached_property
    def _by_module(self) -> dict[str, list[str]]:
        """The project's files, by the last part of each module name from which their text imports something."""
        found = defaultdict(list)
        for path in self._resolver.walker.python_files(self._resolver.root):
            for module in set(_FROM_MODULE.findall(self._read(path))):
                found[module.decode()].append(path)
        return found

    def _read_names(self, path: str) -> list[ImportedName]:
        """Return what a file takes from project modules, less the names that it then deletes or binds again."""
        found: list[ImportedName] = []
        for statement in _run_on_import(self._parse(path)):
            if isinstance(statement, ast.ImportFrom):
                source = self._resolver.find("." * statement.level + (statement.module or ""), path)
                for alias in statement.names if source else ():
                    found.append(ImportedName(source or "", alias.name, alias.asname or alias.name))
            elif lost := _names_rebound_by(statement):
                found = [imported for imported in found if imported.alias not in lost]
        return found

    def _parse(self, path: str) -> list[ast.stmt]:
        """A file that cannot be parsed runs nothing."""
        data = self._read(path)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return ast.parse(data).body if len(data) <= MAX_PARSED_BYTES else []
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return []

    def _read(self, path: str) -> bytes:
        try:
            return self._resolver.files.read(path)
        except Unreadable:
            return b""


def _run_on_import(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements at a module's top level that may run when it is imported."""
    for statement in statements:
        match statement:
            case ast.If(test, _, orelse) if re.search(r"'__main__'|TYPE_CHECKING", ast.dump(test)):
                yield from _run_on_import(orelse)
            case ast.If(_, body, orelse):
                yield from _run_on_import(body + orelse)
            case ast.Try(body, handlers, orelse):
                fallbacks = [each for handler in handlers for each in handler.body if isinstance(each, ast.ImportFrom)]
                yield from _run_on_import([*body, *orelse, *fallbacks])
            case ast.With(_, body):
                yield from _run_on_import(body)
            case _:
                yield statement


def _names_rebound_by(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.ClassDef(name) | ast.FunctionDef(name):
            return {name}
        case ast.Delete(targets) | ast.Assign(targets):
            return {target.id for target in targets if isinstance(target, ast.Name)}
    return set()
