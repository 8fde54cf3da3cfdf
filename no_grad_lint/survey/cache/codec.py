"""Facts as JSON. Paths are stored relative to the project's root, so that a copy of it finds them too."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from no_grad_lint.model import facts
from no_grad_lint.model.facts import FileFacts

_CLASSES: dict[str, Any] = {name: cls for name, cls in vars(facts).items() if dataclasses.is_dataclass(cls)}
_PATH_FIELDS = ("path", "importer")


def encode(file_facts: FileFacts, root: str) -> list[Any]:
    """A table with a row for each distinct object, in which `{"": index}` is a row and `{"/": path}` a path."""
    rows: list[Any] = []
    indices: dict[Any, int] = {}
    prefix = os.path.join(root, "")

    def flatten_field(name: str, value: Any) -> Any:
        return {"/": value.removeprefix(prefix)} if name in _PATH_FIELDS and value else flatten(value)

    def flatten(value: Any) -> Any:
        if isinstance(value, tuple):
            return [flatten(item) for item in value]
        if type(value).__name__ not in _CLASSES:
            return value
        if value not in indices:
            fields = [flatten_field(name, getattr(value, name)) for name in value.__dataclass_fields__]
            indices[value] = len(rows)
            rows.append([type(value).__name__, *fields])
        return {"": indices[value]}

    flatten(file_facts)
    return rows


def decode(rows: list[Any], root: str) -> FileFacts:
    objects: list[Any] = []
    paths: dict[str, str] = {}

    def build(value: Any) -> Any:
        if type(value) is list:
            return tuple([build(item) for item in value])
        if type(value) is not dict:
            return value
        if "" in value:
            return objects[value[""]]
        return paths.get(value["/"]) or paths.setdefault(value["/"], os.path.join(root, value["/"]))

    for name, *fields in rows:
        objects.append(_CLASSES[name](*[build(each) if type(each) in (list, dict) else each for each in fields]))
    result: FileFacts = objects[-1]
    return result
