"""Keeps triage's scans by the digest of each file's content."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

from no_grad_lint.analysis.triage.scan import Scan, Scanner, has_a_telling_name
from no_grad_lint.source.files import FileSystem, digest
from no_grad_lint.survey.cache.store import JsonStore

_UNUSED_SCANS_KEPT = 5000  # besides those of the current run
_KEY_DIGITS = 32


class CachingScanner(Scanner):
    """A scanner that reads a file only if no earlier run has scanned the same content."""

    def __init__(
        self, files: FileSystem, whitelist_modules: Collection[str], harness_classes: Collection[str], store: JsonStore
    ) -> None:
        super().__init__(files, whitelist_modules, harness_classes)
        self._store = store
        self._store_key = ("scans", whitelist_modules, harness_classes)
        self._known: dict[str, Any] = store.get(self._store_key) or {}
        self._used: dict[str, Any] = {}
        self._has_new_scans = False

    def scan(self, path: str, *, code_only: bool) -> Scan:
        content_digest = self._files.digest(path)
        key = _key(path, content_digest, code_only=code_only)
        if key not in self._known:
            data = self._files.read(path)
            scan = self._scan_data(path, data, code_only=code_only)
            if digest(data) != content_digest:  # the file has just been edited
                return scan
            self._known[key] = scan
            self._has_new_scans = True
        self._used[key] = self._known[key]
        return Scan(*self._known[key])

    def save(self) -> None:
        """Store the scans if there are new ones. Those that were used least recently are dropped first."""
        if self._has_new_scans:
            self._has_new_scans = False
            unused = [(key, scan) for key, scan in self._known.items() if key not in self._used]
            self._store.put(self._store_key, self._used | dict(unused[:_UNUSED_SCANS_KEPT]))


def _key(path: str, content_digest: str, *, code_only: bool) -> str:
    key = content_digest[:_KEY_DIGITS]
    if code_only:
        key += "#"
    if has_a_telling_name(path):
        key += os.path.basename(path)
    return key
