"""Follows the names under which a file holds the whitelist and its lists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

import libcst as cst

from no_grad_lint.paddle.harness import LIST_SPELLINGS
from no_grad_lint.source.nodes import called_name, dotted_name, string_value
from no_grad_lint.source.syntax import Site

_LOOK_UPS = frozenset({"getattr", "vars", "import_module", "__import__"})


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

    def learn(self, site: Site, scope: tuple[Site, ...]) -> None:
        match site.node:
            case cst.Import(names=names):
                for alias in names:
                    if alias.asname:
                        self._paths[dotted_name(alias.asname.name)].add(dotted_name(alias.name))
            case cst.ImportFrom(module=module, names=cst.ImportStar()):
                for name in LIST_SPELLINGS:
                    self._paths[name].add(f"{dotted_name(module)}.{name}")
            case cst.ImportFrom(module=module, names=[*imported]):
                for alias in imported:
                    name = dotted_name(alias.asname.name if alias.asname else alias.name)
                    self._paths[name].add(f"{dotted_name(module)}.{dotted_name(alias.name)}")
            case cst.Assign(targets=targets, value=value):
                for target in targets:
                    self._bind(target.target, value, scope)
            case cst.AnnAssign(target=target, value=value) | cst.NamedExpr(target=target, value=value) if value:
                self._bind(target, value, scope)
            case cst.For(target=target, iter=cst.Tuple(elements=elements) | cst.List(elements=elements)):
                paths = (self.paths_of(element.value, scope) for element in elements)
                self._paths[_local(dotted_name(target), scope)] = set().union(*paths)
            case cst.Param(name=cst.Name(parameter)) if scope and type(scope[-1].node) is cst.FunctionDef:
                self._paths[_local(parameter, scope)] = set()

    def _bind(self, target: cst.BaseExpression, value: cst.BaseExpression, scope: tuple[Site, ...]) -> None:
        if isinstance(target, (cst.Tuple, cst.List)) and isinstance(value, (cst.Tuple, cst.List)):
            for left, right in zip(target.elements, value.elements, strict=False):
                self._bind(left.value, right.value, scope)
        elif name := dotted_name(target):
            paths = {path for path in self.paths_of(value, scope) if describe_target(path, self._modules)}
            self._paths[_local(name, scope)] = paths

    def paths_of(self, node: cst.BaseExpression, scope: tuple[Site, ...]) -> set[str]:
        name = dotted_name(node)
        keys = (_local(name, scope[:depth]) for depth in range(len(scope), -1, -1))
        known = next((self._paths[key] for key in keys if key in self._paths), set()) if name else set()
        match node:
            case cst.Name():
                return known or {name}
            case cst.Attribute(value=owner, attr=cst.Name("__dict__")):
                return self.paths_of(owner, scope)
            case cst.Attribute(value=owner, attr=attr):
                return known | {f"{path}.{attr.value}" for path in self.paths_of(owner, scope)}
            case cst.Subscript(value=owner, slice=[cst.SubscriptElement(cst.Index(key))]):
                return {
                    f"{path}.{_text(key) or '*'}"
                    for path in self.paths_of(owner, scope)
                    if path == "sys.modules" or describe_target(path, self._modules) == "the whitelist"
                }
            case cst.Call(args=[first, *rest]) if called_name(node) in _LOOK_UPS:
                return self.named_by(first.value, rest[0].value if rest else None, scope)
        return set()

    def named_by(self, owner: cst.BaseExpression, name: cst.BaseExpression | None, scope: tuple[Site, ...]) -> set[str]:
        """What the leading arguments of `getattr`, `setattr` or `patch` stand for."""
        if text := _text(owner):
            return {text}
        match owner:
            case cst.FormattedString(
                parts=[
                    cst.FormattedStringExpression(cst.Attribute(module, cst.Name("__name__"))),
                    cst.FormattedStringText(tail),
                ]
            ):
                return {path + tail for path in self.paths_of(module, scope)}
        suffix = f".{text}" if name is not None and (text := _text(name)) else ""
        return {path + suffix for path in self.paths_of(owner, scope)}


def _local(name: str, scope: tuple[Site, ...]) -> str:
    """A plain variable of a function is that function's own."""
    function = next((site for site in reversed(scope) if type(site.node) is cst.FunctionDef), None)
    return f"{name} in {id(function.piece)}:{id(function.node)}" if function and "." not in name else name


def _text(node: cst.CSTNode) -> str:
    if isinstance(node, cst.ConcatenatedString):
        return _text(node.left) + _text(node.right)
    value = string_value(node) if isinstance(node, cst.SimpleString) else ""
    return value if isinstance(value, str) else ""
