"""Searches one file's bytes for all that triage needs to know of it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from no_grad_lint.analysis.triage import calls, signs
from no_grad_lint.analysis.triage.imports import Imports, imported_modules
from no_grad_lint.paddle import harness
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.lexing import code_of
from no_grad_lint.source.path_edits import PathEdit, path_edits

_CHECK_CALL = re.compile(rb"\.(?:%s)\s*\(" % "|".join(harness.CHECKS).encode())
_OP_TEST_ON_A_PLAIN_TEST_CASE = re.compile(rb"class OpTest\((?:unittest\.)?TestCase\)")
_OP_TYPE_ASSIGNMENT = re.compile(rb"""op_type(?<!\wop_type) *= *(?:["'](\w+)["'] *\r?$)?""", re.MULTILINE)


class Scan(NamedTuple):
    """What triage knows of a file's content. It is cached as JSON."""

    signs: int  # bits from the module `signs`
    inherited: int  # the signs that the files which import it get from it
    imports: Imports = ()
    path_edits: Sequence[PathEdit] = ()
    size: int = 0
    is_harness: bool = False
    # Only a scan of the code fills in the rest.
    op_types: Collection[str] = ()  # what is assigned to `op_type`, with "" for anything but a plain literal
    uses_a_runner: bool = False


UNREADABLE_SCAN = Scan(signs.UNREADABLE, signs.UNREADABLE)


class Scanner:
    """Scans the files of a project. Its methods raise `Unreadable`."""

    def __init__(self, files: FileSystem, whitelist_modules: Collection[str], harness_classes: Collection[str]) -> None:
        self._files = files
        self._whitelist_modules = whitelist_modules
        self._harness_classes = harness_classes

    def scan(self, path: str, *, code_only: bool) -> Scan:
        """Scan a file: either all of its text, which is quicker, or its code without comments and prose."""
        return self._scan_data(path, self._files.read(path), code_only=code_only)

    def _scan_data(self, path: str, data: bytes, *, code_only: bool) -> Scan:
        if has_a_telling_name(path) and harness.stem(path) in harness.OPAQUE_MODULES:
            return Scan(0, 0, is_harness=True)
        if not code_only:
            return self._search(path, data, data)
        code = code_of(data, without_prose=True)
        scan = self._search(path, code, data)
        if calls.runs_text(code):  # so its strings may be code
            is_op_test = scan.signs & signs.OP_TEST
            code = code_of(data)
            scan = self._search(path, code, data)
            if not (is_op_test or scan.signs & signs.USES_HARNESS):  # a check in a string is not enough
                scan = scan._replace(signs=scan.signs & ~signs.OP_TEST, inherited=scan.inherited & ~signs.OP_TEST)
        return scan._replace(
            op_types=[op_type.decode() for op_type in _OP_TYPE_ASSIGNMENT.findall(code)],
            uses_a_runner=b"unittest" in code or b"pytest" in code,
        )

    def _search(self, path: str, searched: bytes, data: bytes) -> Scan:
        """Find the signs and the imports in `searched`, which is all of a file's `data` or only its code."""
        all_imports = [(module, names) for module, names in imported_modules(searched) if module]
        # `from paddle.fluid import tests` leads to the project too.
        imports = [(module, names) for module, names in all_imports if not is_library(module) or "tests" in names]
        edits = path_edits(data) if imports else []
        if has_a_telling_name(path) and harness.is_harness(path, searched):
            own, inherited = self._signs_of_harness(searched)
            return Scan(own, inherited, imports, edits, len(searched), is_harness=True)

        own = signs.signs_in(searched, all_imports, self._whitelist_modules, self._harness_classes)
        return Scan(own, own & ~signs.NOT_INHERITED, imports, edits, len(searched))

    def _signs_of_harness(self, data: bytes) -> tuple[int, int]:
        """Return a harness module's own signs, and those that its importers inherit.

        Only the checks that it makes outside its own check methods concern them.
        """
        helpers = calls.without_modelled_checks(data).encode()
        inherited = 0
        if calls.might_pass_a_set(helpers):
            inherited = signs.NAMES_A_CHECK | signs.MAY_PASS_A_SET
        elif _CHECK_CALL.search(helpers):
            inherited = signs.NAMES_A_CHECK
        if inherited and (signs.names_harness_class(data) or calls.checks_as_an_op_test_does(helpers)):
            inherited |= signs.OP_TEST
        if _OP_TEST_ON_A_PLAIN_TEST_CASE.search(data) and not calls.names_a_check(data):
            inherited |= signs.OTHER_HARNESS
        if calls.names_whitelist(data, self._whitelist_modules):
            return inherited | signs.USES_WHITELIST, inherited
        return inherited, inherited


def has_a_telling_name(path: str) -> bool:
    """Tell whether a file is named like a module of the harness, so that its scan depends on more than its content."""
    name = path.rpartition(os.sep)[2]
    return "op_test" in name or name[:-3] in harness.KNOWN_BY_NAME
