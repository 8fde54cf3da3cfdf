"""Reads as much of C++ source as it takes to find kernels: comments, includes, signatures and calls to macros."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.DOTALL)
_DEAD_BLOCK = re.compile(r"^[ \t]*#[ \t]*if[ \t]+0\b.*?^[ \t]*#[ \t]*(?:endif|else)\b", re.DOTALL | re.MULTILINE)
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)', re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)\(([^)]*)\)((?:.*\\\n)*.*)", re.MULTILINE)
_MACRO_CALL = re.compile(r"\b([A-Z][A-Z0-9_]+)\s*\(([^()]*)")
_WORD = re.compile(r"\w+")
_TOKEN_PASTING = re.compile(r"\s*##\s*")
_MAX_MACRO_DEPTH = 4


class MacroCall(NamedTuple):
    """A call to a macro that its file does not define. The arguments stop at the first nested parenthesis."""

    name: str
    arguments: list[str]
    line: int


class _Macro(NamedTuple):
    parameters: list[str]
    body: str


def code_of(data: bytes) -> str:
    """Return a file's text without its comments and its `#if 0` blocks. Each line keeps its number."""

    def without_comment(match: re.Match[str]) -> str:
        return _newlines_of(match) if match[0].startswith("/") else match[0]

    # The names that matter are ASCII, and vendors' comments come in several encodings.
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return _DEAD_BLOCK.sub(_newlines_of, COMMENT_OR_LITERAL.sub(without_comment, text))


def without_strings(code: str) -> str:
    """Return code without its string literals, in which a name is only mentioned."""
    return COMMENT_OR_LITERAL.sub('""', code)


def _newlines_of(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def included_names(data: bytes) -> list[str]:
    """Return the names of the files that a file includes, as it spells them."""
    return [name.decode(errors="replace") for name in _INCLUDE.findall(data)]


def pointer_parameters(code: str, function: str) -> list[str] | None:
    """Return the names of a function's parameters that it may write through, or None if the code lacks the function."""
    signature = re.search(rf"\bvoid\s+{re.escape(function)}\s*\(([^()]*)\)", code)
    if signature is None:
        return None
    names = []
    for parameter in _split_arguments(signature[1]):
        if "*" in parameter and "const" not in parameter:
            names += _WORD.findall(parameter.rpartition("*")[2])[:1]
    return names


def macro_calls(code: str) -> Iterator[MacroCall]:
    """Yield the calls to macros in some code, after expanding those that the code itself defines."""
    macros = {}
    for name, parameters, body in _DEFINE.findall(code):
        macros[name] = _Macro(_split_arguments(parameters.replace("\\\n", " ")), body.replace("\\\n", " "))
    code = _DEFINE.sub(_newlines_of, code)
    line = 1
    position = 0
    for call in _MACRO_CALL.finditer(code):
        line += code.count("\n", position, call.start())
        position = call.start()
        yield from _expand(MacroCall(call[1], _split_arguments(call[2]), line), macros, _MAX_MACRO_DEPTH)


def _expand(call: MacroCall, macros: dict[str, _Macro], depth: int) -> Iterator[MacroCall]:
    if call.name not in macros or depth == 0:
        yield call
        return
    macro = macros[call.name]
    arguments = dict(zip(macro.parameters, call.arguments, strict=False))
    body = _WORD.sub(lambda word: arguments.get(word[0], word[0]), macro.body)
    for inner in _MACRO_CALL.finditer(_TOKEN_PASTING.sub("", body)):
        yield from _expand(MacroCall(inner[1], _split_arguments(inner[2]), call.line), macros, depth - 1)


def _split_arguments(text: str) -> list[str]:
    return [argument.strip() for argument in text.split(",")]
