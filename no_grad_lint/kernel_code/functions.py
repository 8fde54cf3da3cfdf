"""Finds the definitions of a function or a functor in a source file and in the project's files that it includes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tree_sitter import Node

from no_grad_lint.kernel_code.syntax import is_dead, name_of, parse, parts_of, text_of
from no_grad_lint.paddle.kernels import KernelSources

MAX_BYTES = 2_000_000  # of a file that is parsed

# A helper that takes an output returns nothing, as a rule. Only the files that may define one are parsed.
_DEFINED_NAME = re.compile(rb"\b(?:void|struct|class)\s+(\w+)")
_CALL_OPERATOR = "operator()"
_CLASSES = ("struct_specifier", "class_specifier")


class Function(NamedTuple):
    path: str
    parameters: list[Node]
    body: Node

    @property
    def may_replace_a_pointer(self) -> bool:
        return any(re.search(r"Tensor\s*\*\s*&", text_of(parameter)) for parameter in self.parameters)

    def takes(self, count: int) -> bool:
        """Tell whether it can be called with this many arguments."""
        required = sum(parameter.type == "parameter_declaration" for parameter in self.parameters)
        return required <= count <= len(self.parameters)


class Functions:
    def __init__(self, sources: KernelSources) -> None:
        self._sources = sources
        self.named = cache(self._named)
        self._included_by = cache(lambda path: list(sources.included_by(path)))
        self._visible_from = cache(self._closure)
        self._names_in = cache(lambda path: set(_DEFINED_NAME.findall(sources.read(path))))
        self._defined_in = cache(self._definitions)

    def _named(self, name: str, source: str) -> list[Function]:
        """Return the definitions that a compiled file sees of a function, or of a functor's call operator."""
        word = name.encode()
        paths = [path for path in self._visible_from(source) if word in self._names_in(path)]
        return [function for path in paths for function in self._defined_in(path).get(name, ())]

    def _closure(self, source: str) -> list[str]:
        paths = [source]
        seen = {source}
        for path in paths:  # the list grows as it is read
            new = [included for included in self._included_by(path) if included not in seen]
            seen.update(new)
            paths += dict.fromkeys(new)
        return paths

    def _definitions(self, path: str) -> dict[str, list[Function]]:
        definitions = defaultdict(list)
        source = self._sources.read(path)
        for name, function in _functions_in(parse(source), path) if len(source) <= MAX_BYTES else ():
            definitions[name].append(function)
        return definitions


def _functions_in(root: Node, path: str) -> Iterator[tuple[str, Function]]:
    """Yield the free functions by their names, and the call operators by those of their classes."""
    pending = [(root, "")]
    while pending:
        node, owner = pending.pop()
        if is_dead(node):
            pending += ((live, owner) for live in node.children_by_field_name("alternative"))
            continue
        if node.type != "function_definition":
            owner = name_of(node) if node.type in _CLASSES else owner
            pending += ((child, owner) for child in reversed(node.named_children) if child.child_count)
            continue
        declarator, body = node.child_by_field_name("declarator"), node.child_by_field_name("body")
        if declarator is None or declarator.type != "function_declarator" or body is None or declarator.has_error:
            continue
        function = Function(path, parts_of(declarator.child_by_field_name("parameters")), body)
        callee = declarator.child_by_field_name("declarator")
        scope = callee.child_by_field_name("scope") if callee else None
        if name_of(callee) == _CALL_OPERATOR:
            yield owner or name_of(scope), function
        elif not owner and scope is None:
            yield name_of(callee), function
