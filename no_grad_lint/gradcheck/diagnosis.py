"""Reads Paddle's errors, its log and its native stacks."""

from __future__ import annotations

import itertools
import os
import re
import signal
import sys
import traceback
from dataclasses import replace

from no_grad_lint.gradcheck.isolation import Death
from no_grad_lint.gradcheck.outcomes import Outcome

_MAX_DETAIL = 300
_NATIVE_FRAME = re.compile(r"^\d+ +(?:[^(<\n]* )?([\w:]+)[(<]", re.MULTILINE)
_SUMMARY = re.compile(r"^\s*(\w+Error: \S.*|\([A-Z]\w+\) \S.*)", re.MULTILINE)
_PYTHON_FRAMES = re.compile(r"\n\s*At:\n.*", re.DOTALL)  # Paddle adds them to what a backward in Python raises
_PYTHON_FRAME = re.compile(r"^ *(.+)\((\d+)\): (\S+)$", re.MULTILINE)
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

DEVICE_FAILURE = "an error of the device"  # a cause

# Paddle's own errors start with a code and name a place in its source. "External" wraps somebody else's.
_PADDLES_OWN = re.compile(r"\((?!External\))[A-Z]\w+\) .*\(at [^()]*paddle[/\\](?:phi|fluid)[/\\][^()]*\)", re.DOTALL)
_NO_DERIVATIVE = re.compile(
    r"doesn't have any grad ?op"
    r"|kernel\b.*\b\w+_grad`? is not registered"
    r"|(?:\b|_)(?:grad\w*|backward|derivative)\b.*\b(?:not (?:yet )?(?:supported|implemented)|only supports?)"
    r"|\bnot (?:support|implement)\w*\b.*\b(?:grad\w*|backward|derivative)\b"
    r"|no kernels which are registered in the \w+_grad operator"
    r"|^\(Unimplemented\)",
    re.IGNORECASE,
)
_KERNEL_KEY = r"\((?P<device>\w+), .*?, (?P<dtype>\w+)\)"
_MISSING_KERNEL = re.compile(rf"The kernel with key {_KERNEL_KEY} of kernel `(?P<kernel>\w+)` is not registered")
_FALLBACK = re.compile(rf"missing \w+ kernel: (?P<kernel>\w+_grad), expected_kernel_key:{_KERNEL_KEY}, fallbacking")

# With this in its environment, Paddle logs each kernel that falls back to the CPU.
LOGGING_FALLBACKS = {"GLOG_vmodule": "kernel_factory=3"}


def of_error(error: BaseException) -> Outcome:
    """Return the `error` outcome for an exception."""
    message = "".join(traceback.format_exception_only(type(error), error))
    detail = summary(message)
    kernel = _find_kernel(message)
    if kernel:
        cause = f"{detail.partition(':')[0]} in {kernel}"
    else:
        cause = re.sub(r"\d+", "N", re.split(r" \[Hint| \(at ", detail)[0])
    lacks_kernel = bool(_MISSING_KERNEL.search(message))
    return Outcome("error", detail, cause, kernel, lacks_kernel=lacks_kernel, traceback=_users_traceback(error))


def name_error(outcome: Outcome) -> str:
    """Return an error's type and where it was raised. Paddle wraps whatever a backward in Python raises in one type."""
    wrapped = re.search(r"External(?:\)|Error:) (\w+):", outcome.detail)
    kind = wrapped[1] if wrapped else outcome.detail.partition(":")[0]
    functions = re.findall(r'^  File ".*, in (\S+)$', outcome.traceback, re.MULTILINE)
    place = functions[-1] if functions else outcome.kernel
    return f"{kind} in {place}" if place else kind


