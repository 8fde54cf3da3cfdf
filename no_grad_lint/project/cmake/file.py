"""Runs the commands of one `CMakeLists.txt`."""

from __future__ import annotations

from collections import defaultdict

from no_grad_lint.project.cmake.builds import ALL_BUILDS, Builds
from no_grad_lint.project.cmake.commands import Commands, Effect, name_and_sources
from no_grad_lint.project.cmake.conditions import Conditions
from no_grad_lint.project.cmake.folder import Folder
from no_grad_lint.project.cmake.syntax import Command, parse_commands
from no_grad_lint.project.cmake.tests import Registration, Tests
from no_grad_lint.project.cmake.variables import ASSIGNMENTS, CMakeList, TooComplex, Variables

_MAX_STEPS = 200_000
_MAY_RUN_ANY_TEST = (".sh", "pytest", "unittest")  # as a word of a command that names no file or folder


class CMakeFile:
    """What a `CMakeLists.txt` does, given its text and its folder."""

    def __init__(self, text: str, folder: Folder) -> None:
        self._folder = folder
        self._variables = Variables(folder)
        self._conditions = Conditions(self._variables, folder)
        self._commands = Commands()
        self._modules_by_test: defaultdict[str, set[str]] = defaultdict(set)  # by the name under which they are added
        self._jumped: defaultdict[str, Builds] = defaultdict(int)  # the builds that took `return`, `break`, `continue`
        self._steps = 0
        self._runs_a_script = False

        self.tests = Tests(folder, self._variables)
        self.subdirectories: dict[str, Registration] = {}
        self.has_tests = False  # it is known to run the tests, so that those which it does not name are left out
        self.leaves_its_lists = False  # it only lists its tests, and another file is taken to run them
        self.is_project = False  # it calls `project`, so a build may start from it
        self.is_partial = False  # it may take in more, by means that are not followed
        self._evaluate(text)

    def _evaluate(self, text: str) -> None:
        """Run the file and fill in the public attributes. One that is too complex counts as partial, with no tests."""
        self._variables.bind("CMAKE_CURRENT_SOURCE_DIR", ".")
        self._variables.bind("CMAKE_CURRENT_LIST_DIR", ".")
        try:
            self._run_block(parse_commands(text), ALL_BUILDS)
        except (TooComplex, RecursionError):
            self.is_partial = True
            self.tests = Tests(self._folder, self._variables)
            return
        self.is_partial |= self._variables.misses_files or (self._runs_a_script and not self.has_tests)
        self.tests.take_removals()
        if not self.has_tests:
            self.has_tests = self.leaves_its_lists = self.tests.take_lists()

    def _run_block(self, commands: list[Command], builds: Builds) -> None:
        """Run commands in order, each in those of the builds that have not jumped past it."""
        for command in commands:
            self._steps += 1
            if self._steps > _MAX_STEPS:
                raise TooComplex
            for jumped in self._jumped.values():
                builds &= ~jumped
            if builds:
                self._run_command(command, builds)

    def _run_command(self, command: Command, builds: Builds) -> None:
        variables = self._variables
        match command.name, command.arguments:
            case "if", _:
                self._run_if(command, builds)
            case "foreach", [variable, "IN", "LISTS", *list_names]:
                references = ["${" + name + "}" for name in list_names]
                self._run_foreach(variable, variables.expand(references), command.body, builds)
            case "foreach", [variable, *arguments]:
                self._run_foreach(variable, variables.expand_each(arguments), command.body, builds)
            case "return" | "break" | "continue", _:
                self._jumped[command.name] |= builds
            case "include", [argument, *_]:
                self._include(variables.text_of(argument), command.line, builds)
            case "function" | "macro" | "while", [name, *_]:  # the body is not run, and a glob could find any test
                self.is_partial |= any("GLOB" in inner.arguments for inner in command.body)
                self._commands.define(name if command.name != "while" else "while", command)
                if command.name == "while":
                    variables.touch(self._commands.words_written_by("while"), builds, command.line)
            case "project", _:
                self.is_project = True
                variables.bind("PROJECT_SOURCE_DIR", ".")
                variables.bind("CMAKE_SOURCE_DIR", ".")
            case "add_subdirectory", [argument, *_]:
                for path, path_builds in variables.expand([argument]).items():
                    earlier = self.subdirectories.get(path, Registration()).builds
                    self.subdirectories[path] = Registration(earlier | (builds & path_builds), command.line)
                    self.is_partial |= "$" in path
            case "set_tests_properties", arguments if "DISABLED" in arguments[:-1] and "PROPERTIES" in arguments:
                self._disable_tests(arguments[: arguments.index("PROPERTIES")], command, builds)
            case "set_property", ["TEST", *tests, "PROPERTY", "DISABLED", _]:
                self._disable_tests(tests, command, builds)
            case name, _ if name in ASSIGNMENTS:
                variables.assign(command, builds)
            case _:
                self._run_call(command, builds)

    def _include(self, path: str, line: int, builds: Builds) -> None:
        """Run another file of the project as if its commands all stood on the line that includes it."""
        if not self._folder.has_file(path):
            self.is_partial = True
            return
        list_folder = self._variables.values["CMAKE_CURRENT_LIST_DIR"]
        returned = self._jumped["return"]
        self._variables.bind("CMAKE_CURRENT_LIST_DIR", path.rpartition("/")[0] or ".")
        self._run_block(parse_commands(self._folder.read(path), line), builds)
        self._variables.values["CMAKE_CURRENT_LIST_DIR"] = list_folder
        self._jumped["return"] = returned

    def _run_call(self, command: Command, builds: Builds) -> None:
        """Run a command that is known only by its effect on the tests that it names."""
        effect = self._commands.effect_of(command.name)
        name, sources = name_and_sources(command)
        items = self._variables.expand(sources) if effect is not Effect.NONE else {}
        written = [*command.arguments, *self._commands.words_written_by(command.name)]
        if not command.name.startswith(("message", "cmake_print")):
            self._variables.touch(written, builds, command.line)
        if effect is Effect.NONE:
            return
        for script in [item for item in items if item.endswith(".sh") and self._folder.has_file(item)]:
            items |= dict.fromkeys(self._folder.python_files_named_in(script), items[script])
        modules = set(filter(None, map(self.tests.module_named_by, items)))
        for test in self._variables.expand(name):
            self._modules_by_test[test] |= modules
        if effect is Effect.UNKNOWN:
            items = {item: items[item] for item in items if self.tests.module_named_by(item)}
            for module in modules:
                self.tests.unfollowed_calls[module][command.name] = command.line
        added = [self.tests.add(item, builds & items[item], command.line) for item in items]
        if command.name == "add_test" and not modules:
            added += [self.tests.add_folder(item, builds & items[item], command.line) for item in items]
            self._runs_a_script |= not any(added) and any(item.endswith(_MAY_RUN_ANY_TEST) for item in items)
        self.has_tests |= effect is Effect.RUNS and any(added)

    def _run_if(self, command: Command, builds: Builds) -> None:
        """Run each arm of an `if` in the builds that take it."""
        remaining = builds
        taken = remaining & self._conditions.builds_where(command.arguments)
        for inner in command.body:
            if inner.name == "elseif":
                remaining &= ~taken
                taken = remaining & self._conditions.builds_where(inner.arguments)
            elif inner.name == "else":
                remaining &= ~taken
                taken = remaining
            else:
                self._run_block([inner], taken)

    def _run_foreach(self, variable: str, items: CMakeList, body: list[Command], builds: Builds) -> None:
        if not items and any(self._commands.effect_of(command.name) is Effect.RUNS for command in body):
            self.has_tests = True  # This is the loop that runs them, and none is left for it.
        for item, item_builds in items.items():
            self._variables.bind(variable, item)
            self._run_block(body, builds & item_builds)
            self._jumped.pop("continue", None)
        self._jumped.pop("break", None)
        self._variables.values.pop(variable, None)

    def _disable_tests(self, tests: list[str], command: Command, builds: Builds) -> None:
        """Run a command that sets the property `DISABLED` of some tests."""
        value = command.arguments[command.arguments.index("DISABLED") + 1]
        disabled = builds & self._conditions.builds_where([value])
        for test in self._variables.expand(tests):
            for module in self._modules_by_test.get(test) or [test]:
                self.tests.disable(module, disabled, command.line)
