"""Finds the ways in which a file's tests get out of a gradient check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

import libcst as cst

from no_grad_lint.analyzer.scan import Found, dodge_in, is_empty
from no_grad_lint.interpreter.values import Class, Function
from no_grad_lint.model.facts import Dodge, OpClass
from no_grad_lint.source.syntax import Site


def find_dodges(path: str, nodes: list[Found], classes: Mapping[Class, OpClass]) -> tuple[Dodge, ...]:
    """`classes` are the file's op tests. A base that is no test itself has the ops of those that inherit it."""
    ops_under: defaultdict[Site | None, set[str]] = defaultdict(set)  # by class statement
    holders: dict[Class, None] = {}
    for cls, facts in classes.items():
        for holder in cls.mro:
            if holder.site and holder.site.piece.path == path and (holder is cls or holder not in classes):
                ops_under[holder.site].update(facts.op_types)
                holders[holder] = None
    emptied = {site: (cls, name) for cls in holders for name, site in _emptied_tests(cls)}
    dodges = [
        Dodge("emptied-test", site.name_span, f"{cls.name}.{name}", tuple(sorted(ops_under[cls.site])))
        for site, (cls, name) in emptied.items()
    ]
    for found in nodes:
        if dodge := dodge_in(found.site):
            owner = next((site for site in reversed(found.within) if type(site.node) is cst.ClassDef), None)
            dodges.append(Dodge(*dodge, found.owner, tuple(sorted(ops_under[owner]))))
    return tuple(sorted(dodges, key=lambda dodge: dodge.span))


def _emptied_tests(cls: Class) -> Iterator[tuple[str, Site]]:
    for name, method in cls.data.items():
        if type(method) is not Function or not isinstance(method.node, cst.FunctionDef):
            continue
        if isinstance(name, str) and _is_gradient_test(cls, name) and is_empty(method.piece, method.node):
            yield name, Site(method.piece, method.node)


def _is_gradient_test(cls: Class, name: str) -> bool:
    """It is named for gradients, or overrides a test that checks them."""
    overridden = (base.data.get(name) for base in cls.mro[1:])
    checks = (type(each) is Function and "check_grad" in each.text for each in overridden)
    return name.startswith("test") and ("grad" in name or any(checks))
