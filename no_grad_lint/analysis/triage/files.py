"""Decides from bytes alone which files are worth parsing. In doubt, a file is."""

from __future__ import annotations

import enum
import os
import re
from collections.abc import Callable, Collection
from functools import partial
from itertools import filterfalse
from typing import Any, NamedTuple

from no_grad_lint.analysis.triage.calls import (
    LOADER_WORDS,
    loads_code,
    might_pass_a_set,
    names_whitelist,
    outside_the_table,
    runs_text,
)
from no_grad_lint.analysis.triage.imports import imported_modules
from no_grad_lint.paddle import harness
from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.source.files import ancestors, digest, is_within
from no_grad_lint.source.imports import PathEdit, Resolver, is_library, path_edits
from no_grad_lint.source.text import Unreadable, code_of

_HARNESS_CLASS = re.compile(rb"OpTest\b(?:(?<!\wOpTest)|(?<=XPUOpTest))")
_CHECK_CALL = re.compile(rb"\.(?:%s)\s*\(" % "|".join(harness.CHECKS).encode())
_TEST_CLASS = re.compile(rb"\bclass \w*Test")
_OP_TYPE = re.compile(rb"""\bop_type *= *(?:["'](\w+)["'] *\r?$)?""", re.MULTILINE)  # empty unless a plain literal
_TEST_WORDS = (
    b"OpTest",
    b"check_grad",
    b"grad_with_place",
    b"gradient_checker",
    *LOADER_WORDS,
    b"exec(",
    b"\0",
)  # NUL as in UTF-16
_CALL_WORDS = (b".check_grad", b"grad_with_place", b"\0")
_RUN_UNASKED = ("conftest.py", "__init__.py")
_KEPT_SCANS = 5000  # besides those of the current run
_EVERYTHING = -1


class Interest(enum.IntFlag):
    """What a file's own text suggests that it holds."""

    SETS = enum.auto()  # anything that `check` may report
    CHECKS = enum.auto()  # those, and gradient checks of any kind
    TESTS = enum.auto()  # those, and op tests that check no gradient
    ANY = enum.auto()  # every file has this one
    LOADER = enum.auto()  # it loads code that no import names, which may hold a test's base
    OP = enum.auto()  # it sets an op, so a base that a loader gives it may pass a set for that


_CHECKS = (Interest.CHECKS | Interest.TESTS).value
_SETS = Interest.SETS.value | _CHECKS


class Scan(NamedTuple):
    """What triage needs of a file's content."""

    interest: int
    passed_on: int  # to the files that import it
    imports: list[tuple[str, list[str]]]
    path_edits: list[PathEdit]


def _imports_in(data: bytes) -> list[tuple[str, list[str]]]:
    return [each for each in imported_modules(data) if each[0] and (not is_library(each[0]) or "tests" in each[1])]


def _is_special(name: str) -> bool:
    """Whether a file's name may bear on its scan."""
    return "op_test" in name or name[:-3] in harness.KNOWN_BY_NAME


def scan(path: str, data: bytes, whitelist_modules: Collection[str]) -> Scan:
    is_special = _is_special(path.rpartition(os.sep)[2])
    if is_special and harness.stem(path) in harness.OPAQUE_MODULES:
        return Scan(0, 0, [], [])
    says_grad = b"grad" in data  # most files do not, which saves several searches
    may_tamper = names_whitelist(data, (name for name in whitelist_modules if says_grad or "grad" not in name))
    if is_special and harness.is_harness(path, data):
        added = outside_the_table(data).encode()
        passed_on = _SETS if might_pass_a_set(added) else _CHECKS if _CHECK_CALL.search(added) else 0
        return Scan(passed_on | may_tamper * _SETS, passed_on, _imports_in(data), path_edits(data))
    interest, is_op_test = Interest.ANY.value, b"OpTest" in data
    is_close = says_grad or is_op_test
    if b"\0" in data or may_tamper or (is_close and (b"no-grad-lint" in data or might_pass_a_set(data))):
        interest |= _SETS
    elif says_grad and harness.mentions_a_check(data.decode("latin-1")):
        interest |= _CHECKS
    names_an_op = is_op_test or b"op_type" in data
    if names_an_op:
        interest |= Interest.OP.value
        if runs_text(data) and _TEST_CLASS.search(data):
            interest |= _SETS
    own_only = 0
    if loads_code(data):
        interest |= Interest.LOADER.value
        if names_an_op:
            interest |= _SETS
        elif _TEST_CLASS.search(data):
            own_only = _SETS  # an importer adds a risk of its own only by setting an op, and `LOADER` covers that
    imports = _imports_in(data)
    if imports and is_op_test and _HARNESS_CLASS.search(data):
        interest |= Interest.TESTS.value
    return Scan(interest | own_only, interest, imports, path_edits(data) if imports else [])


