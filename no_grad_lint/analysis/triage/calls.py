"""Tells from bytes alone whether a gradient check might get a `no_grad_set`. In doubt, it might.

The patterns start with a literal where they can, and check what precedes it afterwards, because `re` finds a literal
many times faster.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from no_grad_lint.analysis.triage.imports import Imports
from no_grad_lint.paddle.harness import CHECKS
from no_grad_lint.source.lexing import COMMENT_OR_STRING, code_of

# A check that is spelled out.
_END_OF_CHECK_NAME = re.compile(rb"_grad(?:_with_place)?\b(?:(?<=check_grad)|(?<=_with_place))")
# Unlike the one above, this passes over a longer name such as `my_check_grad`.
_END_OF_WHOLE_CHECK_NAME = re.compile(rb"_grad(?:_with_place)?\b(?:(?<=\bcheck_grad)|(?<=_with_place))")
_START_OF_NAME = re.compile(rb"(\bdef(?= )|\.(?:[ \t]*#.*$)?|['\"])?[\s\\]*(\w*)\Z", re.MULTILINE)
_LOOK_BACK_BYTES = 120  # leaves room for a comment between the dot and the name
_OPENING_BRACKET = re.compile(rb"\s*\(")
_ARGUMENT_TOKEN = re.compile(COMMENT_OR_STRING + rb"|[][(){}]")
_KEYWORD_ARGUMENT = re.compile(rb"(\w+)\s*=(?!=)")
_MAX_CALL_BYTES = 20_000

# What is particular to an op test.
_CHECK_ATTRIBUTE = re.compile(rb"\.\s*(?:%s)\b" % "|".join(CHECKS).encode())
_START_OF_CHECK_ARGUMENTS = re.compile(rb"_grad(?:(?<=\bcheck_grad)|(_with_place))\s*\(")
_NAMES_OR_A_SET = re.compile(rb"""["'{]|\bset\(""")
_KEYWORD_OF_A_CHECK = re.compile("|".join(CHECKS["check_grad"]).encode())
_MAX_ARGUMENT_BYTES = 400
# An assignment to `op_type` on `self`, on its class, or in the body of a class.
_SETS_OP_TYPE = re.compile(
    rb"op_type(?:(?<=\bself\.op_type)|(?<=\bcls\.op_type)|(?<=__\.op_type)|(?<=[:;] op_type)"
    rb"|(?<=\n    op_type)|(?<=\n  op_type)|(?<=\n\top_type)) *(?:: *\w+ *)?=(?!=)"
)
_TEST_CLASS = re.compile(rb"class (?:\w*Test|\w+ *\([^:]{0,200}Test)")

# A check whose name is computed.
_FRAGMENT_OF_CHECK_NAME = re.compile(rb"""check(?<=["']check)(?:_["'{%]|["']\s*\+)""")
_WORDS_AROUND_A_CHECK = (b"OpTest", b"op_type", b"check_", b"getattr(self")
_COMPUTED_GETATTR = re.compile(rb"""getattr\((?![^,]*,\s*["']\w+["']\s*[,)])""")
_OTHER_LOOKUPS = (b"methodcaller(", b"attrgetter(", b"__getattribute__(")
_HINT_OF_A_CHECK = re.compile(rb"""(?:_grad|_with_place)["']|no_grad_set(?! ?= ?None)""")

# Code that no import statement names.
_EXEC = re.compile(rb"exec(?<![\w.]exec)\s*\(")
_EVAL = re.compile(rb"eval(?<![\w.]eval)\s*\(")
_LOADER_MODULES = frozenset({"imp", "importlib", "pkgutil", "pydoc", "runpy"})
_LOADER_CALL = re.compile(
    rb"\b(?:run_path|run_module|spec_from_file_location|SourceFileLoader|load_source|resolve_name|locate)\b"
    rb"""|\b(?:import_module|__import__)\((?!\s*["'][\w.]+["']\s*[,)])"""
)

_HARNESS_CLASS = re.compile(rb"class (XPU)?OpTest\b")
_CHECK_METHOD = re.compile(
    rb"\n    def (?:%s)\(.*(?:\n(?: {5}.*| {4}\).*|[ \t\r]*)$)*" % "|".join(CHECKS).encode(), re.MULTILINE
)
_USE_AS_A_MODULE = (
    rb"\b%(name)s(?:\.(?!py\b)\w|\s+(?:as|import)\b)"  # its attribute, or the start of an import
    rb"|\bimport\s+(?:\([^)]*|.*)\b%(name)s\b"
    rb"|(?:import_module|__import__|modules|getattr|patch[.\w]*)[(\[][^)\]]*\b%(name)s\b"
)


def names_a_check(data: bytes) -> bool:
    """Tell whether code spells out the name of one of the harness's check methods."""
    return _END_OF_WHOLE_CHECK_NAME.search(data) is not None


def checks_as_an_op_test_does(data: bytes) -> bool:
    """Tell whether code uses a check together with what goes with the harness's: a place, names, a set or an op."""
    for call in _START_OF_CHECK_ARGUMENTS.finditer(data):
        arguments = _up_to_closing_bracket(data[call.end() : call.end() + _MAX_ARGUMENT_BYTES])
        positional = _KEYWORD_ARGUMENT.split(arguments)[0]
        if call[1] or _NAMES_OR_A_SET.search(positional) or _KEYWORD_OF_A_CHECK.search(arguments):
            return True
    return bool(_CHECK_ATTRIBUTE.search(data) and (b"no_grad_set" in data or sets_an_op_type(data)))


def _up_to_closing_bracket(arguments: bytes) -> bytes:
    depth = 0
    for bracket in re.finditer(rb"[()]", arguments):
        depth += 1 if bracket[0] == b"(" else -1
        if depth < 0:
            return arguments[: bracket.start()]
    return arguments


def has_a_test_with_an_op(data: bytes) -> bool:
    """Tell whether code defines a test class and sets an `op_type`."""
    return sets_an_op_type(data) and _TEST_CLASS.search(data) is not None


def sets_an_op_type(data: bytes) -> bool:
    return _SETS_OP_TYPE.search(data) is not None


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
    if not any(word in data for word in _WORDS_AROUND_A_CHECK):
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


def loads_code(data: bytes, imports: Imports) -> bool:
    """Tell whether a file with these imports may load code by its path, or by a name that is computed."""
    has_a_loader = b"__import__" in data or any(module.partition(".")[0] in _LOADER_MODULES for module, _ in imports)
    return has_a_loader and _LOADER_CALL.search(data) is not None


def calls_exec(data: bytes) -> bool:
    return _EXEC.search(data) is not None


def runs_text(data: bytes) -> bool:
    """Tell whether a file calls `exec` or `eval`, so that its strings may be code."""
    return calls_exec(data) or _EVAL.search(data) is not None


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
    return any(name.encode() in data if "grad" in name else uses_as_a_module(data, [name]) for name in modules)


def uses_as_a_module(data: bytes, modules: Iterable[str]) -> bool:
    """Tell whether code imports one of some modules, looks it up, or takes one of its attributes."""
    for name in map(str.encode, modules):
        if name in data and re.search(_USE_AS_A_MODULE % {b"name": re.escape(name)}, data):
            return True
    return False
