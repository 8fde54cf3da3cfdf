"""Facts that are read off the syntax, because they hold whether or not the code is reached."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import libcst as cst

from no_grad_lint.model.facts import DodgeKind, IgnoreComment, PlainCall, Span
from no_grad_lint.paddle.harness import CHECKS
from no_grad_lint.source.nodes import called_name, dotted_name, walk
from no_grad_lint.source.syntax import Piece, Site
from no_grad_lint.source.text import COMMENT_OR_STRING, split_lines

_DEFINITIONS = (cst.ClassDef, cst.FunctionDef)
_DIRECTIVE = re.compile(r"#\s*no-grad-lint\s*:\s*(?:ignore\s*\[([^\]]*)\]|[^#]*)")


class Found(NamedTuple):
    site: Site
    within: tuple[Site, ...]  # the classes and functions around it, outermost first

    @property
    def owner(self) -> str:
        return ".".join(node.name.value for _, node in self.within if isinstance(node, _DEFINITIONS))


def nodes_of(piece: Piece, is_wanted: Callable[[str], object]) -> list[Found]:
    """A module's nodes, leaving out the function bodies whose text is not wanted, so they need no parsing."""

    def visit(piece: Piece, root: cst.CSTNode, within: tuple[Site, ...]) -> Iterator[Found]:
        for node in walk(root, skip=_DEFINITIONS):
            if type(node) is cst.Name:
                continue
            site = Site(piece, node)
            yield Found(site, within)
            if type(node) is cst.ClassDef:
                yield from visit(piece, node, (*within, site))
            elif type(node) is cst.FunctionDef:
                has_wanted_body = piece.home_of(node) is not piece and is_wanted(piece.home_of(node).text)
                if has_wanted_body or piece.home_of(node) is piece or node.decorators:
                    yield from visit(piece, node, (*within, site))
                if has_wanted_body:
                    yield from visit(*piece.body_of(node), (*within, site))

    return list(visit(piece, piece.root, ()))


def calls_in(nodes: list[Found]) -> Iterator[tuple[cst.Call, Found]]:
    return ((node, found) for found in nodes if type(node := found.site.node) is cst.Call)


def plain_calls(nodes: list[Found]) -> Iterator[PlainCall]:
    """The checks whose `no_grad_set` is spelled out in the call."""
    for call, (site, within) in calls_in(nodes):
        parameters = CHECKS.get(called_name(call) or "")
        if parameters and type(call.func) is cst.Attribute and (holder := _holder(within)):
            positional = [arg.value for arg in call.args if not arg.keyword]
            by_keyword = [arg.value for arg in call.args if dotted_name(arg.keyword) == "no_grad_set"]
            if any(map(_is_collection, by_keyword or positional[len(parameters) - 1 : len(parameters)])):
                yield PlainCall(
                    site.name_span, site.span, holder.piece.start_of(cst.ensure_type(holder.node, cst.FunctionDef))
                )


def _holder(within: tuple[Site, ...]) -> Site | None:
    """The innermost method, or else the outermost function."""
    start = max((index + 1 for index, site in enumerate(within) if type(site.node) is cst.ClassDef), default=0)
    return within[start] if start < len(within) else None


def _is_collection(node: cst.BaseExpression) -> bool:
    if isinstance(node, cst.Call):
        return dotted_name(node.func) in ("set", "frozenset", "list", "tuple")
    return isinstance(node, (cst.Set, cst.List, cst.Tuple, cst.SetComp, cst.ListComp))


def dodge_in(site: Site) -> tuple[DodgeKind, Span] | None:
    match site.node:
        case cst.Call() as call if called_name(call) == "skip_check_grad_ci":
            return "skip_check_grad_ci", site.name_span
        case cst.Arg(keyword=cst.Name("only_check_prim") as keyword, value=cst.Name("True")):
            return "only_check_prim", site.piece.span(keyword)
        case cst.Assign(targets=targets, value=cst.Name("True")):
            for target in targets:
                if "no_need_check_grad" in dotted_name(getattr(target.target, "attr", target.target)):
                    return "no_need_check_grad", site.piece.span(target.target)
    return None


def is_empty(piece: Piece, function: cst.FunctionDef) -> bool:
    """Whether a function does nothing, or returns before it does anything."""
    suite = piece.body_of(function)[1]
    for line in suite.body if isinstance(suite, cst.IndentedBlock) else [suite]:
        for statement in line.body if isinstance(line, (cst.SimpleStatementLine, cst.SimpleStatementSuite)) else [line]:
            match statement:
                case cst.Return(value=None | cst.Name()):
                    return True
                case cst.Pass() | cst.Expr(value=cst.SimpleString() | cst.Ellipsis()):
                    continue
            return False
    return True


def ignore_comments(path: str, text: str) -> Iterator[IgnoreComment]:
    for token in re.finditer(COMMENT_OR_STRING.decode(), text):
        for directive in _DIRECTIVE.finditer(token[0]) if token[0].startswith("#") else ():
            lines = split_lines(text[: token.start() + directive.start()])
            line, column = len(lines), len(lines[-1]) + 1
            span = Span(path, line, column, line, column + len(directive[0].rstrip()))
            yield IgnoreComment(span, tuple((directive[1] or "").replace(",", " ").split()))
