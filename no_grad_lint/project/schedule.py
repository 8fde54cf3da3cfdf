"""Tells which test files and classes CI runs, by CMake and by the disable lists.

A folder is governed by the nearest `CMakeLists.txt` in or above it. Without one, all its tests are taken to run.

`WITH_GPU`, `WITH_ROCM` and `WITH_XPU` decide devices, and any other option is a condition. A class also runs wherever a
test file imports it by name, and a file runs if CMake runs a shell script beside it that names it.

A vendor *borrows* the tests that its CMake takes from outside its folder. It borrows all of Paddle's op tests if a
script in `tests/` names `legacy_test` and a disable list in one command.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Names, Remark, Span
from no_grad_lint.project.class_imports import ClassImports
from no_grad_lint.project.cmake.builds import DEVICE_BUILDS, ROCM_BUILDS, Builds
from no_grad_lint.project.cmake.file import CMakeFile
from no_grad_lint.project.cmake.folder import Folder
from no_grad_lint.project.cmake.variables import module_name
from no_grad_lint.project.disable_lists import DisableLists, is_chip_list, is_for_paddles_tests, lists_in, read_entries
from no_grad_lint.source.files import ancestors, is_within, relative
from no_grad_lint.source.imports import TEST_FOLDERS, Resolver

CMAKE_FILE = "CMakeLists.txt"


class Scheduling(NamedTuple):
    """The builds in which CMake runs a test file or class. The default is all of them."""

    builds: Names = tuple(DEVICE_BUILDS)  # the devices for which some build runs it; "cpu" means a CPU-only build
    limits: tuple[Remark, ...] = ()  # what keeps it out of some builds, or of all
    conditions: tuple[Remark, ...] = ()  # those of the limits that depend on something other than the device
    folder_conditions: tuple[Remark, ...] = ()  # further ones, which hold for all the tests of its folder

    @property
    def reach(self) -> tuple[Names, int]:
        """Return the devices and the number of conditions, for comparing commits without line numbers or wording."""
        return self.builds, len(self.conditions + self.folder_conditions)

    def under(self, conditions: tuple[Remark, ...]) -> Scheduling:
        """Return this scheduling with further conditions."""
        return self._replace(limits=self.limits + conditions, conditions=self.conditions + conditions)

    def within(self, folder: Scheduling) -> Scheduling:
        """Return this scheduling in a folder that only some builds enter."""
        if not self.builds:
            return self
        builds = tuple(device for device in self.builds if device in folder.builds)
        folder_conditions = self.folder_conditions + folder.conditions + folder.folder_conditions
        return Scheduling(builds, self.limits + folder.limits, self.conditions, folder_conditions)


class BorrowedTest(NamedTuple):
    """One of Paddle's tests that a vendor's CMake takes from its submodule, or leaves out by name."""

    name: str  # of the module, or a pattern for many
    span: Span  # the line that adds it
    scheduling: Scheduling


class Schedule:
    """The scheduling of a project's test files and classes, worked out on demand."""

    def __init__(self, resolver: Resolver, disable_lists: Sequence[str] = ()) -> None:
        self._files = resolver.files
        self._root = resolver.root
        self._imports = ClassImports(resolver)
        self._disable_lists = DisableLists(resolver.files, resolver.root, disable_lists)
        self._cmake_files: dict[str, CMakeFile | None] = {}  # by folder
        self._of_folder = cache(self._folder_scheduling)
        self.borrowed_tests = cache(self._find_borrowed_tests)
        self._by_file: dict[str, Scheduling] = {}
        self._by_class: dict[tuple[str, str], Scheduling] = {}

    def of_file(self, path: str) -> Scheduling:
        """Return the builds that run a file."""
        if path not in self._by_file:
            self._by_file[path] = self._file_scheduling(path)
        return self._by_file[path]

    def _file_scheduling(self, path: str) -> Scheduling:
        folder = self._governing_folder(os.path.dirname(path))
        if folder is None:
            above = next(filter(self._cmake_file, ancestors(os.path.dirname(path), self._root)), None)
            return self._unless_disabled(_assumed(above) if above else Scheduling(), path)
        entered = self._of_folder(folder)
        if not entered.builds:
            return entered
        scheduling = self._module_scheduling(folder, relative(path, folder).removesuffix(".py"))
        return self._unless_disabled(scheduling.within(entered), path)

    def _unless_disabled(self, scheduling: Scheduling, path: str) -> Scheduling:
        if not scheduling.builds:
            return scheduling
        entries, is_total = self._disable_lists.disabling(path)
        if is_total:
            return Scheduling(builds=(), limits=entries)
        return scheduling.under(entries)

    def of_class(self, path: str, name: str) -> Scheduling:
        """Return the builds that run a class: those of its file, and of each test file that imports it by name."""
        file_scheduling = self.of_file(path)
        if not self.is_singled_out(path):
            return file_scheduling
        if (path, name) not in self._by_class:
            importer_schedulings = [self._through(importer, path) for importer in self._importing_tests(path, name)]
            self._by_class[path, name] = _union([file_scheduling, *importer_schedulings])
        return self._by_class[path, name]

    def is_singled_out(self, path: str) -> bool:
        """Tell whether a file is left out of some build in which others of its folder may run, or out of all."""
        scheduling = self.of_file(path)
        if not scheduling.limits:
            return False
        folder = self._governing_folder(os.path.dirname(path))
        return not (folder and scheduling.builds) or scheduling.limits != self._of_folder(folder).limits

    def _through(self, importer: str, path: str) -> Scheduling:
        """Return the builds in which one file runs a class of another. For that one, its folder's conditions count."""
        scheduling = self.of_file(importer)
        if os.path.dirname(importer) == os.path.dirname(path):
            return scheduling
        prefix = f"it runs through {code_span(relative(importer, self._root))}, and "
        conditions = [Remark(remark.span, prefix + remark.text) for remark in scheduling.folder_conditions]
        return scheduling._replace(folder_conditions=()).under(tuple(conditions))

    def borrowed_as(self, vendor_folder: str, name: str) -> BorrowedTest | None:
        """Return the entry by which a vendor's CI runs one of Paddle's tests, if it does."""
        tests = [test for test in self.borrowed_tests(vendor_folder) if fnmatchcase(name, test.name)]
        return tests[0] if tests and all(test.scheduling.builds for test in tests) else None

    def _find_borrowed_tests(self, vendor_folder: str) -> list[BorrowedTest]:
        """Return the tests from outside a vendor's folder that the CMake files or the scripts of its tests name."""
        borrowed = []
        folders = [
            os.path.join(vendor_folder, name) for name in sorted(self._files.folders_among(vendor_folder, TEST_FOLDERS))
        ]
        for path in (path for folder in folders for path in lists_in(folder, self._files)):
            if is_for_paddles_tests(path, self._files):
                borrowed.append(BorrowedTest("test_*", Span(path), Scheduling()))
                for name, line in read_entries(path, self._files).items():
                    entry = Remark(Span(path, line, 1, line, 1), f"{code_span(name)} is on the disable list")
                    borrowed.append(BorrowedTest(name, entry.span, _never_run(entry)))
        for folder in folders:  # the list grows as it is read
            cmake = self._cmake_file(folder) if self._files.is_folder(folder) else None
            if cmake is None:
                continue
            inner = (os.path.normpath(os.path.join(folder, name)) for name in cmake.subdirectories)
            folders += [path for path in inner if is_within(path, folder) and path not in folders]
            for module in cmake.tests.outside:
                name = module_name(module)
                is_own = module.startswith("../") and is_within(os.path.normpath(f"{folder}/{module}"), vendor_folder)
                if name.startswith(("test", "*")) and not is_own:
                    scheduling = self._module_scheduling(folder, module).within(self._of_folder(folder))
                    span = _remark(folder, cmake.tests.registration(module).line, "").span
                    scheduling = self._unless_disabled(scheduling, os.path.join(folder, name))
                    borrowed.append(BorrowedTest(name, span, scheduling))
        return borrowed

    def run_through_import(self, path: str) -> list[str]:
        """Return the files whose tests may run as part of this one although CMake leaves them out of some build.

        They are sought among the files that it imports from, directly or not.
        """
        reached = [path]
        for importer in reached:  # the list grows as it is read
            sources = {imported.source for imported in self._imports.names_in(importer)}
            reached += sources.difference(reached)
        return [source for source in reached[1:] if self.is_singled_out(source)]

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
        return cmake is not None and bool(cmake.tests.registration(name.removesuffix(".py")).builds)

    def _governing_folder(self, folder: str) -> str | None:
        """Return the folder whose `CMakeLists.txt` decides which tests of a folder run, if any does.

        One that lies above and has nothing to do with tests decides nothing.
        """
        for ancestor in ancestors(folder, self._root):
            if self._cmake_file(ancestor):
                return ancestor if ancestor == folder or self._runs_tests(ancestor) else None
        return None

    def _runs_tests(self, folder: str) -> bool:
        """Tell whether a folder's `CMakeLists.txt`, or one that it adds, is known to run Python tests."""
        cmake = self._cmake_file(folder)
        if cmake is None:
            return False
        inner = (self._cmake_file(os.path.normpath(os.path.join(folder, name))) for name in cmake.subdirectories)
        return cmake.has_tests or any(below and below.has_tests for below in inner)

    def _module_scheduling(self, folder: str, module: str) -> Scheduling:
        """Return the builds in which a folder's `CMakeLists.txt` runs a module, given by its path from there."""
        cmake = self._cmake_file(folder)
        assert cmake is not None
        name = code_span(module_name(module))
        running, line = cmake.tests.registration(module)
        # A removal does not count if the module is run after all in every build that it concerns.
        removals = [removal for removal in cmake.tests.removals.get(module, ()) if removal.builds & ~running]
        if not running:
            if removals:
                return _never_run(_remark(folder, removals[-1].line, f"CMake drops {name}"))
            if cmake.is_partial or not self._runs_tests(folder):
                return _assumed(folder)
            if "/" in module:
                return _never_run(
                    _remark(folder, 1, f"CMake collects no test from {code_span(os.path.dirname(module))}")
                )
            return _never_run(_remark(folder, 1, f"CMake does not run {name}"))

        limits = {}
        for removal in removals:
            text = f"CMake drops {name} in some builds" if removal.is_sure else f"CMake may drop {name}"
            limits[_remark(folder, removal.line, text)] = removal.builds
        # One line may do so to many, so it names none.
        limits = limits or {_remark(folder, line, "CMake runs the test only in some builds"): ~running}
        doubts = [
            _remark(
                folder, line, f"CMake hands {name} to {code_span(function)}, which is not followed and may not run it"
            )
            for function, line in cmake.tests.unfollowed_calls.get(module, {}).items()
        ]
        scheduling = _in_builds(running, limits).under(tuple(doubts))
        return scheduling.within(_assumed(folder)) if cmake.leaves_its_lists else scheduling

    def _folder_scheduling(self, folder: str) -> Scheduling:
        """Return the builds that enter a folder which has a `CMakeLists.txt`.

        A condition above the top folder of tests holds for them all, and so counts for none.
        """
        name = code_span(os.path.basename(folder))
        for ancestor in ancestors(folder, self._root)[1:]:
            above = self._cmake_file(ancestor)
            if above and (added := above.subdirectories.get(relative(folder, ancestor))):
                scheduling = Scheduling()
                if os.path.basename(folder) not in TEST_FOLDERS:
                    limit = _remark(ancestor, added.line, f"CMake adds the folder {name} only in some builds")
                    scheduling = _in_builds(added.builds, {limit: ~added.builds})
                return scheduling.within(self._of_folder(ancestor))
        parent = os.path.dirname(folder)
        cmake, above = self._cmake_file(folder), self._cmake_file(parent) if folder != self._root else None
        if above is None:
            return Scheduling()
        if above.is_partial or (cmake and cmake.is_project):
            return _assumed(parent)
        return _never_run(_remark(parent, 1, f"CMake leaves out the folder {name}"))

    def _cmake_file(self, folder: str) -> CMakeFile | None:
        """Return what a folder's `CMakeLists.txt` does, or None if there is none."""
        if folder not in self._cmake_files:
            beside = Folder(self._files, folder)
            is_present = self._files.is_file(os.path.join(folder, CMAKE_FILE))
            self._cmake_files[folder] = CMakeFile(beside.read(CMAKE_FILE), beside) if is_present else None
        return self._cmake_files[folder]


