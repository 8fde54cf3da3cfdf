"""Runs work in a forked process, so that a crash or a hang is an answer."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Generic, NoReturn, TypeVar

Request = TypeVar("Request")
Answer = TypeVar("Answer")

MAX_LOG = 64_000  # bytes kept of what a process prints, from the end
_POLL_SECONDS = 0.05
_STALL_SECONDS = 1
_STALL_TICKS = 5  # hundredths of a second; a process that polls for something uses a few

_parent: Connection | None = None  # in a worker, where its messages go
_listeners: list[Callable[[], object]] = []
_last_heartbeat = 0.0


@dataclass(frozen=True)
class Death:
    """How a worker ended before it had an answer."""

    status: int | None  # its exit status, or minus the signal that killed it; None if it was given up on
    log: str
    note: Any = None  # the last that it sent for this request
    is_stall: bool = False  # it was given up on early, since it only waited


def heartbeat() -> None:
    """Tell whoever waits for this process that it has not hung."""
    global _last_heartbeat
    now = time.monotonic()
    if now - _last_heartbeat < _POLL_SECONDS:
        return
    _last_heartbeat = now
    for listener in _listeners:
        listener()
    if _parent is not None:
        _parent.send(("heartbeat", None))


@contextlib.contextmanager
def listening_for_heartbeats(listener: Callable[[], object]) -> Iterator[None]:
    """Call the listener at each heartbeat of this very process."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def note(value: Any) -> None:
    """Leave something for the `Death` that the next step may bring."""
    if _parent is not None:
        _parent.send(("note", value))


class Worker(Generic[Request, Answer]):
    """A process that answers requests with `serve`. It is forked when it is first needed, and again after a death.

    With a `lifeline` it gets a process group, which ends with it; and if that descriptor becomes readable during a
    request, as a closed pipe does, this process exits.
    """

    def __init__(self, serve: Callable[[Request], Answer], *, lifeline: int | None = None) -> None:
        self._serve = serve
        self._lifeline = lifeline
        self._process: _Process | None = None
        self.log = ""  # what it printed for the last request

    def ask(self, request: Request, timeout: float, *, ends_stalls: bool = False) -> Answer | Death:
        """Return the answer, or a `Death` if the worker ends or gives no sign of life for `timeout` seconds."""
        process = self._process = self._process or _Process(self._serve, self._lifeline)
        try:
            answer: Answer | Death = process.ask(request, timeout, ends_stalls=ends_stalls)
        except BaseException:
            self.close()
            raise
        self.log = process.log
        if isinstance(answer, Death):
            self.close()
        return answer

    def close(self) -> None:
        """End the process, if there is one. The next request gets a new one."""
        process, self._process = self._process, None
        if process is not None:
            process.kill()


