"""Tells which test files and classes CI runs, by CMake and by the disable lists.

A folder without a `CMakeLists.txt` is taken to run them all.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Names, Remark, Span
from no_grad_lint.project.builds import DEVICE_BUILDS, NO_BUILDS, Builds
from no_grad_lint.project.class_imports import ClassImports
from no_grad_lint.project.cmake import CMakeFile
from no_grad_lint.project.decoding import read_utf8
from no_grad_lint.project.disable_lists import DisableLists, has_a_usual_name
from no_grad_lint.source.files import ancestors
from no_grad_lint.source.imports import Resolver

CMAKE_FILE = "CMakeLists.txt"

_evaluate_cmake = lru_cache(maxsize=32)(CMakeFile)  # the two sides of a change mostly have the same files


class Scheduling(NamedTuple):
    """The builds in which CMake runs a test file or class. The default is all of them."""

    builds: Names = tuple(DEVICE_BUILDS)  # the devices for which some build runs it; "cpu" means a CPU-only build
    limits: tuple[Remark, ...] = ()  # what keeps it out of some builds, or of all
    conditions: tuple[Remark, ...] = ()  # those of the limits that depend on something other than the device

    @property
    def reach(self) -> tuple[Names, int]:
        """Return the devices and the number of conditions, for comparing commits without line numbers or wording."""
        return self.builds, len(self.conditions)

    def under(self, conditions: tuple[Remark, ...]) -> Scheduling:
        """Return this scheduling with further conditions."""
        return Scheduling(self.builds, self.limits + conditions, self.conditions + conditions)


class Schedule:
    """The scheduling of a project's test files and classes, worked out on demand."""

    def __init__(self, resolver: Resolver, disable_lists: Sequence[str] = ()) -> None:
        self._files = resolver.files
        self._root = resolver.root
        self._imports = ClassImports(resolver)
        self._disable_lists = DisableLists(resolver.files, resolver.root, disable_lists)
        self._cmake_files: dict[str, CMakeFile | None] = {}  # by folder
        self._by_file: dict[str, Scheduling] = {}
        self._by_class: dict[tuple[str, str], Scheduling] = {}

    def of_file(self, path: str) -> Scheduling:
        """Return the builds that run a file."""
        if path not in self._by_file:
            self._by_file[path] = self._file_scheduling(path)
        return self._by_file[path]

    def _file_scheduling(self, path: str) -> Scheduling:
        folder, name = os.path.split(path)
        if reason := self._why_left_out(folder):
            return _never_run(reason)
        scheduling = self._module_scheduling(folder, name.removesuffix(".py"))
        if not scheduling.builds:
            return scheduling
        entries, is_total = self._disable_lists.disabling(path)
        if is_total:
            return Scheduling(builds=(), limits=entries)
        return scheduling.under(entries)

    def of_class(self, path: str, name: str) -> Scheduling:
        """Return the builds that run a class: those of its file, and of each test file that imports it by name."""
        file_scheduling = self.of_file(path)
        if not file_scheduling.limits:
            return file_scheduling
        if (path, name) not in self._by_class:
            importer_schedulings = [self.of_file(importer) for importer in self._importing_tests(path, name)]
            self._by_class[path, name] = _union([file_scheduling, *importer_schedulings])
        return self._by_class[path, name]

    def run_through_import(self, path: str) -> list[str]:
        """Return the files whose tests may run as part of this one although CMake leaves them out of some build.

        They are sought among the files that it imports from, directly or not.
        """
        reached = [path]
        for importer in reached:  # the list grows as it is read
            sources = {imported.source for imported in self._imports.names_in(importer)}
            reached += sources.difference(reached)
        return [source for source in reached[1:] if self.of_file(source).limits]

    def _importing_tests(self, path: str, name: str) -> Iterator[str]:
        """Yield the test files that import a class by name, directly or through other modules."""
        bindings = [(path, name)]
        for binding in bindings:  # the list grows as it is read
            for importer, alias in self._imports.importers(*binding):
                if (importer, alias) in bindings:
                    continue
                bindings.append((importer, alias))
                if self._is_test_file(importer):
                    yield importer

    def _is_test_file(self, path: str) -> bool:
        """Tell whether a file is named like a test or CMake runs it. A mere helper runs no class that it imports."""
        folder, name = os.path.split(path)
        cmake = self._cmake_file(folder)
        if name.startswith("test"):
            return True
        return cmake is not None and name.removesuffix(".py") in cmake.tests

    def _module_scheduling(self, folder: str, module: str) -> Scheduling:
        """Return the builds in which a folder's own `CMakeLists.txt` runs a module."""
        cmake = self._cmake_file(folder)
        if cmake is None:
            return Scheduling()
        doubts = []
        for function, line in cmake.unfollowed_calls.get(module, {}).items():
            text = f"CMake hands {code_span(module)} to {code_span(function)}, which is not followed and may not run it"
            doubts.append(_remark(folder, line, text))
        return self._followed_scheduling(cmake, folder, module).under(tuple(doubts))

    def _followed_scheduling(self, cmake: CMakeFile, folder: str, module: str) -> Scheduling:
        """Return the builds that run a module, if each function that is not followed runs what it is handed."""
        running = cmake.tests.get(module, NO_BUILDS)
        # A removal does not count if the module is run after all in every build that it concerns.
        removals = [removal for removal in cmake.removals.get(module, ()) if removal.builds & ~running]
        if not running:
            if removals:
                return _never_run(_remark(folder, removals[-1].line, f"CMake drops {code_span(module)}"))
            if cmake.has_tests and not cmake.is_partial:
                return _never_run(_remark(folder, 1, f"CMake does not run {code_span(module)}"))
            return Scheduling()

        devices = tuple(device for device, builds in DEVICE_BUILDS.items() if running & builds)
        # These builds have a device for which the module runs, so something else keeps it out of them.
        gaps = sum(DEVICE_BUILDS[device] for device in devices) & ~running
        if not gaps and len(devices) == len(DEVICE_BUILDS):
            return Scheduling()

        limits: dict[Remark, Builds] = {}
        for line, builds in removals:
            limits[_remark(folder, line, f"CMake drops {code_span(module)} in some builds")] = builds
        if not removals:
            text = "CMake runs the test only in some builds"  # One line may do so to many, so it names none.
            limits[_remark(folder, cmake.test_lines[module], text)] = gaps
        conditions = tuple(limit for limit, builds in limits.items() if builds & gaps)
        return Scheduling(devices, tuple(limits), conditions)

    def _why_left_out(self, folder: str) -> Remark | None:
        """Return the reason why no build enters a folder that has a `CMakeLists.txt`, or None if some build may."""
        cmake = self._cmake_file(folder)
        if cmake is None or cmake.is_project:
            return None
        cmake_above = {ancestor: self._cmake_file(ancestor) for ancestor in ancestors(folder, self._root)[1:]}
        for ancestor, ancestor_cmake in cmake_above.items():
            if ancestor_cmake is None:
                continue
            subdirectories = (os.path.normpath(os.path.join(ancestor, name)) for name in ancestor_cmake.subdirectories)
            if folder in subdirectories:
                return self._why_left_out(ancestor)
        parent = os.path.dirname(folder)
        parent_cmake = cmake_above.get(parent)
        if parent_cmake is None or parent_cmake.is_partial:
            return None
        return _remark(parent, 1, f"CMake leaves out the folder {code_span(os.path.basename(folder))}")

    def _cmake_file(self, folder: str) -> CMakeFile | None:
        """Return what a folder's `CMakeLists.txt` does, or None if it is missing or empty."""
        if folder not in self._cmake_files:
            text = read_utf8(os.path.join(folder, CMAKE_FILE), self._files)
            listing = self._files.listing(folder)
            if text:
                self._cmake_files[folder] = _evaluate_cmake(text, listing.files | listing.folders)
            else:
                self._cmake_files[folder] = None
        return self._cmake_files[folder]


def may_schedule_tests(path: str) -> bool:
    """Tell whether a file is named like one that says which tests run."""
    return os.path.basename(path) == CMAKE_FILE or has_a_usual_name(path)


def _never_run(reason: Remark) -> Scheduling:
    return Scheduling(builds=(), limits=(reason,))


def _union(schedulings: list[Scheduling]) -> Scheduling:
    """Return the scheduling of a class that several files run. The list starts with the file that defines it."""
    running = [scheduling for scheduling in schedulings if scheduling.builds]
    if not running:
        return schedulings[0]
    devices = {device for scheduling in running for device in scheduling.builds}
    builds = tuple(device for device in DEVICE_BUILDS if device in devices)
    widest = min(running, key=lambda scheduling: (-len(scheduling.builds), len(scheduling.conditions)))
    return Scheduling(builds, widest.limits, widest.conditions)


def _remark(folder: str, line: int, text: str) -> Remark:
    """Return a remark on a line of a folder's `CMakeLists.txt`."""
    return Remark(Span(os.path.join(folder, CMAKE_FILE), line, 1, line, 1), text)
