"""Finds code that changes the whitelist's lists, by whatever name it has them, reachable or not."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

import libcst as cst

from no_grad_lint.analyzer.aliases import Aliases, describe_target
from no_grad_lint.analyzer.scan import nodes_of
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.modules import force, run_limited
from no_grad_lint.interpreter.values import Call, External, Module
from no_grad_lint.model.facts import Remark
from no_grad_lint.paddle.harness import is_harness
from no_grad_lint.source.nodes import called_name, dotted_name
from no_grad_lint.source.syntax import Site
from no_grad_lint.source.text import Unreadable

_MUTATOR = re.compile(r"add|append|clear|discard|extend|insert|pop|remove|setdefault|update|__(set|del|i[^nt])\w+__")
_PATCHER = re.compile(r"patch|object|multiple|dict|(set|del)(attr|item)|iadd|iconcat")

Changes = Iterator[tuple[cst.CSTNode, set[str]]]  # nodes, each with the dotted names that it may change


class WhitelistWatch:
    """The syntax shows edits that never run; evaluation shows those made through a function's parameter."""

    def __init__(self, vm: Machine, modules: Collection[str]) -> None:
        self._vm, self._modules = vm, modules
        self._observed: list[Remark] = []

    def observe(self, callee: External, call: Call) -> None:
        owner, _, name = callee.path.rpartition(".")
        first = call.get(0)
        changed = owner if _MUTATOR.fullmatch(name) else first if name == "patch" and isinstance(first, str) else ""
        if call.site and (target := describe_target(changed, self._modules)):
            self._observed.append(Remark(call.site.name_span, target))

    def edits_in(self, module: Module) -> tuple[Remark, ...]:
        imported = self._held_through_imports(module)
        written = self._written(module, imported) if imported or self.is_named_in(module.path) else ()
        return tuple({edit.span: edit for edit in (*self._observed, *written)}.values())

    def is_named_in(self, path: str) -> bool:
        try:
            data = self._vm.resolver.files.read(path)
        except Unreadable:
            return False
        return not is_harness(path, data) and any(name.encode() in data for name in self._modules)

    def _held_through_imports(self, module: Module) -> dict[str, str]:
        """The globals that have the whitelist or a list of it from another module, with their dotted names."""
        vm, found = self._vm, {}

        def follow(holder: Module, prefix: str) -> None:
            for name, deferred in list(holder.data.items()):
                value = force(vm, deferred)
                if type(value) is External and describe_target(value.path, self._modules):
                    found[f"{prefix}{name}"] = value.path
                elif type(value) is Module and not prefix:
                    follow(value, f"{name}.")

        sources = {path for (importer, _), path in vm.imports.items() if path and importer == module.path}
        if any(map(self.is_named_in, sources)):
            run_limited(vm, Site(module.piece, module.piece.statements[0]), lambda: follow(module, ""))
        return found

    def _written(self, module: Module, imported: dict[str, str]) -> Iterator[Remark]:
        nodes, aliases = nodes_of(module.piece, lambda text: True), Aliases(self._modules, imported)
        for site, scope in nodes:  # once beforehand, for a name that is used above the line that binds it
            aliases.learn(site, scope)
        for site, scope in nodes:
            aliases.learn(site, scope)
            for node, paths in _changed_by(site.node, scope, aliases):
                if target := min(filter(None, (describe_target(path, self._modules) for path in paths)), default=None):
                    yield Remark(Site(site.piece, node).name_span, target)


def _changed_by(node: cst.CSTNode, scope: tuple[Site, ...], aliases: Aliases) -> Changes:
    match node:
        case cst.AugAssign(target=target):
            yield target, aliases.paths_of(target, scope)
            yield from _stored_into(target, scope, aliases)
        case cst.AssignTarget(target=target) | cst.AnnAssign(target=target) | cst.Del(target=target):
            yield from _stored_into(target, scope, aliases)
        case cst.Arg(value=cst.Attribute(value=owner, attr=method) as callback) if _MUTATOR.fullmatch(method.value):
            yield callback, aliases.paths_of(owner, scope)
        case cst.Call(func=cst.Attribute(value=owner, attr=method), args=args) if _MUTATOR.fullmatch(method.value):
            is_unbound = dotted_name(owner) == "list" and args
            yield node, aliases.paths_of(args[0].value if is_unbound else owner, scope)
        case cst.Call(func=function, args=[first, *rest]) if dotted_name(function) != "dict":
            names = (called_name(node) or "", *(path.rpartition(".")[2] for path in aliases.paths_of(function, scope)))
            if any(map(_PATCHER.fullmatch, names)):
                yield node, aliases.named_by(first.value, rest[0].value if rest else None, scope)


def _stored_into(target: cst.BaseExpression, scope: tuple[Site, ...], aliases: Aliases) -> Changes:
    """Rebinding a variable of one's own changes nothing; storing into an attribute or an item does."""
    match target:
        case cst.Tuple(elements=elements) | cst.List(elements=elements):
            for element in elements:
                yield from _stored_into(element.value, scope, aliases)
        case cst.Attribute(value=owner, attr=attr):
            yield target, {f"{path}.{attr.value}" for path in aliases.paths_of(owner, scope)}
        case cst.Subscript(value=owner):
            yield target, aliases.paths_of(target, scope) or aliases.paths_of(owner, scope)
