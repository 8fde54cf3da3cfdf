"""Searches one file's bytes for all that triage needs to know of it."""

from __future__ import annotations

import enum
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from no_grad_lint.analysis.triage import calls
from no_grad_lint.analysis.triage.imports import imported_modules
from no_grad_lint.paddle import harness
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.lexing import code_of
from no_grad_lint.source.path_edits import PathEdit, path_edits

_HARNESS_CLASS = re.compile(rb"OpTest\b(?:(?<!\wOpTest)|(?<=XPUOpTest))")
_CHECK_CALL = re.compile(rb"\.(?:%s)\s*\(" % "|".join(harness.CHECKS).encode())
_TEST_CLASS = re.compile(rb"\bclass \w*Test")
_OP_TYPE = re.compile(rb"op_type(?<!\wop_type)\b")
_OP_TYPE_ASSIGNMENT = re.compile(rb"""op_type(?<!\wop_type) *= *(?:["'](\w+)["'] *\r?$)?""", re.MULTILINE)

# A NUL byte is a sign of UTF-16, in which none of the words would be found.
_CHECKER_WORDS = (b"gradient_checker", b"assert_gradients")
_TEST_WORDS = (b"OpTest", b"check_grad", b"grad_with_place", *_CHECKER_WORDS, *calls.LOADER_WORDS, b"exec(", b"\0")
_CHECK_CALL_WORDS = (b".check_grad", b"grad_with_place", b"\0")


class Interest(enum.IntFlag):
    """The reasons why a file may be worth analyzing, as its text suggests them."""

    SETS = enum.auto()  # anything that `check` may report
    CHECKS = enum.auto()  # all of `SETS`, and gradient checks of any kind
    TESTS = enum.auto()  # all of `CHECKS`, and op tests that check no gradient
    ANY = enum.auto()  # every file has this one
    LOADER = enum.auto()  # it loads code that no import names, which may hold a test's base
    OP = enum.auto()  # it may set an `op_type`, so a base class from loaded code may pass a set for that op


# Scans hold plain integers, which combine much faster than flags do. Each of the first three includes the next.
HAS_TESTS = Interest.TESTS.value
HAS_CHECKS = Interest.CHECKS.value | HAS_TESTS
HAS_SETS = Interest.SETS.value | HAS_CHECKS
IS_A_FILE = Interest.ANY.value
LOADS_CODE = Interest.LOADER.value
NAMES_AN_OP = Interest.OP.value


class Scan(NamedTuple):
    """What triage knows of a file's content. It is cached as JSON."""

    interest: int  # bits of `Interest`
    inherited: int  # the interest that the files which import it get from it
    imports: list[tuple[str, list[str]]]
    path_edits: list[PathEdit]
    size: int = 0
    # Only a scan of the code, without comments and docstrings, fills in the rest.
    mentions_a_test: bool = False
    mentions_a_check_call: bool = False
    op_types: Collection[str] = ()  # what is assigned to `op_type`, with "" for anything but a plain literal


UNREADABLE = Scan(
    interest=-1, inherited=-1, imports=[], path_edits=[], mentions_a_test=True, mentions_a_check_call=True
)


class Scanner:
    """Scans the files of a project. Its methods raise `Unreadable`."""

    def __init__(self, files: FileSystem, whitelist_modules: Collection[str]) -> None:
        self._files = files
        self._whitelist_modules = whitelist_modules

    def scan(self, path: str, *, code_only: bool) -> Scan:
        """Scan a file: either all of its text, which is quicker, or its code without comments and docstrings."""
        return self._scan_data(path, self._files.read(path), code_only=code_only)

    def _scan_data(self, path: str, data: bytes, *, code_only: bool) -> Scan:
        if not code_only:
            return self._search(path, data)
        code = code_of(data)
        return self._search(path, code)._replace(
            mentions_a_test=any(word in code for word in _TEST_WORDS),
            mentions_a_check_call=any(word in code for word in _CHECK_CALL_WORDS),
            op_types=[op_type.decode() for op_type in _OP_TYPE_ASSIGNMENT.findall(code)],
        )

    def _search(self, path: str, data: bytes) -> Scan:
        """Work out the interest and the imports of a file from `data`, which is its whole text or only its code."""
        if has_a_telling_name(path):
            if harness.stem(path) in harness.OPAQUE_MODULES:
                return Scan(0, 0, [], [])
            if harness.is_harness(path, data):
                return self._scan_harness(data)

        imports = _project_imports(data)
        mentions_op_test = b"OpTest" in data
        inherited = IS_A_FILE | self._interest_in_checks(data, mentions_op_test)
        if imports and mentions_op_test and _HARNESS_CLASS.search(data):
            inherited |= HAS_TESTS
        names_an_op = mentions_op_test or _OP_TYPE.search(data)
        if names_an_op:
            inherited |= NAMES_AN_OP
            if calls.calls_exec(data) and _TEST_CLASS.search(data):
                inherited |= HAS_SETS
        not_inherited = 0
        if calls.loads_code(data):
            inherited |= LOADS_CODE
            if names_an_op:
                inherited |= HAS_SETS
            elif _TEST_CLASS.search(data):
                # An importer adds a risk of its own only by setting an op, and `LOADS_CODE` covers that.
                not_inherited = HAS_SETS
        edits = path_edits(data) if imports else []
        return Scan(inherited | not_inherited, inherited, imports, edits, len(data))

    def _interest_in_checks(self, data: bytes, mentions_op_test: bool) -> int:
        """Return `HAS_SETS` if `check` may report something in the data, `HAS_CHECKS` if it names a check, else 0."""
        mentions_grad = b"grad" in data  # most files do not, which saves several searches
        whitelist_modules = [name for name in self._whitelist_modules if mentions_grad or "grad" not in name]
        if b"\0" in data or calls.names_whitelist(data, whitelist_modules):
            return HAS_SETS
        if (mentions_grad or mentions_op_test) and (b"no-grad-lint" in data or calls.might_pass_a_set(data)):
            return HAS_SETS
        if mentions_grad and harness.mentions_a_check(data.decode("latin-1")):
            return HAS_CHECKS
        return 0

    def _scan_harness(self, data: bytes) -> Scan:
        """Scan a harness module. Only the checks that it makes outside its own check methods concern its importers."""
        helpers = calls.without_modelled_checks(data).encode()
        inherited = 0
        if calls.might_pass_a_set(helpers):
            inherited = HAS_SETS
        elif _CHECK_CALL.search(helpers):
            inherited = HAS_CHECKS
        interest = inherited
        if calls.names_whitelist(data, self._whitelist_modules):
            interest |= HAS_SETS
        return Scan(interest, inherited, _project_imports(data), path_edits(data), len(data))


def has_a_telling_name(path: str) -> bool:
    """Tell whether a file is named like a module of the harness, so that its scan depends on more than its content."""
    name = path.rpartition(os.sep)[2]
    return "op_test" in name or name[:-3] in harness.KNOWN_BY_NAME


def _project_imports(data: bytes) -> list[tuple[str, list[str]]]:
    """Return the imports that may lead to a file of the project, as `from paddle.fluid import tests` does."""
    return [
        (module, names)
        for module, names in imported_modules(data)
        if module and (not is_library(module) or "tests" in names)
    ]
