"""The config and the code owners that decide a review: those at the tip of the base.

The tip, not the merge base, so that a change cannot pick its approvers by branching off an old commit.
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
from no_grad_lint.project.whitelists import FILE_NAME
from no_grad_lint.review.sides import naming_commit
from no_grad_lint.source.files import is_within, relative


class BaseRules:
    def __init__(self, files: GitTree, options: Options) -> None:
        self._files, self._options, self._top = files, options, files.repository.top
        self._configs: dict[str, Config] = {}
        if options.config and is_within(options.config, self._top) and not files.is_file(options.config):
            raise LintError(
                f"the config comes from the base, which has no {relative(options.config)}; "
                "give a copy outside the repository"
            )

    def config(self, folder: str) -> Config:
        """The folder is given from the repository's top."""
        if folder not in self._configs:
            with naming_commit(self._files):
                path = self._files.path(folder)
                self._configs[folder] = find_config(path, self._top, self._options.config, self._files)
        return self._configs[folder]

    def successor(self, whitelist: str) -> str:
        """Where a whitelist is now: the base may have moved it since the change began."""
        if self._files.exists(whitelist):
            return whitelist
        found = [name for name in self._files.entries if posixpath.basename(name) == FILE_NAME]
        return self._files.path(found[0]) if len(found) == 1 else whitelist

    def config_of(self, folder: str, whitelist: str | None) -> Config:
        """The config beside the whitelist, unless the folder's own names it. A test's need not be trusted."""
        if whitelist is None or self.config(folder).whitelist:
            return self.config(folder)
        if self._options.whitelist or not is_within(whitelist, self._top):
            return self.config("")
        return self.config(self._files.name(os.path.dirname(self.successor(whitelist))))

    def approvers(self, folder: str, whitelist: str | None) -> Approvers:
        """Those of a whitelist, which is given by its path; None is the bundled one."""
        config = self.config_of(folder, whitelist)
        path = whitelist and (whitelist if self.config(folder).whitelist else self.successor(whitelist))
        found = find_approvers(config, path, self._top, self._files)
        return found if found.source or not path else replace(self.owners(path), required=found.required)

    def owners(self, path: str) -> Approvers:
        """A file's code owners; for a link that has none, those of its target."""
        own = code_owners(path, self._top, self._files)
        return own if own.source else code_owners(self._files.real_path(path), self._top, self._files)

    def stale_path(self, path: str) -> str | None:
        """For a file without owners: where CODEOWNERS has gone on watching it since it moved."""
        return None if self.owners(path).source else former_path(path, self._top, self._files)
