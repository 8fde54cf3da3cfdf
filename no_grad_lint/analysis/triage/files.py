"""Decides which files are worth parsing, from their scans and those of the files that they import."""

from __future__ import annotations

import os

from no_grad_lint.analysis.triage.scan import (
    HAS_CHECKS,
    HAS_SETS,
    LOADS_CODE,
    NAMES_AN_OP,
    UNREADABLE,
    Interest,
    Scan,
    Scanner,
)
from no_grad_lint.paddle.harness import GRADIENT_OP_SUFFIX
from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.source.files import is_within
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import Unreadable

_IMPLICITLY_IMPORTED = ("conftest.py", "__init__.py")


class Triage:
    """Tells whether a file, or a project module that it imports, is of interest.

    Comments and docstrings do not count. But clearing them away takes time, so the whole text is searched first.
    """

    def __init__(self, resolver: Resolver, scanner: Scanner) -> None:
        self.resolver = resolver
        self._text = _ImportGraph(resolver, scanner, code_only=False)
        self._code = _ImportGraph(resolver, scanner, code_only=True)

    def matters(self, path: str, interest: Interest) -> bool:
        """Tell whether a file's code, or that of a module it imports, shows a sign of this kind of interest."""
        return self._text.matters(path, interest) and self._code.matters(path, interest)

    def may_be_a_test(self, path: str) -> bool:
        """Tell whether an audit has to look at a file.

        `matters` alone is too generous, since Paddle's own source has `no_grad_set` parameters and holds no test.
        """
        return self.matters(path, Interest.TESTS) and any(scan.mentions_a_test for scan in self._code.scans_from(path))

    def may_check_gradients(self, path: str) -> bool:
        """Tell whether a file may call a check, itself or through what it imports.

        A file that may pass a set need only mention a test. Any other has to spell out a call to a check.
        """
        if self.matters(path, Interest.SETS):
            return any(scan.mentions_a_test for scan in self._code.scans_from(path))
        if self.matters(path, Interest.CHECKS):
            return any(scan.mentions_a_check_call for scan in self._code.scans_from(path))
        return False

    def has_no_gradients(self, path: str, definitions: OpDefinitions | None) -> bool:
        """Tell whether a test checks no gradient, and tests only ops that by their definitions have none."""
        if definitions is None or self.matters(path, Interest.CHECKS):
            return False
        op_types = self._code.scan_of(path).op_types
        if not op_types or "" in op_types:
            return False
        if any(op_type.endswith(GRADIENT_OP_SUFFIX) for op_type in op_types):  # it checks a gradient by hand
            return False
        return all(definitions.lacks_backward(op_type) for op_type in op_types)

    def size_of(self, path: str) -> int:
        """Return a file's size in bytes, as a guide to how long its analysis will take."""
        return self._text.scan_of(path).size

    def closure(self, path: str) -> set[str]:
        """Return a file and the project files that it may import, directly or not."""
        return self._text.closure(path)

    def direct_imports(self, path: str) -> dict[str, str]:
        """Return the project files that a file's code imports, by the names that it gives them."""
        return self._code.direct_imports(path)


class _ImportGraph:
    """The scans of files, linked by their imports. A file is scanned when it is first needed."""

    def __init__(self, resolver: Resolver, scanner: Scanner, *, code_only: bool) -> None:
        self._resolver = resolver
        self._scanner = scanner
        self._code_only = code_only
        self._scans: dict[str, Scan] = {}
        self._direct_imports: dict[str, dict[str, str]] = {}
        self._dependencies: dict[str, set[str]] = {}
        self._implicit_imports: dict[str, set[str]] = {}  # by folder
        self._harness_leads_to_sets: dict[str, bool] = {}

    def matters(self, path: str, interest: Interest) -> bool:
        """Tell whether a file has an interest itself, or inherits it from a file that it depends on."""
        scan = self.scan_of(path)
        wanted = interest.value
        if scan.interest & wanted:
            return True
        if not (scan.inherited and scan.imports and self._dependencies_of(path)):
            return False
        if scan.interest & NAMES_AN_OP:
            wanted |= LOADS_CODE  # loaded code may give the op's test a base that passes a set
        return any(reached.inherited & wanted for reached in self.scans_from(path))

    def scan_of(self, path: str) -> Scan:
        if path not in self._scans:
            try:
                self._scans[path] = self._scanner.scan(path, code_only=self._code_only)
            except Unreadable:
                self._scans[path] = UNREADABLE
        return self._scans[path]

    def scans_from(self, path: str) -> list[Scan]:
        """Return the scans of a file and of all that it depends on."""
        return [self._scans[reached] for reached in self.closure(path)]

    def closure(self, path: str) -> set[str]:
        """Return a file and all that it depends on, directly or not."""
        reached = {path}
        pending = [path]
        while pending:
            new = self._dependencies_of(pending.pop()) - reached
            reached |= new
            pending += new
        return reached

    def direct_imports(self, path: str) -> dict[str, str]:
        if path not in self._direct_imports:
            scan = self.scan_of(path)
            self._direct_imports[path] = {}
            if scan.imports:
                self._direct_imports[path] = self._resolver.find_all(scan.imports, path, scan.path_edits)
        return self._direct_imports[path]

    def _dependencies_of(self, path: str) -> set[str]:
        """Return the files that a file imports or that run before it, as far as they may bear on its checks."""
        if path not in self._dependencies:
            self._dependencies[path] = set()  # which an import cycle finds meanwhile
            if self.scan_of(path).imports:
                imported = set(filter(self._concerns_importers, self.direct_imports(path).values()))
                self._dependencies[path] = imported | self._implicit_imports_of(path.rpartition(os.sep)[0])
        return self._dependencies[path]

    def _concerns_importers(self, path: str) -> bool:
        """Tell whether a file may bear on the checks of those that import it, so that the import is followed.

        Any ordinary file may. A harness module that makes no checks of its own counts only if something that it imports
        may pass a set.
        """
        if self.scan_of(path).inherited:
            return True
        if path not in self._harness_leads_to_sets:
            self._harness_leads_to_sets[path] = False  # which an import cycle finds meanwhile
            scans = self.scans_from(path)
            self._harness_leads_to_sets[path] = any(scan.inherited & HAS_SETS == HAS_SETS for scan in scans)
        return self._harness_leads_to_sets[path]

    def _implicit_imports_of(self, folder: str) -> set[str]:
        """Return the files that pytest or Python runs before any in a folder, where they may bear on a check."""
        if folder not in self._implicit_imports:
            candidates = (os.path.join(folder, name) for name in _IMPLICITLY_IMPORTED)
            paths = set(filter(self._may_bear_on_a_check, candidates))
            root = self._resolver.root
            if folder != root and is_within(folder, root):
                paths |= self._implicit_imports_of(os.path.dirname(folder))
            self._implicit_imports[folder] = paths
        return self._implicit_imports[folder]

    def _may_bear_on_a_check(self, path: str) -> bool:
        """Tell whether a `conftest.py` or an `__init__.py` exists, and has project imports or a sign of a test."""
        if not self._resolver.files.is_file(path) or self._resolver.is_in_paddle(path):
            return False
        scan = self.scan_of(path)
        return bool(scan.imports or scan.inherited & HAS_CHECKS)
