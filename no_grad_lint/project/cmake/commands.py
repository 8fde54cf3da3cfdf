"""Tells what a CMake command does to the tests that it names."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from itertools import takewhile

from no_grad_lint.project.cmake.syntax import Command
from no_grad_lint.project.cmake.variables import ASSIGNMENTS

# CMake's own command for adding a test, and the functions that Paddle and the vendors have built on it.
_RUNS_A_TEST = re.compile(r"add_test|py_test|\w+_test_modules")
_LEAVES_TESTS_ALONE = re.compile(
    r"message|math|option|unset|install|configure_file|copy.*|execute_process|(get|target|cmake|find|add)_.*"
    r"|set|set_(tests|target|source_files|directory)_properties|set_property|string|file|if|elseif|else|foreach|return"
)
_SOURCE_KEYWORDS = ("MODULES", "SRCS")


class Effect(enum.Enum):
    """What a command does to a test."""

    NONE = enum.auto()
    RUNS = enum.auto()
    UNKNOWN = enum.auto()


class Commands:
    """The commands that one `CMakeLists.txt` knows: the usual ones, and the functions that it has defined so far."""

    def __init__(self) -> None:
        self._functions: dict[str, Effect] = {}
        self._words_written: dict[str, list[str]] = {}

    def define(self, name: str, definition: Command) -> None:
        """Work out what a function, a macro or a loop may do from the commands in its body, which is not run."""
        effects = set()
        words = []
        for command in _descendants(definition.body):
            effects.add(Effect.UNKNOWN if "DISABLED" in command.arguments else self.effect_of(command.name))
            has_own_scope = definition.name == "function" and "PARENT_SCOPE" not in command.arguments
            if command.name in ASSIGNMENTS and not has_own_scope:
                words += command.arguments
        self._words_written[name.lower()] = words
        if Effect.RUNS in effects:
            effect = Effect.RUNS
        elif Effect.UNKNOWN in effects:
            effect = Effect.UNKNOWN
        else:
            effect = Effect.NONE
        self._functions[name.lower()] = effect

    def words_written_by(self, name: str) -> list[str]:
        """Return words among which are the caller's variables that a command assigns to."""
        return self._words_written.get(name, [])

    def effect_of(self, name: str) -> Effect:
        if _RUNS_A_TEST.fullmatch(name):
            return Effect.RUNS
        if name in self._functions:
            return self._functions[name]
        if _LEAVES_TESTS_ALONE.fullmatch(name) and not name.endswith(("_test", "_tests")):
            return Effect.NONE
        return Effect.UNKNOWN


def _descendants(commands: list[Command]) -> Iterator[Command]:
    for command in commands:
        yield command
        yield from _descendants(command.body)


def name_and_sources(command: Command) -> tuple[list[str], list[str]]:
    """Split the arguments of a command that adds a test into the test's name, and those that may say what it runs.

    The name is among the latter only if no keyword introduces the sources, since some functions go by the name alone.
    """
    arguments = command.arguments[1:] if command.arguments[:1] == ["NAME"] else command.arguments
    name = arguments[:1]
    if command.name == "add_test":  # whose command may be one string for a shell
        words = [word for argument in arguments[1:] for word in argument.split()]
        return name, list(takewhile(lambda word: word != "WORKING_DIRECTORY", words))
    if any(keyword in arguments for keyword in _SOURCE_KEYWORDS):
        return name, arguments[1:]
    return name, arguments
