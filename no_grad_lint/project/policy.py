"""Works out the config and the whitelist that apply to a path."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from no_grad_lint.model.facts import GradCheck, Input
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle import harness, op_definitions
from no_grad_lint.paddle.families import GENERAL, GENERAL_TESTS, Family, family_of
from no_grad_lint.paddle.kernels import Kernel, KernelSources
from no_grad_lint.paddle.op_definitions import OpDefinitions, Store
from no_grad_lint.paddle.op_functions import OpFunctions
from no_grad_lint.project.config import Config, read_config, require_paths
from no_grad_lint.project.other_whitelists import loose_in_float64
from no_grad_lint.project.owners import Approvers, find_approvers
from no_grad_lint.project.pytest_config import pytest_names_in
from no_grad_lint.project.schedule import Schedule
from no_grad_lint.project.whitelists import (
    WHITELIST_FILE,
    Whitelist,
    bundled_whitelist,
    governed_folder,
    read_whitelist,
    whitelist_in,
)
from no_grad_lint.source.files import FileSystem, ancestors
from no_grad_lint.source.imports import TEST_FOLDERS, Resolver, nearest
from no_grad_lint.source.index import absent_files, absent_submodules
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
        # These end up in dict keys, so they must be tuples. A bare string would otherwise pass for its letters.
        for name in ("select", "ignore", "exclude"):
            value = getattr(self, name)
            if isinstance(value, str):
                object.__setattr__(self, name, (value,))
            elif value is not None:
                object.__setattr__(self, name, tuple(value))


@dataclass(frozen=True)
class Project:
    """A tree of source files, with the config that applies in it."""

    root: str  # as far up as imports are sought
    repository: str | None  # the top of the git repository, if there is one
    config: Config

    def resolver(self, files: FileSystem) -> Resolver:
        """Return a new resolver for the project's imports."""
        return Resolver(files, self.root, self.config.import_roots, is_private=harness.is_private_to_a_backend)


class WhitelistChoice(NamedTuple):
    """Which whitelist applies to a test, and how sure that is."""

    path: str | None  # None for the bundled one
    is_tied: bool = True  # it is known to judge the test; otherwise it is a guess, and exempts nothing
    peers: frozenset[str] = frozenset()  # others that are as likely to judge it, so that all of them have to agree
    rivals: frozenset[str] = frozenset()  # all the others that may judge it, if it is started in some other way


class _InheritedSettings(NamedTuple):
    """What a search from a folder upwards finds: the nearest whitelist and op definitions, and all pytest names."""

    whitelist: str | None = None
    definitions: str | None = None
    pytest_names: PytestNames = PytestNames()


