"""Keeps source text and file names from acting on a terminal, a CI log or a Markdown page."""

from __future__ import annotations

import re

# Control characters, bidi and other invisible formatting, and the surrogates of undecodable file names.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&#@$!]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


def inert(text: str) -> str:
    """One line of plain text. GitHub's runner obeys `##[` anywhere in a line, and `::` at its start."""
    if text.isprintable() and "##[" not in text and "::" not in text:
        return text
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text).replace("##[", "##\\[")
    return re.sub(r"^(\s*)::", r"\1\\::", text)


def markdown(text: str) -> str:
    """Plain text in which `code` is the only markup. It is safe in a table cell, and mentions nobody."""
    parts = inert(text).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["`".join(parts[-2:])]
    return "".join(code(part) if index % 2 else _escape(part) for index, part in enumerate(parts))


def code(text: str) -> str:
    text = inert(text).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def _escape(text: str) -> str:
    return _MARKDOWN.sub(lambda match: "@&#8203;" if match[0] == "@" else f"\\{match[0]}", text)
