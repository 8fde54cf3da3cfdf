"""Finds a file's imports in its bytes, for when parsing it would cost too much. It errs towards too many."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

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


def imported_modules(data: bytes) -> Iterator[tuple[str, list[str]]]:
    """Yield each module that a file may import, with the names that it takes from it. Text in strings counts too."""
    for module, in_brackets, on_the_line in _FROM_IMPORT.findall(data):
        yield _split_names(module)[0], _split_names(in_brackets or on_the_line)
    for listed, quoted in _PLAIN_IMPORT.findall(data):
        for name in _split_names(listed or quoted):
            yield name, []
            if "." in name:  # `import a.b` binds `a`
                yield name.partition(".")[0], []


@lru_cache(maxsize=4096)
def _split_names(listed: bytes) -> list[str]:
    return _COMMENT_ALIAS_OR_SPACE.sub(b"", listed).decode(errors="replace").split(",")
