"""Puts the paths of exported commits back where the user knows them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any, TypeVar, cast

from no_grad_lint.review.sides import move
from no_grad_lint.source.files import is_within

Data = TypeVar("Data")


def relocated(value: Data, exports: Collection[str], top: str) -> Data:
    """A copy of plain data, in which each path below one of `exports` lies below `top`."""
    return cast(Data, _relocated(value, exports, top))


def _relocated(value: Any, exports: Collection[str], top: str) -> Any:
    if isinstance(value, str):
        return next((move(value, export, top) for export in exports if is_within(value, export)), value)
    if type(value) in (list, tuple):
        return type(value)(_relocated(item, exports, top) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        moved = {name: _relocated(item, exports, top) for name, item in fields.items()}
        return value if moved == fields else dataclasses.replace(value, **moved)
    return value
