"""The names by which a project has told pytest to collect tests, on top of the usual ones."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import NamedTuple


class PytestNames(NamedTuple):
    """The values of `python_classes` and `python_functions`. Each is a prefix or a glob."""

    classes: tuple[str, ...] = ()
    functions: tuple[str, ...] = ()

    def has_class(self, name: str) -> bool:
        """Tell whether the settings make pytest collect a class of this name."""
        return _matches(name, self.classes)

    def has_function(self, name: str) -> bool:
        """Tell whether the settings make pytest collect a function or method of this name."""
        return _matches(name, self.functions)

    def union(self, other: PytestNames) -> PytestNames:
        """Return the patterns of both, sorted so that equal settings compare equal."""
        classes = sorted({*self.classes, *other.classes})
        functions = sorted({*self.functions, *other.functions})
        return PytestNames(tuple(classes), tuple(functions))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(name.startswith(pattern) or fnmatchcase(name, pattern) for pattern in patterns)