def _in_builds(running: Builds, limits: dict[Remark, Builds]) -> Scheduling:
    """Return the scheduling of what runs in some builds, given its limits with the builds that each keeps it out of."""
    devices = tuple(device for device, builds in DEVICE_BUILDS.items() if running & builds)
    # These builds have a device for which it runs, so something else keeps it out of them.
    gaps = sum(DEVICE_BUILDS[device] for device in devices) & ~running
    if not gaps and len(devices) == len(DEVICE_BUILDS):
        return Scheduling()
    if "cpu" not in devices:  # To ask for `WITH_GPU` is to ask for a device, and no condition on ROCm.
        gaps &= ~ROCM_BUILDS
    if running & DEVICE_BUILDS["cpu"] and not running & DEVICE_BUILDS["gpu"] & ~ROCM_BUILDS:
        devices = tuple(device for device in devices if device != "gpu")  # So is to ask for `NOT WITH_GPU`.
        gaps &= ~DEVICE_BUILDS["gpu"]
    return Scheduling(devices, tuple(limits), tuple(limit for limit, builds in limits.items() if builds & gaps))


def may_schedule_tests(path: str) -> bool:
    """Tell whether a file is of a type that may say which tests run: CMake's, a list or a script."""
    return path.endswith((".txt", ".cmake", ".sh")) or is_chip_list(path)


def _assumed(folder: str) -> Scheduling:
    """Return the scheduling of tests that are taken to run. To go there from known to run is to gain a condition."""
    return Scheduling(folder_conditions=(_remark(folder, 1, "no CMake file is known to run it"),))


def _never_run(reason: Remark) -> Scheduling:
    return Scheduling(builds=(), limits=(reason,))


def _union(schedulings: list[Scheduling]) -> Scheduling:
    """Return the scheduling of a class that several files run. The list starts with the file that defines it."""
    running = [scheduling for scheduling in schedulings if scheduling.builds]
    if not running:
        return schedulings[0]
    devices = {device for scheduling in running for device in scheduling.builds}
    builds = tuple(device for device in DEVICE_BUILDS if device in devices)
    widest = min(running, key=lambda scheduling: (-len(scheduling.builds), scheduling.reach[1]))
    return widest._replace(builds=builds)


def _remark(folder: str, line: int, text: str) -> Remark:
    """Return a remark on a line of a folder's `CMakeLists.txt`."""
    return Remark(Span(os.path.join(folder, CMAKE_FILE), line, 1, line, 1), text)
