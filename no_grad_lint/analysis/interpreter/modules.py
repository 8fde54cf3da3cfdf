"""Imports modules and runs their top level."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial

from no_grad_lint.analysis.interpreter.budget import BUDGET, steps_to_parse
from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.escape import Footprint
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.state import LimitReached, Raised, Trail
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

# For one top-level statement, one `setUp` or one test: its statements and calls, and its share of the file's budget.
_STEPS_PER_RUN = 60_000
_BUDGET_PER_RUN = 400_000

SCRIPT_OR_IMPORT = "how the file is run"  # the reason of the condition that is true where `__name__` is "__main__"


def run_limited(vm: Machine, action: Action, give_up: Callable[[Unknown], object]) -> None:
    """Run `action` on a budget of steps of its own.

    If a limit stops it, `give_up` is called with the reason, and must make unknown all that `action` might do.
    """
    saved = (vm.steps_left, vm.stack, vm.innermost_if, vm.loop_turns)
    outer_share = BUDGET.left - vm.run_ends_at
    vm.run_ends_at = max(BUDGET.left - _BUDGET_PER_RUN, 0)
    vm.steps_left = _STEPS_PER_RUN
    vm.stack = []
    vm.innermost_if = (0, None)
    vm.loop_turns = 1
    try:
        action()
    except (LimitReached, RecursionError) as limit:
        vm.steps_left = _STEPS_PER_RUN  # giving up takes steps too
        vm.run_ends_at = 0
        reason = str(limit) if type(limit) is LimitReached else "code that is nested too deeply"
        give_up(Unknown(reason))
    finally:
        vm.steps_left, vm.stack, vm.innermost_if, vm.loop_turns = saved
        vm.run_ends_at = max(BUDGET.left - outer_share, 0)


def run_module(vm: Machine, path: str, *, as_script: bool = False) -> Module:
    """Evaluate a file, unless that has been done, and return its module. This may raise `Unreadable`.

    With `as_script`, the evaluation covers both running the file and importing it.
    """
    if path in vm.modules:
        return vm.modules[path]
    data = vm.resolver.files.read(path)
    body = module_body(path, data)
    parsing_steps = steps_to_parse(data)
    BUDGET.charge(parsing_steps)
    vm.run_ends_at = max(vm.run_ends_at - parsing_steps, 0)  # the importing statement is not cut short for that
    statements = [statement for statement in body.statements if type(statement) is form.Placed]
    importer = vm.running_module
    with vm.without_undo() as writes_to_older_cells:
        module = _register_module(vm, path, body, as_script=as_script)
        try:
            if statements:
                scope = Scope(module, statements[0], None, module.data)
                scope.created_at = module.created_at
                defers_imports = not as_script and vm.library.imports_lazily(path)
                for statement in statements:
                    node = statement.node
                    if defers_imports and type(node) is form.Import and node.name != "*":
                        bound_name = node.alias or node.module.partition(".")[0]
                        module.deferred[bound_name] = partial(_run_deferred_import, vm, node, scope)
                    else:
                        run = partial(_run_ignoring_exceptions, vm, statement, scope)
                        run_limited(vm, run, give_up=partial(_pass_over, vm, statement, scope))
        finally:
            vm.running_module = importer
    if _patches_other_code(vm, module, writes_to_older_cells):
        vm.is_patched = True
    module.finished_at = next(CLOCK)
    vm.library.defined(vm, module)
    return module


def _register_module(vm: Machine, path: str, body: form.Body, *, as_script: bool) -> Module:
    """Create a file's module, make it the running one, and enter it in `sys.modules`."""
    name = os.path.basename(path.removesuffix(".py").removesuffix(os.sep + "__init__"))
    module = Module(name, path, body)
    vm.modules[path] = module
    vm.running_module = module
    if as_script:
        module.data["__name__"] = Either(Unknown(SCRIPT_OR_IMPORT, varies_by_run=True), "__main__", name)
    sys_modules = vm.external("sys.modules")
    if type(sys_modules) is Dict:
        sys_modules.data[name] = module
        if as_script:
            sys_modules.data["__main__"] = module
    return module


