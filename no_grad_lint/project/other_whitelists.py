"""Reads Paddle's other whitelists, beside that for `no_grad_set`: modules of lists of names, never executed."""

from __future__ import annotations

import ast
import os
from dataclasses import dataclass, field

from no_grad_lint.project.python_syntax import parse_quietly
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.text import MAX_PARSED_BYTES, Unreadable, decode, too_large

THRESHOLDS_FILE = "op_threshold_white_list.py"
FLOAT64_THRESHOLD_LIST = "NEED_FIX_FP64_CHECK_GRAD_THRESHOLD_OP_LIST"

Entries = dict[str, int]  # the line of each entry in a list


@dataclass
class ListModule:
    """The lists that a module defines, by name."""

    lists: dict[str, Entries] = field(default_factory=dict)
    problem: str | None = None  # why it cannot be read; it then has no lists


class _NotLiteral(Exception):
    """A module has code whose effect on its lists cannot be told without running it."""

    def __init__(self, node: ast.stmt | ast.expr) -> None:
        super().__init__(f"line {node.lineno} is code that may change a list")


def read_lists(path: str, files: FileSystem) -> ListModule:
    """Read the lists of a module. A file that is not there has no lists, and no problem either."""
    if not files.is_file(path):
        return ListModule()
    lists: dict[str, Entries] = {}
    try:
        data = files.read(path)
        if len(data) > MAX_PARSED_BYTES:
            return ListModule(problem=too_large(len(data)))
        for statement in parse_quietly(decode(path, data)).body:
            _apply_statement(statement, lists)
    except SyntaxError as error:
        return ListModule(problem=f"line {error.lineno or 1} has a syntax error: {error.msg}")
    except (Unreadable, _NotLiteral) as error:
        return ListModule(problem=str(error))
    except (ValueError, RecursionError, MemoryError):
        return ListModule(problem="it is nested too deeply")
    return ListModule(lists)


def loose_in_float64(whitelist: str, files: FileSystem) -> frozenset[str] | None:
    """Return the ops whose float64 checks keep their own tolerance, or None if their list cannot be read.

    That list is sought beside the `no_grad_set` whitelist, whose path is `whitelist`.
    """
    module = read_lists(os.path.join(os.path.dirname(whitelist), THRESHOLDS_FILE), files)
    if module.problem:
        return None
    return frozenset(module.lists.get(FLOAT64_THRESHOLD_LIST, ()))


def _apply_statement(statement: ast.stmt, lists: dict[str, Entries]) -> None:
    """Change `lists` as a top-level statement would, or raise `_NotLiteral`."""
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            is_scalar = isinstance(value, (ast.Constant, ast.Subscript)) and _is_harmless(value, lists)
            if name in lists or not (is_scalar or name.startswith("__")):
                lists[name] = _evaluate_list(value, lists)
        case ast.AugAssign(ast.Name(name), ast.Add() | ast.BitOr(), value) if name in lists:
            lists[name].update(_evaluate_list(value, lists))
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method), [argument], [])) if name in lists:
            if method in ("extend", "update"):
                lists[name].update(_evaluate_list(argument, lists))
            elif method in ("append", "add"):
                lists[name][_string_value(argument)] = argument.lineno
            elif method in ("remove", "discard"):
                lists[name].pop(_string_value(argument), None)
            else:
                raise _NotLiteral(statement)
        case _ if not _is_harmless(statement, lists):
            raise _NotLiteral(statement)


def _evaluate_list(node: ast.expr, lists: dict[str, Entries]) -> Entries:
    """Return the entries of an expression that is built from string literals and known lists."""
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            entries = {_string_value(item): item.lineno for item in items if not isinstance(item, ast.Starred)}
            for item in items:
                if isinstance(item, ast.Starred):
                    entries.update(_evaluate_list(item.value, lists))
            return entries
        case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
            return _evaluate_list(left, lists) | _evaluate_list(right, lists)
        case ast.Name(name) if name in lists:
            return lists[name]  # the same object, as in Python: what is added to one is added to the other
        case ast.Call(ast.Name("set" | "frozenset" | "list" | "tuple" | "sorted"), [] | [_], []):
            if not node.args:
                return {}
            return dict(_evaluate_list(node.args[0], lists))
    raise _NotLiteral(node)


def _string_value(node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    raise _NotLiteral(node)


def _is_harmless(node: ast.AST, lists: dict[str, Entries]) -> bool:
    """Tell whether code is sure to leave the lists as they are when the module is imported.

    It may still read them, since some whitelists double as scripts, with `print(sys.argv[1] in LIST)`.
    """
    match node:
        case ast.Import() | ast.ImportFrom("__future__" | "typing") | ast.Constant() | ast.Pass():
            return True
        case ast.Compare(left, [ast.In() | ast.NotIn()], [ast.Name()]):
            return _is_harmless(left, lists)
        case ast.Name(name):
            return name not in lists
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, []):
            return True
        case ast.Expr(value) | ast.Attribute(value):
            return _is_harmless(value, lists)
        case ast.Subscript(value, index):
            return _is_harmless(value, lists) and _is_harmless(index, lists)
        case ast.Call(ast.Name("print"), arguments, []):
            return all(isinstance(argument, ast.Name) or _is_harmless(argument, lists) for argument in arguments)
    return False
