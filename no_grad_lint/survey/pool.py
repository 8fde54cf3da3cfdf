"""Hands files to worker processes, one at a time, so that a worker's death names its file.

The standard pools either hang then, or fail every job in flight.
"""

from __future__ import annotations

import multiprocessing
import signal
import sys
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.job import Job, JobResult, failure
from no_grad_lint.survey.worker import serve

_CONTEXT = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
_BACKLOG_PER_WORKER = 4  # a new worker has to import libcst, which takes as long as several files


class Pool:
    def __init__(self, size: int, files: FileSystem) -> None:
        self._size, self._files = size, files
        self._processes: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, Job] = {}
        self._queue: list[tuple[int, Job]] = []  # a heap, so that a large file is not left for the end

    def submit(self, job: Job, size: int) -> Iterator[tuple[Job, JobResult]]:
        """Queue a job, and give the outcomes that are ready."""
        heappush(self._queue, (-size, job))
        return self._exchange(timeout=0)

    def drain(self) -> Iterator[tuple[Job, JobResult]]:
        while self._queue or self._busy:
            yield from self._exchange(timeout=None)

    def close(self) -> None:
        for connection in list(self._processes):
            self._bury(connection)

    def _exchange(self, timeout: float | None) -> Iterator[tuple[Job, JobResult]]:
        self._dispatch()
        done = []
        ready = wait(list(self._busy), timeout) if self._busy else []
        for connection in [each for each in self._busy if each in ready]:
            job = self._busy.pop(connection)
            try:
                answer = connection.recv()
                if isinstance(answer, LintError):
                    raise answer
                done.append((job, answer))
            except (EOFError, OSError):
                done.append((job, failure(job.path, f"it kills the parser's process ({self._bury(connection)})")))
        self._dispatch()
        return iter(done)

    def _dispatch(self) -> None:
        while self._queue:
            idle = next((each for each in self._processes if each not in self._busy), None)
            if idle is None:
                running = len(self._processes)
                if running >= self._size or len(self._queue) <= running * _BACKLOG_PER_WORKER:
                    return
                idle = self._start()
            try:
                idle.send(self._queue[0][1])
            except OSError:  # killed between two jobs
                self._bury(idle)
            else:
                self._busy[idle] = heappop(self._queue)[1]

    def _start(self) -> Connection:
        connection, process = _new_worker(self._processes, self._files)
        self._processes[connection] = process
        return connection

    def _bury(self, connection: Connection) -> str:
        """End a worker, and say how it ended."""
        status = _end(connection, self._processes.pop(connection))
        return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"


def _new_worker(others: Iterable[Connection], files: FileSystem) -> tuple[Connection, BaseProcess]:
    ours, theirs = _CONTEXT.Pipe()
    process = _CONTEXT.Process(target=serve, args=(theirs, [ours, *others], files), daemon=True)
    process.start()
    theirs.close()
    return ours, process


def _end(connection: Connection, process: BaseProcess) -> int:
    process.kill()
    process.join()
    connection.close()
    return process.exitcode or 0
