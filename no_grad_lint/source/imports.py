"""Finds the project file that an import names.

Paddle's `PYTHONPATH` is known to CMake alone, so after the places that the source does tell of, the nearest
file of that name in the project is taken.
"""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import takewhile

from no_grad_lint.source.files import FileSystem, ancestors, is_within
from no_grad_lint.source.text import Unreadable, code_of
from no_grad_lint.source.walk import Walker

LIBRARIES = frozenset({"numpy", "paddle", "parameterized", "pytest", "scipy", *sys.stdlib_module_names})

PathEdit = tuple[str, str]

_PATH_EDIT = re.compile(rb"sys\.path\.(append|insert)\(((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*)\)")
_PATH_EXTENSION = re.compile(rb"sys\.path(?:(\[0?:0\] *= *| *= *(?=\[))|\.extend\(| *\+= *)\s*[\[(]([^\]]*)")
_LIST_ITEM = re.compile(rb"(?:[^,()]|\((?:[^()]|\([^()]*\))*\))+")
TEST_FOLDERS = frozenset({"test", "tests"})
_BLANK_LINE = re.compile(rb"\n\r?\n(?=\S)")
_QUOTED = re.compile(rb"""["']([^"'\0\r\n]+)["']""")


@lru_cache(maxsize=4096)
def is_library(module: str) -> bool:
    """Older trees keep their tests inside the `paddle` package; those are not the library."""
    top = module.partition(".")[0]
    return top in LIBRARIES and not (top == "paddle" and "tests" in module.split("."))


def path_edits(data: bytes) -> list[PathEdit]:
    """Each folder that is inserted into `sys.path` or appended to it, as its string literals joined into a path."""
    if (last := data.rfind(b"sys.path")) < 0:
        return []
    end = _BLANK_LINE.search(data, last)  # the rest is not worth clearing of comments
    code = code_of(data[: end.end()] if end else data)
    additions = [(method.decode(), arguments) for method, arguments in _PATH_EDIT.findall(code)]
    for assignment, listed in _PATH_EXTENSION.findall(code):
        items = _LIST_ITEM.findall(listed)
        if assignment:
            additions += [("insert", item) for item in reversed(items)]
        else:
            additions += [("append", item) for item in items]
    edits = [(method, _spelled_path(expression, code)) for method, expression in additions]
    return [(method, tail.lstrip("/")) for method, tail in edits if tail]


def _spelled_path(expression: bytes, code: bytes) -> str:
    """Join an expression's string literals. If it ends in a variable and has none, take those of its assignment."""
    parts = _QUOTED.findall(expression)
    if not parts and (variable := re.search(rb"([A-Za-z_]\w*)[\s),]*\Z", expression)):
        assignment = re.search(rb"^%s *=(.*)" % variable[1], code, re.MULTILINE)
        parts = _QUOTED.findall(assignment[1]) if assignment else []
    return os.fsdecode(b"/".join(parts))


