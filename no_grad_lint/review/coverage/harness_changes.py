"""Finds changes to the code of the harness's gradient checks, which the analyzer takes on trust."""

from __future__ import annotations

import ast
import copy
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from no_grad_lint.model.facts import Span
from no_grad_lint.paddle import harness
from no_grad_lint.project.python_syntax import parse_quietly
from no_grad_lint.review.change import Change
from no_grad_lint.source.files import digest
from no_grad_lint.source.text import MAX_PARSED_BYTES

# The names in the harness that tests and unittest call. Any definition that these refer to is compared too.
_ENTRY_POINTS = frozenset(
    {*harness.CLASSES, *harness.CHECKS, *harness.FUNCTION_CHECKS}
    | {"setUp", "setUpClass", "tearDown", "tearDownClass", "run", "skip_check_grad_ci"}
    | {"create_test_class", "get_xpu_op_support_types"}
)


class HarnessChange(NamedTuple):
    """An edit to the checking code in one file of the harness."""

    span: Span
    names: list[str]  # of the definitions that differ; empty if the file cannot be parsed
    digest: str  # a hash of their new code


class _Definition(NamedTuple):
    """A statement that defines a name in a module or a class."""

    line: int
    code: str  # a dump of its syntax tree, which has no comments, docstrings or formatting
    names_used: set[str]


_DefinitionsByName = dict[str, list[_Definition]]


def harness_changes(change: Change) -> Iterator[HarnessChange]:
    """Yield a change for each file of the harness in which code that a gradient check may reach differs."""
    head = change.head
    seen = set()
    for name in sorted(change.changed & change.scope & head.python_files):
        path = head.files.real_path(head.path(name))
        new_source = head.read(name) or b""
        old_source = _source_on_base(change, name)
        if old_source is None or path in seen or not harness.is_harness(name, old_source + b"\n" + new_source):
            continue
        seen.add(path)
        if harness_change := _compare_sources(change, name, old_source, new_source):
            yield harness_change


def _source_on_base(change: Change, name: str) -> bytes | None:
    """Return the base's version of a file that is named like part of the harness, or else None.

    A new copy of the harness takes over from the nearest file of the same name, so it is compared with that.
    """
    if "op_test" not in name and harness.stem(name) not in harness.KNOWN_BY_NAME:
        return None
    basename = posixpath.basename(name)
    namesakes = [other for other in change.base.python_files if posixpath.basename(other) == basename]
    if not namesakes:
        return None

    def distance(other: str) -> tuple[int, int, str]:
        """Return a sort key that puts first the file which shares the longest path with `name`."""
        shared = posixpath.commonpath([other, name])
        return -len(shared), len(other), other

    return change.base.read(min(namesakes, key=distance))


def _compare_sources(change: Change, file_name: str, old_source: bytes, new_source: bytes) -> HarnessChange | None:
    """Return the edit between two versions of a harness file, or None if their checking code is the same."""
    path = change.head.files.real_path(change.head.path(file_name))
    unparsable = HarnessChange(Span(path), [], digest(new_source))
    if max(len(old_source), len(new_source)) > MAX_PARSED_BYTES:
        return unparsable
    try:
        old = _reachable_definitions(parse_quietly(old_source))
        new = _reachable_definitions(parse_quietly(new_source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return unparsable
    edited = sorted(name for name in old | new if _code_of(old, name) != _code_of(new, name))
    if not edited:
        return None
    line = min((new[name][0].line for name in edited if name in new), default=1)
    new_code = [_code_of(new, name) for name in edited]
    return HarnessChange(Span(path, line, 1, line, 1), edited, digest(repr(new_code).encode()))


def _code_of(definitions: _DefinitionsByName, name: str) -> list[str]:
    return [definition.code for definition in definitions.get(name, ())]


def _reachable_definitions(module: ast.Module) -> _DefinitionsByName:
    """Return the definitions that a gradient check may reach."""
    definitions = _definitions_in(module)
    reached: _DefinitionsByName = {}
    pending = list(_ENTRY_POINTS)
    while pending:
        name = pending.pop()
        if name in definitions and name not in reached:
            reached[name] = definitions[name]
            for definition in definitions[name]:
                pending += definition.names_used
    return reached


def _definitions_in(module: ast.Module) -> _DefinitionsByName:
    """Return all the definitions in a module and its classes."""
    definitions: defaultdict[str, list[_Definition]] = defaultdict(list)
    for name, statement in _defining_statements(_without_docstrings(module).body):
        definitions[name].append(_Definition(statement.lineno, ast.dump(statement), _names_in(statement)))
    return definitions


def _without_docstrings(module: ast.Module) -> ast.Module:
    for node in ast.walk(module):
        if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node) is not None:
            del node.body[0]
    return module


def _defining_statements(statements: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    """Yield each statement with each name that it defines. A class is split, in place, into its header and members."""
    for statement in statements:
        match statement:
            case ast.ClassDef(name=name, body=body):
                statement.body = []
                yield name, statement
                yield from _defining_statements(body)
            case ast.FunctionDef(name=name):
                yield name, statement
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                for alias in aliases:  # each on its own, so that importing one more name changes no other
                    single = copy.copy(statement)
                    single.names = [alias]
                    yield alias.asname or alias.name.partition(".")[0], single
            case _:
                for name in sorted(_names_written(statement)):
                    yield name, statement


def _names_written(statement: ast.stmt) -> set[str]:
    """Return the names that a statement may assign to, delete or define.

    A string that spells an entry point counts, since it may be passed to `setattr`.
    """
    names = set()
    for node in ast.walk(statement):
        if isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
            names |= _names_in(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in _ENTRY_POINTS:
            names.add(node.value)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return names


def _names_in(tree: ast.AST) -> set[str]:
    """Return the names of all the variables and attributes in a syntax tree."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
    return names
