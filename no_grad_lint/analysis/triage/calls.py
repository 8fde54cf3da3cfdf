"""Tells from bytes alone whether a gradient check might get a `no_grad_set`. In doubt, it might.

The patterns start with a literal where they can, and check what precedes it afterwards, because `re` finds a literal
many times faster.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from no_grad_lint.paddle.harness import CHECKS
from no_grad_lint.source.lexing import COMMENT_OR_STRING, code_of

LOADER_WORDS = (b"runpy", b"importlib", b"load_source", b"__import__", b"pkgutil", b"pydoc")

# A check that is spelled out.
_END_OF_CHECK_NAME = re.compile(rb"_grad(?:_with_place)?\b(?:(?<=check_grad)|(?<=_with_place))")
_START_OF_NAME = re.compile(rb"(\bdef(?= )|\.(?:[ \t]*#.*$)?|['\"])?[\s\\]*(\w*)\Z", re.MULTILINE)
_LOOK_BACK_BYTES = 120  # leaves room for a comment between the dot and the name
_OPENING_BRACKET = re.compile(rb"\s*\(")
_ARGUMENT_TOKEN = re.compile(COMMENT_OR_STRING + rb"|[][(){}]")
_KEYWORD_ARGUMENT = re.compile(rb"(\w+)\s*=(?!=)")
_MAX_CALL_BYTES = 20_000

# A check whose name is computed.
_FRAGMENT_OF_CHECK_NAME = re.compile(rb"""check(?<=["']check)(?:_["'{%]|["']\s*\+)""")
_SIGNS_OF_AN_OP_TEST = (b"no_grad_set", b"OpTest", b"check_", b"getattr(self")
_COMPUTED_GETATTR = re.compile(rb"""getattr\((?![^,]*,\s*["']\w+["']\s*[,)])""")
_OTHER_LOOKUPS = (b"methodcaller(", b"attrgetter(", b"__getattribute__(")
_HINT_OF_A_CHECK = re.compile(rb"""(?:_grad|_with_place)["']|no_grad_set(?! ?= ?None)""")

# Code that no import statement names.
_EXEC = re.compile(rb"exec(?<![\w.]exec)\s*\(")
_LOADER_CALL = re.compile(
    rb"\b(?:run_path|run_module|spec_from_file_location|SourceFileLoader|load_source|resolve_name|locate)\b"
    rb"""|\b(?:import_module|__import__)\((?!\s*["'][\w.]+["']\s*[,)])"""
)

_HARNESS_CLASS = re.compile(rb"class (XPU)?OpTest\b")
_CHECK_METHOD = re.compile(
    rb"\n    def (?:%s)\(.*(?:\n(?: {5}.*| {4}\).*|[ \t\r]*)$)*" % "|".join(CHECKS).encode(), re.MULTILINE
)
_USE_AS_A_MODULE = (
    rb"\b%(name)s(?:\.\w|\s+(?:as|import)\b)"  # its attribute, or the start of an import
    rb"|\bimport\s+(?:\([^)]*|.*)\b%(name)s\b"
    rb"|(?:import_module|__import__|modules|getattr)[(\[][^)\]]*\b%(name)s\b"
)


def might_pass_a_set(data: bytes) -> bool:
    """Tell whether code might give a check a set: by keyword, by position, with `*` or `**`, or under another name."""
    for name_end in _END_OF_CHECK_NAME.finditer(data):
        if _mention_might_pass_a_set(data, name_end):
            return True
    return _might_compute_a_check(data)


@lru_cache(maxsize=8192)
def text_might_pass_a_set(text: str) -> bool:
    return might_pass_a_set(text.encode(errors="replace"))


def _mention_might_pass_a_set(data: bytes, name_end: re.Match[bytes]) -> bool:
    """Tell whether a name that ends like a check's is really that of a check, used so that it might get a set.

    It might if it is called with arguments that could include one, taken as a value, or quoted as a string.
    """
    position = name_end.start()
    if data.endswith(b"test_check", 0, position):
        return False
    look_back = len(b".check") if data.endswith(b".check", 0, position) else _LOOK_BACK_BYTES
    name_start = _START_OF_NAME.search(data[max(position - look_back, 0) : position])
    if not name_start:
        return False
    preceded_by, first_part = name_start.groups()
    parameters = CHECKS.get((first_part + name_end[0]).decode())
    if not parameters or preceded_by == b"def":
        return False
    if bracket := _OPENING_BRACKET.match(data, name_end.end()):
        return _might_hold_a_set(_arguments(data, bracket.end()), len(parameters))
    if not preceded_by:
        return False
    is_taken_as_a_value = preceded_by.startswith(b".")
    is_quoted = data.startswith(preceded_by, name_end.end())
    return is_taken_as_a_value or is_quoted


def _might_compute_a_check(data: bytes) -> bool:
    """Tell whether code might reach a check through a name that it computes, or through `exec`."""
    if _FRAGMENT_OF_CHECK_NAME.search(data):
        return True
    if not any(sign in data for sign in _SIGNS_OF_AN_OP_TEST):
        return False
    if calls_exec(data):
        return True
    looks_up_a_name = _COMPUTED_GETATTR.search(data) or any(lookup in data for lookup in _OTHER_LOOKUPS)
    return bool(looks_up_a_name and _HINT_OF_A_CHECK.search(data))


def _might_hold_a_set(arguments: list[bytes] | None, set_position: int) -> bool:
    """Tell whether a call's arguments might include the set, whose position is counted from 1."""
    if arguments is None or any(argument.startswith(b"*") for argument in arguments):
        return True
    keywords = [match[1] for match in map(_KEYWORD_ARGUMENT.match, arguments) if match]
    positional_count = len(arguments) - len(keywords)
    return b"no_grad_set" in keywords or positional_count >= set_position


def _arguments(data: bytes, start: int) -> list[bytes] | None:
    """Return the arguments that begin at `start`, or None if their end cannot be told.

    In each of them, `_` stands for a string or for what is in brackets.
    """
    depth = 0
    outline = b""
    for match in _ARGUMENT_TOKEN.finditer(data, start, start + _MAX_CALL_BYTES):
        token = match[0]
        if depth == 0:
            outline += data[start : match.start()]
            if token[:1] not in b"#)":
                outline += b"_"
        start = match.end()
        if token[:1] in b"'\"":
            if token[-1] != token[0] or token.count(b"{") != token.count(b"}"):
                return None  # it is unclosed, or is an f-string with quotes nested in it
        elif token in b"([{":
            depth += 1
        elif token in b")]}":
            depth -= 1
        if depth < 0:
            arguments = [argument.strip(b" \t\r\n\f\\") for argument in outline.split(b",")]
            return [argument for argument in arguments if argument]
    return None


def loads_code(data: bytes) -> bool:
    """Tell whether a file may load code by its path, or by a name that is computed."""
    return any(word in data for word in LOADER_WORDS) and _LOADER_CALL.search(data) is not None


def calls_exec(data: bytes) -> bool:
    return _EXEC.search(data) is not None


@lru_cache(maxsize=8)
def without_modelled_checks(harness: bytes) -> str:
    """Return the code of a harness module without its check methods, which are modelled and never evaluated."""
    sections = []
    for section in re.split(rb"\n(?=class )", code_of(harness)):
        if _HARNESS_CLASS.match(section):
            section = _CHECK_METHOD.sub(b"", section)
        sections.append(section)
    return b"\n".join(sections).decode(errors="replace")


def names_whitelist(data: bytes, modules: Iterable[str]) -> bool:
    """Tell whether a file may reach one of the whitelist modules.

    A name without "grad" in it may be a plain word too, so it counts only where it is used as a module.
    """
    for name in map(str.encode, modules):
        if name not in data:
            continue
        if b"grad" in name or re.search(_USE_AS_A_MODULE % {b"name": re.escape(name)}, data):
            return True
    return False
