"""Finds a file's imports in its bytes, for when parsing it would cost too much. It errs towards too many."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from no_grad_lint.source.imports import is_library

Imports = Sequence[tuple[str, list[str]]]  # each module, with the names that are taken from it

_CONTINUATION = rb"\\\r?\n"
_REST_OF_LINE = rb"((?:[^\r\n;#\\]+|" + _CONTINUATION + rb")*)"

# Each pattern starts with a literal, which `re` finds fast, and passes over the commonest libraries by itself.
_FROM_IMPORT = re.compile(
    rb"from(?! paddle(?:\.(?:base|distributed|nn|static|framework)\b| import (?:base|nn)\n))(?=[ \t.\\])"
    rb"((?:[\w.\x80-\xff \t]|" + _CONTINUATION + rb"){1,200}?)(?<!\w)import\b"
    rb"(?:[ \t]|" + _CONTINUATION + rb")*(?:\(((?:#[^\r\n]*|[^)#]+)*)|" + _REST_OF_LINE + rb")"
)
# This one also matches `import_module("name")` and `__import__("name")`.
_PLAIN_IMPORT = re.compile(
    rb"import(?:(?<![\w.] import)(?! (?:paddle|unittest|numpy as np|os|sys)\n)(?=[ \t\\])"
    + _REST_OF_LINE
    + rb"""|(?:_module|__)\s*\(\s*["']([\w.]+)["'])"""
)
_COMMENT_ALIAS_OR_SPACE = re.compile(rb"#[^\r\n]*|\bas\s+[\w\x80-\xff]+|[\s\\]")
_NAME_AND_ALIAS = re.compile(r"#[^\r\n]*|([\w.*]+)(?:\s+as\s+(\w+))?")
_CLASS_HEADER = re.compile(rb"class +(\w+) *(?:\(((?:#[^\r\n]*|[^:#])*)\) *)?:")
_BASE = re.compile(rb"#[^\r\n]*|\w+ *=[^,]*|([A-Za-z_][\w.]*)")  # the first two are a comment and a keyword


def imported_modules(data: bytes) -> Iterator[tuple[str, list[str]]]:
    """Yield each module that a file may import, with the names that it takes from it. Text in strings counts too."""
    for module, in_brackets, on_the_line in _FROM_IMPORT.findall(data):
        yield _split_names(module)[0], _split_names(in_brackets or on_the_line)
    for listed, quoted in _PLAIN_IMPORT.findall(data):
        for name in _split_names(listed or quoted):
            yield name, []
            if "." in name:  # `import a.b` binds `a`
                yield name.partition(".")[0], []


def imported_bases(data: bytes) -> list[str]:
    """Return the dotted names of all that a file's classes may take from another module for a base.

    A base that is a variable, such as a factory's parameter, may be anything that the file imports.
    """
    headers = _CLASS_HEADER.findall(data)
    local_classes = {name.decode() for name, _ in headers}
    spelled = {base.decode() for listed in {listed for _, listed in headers} for base in _BASE.findall(listed) if base}
    if all("." in base and is_library(base) for base in spelled):
        return []
    bindings = list(_bindings(data))
    bases = []
    for base in spelled:
        variable, dot, attributes = base.partition(".")
        sources = [dotted + dot + attributes for name, dotted in bindings if name == variable]
        if sources or variable in local_classes or is_library(variable) or hasattr(builtins, variable):
            bases += sources
        else:
            bases += [dotted if "." in dotted else f"{dotted}.*" for _, dotted in bindings]
    return bases


def _bindings(data: bytes) -> Iterator[tuple[str, str]]:
    """Yield each variable that an import binds, with the dotted name of what it gets."""
    for module, in_brackets, on_the_line in _FROM_IMPORT.findall(data):
        source = _split_names(module)[0]
        separator = "" if source.endswith(".") else "."
        for name, alias in _NAME_AND_ALIAS.findall((in_brackets or on_the_line).decode(errors="replace")):
            if name:
                yield alias or name, source + separator + name
    for listed, _ in _PLAIN_IMPORT.findall(data):
        for name, alias in _NAME_AND_ALIAS.findall(listed.decode(errors="replace")):
            package = name.partition(".")[0]
            yield (alias, name) if alias else (package, package)


@lru_cache(maxsize=4096)
def _split_names(listed: bytes) -> list[str]:
    return _COMMENT_ALIAS_OR_SPACE.sub(b"", listed).decode(errors="replace").split(",")