@dataclass(frozen=True, eq=False)
class Policy:
    """What the rules need to know about a file's project: its config, its whitelist and its op definitions."""

    project: Project
    whitelist: Whitelist
    definitions: OpDefinitions | None
    files: FileSystem
    choice: WhitelistChoice
    peers: tuple[Whitelist, ...]  # those that `choice.peers` names
    pytest_names: PytestNames

    @property
    def config(self) -> Config:
        return self.project.config

    @property
    def whitelist_modules(self) -> tuple[str, ...]:
        """Return the module names under which tests may import the whitelist."""
        return tuple(dict.fromkeys([harness.WHITELIST_MODULE, harness.stem(self.whitelist.path)]))

    @cached_property
    def approvers(self) -> Approvers:
        """Return those who may approve a change to the whitelist."""
        path = None if self.whitelist.is_bundled else self.whitelist.path
        return find_approvers(self.config, path, self.project.repository, self.files)

    @cached_property
    def schedule(self) -> Schedule:
        """Return the schedule that tells in which builds CI runs the project's tests."""
        return Schedule(self.project.resolver(self.files), self.config.disable_lists)

    @cached_property
    def kernel_sources(self) -> KernelSources:
        return KernelSources(self.files, self.project.root)

    def test_folders(self, family: Family) -> list[str]:
        """Return the top folders of tests, in a vendor's own folder or else in the project."""
        top = family.folder or self.project.root
        return [os.path.join(top, name) for name in sorted(self.files.folders_among(top, TEST_FOLDERS))]

    def tests_folder_of(self, path: str) -> str | None:
        """Return the folder of the op tests that are written for the kernels in a file, if the project has one."""
        family = self.family_of(path)
        top = next(iter(self.test_folders(family)), None)
        if top is None or family.folder:
            return top
        for name in sorted(self.files.listing(top).folders):
            folder = os.path.join(top, name)
            is_of_family = self.family_of(os.path.join(folder, "any_test.py")) == family
            if is_of_family and (family != GENERAL or name == GENERAL_TESTS):
                return folder
        return top

    @cached_property
    def op_functions(self) -> OpFunctions:
        return OpFunctions(self.files, self.project.root, self.definitions)

    @cached_property
    def absent_submodules(self) -> list[str]:
        """Return the repository's submodules that are not checked out."""
        return absent_submodules(self.project.repository, self.files) if self.project.repository else []

    @property
    def absent_paddle(self) -> str | None:
        """Return the submodule that would bring the missing op definitions, if the project has one."""
        if self.definitions:
            return None
        for submodule in self.absent_submodules:
            if os.path.basename(submodule) == op_definitions.PADDLE_SUBMODULE:
                return submodule
        return None

    def family_of(self, path: str) -> Family:
        """Return the family of kernels that one of the project's tests is written for."""
        return family_of(path, self.project.root)

    def gradient_kernels(self, op_type: str, family: Family) -> list[Kernel] | None:
        """Return a family's kernels for an op's first gradient, or None if the project lacks the family's source."""
        sources = self.kernel_sources
        if not sources.has_source(family):
            return None
        first_order = (kernel for kernel in sources.gradient_kernels(family) if kernel.order == 1)
        return [kernel for kernel in first_order if op_type in kernel.op_types(self.definitions)]

    @cached_property
    def loose_in_float64(self) -> frozenset[str] | None:
        """Return the ops whose float64 checks keep their own tolerance, or None if their list cannot be read."""
        return loose_in_float64(self.whitelist.path, self.files)

    @property
    def governed_folder(self) -> str:
        """Return the folder whose tests the whitelist judges. A bundled or configured one judges the whole project."""
        if self.whitelist.is_bundled or self.config.whitelist:
            return self.project.root
        return governed_folder(self.whitelist.path) or self.project.root

    def can_judge(self, op_type: str | None) -> bool:
        """Tell whether it is known if an op is whitelisted.

        It is not if the whitelist was only guessed, or if the equally likely whitelists (`peers`) disagree on the op.
        """
        answers = {op_type in whitelist.lists for whitelist in (self.whitelist, *self.peers)}
        return self.choice.is_tied and len(answers) == 1

    def list_with(self, op_type: str | None) -> str | None:
        """Return the name of the list that allows an op's tests to pass a set, if there is one."""
        if not self.can_judge(op_type):
            return None
        return self.whitelist.lists.get(op_type or "")

    def exemption(self, check: GradCheck) -> str | None:
        """Return what allows a check to pass a set: the name of a list, or "bfloat16". Return None if nothing does."""
        if list_name := self.list_with(check.op_type):
            return list_name
        if check.bfloat16 and self.config.exempt_bfloat16:
            return BFLOAT16_EXEMPTION
        return None

    def has_gradient(self, op_type: str | None, *arrays: Input, is_tested: bool = True) -> bool | None:
        """Tell whether one input of an op has a gradient, given the arrays that tests pass for that input.

        Return None if neither their dtypes nor the op's definition tell. `is_tested` says that the op has a gradient
        test; a definition without a backward is believed only of an op that has none.
        """
        dtypes = {array.dtype for array in arrays} - {None}
        if dtypes and dtypes <= harness.NON_DIFFERENTIABLE_DTYPES:
            return False
        if not op_type:
            return None
        if not is_tested and op_type.endswith(harness.GRADIENT_OP_SUFFIX):
            return False  # it is another op's backward
        if self.definitions is None:
            return None
        if not is_tested and self.definitions.lacks_backward(op_type):
            return False
        return self.definitions.has_gradient(op_type, arrays[0].name)


