"""Finds the config and the code owners that govern a review, which are those at the tip of the base branch.

The tip is used, and not the merge base, so that a change cannot pick its approvers by branching off an old commit.
"""

from __future__ import annotations

import os
import posixpath
from dataclasses import replace

from no_grad_lint.model.errors import LintError
from no_grad_lint.project.config import Config
from no_grad_lint.project.owners import Approvers, code_owners, find_approvers, former_path
from no_grad_lint.project.policy import Options, find_config
from no_grad_lint.project.trees import GitTree
from no_grad_lint.project.whitelists import WHITELIST_FILE
from no_grad_lint.review.sides import errors_naming_commit
from no_grad_lint.source.files import is_within, relative


class Governance:
    """The configs and the code owners at the tip of the base branch.

    A folder is given from the top of the repository. A whitelist is given by its path, and None is the bundled one.
    """

    def __init__(self, files: GitTree, options: Options) -> None:
        self._files = files
        self._options = options
        self._top = files.repository.top
        self._configs: dict[str, Config] = {}
        if options.config and is_within(options.config, self._top) and not files.is_file(options.config):
            raise LintError(
                f"the config comes from the base, which has no {relative(options.config)}; "
                "give a copy outside the repository"
            )

    def config(self, folder: str) -> Config:
        if folder not in self._configs:
            with errors_naming_commit(self._files):
                path = self._files.path(folder)
                self._configs[folder] = find_config(path, self._top, self._options.config, self._files)
        return self._configs[folder]

    def path_at_tip(self, whitelist: str) -> str:
        """Return the path of a whitelist at the tip, since the base may have moved it after the change began."""
        if self._files.exists(whitelist):
            return whitelist
        candidates = [name for name in self._files.entries if posixpath.basename(name) == WHITELIST_FILE]
        if len(candidates) == 1:
            return self._files.path(candidates[0])
        return whitelist

    def whitelist_config(self, folder: str, whitelist: str | None) -> Config:
        """Return the config that governs the whitelist of a folder's tests.

        That is the config beside the whitelist, since one beside a test cannot be trusted. The folder's own config
        governs only the bundled whitelist, or one that it names.
        """
        if whitelist is None or self.config(folder).whitelist:
            return self.config(folder)
        if self._options.whitelist or not is_within(whitelist, self._top):
            return self.config("")
        whitelist_folder = os.path.dirname(self.path_at_tip(whitelist))
        return self.config(self._files.name(whitelist_folder))

    def approvers(self, folder: str, whitelist: str | None) -> Approvers:
        """Return the people who can approve a change to the whitelist of a folder's tests."""
        config = self.whitelist_config(folder, whitelist)
        path = whitelist
        if whitelist and not self.config(folder).whitelist:
            path = self.path_at_tip(whitelist)
        approvers = find_approvers(config, path, self._top, self._files)
        if approvers.source or not path:
            return approvers
        return replace(self.owners(path), required=approvers.required)

    def owners(self, path: str) -> Approvers:
        """Return a file's code owners. A link that has none gets those of its target."""
        owners = code_owners(path, self._top, self._files)
        if owners.source:
            return owners
        return code_owners(self._files.real_path(path), self._top, self._files)

    def stale_path(self, path: str) -> str | None:
        """Return the former path under which CODEOWNERS still lists a file that has moved and so has no owners."""
        if self.owners(path).source:
            return None
        return former_path(path, self._top, self._files)
