"""Finds the ways in which a file's tests get out of a gradient check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

import libcst as cst

from no_grad_lint.analyzer.scan import Found, dodge_in, is_empty
from no_grad_lint.interpreter.values import Class, Function
from no_grad_lint.model.facts import Dodge, Names
from no_grad_lint.source.syntax import Site


def find_dodges(path: str, nodes: list[Found], op_types: Mapping[Class, Names]) -> list[Dodge]:
    """`op_types` holds the file's op test classes."""
    ops_under: defaultdict[Site | None, set[str]] = defaultdict(set)  # by class statement
    emptied: dict[Site, Class] = {}
    for cls, ops in op_types.items():
        for holder in cls.mro:
            if holder.site is not None and holder.site.piece.path == path:
                if holder is cls or holder not in op_types:
                    ops_under[holder.site].update(ops)
                    emptied.update(dict.fromkeys(_emptied_tests(holder), holder))
    dodges = [
        Dodge("emptied-test", site.name_span, f"{cls.name}.{site.node.name.value}", tuple(sorted(ops_under[cls.site])))  # type: ignore[attr-defined]
        for site, cls in emptied.items()
    ]
    for found in nodes:
        if dodge := dodge_in(found.site):
            owner = next((site for site in reversed(found.within) if type(site.node) is cst.ClassDef), None)
            dodges.append(Dodge(*dodge, found.owner, tuple(sorted(ops_under[owner]))))
    return sorted(dodges, key=lambda dodge: dodge.span)


def _emptied_tests(cls: Class) -> Iterator[Site]:
    """Empty tests that are named for gradients, or that override one that checks them."""
    for name, method in cls.data.items():
        if isinstance(name, str) and name.startswith("test") and type(method) is Function:
            overridden = (base.data.get(name) for base in cls.mro[1:])
            if "grad" in name or any(type(each) is Function and "check_grad" in each.text for each in overridden):
                if isinstance(method.node, cst.FunctionDef) and is_empty(method.piece, method.node):
                    yield Site(method.piece, method.node)
