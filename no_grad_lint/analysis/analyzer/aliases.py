"""Follows the names under which a file holds the whitelist and its lists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from no_grad_lint.analysis.analyzer.syntax import Enclosing, innermost
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Expression, dotted_name
from no_grad_lint.paddle.harness import LIST_SPELLINGS

_LOOKUP_FUNCTIONS = frozenset({"getattr", "vars", "import_module", "__import__"})
_WHOLE_WHITELIST = "the whitelist"


def whitelist_target(path: str, whitelist_modules: Collection[str]) -> str | None:
    """Return the name of the list that a dotted name leads to, "the whitelist" for its module, or else None.

    In a dotted name, `*` stands for an attribute whose name is computed.
    """
    parts = path.split(".")
    for index, part in enumerate(parts):
        if part not in whitelist_modules:
            continue
        members = parts[index + 1 :]
        if not members or members[0] == "*":
            return _WHOLE_WHITELIST
        return members[0] if members[0] in LIST_SPELLINGS else None
    return None


class Aliases:
    """Maps a file's variables to the dotted names of what they may hold, such as the whitelist or one of its lists.

    It is fed the file's nodes through `learn`, and a later assignment replaces an earlier one.
    """

    def __init__(self, whitelist_modules: Collection[str], imported: Mapping[str, str]) -> None:
        self._whitelist_modules = whitelist_modules
        self._paths = defaultdict(set, {name: {path} for name, path in imported.items()})  # by `_variable_key`

    def search_words(self) -> set[str]:
        """Return the identifiers that lead to the whitelist. Code that has none of them cannot get at it."""
        words = set(self._whitelist_modules)
        for key, paths in self._paths.items():
            if any(whitelist_target(path, self._whitelist_modules) for path in paths):
                variable = key.partition(" ")[0]
                words.add(variable.rpartition(".")[2])
        return words

    def learn(self, node: form.Node, enclosing: Enclosing) -> None:
        """Record the variables that a node binds, if it binds any."""
        match node:
            case form.Import(module, "*"):
                for name in LIST_SPELLINGS:
                    self._paths[name].add(f"{module}.{name}")
            case form.Import(module, name, alias) if alias:
                self._paths[alias].add(f"{module}.{name}".rstrip("."))
            case form.Assign(targets, value) if value:
                for target in targets:
                    self._bind(target, value, enclosing)
            case form.Walrus(target, value):
                self._bind(target, value, enclosing)
            case form.Loop(target, form.Display(_, items)) if target:
                paths: set[str] = set()
                for item in items:
                    paths |= self.paths_of(item, enclosing)
                self._paths[_variable_key(dotted_name(target), enclosing)] = paths
            case form.Signature(names=parameters):
                for name in parameters:  # a parameter hides an outer variable of its name
                    self._paths[_variable_key(name, enclosing)] = set()

    def paths_of(self, node: Expression, enclosing: Enclosing) -> set[str]:
        """Return the dotted names that an expression may stand for."""
        match node:
            case form.Name(name):
                return self._look_up(name, enclosing) or {name}
            case form.Attribute(owner, "__dict__"):
                return self.paths_of(owner, enclosing)
            case form.Attribute(owner, attribute):
                assigned = self._look_up(dotted_name(node), enclosing)
                return assigned | {f"{path}.{attribute}" for path in self.paths_of(owner, enclosing)}
            case form.Subscript(owner, index):
                key = _string_value(index) or "*"
                return {f"{path}.{key}" for path in self.paths_of(owner, enclosing) if self._is_namespace(path)}
            case form.Call(args=[_, *_]) if node.name in _LOOKUP_FUNCTIONS:
                return self.paths_named_by(node, enclosing)
        return set()

    def paths_named_by(self, call: form.Call, enclosing: Enclosing) -> set[str]:
        """Return the dotted names that the leading arguments of `getattr`, `setattr` or `patch` stand for."""
        owner = call.args[0]
        if spelled_path := _string_value(owner):
            return {spelled_path}
        match owner:
            case form.Format(template, [form.Attribute(module, "__name__")]):
                return {template.format(path) for path in self.paths_of(module, enclosing)}
        owner_paths = self.paths_of(owner, enclosing)
        if len(call.args) > 1 and (attribute := _string_value(call.args[1])):
            return {f"{path}.{attribute}" for path in owner_paths}
        return owner_paths

    def _bind(self, target: Expression, value: Expression, enclosing: Enclosing) -> None:
        """Record which names of the whitelist an assignment gives its target, pairing up the items of `a, b = c, d`."""
        if type(target) is form.Display and type(value) is form.Display:
            for target_item, value_item in zip(target.items, value.items, strict=False):
                self._bind(target_item, value_item, enclosing)
        elif name := dotted_name(target):
            paths = {
                path for path in self.paths_of(value, enclosing) if whitelist_target(path, self._whitelist_modules)
            }
            self._paths[_variable_key(name, enclosing)] = paths

    def _look_up(self, name: str, enclosing: Enclosing) -> set[str]:
        """Return the dotted names that a variable holds, searching from the innermost scope outwards."""
        if not name:
            return set()
        for depth in range(len(enclosing), -1, -1):
            key = _variable_key(name, enclosing[:depth])
            if key in self._paths:
                return self._paths[key]
        return set()

    def _is_namespace(self, path: str) -> bool:
        """Tell whether a subscript of this dotted name picks a module or a member of the whitelist by its name."""
        return path == "sys.modules" or whitelist_target(path, self._whitelist_modules) == _WHOLE_WHITELIST


def _variable_key(name: str, enclosing: Enclosing) -> str:
    """Return a key that tells a function's local variable from its namesakes. A dotted name is the same everywhere."""
    function = innermost(form.Define, enclosing)
    if function is None or "." in name:
        return name
    return f"{name} in {id(function.origin)}:{id(function.node)}"


def _string_value(node: Expression) -> str:
    """Return the value of a string literal, or an empty string for any other expression."""
    if isinstance(node, (form.String, form.Const)) and isinstance(node.value, str):
        return node.value
    return ""
