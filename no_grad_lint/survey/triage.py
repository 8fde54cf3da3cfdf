"""Decides from bytes alone which files are worth parsing. In doubt, a file is."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from no_grad_lint.paddle import harness
from no_grad_lint.paddle.call_scan import might_pass_a_set
from no_grad_lint.source.import_scan import imported_modules
from no_grad_lint.source.imports import PathEdit, Resolver, is_library, path_edits
from no_grad_lint.source.text import Unreadable

_CHECK_WORDS = (b"check_grad", b"grad_with_place", b"gradient_checker")
_HARNESS_CLASS = re.compile(rb"OpTest\b(?:(?<!\wOpTest)|(?<=XPUOpTest))")
_KEPT_SCANS = 5000  # besides those of the current run
_EVERYTHING = -1


class Interest(enum.IntFlag):
    """What a file's own text suggests that it holds."""

    SETS = enum.auto()  # anything that `check` may report
    CHECKS = enum.auto()  # those, and gradient checks of any kind
    TESTS = enum.auto()  # those, and op tests that check no gradient
    ANY = enum.auto()  # every file has this one


_CHECKS = (Interest.CHECKS | Interest.TESTS).value
_SETS = Interest.SETS.value | _CHECKS


class Scan(NamedTuple):
    """What triage needs of a file's content."""

    interest: int
    imports: list[tuple[str, list[str]]]
    path_edits: list[PathEdit]


def scan(data: bytes, whitelist_modules: Collection[str]) -> Scan:
    says_grad = b"grad" in data  # most files do not, which saves several searches
    names = [name.encode() for name in whitelist_modules if says_grad or "grad" not in name]
    interest = Interest.ANY.value
    if (
        b"\0" in data
        or any(name in data for name in names)
        or (says_grad and (b"no-grad-lint" in data or might_pass_a_set(data)))
    ):
        interest |= _SETS
    elif says_grad and any(word in data for word in _CHECK_WORDS):
        interest |= _CHECKS
    imports = [each for each in imported_modules(data) if each[0] and (not is_library(each[0]) or "tests" in each[1])]
    if imports and b"OpTest" in data and _HARNESS_CLASS.search(data):
        interest |= Interest.TESTS.value
    imports = [each for each in imports if harness.KNOWN_BY_NAME.isdisjoint(each[0].split("."))]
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
                    imports = self.resolver.find_all(found.imports, path, found.path_edits) if found.imports else {}
                    self._nodes[path] = found.interest, set(imports.values())
        return self._nodes[path]

    def _scan(self, path: str, data: bytes) -> Scan:
        if self._known is None:
            return scan(data, self._whitelist_modules)
        key = self.resolver.files.digest(path, data)[:32]
        if key not in self._known:
            self._known[key], self._has_news = scan(data, self._whitelist_modules), True
        self._used[key] = self._known[key]
        return Scan(*self._known[key])
