"""The places where a checker runs: forked processes, which contain a crash, or else this process."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Tuple, TypeVar

import numpy as np
import paddle

from no_grad_lint.gradcheck import diagnosis, isolation
from no_grad_lint.gradcheck.checker import Checker
from no_grad_lint.gradcheck.isolation import Death, Worker
from no_grad_lint.gradcheck.outcomes import Description, Outcome
from no_grad_lint.gradcheck.running import devices, settings
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.trials import FIRST, Trial

Answer = TypeVar("Answer")
_Request = Tuple["Trial | None", bool]  # the trial, or None for the description; and whether to get stacks


class LocalHost:
    """Runs trials in this process. A crash ends it, and only a hang in the main thread's Python code is caught."""

    is_local = True

    def __init__(self, checker: Checker, device: str, timeout: float) -> None:
        self._checker = checker
        self._device = device
        self._timeout = timeout
        self._has_lost_device = False

    def describe(self) -> Description | Outcome:
        return self._guard(self._checker.describe)

    def attempt(self, trial: Trial, *, afresh: bool = False) -> Outcome:
        if afresh:
            self._checker = self._checker.renewed()
        return self._guard(lambda: self._checker.attempt(trial, with_stacks=afresh))

    def close(self) -> None:
        """There is nothing to end."""

    def _guard(self, work: Callable[[], Answer]) -> Answer | Outcome:
        if self._has_lost_device:
            return Outcome("skipped", "the device has stopped working")
        alarm = _Alarm(self._timeout)
        with settings.keeping_random_state(self._device), devices.full_precision(self._device):  # noqa: SIM117
            with contextlib.suppress(_Hang), alarm.armed():
                answer = work()
        if failure := devices.find_failure(self._device):
            self._has_lost_device = True
            return diagnosis.of_device_failure(failure)
        if alarm.has_rung:  # Paddle may have turned the exception into an error of its own
            return diagnosis.of_hang(self._timeout)
        return answer


class ForkedHost:
    """Runs trials in a forked process, and in a new one after a crash.

    A fork has only the thread that made it. So a function that needs another, as a compiled one needs its executor's,
    waits there for ever. From then on the trials go to the `fallback`, if there is one.
    """

    def __init__(self, checker: Checker, timeout: float, fallback: LocalHost | None = None) -> None:
        self._checker = checker
        self._timeout = timeout
        self._fallback = fallback
        self.is_local = False
        self._worker: Worker[_Request, Any] = Worker(self._serve)

    def describe(self) -> Description | Outcome:
        answer: Description | Outcome | None = self._ask(None, afresh=False)
        if self._fallback is None or isinstance(answer, Description):
            assert answer is not None
            return answer
        if answer is not None and answer.verdict != "error":
            return answer
        # An error, too, may come from the fork alone, as it does for a pool of processes that the function uses.
        self.is_local = True
        return self._fallback.describe()

    def attempt(self, trial: Trial, *, afresh: bool = False) -> Outcome:
        outcome: Outcome | None = self._ask(trial, afresh)
        if outcome is None:
            assert self._fallback is not None
            return self._fallback.attempt(trial, afresh=afresh)
        return outcome

    def close(self) -> None:
        self._worker.close()

    def _ask(self, trial: Trial | None, afresh: bool) -> Any:
        """Return the checker's answer, or None if it is for the fallback to give."""
        if self.is_local:
            return None
        if afresh:
            self._worker.close()
        # A repeat stalls only in Paddle's signal handler, after a crash that this process must not have.
        answer = self._worker.ask((trial, afresh), self._timeout, ends_stalls=afresh or self._fallback is not None)
        if not isinstance(answer, Death):
            return answer
        if answer.is_stall and not afresh:
            self.is_local = True
            return None
        return diagnosis.of_death(answer, self._timeout)

    def _serve(self, request: _Request) -> Description | Outcome:
        trial, with_stacks = request
        if not with_stacks:
            paddle.disable_signal_handler()  # it prints the native stack, but hangs on a crash within `malloc`
        if trial is None:
            return self._checker.describe()
        return self._checker.attempt(trial, with_stacks=with_stacks)


def host_for(
    sample: Sample, prepare: Callable[[], Sample], timeout: float, *, is_local: bool | None = None
) -> ForkedHost | LocalHost:
    """Return the safest host for a sample, or for the variant of it that `prepare` makes.

    `is_local` is None where either place will do. For a variant it says where the original ran, since a variant may be
    no valid call, and so runs in this process only if it must.
    """
    checker = Checker(prepare, may_fall_back=True)
    local = LocalHost(checker, sample.device, timeout)
    if is_local or not can_fork(sample.device):
        return local
    warm_up()
    return ForkedHost(checker, timeout, fallback=local if is_local is None else None)


def can_fork(device: str) -> bool:
    """Tell whether trials on this device can run in a fork. A device's driver does not survive one."""
    return hasattr(os, "fork") and device == settings.CPU


@functools.lru_cache(maxsize=None)
def warm_up() -> None:
    """Check a harmless function here, so that not every fork has to set up what Paddle makes on first use."""
    ones = np.ones((2, 2))
    sample = Sample.of(lambda x, y: x * y, {0: ones, 1: ones}).to(settings.CPU)
    with settings.keeping_random_state(settings.CPU):
        Checker(sample.prepared).attempt(FIRST)


class _Hang(BaseException):
    """Interrupts an evaluation that takes too long."""


class _Alarm:
    """Interrupts the main thread if there is no heartbeat for some seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = min(seconds, 1e8)  # the timer refuses infinity
        self.has_rung = False

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
            yield
            return
        start = time.monotonic()
        callers_handler = signal.signal(signal.SIGALRM, self._ring)
        callers_delay, callers_interval = signal.setitimer(signal.ITIMER_REAL, self._seconds)
        try:
            with isolation.listening_for_heartbeats(self._put_off):
                yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, callers_handler or signal.SIG_DFL)
            if callers_delay:  # such as a test runner's own timeout
                remaining = max(callers_delay - (time.monotonic() - start), 1e-3)
                signal.setitimer(signal.ITIMER_REAL, remaining, callers_interval)

    def _put_off(self) -> None:
        if self.has_rung:
            raise _Hang
        signal.setitimer(signal.ITIMER_REAL, self._seconds)

    def _ring(self, number: int, frame: object) -> None:
        self.has_rung = True
        raise _Hang
