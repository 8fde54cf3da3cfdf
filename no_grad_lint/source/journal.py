"""All that a run has asked of the disk and of git, so that a later one can tell quickly that nothing has changed.

As git does, it trusts a file's size, inode, mtime and ctime, unless the file is so young that it could still change
within the same tick of the file system's clock.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable
from typing import Any

from no_grad_lint.source.git import ask_git

QUESTIONS: dict[str, Callable[[str], bool]] = {
    "isdir": os.path.isdir,
    "isfile": os.path.isfile,
    "lexists": os.path.lexists,
}

_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 10, 3 * _SECOND
_MISSING = 0


def _stamp(path: str, now: int) -> int | None:
    """None for what is too young."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return _MISSING
    modified, changed = status.st_mtime_ns, status.st_ctime_ns
    if now - max(modified, changed) < (_FINE_TICK if changed % (_SECOND // 100) else _COARSE_TICK):
        return None
    return hash((status.st_size, status.st_ino, modified, changed))


class Journal:
    def __init__(self) -> None:
        self._began = time.time_ns()
        self._stamps: dict[str, int | None] = {}
        self._answers: dict[tuple[str, str], bool] = {}
        self._git_answers: dict[tuple[str, ...], str | None] = {}  # digests, by repository and arguments
        self.is_whole = True  # the run depends on nothing else

    def stamp(self, path: str) -> int | None:
        """Call it before reading, so that a change in between shows as one."""
        if path not in self._stamps:
            self._stamps[path] = _stamp(path, self._began)
        return self._stamps[path]

    def ask(self, question: str, path: str) -> bool:
        if (question, path) not in self._answers:
            self._answers[question, path] = QUESTIONS[question](path)
        return self._answers[question, path]

    def ask_git(self, top: str, *args: str) -> bytes | None:
        output = ask_git(top, *args)
        self._git_answers.setdefault((top, *args), _digest(output))
        return output

    def record(self) -> dict[str, Any] | None:
        """As JSON. None if it cannot vouch for the run."""
        if not self.is_whole or None in self._stamps.values():
            return None
        return {
            "stamps": self._stamps,
            "answers": [[*key, answer] for key, answer in self._answers.items()],
            "git": list(self._git_answers.items()),
        }


def _digest(output: bytes | None) -> str | None:
    return None if output is None else hashlib.sha256(output).hexdigest()


def still_holds(record: dict[str, Any]) -> bool:
    now = time.time_ns()
    return (
        all(QUESTIONS[question](path) == answer for question, path, answer in record["answers"])
        and all(_stamp(path, now) == stamp for path, stamp in record["stamps"].items())
        and all(_digest(ask_git(*command)) == answer for command, answer in record["git"])
    )
