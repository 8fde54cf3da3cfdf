"""Finds the op tests that come, in whole or in part, from code which is not evaluated, and so may make any check."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from no_grad_lint.analysis.analyzer.doubts import DoubtLog
from no_grad_lint.analysis.analyzer.recognition import looks_like_an_op_test, unseen_bases
from no_grad_lint.analysis.analyzer.syntax import nodes_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, External, Module
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.models.op_test import Harness
from no_grad_lint.model.facts import MissingBase, Remark
from no_grad_lint.paddle.harness import is_home_of_op_tests
from no_grad_lint.source.imports import module_of_class


def find_missing_bases(
    vm: Machine, harness: Harness, doubt_log: DoubtLog, module: Module, test_classes: Iterable[Class]
) -> tuple[MissingBase, ...]:
    """Return the op tests' bases whose modules cannot be found, and note a doubt for any other that is unknown."""
    if vm.unreadable:  # that is reported, and may be why a base is not known
        return ()
    missing = []
    for cls in test_classes:
        bases = unseen_bases(cls)
        if not (bases and cls.site and looks_like_an_op_test(cls, harness)):
            continue
        for base in bases:
            site = next(heir.site for heir in cls.mro if base in heir.bases) or cls.site
            home = _missing_module_of(base.name, vm)
            if home and site.name_span not in doubt_log.doubts:
                missing.append(MissingBase(home, site.name_span, Remark(cls.site.name_span, cls.name)))
            else:
                doubt_log.add(site, "a base that is not evaluated")
    homes = {base.module for base in missing}
    missing += [test for test in _imported_tests(vm, module) if test.module not in homes]
    return tuple(missing)


def _imported_tests(vm: Machine, module: Module) -> Iterator[MissingBase]:
    """Yield the op tests that a module imports from one that is missing. A runner collects them, as a factory may."""
    homes = {}
    for name, value in module.data.items():
        if type(value) is External and value.path.rpartition(".")[2].startswith("Test"):
            home = _missing_module_of(value.path, vm)
            if home and is_home_of_op_tests(home, module.path):
                homes[name] = home
    if not homes:
        return
    for site, _ in nodes_of(module.body, lambda text: "import" in text):
        if type(site.node) is form.Import and (name := site.node.alias) in homes:
            yield MissingBase(homes[name], site.span, Remark(site.span, name))


def _missing_module_of(class_name: str, vm: Machine) -> str | None:
    """Return the module in a class's dotted name if its import, or that of the package above it, led to no file."""
    paths = {name.lstrip("."): path for (_, name), path in vm.imports.items()}
    module = imported = module_of_class(class_name)
    while imported and imported not in paths:
        imported = imported.rpartition(".")[0]
    return module if imported and paths[imported] is None else None
