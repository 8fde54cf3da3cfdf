"""Parses C++ and CUDA, and reads names off the tree."""

from __future__ import annotations

import re
from functools import cache

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

# Macros that expand to an attribute or to nothing. The grammar would take each for a name.
_ATTRIBUTE_MACRO = re.compile(rb"\b(?:UNUSED|HOSTDEVICE|HOST|DEVICE|[A-Z]+_API)\b")
_NAMES = ("identifier", "field_identifier", "type_identifier", "operator_name", "namespace_identifier")
_FIELDS_WITH_A_NAME = ("declarator", "name", "field")


def parse(source: bytes) -> Node:
    return _parser().parse(_ATTRIBUTE_MACRO.sub(lambda macro: b" " * len(macro[0]), source)).root_node


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def parts_of(node: Node | None) -> list[Node]:
    """Return a node's children, without punctuation and comments."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


def name_of(node: Node | None) -> str:
    """Return what a declarator declares, or the last name of a type or a callee, without template arguments."""
    while node is not None and node.type not in _NAMES:
        inner = next(filter(None, map(node.child_by_field_name, _FIELDS_WITH_A_NAME)), None)
        if inner is None and node.type in ("reference_declarator", "dependent_name", "dependent_type"):
            inner = next(iter(parts_of(node)), None)
        node = inner
    return text_of(node)
