"""Makes libcst's parser build its nodes faster. This patches libcst, so it is for a worker process to call."""

from __future__ import annotations

import re
from functools import lru_cache

import libcst as cst

# Most nodes are layout. They are immutable, and nobody asks for their positions, so equal ones can be one object.
_LAYOUT = re.compile(r".*Whitespace|Newline|EmptyLine|Comma|Dot|Colon|AssignEqual|(Left|Right)(Paren|Square.*|Curly.*)")


def tune_libcst() -> None:
    kinds = {name: kind for name, kind in vars(cst).items() if isinstance(kind, type) and issubclass(kind, cst.CSTNode)}
    for name, kind in kinds.items():
        # Validation is for hand-made trees. libcst's hashing and equality are by identity too, but in Python.
        for method, faster in (("__post_init__", tuple), ("__hash__", object.__hash__), ("__eq__", object.__eq__)):
            setattr(kind, method, faster)
        if _LAYOUT.fullmatch(name) and not name.startswith("Base"):
            setattr(cst, name, lru_cache(maxsize=2048)(kind))  # the parser looks these up by name
