"""One state of the repository, a commit or the working tree, judged by the base's config."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.progress import Progress
from no_grad_lint.project.config import Config
from no_grad_lint.project.git import LINK, SUBMODULE
from no_grad_lint.project.policy import Options, Policy
from no_grad_lint.project.trees import GitTree
from no_grad_lint.project.whitelists import Whitelist, candidates_in, no_whitelist, read_whitelist
from no_grad_lint.source.files import ancestors
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.text import Unreadable
from no_grad_lint.survey.gather import Survey, Surveyor
from no_grad_lint.survey.harness_imports import ImportedWhitelist

_OF_TESTS = re.compile(rb"check_grad|grad_with_place|OpTest|no_grad_set_white_list|no-grad-lint")
_MOST_SEARCHES = 12  # past this many modules, following every file's imports is quicker than searching for each


class Side:
    """Files are named as git names them, from the top and with `/`."""

    def __init__(
        self, files: GitTree, options: Options, config_at: Callable[[str], Config], progress: Progress
    ) -> None:
        self.files, self.path, self.name = files, files.path, files.name
        self.in_effect: dict[str, Whitelist] = {}  # by path: what stands in for a whitelist once merged
        self._config_at, self._progress = config_at, progress
        self._policies: dict[Policy, Policy] = {}
        self._lines: dict[str, list[bytes]] = {}
        if files.commit and options.whitelist and not files.is_file(options.whitelist):
            options = replace(options, whitelist=None)
        self.surveyor = Surveyor(options, self._adjust, files)

    def _adjust(self, folder: str, own: Config) -> Config:
        """Only `whitelist` is this tree's own: pointing it elsewhere changes the entries in effect."""
        return replace(self._config_at(self.name(folder)), whitelist=own.whitelist)

    @cached_property
    def python_files(self) -> set[str]:
        return {
            name
            for name, entry in self.files.entries.items()
            if name.endswith(".py") and (entry.mode not in (LINK, SUBMODULE) or self.has(name))
        }

    def has(self, name: str) -> bool:
        return self.files.is_file(self.path(name))

    def read(self, name: str) -> bytes | None:
        """With git's line ends, whatever the checkout has."""
        try:
            return self.files.read(self.path(name)).replace(b"\r\n", b"\n") if self.has(name) else None
        except Unreadable:
            return None

    def lines(self, path: str) -> list[bytes]:
        if path not in self._lines:
            self._lines[path] = (self.read(self.name(path)) or b"").splitlines()
        return self._lines[path]

    def policy(self, folder: str) -> Policy:
        with naming_commit(self.files):
            return self.surveyor.policies.at(self.path(folder))

    def imported_whitelist(self, name: str) -> ImportedWhitelist | None:
        """Return the whitelist that a file's harness imports, if there is one."""
        if name not in self.python_files:
            return None
        imported = self.surveyor.imported_whitelists(self.path(name), self.policy(posixpath.dirname(name)))
        return next((each for each in imported if each.odds == "likely"), None)

    def whitelist(self, folder: str, test: str = "") -> Whitelist:
        """Return the tree's own for a folder, or for a test whose harness imports one.

        One in a submodule that cannot be read must not pass for absent.
        """
        if self.imported_whitelist(test):
            with naming_commit(self.files):
                return _in_effect(self.surveyor.policy_of(self.path(test), self.policy(posixpath.dirname(test))))
        above = ancestors(self.path(folder), self.path(""))
        with naming_commit(self.files):
            named = self.surveyor.policies.project(above[0]).config.whitelist
        sought = (path for each in above for path in candidates_in(each))
        for path in [named] if named else sought:
            submodule = self.files.missing_submodule(path)
            if submodule and (named or self.files.exists(path) or self.files.is_folder(os.path.dirname(path))):
                at = f"at {self.files.commit[:10]}" if self.files.commit else "in the working tree"
                raise LintError(
                    f"the whitelist lies in the submodule {submodule}, whose commit {at} is not in this clone; "
                    f"run `git submodule update --init`, and `git fetch` inside it"
                )
            if self.files.exists(path):
                break
        return _in_effect(self.policy(folder))

    def whitelist_at(self, path: str) -> Whitelist:
        with naming_commit(self.files):
            return read_whitelist(path, self.files)

    def survey(self, names: Iterable[str], interest: Interest) -> Survey:
        paths = sorted(
            self.path(name) for name in self.python_files.intersection(names) if not self._is_in_paddle(name)
        )
        with naming_commit(self.files):
            found = self.surveyor.discover(paths, literally=True)
            surveyed = self.surveyor.gather(found, found.files, interest, self._progress)
        found.files = {path: self._merged(policy) for path, policy in found.files.items()}
        return surveyed

    def evidence(self, names: Iterable[str], interest: Interest) -> Evidence:
        surveyed = self.survey(names, interest)
        return Evidence(surveyed.facts, surveyed.policy)

    def _merged(self, policy: Policy) -> Policy:
        if policy not in self._policies:
            whitelist = self.in_effect.get(policy.whitelist.path)
            self._policies[policy] = replace(policy, whitelist=whitelist) if whitelist else policy
        return self._policies[policy]

    @cached_property
    def tests(self) -> set[str]:
        """The files that may hold op tests."""
        return set(filter(self._is_test, self.python_files))

    def _is_test(self, name: str) -> bool:
        triage = self.surveyor.triage(self.policy(posixpath.dirname(name)))
        return not self._is_in_paddle(name) and triage.matters(self.path(name), Interest.TESTS)

    def _imports(self, name: str) -> set[str]:
        return self.surveyor.triage(self.policy(posixpath.dirname(name))).closure(self.path(name))

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        found = dict.fromkeys(self.python_files, b"")
        for name in found:
            with contextlib.suppress(Unreadable):
                found[name] = self.files.read(self.path(name))
        return found

    def depending_on(self, names: Collection[str]) -> set[str]:
        """The tests among these files, and those that import one of them, directly or not."""
        found = self.python_files.intersection(names)
        newest = set(filterfalse(self._is_in_paddle, found))
        paths = set(map(self.path, newest))
        while newest:
            others = filterfalse(self._is_in_paddle, self._naming(newest) - found)
            newest = {name for name in others if not paths.isdisjoint(self._imports(name))}
            found = found | newest
        return set(filter(self._is_test, found))

    def _is_in_paddle(self, name: str) -> bool:
        """Paddle's own package is a library to the tests, unless a file's own text has to do with them."""
        before, package, rest = f"/{name}".partition("/paddle/")
        is_package = self.has(f"{before}{package}__init__.py".removeprefix("/"))
        if not (package and is_package and is_library("paddle." + rest.replace("/", "."))):
            return False
        return not _OF_TESTS.search(self.read(name) or b"")

    def _naming(self, modules: set[str]) -> set[str]:
        """The files that may import one of the modules directly. From inside, a package needs no name."""
        stems = {name.removesuffix(".py").removesuffix("/__init__") for name in modules}
        words = {os.fsencode(posixpath.basename(stem)) for stem in stems}
        if len(words) > _MOST_SEARCHES or "__init__" in stems:
            return self.python_files
        packages = tuple(f"{stem}/" for stem in stems)
        inside = {name for name in self.python_files if name.startswith(packages)}
        return inside | {name for word in words for name, text in self._sources.items() if word in text}

    def mentioning(self, op_types: Collection[str]) -> set[str]:
        """The tests that spell out one of these ops, or import a file that does."""
        if not op_types:
            return set()
        ops = b"|".join(re.escape(each.encode(errors="replace")) for each in op_types)
        quoted = re.compile(rb"""["'](?:%s)["']""" % ops)
        return self.depending_on({name for name, text in self._sources.items() if quoted.search(text)})


def _in_effect(policy: Policy) -> Whitelist:
    return policy.whitelist if policy.choice.is_tied else no_whitelist()


@contextlib.contextmanager
def naming_commit(files: GitTree) -> Iterator[None]:
    """A file of a commit has the path of the one in the checkout, so an error has to say which it means."""
    try:
        yield
    except LintError as error:
        raise LintError(f"at {files.commit[:10]}: {error}" if files.commit else str(error)) from None
