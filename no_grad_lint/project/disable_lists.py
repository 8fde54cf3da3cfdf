"""Reads the *disable lists*, in which a vendor names the tests that its CI leaves out, one to a line.

Each `tools/disable_ut*` is for one chip, so a test that is on only some of them runs under a condition.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.facts import Remark, Span
from no_grad_lint.paddle.families import family_of
from no_grad_lint.project.decoding import read_utf8
from no_grad_lint.source.files import FileSystem, ancestors, is_within
from no_grad_lint.source.imports import TEST_FOLDERS

_PADDLE_TESTS = b"legacy_test"
_TOOLS_FOLDER = "tools"
_CHIP_LIST_PREFIX = "disable_ut"
_LIST_AMONG_TESTS = re.compile(r".*(?:ignore|disable|skip|exclude|black_?list).*\.txt")


class Disabling(NamedTuple):
    """The entries that disable a test."""

    entries: tuple[Remark, ...]
    is_total: bool  # False if the test still runs on some chip


def disabled_folder(path: str, root: str, configured: Sequence[str]) -> str | None:
    """Return the folder whose tests a file disables, or None if the file is no disable list."""
    folder, name = os.path.split(path)
    if path in configured:
        return family_of(path, root).folder or root
    if os.path.basename(folder) == _TOOLS_FOLDER and name.startswith(_CHIP_LIST_PREFIX):
        return os.path.dirname(folder)
    if os.path.basename(folder) in TEST_FOLDERS and _LIST_AMONG_TESTS.fullmatch(name):
        return folder
    return None


def is_chip_list(path: str) -> bool:
    """Tell quickly whether a file may be the list for one of a vendor's chips."""
    return _CHIP_LIST_PREFIX in path


def read_entries(path: str, files: FileSystem) -> dict[str, int]:
    """Return the entries of a disable list, each with its line. A list that is missing has none."""
    entries: dict[str, int] = {}
    for number, line in enumerate(read_utf8(path, files).splitlines(), 1):
        entry = line.strip().removesuffix(".py")
        if entry and not entry.startswith("#"):
            entries.setdefault(entry, number)
    return entries


def names_test(entry: str, module: str) -> bool:
    """Tell whether an entry names a test. CI hands it to `ctest -E` as `^entry$`, so it may be a regular expression."""
    if entry.isidentifier():
        return entry == module
    try:
        return re.fullmatch(entry, module) is not None
    except re.error:
        return False


def is_for_paddles_tests(path: str, files: FileSystem) -> bool:
    """Tell whether a script beside a list runs all of Paddle's op tests but those on it."""
    folder, name = os.path.split(path)
    scripts = (os.path.join(folder, script) for script in files.listing(folder).files if script.endswith(".sh"))
    commands = (line for script in scripts for line in files.read_or_empty(script).replace(b"\\\n", b"").splitlines())
    codes = (command.partition(b"#")[0] for command in commands)
    return any(_PADDLE_TESTS in code and os.fsencode(name) in code for code in codes)


def lists_in(folder: str, files: FileSystem) -> list[str]:
    """Return the disable lists that lie in a top folder of tests."""
    return [
        os.path.join(folder, name) for name in sorted(filter(_LIST_AMONG_TESTS.fullmatch, files.listing(folder).files))
    ]


class DisableLists:
    """The disable lists of a project: those at the usual places, and those that its config names."""

    def __init__(self, files: FileSystem, root: str, configured: Sequence[str]) -> None:
        self._files = files
        self._root = root
        self._configured = configured
        self._groups: dict[str, list[list[str]]] = {}  # by the folder of a test
        self._entries: dict[str, dict[str, int]] = {}  # by the path of a list

    def disabling(self, test: str) -> Disabling:
        """Return the entries that keep a test file from running."""
        folder, name = os.path.split(test)
        if folder not in self._groups:
            self._groups[folder] = list(self._groups_above(folder))
        partial: list[Remark] = []
        for group in self._groups[folder]:
            found = (self._entry_for(path, name.removesuffix(".py")) for path in group)
            entries = list(filter(None, found))
            if len(entries) == len(group):
                return Disabling(tuple(entries), is_total=True)
            partial += entries
        return Disabling(tuple(partial), is_total=False)

    def _groups_above(self, folder: str) -> Iterator[list[str]]:
        """Yield the lists that bear on a folder's tests, in groups of which a run of CI obeys just one list.

        The lists in one `tools` folder make a group, since each is for another chip.
        """
        for path in self._configured:
            if is_within(folder, family_of(path, self._root).folder or self._root):
                yield [path]
        for ancestor in ancestors(folder, self._root):
            if os.path.basename(ancestor) in TEST_FOLDERS:
                yield from (
                    [path] for path in lists_in(ancestor, self._files) if not is_for_paddles_tests(path, self._files)
                )
            if self._files.folders_among(ancestor, [_TOOLS_FOLDER]):
                tools = os.path.join(ancestor, _TOOLS_FOLDER)
                names = [name for name in self._files.listing(tools).files if name.startswith(_CHIP_LIST_PREFIX)]
                if names:
                    yield [os.path.join(tools, name) for name in sorted(names)]

    def _entry_for(self, path: str, module: str) -> Remark | None:
        if path not in self._entries:
            self._entries[path] = read_entries(path, self._files)
        for entry, line in self._entries[path].items():
            if names_test(entry, module):
                text = f"{code_span(module)} is on the disable list {code_span(os.path.basename(path))}"
                return Remark(Span(path, line, 1, line, 1), text)
        return None