def _users_traceback(error: BaseException) -> str:
    """Return the frames from the checked function down to an error, or nothing if all of them are Paddle's."""
    if listed := _PYTHON_FRAMES.search(str(error)):
        found = _PYTHON_FRAME.findall(listed[0])
        inner_first = [traceback.FrameSummary(path, int(line), name) for path, line, name in found]
    else:
        inner_first = traceback.extract_tb(error.__traceback__)[::-1]
    frames = list(itertools.takewhile(lambda frame: not frame.filename.startswith(_OWN_FOLDER), inner_first))[::-1]
    frames = list(itertools.dropwhile(lambda frame: _is_paddles(frame.filename), frames))
    return "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames)]) if frames else ""


def _is_paddles(path: str) -> bool:
    """Tell whether a file is in Paddle's package, or is code that a decorator of Paddle's generates."""
    folders = getattr(sys.modules.get("paddle"), "__path__", ())
    return path.startswith(("<decorator-gen", *(folder + os.sep for folder in folders)))


def of_device_failure(error: BaseException) -> Outcome:
    """Return the `crash` outcome for a device that no longer works."""
    return Outcome("crash", f"the device stopped working: {of_error(error).detail}", DEVICE_FAILURE)


def of_death(death: Death, timeout: float) -> Outcome:
    """Return the `timeout` or `crash` outcome for a worker's death."""
    if death.status is None:
        return of_hang(timeout)
    if death.status >= 0:
        cause = f"the process exited with status {death.status}"
        return Outcome("crash", f"{cause}: {summary(death.log[-_MAX_DETAIL:]) or 'it printed nothing'}", cause)
    cause = signal.strsignal(-death.status) or f"signal {-death.status}"
    if kernel := _find_kernel(death.log):
        cause += f" in {kernel}"
    outcome = Outcome("crash", cause, cause, kernel)
    last_words = summary(death.log.strip().rpartition("\n")[2])
    if death.status == -signal.SIGABRT and last_words:
        return replace(outcome, detail=f"{cause}: {last_words}")
    return outcome


def of_hang(timeout: float) -> Outcome:
    return Outcome("timeout", f"no result within {timeout:g} s", "a hang")


def of_missing_kernel(error: BaseException) -> Outcome | None:
    """Return the `unsupported` outcome if the error says that a device other than the CPU lacks a kernel."""
    match = _MISSING_KERNEL.search(str(error))
    if match is None or match["device"] == "CPU":
        return None
    return _no_kernel(match)


def of_fallback(log: str) -> Outcome | None:
    """Return the `unsupported` outcome if the log says that a gradient kernel fell back to the CPU."""
    match = _FALLBACK.search(log)
    return None if match is None else _no_kernel(match)


def _no_kernel(match: re.Match[str]) -> Outcome:
    detail = f"it has no kernel on {match['device']} for `{match['kernel']}` in {match['dtype']}"
    return Outcome("unsupported", detail, kernel=match["kernel"], lacks_kernel=True)


def denies_derivative(message: str) -> bool:
    """Tell whether an error's message is Paddle's own word that it has no such derivative."""
    return bool(_PADDLES_OWN.match(message.strip()) and _NO_DERIVATIVE.search(message))


def summary(message: str) -> str:
    """Return a message in a line or two. Paddle puts stacks, Python's or its own, around an error's words."""
    message = _PYTHON_FRAMES.sub("", message)
    if words := _SUMMARY.search(message.partition("\n")[2]):
        message = f"{message.partition(':')[0]}: {words[1]}"
    text = " ".join(message.split())
    if len(text) > _MAX_DETAIL:
        return text[: _MAX_DETAIL - 3] + "..."
    return text


def _find_kernel(stack: str) -> str | None:
    """Return the outermost gradient kernel, or else the innermost frame about gradients, or else the innermost."""
    frames = [re.sub("::operator$", "", frame) for frame in _NATIVE_FRAME.findall(stack) if "enforce" not in frame]
    about_gradients = [frame for frame in frames if "grad" in frame.lower() and not frame.startswith("egr::")]
    kernels = [frame for frame in about_gradients if frame.startswith("phi::")]
    return next(iter([*kernels, *about_gradients[::-1], *frames[::-1]]), None)
