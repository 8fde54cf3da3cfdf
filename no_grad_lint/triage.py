"""Decides from bytes alone which files are worth parsing. In doubt, a file is."""

from __future__ import annotations

import enum
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from no_grad_lint.paddle import harness
from no_grad_lint.source.imports import PathEdit, Resolver, is_library, path_edits
from no_grad_lint.source.text import COMMENT_OR_STRING, Unreadable

_CHECK_SUFFIX = re.compile(rb"_grad(?:_with_place)?\b")
_OPENING = re.compile(rb"\s*\(")
_ARGUMENT_TOKEN = re.compile(COMMENT_OR_STRING + rb"|[][(){},*='\"]|no_grad_set")
_ODD_STRING = re.compile(rb"[fFtT][rR]?['\"]")  # quotes may nest in these, which throws the scan off
_MAX_CALL_BYTES = 20_000

_ANY_CHECK = re.compile(rb"check_grad|grad_with_place")
_TEST_MODULES = harness.KNOWN_BY_NAME | set(harness.CLASSES)
_KEPT_SCANS = 5000  # besides those of the current run
_EVERYTHING = -1

# Each starts with a literal, which `re` finds fast, and passes over the commonest libraries itself.
_REST_OF_LINE = rb"((?:[^\r\n;#\\]+|\\\r?\n)*)"
_FROM_IMPORT = re.compile(
    rb"from(?! paddle\.(?:base|distributed|nn)[ .](?![^\n]*tests))([ \t.\\][\w.\x80-\xff \t\\\r\n]{1,200}?)(?<!\w)import\b"
    rb"(?:[ \t]|\\\r?\n)*(?:\(((?:#[^\r\n]*|[^)#]+)*)|" + _REST_OF_LINE + rb")"
)
_PLAIN_IMPORT = re.compile(
    rb"import(?:(?<![\w.] import)(?! (?:paddle|unittest|numpy as np|os|sys)\n)(?=[ \t\\])"
    + _REST_OF_LINE
    + rb"""|_module\s*\(\s*["']([\w.]+)["'])"""
)
_NOISE = re.compile(rb"#[^\r\n]*|\bas\s+[\w\x80-\xff]+|[\s\\]")


def might_pass_a_set(data: bytes) -> bool:
    """Whether a check here might get a `no_grad_set`: by keyword, by position, or through `*` or an alias."""
    for match in _CHECK_SUFFIX.finditer(data):
        before = data[max(match.start() - 40, 0) : match.start()]
        word = re.split(rb"\W", before)[-1]
        parameters = harness.CHECKS.get((word + match[0]).decode())
        if parameters is None:
            continue
        lead = before[: -len(word)].rstrip(b" \t\r\n\\")
        if opening := _OPENING.match(data, match.end()):
            if not re.search(rb"\bdef\Z", lead) and _might_fill(data, opening.end(), len(parameters)):
                return True
        elif lead.endswith(b".") or (lead.endswith((b"'", b'"')) and data[match.end() :][:1] in b"'\""):
            return True
    return b"no_grad_set" in data and b"getattr" in data


def _might_fill(data: bytes, start: int, position: int) -> bool:
    """Whether the arguments from `start` on might give a value to `no_grad_set`, the `position`th."""
    depth, commas, has_keywords, argument_start = 0, 0, False, start
    for match in _ARGUMENT_TOKEN.finditer(data, start, start + _MAX_CALL_BYTES):
        token = match[0]
        if token in b"([{":
            depth += 1
        elif token in b")]}" and depth:
            depth -= 1
        elif token in (b"no_grad_set", b"'", b'"'):
            return True
        elif not depth and token in b",)*=":
            text = re.sub(rb"#[^\r\n]*|[\s\\]", b"", data[argument_start : match.start()])
            if token == b"*" and not text:
                return True
            if token == b"=":
                has_keywords |= bool(re.fullmatch(rb"\w+", text)) and data[match.end() :][:1] != b"="
            elif token != b"*":
                commas += bool(text) and not has_keywords
                argument_start = match.end()
                if commas >= position or token == b")":
                    return commas >= position or (
                        _ODD_STRING.search(data, start, match.start()) is not None
                        and _has_nested_quotes(data[start : match.start()])
                    )
    return True


def _has_nested_quotes(arguments: bytes) -> bool:
    return re.search(rb"""(?<![\w'"])[rR]?[fFtT][rR]?(['"])[^'"]*\{[^}]*\1""", arguments) is not None


def imported_modules(data: bytes) -> Iterator[tuple[str, list[str]]]:
    """Each module that a file may import, with the names that it takes from it. Text in strings counts too."""
    for match in _FROM_IMPORT.finditer(data):
        yield _names(match[1])[0], _names(match[2] or match[3] or b"")
    for match in _PLAIN_IMPORT.finditer(data):
        for name in _names(match[1] or match[2] or b""):
            yield name, []
            if "." in name:
                yield name.partition(".")[0], []


def _names(listed: bytes) -> list[str]:
    return _NOISE.sub(b"", listed).decode(errors="replace").split(",")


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
    if (has_checks and _ANY_CHECK.search(data)) or any(
        not _TEST_MODULES.isdisjoint((*module.split("."), *names)) for module, names in imports
    ):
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
                    self._nodes[path] = (
                        found.interest,
                        set(self._resolve(path, found)) if found.imports else set(),
                    )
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
