"""Finds tests that may use a whitelist and that an audit did not see. While there are any, `unused` proves nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from no_grad_lint.model.errors import LintError
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.whitelists import governed_folder
from no_grad_lint.source.files import relative
from no_grad_lint.source.imports import TEST_FOLDERS
from no_grad_lint.source.index import absent_submodules
from no_grad_lint.source.walk import Walker
from no_grad_lint.survey.discovery import Discovered
from no_grad_lint.survey.gather import Surveyor


@dataclass(frozen=True)
class Gap:
    folder: str  # the one that holds the tests
    cause: Literal["paths", "sparse", "submodule", "link"] = "paths"

    def remedy(self, files_excluded: int) -> str:
        folder = relative(self.folder)
        if self.cause == "sparse":
            return "This checkout is sparse: run `git sparse-checkout disable`."
        if self.cause == "submodule":
            return f"Tests may lie in the submodule `{folder}`: run `git submodule update --init`."
        if self.cause == "link":
            return f"Tests may lie in the linked folder `{folder}`: check it out, and add it to the paths."
        lifted = " with `--exclude ''`, which leaves nothing out" if files_excluded else ""
        return f"To cover them all, audit `{folder}`{lifted}."


def find_gap(surveyor: Surveyor, found: Discovered, policy: Policy) -> Gap | None:
    """A test anywhere in the project may import a harness that imports this whitelist, or a link to it."""
    own, top = policy.governed_folder, policy.project.repository
    search = _Search(surveyor, found, policy)
    folders = [own]
    if not policy.whitelist.is_bundled:
        folders += filter(None, [policy.project.root, governed_folder(search.whitelist)])
    for folder in dict.fromkeys(folders):
        if search.has_unseen_test(folder):
            return Gap(folder)
    if search.has_left_out_test():
        return Gap(own, "sparse")
    for submodule in absent_submodules(top, surveyor.files) if top else ():
        if not TEST_FOLDERS.isdisjoint(relative(submodule, top).split("/")):
            return Gap(submodule, "submodule")
    for link in search.links():
        if not os.path.exists(link) or search.has_unseen_test(link):
            return Gap(link, "link")
    return None


class _Search:
    def __init__(self, surveyor: Surveyor, found: Discovered, policy: Policy) -> None:
        self._surveyor = surveyor
        self._walker = Walker(surveyor.files, policy.project.root)
        self._real_path = cache(os.path.realpath)
        self._seen = {self._identity(path, each) for path, each in found.files.items()}
        self._links: list[str] = []
        self.whitelist = self._real_path(policy.whitelist.path)

    def links(self) -> Iterator[str]:
        """Yield the linked folders that the search has met, and meets meanwhile; one for each target."""
        targets = set()
        for link in self._links:
            if (target := self._real_path(link)) not in targets:
                targets.add(target)
                yield link

    def has_unseen_test(self, top: str) -> bool:
        for folder, paths in self._walker.folders(top):
            self._links += self._walker.links_in(folder)
            if any(map(self._is_unseen_test, paths)):
                return True
        return False

    def has_left_out_test(self) -> bool:
        """Whether a sparse checkout leaves one out. Each file is read through git, so the likeliest are tried first."""
        paths = [path for path in self._surveyor.files.left_out if path.endswith(".py")]
        return any(map(self._is_unseen_test, sorted(paths, key=lambda path: "_op" not in os.path.basename(path))))

    def _identity(self, path: str, policy: Policy) -> tuple[str, str, str]:
        """A file that is reached through a link is the same test if the same whitelist judges it."""
        folder, name = os.path.split(path)
        return self._real_path(folder), name, self._real_path(policy.whitelist.path)

    def _is_unseen_test(self, path: str) -> bool:
        try:
            policy = self._surveyor.policies.at(os.path.dirname(path))
            if self._identity(path, policy) in self._seen:
                return False
            if not (self._surveyor.files.is_file(path) and self._surveyor.triage(policy).may_check_gradients(path)):
                return False
            policy = self._surveyor.policy_of(path, policy)
        except LintError:  # so its whitelist is another
            return False
        if self._identity(path, policy) in self._seen or self._real_path(path) == self.whitelist:
            return False
        candidates = map(self._real_path, (policy.whitelist.path, *policy.choice.rivals))
        return self.whitelist in candidates or not policy.choice.is_tied
