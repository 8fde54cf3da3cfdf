"""Starts the runner in the user's Python, and tells how each run ended."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Any

from no_grad_lint.model.errors import LintError

RUNNER = os.path.join(os.path.dirname(__file__), "runner.py")

_THREAD_LIMITS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_NATIVE_FRAME = re.compile(r"^\d+ +(?:void )?([\w:]+)", re.MULTILINE)  # of the stack that Paddle prints as it dies
_NO_DEVICE = re.compile(r"Cannot use \w+ because[^.\n]*")  # Paddle exits when asked for a place that it lacks
_MAX_CAUSE = 300


@dataclass(frozen=True)
class Ending:
    outcome: str  # a verdict, but never "baseline-failed"
    detail: str
    call: dict[str, Any] | None = None  # the last check that began, as the runner describes it
    missing: str | None = None  # the module that could not be imported


class Sandbox:
    """One runner, which one thread at a time may use."""

    def __init__(self, python: str, scratch: str) -> None:
        self._python, self._scratch = python, scratch
        self._home = tempfile.mkdtemp(dir=scratch)
        self._log = os.path.join(self._home, "runner.log")
        reading, writing = os.pipe()
        self._answers = os.fdopen(reading)
        try:
            with open(self._log, "wb") as log:
                # A session of its own keeps Ctrl-C from it: it ends when its standard input closes.
                self._process = subprocess.Popen(
                    [python, RUNNER, str(writing)],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    cwd=self._home,
                    env=_THREAD_LIMITS | {"PYTHONHASHSEED": "0"} | os.environ,
                    pass_fds=[writing],
                    start_new_session=True,
                    bufsize=0,
                )
        except OSError as error:
            self._answers.close()
            raise LintError(f"cannot run {python}: {error.strerror}; give Paddle's Python with --python") from None
        finally:
            os.close(writing)

    def run(self, job: dict[str, Any], timeout: float) -> Ending:
        folder = tempfile.mkdtemp(dir=self._home)
        result, log = f"{folder}.json", f"{folder}.log"
        places = {"folder": folder, "result": result, "log": log, "bytecode": os.path.join(self._scratch, "bytecode")}
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(json.dumps(job | places | {"timeout": timeout}).encode() + b"\n")
        answer = self._answers.readline()
        shutil.rmtree(folder, ignore_errors=True)
        if not answer:
            cause = _tail(self._log).strip().rpartition("\n")[2] or "it printed nothing"
            raise LintError(
                f"{self._python} did not run the tests ({cause}); --python needs Python 3.8 or later, with Paddle"
            )
        return _ending(json.loads(answer), json.loads(_tail(result) or "{}"), _tail(log), timeout)

    def hang_up(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def wait(self) -> None:
        """A runner that is still importing Paddle does not notice the hang-up, and has no test to end."""
        try:
            self._process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _tail(path: str) -> str:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 1_000_000, 0))
        return file.read().decode(errors="replace")
    return ""


def _ending(answer: dict[str, Any], state: dict[str, Any], log: str, timeout: float) -> Ending:
    call = state.get("call")
    if answer.get("timeout"):
        return Ending("timeout", f"no result within {timeout:g} s", call)
    if "signal" in answer:
        frames = _NATIVE_FRAME.findall(log)
        frame = next((each for each in frames if "Grad" in each and "phi::" in each), frames[-1] if frames else None)
        name = signal.strsignal(answer["signal"]) or f"signal {answer['signal']}"
        return Ending("crash", name + (f" in {frame}" if frame else ""), call)
    if "outcome" not in state and (lacking := _NO_DEVICE.search(log)):
        return Ending("skipped", lacking[0], call)
    if "outcome" not in state:
        last_words = _cause(log[-_MAX_CAUSE:]) or "it printed nothing"
        return Ending("crash", f"the process exited with status {answer['status']}: {last_words}", call)
    return Ending(state["outcome"], _cause(state["detail"]), call, state.get("missing"))


def _cause(message: str) -> str:
    """A line or two. Paddle puts the Python stack that built the op ahead of its error's own words."""
    kind = message.partition(":")[0]
    summary = re.search(r"^\s*(\w+Error: .*|\([A-Z]\w+\) .*)", message.partition("\n")[2], re.MULTILINE)
    text = " ".join((f"{kind}: {summary[1]}" if summary else message).split())
    return text if len(text) <= _MAX_CAUSE else text[: _MAX_CAUSE - 3] + "..."
