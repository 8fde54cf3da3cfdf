"""Turns a file into lowered bodies, doing as little parsing as it can.

A body is parsed when it is first needed. Each distinct statement is lowered once, and each distinct skeleton is parsed
once, in whichever file it comes first.
"""

from __future__ import annotations

import re
import symtable
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

from no_grad_lint.analysis.lowered.expressions import Unsupported
from no_grad_lint.analysis.lowered.form import Block, Body, Define, DefineClass, Flow, Placed, Statement
from no_grad_lint.analysis.lowered.parser import Parsed, ParserCrash, Tree, parse
from no_grad_lint.analysis.lowered.statements import Lowering
from no_grad_lint.source.lexing import COMMENT_OR_STRING
from no_grad_lint.source.skeleton import skeleton_of
from no_grad_lint.source.split import BodyText, indent_of, split
from no_grad_lint.source.text import MAX_PARSED_BYTES, Unreadable, decode, too_large

MAX_NESTING = 200  # CPython's own limit on brackets
_MAX_CACHED_STATEMENTS = 20_000  # some 100 MB of trees

_NOT_BRACKETS = bytes(set(range(256)) - set(b"()[]{}"))
_BRACKET_STEP = dict.fromkeys(b"([{", 1) | dict.fromkeys(b")]}", -1)
_PRIVATE_NAME = re.compile(r"\b__\w+\b(?<!__)")

# A statement's text, and the name of the class around it if it has private names, which are mangled with that.
_StatementKey = tuple[str, str]


class _Lowered(NamedTuple):
    """What one text lowers to, wherever it stands."""

    source: Parsed
    statements: Block
    flow: Flow


_lowered: dict[_StatementKey, _Lowered] = {}
_trees: dict[str, Tree] = {}  # by skeleton


@lru_cache(maxsize=64)
def module_body(path: str, data: bytes) -> Body:
    """Return the body of a file. This may raise `Unreadable`, and so may the first use of any body within it."""
    if len(data) > MAX_PARSED_BYTES:
        raise Unreadable(path, too_large(len(data)))
    text = decode(path, data)
    if _is_nested_too_deeply(data):
        raise Unreadable(path, f"its brackets are nested past the limit of {MAX_NESTING} levels")
    body_text = split(text)
    if body_text is None:
        return Body(partial(_lower_whole_file, path, text), text)
    return _lazy_body(path, body_text, class_name="")


def require_valid_syntax(path: str, data: bytes) -> None:
    """Raise `Unreadable` for an error in a body that has not been parsed, and so may never be.

    CPython's parser is several times as fast as libcst's, so libcst sees only what that rejects, such as newer syntax.
    """
    unparsed = "".join(f"async def _():\n{text}\n" for text in _unparsed_texts(module_body(path, data)))
    try:
        symtable.symtable(unparsed, "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        parse(path, decode(path, data))


def clear_caches_if_full() -> bool:
    """Forget what was parsed and lowered if it has grown large, and tell whether it had. Call this between files."""
    if len(_lowered) <= _MAX_CACHED_STATEMENTS:
        return False
    _lowered.clear()
    _trees.clear()
    module_body.cache_clear()
    return True


def _is_nested_too_deeply(data: bytes) -> bool:
    if _bracket_depth(data) <= MAX_NESTING // 2:  # a quick look, which counts the brackets in strings too
        return False
    return _bracket_depth(re.sub(COMMENT_OR_STRING, b"", data)) > MAX_NESTING


def _bracket_depth(data: bytes) -> int:
    brackets = data.translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_BRACKET_STEP.__getitem__, brackets)), default=0)


def _unparsed_texts(body: Body) -> Iterator[str]:
    """Yield the texts of the definitions within a body that have not been parsed."""
    for statement in body.statements:
        if type(statement) is not Placed or not isinstance(statement.node, (Define, DefineClass)):
            continue
        inner = statement.node.body
        if not inner.text:  # it was parsed with the statement around it
            continue
        if inner.is_lowered:
            yield from _unparsed_texts(inner)
        else:
            yield inner.text


