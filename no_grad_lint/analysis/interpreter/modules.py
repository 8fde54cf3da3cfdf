"""Imports and the running of modules."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial

from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.escape import Footprint
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.state import LimitReached, Raised
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    CLOCK,
    Action,
    Class,
    Dict,
    Either,
    External,
    Function,
    Instance,
    Module,
    Scope,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.bodies import module_body
from no_grad_lint.analysis.lowered.effects import effects_of
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.text import Unreadable

STEPS_PER_RUN = 60_000  # for one top-level statement, one `setUp` or one test


def run_limited(vm: Machine, action: Action, give_up: Callable[[Unknown], object]) -> None:
    """Run something on a budget of its own. If a limit stops it, `give_up` must make unknown what it might do."""
    outer = vm.steps_left, vm.stack, vm.innermost_if, vm.loop_turns
    budget = min(STEPS_PER_RUN, vm.total_steps_left)
    vm.steps_left, vm.stack, vm.innermost_if, vm.loop_turns = budget, [], (0, None), 1
    try:
        action()
    except (LimitReached, RecursionError) as limit:
        vm.total_steps_left -= budget - vm.steps_left
        budget = vm.steps_left = STEPS_PER_RUN
        give_up(Unknown(str(limit) if type(limit) is LimitReached else "code that is nested too deeply"))
    finally:
        vm.total_steps_left -= budget - vm.steps_left
        vm.steps_left, vm.stack, vm.innermost_if, vm.loop_turns = outer


def run_module(vm: Machine, path: str, *, as_script: bool = False) -> Module:
    """Evaluate a file, once. A script may be run as such or imported. Raises `Unreadable`."""
    if path in vm.modules:
        return vm.modules[path]
    body = module_body(path, vm.resolver.files.read(path))
    statements = [each for each in body.statements if type(each) is form.Placed]
    name = os.path.basename(path.removesuffix(".py").removesuffix(os.sep + "__init__"))
    importer = vm.running
    with vm.lastingly() as older:
        module = vm.running = vm.modules[path] = Module(name, path, body)
        if as_script:
            module.data["__name__"] = Either(Unknown("how the file is run", is_free=True), "__main__", name)
        if type(registry := vm.external("sys.modules")) is Dict:
            registry.data.update(dict.fromkeys((name, "__main__") if as_script else (name,), module))
        try:
            if statements:
                scope = Scope(module, statements[0], None, module.data)
                scope.born = module.born
                is_lazy = not as_script and vm.library.imports_lazily(path)
                for each in statements:
                    if is_lazy and type(node := each.node) is form.Import and node.name != "*":
                        bound = node.alias or node.module.partition(".")[0]
                        module.deferred[bound] = partial(_import_late, vm, node, scope)
                        continue
                    run_limited(vm, partial(_run_past_errors, vm, each, scope), partial(_pass_over, vm, each, scope))
        finally:
            vm.running = importer
    for cells in {cells for cells, _, _ in older if cells.data is not module.data}:
        is_a_model = type(cells) is Class and cells.made_by is None
        vm.is_patched |= is_a_model or any(each.born <= cells.born < each.finished for each in vm.modules.values())
    module.finished = next(CLOCK)
    vm.library.defined(vm, module)
    return module


def _import_late(vm: Machine, node: form.Import, scope: Scope) -> Value:
    with vm.lastingly():
        ((name, value),) = imported_names(vm, node, scope).items()
    scope.module.deferred[name] = lambda: value
    return value


def _run_past_errors(vm: Machine, statement: form.Placed, scope: Scope) -> None:
    """Tests run where a script ends, as in `unittest.main()`, and what follows that runs on import."""
    assumed = vm.assumed
    if isinstance(statement.node, (form.Define, form.DefineClass, form.Import, form.Assign)):
        try:
            vm.block((statement,), scope)
        except Raised:
            vm.assumed = assumed
    else:
        vm.catch(partial(vm.block, (statement,), scope), lambda jump, exception: None, is_handling=False)


def _pass_over(vm: Machine, statement: form.Placed, scope: Scope, why: Unknown) -> None:
    rebinding = [form.Declare("global", name) for name in sorted(effects_of((statement,)).binds)]
    body = form.Body(lambda: ((*rebinding, statement), "plain"))
    code = form.Define("<module>", (), form.Signature(), False, None, body)
    Footprint(vm, [(Function(code, statement, scope, {}), "")]).apply(why)


def import_module(vm: Machine, name: str, importer: str) -> Value:
    """A project module, or the external name."""
    path = None
    if not is_library(name):
        path = vm.imports[importer, name] = vm.resolver.find(name, importer)
    if path is not None and not vm.library.is_opaque(path):
        try:
            return run_module(vm, path)
        except Unreadable as error:
            vm.unreadable.append(error)
    return vm.external(name.lstrip(".") or ".")


def module_attribute(vm: Machine, module: Module, name: str) -> Value:
    """A global of a module, a submodule of a package, or ABSENT."""
    if name in module.data:
        return module.data[name]
    if module.path.endswith("__init__.py"):
        submodule = import_module(vm, f".{name}", module.path)
        if type(submodule) is not External or vm.imports[module.path, f".{name}"]:
            return submodule
    return imported_late(vm, module, name)


def imported_late(vm: Machine, module: Module, name: str) -> Value:
    """What a module gets by an import that has waited, or may have by `import *` from one that is not evaluated."""
    if name in module.deferred:
        return module.deferred[name]()
    candidates = [vm.external(f"{star}.{name}") for star in reversed(module.stars)]
    return next((each for each in candidates if type(each) is not External), candidates[0] if candidates else ABSENT)


def imported_names(vm: Machine, node: form.Import, scope: Scope) -> dict[str, Value]:
    """What an import binds."""
    importer, source, name = scope.module.path, node.module, node.name
    module = import_module(vm, source, importer)
    is_sure = source in sys.stdlib_module_names or (type(module) is Module and not source.startswith("."))
    if vm.is_handling and not is_sure:
        installed = Unknown(f"whether `{source}` can be imported", is_free=True)
        vm.may_raise(installed, Instance(EXCEPTIONS["ModuleNotFoundError"]))
    if not name:
        top = source.partition(".")[0]
        if top != source and type(module) is Module:
            folder, _, last = source.rpartition(".")
            if type(package := vm.external(folder)) is External:  # for `a.b` to find, where `a` is only a folder
                package.members[last] = module
        return {node.alias: module} if node.alias else {top: import_module(vm, top, importer)}
    if name != "*" and type(module) is Module:
        return {node.alias: vm.expect(module_attribute(vm, module, name), f"{source}.{name}", ImportError)}
    if name != "*":
        return {node.alias: import_module(vm, f"{source}{'' if source.endswith('.') else '.'}{name}", importer)}
    if type(module) is not Module:
        scope.module.stars.append(source.lstrip("."))
        return {}
    scope.module.stars += module.stars
    listed = vm.cases(lambda: items_of(vm, module.data["__all__"])) if "__all__" in module.data else None
    if isinstance(listed, tuple):
        return {each: module_attribute(vm, module, each) for each in listed if isinstance(each, str)}
    scope.module.deferred |= module.deferred
    return {key: value for key, value in module.data.items() if isinstance(key, str) and not key.startswith("_")}
