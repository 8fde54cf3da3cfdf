"""Makes libcst quicker to import and to parse with. This patches it, so it is for a worker process alone."""

from __future__ import annotations

import dataclasses
import re
from functools import lru_cache
from typing import Any

# Most nodes are layout. Nobody changes them or asks for their positions, so equal ones can be one object.
_LAYOUT = re.compile(r".*Whitespace|Newline|EmptyLine|Comma|Dot|Colon|AssignEqual|(Left|Right)(Paren|Square.*|Curly.*)")


def import_tuned_libcst() -> None:
    real = dataclasses.dataclass

    def light(cls: Any = None, **options: Any) -> Any:
        """Most of the import goes into methods that a node has no use for here, and freezing slows its making."""
        if cls is None:
            return lambda cls: light(cls, **options)
        if not cls.__module__.startswith("libcst._nodes."):
            return real(cls, **options)
        cls.__doc__ = cls.__name__  # or one is worked out
        return real(cls, eq=False, repr=False)

    dataclasses.dataclass = light
    try:
        import libcst
    finally:
        dataclasses.dataclass = real
    for name, kind in vars(libcst).items():
        if isinstance(kind, type) and issubclass(kind, libcst.CSTNode):
            # Validation is for hand-made trees. libcst's hashing and equality are by identity too, but in Python.
            for method, faster in (("__post_init__", tuple), ("__hash__", object.__hash__), ("__eq__", object.__eq__)):
                setattr(kind, method, faster)
            if _LAYOUT.fullmatch(name) and not name.startswith("Base"):
                setattr(libcst, name, lru_cache(maxsize=2048)(kind))  # the parser looks these up by name
