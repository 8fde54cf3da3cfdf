"""Finds code that changes the whitelist's lists, by whatever name it has them, reachable or not."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from no_grad_lint.analysis.analyzer.aliases import Aliases, Within, describe_target
from no_grad_lint.analysis.analyzer.syntax import nodes_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import External, Invocation, Module
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site, dotted_name
from no_grad_lint.analysis.triage.calls import names_whitelist
from no_grad_lint.model.facts import Remark

_MUTATOR = re.compile(r"add|append|clear|discard|extend|insert|pop|remove|setdefault|update|__(set|del|i[^nt])\w+__")
_PATCHER = re.compile(r"patch|object|multiple|dict|(set|del)(attr|item)|iadd|iconcat")

Changes = Iterator[tuple[form.Node, set[str]]]  # nodes, each with the dotted names that it may change


class WhitelistWatch:
    """The syntax shows edits that never run; evaluation shows those made through a function's parameter."""

    def __init__(self, vm: Machine, modules: Collection[str]) -> None:
        self._vm, self._modules = vm, modules
        self._observed: list[Remark] = []

    def observe(self, callee: External, call: Invocation) -> None:
        owner, _, name = callee.path.rpartition(".")
        if _MUTATOR.fullmatch(name) and call.site and (target := describe_target(owner, self._modules)):
            self._observed.append(Remark(call.site.name_span, target))

    def is_in_reach_of(self, module: Module) -> bool:
        return names_whitelist((module.body.text or "").encode(), self._modules) or bool(self._held_by(module))

    def edits_in(self, module: Module) -> tuple[Remark, ...]:
        written = self._written(module) if self.is_in_reach_of(module) else ()
        return tuple({edit.span: edit for edit in (*self._observed, *written)}.values())

    def _held_by(self, module: Module, prefix: str = "") -> dict[str, str]:
        """The globals that have the whitelist or a list of it, with their dotted names."""
        found = {}
        for name, value in module.data.items():
            if type(value) is External and describe_target(value.path, self._modules):
                found[f"{prefix}{name}"] = value.path
            elif type(value) is Module and not prefix:
                found |= self._held_by(value, f"{name}.")
        return found

    def _written(self, module: Module) -> Iterator[Remark]:
        aliases, words = Aliases(self._modules, self._held_by(module)), set[str]()
        nodes = []
        while not words >= aliases.words:  # a name may be used above the line that binds it
            words |= aliases.words
            nodes = list(nodes_of(module.body, re.compile("|".join(map(re.escape, words))).search))
            for site, within in nodes:
                aliases.learn(site.node, within)
        for site, within in nodes:
            aliases.learn(site.node, within)
            for node, paths in _changed_by(site.node, within, aliases):
                if target := min(filter(None, (describe_target(path, self._modules) for path in paths)), default=None):
                    yield Remark(Site(site.origin, node).name_span, target)


def _changed_by(node: form.Node, within: Within, aliases: Aliases) -> Changes:
    match node:
        case form.Update(target):
            yield target, aliases.paths_of(target, within)
            yield from _stored_into(target, within, aliases)
        case form.Assign(targets):
            for target in targets:
                yield from _stored_into(target, within, aliases)
        case form.Call(callee, args):
            for callback in (*args, *(each.value for each in node.keywords)):
                if type(callback) is form.Attribute and _MUTATOR.fullmatch(callback.name):
                    yield callback, aliases.paths_of(callback.owner, within)
            if type(callee) is form.Attribute and _MUTATOR.fullmatch(callee.name):
                is_unbound = dotted_name(callee.owner) == "list" and args
                yield node, aliases.paths_of(args[0] if is_unbound else callee.owner, within)
            elif args and dotted_name(callee) != "dict":
                names = (node.name, *(path.rpartition(".")[2] for path in aliases.paths_of(callee, within)))
                if any(map(_PATCHER.fullmatch, names)):
                    yield node, aliases.named_by(args[0], args[1] if args[1:] else None, within)


def _stored_into(target: form.Expression, within: Within, aliases: Aliases) -> Changes:
    """Rebinding a variable of one's own changes nothing; storing into an attribute or an item does."""
    match target:
        case form.Display(_, items):
            for item in items:
                yield from _stored_into(item, within, aliases)
        case form.Attribute(owner, name):
            yield target, {f"{path}.{name}" for path in aliases.paths_of(owner, within)}
        case form.Subscript(owner):
            yield target, aliases.paths_of(target, within) or aliases.paths_of(owner, within)
