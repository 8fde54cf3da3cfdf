"""Works out the config and the whitelist that apply to a path."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.model.facts import GradCheck, Input
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle import harness, op_definitions
from no_grad_lint.paddle.op_definitions import OpDefinitions, Store
from no_grad_lint.project.config import Config, read_config, require_folders
from no_grad_lint.project.other_whitelists import loose_in_float64
from no_grad_lint.project.owners import Approvers, find_approvers
from no_grad_lint.project.pytest_config import pytest_names_in
from no_grad_lint.project.schedule import Schedule
from no_grad_lint.project.whitelists import (
    FILE_NAME,
    Whitelist,
    bundled_whitelist,
    governed_folder,
    read_whitelist,
    whitelist_in,
)
from no_grad_lint.source.files import FileSystem, ancestors
from no_grad_lint.source.imports import Resolver, nearest
from no_grad_lint.source.index import absent_files
from no_grad_lint.source.walk import Walker

BFLOAT16_EXEMPTION = "bfloat16"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The command line's flags. Those that are given win over the config."""

    whitelist: str | None = None
    config: str | None = None
    select: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    strict: bool | None = None
    use_cache: bool = True
    cache_dir: str | None = None
    jobs: int | None = None
    overlay: Mapping[str, bytes] = field(default_factory=dict)  # contents that stand in for files, by absolute path

    def __post_init__(self) -> None:
        for name in ("select", "ignore", "exclude"):  # they end up in keys, and a string would pass for its letters
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))


@dataclass(frozen=True)
class Project:
    root: str  # as far up as imports are sought
    repository: str | None
    config: Config

    def resolver(self, files: FileSystem) -> Resolver:
        return Resolver(files, self.root, self.config.import_roots, is_private=harness.is_private_to_a_backend)


class Choice(NamedTuple):
    """Which whitelist judges a test."""

    path: str | None  # None for the bundled one
    is_tied: bool = True  # False where it is only a guess among the repository's own, and so exempts nothing
    peers: frozenset[str] = frozenset()  # others that are as likely to judge it, so that all of them have to agree
    rivals: frozenset[str] = frozenset()  # all the others that may judge it, if it is started in some other way


class _Surroundings(NamedTuple):
    """What a search from a folder upwards finds."""

    whitelist: str | None = None
    definitions: str | None = None
    pytest_names: PytestNames = PytestNames()


@dataclass(frozen=True, eq=False)
class Policy:
    """All that the rules need to know besides the facts."""

    project: Project
    whitelist: Whitelist
    definitions: OpDefinitions | None
    files: FileSystem
    choice: Choice
    peers: tuple[Whitelist, ...]
    pytest_names: PytestNames

    @property
    def config(self) -> Config:
        return self.project.config

    @property
    def whitelist_modules(self) -> tuple[str, ...]:
        """The names under which tests import the whitelist."""
        return tuple(dict.fromkeys([harness.WHITELIST_MODULE, harness.stem(self.whitelist.path)]))

    @cached_property
    def approvers(self) -> Approvers:
        path = None if self.whitelist.is_bundled else self.whitelist.path
        return find_approvers(self.config, path, self.project.repository, self.files)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.project.resolver(self.files))

    @cached_property
    def loose_in_float64(self) -> frozenset[str] | None:
        return loose_in_float64(self.whitelist.path, self.files)

    @property
    def governed_folder(self) -> str:
        is_found = not (self.whitelist.is_bundled or self.config.whitelist)
        return (is_found and governed_folder(self.whitelist.path)) or self.project.root

    def can_judge(self, op_type: str | None) -> bool:
        """Whether it is clear if the whitelist that judges the test has this op."""
        answers = {op_type in whitelist.lists for whitelist in (self.whitelist, *self.peers)}
        return self.choice.is_tied and len(answers) == 1

    def list_with(self, op_type: str | None) -> str | None:
        """Return the list that allows an op its sets, if there is one."""
        return self.whitelist.lists.get(op_type or "") if self.can_judge(op_type) else None

    def exemption(self, check: GradCheck) -> str | None:
        """The list that allows a check its set, or "bfloat16"."""
        return self.list_with(check.op_type) or (
            BFLOAT16_EXEMPTION if check.bfloat16 and self.config.exempt_bfloat16 else None
        )

    def has_gradient(self, op_type: str | None, *arrays: Input, is_tested: bool = True) -> bool | None:
        """For one input, given as these arrays. None when neither they nor the op's definition tell.

        A definition without a backward is believed only of an op that has no gradient test.
        """
        dtypes = {each.dtype for each in arrays} - {None}
        if dtypes and dtypes <= harness.NON_DIFFERENTIABLE_DTYPES:
            return False
        if not is_tested and op_type and op_type.endswith(harness.GRADIENT_OP_SUFFIX):
            return False  # it is another op's backward
        if not (self.definitions and op_type):
            return None
        if not is_tested and self.definitions.lacks_backward(op_type):
            return False
        return self.definitions.has_gradient(op_type, arrays[0].name)


def find_config(folder: str, repository: str | None, given: str | None, files: FileSystem) -> Config:
    """The one in the file given, else in the nearest `pyproject.toml` that has a table for this tool."""
    paths = [os.path.abspath(given)] if given else _manifests(ancestors(folder, repository), files)
    return next(filter(None, (read_config(path, files, required=bool(given)) for path in paths)), Config())


