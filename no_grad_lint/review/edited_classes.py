"""Narrows an edit of a test file down to the ops whose classes it may bear on."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from no_grad_lint.model.facts import OpClass
from no_grad_lint.project.python_syntax import parse_quietly

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)


def edited_ops(old_source: bytes, new_source: bytes, path: str, classes: Sequence[OpClass]) -> set[str]:
    """Return the ops of the classes that are edited or use a name that is, or no ops if those cannot be told."""
    try:
        old_statements = {ast.dump(statement) for statement in parse_quietly(old_source).body}
        statements = parse_quietly(new_source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()
    edited_names: set[str] = set()
    op_types: set[str] = set()
    edited = [statement for statement in statements if ast.dump(statement) not in old_statements]
    for statement in edited:  # the list grows as it is read
        concerned = _classes_concerned(statement, path, classes)
        defined = _names_defined(statement)
        if not defined and not concerned and ast.dump(statement) not in old_statements:
            return set()  # such as `paddle.enable_static()`, which bears on every test
        op_types.update(*(cls.op_types for cls in concerned))
        edited_names |= defined
        edited += [other for other in statements if other not in edited and edited_names & _names_used(other)]
    return op_types


def _classes_concerned(statement: ast.stmt, path: str, classes: Sequence[OpClass]) -> list[OpClass]:
    """Return the classes that a statement defines or, if it is a call to a factory, that it names."""
    lines = range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
    names = set() if isinstance(statement, _DEFINITIONS) else _names_used(statement)
    return [cls for cls in classes if cls.name in names or (cls.span.path == path and cls.span.line in lines)]


def _names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _names_used(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
