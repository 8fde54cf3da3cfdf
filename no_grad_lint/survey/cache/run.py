"""The cache as one run uses it."""

from __future__ import annotations

import os
from collections.abc import Collection

from no_grad_lint.analysis.triage.scan import Scanner
from no_grad_lint.model.facts import FileFacts
from no_grad_lint.source.files import FileSystem, is_within, relative
from no_grad_lint.source.imports import Resolver
from no_grad_lint.survey.cache import codec
from no_grad_lint.survey.cache.journal import JournaledFileSystem, StampedDigests
from no_grad_lint.survey.cache.scans import CachingScanner
from no_grad_lint.survey.cache.store import JsonStore
from no_grad_lint.survey.job import Job, JobResult, Settings

_DIGESTS_WORTH_STORING = 20  # fewer files are hashed sooner than all the digests are written


class RunCache:
    """Recalls and keeps the digests, scans and facts of one view of the file system."""

    def __init__(self, folder: str | None, files: FileSystem) -> None:
        self.store = JsonStore(folder)
        self._files = files
        # A view of a commit has no journal, as its files have no stamps.
        self._disk = files if isinstance(files, JournaledFileSystem) else None
        self._scanners: list[CachingScanner] = []
        self._stored_digests: dict[str, StampedDigests] = {}  # by the root of each project

    def scanner(self, settings: Settings) -> Scanner:
        """Return a scanner for a project, which knows what earlier runs have learned of its files."""
        root = settings.root
        if self._disk and root not in self._stored_digests:
            self._stored_digests[root] = self.store.get(("digests", root)) or {}
            self._disk.add_earlier_digests(self._stored_digests[root])
        scanner = CachingScanner(self._files, settings.whitelist_modules, settings.harness_classes, self.store)
        self._scanners.append(scanner)
        return scanner

    def changed_first(self, paths: Collection[str]) -> Collection[str]:
        """Put the files that may have changed first, so that a worker can start on them while the rest is recalled."""
        if self._disk is None:
            return paths
        return sorted(paths, key=self._disk.is_unchanged)

    def recall_facts(self, job: Job, resolver: Resolver) -> FileFacts | None:
        """Return the cached facts for a job, or None unless they are current."""
        entry = self.store.get(_facts_key(job, self._files.digest(job.path)))
        if not entry:
            return None
        root = job.settings.root
        facts = codec.decode(entry["facts"], root)
        digests = {os.path.normpath(os.path.join(root, name)): digest for name, digest in entry["read"]}
        if self._are_current(facts, digests, resolver):
            return facts
        return None

    def keep_facts(self, job: Job, result: JobResult, resolver: Resolver) -> None:
        facts, digests = result
        # Checking what the worker read also enters it in this process's journal.
        if self._disk and not (digests and self._are_current(facts, digests, resolver)):
            self._disk.mark_incomplete()
        if digests and job.path in digests:
            root = job.settings.root
            read = [(relative(path, root), digest) for path, digest in digests.items()]
            self.store.put(_facts_key(job, digests[job.path]), {"read": read, "facts": codec.encode(facts, root)})

    def _are_current(self, facts: FileFacts, digests: dict[str, str], resolver: Resolver) -> bool:
        """Tell whether all that was read for some facts is unchanged, and their imports lead where they did."""
        if any(self._files.digest(path) != digest for path, digest in digests.items()):
            return False
        return all(resolver.find(imported.module, imported.importer) == imported.path for imported in facts.imports)

    def save(self) -> None:
        """Store the scans and the digests that are new."""
        for scanner in self._scanners:
            scanner.save()
        if self._disk is None:
            return
        for root, stored in self._stored_digests.items():
            unsaved = {
                path: entry
                for path, entry in self._disk.new_digests().items()
                if stored.get(path) != entry and is_within(path, root)
            }
            if len(unsaved) >= _DIGESTS_WORTH_STORING:
                stored |= unsaved
                self.store.put(("digests", root), stored)


def _facts_key(job: Job, content_digest: str) -> object:
    """Return the key of a job's facts. Its paths are relative, so that a copy of the project finds them too."""
    root = job.settings.root
    import_roots = tuple(relative(folder, root) for folder in job.settings.import_roots)
    settings = job.settings._replace(root="", import_roots=import_roots)
    libraries = [[relative(path, root) for path in paths] for paths in job.libraries]
    return "facts", relative(job.path, root), content_digest, job.is_thorough, settings, libraries, job.functions
