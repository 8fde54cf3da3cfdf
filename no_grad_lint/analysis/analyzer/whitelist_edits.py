"""Finds code that changes the whitelist's lists, through any alias, and whether or not that code runs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from no_grad_lint.analysis.analyzer.aliases import Aliases, whitelist_target
from no_grad_lint.analysis.analyzer.syntax import Enclosing, Occurrence, nodes_of
from no_grad_lint.analysis.interpreter.values import External, Invocation, Module
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site, dotted_name
from no_grad_lint.analysis.triage.calls import names_whitelist
from no_grad_lint.model.facts import Remark

# The methods that change their receiver, and the functions that change what their first argument names.
_MUTATOR = re.compile(r"add|append|clear|discard|extend|insert|pop|remove|setdefault|update|__(set|del|i[^nt])\w+__")
_PATCHER = re.compile(r"patch|object|multiple|dict|(set|del)(attr|item)|iadd|iconcat")

Changes = Iterator[tuple[form.Node, set[str]]]  # nodes, each with the dotted names that it may change


class WhitelistEditFinder:
    """Finds edits to the whitelist both in a file's syntax and in its evaluation.

    Only the syntax shows edits that never run, and only evaluation shows those made through a function's parameter.
    """

    def __init__(self, whitelist_modules: Collection[str]) -> None:
        self._whitelist_modules = whitelist_modules
        self._observed_edits: list[Remark] = []

    def observe(self, callee: External, call: Invocation) -> None:
        """Record a call if it is to a method that changes the whitelist."""
        owner, _, method = callee.path.rpartition(".")
        if not _MUTATOR.fullmatch(method) or call.site is None:
            return
        if target := whitelist_target(owner, self._whitelist_modules):
            self._observed_edits.append(Remark(call.site.name_span, target))

    def can_reach_whitelist(self, module: Module) -> bool:
        """Tell whether a module names the whitelist, or holds it in a global."""
        text = module.body.text or ""
        return names_whitelist(text.encode(), self._whitelist_modules) or bool(self._whitelist_globals(module))

    def edits_in(self, module: Module) -> tuple[Remark, ...]:
        """Return the edits that were observed and those that a module spells out, one for each place."""
        edits = {edit.span: edit for edit in self._observed_edits}
        if self.can_reach_whitelist(module):
            for edit in self._edits_in_syntax(module):
                edits[edit.span] = edit
        return tuple(edits.values())

    def _whitelist_globals(self, module: Module, prefix: str = "") -> dict[str, str]:
        """Map each global that holds the whitelist or one of its lists to the dotted name of what it holds.

        The globals of directly imported modules count too, as `module.name`.
        """
        paths = {}
        for name, value in module.data.items():
            if type(value) is External and whitelist_target(value.path, self._whitelist_modules):
                paths[f"{prefix}{name}"] = value.path
            elif type(value) is Module and not prefix:
                paths |= self._whitelist_globals(value, f"{name}.")
        return paths

    def _edits_in_syntax(self, module: Module) -> Iterator[Remark]:
        aliases = Aliases(self._whitelist_modules, self._whitelist_globals(module))
        for site, enclosing in _nodes_that_use(aliases, module):
            aliases.learn(site.node, enclosing)  # again, so that the latest assignment above an edit counts
            for node, paths in _changes_by(site.node, enclosing, aliases):
                targets = (whitelist_target(path, self._whitelist_modules) for path in paths)
                target = min(filter(None, targets), default=None)
                if target:
                    yield Remark(Site(site.origin, node).name_span, target)


def _nodes_that_use(aliases: Aliases, module: Module) -> list[Occurrence]:
    """Return the nodes of the statements that mention an alias of the whitelist, learning the aliases on the way.

    A name may be used above the line that binds it, so the search is repeated until it finds no new name.
    """
    nodes: list[Occurrence] = []
    words: set[str] = set()
    while new_words := aliases.search_words() - words:
        words |= new_words
        pattern = re.compile("|".join(map(re.escape, words)))
        nodes = list(nodes_of(module.body, pattern.search))
        for site, enclosing in nodes:
            aliases.learn(site.node, enclosing)
    return nodes


def _changes_by(node: form.Node, enclosing: Enclosing, aliases: Aliases) -> Changes:
    """Yield what an assignment, a `del` or a call may change."""
    match node:
        case form.Update(target):
            yield target, aliases.paths_of(target, enclosing)
            yield from _changes_by_store(target, enclosing, aliases)
        case form.Assign(targets):
            for target in targets:
                yield from _changes_by_store(target, enclosing, aliases)
        case form.Call():
            yield from _changes_by_call(node, enclosing, aliases)


def _changes_by_store(target: form.Expression, enclosing: Enclosing, aliases: Aliases) -> Changes:
    """Yield what storing into an attribute or an item changes. Rebinding a plain variable changes nothing."""
    match target:
        case form.Display(_, items):
            for item in items:
                yield from _changes_by_store(item, enclosing, aliases)
        case form.Attribute(owner, name):
            yield target, {f"{path}.{name}" for path in aliases.paths_of(owner, enclosing)}
        case form.Subscript(owner):
            yield target, aliases.paths_of(target, enclosing) or aliases.paths_of(owner, enclosing)


def _changes_by_call(call: form.Call, enclosing: Enclosing, aliases: Aliases) -> Changes:
    """Yield what a call changes by calling a mutating method, by passing one on, or by patching."""
    keyword_values = [keyword.value for keyword in call.keywords]
    for argument in (*call.args, *keyword_values):
        if type(argument) is form.Attribute and _MUTATOR.fullmatch(argument.name):
            yield argument, aliases.paths_of(argument.owner, enclosing)
    callee = call.callee
    if type(callee) is form.Attribute and _MUTATOR.fullmatch(callee.name):
        receiver = callee.owner
        if dotted_name(receiver) == "list" and call.args:  # as in `list.append(names, name)`
            receiver = call.args[0]
        yield call, aliases.paths_of(receiver, enclosing)
    elif call.args and _is_patch(call, enclosing, aliases):
        yield call, aliases.paths_named_by(call, enclosing)


def _is_patch(call: form.Call, enclosing: Enclosing, aliases: Aliases) -> bool:
    """Tell whether a call is to `patch`, `setattr` or their like, under whatever name it was imported."""
    if dotted_name(call.callee) == "dict":  # the builtin, not `patch.dict`
        return False
    imported_names = [path.rpartition(".")[2] for path in aliases.paths_of(call.callee, enclosing)]
    return any(_PATCHER.fullmatch(name) for name in (call.name, *imported_names))
