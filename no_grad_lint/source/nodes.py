"""Small, cheap helpers for libcst's nodes."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from functools import cache

import libcst as cst

_LAYOUT_FIELD = re.compile(
    r"whitespace|^[lr](par|bracket|brace)$|comma|colon|lines|^(header|footer|indent|dot|equal|operator|star)$"
)


@cache
def _child_fields(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind) if not _LAYOUT_FIELD.search(field.name))


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """A node's children, without whitespace and punctuation."""
    found: list[cst.CSTNode] = []
    for field in _child_fields(type(node)):
        child = getattr(node, field)
        if type(child) in (tuple, list):
            found += child
        elif hasattr(child, "_codegen"):  # `isinstance` is slow on libcst's abstract classes
            found.append(child)
    return found


def walk(root: cst.CSTNode, skip: tuple[type, ...] = ()) -> Iterator[cst.CSTNode]:
    """Every node below `root`, without entering those of the kinds in `skip`.

    Some forty times faster than a `CSTVisitor`, and not recursive.
    """
    pending = children(root)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if type(node) is not cst.Name and type(node) not in skip:
            pending += children(node)[::-1]


def called_name(call: cst.Call) -> str | None:
    """`f` for both `f()` and `a.b.f()`."""
    function = call.func.attr if type(call.func) is cst.Attribute else call.func
    return function.value if type(function) is cst.Name else None


def dotted_name(node: cst.CSTNode | None) -> str:
    """`a.b.c` as text; empty for any other expression."""
    if isinstance(node, cst.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


def string_value(node: cst.SimpleString) -> str | bytes:
    text = node.value
    if text[0] in "'\"" and "\\" not in text and text[1] != text[0]:
        return text[1:-1]
    try:
        return node.evaluated_value
    except (SyntaxError, ValueError):  # an escape that libcst accepts and Python does not
        return node.raw_value
