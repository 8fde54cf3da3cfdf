"""Keeps the tests that a `CMakeLists.txt` registers. A *module* is the path of a Python file without `.py`."""

from __future__ import annotations

import glob
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import NamedTuple

from no_grad_lint.project.cmake.builds import NO_BUILDS, Builds, arbitrary_builds
from no_grad_lint.project.cmake.folder import Folder, is_outside
from no_grad_lint.project.cmake.variables import UNKNOWN, Removal, Variables, module_name


class Registration(NamedTuple):
    """The builds that run a module, and the last line that adds it."""

    builds: Builds = NO_BUILDS
    line: int = 1


class Tests:
    """The modules that are run. One that is handed to an unknown function is among them, with `unfollowed_calls`."""

    def __init__(self, folder: Folder, variables: Variables) -> None:
        self._folder = folder
        self._variables = variables
        self._modules: dict[str, Registration] = {}
        self._patterns: dict[str, Registration] = {}  # for a whole folder, or for a name that is not known
        self._disabled: defaultdict[str, Builds] = defaultdict(int)
        self.removals: defaultdict[str, list[Removal]] = defaultdict(list)  # by module
        self.unfollowed_calls: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by module, lines by function

    def registration(self, module: str) -> Registration:
        builds, line = self._modules.get(module, Registration())
        for pattern, wider in self._patterns.items():
            if fnmatchcase(module, pattern):
                builds, line = builds | wider.builds, wider.line
        return Registration(builds & ~self._disabled.get(module, NO_BUILDS), line)

    @property
    def outside(self) -> list[str]:
        """Return the modules of other folders that are added or taken off a list. One may be a pattern."""
        return list(filter(is_outside, {**self._modules, **self.removals}))

    def module_named_by(self, item: str) -> str | None:
        """Return the module that an item of a list names, if it names one.

        Tests are run from a build folder that mirrors the source, so only the end of a path has to match.
        """
        module = item.removesuffix(".py")
        if not item.startswith("../"):
            parts = module.split("/")
            for ending in ("/".join(parts[index:]) for index in range(len(parts))):
                if self._folder.has_file(f"{ending}.py"):
                    return ending
        if is_outside(item):
            return module if item.endswith(".py") and "$" not in module_name(item) else None
        if "/" in item or not item.startswith("test"):
            return None
        found = (path for path in self._variables.globbed if path.endswith(f"/{module}.py"))
        return next((path.removesuffix(".py") for path in found), None)

    def add(self, item: str, builds: Builds, line: int) -> bool:
        """Register what an item names: a module, a folder or something unknown. Tell whether it names any of those."""
        if UNKNOWN in item and not item.startswith("../"):
            pattern = "*".join(map(glob.escape, item.removesuffix(".py").split(UNKNOWN)))
            _register(self._patterns, pattern, builds & arbitrary_builds(f"the test at line {line}"), line)
        elif module := self.module_named_by(item):
            _register(self._modules, module, builds, line)
        else:
            return False
        return True

    def add_folder(self, path: str, builds: Builds, line: int) -> bool:
        """Register all the modules below a folder, as pytest runs them. Tell whether there is such a folder."""
        if not path or is_outside(path) or not self._folder.has_folder(path):
            return False
        _register(self._patterns, "*" if path == "." else f"{glob.escape(path)}/*", builds, line)
        return True

    def disable(self, module: str, builds: Builds, line: int) -> None:
        self._disabled[module] |= builds
        self.removals[module].append(Removal(module, line, builds))

    def take_removals(self) -> None:
        """Note the modules that have been taken off a list."""
        for removal in self._variables.removals:
            if module := self.module_named_by(removal.item):
                self.removals[module].append(removal)

    def take_lists(self) -> bool:
        """Register all the modules that the lists hold, and tell whether there are any."""
        lists = (items.items() for items in self._variables.values.values())
        added = [self.add(item, builds, line=1) for items in lists for item, builds in items if UNKNOWN not in item]
        return any(added)


def _register(registrations: dict[str, Registration], key: str, builds: Builds, line: int) -> None:
    if key in registrations:
        builds |= registrations[key].builds
    registrations[key] = Registration(builds, line)
