"""Finds the op tests that have a base which is not evaluated, and so may inherit any check."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from no_grad_lint.analysis.analyzer.doubts import DoubtLog
from no_grad_lint.analysis.analyzer.recognition import looks_like_an_op_test
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class
from no_grad_lint.analysis.models.library import is_unresolved_base
from no_grad_lint.analysis.models.op_test import Harness
from no_grad_lint.model.facts import MissingBase, Remark
from no_grad_lint.source.imports import module_of_class


def find_missing_bases(
    vm: Machine, harness: Harness, doubt_log: DoubtLog, test_classes: Iterable[Class]
) -> tuple[MissingBase, ...]:
    """Return the op tests' bases whose modules cannot be found, and note a doubt for any other that is unknown."""
    if vm.unreadable:  # that is reported, and may be why a base is not known
        return ()
    missing = []
    paths = {name.lstrip("."): path for (_, name), path in vm.imports.items()}
    for cls in test_classes:
        if not (cls.site and any(map(is_unresolved_base, cls.mro)) and looks_like_an_op_test(cls, harness)):
            continue
        test = Remark(cls.site.name_span, cls.name)
        for heir in cls.mro:
            for base in filter(is_unresolved_base, heir.bases):
                module = module_of_class(base.name)
                site = heir.site or cls.site
                if _is_missing(module, paths) and site.name_span not in doubt_log.doubts:
                    missing.append(MissingBase(module, site.name_span, test))
                else:
                    doubt_log.add(site, f"a base of `{heir.name}` that is not evaluated")
    return tuple(missing)


def _is_missing(module: str, paths: Mapping[str, str | None]) -> bool:
    """Tell whether the import that stands for a module, its own or that of a package above it, led to no file."""
    while module and module not in paths:
        module = module.rpartition(".")[0]
    return bool(module) and paths[module] is None
