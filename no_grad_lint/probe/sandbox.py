"""Starts runners in the user's Python, and hands them jobs."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from typing import Any

from no_grad_lint.gradcheck.diagnosis import LOGGING_FALLBACKS
from no_grad_lint.model.errors import LintError
from no_grad_lint.probe.runner.messages import CPU, PROTOCOL, Job

RUNNER = os.path.join(os.path.dirname(__file__), "runner", "__main__.py")

# The user's own settings come before these.
_DEFAULTS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
_ON_CPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}  # the trials run in forks, which no driver survives
_ON_DEVICE = {**LOGGING_FALLBACKS, "NVIDIA_TF32_OVERRIDE": "0"}  # TF32 is too coarse to pass for float32
_TAIL = 4000  # bytes of a runner's log in which its last words are sought


class Sandboxes:
    """A runner for each thread that asks. `device` is where trials run, or None if the tests choose."""

    def __init__(self, python: str, scratch: str, device: str | None) -> None:
        self.python = python
        self.bytecode = os.path.join(scratch, "bytecode")
        self._scratch = scratch
        self._environment = _DEFAULTS | os.environ
        self._flags = []
        if device == CPU:
            self._environment |= _ON_CPU
        elif device is not None:
            self._environment |= _ON_DEVICE
            self._flags = ["--no-preload"]
        self._own = threading.local()
        self._lock = threading.Lock()
        self._started: list[_Sandbox] | None = []  # None once closed

    def scratch_folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)

    def run(self, job: Job) -> Any:
        with self._lock:
            if self._started is None:
                raise LintError("the probe was stopped")
            if not hasattr(self._own, "sandbox"):
                home = tempfile.mkdtemp(dir=self._scratch)
                self._own.sandbox = _Sandbox(self.python, self._flags, home, self._environment)
                self._started.append(self._own.sandbox)
        return self._own.sandbox.run(job)

    def close(self) -> None:
        with self._lock:
            started, self._started = self._started or [], None
        for sandbox in started:
            sandbox.hang_up()
        for sandbox in started:
            sandbox.wait()


class _Sandbox:
    def __init__(self, python: str, flags: list[str], home: str, environment: Mapping[str, str]) -> None:
        self._python = python
        self._log = os.path.join(home, "runner.log")  # only its own output, and not its workers'
        reading, writing = os.pipe()
        self._answers = os.fdopen(reading, "rb")
        try:
            with open(self._log, "wb") as log:
                # A session of its own keeps Ctrl-C from it. It ends when its standard input closes.
                self._process = subprocess.Popen(
                    [python, RUNNER, str(writing), *flags],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    cwd=home,
                    env=environment,
                    pass_fds=[writing],
                    start_new_session=True,
                    bufsize=0,
                )
        except OSError as error:
            self._answers.close()
            raise LintError(f"cannot run {python}: {error.strerror}; give Paddle's Python with --python") from None
        finally:
            os.close(writing)

    def run(self, job: Job) -> Any:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # if it has ended, reading tells
            self._process.stdin.write(pickle.dumps(job, PROTOCOL))
        try:
            return pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            raise LintError(
                f"{self._python} did not run the tests ({self._last_words() or 'it printed nothing'}); "
                "--python needs Python 3.8 or later, with Paddle"
            ) from None

    def _last_words(self) -> str:
        with contextlib.suppress(OSError), open(self._log, "rb") as file:
            file.seek(max(os.path.getsize(self._log) - _TAIL, 0))
            return file.read().decode(errors="replace").strip().rpartition("\n")[2]
        return ""

    def hang_up(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def wait(self) -> None:
        """Wait for the runner to end. One that is still importing Paddle notices nothing, and has no test to end."""
        try:
            self._process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
