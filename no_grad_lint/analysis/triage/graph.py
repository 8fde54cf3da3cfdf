"""The scans of a project's files, linked by their imports."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from no_grad_lint.analysis.triage import signs
from no_grad_lint.analysis.triage.scan import UNREADABLE_SCAN, Scan, Scanner
from no_grad_lint.paddle.harness import is_home_of_op_tests, is_modelled, is_named_like_an_op_test, stem
from no_grad_lint.source.files import is_within
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import Unreadable

_IMPLICITLY_IMPORTED = ("conftest.py", "__init__.py")
_LEADS_TO_SETS = signs.MAY_PASS_A_SET | signs.USES_WHITELIST | signs.UNREADABLE


class ImportGraph:
    """Tells what a file imports, and which signs it inherits from there. A file is scanned when it is first needed."""

    def __init__(self, resolver: Resolver, scanner: Scanner, *, code_only: bool) -> None:
        self._resolver = resolver
        self._scanner = scanner
        self._code_only = code_only
        self._scans: dict[str, Scan] = {}
        self._direct_imports: dict[str, dict[str, str]] = {}
        self._dependencies: dict[str, set[str]] = {}
        self._inherited: dict[str, int] = {}
        self._implicit_imports: dict[str, set[str]] = {}  # by folder
        self._harness_leads_to_sets: dict[str, bool] = {}

    def scan_of(self, path: str) -> Scan:
        if path not in self._scans:
            try:
                self._scans[path] = self._scanner.scan(path, code_only=self._code_only)
            except Unreadable:
                self._scans[path] = UNREADABLE_SCAN
        return self._scans[path]

    def signs_of(self, path: str) -> int:
        """Return the signs of a file, and those of all that is evaluated along with it."""
        scan = self.scan_of(path)
        found = scan.signs
        if (scan.imports or found & signs.LOADS_CODE) and self._concerns_importers(path):
            for root in self.roots_of(path):
                found |= self.inherited_from(root)
        return found

    def inherited_from(self, path: str) -> int:
        """Return the signs that importing a file brings: its own, and those of all that it imports.

        They are worked out for all of those files at once, or a library whose modules import each other would take
        quadratic time.
        """
        inherited = self._inherited
        if path in inherited:
            return inherited[path]
        new = list(self.walk([path], known=inherited))
        inherited.update({reached: self._passed_on_by(reached) for reached in new})
        importers = defaultdict(list)
        for importer in new:
            for imported in self.dependencies_of(importer):
                importers[imported].append(importer)
        pending = list(importers)
        while pending:
            imported = pending.pop()
            for importer in importers.get(imported, ()):
                if inherited[imported] & ~inherited[importer]:
                    inherited[importer] |= inherited[imported]
                    pending.append(importer)
        return inherited[path]

    def _passed_on_by(self, path: str) -> int:
        """Return the signs that a file itself gives its importers, with those that depend on its name and imports."""
        scan = self.scan_of(path)
        found = scan.inherited
        if found & signs.LOADS_CODE and is_named_like_an_op_test(stem(path)):
            found |= signs.OP_TEST
        if not scan.is_harness:
            for module in self._missing_modules(path):
                found |= signs.LACKS_A_MODULE
                if is_home_of_op_tests(module, path):
                    found |= signs.OP_TEST
        return found

    def _missing_modules(self, path: str) -> Iterator[str]:
        """Yield the modules that a file imports, and that are neither found nor known by table."""
        resolved = self.direct_imports(path)
        scan = self.scan_of(path)
        for module, names in scan.imports:
            if is_modelled(module, names):
                continue
            prefix = f"{module.removesuffix('.')}."
            is_a_folder = any(name.startswith(prefix) for name in resolved)
            if module not in resolved and not is_a_folder:
                yield module
            elif resolved.get(module, "").endswith("__init__.py"):
                # The names that are no submodules are mostly functions, so only those that would matter are sought.
                suspects = [name for name in names if scan.signs & signs.OP_TEST or is_named_like_an_op_test(name)]
                for name in suspects:
                    if prefix + name not in resolved and not self._mentions(resolved[module], name):
                        yield name

    def _mentions(self, path: str, name: str) -> bool:
        return name.encode(errors="replace") in self._resolver.files.read_or_empty(path)

    def walk(self, roots: Iterable[str], known: Container[str] = ()) -> Iterator[str]:
        """Yield some files and all that they import, directly or not. The walk stops short of the `known` ones."""
        queue = [root for root in roots if root not in known]
        seen = set(queue)
        for path in queue:  # which grows as it is read
            yield path
            new = [imported for imported in self.dependencies_of(path) - seen if imported not in known]
            seen.update(new)
            queue += new

    def roots_of(self, path: str) -> set[str]:
        """Return a file and those that pytest or Python runs before it, where they may bear on its checks."""
        return {path, *self._implicit_imports_of(path.rpartition(os.sep)[0])}

    def direct_imports(self, path: str) -> dict[str, str]:
        """Return the project files that a file imports, by the names that it gives them."""
        if path not in self._direct_imports:
            scan = self.scan_of(path)
            self._direct_imports[path] = {}
            if scan.imports:
                self._direct_imports[path] = self._resolver.find_all(scan.imports, path, scan.path_edits)
        return self._direct_imports[path]

    def dependencies_of(self, path: str) -> set[str]:
        """Return the files that a file imports, as far as they may bear on its checks."""
        if path not in self._dependencies:
            self._dependencies[path] = set()  # which an import cycle finds meanwhile
            self._dependencies[path] = set(filter(self._concerns_importers, self.direct_imports(path).values()))
        return self._dependencies[path]

    def _concerns_importers(self, path: str) -> bool:
        """Tell whether a file may bear on the checks of those that import it, so that the import is followed.

        Any ordinary file may. A harness module that makes no checks of its own counts only if something that it imports
        may pass a set.
        """
        scan = self.scan_of(path)
        if scan.inherited or not scan.is_harness:
            return True
        if path not in self._harness_leads_to_sets:
            self._harness_leads_to_sets[path] = False  # which an import cycle finds meanwhile
            scans = map(self.scan_of, self.walk([path]))
            self._harness_leads_to_sets[path] = any(scan.inherited & _LEADS_TO_SETS for scan in scans)
        return self._harness_leads_to_sets[path]

    def _implicit_imports_of(self, folder: str) -> set[str]:
        if folder not in self._implicit_imports:
            candidates = (os.path.join(folder, name) for name in _IMPLICITLY_IMPORTED)
            paths = set(filter(self._may_bear_on_a_check, candidates))
            root = self._resolver.root
            if folder != root and is_within(folder, root):
                paths |= self._implicit_imports_of(os.path.dirname(folder))
            self._implicit_imports[folder] = paths
        return self._implicit_imports[folder]

    def _may_bear_on_a_check(self, path: str) -> bool:
        """Tell whether a `conftest.py` or an `__init__.py` exists, and has project imports or a sign of a check."""
        if not self._resolver.files.is_file(path) or self._resolver.is_in_paddle(path):
            return False
        scan = self.scan_of(path)
        return bool(scan.imports or scan.inherited)
