"""The two states of the repository that a review compares, both judged by the base's config."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property

from no_grad_lint.paddle.op_definitions import FOLDERS
from no_grad_lint.project.config import Config
from no_grad_lint.project.git import Repository
from no_grad_lint.project.owners import Approvers, find_approvers
from no_grad_lint.project.policy import Options, find_config
from no_grad_lint.project.whitelists import FILE_NAME, Whitelist
from no_grad_lint.source.files import is_within, relative
from no_grad_lint.source.text import Unreadable
from no_grad_lint.survey.discovery import Discovered
from no_grad_lint.survey.gather import Progress, Survey, Surveyor
from no_grad_lint.survey.triage import Interest


def move(path: str, old: str, new: str) -> str:
    return os.path.normpath(os.path.join(new, os.path.relpath(path, old))) if is_within(path, old) else path


class Trees:
    """Exports commits to a scratch folder, and holds the rules: the config and CODEOWNERS at the base's tip.

    The tip, not the merge base, so that a change cannot pick its approvers by branching off an old commit.
    """

    def __init__(self, repository: Repository, options: Options, scratch: str) -> None:
        self.repository, self._options, self._scratch = repository, options, scratch
        self.labels: dict[str, str] = {}  # each export's commit
        self.rules = ""
        given = (options.config, options.whitelist)
        self._named = {relative(os.path.abspath(path), repository.top) for path in given if path}
        self._configs: dict[str, Config] = {}
        self._definitions: tuple[str, ...] = FOLDERS

    def take_rules_from(self, commit: str) -> None:
        self.rules, _ = self._export(commit, self._is_setting)
        if configured := self.config("").op_definitions:
            self._definitions += (relative(configured, self.rules),)

    def _is_setting(self, name: str) -> bool:
        return name.endswith(("pyproject.toml", FILE_NAME, "CODEOWNERS")) or name in self._named

    def is_relevant(self, name: str) -> bool:
        if name.endswith(".yaml"):
            return any(folder in name for folder in self._definitions)
        return name.endswith((".py", ".gitignore")) or self._is_setting(name)

    def _export(self, commit: str, is_wanted: Callable[[str], bool]) -> tuple[str, list[str]]:
        folder = os.path.join(self._scratch, str(len(self.labels)))
        self.labels[folder] = commit
        return folder, self.repository.export(commit, folder, is_wanted)

    def in_users_terms(self, message: str) -> str:
        """With `COMMIT:path` for each path in an export."""
        for folder, commit in self.labels.items():
            message = message.replace(f"{relative(folder)}/", f"{commit[:10]}:")
        return message

    def side(self, commit: str | None) -> Side:
        """A commit, or for None the working tree."""
        if commit is None:
            return Side(
                self, self.repository.top, self.repository.working_files(), self._options_in(self.repository.top)
            )
        root, names = self._export(commit, self.is_relevant)
        return Side(self, root, names, self._options_in(root))

    def whitelists_at(self, commit: str, also: Collection[str]) -> Side:
        """A commit without its tests. `also` names whitelists that are not called as usual."""
        root, names = self._export(commit, lambda name: self._is_setting(name) or name in also)
        return Side(self, root, names, self._options_in(root))

    def _options_in(self, root: str) -> Options:
        """A file that a flag names inside the repository means that file in each tree."""
        whitelist, config = (
            path and move(os.path.abspath(path), self.repository.top, root)
            for path in (self._options.whitelist, self._options.config)
        )
        is_export = root != self.repository.top
        if config and is_export and not os.path.exists(config):
            config = self._options.config
        if whitelist and is_export and not os.path.exists(whitelist):
            whitelist = None
        return replace(self._options, whitelist=whitelist, config=config)

    def config(self, folder: str) -> Config:
        """The base's config for a folder, which is given from the repository's top."""
        if folder not in self._configs:
            path = os.path.normpath(os.path.join(self.rules, folder))
            self._configs[folder] = find_config(path, self.rules, self._options_in(self.rules).config)
        return self._configs[folder]

    def approvers(self, folder: str, whitelist: str | None) -> Approvers:
        return find_approvers(self.config(folder), whitelist and os.path.join(self.rules, whitelist), self.rules)


class Side:
    """Files are named as git names them, from the top and with `/`."""

    def __init__(self, trees: Trees, root: str, names: Iterable[str], options: Options) -> None:
        self.root = root
        self._trees = trees
        self.surveyor = Surveyor(options, self._adjust)
        self._prefix = os.path.join(root, "")
        self.names = {name for name in names if self.surveyor.files.is_file(self.path(name))}

    def _adjust(self, folder: str, own: Config) -> Config:
        """Only `whitelist` is this tree's own: pointing it elsewhere changes the entries in effect."""
        rules = self._trees.config(relative(folder, self.root))

        def here(path: str | None) -> str | None:
            return path and move(path, self._trees.rules, self.root)

        return replace(
            rules,
            path=here(rules.path),
            whitelist=own.whitelist and move(own.whitelist, self._trees.repository.top, self.root),
            import_roots=tuple(filter(None, map(here, rules.import_roots))),
            op_definitions=here(rules.op_definitions),
        )

    def path(self, name: str) -> str:
        return self._prefix + name.replace("/", os.sep)

    def name(self, path: str) -> str:
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def read(self, name: str) -> bytes | None:
        """With git's line ends, whatever the checkout has."""
        try:
            return None if name not in self.names else self.surveyor.files.read(self.path(name)).replace(b"\r\n", b"\n")
        except Unreadable:
            return None

    def whitelist(self, folder: str) -> Whitelist:
        return self.surveyor.policies.at(os.path.normpath(self.path(folder))).whitelist

    @cached_property
    def python_files(self) -> set[str]:
        return {name for name in self.names if name.endswith(".py")}

    def discover(self, names: Iterable[str]) -> Discovered:
        paths = sorted(map(self.path, self.python_files.intersection(names)))
        return self.surveyor.discover(paths, literally=True)

    def survey(self, names: Iterable[str], interest: Interest, progress: Progress) -> Survey:
        found = self.discover(names)
        return self.surveyor.gather(found, found.files, interest, progress)

    @cached_property
    def _everything(self) -> Discovered:
        return self.discover(self.python_files)

    @cached_property
    def tests(self) -> dict[str, set[str]]:
        """Each file that may hold op tests, with itself and the files that it imports."""
        triages = {policy: self.surveyor.triage(policy.project) for policy in set(self._everything.files.values())}
        return {
            self.name(path): set(map(self.name, triages[policy].closure(path)))
            for path, policy in self._everything.files.items()
            if triages[policy].matters(path, Interest.TESTS)
        }

    def depending_on(self, names: Collection[str]) -> set[str]:
        return {test for test, imports in self.tests.items() if not imports.isdisjoint(names)}

    def mentioning(self, op_types: Collection[str]) -> set[str]:
        """The tests that spell out one of these ops, or import a file that does."""
        words = [f"{quote}{op_type}{quote}".encode(errors="replace") for op_type in op_types for quote in "'\""]
        if not words:
            return set()
        sources = {name: self.read(name) or b"" for imports in self.tests.values() for name in imports}
        return self.depending_on({name for name, text in sources.items() if any(word in text for word in words)})
