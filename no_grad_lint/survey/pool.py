"""Hands files to worker processes, one at a time, so that a worker's death can be blamed on its file.

The standard library's pools either hang when a worker dies, or fail every job in flight.
"""

from __future__ import annotations

import multiprocessing
import signal
import sys
from collections.abc import Iterator
from heapq import heappop, heappush
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.job import Job, JobResult, failure
from no_grad_lint.survey.worker import serve

_CONTEXT = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
_BACKLOG_PER_WORKER = 4  # a new worker has to import libcst, which takes as long as several files do


class Pool:
    """Up to `size` workers, which are started as the jobs pile up. Each is known by its end of a pipe."""

    def __init__(self, size: int, files: FileSystem) -> None:
        self._size = size
        self._files = files
        self._processes: dict[Connection, BaseProcess] = {}
        self._running: dict[Connection, Job] = {}
        self._queue: list[tuple[int, Job]] = []  # a heap with the largest file first, so that none is left for the end

    def submit(self, job: Job, file_size: int) -> list[tuple[Job, JobResult]]:
        """Queue a job, and return the results that are ready by now."""
        heappush(self._queue, (-file_size, job))
        return self._collect(timeout=0)

    def drain(self) -> Iterator[tuple[Job, JobResult]]:
        """Yield the results of all the jobs that remain."""
        while self._queue or self._running:
            yield from self._collect(timeout=None)

    def close(self) -> None:
        for connection in list(self._processes):
            self._stop_worker(connection)

    def _collect(self, timeout: float | None) -> list[tuple[Job, JobResult]]:
        """Wait for results, and keep the workers busy before and after."""
        self._dispatch()
        if not self._running:
            return []
        ready = wait(list(self._running), timeout)
        results = [self._receive(connection) for connection in list(self._running) if connection in ready]
        self._dispatch()
        return results

    def _receive(self, connection: Connection) -> tuple[Job, JobResult]:
        job = self._running.pop(connection)
        try:
            result = connection.recv()
        except (EOFError, OSError):
            cause = self._stop_worker(connection)
            return job, failure(job.path, f"it kills the parser's process ({cause})")
        if isinstance(result, LintError):
            raise result
        return job, result

    def _dispatch(self) -> None:
        """Hand queued jobs to workers until none is free."""
        while self._queue:
            connection = self._free_worker()
            if connection is None:
                return
            _, job = self._queue[0]
            try:
                connection.send(job)
            except OSError:  # it was killed between two jobs
                self._stop_worker(connection)
            else:
                heappop(self._queue)
                self._running[connection] = job

    def _free_worker(self) -> Connection | None:
        """Return an idle worker, or a new one if the backlog is worth it."""
        for connection in self._processes:
            if connection not in self._running:
                return connection
        workers = len(self._processes)
        if workers < self._size and len(self._queue) > workers * _BACKLOG_PER_WORKER:
            return self._start_worker()
        return None

    def _start_worker(self) -> Connection:
        parent_end, worker_end = _CONTEXT.Pipe()
        inherited = [parent_end, *self._processes]
        process = _CONTEXT.Process(target=serve, args=(worker_end, inherited, self._files), daemon=True)
        process.start()
        worker_end.close()
        self._processes[parent_end] = process
        return parent_end

    def _stop_worker(self, connection: Connection) -> str:
        """End a worker, and return how it ended: its exit status, or the signal that killed it."""
        process = self._processes.pop(connection)
        process.kill()
        process.join()
        connection.close()
        status = process.exitcode or 0
        if status >= 0:
            return f"exit status {status}"
        return signal.strsignal(-status) or f"signal {-status}"