def find_config(folder: str, repository: str | None, given: str | None, files: FileSystem) -> Config:
    """Return the config in the file `given`, or else in the nearest `pyproject.toml` with a table for this tool."""
    if given:
        return read_config(os.path.abspath(given), files, required=True) or Config()
    for path in _pyproject_files(ancestors(folder, repository), files):
        if config := read_config(path, files, required=False):
            return config
    return Config()


def _pyproject_files(folders: list[str], files: FileSystem) -> list[str]:
    paths = (os.path.join(folder, "pyproject.toml") for folder in folders)
    return [path for path in paths if files.is_file(path)]


class Policies:
    """The projects and policies of one run, each looked up once.

    `adjust` is given a folder and its config, and returns the config to use there. The flags still win over it.
    """

    def __init__(
        self,
        options: Options,
        files: FileSystem,
        adjust: Callable[[str, Config], Config] | None = None,
        store: Store | None = None,
    ) -> None:
        self._options = options
        self._files = files
        self._adjust = adjust
        self._store = store
        self._seen_checkouts: set[str] = set()
        self._inherited: dict[tuple[str, str | None], _InheritedSettings] = {}  # by folder and repository
        self._whitelist_paths: dict[str, list[str]] = {}  # by project root
        self._whitelists: dict[str | None, Whitelist] = {}  # by path
        self._definitions: dict[str, OpDefinitions] = {}  # by their folder
        self._projects: dict[str, Project] = {}  # by folder
        self._policies_by_folder: dict[tuple[Project, str], Policy] = {}
        self._policies_by_content: dict[tuple[Project, WhitelistChoice, str | None, PytestNames], Policy] = {}

    def at(self, folder: str) -> Policy:
        """Return a folder's policy, looking up its project first."""
        return self.policy(self.project(folder), folder)

    def project(self, folder: str) -> Project:
        """Return the project that a folder belongs to."""
        if folder not in self._projects:
            self._projects[folder] = self._find_project(folder)
        return self._projects[folder]

    def policy(self, project: Project, folder: str) -> Policy:
        """Return the policy of a folder's files.

        A file whose harness imports a whitelist is judged by that one instead, and gets its policy from `with_choice`.
        """
        if (project, folder) not in self._policies_by_folder:
            choice = self._choose_whitelist(project, folder)
            self._policies_by_folder[project, folder] = self.with_choice(project, folder, choice)
        return self._policies_by_folder[project, folder]

    def with_choice(self, project: Project, folder: str, choice: WhitelistChoice) -> Policy:
        """Return a folder's policy under a given whitelist. Folders with the same settings share one object."""
        inherited = self._inherited_settings(folder, project.repository)
        definitions_folder = project.config.op_definitions or inherited.definitions
        key = (project, choice, definitions_folder, inherited.pytest_names)
        if key not in self._policies_by_content:
            self._policies_by_content[key] = Policy(
                project=project,
                whitelist=self._whitelist(choice.path),
                definitions=self._op_definitions(definitions_folder),
                files=self._files,
                choice=choice,
                peers=tuple(map(self._whitelist, sorted(choice.peers))),
                pytest_names=inherited.pytest_names,
            )
        return self._policies_by_content[key]

    def _find_project(self, folder: str) -> Project:
        folders_upwards = ancestors(folder)
        repository = self._find_repository(folders_upwards)
        if repository:
            self._add_files_left_out(repository)
        config = find_config(folder, repository, self._options.config, self._files)
        if self._adjust:
            config = self._adjust(folder, config)
        else:
            require_paths(config)
        root = repository or self._guess_root(folders_upwards)
        return Project(root, repository, self._apply_flags(config))

    def _find_repository(self, folders_upwards: list[str]) -> str | None:
        for folder in folders_upwards:
            if self._files.exists(os.path.join(folder, ".git")):
                return folder
        return None

    def _add_files_left_out(self, repository: str) -> None:
        """Tell the file system, once for each repository, which files a sparse checkout leaves out."""
        is_checkout = self._files.is_checkout  # a `GitTree` lacks nothing
        if is_checkout and repository not in self._seen_checkouts:
            self._seen_checkouts.add(repository)
            self._files.add_left_out(repository, sorted(absent_files(repository, self._files)))

    def _guess_root(self, folders_upwards: list[str]) -> str:
        """Guess the root of a project that is in no repository, given a folder and those above it.

        The root may get searched for modules, so the working directory serves only if it is near, and is neither the
        home folder nor at the top of the disk.
        """
        if pyproject_files := _pyproject_files(folders_upwards, self._files):
            return os.path.dirname(pyproject_files[0])
        whitelists = (whitelist_in(folder, self._files) for folder in folders_upwards)
        nearest_whitelist = next(filter(None, whitelists), None)
        if nearest_whitelist and (governed := governed_folder(nearest_whitelist)):
            return governed
        cwd = os.getcwd()
        if cwd in folders_upwards[:4] and cwd != os.path.expanduser("~") and len(ancestors(cwd)) > 2:
            return cwd
        return folders_upwards[0]

    def _apply_flags(self, config: Config) -> Config:
        """Return a config in which the flags that were given replace the settings."""
        options = self._options
        flags: dict[str, Any] = {
            "whitelist": options.whitelist,
            "select": options.select,
            "ignore": options.ignore,
            "strict": options.strict,
        }
        if options.whitelist:
            flags["whitelist"] = os.path.abspath(options.whitelist)
        if options.select is not None and options.ignore is None:
            flags["ignore"] = ()  # or the config could switch off the very rule that the flag asks for
        given_flags = {name: value for name, value in flags.items() if value is not None}
        return replace(config, **given_flags)

    def _choose_whitelist(self, project: Project, folder: str) -> WhitelistChoice:
        """Choose the configured whitelist, or the nearest above, or a guess within the project, or the bundled one."""
        path = project.config.whitelist or self._inherited_settings(folder, project.repository).whitelist
        if path:
            return WhitelistChoice(path)
        guess = nearest(self._whitelists_below(project.root), folder)
        if guess is None:
            return WhitelistChoice(None)
        return WhitelistChoice(guess, is_tied=False)

    def _whitelists_below(self, root: str) -> list[str]:
        """Return the path of every file in a project that has the whitelist's name."""
        if root not in self._whitelist_paths:
            python_files = Walker(self._files, root).all_python_files(root)
            self._whitelist_paths[root] = [
                path for path in python_files if os.path.basename(path) == WHITELIST_FILE and self._files.is_file(path)
            ]
        return self._whitelist_paths[root]

    def _whitelist(self, path: str | None) -> Whitelist:
        """Return the whitelist at a path, or the bundled one for None."""
        if path not in self._whitelists:
            if path:
                self._whitelists[path] = read_whitelist(path, self._files)
            else:
                self._whitelists[path] = bundled_whitelist()
        return self._whitelists[path]

    def _op_definitions(self, folder: str | None) -> OpDefinitions | None:
        if not folder:
            return None
        if folder not in self._definitions:
            self._definitions[folder] = OpDefinitions(folder, self._files, self._store)
        return self._definitions[folder]

    def _inherited_settings(self, folder: str, repository: str | None) -> _InheritedSettings:
        """Search a folder and those above it, as far as the top of the repository or of the disk."""
        if (folder, repository) not in self._inherited:
            parent = os.path.dirname(folder)
            if folder in (repository, parent):
                above = _InheritedSettings()
            else:
                above = self._inherited_settings(parent, repository)
            self._inherited[folder, repository] = _InheritedSettings(
                whitelist=whitelist_in(folder, self._files) or above.whitelist,
                definitions=self._definitions_in(folder) or above.definitions,
                pytest_names=pytest_names_in(folder, self._files).union(above.pytest_names),
            )
        return self._inherited[folder, repository]

    def _definitions_in(self, folder: str) -> str | None:
        """Return the folder of op definitions that lies at one of the usual places below a folder, if any does."""
        top_folders = {place.partition("/")[0] for place in op_definitions.FOLDERS}
        present = self._files.folders_among(folder, top_folders)
        for place in op_definitions.FOLDERS:
            path = os.path.join(folder, place)
            if place.partition("/")[0] in present and self._files.is_folder(path):
                return path
        return None
