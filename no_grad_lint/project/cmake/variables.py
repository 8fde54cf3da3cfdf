"""Holds the variables of a `CMakeLists.txt`, and runs the commands that compute them."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from no_grad_lint.project.cmake.builds import ALL_BUILDS, NO_BUILDS, Builds, arbitrary_builds
from no_grad_lint.project.cmake.folder import Folder, is_outside
from no_grad_lint.project.cmake.syntax import Command, Quoted

CMakeList = dict[str, Builds]  # each item, with the builds in which the list has it

REFERENCE = re.compile(r"\$\{([^${}]*)\}")
UNKNOWN = "${?}"  # stands for whatever a command that is not modelled has put in a variable
ASSIGNMENTS = ("set", "unset", "list", "file", "string", "get_filename_component")

_REORDERS_A_LIST = ("REMOVE_DUPLICATES", "REVERSE", "SORT")
_READS_A_LIST = ("FIND", "GET", "JOIN", "LENGTH", "SUBLIST")
_MAX_ITEMS = 20_000
_MAX_CHARACTERS = 100 * _MAX_ITEMS


class Removal(NamedTuple):
    """A line that takes an item off a list, or disables a test, in some builds."""

    item: str
    line: int
    builds: Builds
    is_sure: bool = True  # False if the builds only stand for a doubt


class TooComplex(Exception):
    """The file goes past one of the limits on evaluation."""


class Variables:
    """The variables that a file has set so far. A path into its own folder is kept relative to that."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.values: dict[str, CMakeList] = {}
        self.decided: defaultdict[str, Builds] = defaultdict(int)  # the builds in which `set` decides each variable
        self.removals: list[Removal] = []
        self.globbed: list[str] = []  # the files that a glob has found
        self.misses_files = False  # a glob could not be followed

    def bind(self, variable: str, item: str) -> None:
        self.values[variable] = {item: ALL_BUILDS}

    def assign(self, command: Command, builds: Builds) -> None:
        """Run one of the `ASSIGNMENTS`."""
        match command.name, command.arguments:
            case "set" | "unset", [variable, *arguments]:
                self._set(variable, self.expand(arguments), builds)
                self.decided[variable] |= builds
                if "CACHE" in arguments or "PARENT_SCOPE" in arguments:  # another value may be in effect here
                    del self.decided[variable]
            case "list", ["APPEND" | "PREPEND" | "INSERT", variable, *arguments]:
                self._append(variable, self.expand(arguments), builds)
            case "list", ["REMOVE_ITEM", variable, *arguments]:
                self._remove(variable, self.expand_each(arguments), builds, command.line)
            case "list", ["FILTER", variable, mode, "REGEX", pattern]:
                pattern = self.substitute(pattern)
                unwanted = [
                    item for item in self.values.get(variable, {}) if matches(pattern, item) == (mode == "EXCLUDE")
                ]
                self._remove(variable, _always([UNKNOWN] if "${" in pattern else unwanted), builds, command.line)
            case "list", [action, *_] if action in _REORDERS_A_LIST:
                pass
            case "list", [action, *_, result] if action in _READS_A_LIST:
                self._replace(result, _always([UNKNOWN]), builds)
            case "list", [_, variable, *_]:  # such as `POP_FRONT` and `TRANSFORM`
                self._scramble(variable, builds, command.line)
            case "file", ["STRINGS", path, variable]:
                self._replace(variable, self._lines_of(self.text_of(path)), builds)
            case "file", ["STRINGS" | "READ", _, variable, *_]:
                self._replace(variable, _always([UNKNOWN]), builds)
            case "file", ["GLOB" | "GLOB_RECURSE" as kind, variable, *arguments]:
                self._replace(variable, self._glob(arguments, is_recursive=kind != "GLOB"), builds)
            case "string", ["REPLACE", old, new, variable, *arguments]:
                old, new = self.substitute(old), self.substitute(new)
                self._map(variable, arguments, lambda item: item.replace(old, new), builds)
            case "string", ["REGEX", "REPLACE", old, new, variable, *arguments]:
                old, new = self.substitute(old), self.substitute(new)
                self._map(variable, arguments, lambda item: _replaced(old, new, item), builds)
            case "string", ["STRIP", argument, variable]:
                self._map(variable, [argument], str.strip, builds)
            case "get_filename_component", [variable, path, "NAME"]:
                self._map(variable, [path], posixpath.basename, builds)
            case "get_filename_component", [variable, path, "NAME_WE" | "NAME_WLE"]:
                self._map(variable, [path], module_name, builds)
            case "string", [_, *arguments]:  # any of whose words may name its result
                self.touch(arguments, builds, command.line)
                for word in arguments:
                    if word.isidentifier() and not isinstance(word, Quoted):
                        self._append(word, _always([UNKNOWN]), builds)
            case _:
                self.touch(command.arguments, builds, command.line)

    def touch(self, words: Iterable[str], builds: Builds, line: int) -> None:
        """Make unknown the variables among some words, since a command that is not modelled may write to them."""
        for word in words:
            self.decided.pop(word, None)
            if any(module_name(item).startswith("test") for item in self.values.get(word, ())):
                self._scramble(word, builds, line)

    def _scramble(self, variable: str, builds: Builds, line: int) -> None:
        self._remove(variable, _always([UNKNOWN]), builds, line)
        self._append(variable, _always([UNKNOWN]), builds)

    def _lines_of(self, path: str) -> CMakeList:
        if not self._folder.has_file(path):
            return _always([UNKNOWN])
        return _always(filter(None, self._folder.read(path).splitlines()))

    def _glob(self, arguments: list[str], *, is_recursive: bool) -> CMakeList:
        """Return the paths that match. A pattern for another folder stands for its files, which may not be at hand."""
        start = "."
        if "RELATIVE" in arguments[:-1]:
            index = arguments.index("RELATIVE")
            start = self.text_of(arguments[index + 1])
            arguments = arguments[:index] + arguments[index + 2 :]
        paths: list[str] = []
        for pattern in self.expand(arguments):
            self.misses_files |= "$" in pattern
            if is_outside(pattern):
                paths.append(pattern)
            else:
                found = list(self._folder.glob(pattern, is_recursive=is_recursive))
                self.globbed += found
                paths += (path.removeprefix(f"{start}/") for path in found)
        return _always(paths)

    def _map(self, variable: str, arguments: list[str], function: Callable[[str], str], builds: Builds) -> None:
        results: defaultdict[str, Builds] = defaultdict(int)
        for item, item_builds in self.expand(arguments).items():
            results[UNKNOWN if item == UNKNOWN else function(item)] |= item_builds
        self._replace(variable, results, builds)

    def _replace(self, variable: str, items: CMakeList, builds: Builds) -> None:
        """Give a variable a computed value, which does not decide an `if`."""
        self._set(variable, items, builds)
        self.decided.pop(variable, None)

    def _set(self, variable: str, items: CMakeList, builds: Builds) -> None:
        """Give a variable a new value in these builds. It keeps its old value in the others."""
        kept: CMakeList = {}
        if builds != ALL_BUILDS:
            for item, item_builds in self.values.get(variable, {}).items():
                if other_builds := item_builds & ~builds:
                    kept[item] = other_builds
        self.values[variable] = kept
        self._append(variable, items, builds)

    def _append(self, variable: str, items: CMakeList, builds: Builds) -> None:
        value = self.values.setdefault(variable, {})
        for item, item_builds in items.items():
            # A mask has hundreds of bytes, so the common cases share one and compute none.
            added = builds if item_builds is ALL_BUILDS else item_builds & builds
            if item in value:
                value[item] |= added
            elif added:
                value[item] = added

    def _remove(self, variable: str, items: CMakeList, builds: Builds, line: int) -> None:
        """Take items off a list in these builds, and record each as a `Removal` at this line."""
        value = self.values.get(variable, {})
        named = items
        for unknown in [item for item in items if UNKNOWN in item]:  # it may be any of them
            maybe = items[unknown] & arbitrary_builds(f"the removal at line {line}")
            items = items | {item: items.get(item, NO_BUILDS) | maybe for item in value}
        for item, item_builds in items.items():
            removed = value.get(item, NO_BUILDS) & item_builds & builds
            if removed and UNKNOWN not in item:
                value[item] &= ~removed
                self.removals.append(Removal(item, line, removed, is_sure=item in named))

    def expand(self, arguments: list[str]) -> CMakeList:
        """Return the list that arguments stand for. A variable that the file does not set stays as it is written."""
        expanded: CMakeList = {}
        for argument in arguments:
            if argument.startswith("${") and argument[2:-1] in self.values:
                items = self.values[argument[2:-1]]
            else:
                items = _always(map(_normalized, self.substitute(argument).split(";")))
            for item, item_builds in items.items():
                if item in expanded:
                    expanded[item] |= item_builds
                else:
                    expanded[item] = item_builds
        if len(expanded) > _MAX_ITEMS:
            raise TooComplex
        return expanded

    def expand_each(self, arguments: list[str]) -> CMakeList:
        """Return the items that a command takes one by one. A quoted list of several is one item, and names nothing."""
        expanded = self.expand([argument for argument in arguments if not isinstance(argument, Quoted)])
        for argument in arguments:
            if isinstance(argument, Quoted):
                items = self.expand([argument])
                with_any = with_several = NO_BUILDS  # the builds in which the list has that many items
                for item_builds in items.values():
                    with_several |= with_any & item_builds
                    with_any |= item_builds
                for item, item_builds in items.items():
                    expanded[item] = expanded.get(item, NO_BUILDS) | (item_builds & ~with_several)
        return expanded

    def text_of(self, argument: str) -> str:
        """Return the one path or word that an argument stands for."""
        return _normalized(self.substitute(argument))

    def substitute(self, argument: str) -> str:
        """Return an argument with each `${NAME}` in it replaced."""
        text = REFERENCE.sub(lambda reference: ";".join(self.values.get(reference[1], [reference[0]])), argument)
        if len(text) > _MAX_CHARACTERS:
            raise TooComplex
        return text


def _always(items: Iterable[str]) -> CMakeList:
    return dict.fromkeys(items, ALL_BUILDS)


def _normalized(item: str) -> str:
    """Return a path without its `.` and `..`, unless one of those follows a variable that is not known."""
    return posixpath.normpath(item) if "/" in item and not item.startswith("$") else item


def module_name(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".py")


def matches(pattern: str, text: str) -> bool:
    """Tell whether a regular expression, as CMake source spells it, is found in a text. An invalid one never is."""
    try:
        return re.search(_unescaped(pattern), text) is not None
    except re.error:
        return False


def _replaced(pattern: str, replacement: str, text: str) -> str:
    try:
        return re.sub(_unescaped(pattern), _unescaped(replacement), text)
    except re.error:
        return UNKNOWN


def _unescaped(argument: str) -> str:
    return argument.replace("\\\\", "\\")
