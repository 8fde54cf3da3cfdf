"""Rewrites the harness's syntax tree so that two versions are equal if they differ only in spelling."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

# Paddle has had three spellings of each dtype, such as `VarType.FP32`, `DataType.FLOAT32` and `paddle.float32`.
_DTYPE_ALIASES = {"fp16": "float16", "fp32": "float32", "fp64": "float64", "bf16": "bfloat16"}
_IDENTIFIER_FIELDS = {
    ast.Name: "id",
    ast.Attribute: "attr",
    ast.FunctionDef: "name",
    ast.arg: "arg",
    ast.keyword: "arg",
}


def normal_form(module: ast.Module) -> ast.Module:
    """Rewrite a module in place, and return it."""
    for transformer in (_ProseStripper(), _LinterFixes(), _PaddleNames(_names_from_paddle(module))):
        transformer.visit(module)
    return module


def undo_renames(old: ast.Module, new: ast.Module, fixed: Collection[str]) -> None:
    """Give back their old names to what a new version of a module defines under new ones, except the `fixed` names.

    Only a name that the old version lacks altogether is taken for a new name of one that the new version lacks.
    """
    old_names = _identifiers(old)
    new_names = _identifiers(new)
    gone = [name for name in old_names if old_names[name] and name not in new_names and name not in fixed]
    fresh = [name for name in new_names if new_names[name] and name not in old_names and name not in fixed]
    if len(gone) != len(fresh):
        return
    renames = dict(zip(fresh, gone, strict=True))
    for node, field, name in _names_in(new):
        setattr(node, field, renames.get(name, name))


def _identifiers(module: ast.Module) -> dict[str, bool]:
    """Return a module's identifiers in the order of their first use, each with whether the module defines it."""
    identifiers: dict[str, bool] = {}
    for node, _, name in _names_in(module):
        is_definition = isinstance(node, (ast.FunctionDef, ast.arg)) or isinstance(
            getattr(node, "ctx", None), ast.Store
        )
        identifiers[name] = identifiers.get(name, False) or is_definition
    return identifiers


def _names_in(module: ast.Module) -> Iterator[tuple[ast.AST, str, str]]:
    """Yield each node that holds an identifier, with the field that holds it and the identifier."""
    for node in ast.walk(module):
        field = _IDENTIFIER_FIELDS.get(type(node))
        if field and (name := getattr(node, field)):
            yield node, field, name


def _names_from_paddle(module: ast.Module) -> set[str]:
    """Return the names that a module binds by importing from Paddle."""
    roots: set[str] = set()
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            roots.update(alias.asname or "paddle" for alias in node.names if _is_paddle(alias.name))
        elif isinstance(node, ast.ImportFrom) and _is_paddle(node.module or ""):
            roots.update(alias.asname or alias.name for alias in node.names)
    return roots


class _LinterFixes(ast.NodeTransformer):
    """Rewrites expressions as linters do."""

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        """Turn `b if a < b else a` into `max(a, b)`, and `b if a > b else a` into `min(a, b)`."""
        self.generic_visit(node)
        match node.test:
            case ast.Compare(left, [ast.Lt() | ast.Gt() as operator], [right]):
                if ast.dump(left) == ast.dump(node.orelse) and ast.dump(right) == ast.dump(node.body):
                    function = "max" if isinstance(operator, ast.Lt) else "min"
                    return ast.Call(ast.Name(function, ast.Load()), [left, right], [])
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        """Turn `not a is b` and `not a in b` into `a is not b` and `a not in b`."""
        self.generic_visit(node)
        match node:
            case ast.UnaryOp(ast.Not(), ast.Compare(left, [ast.Is()], right)):
                return ast.Compare(left, [ast.IsNot()], right)
            case ast.UnaryOp(ast.Not(), ast.Compare(left, [ast.In()], right)):
                return ast.Compare(left, [ast.NotIn()], right)
        return node


def _is_paddle(module: str) -> bool:
    return module.partition(".")[0] == "paddle"


class _PaddleNames(ast.NodeTransformer):
    """Cuts each dotted name of Paddle's down to its last part, since Paddle moves things between its modules."""

    def __init__(self, roots: set[str]) -> None:
        self._roots = roots

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        root = node.value
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name) or root.id not in self._roots or not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        name = node.attr
        if name.isupper():
            name = _DTYPE_ALIASES.get(name.lower(), name.lower())
        return ast.copy_location(ast.Attribute(ast.Name("paddle", ast.Load()), name, ast.Load()), node)


def number_locals(function: ast.FunctionDef) -> None:
    """Replace the names of a function's local variables with numbers, so that renaming one changes nothing."""
    variables = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    parameters = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    assigned = dict.fromkeys(variable.id for variable in variables if isinstance(variable.ctx, ast.Store))
    numbers = {name: str(number) for number, name in enumerate(assigned) if name not in parameters}
    for variable in variables:
        variable.id = numbers.get(variable.id, variable.id)


def _is_prose(node: ast.AST) -> bool:
    match node:
        case ast.Constant(str(text)):
            return " " in text
        case ast.JoinedStr() | ast.BinOp(ast.Constant(str()), ast.Mod()):
            return True
        case ast.Call(ast.Attribute(ast.Constant(str()), "format")):
            return True
    return False


class _ProseStripper(ast.NodeTransformer):
    """Removes docstrings, annotations and failure messages, none of which decides whether a check passes.

    Any string that is formatted, or has a space in it, is taken for a message or a label.
    """

    def generic_visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.expr() if _is_prose(node):
                return ast.copy_location(ast.Constant(""), node)
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef():
                node.returns = None
            case ast.Assert():
                node.msg = None
            case ast.Raise(ast.Call() as error):
                error.args = []
            case ast.keyword("err_msg" | "msg"):
                node.value = ast.Constant("")
        return super().generic_visit(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        if isinstance(node.value, ast.Constant):
            return None
        return self.generic_visit(node)
