"""The names by which a project has told pytest to collect tests, on top of the usual ones."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import NamedTuple


class PytestNames(NamedTuple):
    """The values of `python_classes` and `python_functions`. Each is a prefix or a glob."""

    classes: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()

    def has_class(self, name: str) -> bool:
        return _matches(name, self.classes)

    def has_function(self, name: str) -> bool:
        return _matches(name, self.functions)

    def union(self, other: PytestNames) -> PytestNames:
        return PytestNames(
            tuple(sorted({*self.classes, *other.classes})), tuple(sorted({*self.functions, *other.functions}))
        )


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name.startswith(pattern) or fnmatchcase(name, pattern) for pattern in patterns)
