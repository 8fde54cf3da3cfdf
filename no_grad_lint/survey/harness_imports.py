"""Follows a test's imports to its harness, and the harness's to the whitelist that the running test is judged by."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Literal, NamedTuple

from no_grad_lint.analysis.triage.files import Triage
from no_grad_lint.paddle import harness
from no_grad_lint.source.text import Unreadable

# Other whitelists have a `NEED_TO_FIX_OP_LIST` too, so that name does not tell ours.
_DEFINES_PERMANENT_LIST = re.compile(rb"^(?:NOT_CHECK_OP_LIST|NO_CHECK_LIST)\b", re.MULTILINE)

# "likely": as far as the source tells, the test gets it. "possible": it does if it is started in some other way.
Odds = Literal["likely", "possible"]


class ImportedWhitelist(NamedTuple):
    path: str
    harness: str
    odds: Odds


class _Import(NamedTuple):
    module: str
    importer: str
    path: str


def defines_a_whitelist(data: bytes) -> bool:
    return _DEFINES_PERMANENT_LIST.search(data) is not None


class HarnessImports:
    def __init__(self, triage: Triage, harness_classes: Collection[str]) -> None:
        self._triage, self._resolver = triage, triage.resolver
        names = (name.rpartition(".")[2] for name in (*harness.CLASSES, *harness_classes))
        self._harness_class = re.compile(rf"\nclass (?:{'|'.join(map(re.escape, names))})\b".encode())
        self._is_harness = cache(self._defines_a_harness)
        self._whitelists_of = cache(self._find_whitelists)

    def whitelists(self, test: str) -> list[ImportedWhitelist]:
        """Return the whitelists of the harnesses that a test imports, directly or not. The likeliest comes first."""
        found = []
        for path, odds in self._harnesses(test).items():
            for imported in self._whitelists_of(path):
                shadow = self._resolver.find_for_script(imported.module, imported.importer, test)
                found.append(ImportedWhitelist(shadow or imported.path, path, odds))
                found.append(ImportedWhitelist(imported.path, path, "possible"))
        return sorted(dict.fromkeys(found), key=lambda imported: imported.odds != "likely")

    def has_lists_in_its_harness(self, test: str) -> bool:
        return any(defines_a_whitelist(self._read(path)) for path in self._harnesses(test))

    def _harnesses(self, test: str) -> dict[str, Odds]:
        found: dict[str, Odds] = {test: "likely"} if self._is_harness(test) else {}
        for module, importer, path in self._imports_from(test):
            if self._is_harness(path):
                chosen = self._resolver.find_for_script(module, importer, test) or path
                found[chosen] = "likely"
                found.setdefault(path, "possible")
                for guess in self._resolver.guesses(module, importer):
                    is_as_near = os.path.commonpath([guess, importer]) == os.path.commonpath([path, importer])
                    found.setdefault(guess, "likely" if is_as_near and chosen == path else "possible")
        return found

    def _imports_from(self, start: str) -> Iterator[_Import]:
        """Yield the imports that lead from a file to other files of the project, breadth first."""
        queue, seen = [start], {start}
        for importer in queue:
            for module, path in self._triage.direct_imports(importer).items():
                if path not in seen:
                    seen.add(path)
                    queue.append(path)
                    yield _Import(module, importer, path)

    def _find_whitelists(self, harness_path: str) -> list[_Import]:
        """Return the imports of the nearest module that imports any whitelist. One may have another name."""
        imports = list(self._imports_from(harness_path))
        found = [each for each in imports if harness.stem(each.path) == harness.WHITELIST_MODULE]
        found = found or [each for each in imports if defines_a_whitelist(self._read(each.path))]
        return [each for each in found if each.importer == found[0].importer]

    def _defines_a_harness(self, path: str) -> bool:
        return harness.stem(path) in harness.KNOWN_BY_NAME or bool(self._harness_class.search(b"\n" + self._read(path)))

    def _read(self, path: str) -> bytes:
        try:
            return self._resolver.files.read(path)
        except Unreadable:  # the analysis reports it
            return b""
