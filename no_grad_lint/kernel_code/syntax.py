"""Parses C++ and CUDA, and reads names off the tree."""

from __future__ import annotations

import re
from functools import cache, lru_cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from no_grad_lint.model.spans import Span

# Macros that expand to an attribute or to nothing. The grammar would take each for a name.
_ATTRIBUTE_MACRO = re.compile(rb"\b(?:UNUSED|HOSTDEVICE|HOST|DEVICE|[A-Z]+_API)\b")
_WORD = re.compile(r"[A-Za-z_]\w*")
_NAMES = ("identifier", "field_identifier", "type_identifier", "operator_name", "namespace_identifier")
_APPENDING = ("push_back", "emplace_back", "insert")
_FIELDS_WITH_A_NAME = ("declarator", "name", "field")


_remembered = lru_cache(maxsize=1 << 16)  # a kernel is walked once for each choice of frozen inputs


def parse(source: bytes) -> Node:
    return _parser().parse(_ATTRIBUTE_MACRO.sub(lambda macro: b" " * len(macro[0]), source)).root_node


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


@_remembered
def words_of(node: Node) -> frozenset[str]:
    return frozenset(_WORD.findall(text_of(node)))


@_remembered
def parts_of(node: Node | None) -> list[Node]:
    """Return a node's children, without punctuation and comments."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


@_remembered
def name_of(node: Node | None) -> str:
    """Return what a declarator declares, or the last name of a type or a callee, without template arguments."""
    while node is not None and node.type not in _NAMES:
        inner = next(filter(None, map(node.child_by_field_name, _FIELDS_WITH_A_NAME)), None)
        if inner is None and node.type in ("reference_declarator", "dependent_name", "dependent_type"):
            inner = next(iter(parts_of(node)), None)
        node = inner
    return text_of(node)


def is_dead(node: Node) -> bool:
    """Tell whether a node is an `#if 0`."""
    return node.type == "preproc_if" and text_of(node.child_by_field_name("condition")) == "0"


@_remembered
def written_in(root: Node | None) -> set[str]:
    """Return the variables that some code assigns to, takes the address of, or appends to."""
    names = set()
    pending = [root] if root else []
    while pending:
        node = pending.pop()
        pending += node.named_children
        field = node.child_by_field_name
        target = field("left") if node.type == "assignment_expression" else None
        if node.type == "update_expression" or (
            node.type == "pointer_expression" and text_of(field("operator")) == "&"
        ):
            target = field("argument")
        elif node.type == "field_expression" and text_of(field("field")) in _APPENDING:
            target = node
        while target is not None and target.type in ("field_expression", "subscript_expression"):
            target = target.child_by_field_name("argument")
        if target is not None and target.type == "identifier":
            names.add(text_of(target))
    return names


def span_of(node: Node, path: str) -> Span:
    """Return a node's place. The tree counts columns in bytes, and a span in characters."""
    root = node
    while root.parent is not None:
        root = root.parent
    source = b" " * root.start_byte + (root.text or b"")

    def column(offset: int, in_bytes: int) -> int:
        return len(source[offset - in_bytes : offset].decode(errors="replace")) + 1

    start, end = node.start_point, node.end_point
    return Span(
        path, start.row + 1, column(node.start_byte, start.column), end.row + 1, column(node.end_byte, end.column)
    )
