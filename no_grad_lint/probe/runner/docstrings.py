"""Reads the code of the examples in a docstring."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence

_PROMPT = re.compile(r"^[ \t]*(?:>>>|\.\.\.)(?: (.*))?$", re.MULTILINE)
_FENCED = re.compile(r"^[ \t]*```(?:py|python)?\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_INDENTED = re.compile(
    r"^([ \t]*)(?:\.\. code-block:: python|Examples?::?)\n((?:\1[ \t]+.*\n|[ \t]*\n)+)", re.MULTILINE
)


def statements_in(docstring: str) -> Iterator[str]:
    """Yield the source of each statement in the examples. What is no Python is passed over."""
    for source in _sources(docstring + "\n"):
        try:
            body = ast.parse(source).body
        except SyntaxError:
            continue
        lines = source.splitlines()
        for statement in body:
            decorators = getattr(statement, "decorator_list", None)
            above = lines[decorators[0].lineno - 1 : statement.lineno - 1] if decorators else []
            yield "\n".join([*above, ast.get_source_segment(source, statement) or ""])


def attributes_in(docstring: str) -> set[str]:
    """Return the names of the attributes that the examples use."""
    nodes = (node for statement in statements_in(docstring) for node in ast.walk(ast.parse(statement)))
    return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def statements_behind(expression: str, statements: Sequence[str]) -> tuple[list[str], set[str]]:
    """Return the statements on which an expression after them depends, and the names that those leave undefined.

    Imports are left out, so what they bind is among the names.
    """
    needed = _names(ast.parse(expression), ast.Load)
    chosen: list[str] = []
    for source in reversed(statements):
        (node,) = ast.parse(source).body
        bound = {node.name} if isinstance(node, (ast.FunctionDef, ast.ClassDef)) else _names(node, ast.Store)
        changed = re.match(r"\w+(?=[.\[])", source)  # as in `layer.eval()`
        if bound & needed or (changed and changed[0] in needed and changed[0] != "paddle"):
            chosen.insert(0, source)
            needed = (needed - bound) | _names(node, ast.Load)
    return chosen, needed


def _names(root: ast.AST, context: type) -> set[str]:
    return {node.id for node in ast.walk(root) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _sources(docstring: str) -> list[str]:
    """Return the code after each prompt, or else that of each block. `doctest` rejects Paddle's own directives."""
    sources: list[str] = []
    for match in _PROMPT.finditer(docstring):
        if match[0].lstrip().startswith(">>>") and not (match[1] or "").startswith((" ", ")", "]", "else", "elif")):
            sources.append("")
        if sources:
            sources[-1] += (match[1] or "") + "\n"
    blocks = _FENCED.findall(docstring) or [block for _, block in _INDENTED.findall(docstring)]
    return sources or [textwrap.dedent(re.sub(r".*\.\. code-block::.*", "", block)) for block in blocks]
