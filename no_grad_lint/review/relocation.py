"""Puts the paths of exported commits back where the user knows them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any

from no_grad_lint.review.sides import move
from no_grad_lint.source.files import is_within


def relocated(value: Any, exports: Collection[str], top: str) -> Any:
    """A copy of plain data, in which each path below one of `exports` lies below `top`."""
    if isinstance(value, str):
        return next((move(value, export, top) for export in exports if is_within(value, export)), value)
    if type(value) in (list, tuple):
        return type(value)(relocated(item, exports, top) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        moved = {name: relocated(item, exports, top) for name, item in fields.items()}
        return value if moved == fields else dataclasses.replace(value, **moved)
    return value
