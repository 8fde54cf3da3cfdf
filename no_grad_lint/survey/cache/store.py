"""A store of JSON values in the user's cache folder. Whatever goes wrong with it costs only time."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import time
from functools import cache
from importlib.util import find_spec
from typing import Any

import no_grad_lint
from no_grad_lint.source.files import digest
from no_grad_lint.source.text import Unreadable, read_bytes

_DAY = 24 * 60 * 60
_KEPT_DAYS = 30
_ENTRY_FILE = re.compile(r"[0-9a-f]{64}\.json(\.\d+\.tmp)?")


class JsonStore:
    """Keeps each value in a file that is named after the digest of its key. A key is anything with a stable `repr`."""

    def __init__(self, folder: str | None = None) -> None:
        if folder is None:
            from platformdirs import user_cache_dir

            folder = user_cache_dir("no-grad-lint", appauthor=False)
        self._folder = os.path.abspath(folder)
        self._has_written = False

    def get(self, key: object) -> Any:
        """Return the value of a key, or None if there is none or its file is damaged."""
        name = _file_name(key)
        path = os.path.join(self._folder, name)
        try:
            content = read_bytes(path)
        except Unreadable:
            return None
        payload = content.partition(b"\n")[2].removesuffix(b"}")
        if content != _with_checksum(name, payload):
            return None
        with contextlib.suppress(OSError):
            if os.stat(path).st_mtime < time.time() - _DAY:
                os.utime(path)  # it is in use, so it is not to be pruned
        return json.loads(payload)

    def put(self, key: object, value: Any) -> None:
        name = _file_name(key)
        path = os.path.join(self._folder, name)
        payload = json.dumps(value, separators=(",", ":")).encode()
        temporary = f"{path}.{os.getpid()}.tmp"
        with contextlib.suppress(OSError):
            if not self._has_written:
                self._has_written = True
                os.makedirs(self._folder, mode=0o700, exist_ok=True)
                self._prune()
            with open(temporary, "wb") as file:
                file.write(_with_checksum(name, payload))
            os.replace(temporary, path)

    def _prune(self) -> None:
        """Remove the entries that have long been unused. Other files stay, as the folder may be the user's own."""
        oldest = time.time() - _KEPT_DAYS * _DAY
        with os.scandir(self._folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if _ENTRY_FILE.fullmatch(entry.name) and entry.stat().st_mtime < oldest:
                        os.remove(entry.path)


def _file_name(key: object) -> str:
    return digest(ascii((_tool_fingerprint(), key)).encode()) + ".json"


def _with_checksum(name: str, payload: bytes) -> bytes:
    """Return an entry's content. The checksum covers its name too, so that one entry cannot pass for another."""
    checksum = digest(name.encode() + payload)
    return b'{"checksum": "%s", "value":\n%s}' % (checksum.encode(), payload)


@cache
def _tool_fingerprint() -> str:
    """Identify the linter by its code, libcst's version and Python's. Installs from git share a version number."""
    paths = []
    if libcst := find_spec("libcst"):
        paths.append(os.path.join(os.path.dirname(libcst.origin or ""), "_version.py"))
    for folder, _, names in sorted(os.walk(os.path.dirname(no_grad_lint.__file__))):
        paths += [os.path.join(folder, name) for name in sorted(names) if name.endswith(".py")]
    code = b"".join(read_bytes(path) for path in paths if os.path.isfile(path))
    return f"{no_grad_lint.__version__} {sys.version_info[:2]} {digest(code)}"
