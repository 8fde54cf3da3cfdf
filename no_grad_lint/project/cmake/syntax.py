"""Parses the text of a `CMakeLists.txt` into a tree of commands. Malformed text is never an error."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(
        [^\s()\#"]+            # a command's name or an unquoted argument
      | [()\n]
      | "(?:[^"\\]|\\.)*"      # a quoted argument
      | \#\[(=*)\[.*?\]\2\]    # a bracket comment
      | \#[^\n]*               # a line comment
    )""",
    re.DOTALL | re.VERBOSE,
)
_BLOCK_STARTS = ("if", "foreach", "while", "function", "macro")
_BLOCK_ENDS = frozenset(f"end{name}" for name in _BLOCK_STARTS)


class Quoted(str):
    """An argument that stood in quotes, and so is one item even if it holds a list."""


class Command(NamedTuple):
    """One invocation of a command, such as `list(APPEND OPS test_a)`."""

    name: str  # in lowercase
    arguments: list[str]  # without their quotes; a nested parenthesis is an argument of its own
    line: int
    body: list[Command]  # for a command that starts a block, those up to its end


def parse_commands(text: str, line: int | None = None) -> list[Command]:
    """Return a file's top-level commands. An `elseif` or an `else` stays in the body of its `if`.

    Given a `line`, all the commands are put down to it.
    """
    top_level: list[Command] = []
    open_bodies = [top_level]
    for command in _scan_commands(text):
        if line is not None:
            command = command._replace(line=line)
        if command.name in _BLOCK_ENDS:
            if len(open_bodies) > 1:
                open_bodies.pop()
            continue
        open_bodies[-1].append(command)
        if command.name in _BLOCK_STARTS:
            open_bodies.append(command.body)
    return top_level


def _scan_commands(text: str) -> Iterator[Command]:
    """Yield every command in the order of the text, each with an empty body."""
    line = 1
    depth = 0  # of parentheses
    name = ""
    name_line = 1
    arguments: list[str] = []
    for token, _ in _TOKEN.findall(text):
        if token[0] in '\n#"':  # only these tokens can hold a newline
            line += token.count("\n")
            if token[0] == '"' and depth > 0:
                arguments.append(Quoted(token[1:-1]))
        elif depth == 0:
            if token == "(":
                depth = 1
            else:
                name = token.lower()
                name_line = line
        elif token == ")" and depth == 1:
            yield Command(name, arguments, name_line, [])
            arguments = []
            depth = 0
        else:
            arguments.append(token)
            if token == "(":
                depth += 1
            elif token == ")":
                depth -= 1
