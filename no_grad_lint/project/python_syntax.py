"""Parses the Python files that this package reads but never executes."""

from __future__ import annotations

import ast
import warnings


def parse_quietly(source: str | bytes) -> ast.Module:
    """Parse a module without printing the warnings, such as those about invalid escapes, that its code would cause."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)