class Triage:
    """Tells whether a file, or a project module that it imports, is of interest.

    Comments and docstrings do not count, but clearing them away takes time, so the whole text is asked first.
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
        self._answers: dict[tuple[str, tuple[bytes, ...]], bool] = {}
        self._by_text = _Graph(resolver, partial(self._scan, is_code_only=False))
        self._by_code = _Graph(resolver, partial(self._scan, is_code_only=True))

    def matters(self, path: str, interest: Interest) -> bool:
        return self._by_text.matters(path, interest) and self._by_code.matters(path, interest)

    def may_be_a_test(self, path: str) -> bool:
        return self.matters(path, Interest.TESTS) and self._reaches(path, _TEST_WORDS)

    def may_check_gradients(self, path: str) -> bool:
        if self.matters(path, Interest.SETS):
            return self._reaches(path, _TEST_WORDS)
        return self.matters(path, Interest.CHECKS) and self._reaches(path, _CALL_WORDS)

    def has_no_gradients(self, path: str, definitions: OpDefinitions | None) -> bool:
        if definitions is None or self.matters(path, Interest.CHECKS):
            return False
        ops = [op.decode() for op in _OP_TYPE.findall(code_of(self.resolver.files.read(path)))]
        if any(op.endswith(harness.GRADIENT_OP_SUFFIX) for op in ops):  # such a test checks a gradient by hand
            return False
        return bool(ops) and all(op and definitions.lacks_backward(op) for op in ops)

    def _reaches(self, path: str, words: tuple[bytes, ...]) -> bool:
        return self._has(path, words) or any(self._has(each, words) for each in self._by_code.closure(path))

    def _has(self, path: str, words: tuple[bytes, ...]) -> bool:
        if (path, words) not in self._answers:
            try:
                data = self.resolver.files.read(path)
                self._answers[path, words] = any(word in data for word in words) and any(
                    map(code_of(data).__contains__, words)
                )
            except Unreadable:
                self._answers[path, words] = True
        return self._answers[path, words]

    def closure(self, path: str) -> set[str]:
        """A file and all the project files that it may import, directly or not."""
        return self._by_text.closure(path)

    def code_closure(self, path: str) -> set[str]:
        return self._by_code.closure(path)

    def direct_imports(self, path: str) -> dict[str, str]:
        """Return the project files that a file's code imports, by the names that it gives them."""
        return self._by_code.direct_imports(path)

    def scans_to_keep(self) -> dict[str, Any] | None:
        """None if there is nothing new. Those used least recently go first."""
        if self._known is None or not self._has_news:
            return None
        self._has_news = False
        older = [item for item in self._known.items() if item[0] not in self._used]
        return dict([*self._used.items(), *older[:_KEPT_SCANS]])

    def _scan(self, path: str, is_code_only: bool) -> Scan:
        def of(data: bytes) -> Scan:
            return scan(path, code_of(data) if is_code_only else data, self._whitelist_modules)

        files = self.resolver.files
        if self._known is None or not (content := files.digest(path)):
            return of(files.read(path))
        name = path.rpartition(os.sep)[2]
        key = content[:32] + "#" * is_code_only + (name if _is_special(name) else "")
        if key not in self._known:
            found = of(data := files.read(path))
            if digest(data) != content:  # it has just been edited
                return found
            self._known[key], self._has_news = found, True
        self._used[key] = self._known[key]
        return Scan(*self._known[key])


class _Graph:
    """The scans of files, linked by their imports."""

    def __init__(self, resolver: Resolver, scan: Callable[[str], Scan]) -> None:
        self.resolver, self._scan = resolver, scan
        self._harnesses: dict[str, bool] = {}
        self._before: dict[str, set[str]] = {}
        self._scans: dict[str, Scan] = {}
        self._imports: dict[str, set[str]] = {}
        self._direct: dict[str, dict[str, str]] = {}

    def matters(self, path: str, interest: Interest) -> bool:
        own, wanted = self._scan_of(path), interest.value
        if own.interest & wanted:
            return True
        if not (own.passed_on and own.imports and self._imports_of(path)):
            return False
        if own.interest & Interest.OP.value:
            wanted |= Interest.LOADER.value
        return any(self._scans[each].passed_on & wanted for each in self.closure(path))

    def closure(self, path: str) -> set[str]:
        seen, pending = {path}, [path]
        while pending:
            new = self._imports_of(pending.pop()) - seen
            seen |= new
            pending += new
        return seen

    def direct_imports(self, path: str) -> dict[str, str]:
        if path not in self._direct:
            found = self._scan_of(path)
            self._direct[path] = self.resolver.find_all(found.imports, path, found.path_edits) if found.imports else {}
        return self._direct[path]

    def _scan_of(self, path: str) -> Scan:
        if path not in self._scans:
            try:
                self._scans[path] = self._scan(path)
            except Unreadable:
                self._scans[path] = Scan(_EVERYTHING, _EVERYTHING, [], [])
        return self._scans[path]

    def _imports_of(self, path: str) -> set[str]:
        """With what runs before it unasked. A harness from which no check of the project's comes is left out."""
        if path not in self._imports:
            found = self._scan_of(path)
            self._imports[path] = set()  # for a cycle
            if found.imports:
                paths = self.direct_imports(path).values()
                self._imports[path] = set(filter(self._is_heard, paths)) | self._run_before(path.rpartition(os.sep)[0])
        return self._imports[path]

    def _is_heard(self, path: str) -> bool:
        if self._scan_of(path).passed_on:
            return True
        if path not in self._harnesses:
            self._harnesses[path] = False
            self._harnesses[path] = any(self._scans[each].passed_on & _SETS == _SETS for each in self.closure(path))
        return self._harnesses[path]

    def _run_before(self, folder: str) -> set[str]:
        """The files that pytest or Python runs before any in a folder, where they may bear on a check."""
        if folder not in self._before:
            above = ancestors(folder, self.resolver.root)[1:2] if is_within(folder, self.resolver.root) else []
            there = filter(self.resolver.files.is_file, (os.path.join(folder, name) for name in _RUN_UNASKED))
            paths = filterfalse(self.resolver.is_in_paddle, there)
            own = {path for path in paths if (found := self._scan_of(path)).imports or found.passed_on & _CHECKS}
            self._before[folder] = own | self._run_before(above[0]) if above else own
        return self._before[folder]
