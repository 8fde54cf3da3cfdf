"""The process that parses and evaluates files. Only it imports libcst, and only it can be killed by a file."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import signal
import sys
import threading
import warnings
from functools import cache, lru_cache
from multiprocessing.connection import Connection

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem, digest
from no_grad_lint.source.imports import Resolver
from no_grad_lint.survey.job import Job, JobResult, Settings, failure

_STACK_BYTES = 128 * 2**20  # parsing and freeing a deep tree recurse on the native stack
_MEMORY_BYTES = 1536 * 2**20
_OBJECTS_BETWEEN_COLLECTIONS = 800_000  # most are trees that stay in use, so a short run never collects at all
_RECURSION_LIMIT = 12_000

_cached_digest = lru_cache(maxsize=16)(digest)  # nearly every job reads the harness


def serve(connection: Connection, inherited: list[Connection], files: FileSystem) -> None:
    """Set this process up, and answer jobs until the parent hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends this process
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for other in inherited:
        other.close()  # or no worker would see the end of its pipe when the parent dies
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a dying parser prints there, and the parent reports the death
    with contextlib.suppress(OSError):
        _cap_memory()
    warnings.simplefilter("ignore")  # they would be about the code being read
    gc.disable()  # it would scan the syntax trees over and over, so garbage is collected between jobs
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)  # only a new thread can have a larger stack
    thread = threading.Thread(target=_answer_jobs, args=(connection, files))
    thread.start()
    thread.join()


def _cap_memory() -> None:
    """Limit this process's memory, since libcst grows its stack without end for an expression that nests so."""
    if sys.platform == "linux":
        import resource

        with open("/proc/self/statm") as statistics:
            pages_in_use = int(statistics.read().split()[0])
        cap = pages_in_use * resource.getpagesize() + _MEMORY_BYTES
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_AS, (cap, hard))


def _answer_jobs(connection: Connection, files: FileSystem) -> None:
    try:
        from no_grad_lint.analysis.lowered.bodies import clear_caches_if_full
    except Exception as error:
        connection.send(LintError(f"the parser, libcst, cannot be loaded: {type(error).__name__}: {error}"))
        return

    @cache
    def resolver_for(settings: Settings) -> Resolver:
        return settings.resolver(files)

    gc.freeze()
    with contextlib.suppress(EOFError, OSError):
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
    from no_grad_lint.analysis.analyzer.file import analyze

    settings = job.settings
    resolver.files.start_snapshot()
    facts = analyze(
        job.path, resolver, settings.harness_classes, settings.whitelist_modules, settings.pytest_names, job.is_thorough
    )
    digests = {}
    for path, data in resolver.files.snapshot().items():
        digests[path] = "" if data is None else _cached_digest(data)
    return JobResult(facts, digests)
