"""Turns facts into JSON and back.

The JSON is a table with one row for each distinct object: the name of its class, and then its fields. Within a row,
`{"": 3}` refers to an earlier row, a list is a tuple, and `{"/": "a/b.py"}` is a path. Paths are relative to the
project's root, so that a copy of the project can use the facts too.
"""

from __future__ import annotations

import dataclasses
import os
from functools import cache
from typing import Any

from no_grad_lint.model import facts
from no_grad_lint.model.facts import FileFacts

_CLASSES: dict[str, Any] = {name: cls for name, cls in vars(facts).items() if dataclasses.is_dataclass(cls)}
_PATH_FIELDS = ("path", "importer")
_ROW = ""
_PATH = "/"


def encode(file_facts: FileFacts, root: str) -> list[Any]:
    rows: list[Any] = []
    row_numbers: dict[Any, int] = {}
    prefix = os.path.join(root, "")

    def encode_field(name: str, value: Any) -> Any:
        if name in _PATH_FIELDS and value:
            return {_PATH: value.removeprefix(prefix)}
        return encode_value(value)

    def encode_value(value: Any) -> Any:
        if isinstance(value, tuple):
            return [encode_value(item) for item in value]
        class_name = type(value).__name__
        if class_name not in _CLASSES:
            return value
        if value not in row_numbers:
            fields = [encode_field(name, getattr(value, name)) for name in value.__dataclass_fields__]
            row_numbers[value] = len(rows)
            rows.append([class_name, *fields])
        return {_ROW: row_numbers[value]}

    encode_value(file_facts)
    return rows


def decode(rows: list[Any], root: str) -> FileFacts:
    objects: list[Any] = []

    @cache
    def absolute(name: str) -> str:
        return os.path.join(root, name)

    def decode_value(value: Any) -> Any:
        if type(value) is list:
            return tuple(map(decode_value, value))
        if type(value) is not dict:
            return value
        if _ROW in value:
            return objects[value[_ROW]]
        return absolute(value[_PATH])

    for class_name, *fields in rows:
        objects.append(_CLASSES[class_name](*map(decode_value, fields)))
    file_facts: FileFacts = objects[-1]
    return file_facts
