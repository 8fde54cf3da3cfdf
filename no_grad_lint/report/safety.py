"""Keeps source text and file names from acting on a terminal, a CI log or a Markdown page."""

from __future__ import annotations

import re

from no_grad_lint.model.code_spans import code_span, split_code_spans

# Control characters, bidi and other invisible formatting, and the surrogates of undecodable file names.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]")
# Punctuation that GitHub acts on, an underscore at the edge of a word, and the colon that makes a URL a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#@$!]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


def escape_controls(text: str) -> str:
    """Return text as one line that neither a terminal nor a CI runner acts on.

    GitHub's runner obeys `##[` anywhere in a line, and `::` at its start.
    """
    if text.isprintable() and "##[" not in text and "::" not in text:
        return text
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
    text = text.replace("##[", "##\\[")
    return re.sub(r"^(\s*)::", r"\1\\::", text)


def escape_markdown(text: str, *, in_table: bool = False) -> str:
    """Return text as Markdown in which code spans are the only markup, and which mentions nobody."""
    escaped = []
    for piece, is_code in split_code_spans(escape_controls(text)):
        if not is_code:
            escaped.append(_MARKUP.sub(_escape_character, piece))
        elif in_table:  # a pipe would end the cell even in code; outside a table, its backslash would show
            escaped.append(code_span(piece).replace("|", "\\|"))
        else:
            escaped.append(code_span(piece))
    return "".join(escaped)


def _escape_character(match: re.Match[str]) -> str:
    if match[0] == "@":
        return "@&#8203;"  # a backslash does not stop a mention, but a zero-width space does
    return f"\\{match[0]}"