class Resolver:
    """`is_private` tells, by a module's name, that one backend must never get it from another."""

    def __init__(
        self,
        files: FileSystem,
        root: str,
        import_roots: Sequence[str] = (),
        never_sought: frozenset[str] = frozenset(),
        is_private: Callable[[str], bool] = lambda name: False,
    ) -> None:
        self._never_sought = never_sought
        self._is_private = is_private
        self.files = files
        self.root = root
        self.walker = Walker(files, root)
        self._import_roots = tuple(import_roots)
        self._ancestors: dict[str, list[str]] = {}
        self._search_paths: dict[str, tuple[str, ...]] = {}
        self._shared_paths: dict[tuple[str, tuple[PathEdit, ...]], tuple[str, ...]] = {}
        self._found: dict[tuple[str, str, tuple[str, ...]], str | None] = {}

    def find(self, module: str, importer: str) -> str | None:
        """The file of `module`, which has leading dots if the import is relative."""
        key = module, importer.rpartition(os.sep)[0], self._search_path(importer)
        if key not in self._found:
            found = self._find(module, importer)
            self._found[key] = None if found and self.is_in_paddle(found) else found
        return self._found[key]

    def _find(self, module: str, importer: str) -> str | None:
        name = module.lstrip(".")
        if not self._never_sought.isdisjoint(name.split(".")):
            return None
        if level := len(module) - len(name):
            above = ancestors(os.path.dirname(importer))
            return self._inside(above[min(level, len(above)) - 1], name)
        if is_library(module):
            return None
        found = next(filter(None, (self._inside(folder, name) for folder in self._search_path(importer))), None)
        home = os.path.dirname(importer)
        return found or nearest(self._candidates(name, home), home)

    def find_for_script(self, module: str, importer: str, script: str) -> str | None:
        """As `find`, while a script runs: its own folder, and those that it puts before that, come first for all."""
        found = self.find(module, importer)
        if module.startswith(".") or importer == script:
            return found
        package = module.partition(".")[0]
        for folder in (*self._front(importer)[:-1], *self._front(script)):
            if shadow := self._inside(folder, module):
                # A folder without `__init__.py` gives way to a real package, wherever that is.
                is_real = self._inside(folder, package) or not self.find(package, importer)
                return shadow if is_real else found
        return found

    def _front(self, importer: str) -> tuple[str, ...]:
        search_path = self._search_path(importer)
        return search_path[: search_path.index(os.path.dirname(importer)) + 1]

    def guesses(self, module: str, importer: str) -> list[str]:
        """If only its name leads to a module, return all the files that it may be."""
        if module.startswith(".") or any(self._inside(folder, module) for folder in self._search_path(importer)):
            return []
        return self._candidates(module, os.path.dirname(importer))

    def find_all(
        self, imports: Iterable[tuple[str, list[str]]], importer: str, edits: Sequence[PathEdit] | None = None
    ) -> dict[str, str]:
        """The project files of the modules that `imported_modules` lists, and of those among the names taken."""
        self._search_path(importer, edits)
        found = {}
        for module, names in imports:
            found[module] = path = self.find(module, importer) if module else None
            if module and (path is None or path.endswith("__init__.py")):
                submodules = (f"{module.removesuffix('.')}.{name}" for name in names if name)
                found.update({name: self.find(name, importer) for name in submodules})
        return {module: path for module, path in found.items() if path}

    def _search_path(self, importer: str, edits: Sequence[PathEdit] | None = None) -> tuple[str, ...]:
        """Where a file's imports are sought, in order. Passing its `path_edits` saves reading it again."""
        if importer not in self._search_paths:
            key = (
                importer.rpartition(os.sep)[0] or os.sep,
                tuple((method, tail) for method, tail in (self._read_edits(importer) if edits is None else edits)),
            )
            if key not in self._shared_paths:
                self._shared_paths[key] = self._make_search_path(*key)
            self._search_paths[importer] = self._shared_paths[key]
        return self._search_paths[importer]

    def _make_search_path(self, home: str, edits: Sequence[PathEdit]) -> tuple[str, ...]:
        added = list(self._added_folders(home, edits))
        return (
            *(folder for method, folder in reversed(added) if method == "insert"),
            home,
            *self._import_roots,
            *(folder for method, folder in added if method == "append"),
            *self._above(home)[1:],
        )

    def _above(self, folder: str) -> list[str]:
        if folder not in self._ancestors:
            self._ancestors[folder] = ancestors(folder, self.root) if is_within(folder, self.root) else [folder]
        return self._ancestors[folder]

    def _read_edits(self, importer: str) -> list[PathEdit]:
        try:
            return path_edits(self.files.read(importer))
        except Unreadable:
            return []

    def _added_folders(self, home: str, edits: Sequence[PathEdit]) -> Iterator[PathEdit]:
        """An edit's folder is sought from the importer upwards, which also covers `Path(__file__).parent`."""
        for method, tail in edits:
            folders = (os.path.normpath(os.path.join(base, tail)) for base in self._above(home))
            if folder := next(filter(self.files.is_folder, folders), None):
                yield method, folder

    def _inside(self, folder: str, name: str) -> str | None:
        *packages, last = name.split(".")
        for package in packages:
            if package not in self.files.listing(folder).folders:
                return None
            folder = os.path.join(folder, package)
        listing = self.files.listing(folder)
        candidates = [os.path.join(folder, last, "__init__.py")] if not last or last in listing.folders else []
        if f"{last}.py" in listing.files:
            candidates.append(os.path.join(folder, f"{last}.py"))
        return next(filter(self.files.is_file, candidates), None)

    def _candidates(self, name: str, folder: str) -> list[str]:
        """Return the files whose paths end like a module's name, and that a file in this folder may get."""
        full_name = parts = name.split(".")
        if "tests" in parts[:-1]:  # a package path that has not always matched the folders
            parts = parts[-1:]
        ending = os.sep + os.path.join(*parts)
        namesakes = [
            path
            for path in self._modules_by_name.get(parts[-1], ())
            if _module_path(path).endswith(ending) and not self.is_in_paddle(path)
        ]
        # A dangling link counts here: it stands for a module of a submodule that is not checked out.
        candidates = [path for path in namesakes if not self._is_in_another_backend(path, folder)]
        if not candidates and not self._is_private(parts[-1]):
            candidates = namesakes
        present = list(filter(self.files.is_file, candidates))
        return [path for path in present if _module_path(path).endswith(os.sep + os.path.join(*full_name))] or present

    def _is_in_another_backend(self, path: str, folder: str) -> bool:
        """Backends lie side by side, in `backends/` or in another folder below the root, each with its own tests."""
        parent = os.path.commonpath([path, folder])
        if parent in (folder, os.path.dirname(path)) or not is_within(os.path.dirname(parent), self.root):
            return False
        if os.path.basename(parent) == "backends":
            return True
        branches = (os.path.join(parent, os.path.relpath(each, parent).split(os.sep)[0]) for each in (path, folder))
        return all(self.files.folders_among(branch, TEST_FOLDERS) for branch in branches)

    def is_in_paddle(self, path: str) -> bool:
        """Whether a file is part of the library, whose source a checkout of Paddle has too. It is never evaluated."""
        above, package, below = path.rpartition(f"{os.sep}paddle{os.sep}")
        return (
            bool(package) and "tests" not in below.split(os.sep) and self.files.is_file(f"{above}{package}__init__.py")
        )

    @cached_property
    def _modules_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.walker.all_python_files(self.root):
            found[_module_path(path).rpartition(os.sep)[2]].append(path)
        return found


def nearest(paths: Iterable[str], folder: str) -> str | None:
    """Return the path that shares the most with a folder; of those, the shortest."""
    here = folder.split(os.sep)

    def distance(path: str) -> tuple[int, int, str]:
        there = path.split(os.sep)
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(here, there, strict=False))
        return -len(list(shared)), len(there), path

    return min(paths, key=distance, default=None)


def _module_path(path: str) -> str:
    return path.removesuffix(".py").removesuffix(os.sep + "__init__")