def _manifests(folders: list[str], files: FileSystem) -> list[str]:
    return [path for each in folders if files.is_file(path := os.path.join(each, "pyproject.toml"))]


class Policies:
    """Looks projects and policies up. `adjust` has the last word on a folder's config, short of the flags."""

    def __init__(
        self,
        options: Options,
        files: FileSystem,
        adjust: Callable[[str, Config], Config] | None = None,
        store: Store | None = None,
    ) -> None:
        self._options, self._files, self._store = options, files, store
        self._adjust = adjust or (lambda folder, config: require_folders(config))
        self._checkouts: set[str] = set()
        self._surroundings: dict[tuple[str, str | None], _Surroundings] = {}
        self._own_whitelists: dict[str, list[str]] = {}  # by root
        self._whitelists: dict[str | None, Whitelist] = {}
        self._definitions: dict[str, OpDefinitions] = {}
        self._projects: dict[str, Project] = {}
        self._by_folder: dict[tuple[Project, str], Policy] = {}
        self._distinct: dict[tuple[Project, Choice, str | None, PytestNames], Policy] = {}

    def project(self, folder: str) -> Project:
        if folder not in self._projects:
            above = ancestors(folder)
            repository = next((each for each in above if self._files.exists(os.path.join(each, ".git"))), None)
            is_checkout = self._files.is_checkout  # a view of a commit lacks nothing
            if repository and is_checkout and repository not in self._checkouts:
                self._checkouts.add(repository)
                self._files.add_left_out(repository, sorted(absent_files(repository, self._files)))
            config = self._adjust(folder, find_config(folder, repository, self._options.config, self._files))
            root = repository or self._guess_root(above)
            self._projects[folder] = Project(root, repository, self._with_flags(config))
        return self._projects[folder]

    def at(self, folder: str) -> Policy:
        return self.policy(self.project(folder), folder)

    def _guess_root(self, above: list[str]) -> str:
        """Outside a repository. Never the home folder or the like: the root may get searched for modules."""
        if manifests := _manifests(above, self._files):
            return os.path.dirname(manifests[0])
        governed = next(filter(None, (whitelist_in(each, self._files) for each in above)), None)
        here = os.getcwd()
        is_project = here in above[:4] and here != os.path.expanduser("~") and len(ancestors(here)) > 2
        return (governed and governed_folder(governed)) or (here if is_project else above[0])

    def _with_flags(self, config: Config) -> Config:
        options = self._options
        flags = {name: getattr(options, name) for name in ("select", "ignore", "strict")}
        flags["whitelist"] = options.whitelist and os.path.abspath(options.whitelist)
        if options.select is not None and options.ignore is None:
            flags["ignore"] = ()  # or the config could switch off the very rule that the flag asks for
        return replace(config, **{name: value for name, value in flags.items() if value is not None})

    def policy(self, project: Project, folder: str) -> Policy:
        """Return the policy of a folder's files, except those whose harness imports a whitelist."""
        if (project, folder) not in self._by_folder:
            self._by_folder[project, folder] = self.with_choice(project, folder, self._choose(project, folder))
        return self._by_folder[project, folder]

    def _choose(self, project: Project, folder: str) -> Choice:
        if found := project.config.whitelist or self._around(folder, project.repository).whitelist:
            return Choice(found)
        if project.root not in self._own_whitelists:
            paths = Walker(self._files, project.root).all_python_files(project.root)
            named = (path for path in paths if os.path.basename(path) == FILE_NAME)
            self._own_whitelists[project.root] = list(filter(self._files.is_file, named))
        guess = nearest(self._own_whitelists[project.root], folder)
        return Choice(guess, is_tied=guess is None)

    def with_choice(self, project: Project, folder: str, choice: Choice) -> Policy:
        around = self._around(folder, project.repository)
        definitions = project.config.op_definitions or around.definitions
        key = project, choice, definitions, around.pytest_names
        if key not in self._distinct:
            self._distinct[key] = Policy(
                project,
                self._whitelist(choice.path),
                self._op_definitions(definitions) if definitions else None,
                self._files,
                choice,
                tuple(map(self._whitelist, sorted(choice.peers))),
                around.pytest_names,
            )
        return self._distinct[key]

    def _whitelist(self, path: str | None) -> Whitelist:
        if path not in self._whitelists:
            self._whitelists[path] = read_whitelist(path, self._files) if path else bundled_whitelist()
        return self._whitelists[path]

    def _op_definitions(self, folder: str) -> OpDefinitions:
        if folder not in self._definitions:
            self._definitions[folder] = OpDefinitions(folder, self._files, self._store)
        return self._definitions[folder]

    def _around(self, folder: str, repository: str | None) -> _Surroundings:
        if (folder, repository) not in self._surroundings:
            parent = os.path.dirname(folder)
            above = _Surroundings() if folder in (repository, parent) else self._around(parent, repository)
            self._surroundings[folder, repository] = _Surroundings(
                whitelist_in(folder, self._files) or above.whitelist,
                self._definitions_in(folder) or above.definitions,
                pytest_names_in(folder, self._files).union(above.pytest_names),
            )
        return self._surroundings[folder, repository]

    def _definitions_in(self, folder: str) -> str | None:
        below = self._files.folders_among(folder, {name.partition("/")[0] for name in op_definitions.FOLDERS})
        candidates = (os.path.join(folder, name) for name in op_definitions.FOLDERS if name.partition("/")[0] in below)
        return next(filter(self._files.is_folder, candidates), None)
