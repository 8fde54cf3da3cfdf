"""Gives access to the files, the whitelists and the facts of one side of a change."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.gaps import Gap, files_that_may_fill
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.progress import Progress
from no_grad_lint.paddle.harness import may_compare_by_hand
from no_grad_lint.project.config import Config
from no_grad_lint.project.git import LINK, SUBMODULE
from no_grad_lint.project.policy import Options, Policy
from no_grad_lint.project.trees import GitTree
from no_grad_lint.project.whitelists import Whitelist, candidates_in, no_whitelist, read_whitelist
from no_grad_lint.source.files import ancestors
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.text import Unreadable
from no_grad_lint.survey.function_checks import with_function_checks
from no_grad_lint.survey.gather import Survey, Surveyor
from no_grad_lint.survey.harness_imports import ImportedWhitelist
from no_grad_lint.survey.kernel_facts import with_kernel_facts

_OP_TEST_WORDS = re.compile(rb"check_grad|grad_with_place|OpTest|no_grad_set_white_list|no-grad-lint")
_PYTHON_API = re.compile(rb"python_api *= *[\w.]+\.(\w+)")
_MAX_SEARCHES = 12  # past this many modules, following every file's imports is quicker than searching for each


class Side:
    """One state of the repository, a commit or the working tree, judged by the config of the base.

    A `name` or a `folder` is spelled as git spells it, from the top and with `/`. A `path` is absolute.
    """

    def __init__(
        self, files: GitTree, options: Options, base_config_at: Callable[[str], Config], progress: Progress
    ) -> None:
        self.files = files
        self.path = files.path
        self.name = files.name
        # By path, each whitelist brought up to date with the tip of the base. `merge_whitelists` fills this in.
        self.merged_whitelists: dict[str, Whitelist] = {}
        self._base_config_at = base_config_at
        self._progress = progress
        self._merged_policies: dict[Policy, Policy] = {}
        self._lines: dict[str, list[bytes]] = {}
        if files.commit and options.whitelist and not files.is_file(options.whitelist):
            options = replace(options, whitelist=None)
        self.surveyor = Surveyor(options, self._effective_config, files)

    def _effective_config(self, folder_path: str, tree_config: Config) -> Config:
        """Return the base's config for a folder, with the `whitelist` key of this tree's config.

        That key is kept because pointing it elsewhere changes the entries in effect.
        """
        return replace(self._base_config_at(self.name(folder_path)), whitelist=tree_config.whitelist)

    @cached_property
    def python_files(self) -> set[str]:
        return {
            name
            for name, entry in self.files.entries.items()
            if name.endswith(".py") and (entry.mode not in (LINK, SUBMODULE) or self._has_file(name))
        }

    def _has_file(self, name: str) -> bool:
        return self.files.is_file(self.path(name))

    def read(self, name: str) -> bytes | None:
        """Return a file's content with LF line ends, whatever the checkout has, or None if it cannot be read."""
        try:
            if not self._has_file(name):
                return None
            return self.files.read(self.path(name)).replace(b"\r\n", b"\n")
        except Unreadable:
            return None

    def lines(self, path: str) -> list[bytes]:
        """Return a file's lines, or an empty list if it cannot be read."""
        if path not in self._lines:
            content = self.read(self.name(path)) or b""
            self._lines[path] = content.splitlines()
        return self._lines[path]

    def policy(self, folder: str) -> Policy:
        with errors_naming_commit(self.files):
            return self.surveyor.policies.at(self.path(folder))

    def _policy_around(self, name: str) -> Policy:
        """Return the policy of the folder that holds a file."""
        return self.policy(posixpath.dirname(name))

    def imported_whitelist(self, name: str) -> ImportedWhitelist | None:
        """Return the whitelist that a file's harness imports, if there is one."""
        if name not in self.python_files:
            return None
        for imported in self.surveyor.imported_whitelists(self.path(name), self._policy_around(name)):
            if imported.odds == "likely":
                return imported
        return None

    def whitelist(self, folder: str, test: str = "") -> Whitelist:
        """Return the whitelist that a test's harness imports or, failing that, the one that governs the folder."""
        if self.imported_whitelist(test):
            with errors_naming_commit(self.files):
                return _known_whitelist(self.surveyor.policy_of(self.path(test), self._policy_around(test)))
        self._require_whitelist_submodule(folder)
        return _known_whitelist(self.policy(folder))

    def _require_whitelist_submodule(self, folder: str) -> None:
        """Raise `LintError` if a folder's whitelist lies in a submodule that is not in this clone.

        Otherwise the folder would seem to have no whitelist.
        """
        folders = ancestors(self.path(folder), self.path(""))
        with errors_naming_commit(self.files):
            configured = self.surveyor.policies.project(folders[0]).config.whitelist
        usual_paths = (path for ancestor in folders for path in candidates_in(ancestor))
        candidates = [configured] if configured else usual_paths
        for path in candidates:
            submodule = self.files.missing_submodule(path)
            if submodule and (configured or self.files.exists(path) or self.files.is_folder(os.path.dirname(path))):
                where = f"at {self.files.commit[:10]}" if self.files.commit else "in the working tree"
                raise LintError(
                    f"the whitelist lies in the submodule {submodule}, whose commit {where} is not in this clone; "
                    f"run `git submodule update --init`, and `git fetch` inside it"
                )
            if self.files.exists(path):
                return

    def whitelist_at(self, path: str) -> Whitelist:
        with errors_naming_commit(self.files):
            return read_whitelist(path, self.files)

    def survey(self, names: Iterable[str], interest: Interest, kernel_sources: Iterable[str] = ()) -> Survey:
        """Gather the facts of these files, to be judged by the whitelists as `merge_whitelists` has set them."""
        present = self.python_files.intersection(names)
        paths = sorted(self.path(name) for name in present if not self._is_paddle_library(name))
        paths += map(self.path, filter(self._has_file, sorted(kernel_sources)))
        with errors_naming_commit(self.files):
            discovered = self.surveyor.discover(paths, literally=True)
            survey = with_kernel_facts(self.surveyor.gather(discovered, discovered.files, interest, self._progress))
        discovered.files = {path: self._with_merged_whitelist(policy) for path, policy in discovered.files.items()}
        return survey

    def evidence(self, names: Iterable[str], interest: Interest, kernel_sources: Iterable[str] = ()) -> Evidence:
        survey = self.survey(names, interest, kernel_sources)
        return Evidence(survey.facts, survey.policy)

    def _with_merged_whitelist(self, policy: Policy) -> Policy:
        """Return the policy with its whitelist replaced by the version in `merged_whitelists`, if there is one."""
        if policy not in self._merged_policies:
            whitelist = self.merged_whitelists.get(policy.whitelist.path)
            self._merged_policies[policy] = replace(policy, whitelist=whitelist) if whitelist else policy
        return self._merged_policies[policy]

    @cached_property
    def tests(self) -> set[str]:
        """Return the files that may hold op tests, or call a checker."""
        return set(filter(self._is_test, self.python_files))

    def _is_test(self, name: str) -> bool:
        triage = self.surveyor.triage(self._policy_around(name))
        return not self._is_paddle_library(name) and triage.matters(self.path(name), Interest.TESTS)

    def _is_paddle_library(self, name: str) -> bool:
        """Tell whether a file belongs to Paddle's own package, and its text has nothing to do with op tests."""
        parent, package, module = f"/{name}".partition("/paddle/")
        if not package or not self._has_file(f"{parent}{package}__init__.py".removeprefix("/")):
            return False
        if not is_library("paddle." + module.replace("/", ".")):
            return False
        return not _OP_TEST_WORDS.search(self.read(name) or b"")

    def tests_depending_on(self, names: Collection[str]) -> set[str]:
        """Return the tests that are among these files or import one of them, directly or not."""
        reached = self.python_files.intersection(names)
        frontier = {name for name in reached if not self._is_paddle_library(name)}
        paths = set(map(self.path, frontier))
        while frontier:
            candidates = self._possible_importers(frontier) - reached
            frontier = {name for name in candidates if self._imports_any(name, paths)}
            reached |= frontier
        return set(filter(self._is_test, reached))

    def _imports_any(self, name: str, paths: set[str]) -> bool:
        """Tell whether a file outside Paddle's library imports one of these paths, directly or not."""
        if self._is_paddle_library(name):
            return False
        triage = self.surveyor.triage(self._policy_around(name))
        return not paths.isdisjoint(triage.closure(self.path(name)))

    def _possible_importers(self, modules: set[str]) -> set[str]:
        """Return the files that may import one of the modules directly, going by a search for the modules' names."""
        stems = {name.removesuffix(".py").removesuffix("/__init__") for name in modules}
        words = {os.fsencode(posixpath.basename(stem)) for stem in stems}
        if len(words) > _MAX_SEARCHES or "__init__" in stems:
            return self.python_files
        # A file inside a package can import it without naming it.
        packages = tuple(f"{stem}/" for stem in stems)
        importers = {name for name in self.python_files if name.startswith(packages)}
        for word in words:
            importers.update(name for name, source in self._sources.items() if word in source)
        return importers

    def tests_mentioning(self, op_types: Collection[str]) -> set[str]:
        """Return the tests that spell out one of these ops, or import a file that does."""
        if not op_types:
            return set()
        alternatives = b"|".join(re.escape(op_type.encode(errors="replace")) for op_type in op_types)
        quoted_op = re.compile(rb"""["'](?:%s)["']""" % alternatives)
        return self.tests_depending_on({name for name, source in self._sources.items() if quoted_op.search(source)})

    def tests_of_ops(self, op_types: Collection[str]) -> set[str]:
        """Return the tests that spell out one of these ops, or whose `python_api` is named after one."""
        names = {self.policy("").op_functions.namesake(op_type).encode(errors="replace") for op_type in op_types}
        sources = self._sources.items()
        apis = {
            name
            for name, source in sources
            for api in _PYTHON_API.findall(source)
            if api.replace(b"_", b"").lower() in names
        }
        return self.tests_mentioning(op_types) | self.tests_depending_on(apis)

    def with_gaps_filled(self, gaps: Iterable[Gap], evidence: Evidence) -> Evidence:
        """Return some evidence with the checks of functions that may fill its gaps."""
        if not (gaps := list(gaps)):
            return evidence
        names = (name for name in self.python_files if not self._is_paddle_library(name))
        functions = files_that_may_fill(gaps, dict.fromkeys(map(self.path, names), self.policy("")))
        with errors_naming_commit(self.files):
            return with_function_checks(evidence, self.surveyor, functions, self._progress)

    def with_comparisons_by_hand(self, names: Iterable[str], evidence: Evidence, ops: Iterable[str] = ()) -> Evidence:
        """Return some evidence with what these files compare by hand: of some ops, or else of any."""
        functions = tuple(sorted({function for op in ops for function in self.policy("").op_functions.of_op(op)}))
        tests = (name for name in self.python_files.intersection(names) if not self._is_paddle_library(name))
        paths = [self.path(name) for name in tests if may_compare_by_hand(self.read(name) or b"")]
        with errors_naming_commit(self.files):
            return with_function_checks(evidence, self.surveyor, dict.fromkeys(paths, functions), self._progress)

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        """Return the content of each Python file, which is empty if it cannot be read."""
        sources = dict.fromkeys(self.python_files, b"")
        for name in sources:
            with contextlib.suppress(Unreadable):
                sources[name] = self.files.read(self.path(name))
        return sources


def _known_whitelist(policy: Policy) -> Whitelist:
    """Return a policy's whitelist if it is known to judge the tests, or an empty placeholder if it is a guess."""
    return policy.whitelist if policy.choice.is_tied else no_whitelist()


@contextlib.contextmanager
def errors_naming_commit(files: GitTree) -> Iterator[None]:
    """Prefix any `LintError` with the tree's commit, since a file has the same path there as in the checkout."""
    try:
        yield
    except LintError as error:
        prefix = f"at {files.commit[:10]}: " if files.commit else ""
        raise LintError(f"{prefix}{error}") from None
