"""Tells from words alone which tests are worth evaluating, so that the others need no parsing. In doubt, one is."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import lru_cache

from no_grad_lint.analysis.frameworks.collection import Collector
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

# With these, code can get at functions, or change variables, that it does not name.
_REFLECTION = frozenset(
    {"__import__", "eval", "exec", "global", "globals", "import", "import_module", "modules", "nonlocal"}
    | {"__getattribute__", "attrgetter", "getattr", "methodcaller"}
)


def reflects(text: str) -> bool:
    return not _REFLECTION.isdisjoint(_words(text))


class TestTriage:
    """A test is wanted if its words may lead to wanted text; or, if `shared` is given, to state that tests share.

    `checks` are the harness's, which a test may know under another name.
    `shared` are the classes whose attributes matter.
    """

    def __init__(
        self,
        collector: Collector,
        is_wanted: Callable[[str], bool],
        checks: Container[Value],
        shared: Container[Class] | None = None,
    ) -> None:
        self._is_wanted, self._checks, self._shared = is_wanted, checks, shared
        self._collector = collector
        self._cleared: set[Value] = set()
        self._verdicts: dict[Class, bool] = {}

    def wants(self, holder: Class | Module) -> bool:
        if isinstance(holder, Module):
            return self._leads_to_it([holder.data[name] for name in self._collector.test_names(holder)])
        if holder not in self._verdicts:
            self._verdicts[holder] = any(map(self.wants, holder.bases)) or self._leads_to_it([holder])
        return self._verdicts[holder]

    def _leads_to_it(self, start: Iterable[Value]) -> bool:
        pending = list(objects_in(start))
        seen = set(pending)
        for value in pending:  # breadth first, since the answer is mostly in the class's own methods
            if type(value) is Function:
                text = value.code.body.text or value.origin.source.text
                if self._is_wanted(text) or (self._shared is not None and "environ" in text):
                    return True
                parts = (*_named_by(value, _words(text)), *objects_in(value.defaults.values()))
            elif value in self._checks:
                return True
            else:
                parts = objects_in(_parts(value))
            is_inherited = type(value) is Class  # and so not named
            if self._shared is not None and any(
                self._is_shared(x) for x in parts if not is_inherited or type(x) is not Class
            ):
                return True
            pending += (new := [each for each in parts if each not in seen and each not in self._cleared])
            seen.update(new)
        self._cleared |= seen
        return False

    def _is_shared(self, value: Value) -> bool:
        if type(value) is Function:
            return len(value.data) > 1  # it has attributes besides its name
        return isinstance(value, (Collection, Dict, Instance, Module)) or value in (self._shared or ())


def _parts(value: Value) -> Iterable[Value]:
    if type(value) is Class:
        return value.bases if value.is_library else (*value.data.values(), *value.bases)
    if isinstance(value, (Instance, Module)):
        return (*value.data.values(), getattr(value, "cls", None))
    return parts_of(value)


def _named_by(function: Function, words: frozenset[str]) -> Iterator[Value]:
    """Where it takes only functions and classes from a module, those stand for the module."""
    scope: Scope | None = function.closure
    while scope is not None:
        for value in objects_in([scope.data[word] for word in sorted(words & scope.data.keys())]):
            members = (
                [value.data[word] for word in sorted(words.intersection(value.data))] if type(value) is Module else []
            )
            is_code = members and all(isinstance(each, (Function, Native, Class)) for each in members)
            yield from members if is_code else [value]
        scope = scope.parent


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))