def _patches_other_code(vm: Machine, module: Module, writes: Trail) -> bool:
    """Tell whether a module's writes change the model of a library's class, or what a finished module created."""
    for cells in {cells for cells, _, _ in writes if cells.data is not module.data}:
        BUDGET.charge(len(vm.modules) // 8)
        if type(cells) is Class and cells.made_by is None:
            return True
        if any(other.created_at <= cells.created_at < other.finished_at for other in vm.modules.values()):
            return True
    return False


def _run_deferred_import(vm: Machine, node: form.Import, scope: Scope) -> Value:
    """Run an import that has waited until its name was used, and return the value, which is kept for later uses."""
    with vm.without_undo():
        [(name, value)] = imported_names(vm, node, scope).items()
    scope.module.deferred[name] = lambda: value
    return value


def _run_ignoring_exceptions(vm: Machine, statement: form.Placed, scope: Scope) -> None:
    """Run a top-level statement, and go on even where it raises.

    A statement such as `unittest.main()` ends a script, but the tests still run, and an import runs what follows it.
    """
    assumed = vm.assumed
    if isinstance(statement.node, (form.Define, form.DefineClass, form.Import, form.Assign)):
        try:
            vm.block((statement,), scope)
        except Raised:
            vm.assumed = assumed
    else:
        vm.catch(partial(vm.block, (statement,), scope), lambda jump, exception: None, may_catch=False)


def _pass_over(vm: Machine, statement: form.Placed, scope: Scope, why: Unknown) -> None:
    """Make unknown all that a top-level statement may do, by treating it as a function whose variables are global."""
    declarations = [form.Declare("global", name) for name in sorted(effects_of((statement,)).binds)]
    body = form.Body(lambda: ((*declarations, statement), "plain"))
    code = form.Define("<module>", (), form.Signature(), is_async=False, at=None, body=body)
    function = Function(code, statement, scope, {})
    Footprint(vm, [(function, "")]).apply(why)


def import_module(vm: Machine, name: str, importer: str) -> Value:
    """Return the project's module of that name, evaluated, or else what the name stands for as an external one."""
    path = None
    if not is_library(name):
        path = vm.resolver.find(name, importer)
        vm.imports[importer, name] = path
    if path is not None and not vm.library.is_opaque(path):
        try:
            return run_module(vm, path)
        except Unreadable as error:
            vm.unreadable.append(error)
    return vm.external(name.lstrip(".") or ".")


def module_attribute(vm: Machine, module: Module, name: str) -> Value:
    """Return a global of a module, a submodule of a package, or ABSENT."""
    if name in module.data:
        return module.data[name]
    if module.path.endswith("__init__.py"):
        submodule = import_module(vm, f".{name}", module.path)
        if type(submodule) is not External or vm.imports[module.path, f".{name}"]:
            return submodule
    return lazily_imported(vm, module, name)


def lazily_imported(vm: Machine, module: Module, name: str) -> Value:
    """Return a global that comes from a deferred import or an `import *` of an external module, or ABSENT.

    Any external module may have the name. One that has a model of it is preferred, and then the last one imported.
    """
    if name in module.deferred:
        return module.deferred[name]()
    candidates = [vm.external(f"{source}.{name}") for source in reversed(module.star_imports)]
    for candidate in candidates:
        if type(candidate) is not External:
            return candidate
    return candidates[0] if candidates else ABSENT


def imported_names(vm: Machine, node: form.Import, scope: Scope) -> dict[str, Value]:
    """Run an import, and return the variables that it binds."""
    importer = scope.module.path
    source = node.module
    module = import_module(vm, source, importer)
    cannot_fail = source in sys.stdlib_module_names or (type(module) is Module and not source.startswith("."))
    if vm.may_catch and not cannot_fail:
        why = Unknown(f"whether `{source}` can be imported", varies_by_run=True)
        vm.may_raise(why, Instance(EXCEPTIONS["ModuleNotFoundError"]))

    if not node.name:  # `import a.b`
        top_name = source.partition(".")[0]
        if top_name != source and type(module) is Module:
            package_name, _, module_name = source.rpartition(".")
            package = vm.external(package_name)
            if type(package) is External:  # so that `a.b` finds the module where `a` is only a folder
                package.members[module_name] = module
        if node.alias:
            return {node.alias: module}
        return {top_name: import_module(vm, top_name, importer)}
    if node.name == "*":
        return _import_star(vm, source, module, scope.module)
    if type(module) is Module:
        value = module_attribute(vm, module, node.name)
        may_be_a_missing_module = value is ABSENT and module.path.endswith("__init__.py")
        if vm.may_catch or not may_be_a_missing_module:
            return {node.alias: vm.expect(value, f"{source}.{node.name}", ImportError)}
    return {node.alias: import_module(vm, submodule_name(source, node.name), importer)}


def submodule_name(package: str, name: str) -> str:
    """Return the module that `from package import name` would import. A relative package may be only dots."""
    return package + name if package.endswith(".") else f"{package}.{name}"


def _import_star(vm: Machine, source: str, module: Value, importer: Module) -> dict[str, Value]:
    """Return the variables that `from source import *` binds, and leave the rest for `lazily_imported` to find."""
    if type(module) is not Module:
        importer.star_imports.append(source.lstrip("."))
        return {}
    importer.star_imports += module.star_imports
    if "__all__" in module.data:
        exported = vm.split_cases(lambda: items_of(vm, module.data["__all__"]))
        if isinstance(exported, tuple):
            return {name: module_attribute(vm, module, name) for name in exported if isinstance(name, str)}
    importer.deferred |= module.deferred
    return {name: value for name, value in module.data.items() if isinstance(name, str) and not name.startswith("_")}
