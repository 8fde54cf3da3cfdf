"""Takes the names, numbers and strings out of a statement, which leaves its skeleton.

Many statements have the same skeleton, and the parser has to see it only once. `x = f(1)` becomes
`n0O0 = n0O1(0O2)`: each placeholder is a token of the same kind as the word that it stands for.
"""

from __future__ import annotations

import keyword
import re
import tokenize
from typing import NamedTuple

from no_grad_lint.source.lexing import STRING

_MARK = "0O"  # it starts an octal number, which cannot run into a keyword after it
_PLACEHOLDERS = {"name": f"n{_MARK}%o", "number": f"{_MARK}%o", "string": f"'{_MARK}%o'"}
_KEYWORDS = frozenset({*keyword.kwlist, "_", "case", "lazy", "match", "type"})

# What matches outside the three named groups stays as it is: `f'{x}'`, `1j` and `.5`, for example.
_WORD = re.compile(
    r"(?=[\w'\".])(?:"  # the lookahead spares trying each alternative on a space
    rf"(?P<name>[A-Za-z_]\w*(?![\w'\"]))|(?P<string>{STRING.decode()})"
    rf"|[rRbBuUfFtT]{{1,2}}(?:{STRING.decode()})|[A-Za-z_]\w*"
    rf"|(?=\.?\d)(?:{tokenize.Imagnumber}|(?=\.){tokenize.Number}|(?P<number>{tokenize.Number})))"
)


class Skeleton(NamedTuple):
    """A statement with placeholders, and the word that each of them stands for."""

    text: str
    words: dict[str, str]


def skeleton_of(statement: str) -> Skeleton:
    """Return the skeleton of a statement that has no comments. Keywords stay as they are."""
    words: dict[str, str] = {}
    if not statement.isascii() or _MARK in statement:
        return Skeleton(statement, words)

    def take_out(match: re.Match[str]) -> str:
        word = match[0]
        if match.lastgroup is None or word in _KEYWORDS:
            return word
        placeholder = _PLACEHOLDERS[match.lastgroup] % len(words)
        words[placeholder] = word
        return placeholder

    return Skeleton(_WORD.sub(take_out, statement), words)