def _lower_whole_file(path: str, text: str) -> tuple[Block, Flow]:
    module = parse(path, text)
    source = Parsed(text, Tree(module, module), words={})
    statements = _lower(path, source, class_name="").statements
    return tuple(Placed(statement, path, 1, source) for statement in statements), "plain"


def _lazy_body(path: str, body_text: BodyText, class_name: str) -> Body:
    return Body(partial(_lower_body, path, body_text, class_name), lambda: body_text.text)


def _lower_body(path: str, body_text: BodyText, class_name: str) -> tuple[Block, Flow]:
    """Lower a body's statements and give them their places. The bodies of its definitions stay unparsed."""
    pieces = [(_key_of(text, class_name), line, inner) for line, text, inner in body_text.statements()]
    missing = {key: line for key, line, _ in pieces if key not in _lowered}
    if missing:
        _lower_statements(path, body_text, missing)

    placed: list[Statement] = []
    flow: Flow = "plain"
    for key, line, inner in pieces:
        lowered = _lowered[key]
        if lowered.flow != "plain" and flow != "irregular":
            flow = lowered.flow
        for node in lowered.statements:
            if inner is not None:
                node = _with_body(node, path, inner, class_name)
            placed.append(Placed(node, path, line, lowered.source))
    return tuple(placed), flow


def _key_of(text: str, class_name: str) -> _StatementKey:
    if "__" in text and _PRIVATE_NAME.search(text):
        return text, class_name
    return text, ""


def _with_body(header: Statement, path: str, body_text: BodyText, class_name: str) -> Statement:
    """Return a definition with its real body, in place of the `pass` with which its header was parsed."""
    if type(header) is DefineClass:
        body = _lazy_body(path, body_text, header.name)
        return DefineClass(header.name, header.decorators, header.bases, header.at, body)
    assert type(header) is Define
    body = _lazy_body(path, body_text, class_name)
    return Define(header.name, header.decorators, header.signature, header.is_async, header.at, body)


def _lower_statements(path: str, body_text: BodyText, lines: dict[_StatementKey, int]) -> None:
    """Lower some statements of a body, each given with its line, into the cache."""
    skeletons = [skeleton_of(text) for text, _ in lines]
    unparsed = dict.fromkeys(skeleton.text for skeleton in skeletons if skeleton.text not in _trees)
    if unparsed:
        _parse_skeletons(path, body_text, list(unparsed), min(lines.values()))
    for (text, class_name), skeleton in zip(lines, skeletons, strict=True):
        source = Parsed(text, _trees[skeleton.text], skeleton.words)
        _lowered[text, class_name] = _lower(path, source, class_name)


def _parse_skeletons(path: str, body_text: BodyText, skeletons: list[str], first_line: int) -> None:
    """Parse the skeletons of some statements of a body into the cache, with one call to the parser."""
    text = "".join(f"{skeleton}\n" for skeleton in skeletons)
    if body_text.is_indented:
        text = f"if 1:\n{text}"
    try:
        module = parse(path, text)
        nodes: Any = module.body
        if body_text.is_indented:
            nodes = nodes[0].body.body
        if len(nodes) != len(skeletons):
            raise Unreadable(path, "its indentation cannot be followed", first_line)
    except ParserCrash:
        raise
    except Unreadable:
        parse(path, "\n".join(body_text.file_lines))  # this raises the same error with its true place in the file
        raise
    for skeleton, node in zip(skeletons, nodes, strict=True):
        _trees[skeleton] = Tree(node, module, indent_of(skeleton))


def _lower(path: str, source: Parsed, class_name: str) -> _Lowered:
    lowering = Lowering(class_name, source.words)
    try:
        statements = lowering.block(source.tree.statements)
    except Unsupported as error:
        raise Unreadable(path, f"it has syntax that no-grad-lint does not know ({error})") from None
    except RecursionError:
        raise Unreadable(path, "it is nested too deeply") from None
    return _Lowered(source, statements, lowering.flow)
