"""Cuts a source file into its top-level definitions, so that an edit can be told by the names that it touches."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from no_grad_lint.kernel_code.syntax import name_of, parse, text_of
from no_grad_lint.paddle import cpp

_CONTAINERS = (
    *("translation_unit", "namespace_definition", "declaration_list", "linkage_specification", "ERROR"),
    *("preproc_if", "preproc_ifdef", "preproc_elif", "preproc_elifdef", "preproc_else"),
)
_MACROS = ("preproc_def", "preproc_function_def")
_WORD = re.compile(r"[A-Za-z_]\w*")


class Definition(NamedTuple):
    name: str  # of a function, a class, a variable or a macro; empty for anything else, such as a call to a macro
    code: str  # without comments and spacing

    @property
    def words(self) -> set[str]:
        return set(_WORD.findall(self.code))


@lru_cache(maxsize=512)
def definitions_in(source: bytes) -> list[Definition]:
    """Return a file's definitions and declarations, without its includes. A class is one, with all its members."""
    definitions = []
    pending = [parse(cpp.code_of(source).encode())]
    while pending:
        node = pending.pop()
        if node.type in _CONTAINERS:
            pending += reversed(node.named_children)
        elif node.type != "preproc_include":
            definitions.append(Definition(_defined_name(node), " ".join(re.findall(r"\w+|\S", text_of(node)))))
    return definitions


def _defined_name(node: Node) -> str:
    while node.type == "template_declaration":
        node = node.named_children[-1]
    name = name_of(node) if node.type != "identifier" else ""
    if name == "operator()":  # it is defined outside its class
        callee = node.child_by_field_name("declarator")
        qualified = callee.child_by_field_name("declarator") if callee else None
        return name_of(qualified.child_by_field_name("scope")) if qualified else ""
    return "" if name.isupper() and node.type not in _MACROS else name