class _Process:
    """The parent's side of one fork."""

    def __init__(self, serve: Callable[[Any], Any], lifeline: int | None) -> None:
        self._lifeline = lifeline
        self._status: int | None = None
        self._printed = b""
        self._connection, childs_connection = Pipe()
        self._output, childs_output = os.pipe()
        self._pid = os.fork()
        if lifeline is not None:
            with contextlib.suppress(OSError):  # both sides do it, since either may run first
                os.setpgid(self._pid, 0)
        if self._pid == 0:
            self._connection.close()
            os.close(self._output)
            _serve_forever(serve, childs_connection, childs_output)
        childs_connection.close()
        os.close(childs_output)
        self._open: list[Any] = [self._connection, self._output]

    @property
    def log(self) -> str:
        return self._printed.decode(errors="replace")

    def ask(self, request: Any, timeout: float, *, ends_stalls: bool) -> Any:
        self._printed = b""
        with contextlib.suppress(OSError):  # if it has died, the loop finds that out
            self._connection.send(request)
        last_note = None
        silent_since = time.monotonic()
        stall = _StallWatch(self._pid)
        while True:
            has_ended = self._has_ended()  # asked first, so that what it sent before it ended is still read
            ready = self._wait(0 if has_ended else _POLL_SECONDS)
            if self._output in ready:
                self._read_output()
            if self._connection in ready and (message := self._receive()):
                kind, content = message
                if kind == "answer":
                    return content
                if kind == "note":
                    last_note = content
                silent_since = time.monotonic()
                stall = _StallWatch(self._pid)
            if (has_ended and not ready) or time.monotonic() - silent_since > timeout:
                return Death(self._status, self.log, last_note)
            if ends_stalls and stall.is_stalled():
                return Death(None, self.log, last_note, is_stall=True)
            heartbeat()

    def _wait(self, seconds: float) -> list[Any]:
        """Return what has become readable. Unlike `select.select`, `wait` takes descriptors above 1,023."""
        watched = list(self._open)
        if not watched:  # it is about to end
            seconds /= 50
        if self._lifeline is not None:
            watched.append(self._lifeline)
        ready = wait(watched, seconds)
        if self._lifeline in ready:
            sys.exit(1)
        return ready

    def _read_output(self) -> None:
        data = os.read(self._output, MAX_LOG)
        if not data:
            self._open.remove(self._output)
        self._printed = (self._printed + data)[-MAX_LOG:]

    def _receive(self) -> tuple[str, Any] | None:
        try:
            message: tuple[str, Any] = self._connection.recv()
        except (EOFError, OSError):
            self._open.remove(self._connection)
            return None
        return message

    def _has_ended(self) -> bool:
        if self._status is None:
            pid, status = os.waitpid(self._pid, os.WNOHANG)
            if pid and os.WIFSIGNALED(status):
                self._status = -os.WTERMSIG(status)
            elif pid:
                self._status = os.WEXITSTATUS(status)
        return self._status is not None

    def kill(self) -> None:
        if self._lifeline is not None:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)  # and whatever the work started
        if self._status is None:
            os.kill(self._pid, signal.SIGKILL)
            if self._lifeline is None:
                # Taking a process of Paddle's size apart takes longer than checking a small function.
                threading.Thread(target=os.waitpid, args=(self._pid, 0), daemon=True).start()
            else:
                os.waitpid(self._pid, 0)
        self._connection.close()
        os.close(self._output)


class _StallWatch:
    """Tells whether a process only waits, as it does for a thread that it lost in the fork. It needs Linux."""

    def __init__(self, pid: int) -> None:
        self._path = f"/proc/{pid}/stat"
        self._checked_at = time.monotonic()
        self._ticks: int | None = None

    def is_stalled(self) -> bool:
        """Tell whether the process sleeps, and has used next to no CPU time since the last look."""
        if time.monotonic() - self._checked_at < _STALL_SECONDS / 2:
            return False
        self._checked_at = time.monotonic()
        try:
            with open(self._path, "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
        except OSError:
            return False
        ticks_before, self._ticks = self._ticks, int(fields[11]) + int(fields[12])
        return fields[0] == b"S" and ticks_before is not None and self._ticks - ticks_before <= _STALL_TICKS


def _serve_forever(serve: Callable[[Any], Any], connection: Connection, output: int) -> NoReturn:
    """Answer requests until the parent hangs up. Nothing of the parent's, such as an exit handler, runs afterwards."""
    global _parent
    try:
        import resource  # Windows lacks it

        _parent = connection
        _listeners.clear()
        # The parent's garbage may hold an executor, which crashes if it is destroyed without its threads.
        gc.freeze()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if faulthandler.is_enabled():  # pytest's would write of the crash to the terminal
            faulthandler.enable(output)
        signal.signal(signal.SIGABRT, signal.SIG_DFL)  # Paddle's handler allocates, so it hangs if malloc has aborted
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        # The old streams may be a test runner's, and hold text that the parent has yet to write.
        inherited = sys.stdout, sys.stderr  # noqa: F841  (dropping them would flush them)
        sys.stdout = sys.stderr = open(output, "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
        while True:
            connection.send(("answer", serve(connection.recv())))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
