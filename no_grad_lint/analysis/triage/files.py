"""Decides which files are worth parsing, from their scans and those of the files that they import."""

from __future__ import annotations

import os
from functools import cache
from itertools import islice
from typing import NamedTuple

from no_grad_lint.analysis.triage import signs
from no_grad_lint.analysis.triage.graph import ImportGraph
from no_grad_lint.analysis.triage.scan import Scanner
from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.paddle.harness import GRADIENT_OP_SUFFIX
from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.source.imports import Resolver

# A module that, with all that it imports, is past either of these is a library, and no longer a helper of some tests.
_MAX_HELPER_MODULES = 10
_MAX_HELPER_BYTES = 100_000
_SIGNS_OF_TEST_CODE = signs.OP_TEST | signs.USES_WHITELIST | signs.UNREADABLE
_SIGNS_OF_A_CHECK = signs.NAMES_A_CHECK | signs.MAY_PASS_A_SET | signs.CALLS_A_CHECKER


class Libraries(NamedTuple):
    """The *libraries* that a file imports, which are large parts of the project with nothing of an op test in them."""

    modules: tuple[str, ...] = ()  # the paths of those of their modules that the file or its helpers import
    may_check: tuple[str, ...] = ()  # those of the modules that could make a check if they were handed an op test


class Triage:
    """Tells whether a file, together with the project modules that it imports, is of interest.

    Comments and prose in strings do not count. But clearing them away takes time, so the whole text is searched first.
    """

    def __init__(self, resolver: Resolver, scanner: Scanner) -> None:
        self.resolver = resolver
        self._text = ImportGraph(resolver, scanner, code_only=False)
        self._code = ImportGraph(resolver, scanner, code_only=True)
        self._starts_a_library = cache(self._is_large_and_unrelated)

    def matters(self, path: str, interest: Interest) -> bool:
        return interest.is_met_by(self._text.signs_of(path)) and interest.is_met_by(self._code.signs_of(path))

    def may_check_gradients(self, path: str) -> bool:
        """Tell whether a file may make one of the harness's checks, itself or through what it imports."""
        if not self.matters(path, Interest.CHECKS):
            return False
        ignored = signs.USES_WHITELIST | signs.HAS_IGNORE_COMMENT | signs.CALLS_A_CHECKER
        return Interest.CHECKS.is_met_by(self._code.signs_of(path) & ~ignored)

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

    def libraries_of(self, path: str) -> Libraries:
        """Return the libraries that a file imports, directly or through its helpers.

        A module that a library imports belongs to it however small it is, since the library may change its variables.
        """
        graph = self._code
        queue = sorted(graph.roots_of(path))
        reached = set(queue)
        entrances = []
        for module in queue:  # which grows as it is read
            if module != path and self._starts_a_library(module):
                entrances.append(module)
            else:
                queue += graph.dependencies_of(module) - reached
                reached |= graph.dependencies_of(module)
        members = reached.intersection(graph.walk(entrances)) - {path}
        modules = sorted(module for module in members if not self._may_extend_the_runner(module))
        may_check = [module for module in modules if graph.inherited_from(module) & _SIGNS_OF_A_CHECK]
        return Libraries(tuple(modules), tuple(may_check))

    def _is_large_and_unrelated(self, module: str) -> bool:
        graph = self._code
        if graph.inherited_from(module) & _SIGNS_OF_TEST_CODE or self._may_extend_the_runner(module):
            return False
        sizes = [graph.scan_of(reached).size for reached in islice(graph.walk([module]), _MAX_HELPER_MODULES + 1)]
        return len(sizes) > _MAX_HELPER_MODULES or sum(sizes) > _MAX_HELPER_BYTES

    def _may_extend_the_runner(self, module: str) -> bool:
        """Tell whether a module may have fixtures or hooks, which act on tests that never name them."""
        scan = self._code.scan_of(module)
        return scan.uses_a_runner or scan.is_harness or os.path.basename(module) == "conftest.py"

    def size_of(self, path: str) -> int:
        """Return a file's size in bytes, as a guide to how long its analysis will take."""
        return self._text.scan_of(path).size

    def closure(self, path: str) -> set[str]:
        """Return a file and the project files that it may import, directly or not."""
        return set(self._text.walk(self._text.roots_of(path)))

    def direct_imports(self, path: str) -> dict[str, str]:
        """Return the project files that a file's code imports, by the names that it gives them."""
        return self._code.direct_imports(path)
