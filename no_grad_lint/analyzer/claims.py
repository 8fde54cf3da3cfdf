"""Notes which functions the tests account for, so that a set passed in any other is not missed in silence."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import libcst as cst

from no_grad_lint.analyzer.classes import methods_of
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.values import Class, Unknown
from no_grad_lint.model.facts import Span
from no_grad_lint.source.syntax import Site


def claimed_functions(vm: Machine, classes: Iterable[Class]) -> tuple[Span, ...]:
    """The methods of `classes` and the functions that were entered, as far as they mention a check."""
    sites = set(vm.entered)
    for holder in {holder for cls in classes for holder in cls.mro}:
        sites.update(Site(each.piece, each.node) for each in methods_of(holder, with_bases=False))
        sites.update(_hidden_methods(holder))
    return tuple(
        sorted(
            piece.start_of(node)
            for piece, node in sites
            if type(node) is cst.FunctionDef and vm.library.is_of_interest(piece.home_of(node).text)
        )
    )


def _hidden_methods(cls: Class) -> Iterator[Site]:
    """A decorator or a second `def` hides a function, so only the class's statement tells of it."""
    if cls.site is not None and isinstance(cls.site.node, cst.ClassDef):
        for node in cls.site.node.body.body:
            if type(node) is cst.FunctionDef:
                kept = cls.data.get(node.name.value)
                if kept is not None and not isinstance(kept, Unknown):
                    yield Site(cls.site.piece, node)
