"""A process that parses and evaluates files. Only it imports libcst, and only it can be killed by a file."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterable
from multiprocessing.connection import Connection

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem

_STACK_BYTES = 128 * 2**20  # parsing and freeing a deep tree recurse on the native stack
_MEMORY_BYTES = 1536 * 2**20
_RECURSION_LIMIT = 12_000
_CONTEXT = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")


class Worker:
    """The parent's handle on a worker process, which starts at once and loads the analysis.

    `others` are the workers that are running already.
    """

    def __init__(self, files: FileSystem, others: Iterable[Worker] = ()) -> None:
        self.connection, worker_end = _CONTEXT.Pipe()
        inherited = [self.connection, *(other.connection for other in others)]
        self._process = _CONTEXT.Process(target=_serve, args=(worker_end, inherited, files), daemon=True)
        self._process.start()
        worker_end.close()

    def close(self) -> None:
        """End the process, if it is still running."""
        self._process.kill()
        self._process.join()
        self.connection.close()

    def describe_exit(self) -> str:
        """Return how the process ended: its exit status, or the signal that killed it."""
        status = self._process.exitcode or 0
        if status >= 0:
            return f"exit status {status}"
        return signal.strsignal(-status) or f"signal {-status}"


def _serve(connection: Connection, inherited: list[Connection], files: FileSystem) -> None:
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
    thread = threading.Thread(target=_load_and_answer, args=(connection, files))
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


def _load_and_answer(connection: Connection, files: FileSystem) -> None:
    try:
        from no_grad_lint.survey.answering import answer_jobs
    except Exception as error:
        connection.send(LintError(f"the parser, libcst, cannot be loaded: {type(error).__name__}: {error}"))
        return
    with contextlib.suppress(EOFError, OSError):  # the parent has hung up
        answer_jobs(connection, files)
