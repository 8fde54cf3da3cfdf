"""From a file to its lowered bodies. A body is parsed when it is first needed, and each distinct skeleton once."""

from __future__ import annotations

import re
import symtable
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

from no_grad_lint.analysis.lowered.expressions import Unsupported
from no_grad_lint.analysis.lowered.form import Block, Body, Define, DefineClass, Flow, Placed, Statement
from no_grad_lint.analysis.lowered.parser import Parsed, Tree, parse
from no_grad_lint.analysis.lowered.statements import Lowering
from no_grad_lint.source.skeleton import skeleton_of
from no_grad_lint.source.split import BodyText, indent_of, split
from no_grad_lint.source.text import COMMENT_OR_STRING, MAX_PARSED_BYTES, Unreadable, decode, too_large

MAX_NESTING = 200  # CPython's own limit on brackets
_KEPT_STATEMENTS = 20_000  # some 100 MB of trees

_NOT_BRACKETS = bytes(set(range(256)) - set(b"()[]{}"))
_BRACKET_STEP = dict.fromkeys(b"([{", 1) | dict.fromkeys(b")]}", -1)
_PRIVATE_NAME = re.compile(r"\b__\w+\b(?<!__)")


class _Unit(NamedTuple):
    """What one text lowers to, wherever it stands."""

    source: Parsed
    statements: Block
    flow: Flow


_units: dict[tuple[str, str], _Unit] = {}  # by text, and by class if it may have private names
_trees: dict[str, Tree] = {}  # by skeleton


@lru_cache(maxsize=64)
def module_body(path: str, data: bytes) -> Body:
    """Raises `Unreadable`, as the first use of any body may."""
    if len(data) > MAX_PARSED_BYTES:
        raise Unreadable(path, too_large(len(data)))
    text = decode(path, data)
    if _nesting(data) > MAX_NESTING // 2 and _nesting(re.sub(COMMENT_OR_STRING, b"", data)) > MAX_NESTING:
        raise Unreadable(path, f"its brackets are nested past the limit of {MAX_NESTING} levels")
    suite = split(text)
    return Body(partial(_whole, path, text), lambda: text) if suite is None else _body(path, suite, "")


def _body(path: str, suite: BodyText, owner: str) -> Body:
    return Body(partial(_load, path, suite, owner), lambda: suite.text)


def _nesting(data: bytes) -> int:
    return max(accumulate(map(_BRACKET_STEP.__getitem__, data.translate(None, _NOT_BRACKETS))), default=0)


def require_valid_syntax(path: str, data: bytes) -> None:
    """Raise `Unreadable` for an error in a body that has not been parsed, and so may never be.

    CPython's parser is several times as fast as libcst's, so libcst sees only what that rejects, such as newer syntax.
    """
    rest = "".join(f"async def _():\n{text}\n" for text in _unparsed(module_body(path, data)))
    try:
        symtable.symtable(rest, "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        parse(path, decode(path, data))


def _unparsed(body: Body) -> Iterator[str]:
    for each in body.statements:
        if type(each) is Placed and isinstance(node := each.node, (Define, DefineClass)) and node.body.text:
            yield from _unparsed(node.body) if node.body.is_lowered else [node.body.text]


def forget_if_many() -> bool:
    """Free what was lowered, between two files."""
    if is_full := len(_units) > _KEPT_STATEMENTS:
        _units.clear()
        _trees.clear()
        module_body.cache_clear()
    return is_full


def _lower(path: str, source: Parsed, owner: str) -> _Unit:
    lowering = Lowering(owner, source.words)
    try:
        return _Unit(source, lowering.block(source.tree.statements), lowering.flow)
    except Unsupported as error:
        raise Unreadable(path, f"it has syntax that no-grad-lint does not know ({error})") from None
    except RecursionError:
        raise Unreadable(path, "it is nested too deeply") from None


def _whole(path: str, text: str) -> tuple[Block, Flow]:
    module = parse(path, text)
    unit = _lower(path, Parsed(text, Tree(module, module), {}), "")
    return tuple(Placed(each, path, 1, unit.source) for each in unit.statements), "plain"


def _load(path: str, suite: BodyText, owner: str) -> tuple[Block, Flow]:
    pieces = [
        (line, (text, owner if "__" in text and _PRIVATE_NAME.search(text) else ""), body)
        for line, text, body in suite.statements()
    ]
    if missing := {key: line for line, key, _ in pieces if key not in _units}:
        _lower_together(path, suite, missing)
    placed: list[Statement] = []
    flow: Flow = "plain"
    for line, key, body in pieces:
        source, statements, own_flow = _units[key]
        flow = own_flow if own_flow != "plain" and flow != "irregular" else flow
        for node in statements:
            placed.append(Placed(node if body is None else _with_body(node, path, body, owner), path, line, source))
    return tuple(placed), flow


def _with_body(node: Statement, path: str, suite: BodyText, owner: str) -> Statement:
    body = _body(path, suite, node.name if type(node) is DefineClass else owner)
    if type(node) is DefineClass:
        return DefineClass(node.name, node.decorators, node.bases, node.at, body)
    assert type(node) is Define
    return Define(node.name, node.decorators, node.signature, node.is_async, node.at, body)


def _lower_together(path: str, suite: BodyText, lines: dict[tuple[str, str], int]) -> None:
    skeletons = [skeleton_of(text) for text, _ in lines]
    if new := {each.text: None for each in skeletons if each.text not in _trees}:
        _parse_together(path, suite, list(new), min(lines.values()))
    for (text, owner), skeleton in zip(lines, skeletons, strict=True):
        _units[text, owner] = _lower(path, Parsed(text, _trees[skeleton.text], skeleton.words), owner)


def _parse_together(path: str, suite: BodyText, texts: list[str], line: int) -> None:
    """One call to the parser for all that is new in a body."""
    is_indented = suite.logical[0][2] > 0
    try:
        module = parse(path, "if 1:\n" * is_indented + "".join(f"{text}\n" for text in texts))
        nodes: Any = module.body
        nodes = nodes[0].body.body if is_indented else nodes
        if len(nodes) != len(texts):
            raise Unreadable(path, "its indentation cannot be followed", line)
    except Unreadable as error:
        if "kills the parser" not in str(error):
            parse(path, "\n".join(suite.lines))  # for the error's true place
        raise
    for text, node in zip(texts, nodes, strict=True):
        _trees[text] = Tree(node, module, indent_of(text))
