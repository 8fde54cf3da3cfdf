"""Follows the names under which a file holds the whitelist and its lists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Expression, Site, dotted_name
from no_grad_lint.paddle.harness import LIST_SPELLINGS

_LOOK_UPS = frozenset({"getattr", "vars", "import_module", "__import__"})

Within = tuple[Site, ...]


def describe_target(path: str, modules: Collection[str]) -> str | None:
    """The list that a dotted name leads to, or "the whitelist" for its module; None for anything else."""
    parts = path.split(".")
    for index, part in enumerate(parts):
        if part in modules:
            name = next(iter(parts[index + 1 :]), "*")
            return name if name in LIST_SPELLINGS else "the whitelist" if name == "*" else None
    return None


class Aliases:
    """The dotted names that each variable holds, going by the last assignment that was learned of."""

    def __init__(self, modules: Collection[str], imported: Mapping[str, str]) -> None:
        self._modules = modules
        self._paths = defaultdict(set, {name: {path} for name, path in imported.items()})

    @property
    def words(self) -> set[str]:
        """Code that has none of these cannot get at the whitelist."""
        held = (key for key, paths in self._paths.items() if any(describe_target(x, self._modules) for x in paths))
        return {*self._modules, *(key.partition(" ")[0].rpartition(".")[2] for key in held)}

    def learn(self, node: form.Node, within: Within) -> None:
        match node:
            case form.Import(module, "*"):
                for name in LIST_SPELLINGS:
                    self._paths[name].add(f"{module}.{name}")
            case form.Import(module, name, alias) if alias:
                self._paths[alias].add(f"{module}.{name}".rstrip("."))
            case form.Assign(targets, value) if value:
                for target in targets:
                    self._bind(target, value, within)
            case form.Walrus(target, value):
                self._bind(target, value, within)
            case form.Loop(target, form.Display(_, items)) if target:
                paths = (self.paths_of(item, within) for item in items)
                self._paths[_local(dotted_name(target), within)] = set().union(*paths)
            case form.Signature(names=parameters):
                self._paths.update({_local(name, within): set() for name in parameters})

    def _bind(self, target: Expression, value: Expression, within: Within) -> None:
        if type(target) is form.Display and type(value) is form.Display:
            for left, right in zip(target.items, value.items, strict=False):
                self._bind(left, right, within)
        elif name := dotted_name(target):
            paths = {path for path in self.paths_of(value, within) if describe_target(path, self._modules)}
            self._paths[_local(name, within)] = paths

    def paths_of(self, node: Expression, within: Within) -> set[str]:
        name = dotted_name(node)
        keys = (_local(name, within[:depth]) for depth in range(len(within), -1, -1))
        known = next((self._paths[key] for key in keys if key in self._paths), set()) if name else set()
        match node:
            case form.Name():
                return known or {name}
            case form.Attribute(owner, "__dict__"):
                return self.paths_of(owner, within)
            case form.Attribute(owner, attribute):
                return known | {f"{path}.{attribute}" for path in self.paths_of(owner, within)}
            case form.Subscript(owner, key):
                return {
                    f"{path}.{_text(key) or '*'}"
                    for path in self.paths_of(owner, within)
                    if path == "sys.modules" or describe_target(path, self._modules) == "the whitelist"
                }
            case form.Call(args=[first, *rest]) if node.name in _LOOK_UPS:
                return self.named_by(first, rest[0] if rest else None, within)
        return set()

    def named_by(self, owner: Expression, name: Expression | None, within: Within) -> set[str]:
        """What the leading arguments of `getattr`, `setattr` or `patch` stand for."""
        if text := _text(owner):
            return {text}
        match owner:
            case form.Format(template, [form.Attribute(module, "__name__")]):
                return {template.format(path) for path in self.paths_of(module, within)}
        suffix = f".{text}" if (text := _text(name)) else ""
        return {path + suffix for path in self.paths_of(owner, within)}


def _local(name: str, within: Within) -> str:
    """A plain variable of a function is that function's own."""
    function = next((site for site in reversed(within) if type(site.node) is form.Define), None)
    return f"{name} in {id(function.origin)}:{id(function.node)}" if function and "." not in name else name


def _text(node: Expression | None) -> str:
    return node.value if isinstance(node, (form.String, form.Const)) and isinstance(node.value, str) else ""
