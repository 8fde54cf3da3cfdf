"""Follows a test's imports to its harness, and the harness's to the whitelist that the running test is judged by."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from no_grad_lint.paddle import harness
from no_grad_lint.source.text import Unreadable
from no_grad_lint.survey.triage import Triage

# Other whitelists have a `NEED_TO_FIX_OP_LIST` too, so that name does not tell ours.
_DEFINES_PERMANENT_LIST = re.compile(rb"^(?:NOT_CHECK_OP_LIST|NO_CHECK_LIST)\b", re.MULTILINE)


class ImportedWhitelist(NamedTuple):
    path: str
    harness: str
    distance: int  # how many imports lead from the test to the harness


class HarnessImports:
    def __init__(self, triage: Triage, harness_classes: Collection[str]) -> None:
        self._triage, self._resolver = triage, triage.resolver
        names = b"|".join(re.escape(name.rpartition(".")[2].encode()) for name in harness_classes)
        self._defines_harness = re.compile(rb"^class (?:%s)\b" % names, re.MULTILINE) if names else None
        self._whitelist_of = cache(self._find_whitelist)

    def whitelists(self, test: str) -> list[ImportedWhitelist]:
        """Return the whitelist of each harness that a test imports, directly or not; the nearest harness first."""
        found = []
        for distance, path in self._reachable_from(test):
            if imported := self._whitelist_of(path):
                module, whitelist = imported
                shadow = None if module.startswith(".") else self._resolver.find_inserted(module, test)
                found.append(ImportedWhitelist(shadow or whitelist, path, distance))
        return found

    def _reachable_from(self, start: str) -> Iterator[tuple[int, str]]:
        """Yield a file and the project files that it imports, breadth first, each with its distance."""
        queue, seen = [(0, start)], {start}
        for distance, path in queue:
            yield distance, path
            for imported in self._triage.direct_imports(path).values():
                if imported not in seen:
                    seen.add(imported)
                    queue.append((distance + 1, imported))

    def _find_whitelist(self, path: str) -> tuple[str, str] | None:
        """For a harness, return the name and the file of the whitelist's module."""
        if not self._is_harness(path):
            return None
        for _, importer in self._reachable_from(path):
            for module, imported in self._triage.direct_imports(importer).items():
                if harness.stem(imported) == harness.WHITELIST_MODULE:
                    return module, imported
        renamed = [
            (module, imported)
            for module, imported in self._triage.direct_imports(path).items()
            if _DEFINES_PERMANENT_LIST.search(self._read(imported))
        ]
        return renamed[0] if len(renamed) == 1 else None

    def _is_harness(self, path: str) -> bool:
        if "op_test" in harness.stem(path) and harness.is_harness(path, self._read(path)):
            return True
        return bool(self._defines_harness and self._defines_harness.search(self._read(path)))

    def _read(self, path: str) -> bytes:
        try:
            return self._resolver.files.read(path)
        except Unreadable:  # the analysis reports it
            return b""
