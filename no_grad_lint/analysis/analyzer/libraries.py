"""Tells which of the libraries that triage has left unevaluated a file's facts may depend on."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from no_grad_lint.analysis.analyzer.syntax import nodes_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import submodule_name
from no_grad_lint.analysis.interpreter.values import Module
from no_grad_lint.analysis.lowered import form
from no_grad_lint.model.facts import FileFacts, GradCheck

_IMPORT_STATEMENT = re.compile(r"^[ \t]*(?:import .*|from [\w.]+ import (?:\([^)]*\)|.*))$", re.MULTILINE)


def libraries_in_use(vm: Machine, libraries: Collection[str]) -> set[str]:
    """Return those of the libraries' modules that the evaluated code uses, rather than merely imports.

    Of a `conftest.py` only the top level counts, since its fixtures and hooks are not evaluated.
    """
    modules = vm.modules.values()
    code = "\n".join(map(_code_that_may_run, modules))
    words = {"*", *re.findall(r"\w+", code)}
    used = set()
    for module in modules:
        for variable, name in _imports_of(module):
            if variable in words:
                used.add(vm.resolver.find(name, module.path))
    for (_, name), path in vm.imports.items():
        if f'"{name}"' in code or f"'{name}'" in code:  # as `import_module` is given it
            used.add(path)
    return {path for path in libraries if path in used}


def _code_that_may_run(module: Module) -> str:
    """Return a module's text without its imports."""
    text = module.body.text or ""
    if module.name == "conftest":  # the text of a definition is its header alone
        text = "\n".join(
            statement.source.text for statement in module.body.statements if type(statement) is form.Placed
        )
    return _IMPORT_STATEMENT.sub("", text)


def are_determined(facts: FileFacts) -> bool:
    """Tell whether all of a file's checks are known, so that evaluating more code could tell nothing new of them."""
    if facts.may_hide_checks:
        return False
    return all(_is_determined(check) for cls in facts.classes for check in cls.checks)


def _is_determined(check: GradCheck) -> bool:
    knows_op = check.op_type is not None or check.op_unset
    knows_set = check.names_are_known and not check.is_doubtful
    return knows_op and knows_set and check.inputs_are_known and check.checked is not None


def _imports_of(module: Module) -> Iterator[tuple[str, str]]:
    """Yield each variable that a module imports, with the name of each module that it may stand for or come from."""
    for (_, node), _ in nodes_of(module.body, lambda text: "import" in text):
        if type(node) is form.Import:
            package = node.module.partition(".")[0]
            other = submodule_name(node.module, node.name) if node.name else package
            variable = node.alias or node.name or package
            yield variable, node.module
            yield variable, other
