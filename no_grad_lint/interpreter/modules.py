"""Imports and the running of modules. An imported module is evaluated only once one of its names is used."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

import libcst as cst

from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.state import Action, LimitReached, Raised
from no_grad_lint.interpreter.values import ABSENT, Either, External, Module, Scope, Unknown, Value, alternatives
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.nodes import dotted_name
from no_grad_lint.source.syntax import Site, parse
from no_grad_lint.source.text import Unreadable

STEPS_PER_RUN = 60_000  # for one top-level statement, one `setUp` or one test


class Deferred(Unknown):
    """An imported name whose module has not been needed yet."""

    __slots__ = ("load",)

    def __init__(self, name: str, load: Action) -> None:
        self.reason, self.load = f"the import of `{name}`", load

    def merged(self, other: Unknown) -> None:
        return None


def force(vm: Machine, value: Value) -> Value:
    if type(value) is Deferred:
        return value.load()
    if type(value) is Either and any(type(each) is Deferred for each in alternatives(value)):
        return vm.each(value, partial(force, vm))
    return value


def run_limited(vm: Machine, site: Site, action: Action) -> bool:
    """Run something on a budget of its own. If a limit stops it, note that at `site` and return False."""
    outer = vm.steps_left, vm.stack, vm.last_if, vm.loop_turns, vm.is_trying
    budget = min(STEPS_PER_RUN, vm.total_steps_left)
    vm.steps_left, vm.stack, vm.last_if, vm.loop_turns, vm.is_trying = budget, [], 0, 1, False
    try:
        action()
    except LimitReached as limit:
        vm.limits.setdefault(site, str(limit))
    except RecursionError:
        vm.limits.setdefault(site, "it is nested too deeply")
    else:
        return True
    finally:
        vm.total_steps_left -= budget - vm.steps_left
        vm.steps_left, vm.stack, vm.last_if, vm.loop_turns, vm.is_trying = outer
    return False


def run_module(vm: Machine, path: str, name: str | None = None) -> Module:
    """Evaluate a file, once. Raises `Unreadable`."""
    if path in vm.modules:
        return vm.modules[path]
    piece = parse(path, vm.resolver.files.read(path))
    statements = piece.statements
    name = name or os.path.basename(path.removesuffix(".py").removesuffix(os.sep + "__init__"))
    module = vm.modules[path] = Module(name, piece)
    vm.write(vm.external("sys.modules"), name, module)
    scope = Scope(module, piece, None, module.data)
    scope.born = module.born
    importer, vm.running = vm.running, module
    try:
        with vm.unconditionally():
            for statement in statements:
                run_limited(vm, Site(piece, statement), partial(_run_past_errors, vm, statement, scope))
    finally:
        vm.running = importer
    return module


def _run_past_errors(vm: Machine, statement: cst.BaseStatement, scope: Scope) -> None:
    """A module that raises, such as to skip itself on this device, may not do so on another."""
    try:
        vm.eval(statement, scope)
    except Raised:
        return


def import_module(vm: Machine, name: str, importer: str) -> Value:
    """A project module, or the external name."""
    path = None
    if not is_library(name):
        path = vm.imports[importer, name] = vm.resolver.find(name, importer)
    if path is not None and not vm.library.is_opaque(name, path):
        try:
            return run_module(vm, path)
        except Unreadable as error:
            vm.unreadable.append(error)
    return vm.external(name.lstrip(".") or ".")


def import_name(vm: Machine, module_name: str, name: str, importer: str) -> Value:
    """What `from module_name import name` gives."""
    module = import_module(vm, module_name, importer)
    if type(module) is Module:
        return vm.expect(module_attribute(vm, module, name), f"{module_name}.{name}")
    return import_module(vm, f"{module_name}{'' if module_name.endswith('.') else '.'}{name}", importer)


def module_attribute(vm: Machine, module: Module, name: str) -> Value:
    """A global of a module, a submodule of a package, or ABSENT."""
    found = module.data.get(name, ABSENT)
    if found is not ABSENT and (type(found) is not Deferred or (module, name) not in vm.importing):
        vm.importing.add((module, name))
        try:
            return force(vm, found)
        finally:
            vm.importing.discard((module, name))
    if module.path.endswith("__init__.py"):
        submodule = import_module(vm, f".{name}", module.path)
        if type(submodule) is not External or vm.imports[module.path, f".{name}"]:
            return submodule
    return starred(vm, module, name)


def starred(vm: Machine, module: Module, name: str) -> Value:
    """What a module may have got by `import *` from one that is not evaluated."""
    candidates = [vm.external(f"{star}.{name}") for star in reversed(module.stars)]
    return next((each for each in candidates if type(each) is not External), candidates[0] if candidates else ABSENT)


def _defer(vm: Machine, name: str, load: Action) -> Value:
    """Libraries cost nothing to import, so only the others wait."""
    if is_library(name):
        return load()
    loaded: list[Value] = []

    def once() -> Value:
        if not loaded:
            loaded.append(load())
        return loaded[0]

    return Deferred(name, once)


def _note_risk(vm: Machine, name: str, importer: str) -> None:
    """An import that does not lead to a project file may raise, for all that is known."""
    if is_library(name) or vm.imports.setdefault((importer, name), vm.resolver.find(name, importer)) is None:
        vm.opaque_operations += 1


def run_import(vm: Machine, node: cst.Import, scope: Scope, bind: Callable[[str, Value], None]) -> None:
    importer = scope.module.path
    for alias in node.names:
        name = dotted_name(alias.name)
        _note_risk(vm, name, importer)
        module = _defer(vm, name, partial(import_module, vm, name, importer))
        if alias.asname:
            bind(dotted_name(alias.asname.name), module)
        elif "." in name:
            if not is_library(name):
                vm.externals[name] = force(vm, module)  # for `a.b` to find, where `a` is no more than a folder
            top = name.partition(".")[0]
            bind(top, _defer(vm, top, partial(import_module, vm, top, importer)))
        else:
            bind(name, module)


def run_import_from(vm: Machine, node: cst.ImportFrom, scope: Scope, bind: Callable[[str, Value], None]) -> None:
    importer = scope.module.path
    source = "." * len(node.relative) + dotted_name(node.module)
    _note_risk(vm, source, importer)
    if not isinstance(node.names, cst.ImportStar):
        for alias in node.names:
            name = dotted_name(alias.name)
            value = _defer(vm, f"{source}.{name}", partial(import_name, vm, source, name, importer))
            bind(dotted_name(alias.asname.name) if alias.asname else name, value)
    elif type(module := import_module(vm, source, importer)) is Module:
        scope.module.stars += module.stars
        for name, value in list(module.data.items()):
            if isinstance(name, str) and not name.startswith("_"):
                bind(name, value)
    else:
        scope.module.stars.append(source.lstrip("."))
