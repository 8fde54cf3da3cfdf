"""Follows a test's imports to its harness, and the harness's to the whitelist that the running test is judged by."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Literal, NamedTuple

from no_grad_lint.analysis.triage.files import Triage
from no_grad_lint.paddle import harness
from no_grad_lint.project.policy import WhitelistChoice

# Other whitelists have a `NEED_TO_FIX_OP_LIST` too, so that name does not tell ours.
_DEFINES_PERMANENT_LIST = re.compile(rb"^(?:NOT_CHECK_OP_LIST|NO_CHECK_LIST)\b", re.MULTILINE)

# "likely": as far as the source tells, the test gets it. "possible": it does if it is started in some other way.
Odds = Literal["likely", "possible"]


class ImportedWhitelist(NamedTuple):
    """A whitelist that a test may get through a harness."""

    path: str
    harness: str
    odds: Odds


class _ImportEdge(NamedTuple):
    """An import of `module` in the file `importer`, which leads to the file `path`."""

    module: str
    importer: str
    path: str


def defines_a_whitelist(data: bytes) -> bool:
    return _DEFINES_PERMANENT_LIST.search(data) is not None


class HarnessImports:
    """Finds the harnesses and the whitelists of a project's tests, from triage's scans."""

    def __init__(self, triage: Triage, harness_classes: Collection[str]) -> None:
        self._triage = triage
        self._resolver = triage.resolver
        names = [re.escape(name) for name in (*harness.CLASSES, *harness_classes)]
        self._harness_class = re.compile(rf"\nclass (?:{'|'.join(names)})\b".encode())
        self._is_harness = cache(self._defines_a_harness)
        self._whitelist_imports = cache(self._find_whitelist_imports)

    def choose_whitelist(self, test: str, folder_choice: WhitelistChoice) -> WhitelistChoice:
        """Return the whitelist that judges a test, given the one that a search from its folder finds."""
        imported = self.whitelists(test)
        candidates = {whitelist.path for whitelist in imported}
        if folder_choice.path and folder_choice.is_tied:
            candidates.add(folder_choice.path)
        likely = [whitelist.path for whitelist in imported if whitelist.odds == "likely"]
        if likely:
            chosen = likely[0]
            return WhitelistChoice(chosen, True, frozenset(likely) - {chosen}, frozenset(candidates) - {chosen})
        if any(defines_a_whitelist(self._resolver.files.read_or_empty(path)) for path in self._harnesses(test)):
            return folder_choice._replace(is_tied=False)  # a whitelist is read only from a file of its own
        return folder_choice._replace(rivals=frozenset(candidates) - {folder_choice.path})

    def whitelists(self, test: str) -> list[ImportedWhitelist]:
        """Return the whitelists of the harnesses that a test imports, directly or not. The likely ones come first."""
        whitelists = []
        for harness_path, odds in self._harnesses(test).items():
            for edge in self._whitelist_imports(harness_path):
                under_the_test = self._resolver.find_for_script(edge.module, edge.importer, test)
                whitelists.append(ImportedWhitelist(under_the_test or edge.path, harness_path, odds))
                whitelists.append(ImportedWhitelist(edge.path, harness_path, "possible"))
        return sorted(dict.fromkeys(whitelists), key=lambda whitelist: whitelist.odds != "likely")

    def _harnesses(self, test: str) -> dict[str, Odds]:
        """Return the harness modules that a test may get, by path."""
        harnesses: dict[str, Odds] = {}
        if self._is_harness(test):
            harnesses[test] = "likely"
        for module, importer, path in self._imports_from(test):
            if not self._is_harness(path):
                continue
            chosen = self._resolver.find_for_script(module, importer, test) or path
            harnesses[chosen] = "likely"
            harnesses.setdefault(path, "possible")
            for guess in self._resolver.guesses(module, importer):
                is_as_near = os.path.commonpath([guess, importer]) == os.path.commonpath([path, importer])
                harnesses.setdefault(guess, "likely" if is_as_near and chosen == path else "possible")
        return harnesses

    def _imports_from(self, start: str) -> Iterator[_ImportEdge]:
        """Yield the imports that lead from a file to other files of the project, breadth first."""
        queue = [start]
        seen = {start}
        for importer in queue:
            for module, path in self._triage.direct_imports(importer).items():
                if path not in seen:
                    seen.add(path)
                    queue.append(path)
                    yield _ImportEdge(module, importer, path)

    def _find_whitelist_imports(self, harness_path: str) -> list[_ImportEdge]:
        """Return the imports of whitelists in the nearest module that has any. A whitelist may have another name."""
        edges = list(self._imports_from(harness_path))
        to_whitelists = [edge for edge in edges if harness.stem(edge.path) == harness.WHITELIST_MODULE]
        if not to_whitelists:
            to_whitelists = [
                edge for edge in edges if defines_a_whitelist(self._resolver.files.read_or_empty(edge.path))
            ]
        return [edge for edge in to_whitelists if edge.importer == to_whitelists[0].importer]

    def _defines_a_harness(self, path: str) -> bool:
        return harness.stem(path) in harness.KNOWN_BY_NAME or bool(
            self._harness_class.search(b"\n" + self._resolver.files.read_or_empty(path))
        )
