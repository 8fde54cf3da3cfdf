"""Hands each job to a file's process, and starts a new one when that has died or the file changes."""

from __future__ import annotations

import contextlib
import re
import sys

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.isolation import Death, Worker
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.probe.runner.file_server import FileServer
from no_grad_lint.probe.runner.messages import CPU, Attempt, Failed, Job, Request, SampleRequest

_NO_DEVICE = re.compile(r"Cannot use \w+ because[^.\n]*")  # Paddle exits when asked for a place that it lacks


class Supervisor:
    def __init__(self) -> None:
        self._folder: str | None = None
        self._worker: Worker[Request[object], object] | None = None

    def do(self, job: Job) -> object:
        """Return the answer to a job's request, or `Failed`."""
        request = job.request
        if request.needs_own_process:
            with contextlib.closing(_new_worker(job)) as worker:
                return _ask(worker, job)
        runs_trials_itself = job.file.device != CPU
        needs_fresh_process = isinstance(request, SampleRequest) and request.needs_fresh_process
        if job.folder != self._folder or (runs_trials_itself and needs_fresh_process):
            self.close()
        if self._worker is None:
            self._folder, self._worker = job.folder, _new_worker(job)
        answer = _ask(self._worker, job)
        if isinstance(answer, Failed) and answer.outcome.cause == diagnosis.DEVICE_FAILURE:
            self._worker.close()  # only a new process can start the device again
        elif runs_trials_itself and isinstance(request, Attempt):
            # An XPU falls back to the CPU even when that is switched off, and only the log tells.
            return diagnosis.of_fallback(self._worker.log) or answer
        return answer

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()
        self._folder = self._worker = None


def _new_worker(job: Job) -> Worker[Request[object], object]:
    return Worker(FileServer(job).serve, lifeline=sys.stdin.fileno())


def _ask(worker: Worker[Request[object], object], job: Job) -> object:
    # With its signal handler on, which prints the stack, Paddle hangs on a crash within `malloc`.
    may_stall = job.file.device != CPU and isinstance(job.request, Attempt) and job.request.afresh
    answer = worker.ask(job.request, job.file.timeout, ends_stalls=may_stall)
    if not isinstance(answer, Death):
        return answer
    has_exited = answer.status is not None and answer.status >= 0
    if has_exited and (lacking := _NO_DEVICE.search(answer.log)):
        return Failed(Outcome("skipped", lacking[0]))
    return Failed(diagnosis.of_death(answer, job.file.timeout), call=answer.note)
