"""Gets the facts of the files that matter, from the cache or from the workers."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from no_grad_lint.analysis.triage.files import Triage
from no_grad_lint.analysis.triage.scan import Scanner
from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.model.facts import FileFacts, Names, Remark, Span
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.project.config import Config
from no_grad_lint.project.policy import Options, Policies, Policy
from no_grad_lint.project.whitelists import WHITELIST_FILE, Whitelist
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.cache.journal import JournaledFileSystem
from no_grad_lint.survey.cache.run import RunCache
from no_grad_lint.survey.discovery import Discovered, discover
from no_grad_lint.survey.harness_imports import HarnessImports, ImportedWhitelist
from no_grad_lint.survey.job import Job, JobResult, Settings
from no_grad_lint.survey.pool import Pool
from no_grad_lint.survey.worker import Worker

_MAX_DEFAULT_JOBS = 8


@dataclass(frozen=True)
class Survey:
    """The files that were found, and the facts of those that matter."""

    discovered: Discovered
    facts: dict[str, FileFacts]  # in the order of their paths
    files: FileSystem

    def policy(self, path: str) -> Policy:
        """Return the policy of a file, or of a folder that could not be listed."""
        discovered = self.discovered
        return discovered.files.get(path) or discovered.kernel_sources.get(path) or discovered.unlistable[path].policy

    @property
    def whitelists(self) -> list[Whitelist]:
        """Return the whitelists in effect, starting with the one that governs the most files.

        The bundled whitelist, or one that was only guessed, is left out unless it judged a file or is the only one.
        """
        by_use = Counter(self.discovered.files.values()).most_common()
        policies = [policy for policy, _ in by_use] or self.discovered.policies
        in_use = set(map(self.policy, self.facts))
        certain = [policy for policy in policies if policy in in_use or (policy.choice.path and policy.choice.is_tied)]
        by_path = {policy.whitelist.path: policy.whitelist for policy in certain or policies}
        return list(by_path.values())


def survey(paths: Sequence[str], options: Options, interest: Interest, progress: Progress = no_progress) -> Survey:
    """Find the files under some paths, and get the facts of those that are of interest."""
    surveyor = Surveyor(options)
    discovered = surveyor.discover(paths)
    return surveyor.gather(discovered, discovered.files, interest, progress)


class Surveyor:
    """Surveys one view of the file system, which is the disk unless `files` is given. It keeps the facts it has got.

    `adjust` may change the config that is found for a folder. `early_worker` is one that was started on the plain
    disk before there was any work, so that it has loaded the analysis by the time that there is.
    """

    def __init__(
        self,
        options: Options,
        adjust: Callable[[str, Config], Config] | None = None,
        files: FileSystem | None = None,
        *,
        early_worker: Worker | None = None,
    ) -> None:
        self._options = options
        self._early_worker = early_worker
        self._pool: Pool | None = None
        self._cache: RunCache | None = None
        if options.use_cache:
            self.files = files or JournaledFileSystem(options.overlay)
            self._cache = RunCache(options.cache_dir, self.files)
            self.policies = Policies(options, self.files, adjust, self._cache.store)
        else:
            self.files = files or FileSystem(options.overlay)
            self.policies = Policies(options, self.files, adjust)
        self._triages: dict[Settings, Triage] = {}
        self._harness_imports: dict[Settings, HarnessImports] = {}
        self._facts: dict[Job, FileFacts] = {}

    def discover(self, paths: Sequence[str], *, literally: bool = False) -> Discovered:
        """Expand paths into files. Unless they are taken `literally`, a whitelist brings the tests that it judges."""
        if not literally:
            paths = [expanded for path in paths for expanded in (path, *self._tests_importing(path))]
        return discover(paths, self._options, self.files, self.policies, literally=literally)

    def _tests_importing(self, given: str) -> Iterator[str]:
        """Yield the tests that pass sets and whose harness imports the whitelist at a path, if it is one."""
        path = os.path.abspath(given)
        if os.path.basename(path) != WHITELIST_FILE or not self.files.is_file(path):
            return
        policy = self.policies.at(os.path.dirname(path))
        triage = self.triage(policy)
        for test in triage.resolver.walker.python_files(policy.project.root):
            if not (self.files.is_file(test) and triage.matters(test, Interest.SETS)):
                continue
            if any(imported.path == path for imported in self.imported_whitelists(test, policy)):
                yield test

    def imported_whitelists(self, test: str, policy: Policy) -> list[ImportedWhitelist]:
        """Return the whitelists that a test's harnesses import; none if a flag or the config names the whitelist."""
        if policy.config.whitelist:
            return []
        return self._imports_of_harnesses(policy).whitelists(test)

    def policy_of(self, test: str, folder_policy: Policy) -> Policy:
        """Return a test's own policy, in which the whitelist that its harness imports goes before its folder's."""
        project = folder_policy.project
        folder = os.path.dirname(test)
        choice = self.policies.policy(project, folder).choice
        if not folder_policy.config.whitelist:
            choice = self._imports_of_harnesses(folder_policy).choose_whitelist(test, choice)
        return self.policies.with_choice(project, folder, choice)

    def _imports_of_harnesses(self, policy: Policy) -> HarnessImports:
        settings = _triage_settings(policy)
        if settings not in self._harness_imports:
            self._harness_imports[settings] = HarnessImports(self.triage(policy), settings.harness_classes)
        return self._harness_imports[settings]

    def triage(self, policy: Policy) -> Triage:
        return self._triage_for(_triage_settings(policy))

    def _triage_for(self, settings: Settings) -> Triage:
        if settings not in self._triages:
            if self._cache:
                scanner = self._cache.scanner(settings)
            else:
                scanner = Scanner(self.files, settings.whitelist_modules, settings.harness_classes)
            self._triages[settings] = Triage(settings.resolver(self.files), scanner)
        return self._triages[settings]

    def gather(
        self,
        discovered: Discovered,
        paths: Collection[str],
        interest: Interest,
        progress: Progress = no_progress,
        only_if: Callable[[str], bool] | None = None,
        functions: Mapping[str, Names] | None = None,
    ) -> Survey:
        """Get the facts of those of `paths` that are of interest, and settle their policies in `discovered`.

        `only_if` narrows the files further. It is asked while the workers are already busy with the first ones.
        `functions` goes with `Interest.FUNCTIONS`, and has those to look for in each file.
        """
        jobs: list[Job] = []
        done = 0

        def keep(results: Iterable[tuple[Job, JobResult]]) -> None:
            nonlocal done
            for job, result in results:
                self._keep(job, result)
                done += 1
                progress(done, len(jobs))

        with self.workers() as pool:
            for job in self._jobs(discovered, paths, interest, only_if):
                if functions is not None:
                    job = job._replace(functions=functions[job.path])
                jobs.append(job)
                if job in self._facts or self._recall(job):
                    done += 1
                else:
                    keep(pool.submit(job, self._triage_of(job).size_of(job.path)))
            keep(pool.drain())
        if self._cache:
            self._cache.save()

        facts = {job.path: self._facts[job] for job in jobs}
        for folder, unlistable in discovered.unlistable.items():
            facts[folder] = FileFacts(unreadable=(Remark(Span(folder), unlistable.reason),))
        return Survey(discovered, dict(sorted(facts.items())), self.files)

    @contextmanager
    def workers(self) -> Iterator[Pool]:
        """Keep the workers for as long as the block lasts, so that each `gather` in it finds them loaded."""
        if self._pool:
            yield self._pool
            return
        self._pool = Pool(self._options.jobs or default_jobs(), self.files, self._take_early_worker())
        try:
            yield self._pool
        finally:
            self._pool.close()
            self._pool = None

    def _take_early_worker(self) -> Worker | None:
        """Give up the early worker, and return it unless it would see other files than this surveyor does."""
        worker, self._early_worker = self._early_worker, None
        if worker and (self.files.overlay or self.files.left_out):
            worker.close()
            return None
        return worker

    def _jobs(
        self, discovered: Discovered, paths: Collection[str], interest: Interest, only_if: Callable[[str], bool] | None
    ) -> Iterator[Job]:
        """Yield a job for each file of interest as soon as triage has chosen it, so that the workers start early."""
        triages = {policy: self.triage(policy) for policy in set(discovered.files.values())}
        if self._cache:
            paths = self._cache.changed_first(paths)
        for path in paths:
            policy = discovered.files[path]
            triage = triages[policy]
            if not triage.matters(path, interest) or (only_if and not only_if(path)):
                continue
            policy = discovered.files[path] = self.policy_of(path, policy)
            settings = _triage_settings(policy)._replace(pytest_names=policy.pytest_names)
            thorough_job = Job(path, settings, is_thorough=True, libraries=triage.libraries_of(path))
            if interest is not Interest.SETS or thorough_job in self._facts:
                yield thorough_job
            else:
                yield thorough_job._replace(is_thorough=False)

    def _triage_of(self, job: Job) -> Triage:
        return self._triage_for(job.settings._replace(pytest_names=PytestNames()))

    def _recall(self, job: Job) -> bool:
        """Take a file's facts from the cache, and tell whether it had current ones."""
        if self._cache is None:
            return False
        facts = self._cache.recall_facts(job, self._triage_of(job).resolver)
        if facts is None:
            return False
        self._facts[job] = facts
        return True

    def _keep(self, job: Job, result: JobResult) -> None:
        self._facts[job] = result.facts
        if self._cache:
            self._cache.keep_facts(job, result, self._triage_of(job).resolver)


def default_jobs() -> int:
    """Return how many workers to use if the user does not say."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_JOBS)


def _triage_settings(policy: Policy) -> Settings:
    """Return a policy's settings without pytest's, which triage does not depend on."""
    config = policy.config
    return Settings(policy.project.root, config.import_roots, config.harness_class_names, policy.whitelist_modules)
