"""The process that parses and evaluates. Only it imports libcst, and only it can be killed by a file."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
import signal
import sys
import threading
import warnings
from functools import lru_cache
from multiprocessing.connection import Connection

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.job import JobResult, failure

_STACK_BYTES = 128 * 2**20  # parsing and freeing a deep tree recurse on the native stack
_MEMORY_BYTES = 1536 * 2**20
_OBJECTS_BETWEEN_COLLECTIONS = 30_000
_RECURSION_LIMIT = 12_000


def serve(connection: Connection, inherited: list[Connection], files: FileSystem) -> None:
    """Answer jobs until the parent hangs up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends this process
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for other in inherited:
        other.close()  # or no worker would see the end of its pipe when the parent dies
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the parser's last words; the parent reports the death
    with contextlib.suppress(OSError):
        _cap_memory()
    warnings.simplefilter("ignore")  # of the code being read
    gc.disable()  # it would scan the trees over and over
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=_answer, args=(connection, files))
    thread.start()
    thread.join()


def _cap_memory() -> None:
    """libcst grows its stack without end for an expression that nests without end."""
    if sys.platform == "linux":
        import resource

        with open("/proc/self/statm") as pages:
            cap = int(pages.read().split()[0]) * resource.getpagesize() + _MEMORY_BYTES
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_AS, (cap, hard))


def _answer(connection: Connection, files: FileSystem) -> None:
    try:
        from no_grad_lint.analysis.analyzer.file import analyze
        from no_grad_lint.analysis.lowered.bodies import forget_if_many
    except Exception as error:
        connection.send(LintError(f"the parser, libcst, cannot be loaded: {type(error).__name__}: {error}"))
        return

    resolver_for = lru_cache(maxsize=None)(lambda settings: settings.resolver(files))
    files.journal = None  # the parent keeps it
    gc.freeze()
    try:
        while True:
            path, settings, is_thorough = connection.recv()
            files.start_snapshot()
            try:
                resolver = resolver_for(settings)
                facts = analyze(
                    path,
                    resolver,
                    settings.harness_classes,
                    settings.whitelist_modules,
                    settings.pytest_names,
                    is_thorough,
                )
                answer = pickle.dumps(JobResult(facts, files.snapshot_digests()))
            except MemoryError:
                answer = pickle.dumps(failure(path, "its analysis ran out of memory"))
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                answer = pickle.dumps(failure(path, f"no-grad-lint failed on it, which is a bug: {cause}"))
            connection.send_bytes(answer)
            if forget_if_many():
                gc.collect()
            if gc.get_count()[0] > _OBJECTS_BETWEEN_COLLECTIONS:
                gc.collect(0)
    except (EOFError, OSError):
        return
