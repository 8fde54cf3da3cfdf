"""A statement with its names, numbers and strings taken out. Many have the same one, and can share its parse."""

from __future__ import annotations

import keyword
import re
import tokenize
from typing import NamedTuple

from no_grad_lint.source.text import STRING

_MARK = "0O"  # it starts an octal number, which cannot run into a keyword after it
_PLACEHOLDERS = {"name": f"n{_MARK}%o", "number": f"{_MARK}%o", "string": f"'{_MARK}%o'"}
_KEYWORDS = frozenset({*keyword.kwlist, "_", "case", "lazy", "match", "type"})
_WORD = re.compile(
    r"(?=[\w'\".])(?:"  # which spares trying each alternative on a space
    rf"(?P<name>[A-Za-z_]\w*(?![\w'\"]))|(?P<string>{STRING.decode()})"
    rf"|[rRbBuUfFtT]{{1,2}}(?:{STRING.decode()})|[A-Za-z_]\w*"
    rf"|(?=\.?\d)(?:{tokenize.Imagnumber}|(?=\.){tokenize.Number}|(?P<number>{tokenize.Number})))"
)


class Skeleton(NamedTuple):
    text: str
    words: dict[str, str]  # by placeholder


def skeleton_of(text: str) -> Skeleton:
    """The text has no comments. Keywords stay as they are, and so do such as `1j`, `.5` and `f'{x}'`."""
    words: dict[str, str] = {}

    def take_out(match: re.Match[str]) -> str:
        if match.lastgroup is None or match[0] in _KEYWORDS:
            return match[0]
        words[placeholder := _PLACEHOLDERS[match.lastgroup] % len(words)] = match[0]
        return placeholder

    return Skeleton(_WORD.sub(take_out, text) if text.isascii() and _MARK not in text else text, words)
