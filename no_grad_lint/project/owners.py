"""Who may approve a change to a whitelist."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import listing
from no_grad_lint.project.config import TABLE, Config
from no_grad_lint.source.files import FileSystem, ancestors, relative
from no_grad_lint.source.text import Unreadable, split_lines

LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")

_MOST_BYTES = 3 * 2**20  # GitHub does not load a larger file
_WORD = re.compile(r"(?:\\ |[^ \t])+")
_LOGIN = re.compile(r"@[\w-]+(?:\[bot\])?", re.ASCII)
_GROUP = re.compile(r"@[\w-]+/[\w.-]+|[\w.+%-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
_UNSUPPORTED = re.compile(r"^!|^\\#|(?<!\\)[\[\]]|\*\*\*")  # of .gitignore's syntax


@dataclass(frozen=True, slots=True)
class Approvers:
    people: tuple[str | int, ...] = ()  # logins and numeric ids
    groups: tuple[str, ...] = ()  # teams and e-mail addresses, which only GitHub can resolve
    required: int = 1
    source: str | None = None  # the file that names them

    @property
    def names(self) -> list[str]:
        return [*map(str, self.people), *self.groups]

    def describe(self) -> str:
        if self.source is None:
            return (
                f"nobody yet, as no CODEOWNERS line covers the whitelist; add one, or set `approvers` in [tool.{TABLE}]"
            )
        names = [*(f"user id {each}" if isinstance(each, int) else f"@{each}" for each in self.people), *self.groups]
        who = f"{self.required} of {listing(names, most=20)}" if self.required > 1 else listing(names, "or", most=20)
        return f"{who} (from {relative(self.source)})"


def find_approvers(
    config: Config, whitelist: str | None, top: str | None, files: FileSystem | None = None
) -> Approvers:
    """The config's approvers, else the whitelist's code owners. `top` is the repository, if there is one."""
    required = config.required_approvals
    if config.approvers:
        teams = [name for name in config.approvers if isinstance(name, str) and "/" in name]
        people = tuple(name for name in config.approvers if name not in teams)
        return Approvers(people, tuple(f"@{name}" for name in teams), required, config.path)
    return code_owners(whitelist, top, files or FileSystem(), required) if whitelist else Approvers(required=required)


def code_owners(owned: str, top: str | None, files: FileSystem, required: int = 1) -> Approvers:
    for folder in [top] if top else ancestors(os.path.dirname(owned)):
        for location in LOCATIONS:
            if files.is_file(path := os.path.join(folder, *location.split("/"))):
                owners = _owners(_lines(path, files), relative(owned, folder))
                people = tuple(name[1:] for name in owners if _LOGIN.fullmatch(name))
                groups = tuple(name for name in owners if not _LOGIN.fullmatch(name))
                return Approvers(people, groups, required, path if owners else None)
    return Approvers(required=required)


def former_path(owned: str, top: str, files: FileSystem) -> str | None:
    """A path that is gone, but that CODEOWNERS still spells out and that ends in this file's folder and name."""
    ending = "/" + "/".join(owned.split(os.sep)[-2:])
    location = next(filter(files.is_file, (os.path.join(top, *each.split("/")) for each in LOCATIONS)), None)
    patterns = (word for line in (_lines(location, files) if location else ()) for word in _words(line)[:1])
    paths = [os.path.join(top, *each.strip("/").split("/")) for each in patterns if each.endswith(ending)]
    return next((path for path in reversed(paths) if not files.exists(path)), None)


def _words(line: str) -> list[str]:
    return _WORD.findall(re.sub(r"(?:^|[ \t])#.*", "", line))


def _lines(path: str, files: FileSystem) -> list[str]:
    try:
        data = files.read(path)
    except Unreadable as error:
        raise LintError(f"cannot read {relative(path)}: {error}") from None
    return [] if len(data) > _MOST_BYTES else split_lines(data.decode("utf-8-sig", "replace"))


def _owners(lines: list[str], owned: str) -> list[str]:
    """The last line that matches wins, even with no owners. GitHub skips a line with any fault."""
    from codeowners import CodeOwners

    for line in reversed(lines):
        pattern, *owners = _words(line) or [""]
        is_sound = all(_LOGIN.fullmatch(each) or _GROUP.fullmatch(each) for each in owners)
        if is_sound and not _UNSUPPORTED.search(pattern) and CodeOwners(pattern).matching_line(owned)[1]:
            return list(dict.fromkeys(owners))
    return []
