"""Tells which files import a test class by name. unittest's loader runs it there too, as if it were defined there."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from no_grad_lint.paddle.harness import stem
from no_grad_lint.project.python_syntax import parse_quietly
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import MAX_PARSED_BYTES

# Captures the last part of the module's name in `from a.b import`.
_FROM_MODULE = re.compile(rb"from +[\w.]*?(\w+)[ \\\r\n]+import\b")


class ImportedName(NamedTuple):
    """A name that a file takes from a project module with `from ... import`."""

    source: str  # the file that it comes from
    name: str  # as that file has it; `*` for all
    alias: str  # as the importing file has it


class ClassImports:
    """The `from ... import` statements between a project's files, read on demand."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self.names_in = cache(self._read_names)

    def importers(self, path: str, name: str) -> Iterator[tuple[str, str]]:
        """Yield each file that imports the global `name` from the file at `path`, with the name that it has there."""
        for importer in self._importers_by_module.get(stem(path), ()):
            for imported in self.names_in(importer):
                if imported.source != path:
                    continue
                if imported.name == name:
                    yield importer, imported.alias
                elif imported.name == "*" and not name.startswith("_"):
                    yield importer, name

    @cached_property
    def _importers_by_module(self) -> dict[str, list[str]]:
        """Map the last part of a module's name to the files that may import from it, going by a search of the text."""
        importers = defaultdict(list)
        for path in self._resolver.walker.python_files(self._resolver.root):
            for module in set(_FROM_MODULE.findall(self._resolver.files.read_or_empty(path))):
                importers[module.decode()].append(path)
        return importers

    def _read_names(self, path: str) -> list[ImportedName]:
        """Return what a file takes from project modules, less the names that it then deletes or binds again."""
        names: list[ImportedName] = []
        for statement in _statements_run_on_import(self._parse(path)):
            if isinstance(statement, ast.ImportFrom):
                names += self._names_imported_by(statement, path)
            elif rebound := _names_rebound_by(statement):
                names = [imported for imported in names if imported.alias not in rebound]
        return names

    def _names_imported_by(self, statement: ast.ImportFrom, importer: str) -> list[ImportedName]:
        """Return the names that a statement imports, or none if its module is not one of the project's."""
        module = "." * statement.level + (statement.module or "")
        source = self._resolver.find(module, importer)
        if not source:
            return []
        return [ImportedName(source, alias.name, alias.asname or alias.name) for alias in statement.names]

    def _parse(self, path: str) -> list[ast.stmt]:
        """Return a file's top-level statements, or none if it cannot be parsed: such a file runs nothing."""
        data = self._resolver.files.read_or_empty(path)
        if len(data) > MAX_PARSED_BYTES:
            return []
        try:
            return parse_quietly(data).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return []


def _statements_run_on_import(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements at a module's top level that may run when it is imported."""
    for statement in statements:
        match statement:
            case ast.If(test, _, orelse) if re.search(r"'__main__'|TYPE_CHECKING", ast.dump(test)):
                yield from _statements_run_on_import(orelse)
            case ast.If(_, body, orelse):
                yield from _statements_run_on_import(body + orelse)
            case ast.Try(body, handlers, orelse):
                yield from _statements_run_on_import(body + orelse)
                # Only a handler's imports count: a stand-in that it assigns must not hide what the `try` imported.
                for handler in handlers:
                    yield from (fallback for fallback in handler.body if isinstance(fallback, ast.ImportFrom))
            case ast.With(_, body):
                yield from _statements_run_on_import(body)
            case _:
                yield statement


def _names_rebound_by(statement: ast.stmt) -> set[str]:
    """Return the names that a statement defines, assigns or deletes."""
    match statement:
        case ast.ClassDef(name) | ast.FunctionDef(name):
            return {name}
        case ast.Delete(targets) | ast.Assign(targets):
            return {target.id for target in targets if isinstance(target, ast.Name)}
    return set()
