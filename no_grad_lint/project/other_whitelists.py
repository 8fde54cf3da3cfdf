"""Reads the whitelists beside ours: modules of lists of names, which are never executed."""

from __future__ import annotations

import ast
import os
import warnings
from dataclasses import dataclass, field

from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.text import MAX_PARSED_BYTES, Unreadable, decode, too_large

THRESHOLDS_FILE = "op_threshold_white_list.py"
FLOAT64_THRESHOLD_LIST = "NEED_FIX_FP64_CHECK_GRAD_THRESHOLD_OP_LIST"

Entries = dict[str, int]  # each one's line


@dataclass
class ListModule:
    lists: dict[str, Entries] = field(default_factory=dict)
    problem: str | None = None  # why it cannot be read; it then has no lists


class _NotLiteral(Exception):
    def __init__(self, node: ast.stmt | ast.expr) -> None:
        super().__init__(f"line {node.lineno} is code that may change a list")


def read_lists(path: str, files: FileSystem) -> ListModule:
    """A file that is not there has no lists."""
    if not files.is_file(path):
        return ListModule()
    try:
        data = files.read(path)
        if len(data) > MAX_PARSED_BYTES:
            return ListModule(problem=too_large(len(data)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            statements = ast.parse(decode(path, data)).body
        lists: dict[str, Entries] = {}
        for statement in statements:
            _follow(statement, lists)
    except SyntaxError as error:
        return ListModule(problem=f"line {error.lineno or 1} has a syntax error: {error.msg}")
    except (Unreadable, _NotLiteral) as error:
        return ListModule(problem=str(error))
    except (ValueError, RecursionError, MemoryError):
        return ListModule(problem="it is nested too deeply")
    return ListModule(lists)


def loose_in_float64(whitelist: str, files: FileSystem) -> frozenset[str] | None:
    """The ops whose float64 checks keep their own tolerance, given our whitelist's path. None if undetermined."""
    module = read_lists(os.path.join(os.path.dirname(whitelist), THRESHOLDS_FILE), files)
    return None if module.problem else frozenset(module.lists.get(FLOAT64_THRESHOLD_LIST, ()))


def _follow(statement: ast.stmt, lists: dict[str, Entries]) -> None:
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            is_scalar = isinstance(value, (ast.Constant, ast.Subscript)) and _is_inert(value, lists)
            if name in lists or not (is_scalar or name.startswith("__")):
                lists[name] = _entries(value, lists)
        case ast.AugAssign(ast.Name(name), ast.Add() | ast.BitOr(), value) if name in lists:
            lists[name].update(_entries(value, lists))
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method), [value], [])) if name in lists:
            if method in ("extend", "update"):
                lists[name].update(_entries(value, lists))
            elif method in ("append", "add"):
                lists[name].update(_literals([value]))
            elif method in ("remove", "discard"):
                lists[name].pop(next(iter(_literals([value]))), None)
            else:
                raise _NotLiteral(statement)
        case _ if not _is_inert(statement, lists):
            raise _NotLiteral(statement)


def _entries(node: ast.expr, lists: dict[str, Entries]) -> Entries:
    match node:
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            spread = (_entries(each.value, lists) for each in items if isinstance(each, ast.Starred))
            plain = _literals([each for each in items if not isinstance(each, ast.Starred)])
            return plain | {entry: line for entries in spread for entry, line in entries.items()}
        case ast.BinOp(left, ast.Add() | ast.BitOr(), right):
            return _entries(left, lists) | _entries(right, lists)
        case ast.Name(name) if name in lists:
            return lists[name]  # the same object, as in Python: what is added to one is added to the other
        case ast.Call(ast.Name("set" | "frozenset" | "list" | "tuple" | "sorted"), [] | [_], []):
            return dict(_entries(node.args[0], lists)) if node.args else {}
    raise _NotLiteral(node)


def _literals(nodes: list[ast.expr]) -> Entries:
    found = {}
    for node in nodes:
        if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
            raise _NotLiteral(node)
        found[node.value] = node.lineno
    return found


def _is_inert(node: ast.AST, lists: dict[str, Entries]) -> bool:
    """Some lists double as scripts, with `print(sys.argv[1] in LIST)`: code may look, but not touch."""
    match node:
        case ast.Import() | ast.ImportFrom("__future__" | "typing") | ast.Constant() | ast.Pass():
            return True
        case ast.Compare(left, [ast.In() | ast.NotIn()], [ast.Name()]):
            return _is_inert(left, lists)
        case ast.Name(name):
            return name not in lists
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, []):
            return True
        case ast.Expr(value) | ast.Attribute(value):
            return _is_inert(value, lists)
        case ast.Subscript(value, index):
            return _is_inert(value, lists) and _is_inert(index, lists)
        case ast.Call(ast.Name("print"), arguments, []):
            return all(isinstance(each, ast.Name) or _is_inert(each, lists) for each in arguments)
    return False
