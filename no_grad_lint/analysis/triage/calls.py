"""Tells from bytes alone whether a gradient check might get a `no_grad_set`. In doubt, it might."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from no_grad_lint.paddle.harness import CHECKS
from no_grad_lint.source.text import COMMENT_OR_STRING, code_of

_CHECK_ENDING = re.compile(rb"_grad(?:_with_place)?\b(?:(?<=check_grad)|(?<=_with_place))")
_LEAD = re.compile(rb"(\bdef(?= )|\.(?:[ \t]*#.*$)?|['\"])?[\s\\]*(\w*)\Z", re.MULTILINE)
_OPENING = re.compile(rb"\s*\(")
_TOKEN = re.compile(COMMENT_OR_STRING + rb"|[][(){}]")
_KEYWORD = re.compile(rb"(\w+)\s*=(?!=)")
_MAX_CALL_BYTES = 20_000
_LOOK_UP = re.compile(rb"""getattr\((?![^,]*,\s*["']\w+["']\s*[,)])""")
_CALLERS = (b"methodcaller(", b"attrgetter(", b"__getattribute__(")
_HINT = re.compile(rb"""(?:_grad|_with_place)["']|no_grad_set(?! ?= ?None)""")  # that a look-up may be for a check
_PART_OF_A_NAME = re.compile(rb"""check(?<=["']check)(?:_["'{%]|["']\s*\+)""")
_EXEC = re.compile(rb"exec(?<![\w.]exec)\s*\(")
LOADER_WORDS = (b"runpy", b"importlib", b"load_source", b"__import__", b"pkgutil", b"pydoc")
_LOADER = re.compile(
    rb"\b(?:run_path|run_module|spec_from_file_location|SourceFileLoader|load_source|resolve_name|locate)\b"
    rb"""|\b(?:import_module|__import__)\((?!\s*["'][\w.]+["']\s*[,)])"""
)
_TABLE_METHOD = re.compile(
    rb"\n    def (?:%s)\(.*(?:\n(?: {5}.*| {4}\).*|[ \t\r]*)$)*" % "|".join(CHECKS).encode(), re.MULTILINE
)
_AS_A_MODULE = (
    rb"\b%(name)s(?:\.\w|\s+(?:as|import)\b)"  # its attribute, or the start of an import
    rb"|\bimport\s+(?:\([^)]*|.*)\b%(name)s\b"
    rb"|(?:import_module|__import__|modules|getattr)[(\[][^)\]]*\b%(name)s\b"
)


def might_pass_a_set(data: bytes) -> bool:
    """By keyword, by position, through `*` or `**`, or under another name."""
    for ending in _CHECK_ENDING.finditer(data):
        start = ending.start()
        if data.endswith(b"test_check", 0, start):
            continue
        window = 6 if data.endswith(b".check", 0, start) else 120  # the usual case, and room for a comment
        lead = _LEAD.search(data[max(start - window, 0) : start])
        parameters = lead and CHECKS.get((lead[2] + ending[0]).decode())
        if not lead or not parameters or lead[1] == b"def":
            continue
        if opening := _OPENING.match(data, ending.end()):
            if _might_fill(_arguments(data, opening.end()), len(parameters)):
                return True
        elif lead[1] and (lead[1].startswith(b".") or data.startswith(lead[1], ending.end())):
            return True  # the method is taken as a value, or named in a string
    if _PART_OF_A_NAME.search(data):
        return True
    if not (b"no_grad_set" in data or b"OpTest" in data or b"check_" in data or b"getattr(self" in data):
        return False
    looks_up = _LOOK_UP.search(data) or any(each in data for each in _CALLERS)
    return runs_text(data) or bool(looks_up and _HINT.search(data))


def loads_code(data: bytes) -> bool:
    """Whether a file may load code by its path, or by a name that is computed."""
    return any(word in data for word in LOADER_WORDS) and _LOADER.search(data) is not None


def runs_text(data: bytes) -> bool:
    return _EXEC.search(data) is not None


@lru_cache(maxsize=8)
def outside_the_table(harness: bytes) -> str:
    """The text of a harness module, less its comments and the check methods that are known by table."""
    parts = re.split(rb"\n(?=class )", code_of(harness))
    kept = (_TABLE_METHOD.sub(b"", each) if re.match(rb"class (XPU)?OpTest\b", each) else each for each in parts)
    return b"\n".join(kept).decode(errors="replace")


def _might_fill(arguments: list[bytes] | None, position: int) -> bool:
    if arguments is None or any(each.startswith(b"*") for each in arguments):
        return True
    keywords = [match[1] for match in map(_KEYWORD.match, arguments) if match]
    return b"no_grad_set" in keywords or len(arguments) - len(keywords) >= position


def _arguments(data: bytes, start: int) -> list[bytes] | None:
    """The arguments that begin at `start`, with `_` for each string and bracket. None if they cannot be told."""
    depth, outline = 0, b""
    for match in _TOKEN.finditer(data, start, start + _MAX_CALL_BYTES):
        token = match[0]
        if not depth:
            outline += data[start : match.start()] + b"_" * (token[:1] not in b"#)")
        start = match.end()
        if token[:1] in b"'\"":
            if token[-1] != token[0] or token.count(b"{") != token.count(b"}"):
                return None  # unclosed, or an f-string with quotes nested in it
        elif token[:1] != b"#":
            depth += 1 if token in b"([{" else -1
        if depth < 0:
            return [argument for each in outline.split(b",") if (argument := each.strip(b" \t\r\n\f\\"))]
    return None


def names_whitelist(data: bytes, modules: Iterable[str]) -> bool:
    """Whether a file may reach one of these modules. A name that is also a plain word must be written as a module."""
    for name in map(str.encode, modules):
        if name in data and (b"grad" in name or re.search(_AS_A_MODULE % {b"name": re.escape(name)}, data)):
            return True
    return False


@lru_cache(maxsize=8192)
def text_might_pass_a_set(text: str) -> bool:
    return might_pass_a_set(text.encode(errors="replace"))
