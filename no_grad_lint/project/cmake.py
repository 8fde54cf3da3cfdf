"""Evaluates one `CMakeLists.txt` far enough to tell which tests and folders it takes in, and in which builds.

All builds are evaluated at once: each command runs with the set of builds that reach it, and each item of a list
remembers the builds in which it is there.
"""

from __future__ import annotations

import fnmatch
import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from no_grad_lint.project.builds import (
    ALL_BUILDS,
    DEVICE_BUILDS,
    NO_BUILDS,
    Builds,
    arbitrary_builds,
    builds_with_option,
)
from no_grad_lint.project.cmake_commands import Commands, Effect, name_and_sources
from no_grad_lint.project.cmake_syntax import Command, Quoted, parse_commands

CMakeList = dict[str, Builds]  # each item, with the builds in which the list has it

_VARIABLE = re.compile(r"\$\{([^${}]*)\}")
_UNKNOWN = "${?}"  # the item that stands for whatever a command that is not modelled has put in a variable
_REORDERS_A_LIST = ("REMOVE_DUPLICATES", "REVERSE", "SORT")
_READS_A_LIST = ("FIND", "GET", "JOIN", "LENGTH", "SUBLIST")
_MAX_STEPS = 200_000
_MAX_ITEMS = 20_000
_MAX_CHARACTERS = 100 * _MAX_ITEMS


class Removal(NamedTuple):
    """A line that takes a test off a list, or disables it, in some builds."""

    line: int
    builds: Builds


class _TooComplex(Exception):
    """The file goes past one of the limits on evaluation."""


