"""Finds the ops whose gradient a change edits outside their kernels."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.paddle.op_functions import ops_called_in
from no_grad_lint.project.python_syntax import parse_quietly
from no_grad_lint.review.change import Change
from no_grad_lint.review.edited_code import edited_definitions, with_callers

Part = Literal["composite rule", "infermeta", "Python function"]

_INFERMETA_FOLDER = "infermeta"
_STATIC_RULES_FOLDER = "primitive"
_COMPOSITE_FOLDERS = frozenset({"prim", _STATIC_RULES_FOLDER})
_PACKAGE = "python/paddle/"
_WORD = re.compile(r"\w+")


class RuleChange(NamedTuple):
    """An edit to code, other than a kernel, on which an op's gradient depends."""

    op_type: str
    part: Part
    path: str

    @property
    def mode(self) -> str:
        """Return the mode of execution that uses a composite rule."""
        return "static" if _STATIC_RULES_FOLDER in self.path.split(os.sep) else "dynamic"


def holds_rules(name: str) -> bool:
    """Tell whether a C++ file has infermeta or composite rules. The YAML says who uses those, and no include does."""
    return not {_INFERMETA_FOLDER, *_COMPOSITE_FOLDERS}.isdisjoint(name.split("/"))


def rule_changes(change: Change) -> list[RuleChange]:
    names = [
        *change.changed_sources,
        *(name for name in change.changed if name.startswith(_PACKAGE) and name.endswith(".py")),
    ]
    definitions = change.head.policy("").definitions if names else None
    if definitions is None:
        return []
    found = (
        RuleChange(op_type, part, change.head.path(name))
        for name in names
        for part, op_type in _edited_parts(change, name, definitions)
    )
    return sorted(set(found))


def _edited_parts(change: Change, name: str, definitions: OpDefinitions) -> Iterator[tuple[Part, str]]:
    if name not in change.changed_sources:
        for op in _ops_in_edited_functions(change, name):
            op_type = definitions.op_type(op)
            if definitions.location(op_type) and not definitions.lacks_backward(op_type):
                yield "Python function", op_type
    elif _INFERMETA_FOLDER in name.split("/"):
        for function in _edited_functions(change, name):
            yield from (("infermeta", op_type) for op_type in definitions.ops_with_backward_infermeta(function))
    elif holds_rules(name):
        for function in _edited_functions(change, name):
            if differentiated := definitions.op_of_backward(function):
                yield "composite rule", differentiated


def _edited_functions(change: Change, name: str) -> set[str]:
    """Return the C++ functions that are edited in a file, and those there that call them."""
    reached = with_callers(edited_definitions(change, name), [change.head.read(name) or b""])
    return {definition.name for definition in reached}


def _ops_in_edited_functions(change: Change, name: str) -> set[str]:
    """Return the ops of a module's functions that are edited outside their docstrings, or use a helper that is."""
    old, new = (_python_functions(side.read(name) or b"") for side in (change.base, change.head))
    edited = {function for function, code in new.items() if old.get(function, code) != code}
    helpers = {function for function in edited if function.startswith("_")}
    edited.update(function for function, code in new.items() if helpers.intersection(_WORD.findall(code)))
    return {op for function in edited for op in ops_called_in(new[function])}


def _python_functions(source: bytes) -> dict[str, str]:
    """Return the statements of each function at the top of a module. Annotations change no gradient."""
    try:
        functions = [node for node in parse_quietly(source).body if isinstance(node, ast.FunctionDef)]
        bodies = {node.name: node.body[bool(ast.get_docstring(node)) :] for node in functions}
        return {name: "\n".join(map(ast.unparse, body)) for name, body in bodies.items()}
    except (SyntaxError, ValueError, RecursionError):
        return {}
