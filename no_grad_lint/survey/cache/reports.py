"""Keeps a report with the journal of the run that made it, to repeat it at once if nothing has changed."""

from __future__ import annotations

import os
from typing import Any

from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.cache.journal import JournaledFileSystem, still_holds
from no_grad_lint.survey.cache.store import JsonStore


class ReportCache:
    """The cached report of one command line in the working directory."""

    def __init__(self, folder: str | None, arguments: object) -> None:
        self._store = JsonStore(folder)
        self._key = ("report", os.getcwd(), os.path.expanduser("~"), arguments)

    def recall(self) -> Any:
        """Return the JSON value that was kept, or None if anything that it depends on has changed."""
        entry = self._store.get(self._key)
        if entry and still_holds(entry["journal"]):
            return entry["report"]
        return None

    def keep(self, report: Any, files: FileSystem) -> None:
        """Keep a JSON value, if the files that the run used have a journal that can vouch for it."""
        if not isinstance(files, JournaledFileSystem):
            return
        if journal := files.journal():
            self._store.put(self._key, {"journal": journal, "report": report})
