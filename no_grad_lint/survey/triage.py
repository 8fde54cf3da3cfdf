"""Decides from bytes alone which files are worth parsing. In doubt, a file is."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from no_grad_lint.paddle import harness
from no_grad_lint.paddle.call_scan import might_pass_a_set
from no_grad_lint.source.import_scan import imported_modules
from no_grad_lint.source.imports import PathEdit, Resolver, is_library, path_edits
from no_grad_lint.source.text import Unreadable

_ANY_CHECK = re.compile(rb"check_grad|grad_with_place")
_HARNESS_USE = re.compile(rb"OpTest\b|gradient_checker")
_KEPT_SCANS = 5000  # besides those of the current run
_EVERYTHING = -1


class Interest(enum.IntFlag):
    """What a file's own text suggests that it holds."""

    SETS = enum.auto()  # anything that `check` may report
    TESTS = enum.auto()  # op tests and gradient checks of any kind
    ANY = enum.auto()  # every file has this one


class Scan(NamedTuple):
    """What triage needs of a file's content."""

    interest: int
    imports: list[tuple[str, list[str]]]
    path_edits: list[PathEdit]


def scan(data: bytes, whitelist_modules: Collection[str]) -> Scan:
    interest = Interest.ANY.value
    has_checks = b"_grad" in data
    words = (b"\0", b"no-grad-lint", *(name.encode() for name in whitelist_modules))
    if (has_checks and might_pass_a_set(data)) or any(word in data for word in words):
        interest |= Interest.SETS.value | Interest.TESTS.value
    imports = [
        (module, names)
        for module, names in imported_modules(data)
        if module and (not is_library(module) or "tests" in names)
    ]
    if (has_checks and _ANY_CHECK.search(data)) or (imports and _HARNESS_USE.search(data)):
        interest |= Interest.TESTS.value
    return Scan(interest, imports, path_edits(data) if imports else [])


class Triage:
    """Tells whether a file, or a project module that it imports, is of interest. The harness never is.

    `known` holds earlier scans by the digest of the content; None means that they are not kept.
    """

    def __init__(
        self, resolver: Resolver, whitelist_modules: Collection[str], known: dict[str, Any] | None = None
    ) -> None:
        self.resolver = resolver
        self._whitelist_modules = whitelist_modules
        self._known = known
        self._used: dict[str, Any] = {}
        self._has_news = False
        self._nodes: dict[str, tuple[int, set[str]]] = {}

    def matters(self, path: str, interest: Interest) -> bool:
        own, imports = self._node(path)
        wanted = interest.value
        return bool(own & wanted) or (
            bool(own and imports) and any(self._node(each)[0] & wanted for each in self.closure(path))
        )

    def closure(self, path: str) -> set[str]:
        """A file and all the project files that it may import, directly or not."""
        seen, pending = {path}, [path]
        while pending:
            new = self._node(pending.pop())[1] - seen
            seen |= new
            pending += new
        return seen

    def scans_to_keep(self) -> dict[str, Any] | None:
        """None if there is nothing new. Those used least recently go first."""
        if self._known is None or not self._has_news:
            return None
        self._has_news = False
        older = [item for item in self._known.items() if item[0] not in self._used]
        return dict([*self._used.items(), *older[:_KEPT_SCANS]])

    def _node(self, path: str) -> tuple[int, set[str]]:
        if path not in self._nodes:
            try:
                data = self.resolver.files.read(path)
            except Unreadable:
                self._nodes[path] = _EVERYTHING, set()
            else:
                if harness.is_harness(path, data):
                    self._nodes[path] = 0, set()
                else:
                    found = self._scan(path, data)
                    self._nodes[path] = (found.interest, set(self._resolve(path, found)) if found.imports else set())
        return self._nodes[path]

    def _scan(self, path: str, data: bytes) -> Scan:
        if self._known is None:
            return scan(data, self._whitelist_modules)
        key = self.resolver.files.digest(path, data)[:32]
        if key not in self._known:
            self._known[key], self._has_news = scan(data, self._whitelist_modules), True
        self._used[key] = self._known[key]
        return Scan(*self._known[key])

    def _resolve(self, path: str, found: Scan) -> Iterator[str]:
        self.resolver.search_path(path, found.path_edits)
        for module, names in found.imports:
            file = self.resolver.find(module, path)
            if file:
                yield file
            if not file or file.endswith("__init__.py"):
                prefix = module if module.endswith(".") else f"{module}."
                yield from filter(None, (self.resolver.find(prefix + name, path) for name in names if name))
