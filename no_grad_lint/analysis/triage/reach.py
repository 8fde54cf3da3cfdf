"""Follows the words in a test to the functions and objects that it may reach, without parsing any of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache

from no_grad_lint.analysis.frameworks.collection import Collector
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.values import (
    Class,
    Collection,
    Dict,
    Function,
    Instance,
    Module,
    Native,
    Scope,
    Value,
    objects_in,
    parts_of,
)

# With these words, code can get at functions, or change variables, that it does not name.
_REFLECTIVE_WORDS = frozenset(
    {"__import__", "eval", "exec", "global", "globals", "import", "import_module", "modules", "nonlocal"}
    | {"__getattribute__", "attrgetter", "getattr", "methodcaller"}
)


def uses_reflection(text: str) -> bool:
    """Tell whether code has a word, such as `getattr` or `exec`, with which it can reach what it does not name."""
    return not _REFLECTIVE_WORDS.isdisjoint(_words(text))


class ReachSearch:
    """Tells whether the tests of a class or a module may reach a target.

    A target is a function whose text `is_target` accepts, or one of the harness's `checks`, which a test may know under
    another name. If `shared_classes` is given, then state that tests can share is a target too: those classes, any
    container, instance or module, and the environment.
    """

    def __init__(
        self,
        collector: Collector,
        is_target: Callable[[str], bool],
        checks: Container[Value],
        shared_classes: Container[Class] | None = None,
    ) -> None:
        self._collector = collector
        self._is_target = is_target
        self._checks = checks
        self._shared_classes = shared_classes
        self._dead_ends: set[Value] = set()  # the values that are known to lead to no target
        self._answers: dict[Class, bool] = {}

    def reaches_target(self, holder: Class | Module) -> bool:
        if isinstance(holder, Module):
            return self._search([holder.data[name] for name in self._collector.test_names(holder)])
        if holder not in self._answers:
            self._answers[holder] = any(map(self.reaches_target, holder.bases)) or self._search([holder])
        return self._answers[holder]

    def _search(self, roots: Iterable[Value]) -> bool:
        """Tell whether a target can be reached from any of the roots.

        The search is breadth first, since the answer is mostly in a class's own methods.
        """
        queue = list(objects_in(roots))
        seen = set(queue)
        for value in queue:
            if type(value) is Function:
                text = value.code.body.text or value.origin.source.text
                if self._is_target(text) or (self._shared_classes is not None and "environ" in text):
                    return True
                neighbours = (*_values_named_by(value, _words(text)), *objects_in(value.defaults.values()))
            elif value in self._checks:
                return True
            else:
                neighbours = objects_in(_members(value))
            BUDGET.charge(5 + len(neighbours))
            if self._touches_shared_state(value, neighbours):
                return True
            for neighbour in neighbours:
                if neighbour not in seen and neighbour not in self._dead_ends:
                    seen.add(neighbour)
                    queue.append(neighbour)
        self._dead_ends |= seen
        return False

    def _touches_shared_state(self, value: Value, neighbours: Iterable[Value]) -> bool:
        """Tell whether any of the objects that a value refers to is state that tests can share, if that is sought."""
        if self._shared_classes is None:
            return False
        for neighbour in neighbours:
            if type(neighbour) is Function:
                is_shared = len(neighbour.data) > 1  # it has attributes besides its name
            elif type(neighbour) is Class:
                is_shared = type(value) is not Class and neighbour in self._shared_classes  # a base does not count
            else:
                is_shared = isinstance(neighbour, (Collection, Dict, Instance, Module))
            if is_shared:
                return True
        return False


def _members(value: Value) -> Iterable[Value]:
    """Return the values that can be got through an object or a container."""
    if type(value) is Class:
        if value.is_library:
            return value.bases
        return (*value.data.values(), *value.bases)
    if type(value) is Instance:
        return (*value.data.values(), value.cls)
    if type(value) is Module:
        return value.data.values()
    return parts_of(value)


def _values_named_by(function: Function, words: frozenset[str]) -> Iterator[Value]:
    """Yield the objects that a function may refer to: those in enclosing variables whose names are in its text."""
    scope: Scope | None = function.closure
    while scope is not None:
        names = sorted(words & scope.data.keys())
        for value in objects_in([scope.data[name] for name in names]):
            if type(value) is Module:
                yield from _members_used(value, words)
            else:
                yield value
        scope = scope.parent


def _members_used(module: Module, words: frozenset[str]) -> list[Value]:
    """Return the members of a module that the words name, if those are all code. Otherwise return the whole module."""
    members = [module.data[name] for name in sorted(words.intersection(module.data))]
    if members and all(isinstance(member, (Function, Native, Class)) for member in members):
        return members
    return [module]


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))
