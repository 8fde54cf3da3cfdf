"""Tells, without evaluating, whether using a value might run code of some kind. In doubt, it might."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.modules import Deferred, force
from no_grad_lint.interpreter.values import (
    Bound,
    Cells,
    Class,
    Descriptor,
    Either,
    Function,
    Generator,
    Instance,
    Native,
    Scope,
    Value,
)

# With these, code can get at functions that it does not name.
_REFLECTION = frozenset({"__import__", "eval", "exec", "globals", "import", "import_module", "modules"})


class Reach:
    def __init__(self, vm: Machine, is_wanted: Callable[[str], bool]) -> None:
        self._vm = vm
        self._is_wanted = is_wanted
        self._cleared: dict[int, Value] = {}

    def might_run(self, start: Value) -> bool:
        seen = {id(start): start}
        pending = [start]
        for value in pending:  # breadth first, since the answer is mostly in the class's own methods
            if self._is_hit(value):
                return True
            for each in self._neighbours(value):
                if id(each) not in seen and id(each) not in self._cleared:
                    seen[id(each)] = each
                    pending.append(each)
        self._cleared |= seen
        return False

    def _is_hit(self, value: Value) -> bool:
        if type(value) is Function:
            return self._is_wanted(value.text) or not _REFLECTION.isdisjoint(_words(value.text))
        return type(value) is Generator or (type(value) is Native and (value.is_method or value.hides_a_call))

    def _neighbours(self, value: Value) -> Iterable[Value]:
        kind = type(value)
        if kind is Function:
            return (*value.defaults.values(), *value.data.values(), *_mentioned(value))
        if kind is Class:
            # Of a library's class, only what the program has patched in counts.
            return (*(each for each in value.data.values() if value.site or type(each) is Function), *value.bases)
        if kind is Instance:
            return (value.cls, *value.data.values())
        if kind is Deferred:
            return (force(self._vm, value),)
        if kind is Either:
            return value.yes, value.no
        if kind in (Bound, Descriptor):
            return value.function, value.receiver if kind is Bound else value.setter
        return value.data.values() if isinstance(value, Cells) else value if isinstance(value, tuple) else ()


def _mentioned(function: Function) -> Iterator[Value]:
    words = _words(function.text)
    scope: Scope | None = function.closure
    while scope is not None:
        yield from (scope.data[word] for word in sorted(words.intersection(scope.data)))
        scope = scope.parent


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))
