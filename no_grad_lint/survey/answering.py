"""The loop that a worker runs: it takes a job, analyzes the file, and sends back its facts."""

from __future__ import annotations

import gc
import pickle
from functools import cache, lru_cache
from multiprocessing.connection import Connection

from no_grad_lint.analysis.analyzer.file import analyze
from no_grad_lint.analysis.lowered.bodies import clear_caches_if_full
from no_grad_lint.source.files import FileSystem, digest
from no_grad_lint.source.imports import Resolver
from no_grad_lint.survey.job import Job, JobResult, Settings, failure

_OBJECTS_BETWEEN_COLLECTIONS = 600_000  # most are trees that stay in use, so a short run never collects at all

_cached_digest = lru_cache(maxsize=16)(digest)  # nearly every job reads the harness


def answer_jobs(connection: Connection, files: FileSystem) -> None:
    """Answer jobs until the connection closes. Garbage is collected only between two jobs."""

    @cache
    def resolver_for(settings: Settings) -> Resolver:
        return settings.resolver(files)

    gc.freeze()
    while True:
        job = connection.recv()
        connection.send_bytes(_answer(job, resolver_for(job.settings)))
        if clear_caches_if_full():
            gc.collect()
        elif gc.get_count()[0] > _OBJECTS_BETWEEN_COLLECTIONS:
            gc.collect(0)


def _answer(job: Job, resolver: Resolver) -> bytes:
    """Return a job's result, pickled. Whatever goes wrong becomes a finding on that one file."""
    try:
        return pickle.dumps(_analyze(job, resolver))
    except MemoryError:
        reason = "its analysis ran out of memory"
    except Exception as error:
        reason = f"no-grad-lint failed on it, which is a bug: {type(error).__name__}: {error}"
    return pickle.dumps(failure(job.path, reason))


def _analyze(job: Job, resolver: Resolver) -> JobResult:
    settings = job.settings
    resolver.files.start_snapshot()
    facts = analyze(
        job.path,
        resolver,
        settings.harness_classes,
        settings.whitelist_modules,
        settings.pytest_names,
        job.is_thorough,
        job.libraries,
        job.functions,
    )
    digests = {}
    for path, data in resolver.files.snapshot().items():
        digests[path] = "" if data is None else _cached_digest(data)
    return JobResult(facts, digests)