class CMakeFile:
    """What a `CMakeLists.txt` does, given its text and the names of the files and folders beside it.

    A module that is handed to an unknown function is among the `tests`, since it may run, and has `unfollowed_calls`.
    """

    def __init__(self, text: str, names: Collection[str]) -> None:
        self.tests: defaultdict[str, Builds] = defaultdict(int)  # the builds that run each module
        self.test_lines: dict[str, int] = {}  # the last line that runs each module
        self.removals: defaultdict[str, list[Removal]] = defaultdict(list)  # by module
        self.unfollowed_calls: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by module, lines by function
        self.has_tests = False  # it is known to run the tests, so that those which it does not name are left out
        self.subdirectories: set[str] = set()
        self.is_project = False  # it calls `project`, so a build may start from it
        self.is_partial = False  # it may take in more, by means that are not followed

        self._names = sorted(names)
        self._modules = {name.removesuffix(".py") for name in names if name.endswith(".py")}
        self._variables: dict[str, CMakeList] = {"CMAKE_CURRENT_SOURCE_DIR": {".": ALL_BUILDS}}
        self._assigned: defaultdict[str, Builds] = defaultdict(int)  # the builds in which `set` decides each variable
        self._commands = Commands()
        self._modules_by_test: defaultdict[str, set[str]] = defaultdict(set)  # by the name under which they are added
        self._disabled: defaultdict[str, Builds] = defaultdict(int)  # by module
        self._jumped: defaultdict[str, Builds] = defaultdict(int)  # the builds that took `return`, `break`, `continue`
        self._steps = 0
        self._evaluate(text)

    def _evaluate(self, text: str) -> None:
        """Run the file and fill in the public attributes. One that is too complex counts as partial, with no tests."""
        try:
            self._run_block(parse_commands(text), ALL_BUILDS)
        except (_TooComplex, RecursionError):
            self.is_partial = True
            self.tests.clear()
            self.removals.clear()
            self.unfollowed_calls.clear()
            return
        if not self.has_tests:  # the lists are then for another file to run
            for items in self._variables.values():
                self._add_tests({item: items[item] for item in items if item != _UNKNOWN}, ALL_BUILDS, line=1)
        for module, builds in self._disabled.items():
            self.tests[module] &= ~builds

    def _run_block(self, commands: list[Command], builds: Builds) -> None:
        """Run commands in order, each in those of the builds that have not jumped past it."""
        for command in commands:
            self._steps += 1
            if self._steps > _MAX_STEPS:
                raise _TooComplex
            for jumped in self._jumped.values():
                builds &= ~jumped
            if builds:
                self._run_command(command, builds)

    def _run_command(self, command: Command, builds: Builds) -> None:
        match command.name, command.arguments:
            case "if", _:
                self._run_if(command, builds)
            case "foreach", [variable, "IN", "LISTS", *list_names]:
                references = [_reference_to(name) for name in list_names]
                self._run_foreach(variable, self._expand(references), command.body, builds)
            case "foreach", [variable, *arguments]:
                self._run_foreach(variable, self._expand_each(arguments), command.body, builds)
            case "return" | "break" | "continue", _:
                self._jumped[command.name] |= builds
            case "include", _:
                self.is_partial = True
            case "function" | "macro" | "while", _:  # the body is not run, and a glob in it could find any test
                if any("GLOB" in inner.arguments for inner in command.body):
                    self.is_partial = True
                if command.name != "while" and command.arguments:
                    self._commands.define(command.arguments[0], command.body)
            case "project", _:
                self.is_project = True
            case "add_subdirectory", [folder, *_]:
                self.subdirectories.update(self._expand([folder]))
                if any("$" in name for name in self.subdirectories):
                    self.is_partial = True
            case "set_tests_properties", arguments if "DISABLED" in arguments[:-1] and "PROPERTIES" in arguments:
                self._disable_tests(arguments[: arguments.index("PROPERTIES")], command, builds)
            case "set_property", ["TEST", *tests, "PROPERTY", "DISABLED", _]:
                self._disable_tests(tests, command, builds)
            case "unset", [variable]:
                self._set(variable, {}, builds)
                self._assigned[variable] |= builds
            case "set" | "list" | "file" | "string", _:
                self._run_assignment(command, builds)
            case _:
                self._run_call(command, builds)

    def _run_call(self, command: Command, builds: Builds) -> None:
        """Run a command that is known only by its effect on the tests that it names."""
        self._forget_values(command.arguments)
        effect = self._commands.effect_of(command.name)
        if effect is Effect.NONE:
            return
        name, sources = name_and_sources(command.arguments)
        items = self._expand(sources)
        modules = self._modules.intersection(map(_module_name, items))
        for test in self._expand(name):
            self._modules_by_test[test] |= modules
        if effect is Effect.RUNS:
            self._add_tests(items, builds, command.line)
            return
        for item, item_builds in items.items():
            if (module := _module_name(item)) in modules:
                self.tests[module] |= builds & item_builds
                self.test_lines[module] = command.line
                self.unfollowed_calls[module][command.name] = command.line

    def _forget_values(self, arguments: list[str]) -> None:
        """Make undecided again the variables that a command names, since it may write to them."""
        for argument in arguments:
            self._assigned.pop(argument, None)

    def _run_if(self, command: Command, builds: Builds) -> None:
        """Run each arm of an `if` in the builds that take it."""
        remaining = builds
        taken = remaining & self._builds_where(command.arguments)
        for inner in command.body:
            if inner.name == "elseif":
                remaining &= ~taken
                taken = remaining & self._builds_where(inner.arguments)
            elif inner.name == "else":
                remaining &= ~taken
                taken = remaining
            else:
                self._run_block([inner], taken)

    def _run_foreach(self, variable: str, items: CMakeList, body: list[Command], builds: Builds) -> None:
        if not items and any(self._commands.effect_of(command.name) is Effect.RUNS for command in body):
            self.has_tests = True  # This is the loop that runs them, and none is left for it.
        reference = _reference_to(variable)
        usual_arguments = [reference, "MODULES", reference]
        if all(command.name == "py_test_modules" and command.arguments[:3] == usual_arguments for command in body):
            # The usual loop only adds each of some thousand tests, which is faster done at once.
            for command in body:
                self._add_tests(items, builds, command.line)
            return
        for item, item_builds in items.items():
            self._variables[variable] = {item: ALL_BUILDS}
            self._run_block(body, builds & item_builds)
            self._jumped.pop("continue", None)
        self._jumped.pop("break", None)
        self._variables.pop(variable, None)

    def _run_assignment(self, command: Command, builds: Builds) -> None:
        """Run those forms of `set`, `list`, `file` and `string` that make lists of tests.

        What another form does to a list is unknown.
        """
        match command.name, command.arguments:
            case "set", [variable, *arguments]:
                self._set(variable, self._expand(arguments), builds)
                self._assigned[variable] |= builds
                if "CACHE" in arguments or "PARENT_SCOPE" in arguments:  # another value may be in effect here
                    self._forget_values([variable])
            case "list", ["APPEND" | "PREPEND" | "INSERT", variable, *arguments]:
                self._append(variable, self._expand(arguments), builds)
            case "list", ["REMOVE_ITEM", variable, *arguments]:
                self._remove(variable, self._expand_each(arguments), builds, command.line)
            case "list", ["FILTER", variable, mode, "REGEX", pattern]:
                pattern = _VARIABLE.sub(self._substitute, pattern)
                removes_matches = mode == "EXCLUDE"
                items = self._variables.get(variable, {})
                unwanted = {item: ALL_BUILDS for item in items if _matches(pattern, item) == removes_matches}
                self._remove(variable, {_UNKNOWN: ALL_BUILDS} if "${" in pattern else unwanted, builds, command.line)
            case "list", [action, *_] if action in _REORDERS_A_LIST:
                pass
            case "list", [action, *_, result] if action in _READS_A_LIST:
                self._make_unknown(result, builds)
            case "list", [_, variable, *_]:  # such as `POP_FRONT` and `TRANSFORM`
                self._remove(variable, {_UNKNOWN: ALL_BUILDS}, builds, command.line)
                self._append(variable, {_UNKNOWN: ALL_BUILDS}, builds)
            case "file", ["STRINGS" | "READ", _, variable, *_]:
                self._make_unknown(variable, builds)
            case "file", ["GLOB" | "GLOB_RECURSE", variable, *arguments]:
                self._set(variable, self._glob(arguments), builds)
            case "string", ["REPLACE", old, new, variable, *arguments]:
                items = self._expand(arguments)
                replaced = {item.replace(old, new): item_builds for item, item_builds in items.items()}
                self._set(variable, replaced, builds)
            case "string", ["REGEX", "REPLACE", _, _, variable, *arguments]:  # as a rule, this strips `.py`
                items = self._expand(arguments)
                modules = {_module_name(item): item_builds for item, item_builds in items.items()}
                self._set(variable, modules, builds)
            case _:
                self._forget_values(command.arguments)

    def _make_unknown(self, variable: str, builds: Builds) -> None:
        self._set(variable, {_UNKNOWN: ALL_BUILDS}, builds)
        self._forget_values([variable])

    def _glob(self, arguments: list[str]) -> CMakeList:
        """Return the names in the file's folder that match any of the patterns."""
        matches: list[str] = []
        for pattern in self._expand(arguments):
            matches += fnmatch.filter(self._names, pattern.removeprefix("./"))
            if "$" in pattern:
                self.is_partial = True
        return dict.fromkeys(matches, ALL_BUILDS)

    def _set(self, variable: str, items: CMakeList, builds: Builds) -> None:
        """Give a variable a new value in these builds. It keeps its old value in the others."""
        kept: CMakeList = {}
        if builds != ALL_BUILDS:
            for item, item_builds in self._variables.get(variable, {}).items():
                if other_builds := item_builds & ~builds:
                    kept[item] = other_builds
        self._variables[variable] = kept
        self._append(variable, items, builds)

    def _append(self, variable: str, items: CMakeList, builds: Builds) -> None:
        value = self._variables.setdefault(variable, {})
        for item, item_builds in items.items():
            # A mask has hundreds of bytes, so the common cases share one and compute none.
            added = builds if item_builds is ALL_BUILDS else item_builds & builds
            if item in value:
                value[item] |= added
            else:
                value[item] = added

    def _remove(self, variable: str, items: CMakeList, builds: Builds, line: int) -> None:
        """Take items off a list in these builds, and record each as a `Removal` at this line."""
        value = self._variables.get(variable, {})
        if _UNKNOWN in items:  # it may be any of them
            maybe = items[_UNKNOWN] & arbitrary_builds(f"the removal at line {line}")
            items = {item: items.get(item, NO_BUILDS) | maybe for item in value if item != _UNKNOWN}
        for item, item_builds in items.items():
            removed = value.get(item, NO_BUILDS) & item_builds & builds
            if removed:
                value[item] &= ~removed
                self.removals[_module_name(item)].append(Removal(line, removed))

    def _disable_tests(self, tests: list[str], command: Command, builds: Builds) -> None:
        """Run a command that sets the property `DISABLED` of some tests."""
        arguments = command.arguments
        value = arguments[arguments.index("DISABLED") + 1]
        disabled = builds & self._builds_where([value])
        for test in self._expand(tests):
            for module in self._modules_by_test.get(test) or [test]:
                self._disabled[module] |= disabled
                self.removals[module].append(Removal(command.line, disabled))

    def _add_tests(self, items: CMakeList, builds: Builds, line: int) -> None:
        """Record that these builds run each item that names a module in the file's folder."""
        if _UNKNOWN in items:  # it may be any of them
            maybe = items[_UNKNOWN] & arbitrary_builds(f"the test at line {line}")
            self._add_tests(dict.fromkeys(self._modules, maybe), builds, line)
        for item, item_builds in items.items():
            module = _module_name(item)
            if module in self._modules:
                self.tests[module] |= builds & item_builds
                self.test_lines[module] = line
                self.has_tests = True

    def _expand(self, arguments: list[str]) -> CMakeList:
        """Return the list that arguments stand for. A variable that the file does not set stays as it is written."""
        expanded: CMakeList = {}
        for argument in arguments:
            if argument.startswith("${") and argument[2:-1] in self._variables:
                items = self._variables[argument[2:-1]]
            else:
                text = _VARIABLE.sub(self._substitute, argument)
                items = dict.fromkeys(text.split(";"), ALL_BUILDS)
            for item, item_builds in items.items():
                if item in expanded:
                    expanded[item] |= item_builds
                else:
                    expanded[item] = item_builds
        if len(expanded) > _MAX_ITEMS:
            raise _TooComplex
        return expanded

    def _expand_each(self, arguments: list[str]) -> CMakeList:
        """Return the items that a command takes one by one. A quoted list of several is one item, and names nothing."""
        expanded = self._expand([argument for argument in arguments if not isinstance(argument, Quoted)])
        for argument in arguments:
            if isinstance(argument, Quoted):
                items = self._expand([argument])
                with_any = with_several = NO_BUILDS  # the builds in which the list has that many items
                for item_builds in items.values():
                    with_several |= with_any & item_builds
                    with_any |= item_builds
                for item, item_builds in items.items():
                    expanded[item] = expanded.get(item, NO_BUILDS) | (item_builds & ~with_several)
        return expanded

    def _substitute(self, reference: re.Match[str]) -> str:
        """Return the text that replaces a `${NAME}` within an argument."""
        text = ";".join(self._variables.get(reference[1], [reference[0]]))
        if len(text) > _MAX_CHARACTERS:
            raise _TooComplex
        return text

    def _builds_where(self, condition: list[str]) -> Builds:
        """Return the builds in which a condition holds. `AND` and `OR` bind alike, from the left."""
        index = _last_connective(condition)
        if index is not None:
            left = self._builds_where(condition[:index])
            right = self._builds_where(condition[index + 1 :])
            if condition[index] == "AND":
                return left & right
            return left | right
        match condition:
            case ["NOT", *operand]:
                return ALL_BUILDS & ~self._builds_where(operand)
            case ["(", *operand, ")"]:
                return self._builds_where(operand)
            case ["WITH_ROCM"]:
                return DEVICE_BUILDS["gpu"] & arbitrary_builds("WITH_ROCM")
            case [option]:
                return self._builds_where_true(_VARIABLE.sub(r"\1", option))
            case [variable, "STREQUAL" | "MATCHES" | "IN_LIST" as operator, other]:
                items = self._variables.get(variable.strip("${}"))
                if operator == "STREQUAL" and other in self._variables and not isinstance(other, Quoted):
                    other = _reference_to(other)
                other = _VARIABLE.sub(self._substitute, other)
                if items is not None and "${" not in "".join((*items, other)):
                    return self._compare(";".join(items), operator, other)
        return arbitrary_builds(" ".join(condition))

    def _builds_where_true(self, name: str) -> Builds:
        """Return the builds in which a constant, an option, or a variable that the file has set is true."""
        assigned = self._assigned.get(name, NO_BUILDS)
        true = NO_BUILDS
        for value, value_builds in self._variables.get(name, {}).items():
            if "$" in value:
                true |= value_builds & builds_with_option(_VARIABLE.sub(r"\1", value))
            elif builds_with_option(value) and not value.endswith("NOTFOUND"):  # any other word is true
                true |= value_builds
        return (true & assigned) | (builds_with_option(name) & ~assigned)

    def _compare(self, value: str, operator: str, other: str) -> Builds:
        """Return the builds in which `value STREQUAL other`, or the same with `MATCHES` or `IN_LIST`, holds."""
        if operator == "IN_LIST":
            items = self._variables.get(other, {})
            maybe = items.get(_UNKNOWN, NO_BUILDS) & arbitrary_builds(f"{value} IN_LIST {other}")
            return items.get(value, NO_BUILDS) | maybe
        if operator == "STREQUAL" and value == other:
            return ALL_BUILDS
        if operator == "MATCHES" and _matches(other, value):
            return ALL_BUILDS
        return NO_BUILDS


def _last_connective(condition: list[str]) -> int | None:
    """Return the index of the last `AND` or `OR` outside parentheses, if there is one."""
    depth = 0
    for index in reversed(range(len(condition))):
        if condition[index] == ")":
            depth += 1
        elif condition[index] == "(":
            depth -= 1
        elif depth == 0 and condition[index] in ("AND", "OR"):
            return index
    return None


def _reference_to(variable: str) -> str:
    return "${" + variable + "}"


def _module_name(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".py")


def _matches(pattern: str, text: str) -> bool:
    """Tell whether a regular expression, as CMake source spells it, is found in a text. An invalid one never is."""
    try:
        return re.search(pattern.replace("\\\\", "\\"), text) is not None
    except re.error:
        return False
