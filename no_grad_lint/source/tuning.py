"""Makes libcst's parser build its nodes faster. This patches libcst, so it is for a worker process to call."""

from __future__ import annotations

from functools import lru_cache

import libcst as cst

# Most nodes are layout. They are immutable, and nobody asks for their positions, so equal ones can be one object.
_LAYOUT = [
    "SimpleWhitespace",
    "Newline",
    "TrailingWhitespace",
    "EmptyLine",
    "ParenthesizedWhitespace",
    "Comma",
    "Dot",
    "Colon",
    "AssignEqual",
    "LeftParen",
    "RightParen",
    "LeftSquareBracket",
    "RightSquareBracket",
    "LeftCurlyBrace",
    "RightCurlyBrace",
]


def tune_libcst() -> None:
    for kind in [each for each in vars(cst).values() if isinstance(each, type) and issubclass(each, cst.CSTNode)]:
        # Validation is for hand-made trees. libcst's hashing and equality are by identity too, but in Python.
        for name, value in (("__post_init__", tuple), ("__hash__", object.__hash__), ("__eq__", object.__eq__)):
            setattr(kind, name, value)
    for name in _LAYOUT:
        setattr(cst, name, lru_cache(maxsize=2048)(getattr(cst, name)))  # the parser looks these up by name
