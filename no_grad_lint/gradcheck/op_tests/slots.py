"""Reads the `inputs` and `outputs` of an op test, whose keys are its *slots*."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def variables(slots: Any) -> Iterator[tuple[str, str, Any]]:
    """Yield each of a test's `inputs` or `outputs`: its slot, the name by which a check refers to it, and its array."""
    for slot, given in (slots or {}).items():
        is_list = isinstance(given, list) and all(
            isinstance(pair, tuple) and isinstance(pair[0], str) for pair in given
        )
        for name, value, *_ in given if is_list else [(slot, given)]:
            yield slot, name, value[0] if isinstance(value, tuple) else value  # a tuple adds sequence lengths
