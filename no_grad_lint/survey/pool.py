"""Hands files to worker processes, one at a time, so that a worker's death can be blamed on its file.

The standard library's pools either hang when a worker dies, or fail every job in flight.
"""

from __future__ import annotations

from collections.abc import Iterator
from heapq import heappop, heappush
from multiprocessing.connection import wait

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem
from no_grad_lint.survey.job import Job, JobResult, failure
from no_grad_lint.survey.worker import Worker

_BACKLOG_PER_WORKER = 4  # a new worker has to import libcst, which takes as long as several files do


class Pool:
    """Up to `size` workers, which are started as the jobs pile up. It takes over a `first_worker` that is running."""

    def __init__(self, size: int, files: FileSystem, first_worker: Worker | None = None) -> None:
        self._size = size
        self._files = files
        self._workers = [first_worker] if first_worker else []
        self._running: dict[Worker, Job] = {}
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
        for worker in list(self._workers):
            self._remove(worker)

    def _collect(self, timeout: float | None) -> list[tuple[Job, JobResult]]:
        """Wait for results, and keep the workers busy before and after."""
        self._dispatch()
        if not self._running:
            return []
        ready = wait([worker.connection for worker in self._running], timeout)
        results = [self._receive(worker) for worker in list(self._running) if worker.connection in ready]
        self._dispatch()
        return results

    def _receive(self, worker: Worker) -> tuple[Job, JobResult]:
        job = self._running.pop(worker)
        try:
            result = worker.connection.recv()
        except (EOFError, OSError):
            self._remove(worker)
            return job, failure(job.path, f"it kills the parser's process ({worker.describe_exit()})")
        if isinstance(result, LintError):
            raise result
        return job, result

    def _dispatch(self) -> None:
        """Hand queued jobs to workers until none is free."""
        while self._queue:
            worker = self._free_worker()
            if worker is None:
                return
            _, job = self._queue[0]
            try:
                worker.connection.send(job)
            except OSError:  # it was killed between two jobs
                self._remove(worker)
            else:
                heappop(self._queue)
                self._running[worker] = job

    def _free_worker(self) -> Worker | None:
        """Return an idle worker, or a new one if the backlog is worth it."""
        for worker in self._workers:
            if worker not in self._running:
                return worker
        count = len(self._workers)
        if count >= self._size or len(self._queue) <= count * _BACKLOG_PER_WORKER:
            return None
        worker = Worker(self._files, others=self._workers)
        self._workers.append(worker)
        return worker

    def _remove(self, worker: Worker) -> None:
        self._workers.remove(worker)
        worker.close()
