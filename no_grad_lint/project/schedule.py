"""Which test files and classes CMake runs. A folder without a `CMakeLists.txt` is taken to run them all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.model.facts import Names, Remark, Span
from no_grad_lint.project.class_imports import ClassImports
from no_grad_lint.project.cmake import DEVICE_BUILDS, Script
from no_grad_lint.source.files import ancestors
from no_grad_lint.source.imports import Resolver
from no_grad_lint.source.text import Unreadable

CMAKE_FILE = "CMakeLists.txt"

_script = lru_cache(maxsize=32)(Script)  # the two sides of a change mostly have the same


class Slot(NamedTuple):
    """A file's place in the test runs."""

    builds: Names = tuple(DEVICE_BUILDS)  # the devices for which some build runs it; "cpu" is one without any other
    limits: tuple[Remark, ...] = ()  # what keeps it out of some builds, or of all
    conditions: tuple[Remark, ...] = ()  # those of them that hang on something other than the device

    @property
    def reach(self) -> tuple[Names, int]:
        """All of it but its places and wording."""
        return self.builds, len(self.conditions)


class Schedule:
    def __init__(self, resolver: Resolver) -> None:
        self._files, self._root = resolver.files, resolver.root
        self._imports = ClassImports(resolver)
        self._class_slots: dict[tuple[str, str], Slot] = {}
        self._scripts: dict[str, Script | None] = {}
        self._slots: dict[str, Slot] = {}

    def slot(self, path: str) -> Slot:
        if path not in self._slots:
            folder, name = os.path.split(path)
            left_out = self._left_out(folder)
            self._slots[path] = Slot((), (left_out,)) if left_out else self._slot(folder, name.removesuffix(".py"))
        return self._slots[path]

    def class_slot(self, path: str, name: str) -> Slot:
        """A class runs wherever its own file does, and wherever a test file that imports it by name does."""
        own = self.slot(path)
        if not own.limits:
            return own
        if (path, name) not in self._class_slots:
            self._class_slots[path, name] = _union([own, *self._importers_slots(path, name)])
        return self._class_slots[path, name]

    def _importers_slots(self, path: str, name: str) -> Iterator[Slot]:
        holders = [(path, name)]
        for holder in holders:
            for importer, alias in self._imports.importers(*holder):
                if (importer, alias) not in holders:
                    holders.append((importer, alias))
                    if self._is_a_test_file(importer):
                        yield self.slot(importer)

    def _is_a_test_file(self, path: str) -> bool:
        """Where CMake does not name a file, its name must tell: a helper module is not handed to the loader."""
        folder, name = os.path.split(path)
        script = self._script(folder)
        return name.startswith("test") or (script is not None and name.removesuffix(".py") in script.tests)

    def carried_by(self, path: str) -> list[str]:
        """Return the files that a file imports from, directly or not, and that CMake leaves out of some build."""
        sources = [path]
        for importer in sources:
            sources += {imported.source for imported in self._imports.names_in(importer)}.difference(sources)
        return [source for source in sources[1:] if self.slot(source).limits]

    def _slot(self, folder: str, module: str) -> Slot:
        script = self._script(folder)
        if script is None:
            return Slot()
        runs = script.tests.get(module, 0)
        removals = [(line, builds) for line, builds in script.removals.get(module, ()) if builds & ~runs]
        if not runs and not removals:
            is_sure = script.tests and not script.is_partial
            return Slot((), (_remark(folder, 1, f"CMake does not run `{module}`"),)) if is_sure else Slot()
        devices = {device: builds for device, builds in DEVICE_BUILDS.items() if runs & builds}
        gaps = sum(devices.values()) & ~runs
        if not runs:
            return Slot((), (_remark(folder, removals[-1][0], f"CMake drops `{module}`"),))
        if not gaps and len(devices) == len(DEVICE_BUILDS):
            return Slot()
        limits = {
            _remark(folder, line, f"CMake drops `{module}` in some builds"): builds for line, builds in removals
        } or {_remark(folder, script.mentions[module], f"CMake runs `{module}` only in some builds"): gaps}
        return Slot(tuple(devices), tuple(limits), tuple(each for each, builds in limits.items() if builds & gaps))

    def _left_out(self, folder: str) -> Remark | None:
        """Why no build enters a folder that has a `CMakeLists.txt`."""
        own = self._script(folder)
        if own is None or own.is_project:
            return None
        above = {each: script for each in ancestors(folder, self._root)[1:] if (script := self._script(each))}
        for parent, script in above.items():
            if folder in (os.path.normpath(os.path.join(parent, each)) for each in script.folders):
                return self._left_out(parent)
        parent = os.path.dirname(folder)
        if parent not in above or above[parent].is_partial:
            return None
        return _remark(parent, 1, f"CMake leaves out the folder `{os.path.basename(folder)}`")

    def _script(self, folder: str) -> Script | None:
        if folder not in self._scripts:
            text, listing = self._read(folder, CMAKE_FILE).decode("utf-8-sig", "replace"), self._files.listing(folder)
            self._scripts[folder] = _script(text, listing.files | listing.folders) if text else None
        return self._scripts[folder]

    def _read(self, folder: str, name: str) -> bytes:
        try:
            return self._files.read(os.path.join(folder, name))
        except Unreadable:
            return b""


def _union(slots: list[Slot]) -> Slot:
    """Return the slot of a class that runs in each of these. That of its own file comes first."""
    running = [slot for slot in slots if slot.builds]
    if not running:
        return slots[0]
    builds = tuple(device for device in DEVICE_BUILDS if any(device in slot.builds for slot in running))
    widest = min(running, key=lambda slot: (-len(slot.builds), len(slot.conditions)))
    return Slot(builds, widest.limits, widest.conditions)


def _remark(folder: str, line: int, text: str) -> Remark:
    return Remark(Span(os.path.join(folder, CMAKE_FILE), line, 1, line, 1), text)
