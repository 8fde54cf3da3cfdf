"""Who may approve a change to the whitelist."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.wording import count, listing
from no_grad_lint.project.config import TABLE, Config
from no_grad_lint.source.files import ancestors, relative
from no_grad_lint.source.text import Unreadable, read_bytes

LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")


@dataclass(frozen=True, slots=True)
class Approvers:
    people: tuple[str, ...] = ()  # logins and numeric ids
    groups: tuple[str, ...] = ()  # teams and e-mail addresses, which only GitHub can resolve
    required: int = 1
    source: str | None = None  # the file, and line, that names them

    @property
    def mentions(self) -> list[str]:
        return [*(f"user id {name}" if name.isdigit() else f"@{name}" for name in self.people), *self.groups]

    def describe(self) -> str:
        if not self.mentions:
            return (
                f"nobody yet: set `approvers` in [tool.{TABLE}], or give the whitelist a line in CODEOWNERS"
            )
        if self.required > 1:
            return f"{count(self.required, 'person', 'people')} of {listing(self.mentions, most=20)} (from {self.source})"
        return f"{listing(self.mentions, 'or', most=20)} (from {self.source})"


def find_approvers(
    config: Config, whitelist: str | None, top: str | None, shown_from: str | None = None
) -> Approvers:
    """The config's approvers, else the whitelist's code owners. `top` is the repository, if there is one."""
    if config.approvers and config.path:
        people = tuple(name for name in config.approvers if "/" not in name)
        teams = tuple(f"@{name}" for name in config.approvers if "/" in name)
        return Approvers(people, teams, config.required_approvals, relative(config.path, shown_from))
    for folder in [] if whitelist is None else [top] if top else ancestors(os.path.dirname(whitelist)):
        for location in LOCATIONS:
            if os.path.isfile(path := os.path.join(folder, location)):
                owners, line = _owners(path, relative(whitelist or "", folder))
                people = tuple(name.removeprefix("@") for kind, name in owners if kind == "USERNAME")
                groups = tuple(name for kind, name in owners if kind != "USERNAME")
                source = f"{relative(path, shown_from)}:{line}" if owners else None
                return Approvers(people, groups, config.required_approvals, source)
    return Approvers(required=config.required_approvals)


def _owners(path: str, owned: str) -> tuple[list[tuple[str, str]], int]:
    from codeowners import CodeOwners

    try:
        lines = read_bytes(path).decode("utf-8-sig", "replace").splitlines()
    except Unreadable as error:
        raise LintError(f"cannot read {relative(path)}: {error}") from None
    for number, line in reversed(list(enumerate(lines, 1))):  # the last match wins
        try:
            # The package would take an @name in a trailing comment for an owner.
            owners, matched, *_ = CodeOwners(re.sub(r"\s#.*", "", line)).matching_line(owned)
        except (ValueError, re.error):  # GitHub skips a line that it cannot read, too
            continue
        if matched:
            return list(owners), number
    return [], 0
