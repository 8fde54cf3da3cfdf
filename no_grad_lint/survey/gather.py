"""Gets the facts of the files that matter, from the cache or from the workers."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from no_grad_lint.analysis.triage.files import Interest, Triage
from no_grad_lint.model.facts import FileFacts, Remark, Span
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.config import Config
from no_grad_lint.project.policy import Choice, Options, Policies, Policy
from no_grad_lint.project.whitelists import FILE_NAME, Whitelist
from no_grad_lint.source.files import FileSystem, is_within, relative
from no_grad_lint.source.journal import Journal
from no_grad_lint.survey.cache import codec
from no_grad_lint.survey.cache.store import Cache
from no_grad_lint.survey.discovery import Discovered, discover
from no_grad_lint.survey.harness_imports import HarnessImports, ImportedWhitelist
from no_grad_lint.survey.job import Job, JobResult, Settings

if TYPE_CHECKING:
    from no_grad_lint.survey.pool import Pool


_WORTH_STORING = 20  # new stamps; fewer files are hashed sooner than all the stamps are written


@dataclass(frozen=True)
class Survey:
    found: Discovered
    facts: dict[str, FileFacts]  # of the files that matter, in the order of their paths
    files: FileSystem

    def policy(self, path: str) -> Policy:
        return self.found.files.get(path) or self.found.unlistable[path][0]

    @property
    def whitelists(self) -> list[Whitelist]:
        """The one that governs the most files comes first. A guess, or the bundled one, gives way to those in use."""
        policies = [policy for policy, _ in Counter(self.found.files.values()).most_common()] or self.found.policies
        in_use = set(map(self.policy, self.facts))
        policies = [
            each for each in policies if each in in_use or (each.choice.path and each.choice.is_tied)
        ] or policies
        return list({policy.whitelist.path: policy.whitelist for policy in policies}.values())


def survey(paths: Sequence[str], options: Options, interest: Interest, progress: Progress = no_progress) -> Survey:
    surveyor = Surveyor(options)
    found = surveyor.discover(paths)
    return surveyor.gather(found, found.files, interest, progress)


class Surveyor:
    """One view of the file system. Facts that it has got once it keeps."""

    def __init__(
        self, options: Options, adjust: Callable[[str, Config], Config] | None = None, files: FileSystem | None = None
    ) -> None:
        self._options = options
        self.files = files or FileSystem(options.overlay)
        self._cache = Cache(options.cache_dir) if options.use_cache else None
        if self._cache and files is None:
            self.files.journal = Journal()
        self.policies = Policies(options, self.files, adjust, self._cache)
        self._triages: dict[Settings, Triage] = {}
        self._harness_imports: dict[Settings, HarnessImports] = {}
        self._trusted: dict[str, dict[str, Any]] = {}  # by root, as the cache has them
        self._facts: dict[Job, FileFacts] = {}

    def discover(self, paths: Sequence[str], *, literally: bool = False) -> Discovered:
        if not literally:
            paths = [governed for path in paths for governed in (path, *self._tests_importing(path))]
        return discover(paths, self._options, self.files, self.policies, literally)

    def _tests_importing(self, given: str) -> list[str]:
        """If a path is that of a whitelist, return the tests that pass sets and whose harness imports it."""
        path = os.path.abspath(given)
        if os.path.basename(path) != FILE_NAME or not self.files.is_file(path):
            return []
        policy = self.policies.at(os.path.dirname(path))
        triage = self.triage(policy)
        return [
            test
            for test in triage.resolver.walker.python_files(policy.project.root)
            if self.files.is_file(test) and triage.matters(test, Interest.SETS)
            if any(imported.path == path for imported in self.imported_whitelists(test, policy))
        ]

    def imported_whitelists(self, test: str, policy: Policy) -> list[ImportedWhitelist]:
        """Return those of a test's harnesses, given its folder's policy; none if a flag or the config names one."""
        return [] if policy.config.whitelist else self._imports_of_harnesses(policy).whitelists(test)

    def _imports_of_harnesses(self, policy: Policy) -> HarnessImports:
        settings = _triage_settings(policy)
        if settings not in self._harness_imports:
            self._harness_imports[settings] = HarnessImports(self.triage(policy), settings.harness_classes)
        return self._harness_imports[settings]

    def policy_of(self, test: str, policy: Policy) -> Policy:
        """Return the policy of a test, given its folder's. The whitelist that its harness imports comes first."""
        imported = self.imported_whitelists(test, policy)
        folder = os.path.dirname(test)
        by_search = self.policies.policy(policy.project, folder).choice
        rivals = {each.path for each in imported}
        if by_search.path and by_search.is_tied:
            rivals.add(by_search.path)
        likely = [each.path for each in imported if each.odds == "likely"]
        if likely:
            choice = Choice(likely[0], True, frozenset(likely) - {likely[0]}, frozenset(rivals) - {likely[0]})
        elif not policy.config.whitelist and self._imports_of_harnesses(policy).has_lists_in_its_harness(test):
            choice = by_search._replace(is_tied=False)  # a whitelist is read only from a file of its own
        else:
            choice = by_search._replace(rivals=frozenset(rivals) - {by_search.path})
        return self.policies.with_choice(policy.project, folder, choice)

    def triage(self, policy: Policy) -> Triage:
        return self._triage(_triage_settings(policy))

    def _triage(self, settings: Settings) -> Triage:
        if settings not in self._triages:
            known = (self._cache.get(_scan_key(settings)) or {}) if self._cache else None
            if self._cache and self.files.journal:
                self._trusted[settings.root] = self._cache.get(("stamps", settings.root)) or {}
                self.files.trusted |= self._trusted[settings.root]
            self._triages[settings] = Triage(settings.resolver(self.files), settings.whitelist_modules, known)
        return self._triages[settings]

    def gather(
        self, found: Discovered, paths: Collection[str], interest: Interest, progress: Progress = no_progress
    ) -> Survey:
        """Get the facts of those of `paths` that are of interest, and settle their policies in `found`."""
        wanted: list[Job] = []
        done = 0
        pool: Pool | None = None
        triages = {policy: self.triage(policy) for policy in set(found.files.values())}

        def keep(outcomes: Iterable[tuple[Job, JobResult]]) -> None:
            nonlocal done
            for job, outcome in outcomes:
                self._keep(job, outcome)
                done += 1
                progress(done, len(wanted))

        try:
            for path in sorted(paths, key=self.files.is_trusted):  # a worker can start while the rest is recalled
                policy = found.files[path]
                if not triages[policy].matters(path, interest):
                    continue
                found.files[path] = policy = self.policy_of(path, policy)
                job = Job(path, _settings(policy), interest is not Interest.SETS)
                if (thorough := job._replace(is_thorough=True)) in self._facts:
                    job = thorough
                wanted.append(job)
                if job in self._facts or self._recall(job):
                    done += 1
                else:
                    pool = pool or self._new_pool()
                    keep(pool.submit(job, self.files.size(path)))
            keep(pool.drain() if pool else ())
        finally:
            if pool:
                pool.close()
        self._save_scans()
        facts = {job.path: self._facts[job] for job in wanted}
        for folder, (_, why) in found.unlistable.items():
            facts[folder] = FileFacts(unreadable=(Remark(Span(folder), why),))
        return Survey(found, dict(sorted(facts.items())), self.files)

    def _new_pool(self) -> Pool:
        from no_grad_lint.survey.pool import Pool

        return Pool(self._options.jobs or default_jobs(), self.files)

    def _recall(self, job: Job) -> bool:
        """Take a file's facts from the cache, if they are current."""
        entry = self._cache and self._cache.get(_facts_key(job, self.files.digest(job.path)))
        if not entry:
            return False
        root = job.settings.root
        facts = codec.decode(entry["facts"], root)
        if not self._are_current(
            job, facts, {os.path.normpath(os.path.join(root, path)): was for path, was in entry["read"]}
        ):
            return False
        self._facts[job] = facts
        return True

    def _are_current(self, job: Job, facts: FileFacts, digests: dict[str, str]) -> bool:
        """Whether all that was read for them is unchanged, and their imports lead where they did."""
        find = self._triage(job.settings._replace(pytest_names=PytestNames())).resolver.find
        return all(self.files.digest(path) == was for path, was in digests.items()) and all(
            find(each.module, each.importer) == each.path for each in facts.imports
        )

    def _keep(self, job: Job, outcome: JobResult) -> None:
        self._facts[job], digests = outcome
        if self.files.journal and not (digests and self._are_current(job, outcome.facts, digests)):
            self.files.journal.is_whole = False
        if self._cache and digests and job.path in digests:
            root = job.settings.root
            read = [(relative(path, root), digest) for path, digest in digests.items()]
            self._cache.put(
                _facts_key(job, digests[job.path]), {"read": read, "facts": codec.encode(outcome.facts, root)}
            )

    def _save_scans(self) -> None:
        if self._cache is None:
            return
        for settings, triage in self._triages.items():
            if scans := triage.scans_to_keep():
                self._cache.put(_scan_key(settings), scans)
        for root, stored in self._trusted.items():
            news = {path: each for path, each in self.files.trusted.items() if stored.get(path) is not each}
            if len(news := {path: each for path, each in news.items() if is_within(path, root)}) >= _WORTH_STORING:
                stored |= news
                self._cache.put(("stamps", root), stored)


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)


def _triage_settings(policy: Policy) -> Settings:
    config = policy.config
    return Settings(policy.project.root, config.import_roots, config.harness_classes, policy.whitelist_modules)


def _settings(policy: Policy) -> Settings:
    return _triage_settings(policy)._replace(pytest_names=policy.pytest_names)


def _facts_key(job: Job, content: str) -> object:
    settings = job.settings
    roots = [relative(folder, settings.root) for folder in settings.import_roots]
    return (
        "facts",
        relative(job.path, settings.root),
        content,
        job.is_thorough,
        roots,
        settings.harness_classes,
        settings.whitelist_modules,
        settings.pytest_names,
    )


def _scan_key(settings: Settings) -> object:
    return "scans", settings.whitelist_modules
