"""Tells who may approve a change to a whitelist, from the config or from GitHub's CODEOWNERS file."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing
from no_grad_lint.project.config import TABLE, Config
from no_grad_lint.project.decoding import decode_utf8
from no_grad_lint.source.files import FileSystem, ancestors, relative
from no_grad_lint.source.text import Unreadable, split_lines

CODEOWNERS_PATHS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # in the order in which GitHub looks

_MAX_BYTES = 3 * 2**20  # GitHub does not load a larger file
_COMMENT = re.compile(r"(?:^|[ \t])#.*")
_WORD = re.compile(r"(?:\\ |[^ \t])+")
_LOGIN = re.compile(r"@[\w-]+(?:\[bot\])?", re.ASCII)
_GROUP = re.compile(r"@[\w-]+/[\w.-]+|[\w.+%-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)  # a team or an e-mail address
_UNSUPPORTED = re.compile(r"^!|^\\#|(?<!\\)[\[\]]|\*\*\*")  # the parts of .gitignore's syntax that CODEOWNERS lacks


@dataclass(frozen=True, slots=True)
class Approvers:
    """Those who may approve a change, and how many of them have to."""

    people: tuple[str | int, ...] = ()  # logins and numeric ids
    groups: tuple[str, ...] = ()  # teams and e-mail addresses, which only GitHub can resolve
    required: int = 1
    source: str | None = None  # the file that names them; None if there are none

    @property
    def names(self) -> list[str]:
        return [*map(str, self.people), *self.groups]

    def describe(self) -> str:
        """Return a phrase that names the approvers, such as "@a or @b (from CODEOWNERS)"."""
        if self.source is None:
            return (
                f"nobody yet, as no CODEOWNERS line covers the whitelist; add one, or set `approvers` in [tool.{TABLE}]"
            )
        names = [*map(_describe_person, self.people), *self.groups]
        source = relative(self.source)
        if self.required > 1:
            return f"{self.required} of {listing(names, most=20)} (from {source})"
        return f"{listing(names, 'or', most=20)} (from {source})"


def _describe_person(person: str | int) -> str:
    if isinstance(person, int):
        return f"user id {person}"
    return f"@{person}"


def find_approvers(
    config: Config, whitelist: str | None, top: str | None, files: FileSystem | None = None
) -> Approvers:
    """Return the config's approvers, or else the whitelist's code owners. `top` is the repository, if there is one."""
    required = config.required_approvals
    if config.approvers:
        teams = [name for name in config.approvers if isinstance(name, str) and "/" in name]
        people = tuple(name for name in config.approvers if name not in teams)
        groups = tuple(f"@{team}" for team in teams)
        return Approvers(people, groups, required, config.path)
    if whitelist:
        return code_owners(whitelist, top, files or FileSystem(), required)
    return Approvers(required=required)


def code_owners(owned: str, top: str | None, files: FileSystem, required: int = 1) -> Approvers:
    """Return the code owners of the file at `owned`. Outside a repository, the nearest CODEOWNERS above it decides."""
    folders = [top] if top else ancestors(os.path.dirname(owned))
    for folder in folders:
        codeowners = _find_codeowners(folder, files)
        if codeowners is None:
            continue
        owners = _owners_of(relative(owned, folder), _read_lines(codeowners, files))
        if not owners:
            break
        people = tuple(owner.removeprefix("@") for owner in owners if _LOGIN.fullmatch(owner))
        groups = tuple(owner for owner in owners if not _LOGIN.fullmatch(owner))
        return Approvers(people, groups, required, codeowners)
    return Approvers(required=required)


def former_path(owned: str, top: str, files: FileSystem) -> str | None:
    """Return the path from which a file seems to have moved without CODEOWNERS being updated.

    That is a path which CODEOWNERS spells out, which ends in the file's folder and name, and which does not exist.
    """
    codeowners = _find_codeowners(top, files)
    if codeowners is None:
        return None
    ending = "/" + "/".join(owned.split(os.sep)[-2:])
    for line in reversed(_read_lines(codeowners, files)):
        words = _split_words(line)
        if words and words[0].endswith(ending):
            path = os.path.join(top, *words[0].strip("/").split("/"))
            if not files.exists(path):
                return path
    return None


def _find_codeowners(top: str, files: FileSystem) -> str | None:
    """Return the CODEOWNERS file that GitHub would use if this folder were the top of a repository."""
    for location in CODEOWNERS_PATHS:
        path = os.path.join(top, *location.split("/"))
        if files.is_file(path):
            return path
    return None


def _read_lines(path: str, files: FileSystem) -> list[str]:
    try:
        data = files.read(path)
    except Unreadable as error:
        raise LintError(f"cannot read {relative(path)}: {error}") from None
    if len(data) > _MAX_BYTES:
        return []
    return split_lines(decode_utf8(path, data))


def _split_words(line: str) -> list[str]:
    """Split a line into its pattern and its owners, dropping any comment."""
    return _WORD.findall(_COMMENT.sub("", line))


def _owners_of(path: str, lines: list[str]) -> list[str]:
    """Return the owners on the last line that matches a path, even if that line has none."""
    from codeowners import CodeOwners

    for line in reversed(lines):
        words = _split_words(line)
        if not words:
            continue
        pattern, *owners = words
        if not _is_valid_rule(pattern, owners):
            continue
        matching_line_number = CodeOwners(pattern).matching_line(path)[1]
        if matching_line_number:
            return list(dict.fromkeys(owners))
    return []


def _is_valid_rule(pattern: str, owners: list[str]) -> bool:
    """Tell whether GitHub accepts a line. It skips one with any fault."""
    if _UNSUPPORTED.search(pattern):
        return False
    return all(_LOGIN.fullmatch(owner) or _GROUP.fullmatch(owner) for owner in owners)
