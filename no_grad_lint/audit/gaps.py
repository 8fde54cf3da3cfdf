"""Finds tests that may use a whitelist and that an audit did not see. While there are any, `unused` proves nothing."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.errors import LintError
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.whitelists import governed_folder
from no_grad_lint.source.files import relative
from no_grad_lint.source.imports import TEST_FOLDERS
from no_grad_lint.source.walk import Walker
from no_grad_lint.survey.discovery import Discovered
from no_grad_lint.survey.gather import Surveyor


@dataclass(frozen=True)
class Gap:
    """A folder that may hold tests which the audit did not see, and the reason why it did not."""

    folder: str
    cause: Literal["paths", "sparse", "submodule", "link"]

    def remedy(self, files_excluded: int) -> str:
        """Return a sentence on how to bring those tests into the audit."""
        folder = relative(self.folder)
        if self.cause == "sparse":
            return "This checkout is sparse: run `git sparse-checkout disable`."
        if self.cause == "submodule":
            return f"Tests may lie in the submodule {code_span(folder)}: run `git submodule update --init`."
        if self.cause == "link":
            return f"Tests may lie in the linked folder {code_span(folder)}: check it out, and add it to the paths."
        if files_excluded:
            return f"To cover them all, audit {code_span(folder)} with `--exclude ''`, which leaves nothing out."
        return f"To cover them all, audit {code_span(folder)}."


def find_gap(surveyor: Surveyor, discovered: Discovered, policy: Policy) -> Gap | None:
    """Return the first gap in the audit of a policy's whitelist, or None if the audit saw all the tests that use it."""
    governed = policy.governed_folder
    search = _UnseenTestSearch(surveyor, discovered, policy)

    folders = [governed]
    if not policy.whitelist.is_bundled:
        # A test anywhere in the project may import a harness that imports this whitelist, or a link to it.
        folders.append(policy.project.root)
        if governed_by_target := governed_folder(search.real_whitelist_path):
            folders.append(governed_by_target)
    for folder in dict.fromkeys(folders):
        if search.has_unseen_test(folder):
            return Gap(folder, "paths")

    if search.has_test_outside_sparse_checkout():
        return Gap(governed, "sparse")

    for submodule in policy.absent_submodules:
        if not TEST_FOLDERS.isdisjoint(relative(submodule, policy.project.repository).split("/")):
            return Gap(submodule, "submodule")

    for link in search.linked_folders():
        if not os.path.exists(link) or search.has_unseen_test(link):
            return Gap(link, "link")
    return None


def ignored_tests(surveyor: Surveyor, discovered: Discovered, policy: Policy) -> list[str]:
    """Return the tests that may be judged by a policy's whitelist, and that were left out as git ignores them."""
    search = _UnseenTestSearch(surveyor, discovered, policy)
    ignored = Walker(surveyor.files, policy.project.root).ignored_python_files(policy.project.root)
    return list(filter(search.is_unseen_test, ignored))


class _UnseenTestSearch:
    """Looks for gradient tests that one whitelist may judge and that are not among the audited files."""

    def __init__(self, surveyor: Surveyor, discovered: Discovered, policy: Policy) -> None:
        self._surveyor = surveyor
        self._walker = Walker(surveyor.files, policy.project.root)
        self._real_path = cache(os.path.realpath)
        self._seen = {self._test_key(path, file_policy) for path, file_policy in discovered.files.items()}
        self._links: list[str] = []
        self.real_whitelist_path = self._real_path(policy.whitelist.path)

    def has_unseen_test(self, top: str) -> bool:
        """Tell whether a folder tree holds an unseen test. Links are not followed, but kept for `linked_folders`."""
        for folder, paths in self._walker.folders(top):
            self._links += self._walker.links_in(folder)
            if any(map(self.is_unseen_test, paths)):
                return True
        return False

    def linked_folders(self) -> Iterator[str]:
        """Yield one link to each linked folder that the search has met, or meets while this is being iterated."""
        targets = set()
        for link in self._links:
            target = self._real_path(link)
            if target not in targets:
                targets.add(target)
                yield link

    def has_test_outside_sparse_checkout(self) -> bool:
        paths = [path for path in self._surveyor.files.left_out if path.endswith(".py")]
        # Each of these files is read through git, so the likeliest are tried first.
        paths.sort(key=lambda path: "_op" not in os.path.basename(path))
        return any(map(self.is_unseen_test, paths))

    def _test_key(self, path: str, policy: Policy) -> tuple[str, str, str]:
        """Return a key for a test. A file reached through a link is the same test if the same whitelist judges it."""
        folder, name = os.path.split(path)
        return self._real_path(folder), name, self._real_path(policy.whitelist.path)

    def is_unseen_test(self, path: str) -> bool:
        surveyor = self._surveyor
        try:
            folder_policy = surveyor.policies.at(os.path.dirname(path))
            if self._test_key(path, folder_policy) in self._seen:
                return False
            if not surveyor.files.is_file(path) or not surveyor.triage(folder_policy).may_check_gradients(path):
                return False
            policy = surveyor.policy_of(path, folder_policy)
        except LintError:  # Our config and whitelist were read without error, so this file has others.
            return False
        if self._test_key(path, policy) in self._seen:
            return False
        if self._real_path(path) == self.real_whitelist_path:
            return False
        possible_whitelists = map(self._real_path, (policy.whitelist.path, *policy.choice.rivals))
        return self.real_whitelist_path in possible_whitelists or not policy.choice.is_tied
