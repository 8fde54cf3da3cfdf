"""Finds a file's imports in its bytes, for when parsing it would cost too much. It errs towards too many."""

from __future__ import annotations

import re
from collections.abc import Iterator

_CONTINUATION = rb"\\\r?\n"
_REST_OF_LINE = rb"((?:[^\r\n;#\\]+|" + _CONTINUATION + rb")*)"

# Each starts with a literal, which `re` finds fast, and passes over the commonest libraries by itself.
_FROM_IMPORT = re.compile(
    rb"from(?! paddle\.(?:base|distributed|nn)\b)(?=[ \t.\\])"
    rb"((?:[\w.\x80-\xff \t]|" + _CONTINUATION + rb"){1,200}?)(?<!\w)import\b"
    rb"(?:[ \t]|" + _CONTINUATION + rb")*(?:\(((?:#[^\r\n]*|[^)#]+)*)|" + _REST_OF_LINE + rb")"
)
_PLAIN_IMPORT = re.compile(
    rb"import(?:(?<![\w.] import)(?! (?:paddle|unittest|numpy as np|os|sys)\n)(?=[ \t\\])"
    + _REST_OF_LINE
    + rb"""|_module\s*\(\s*["']([\w.]+)["'])"""
)
_NOISE = re.compile(rb"#[^\r\n]*|\bas\s+[\w\x80-\xff]+|[\s\\]")


def imported_modules(data: bytes) -> Iterator[tuple[str, list[str]]]:
    """Each module that a file may import, with the names that it takes from it. Text in strings counts too."""
    for match in _FROM_IMPORT.finditer(data):
        yield _names(match[1])[0], _names(match[2] or match[3] or b"")
    for match in _PLAIN_IMPORT.finditer(data):
        for name in _names(match[1] or match[2] or b""):
            yield name, []
            if "." in name:
                yield name.partition(".")[0], []


def _names(listed: bytes) -> list[str]:
    return _NOISE.sub(b"", listed).decode(errors="replace").split(",")
