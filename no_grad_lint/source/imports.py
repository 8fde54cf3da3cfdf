"""Finds the project file that an import names.

Paddle's `PYTHONPATH` is known to CMake alone. So after the folders that the source does tell of, the nearest file of
that name in the project is taken.
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache

from no_grad_lint.source.files import FileSystem, ancestors, is_within
from no_grad_lint.source.path_edits import PathEdit, path_edits
from no_grad_lint.source.walk import Walker

TEST_FOLDERS = frozenset({"test", "tests"})
_LIBRARIES = frozenset({"numpy", "paddle", "parameterized", "pytest", "scipy", *sys.stdlib_module_names})
_OUR_CHECKER = ["no_grad_lint", "gradcheck"]  # a call to it is a check, even where the project has a copy of it

SearchPath = tuple[str, ...]


@lru_cache(maxsize=4096)
def is_library(module: str) -> bool:
    """Tell whether a module belongs to the standard library, Paddle or another package that is never evaluated."""
    parts = module.split(".")
    if parts[0] == "paddle" and "tests" in parts:  # older trees keep their tests inside the package
        return False
    return parts[0] in _LIBRARIES or parts[:2] == _OUR_CHECKER


def module_of_class(dotted_name: str) -> str:
    """Return the module in the dotted name of a class: `a.b` for `a.b.Test` and for `a.b.Outer.Test`."""
    parts = dotted_name.split(".")[:-1]
    while len(parts) > 1 and parts[-1][:1].isupper():
        parts.pop()
    return ".".join(parts)


class Resolver:
    """Resolves the imports of one project.

    The modules in `never_sought` are not looked for. A *backend* is the folder of one device's code and tests, as in
    PaddleCustomDevice. One that lacks a module may get another's copy, unless `is_private` accepts the module's name.
    """

    def __init__(
        self,
        files: FileSystem,
        root: str,
        import_roots: Sequence[str] = (),
        never_sought: frozenset[str] = frozenset(),
        is_private: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self.files = files
        self.root = root
        self.walker = Walker(files, root)
        self._import_roots = tuple(import_roots)
        self._never_sought = never_sought
        self._is_private = is_private
        self._search_path_by_file: dict[str, SearchPath] = {}
        self._search_path_by_edits: dict[tuple[str, tuple[PathEdit, ...]], SearchPath] = {}
        self._resolved: dict[tuple[str, str, SearchPath], str | None] = {}

    def find(self, module: str, importer: str) -> str | None:
        """Return the project file of a module, if it has one. A relative import's module has leading dots."""
        key = module, importer.rpartition(os.sep)[0], self._search_path(importer)
        if key not in self._resolved:
            path = self._find(module, importer)
            if path and self.is_in_paddle(path):
                path = None
            self._resolved[key] = path
        path = self._resolved[key]
        if path == importer and not (module.startswith(".") or path.endswith("__init__.py")):
            # A vendor's test imports the one of Paddle's that it is named after, and not itself.
            home = os.path.dirname(importer)
            return nearest(set(self._candidates(module, home)) - {importer}, home)
        return path

    def _find(self, module: str, importer: str) -> str | None:
        """Seek a module in its package if it is relative; else on the search path, and then by its name alone."""
        name = module.lstrip(".")
        home = os.path.dirname(importer)
        if not self._never_sought.isdisjoint(name.split(".")):
            return None
        level = len(module) - len(name)
        if level:
            package = ancestors(home)[:level][-1]
            return self._module_in(package, name)
        if is_library(module):
            return None
        return self._on_search_path(name, importer) or nearest(self._candidates(name, home), home)

    def _on_search_path(self, module: str, importer: str) -> str | None:
        for folder in self._search_path(importer):
            if path := self._module_in(folder, module):
                return path
        return None

    def find_for_script(self, module: str, importer: str, script: str) -> str | None:
        """Return the file that an import finds while `script` is the program that runs.

        This can differ from what `find` returns, because the script's own folder, and those that it inserts into
        `sys.path`, then come first for every importer.
        """
        usual = self.find(module, importer)
        if module.startswith(".") or importer == script:
            return usual
        package = module.partition(".")[0]
        for folder in (*self._inserted_folders(importer), *self._inserted_folders(script), os.path.dirname(script)):
            if shadow := self._module_in(folder, module):
                # A folder without `__init__.py` gives way to a regular package, wherever that is.
                is_namespace = not self._module_in(folder, package)
                if is_namespace and self.find(package, importer):
                    return usual
                return shadow
        return usual

    def _inserted_folders(self, importer: str) -> SearchPath:
        """Return the folders that a file inserts into `sys.path` ahead of its own."""
        search_path = self._search_path(importer)
        return search_path[: search_path.index(os.path.dirname(importer))]

    def guesses(self, module: str, importer: str) -> list[str]:
        """Return the files among which `find` has to guess by name, or an empty list if it need not guess."""
        if module.startswith(".") or self._on_search_path(module, importer):
            return []
        return self._candidates(module, os.path.dirname(importer))

    def find_all(
        self, imports: Iterable[tuple[str, list[str]]], importer: str, edits: Sequence[PathEdit] | None = None
    ) -> dict[str, str]:
        """Return the project files of some imports, by module name.

        Each import is a module and the names taken from it, which may be submodules. Passing the importer's `edits`
        of `sys.path` saves reading it again.
        """
        self._search_path(importer, edits)
        paths = {}
        for module, names in imports:
            if not module:
                continue
            path = paths[module] = self.find(module, importer)
            if path is None or path.endswith("__init__.py"):
                for name in filter(None, names):
                    submodule = f"{module.removesuffix('.')}.{name}"
                    paths[submodule] = self.find(submodule, importer)
        return {module: path for module, path in paths.items() if path}

    def _search_path(self, importer: str, edits: Sequence[PathEdit] | None = None) -> SearchPath:
        """Return the folders in which a file's imports are sought, in order."""
        if importer not in self._search_path_by_file:
            if edits is None:
                edits = path_edits(self.files.read_or_empty(importer))
            home = importer.rpartition(os.sep)[0] or os.sep
            key = home, tuple((method, path) for method, path in edits)  # cached edits come as lists
            if key not in self._search_path_by_edits:
                self._search_path_by_edits[key] = self._make_search_path(home, edits)
            self._search_path_by_file[importer] = self._search_path_by_edits[key]
        return self._search_path_by_file[importer]

    def _make_search_path(self, home: str, edits: Sequence[PathEdit]) -> SearchPath:
        """Return the search path of a file that lies in the folder `home` and makes these edits to `sys.path`."""
        parents = ancestors(home, self.root)[1:] if is_within(home, self.root) else []
        inserted: list[str] = []
        appended: list[str] = []
        for method, path in edits:
            # Seeking the folder from the importer upwards also covers `Path(__file__).parent`.
            folder = self._first_folder(path, [home, *parents])
            if folder and method == "insert":
                inserted.insert(0, folder)
            elif folder:
                appended.append(folder)
        return (*inserted, home, *self._import_roots, *appended, *parents)

    def _first_folder(self, path: str, bases: list[str]) -> str | None:
        """Return the folder that a relative path names, from the first of the bases where there is one."""
        for base in bases:
            folder = os.path.normpath(os.path.join(base, path))
            if self.files.is_folder(folder):
                return folder
        return None

    def _module_in(self, folder: str, module: str) -> str | None:
        """Return the file of a module or package within a folder. An empty name stands for the folder's own package."""
        *packages, name = module.split(".")
        for package in packages:
            if package not in self.files.listing(folder).folders:
                return None
            folder = os.path.join(folder, package)
        listing = self.files.listing(folder)
        candidates = []
        if not name or name in listing.folders:
            candidates.append(os.path.join(folder, name, "__init__.py"))
        if f"{name}.py" in listing.files:
            candidates.append(os.path.join(folder, f"{name}.py"))
        return next(filter(self.files.is_file, candidates), None)

    def _candidates(self, module: str, folder: str) -> list[str]:
        """Return the files whose paths end like a module's name, as candidates for an import made in `folder`.

        Files of another backend count only if there are no others and the module is not private to a backend.
        """
        *packages, name = module.split(".")
        full_ending = os.sep + os.path.join(*packages, name)
        ending = full_ending
        if "tests" in packages:  # such package paths have not always matched the folders
            ending = os.sep + name
        namesakes = [
            path
            for path in self._modules_by_name.get(name, ())
            if _module_path(path).endswith(ending) and not self.is_in_paddle(path)
        ]
        # A dangling link counts here: it stands for a module of a submodule that is not checked out.
        candidates = [path for path in namesakes if not self._is_in_another_backend(path, folder)]
        if not candidates and not self._is_private(name):
            candidates = namesakes
        present = [path for path in candidates if self.files.is_file(path)]
        exact = [path for path in present if _module_path(path).endswith(full_ending)]
        return exact or present

    def _is_in_another_backend(self, path: str, folder: str) -> bool:
        """Tell whether a file and a folder belong to different backends.

        Backends lie side by side: in `backends/`, or in another folder below the root where each has its own tests.
        """
        parent = os.path.commonpath([path, folder])
        if parent in (folder, os.path.dirname(path)) or not is_within(os.path.dirname(parent), self.root):
            return False
        if os.path.basename(parent) == "backends":
            return True
        for descendant in (path, folder):
            child = os.path.relpath(descendant, parent).split(os.sep)[0]
            if not self.files.folders_among(os.path.join(parent, child), TEST_FOLDERS):
                return False
        return True

    def is_in_paddle(self, path: str) -> bool:
        """Tell whether a file is part of Paddle's own package, which a checkout of Paddle has beside its tests."""
        above, package, below = path.rpartition(f"{os.sep}paddle{os.sep}")
        if not package or "tests" in below.split(os.sep):
            return False
        return self.files.is_file(f"{above}{package}__init__.py")

    @cached_property
    def _modules_by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for path in self.walker.all_python_files(self.root):
            name = _module_path(path).rpartition(os.sep)[2]
            paths[name].append(path)
        return paths


def nearest(paths: Iterable[str], folder: str) -> str | None:
    """Return the path that shares the most leading folders with a folder; of those, the shortest."""
    folder_parts = folder.split(os.sep)

    def distance(path: str) -> tuple[int, int, str]:
        parts = path.split(os.sep)
        shared = 0
        for ours, theirs in zip(folder_parts, parts, strict=False):
            if ours != theirs:
                break
            shared += 1
        return -shared, len(parts), path

    return min(paths, key=distance, default=None)


def _module_path(path: str) -> str:
    """Return `a/b` for both `a/b.py` and `a/b/__init__.py`."""
    return path.removesuffix(".py").removesuffix(os.sep + "__init__")
