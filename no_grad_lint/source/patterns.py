"""Matches patterns in `.gitignore` syntax as git does.

git itself may be missing, and cannot match `--exclude`. The package `pathspec` rejects some lines that git accepts,
and ignores some files that git keeps, which would then pass unchecked.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_CHARACTER_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
# A token of a glob is `**/`, a run of stars, a set in brackets, or one character, which may be escaped.
_TOKEN = r"(?s)(?<![^/])\*\*+/|\*+|\[[!^]?\]?(?:\[:\w*:\]|\\.|[^\]\\])*\]|\\?."
_SET_MEMBER = r"\[:(\w*):\]|\\?(.)(?:-\\?(.))?"  # a named class, or a character, or a range
_NEVER = "(?!)"


class Match(NamedTuple):
    """A line that matches a path. Later lines compare as greater, and they win."""

    line: int
    ignores: bool  # false for a line that starts with `!`


class _Pattern(NamedTuple):
    """One line of a `.gitignore`, parsed."""

    match: Match
    glob: str
    is_anchored: bool  # it matches from the `.gitignore`'s own folder, and not at any depth
    is_for_folders: bool
    needle: str  # text that every matching path holds, so that few patterns have to be compiled


class Patterns:
    """The lines of one `.gitignore` in a folder. Paths are absolute, and those of folders end in a separator."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self._prefix_length = len(folder.rstrip(os.sep)) + 1
        parsed = (_parse_line(number, _bytewise(line)) for number, line in enumerate(lines))
        self._patterns = [pattern for pattern in parsed if pattern]
        self._folder_matches: dict[str, list[Match]] = {}

    def matches(self, paths: Sequence[str]) -> dict[str, Match]:
        """Map each path that some line matches to the last such line. The folders above a path are not considered."""
        names = [_bytewise(path[self._prefix_length :]).replace(os.sep, "/") for path in paths]
        all_names = "\n".join(names)
        matches = {}
        for pattern in self._patterns:
            if pattern.needle not in all_names:
                continue
            regex = re.compile(_translate(pattern), re.DOTALL)
            for path, name in zip(paths, names, strict=True):
                if regex.match(name):
                    matches[path] = pattern.match
        return matches

    def covers(self, path: str) -> bool:
        """Tell whether a path is ignored, by a line that matches it or a folder above it.

        Unlike in git, a later `!` line can bring back a path whose folder is ignored.
        """
        folder = os.path.dirname(path.rstrip(os.sep))
        matches = [*self._lines_ignoring(folder), *self.matches([path]).values()]
        return bool(matches) and max(matches).ignores

    def _lines_ignoring(self, folder: str) -> list[Match]:
        """Return the lines that ignore a folder or one above it."""
        if len(folder) <= self._prefix_length:
            return []
        if folder not in self._folder_matches:
            matches = [match for match in self.matches([folder + os.sep]).values() if match.ignores]
            self._folder_matches[folder] = self._lines_ignoring(os.path.dirname(folder)) + matches
        return self._folder_matches[folder]


def _bytewise(text: str) -> str:
    """Return text with one character for each of its bytes, because git's `?` matches a byte."""
    if text.isascii():
        return text
    return os.fsencode(text).decode("latin-1")


def _parse_line(number: int, line: str) -> _Pattern | None:
    """Return the pattern on a line, or None if the line is blank or a comment."""
    glob = line.rstrip(" ")
    final_backslashes = len(glob) - len(glob.rstrip("\\"))
    if final_backslashes % 2 and glob != line:  # the first of the trailing spaces is escaped
        glob += " "
    if not glob or glob.startswith("#"):
        return None
    match = Match(number, ignores=not glob.startswith("!"))
    is_for_folders = glob.endswith("/")
    glob = glob.removeprefix("!").removesuffix("/")
    literals = re.split(r"[*?\\]", glob.partition("[")[0])
    needle = max((literal.strip("/") for literal in literals), key=len)
    return _Pattern(match, glob.removeprefix("/"), "/" in glob, is_for_folders, needle)


def _translate(pattern: _Pattern) -> str:
    """Return the regular expression for a pattern."""
    start = "" if pattern.is_anchored else "(?:.*/)?"
    middle = re.sub(_TOKEN, _translate_token, pattern.glob)
    end = "/" if pattern.is_for_folders else "/?"
    return rf"{start}{middle}(?<=[^/]){end}\Z"


def _translate_token(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("*"):
        return _translate_stars(match)
    if token.startswith("["):
        return _translate_set(token[1:-1])
    if token == "?":
        return "[^/]"
    if token == "\\":  # it ends the line, and so escapes nothing
        return _NEVER
    return re.escape(token[-1])


def _translate_stars(match: re.Match[str]) -> str:
    """Translate a run of stars. It crosses folders only if it has several stars and makes up a whole segment."""
    stars, glob = match[0], match.string
    if stars.endswith("/"):
        return "(?:.*/)?"
    starts_segment = match.start() == 0 or glob[match.start() - 1] == "/"
    if len(stars) > 1 and starts_segment and match.end() == len(glob):
        return ".*"
    return "[^/]*"


def _translate_set(members: str) -> str:
    """Translate what stands in brackets. For git, a set that is unclosed or names no real class matches nothing."""
    negation = ""
    if members.startswith(("!", "^")):
        negation = "^"
        members = members[1:]
    characters = ""
    for member in re.finditer(_SET_MEMBER, members, re.DOTALL):
        class_name, first, last = member.groups()
        if class_name is None:
            characters += re.escape(first)
            if last and last > first:
                characters += f"-{re.escape(last)}"
        elif class_name in _CHARACTER_CLASSES:
            characters += _CHARACTER_CLASSES[class_name]
        else:
            return _NEVER
    if not characters:
        return _NEVER
    return f"(?!/)[{negation}{characters}]"
