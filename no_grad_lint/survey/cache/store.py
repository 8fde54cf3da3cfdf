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
KEPT_DAYS = 30
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.json(\.\d+\.tmp)?")


@cache
def _tool_fingerprint() -> str:
    """The version, and the code itself, since installs from git share a version number."""
    libcst = find_spec("libcst")
    paths = [os.path.join(os.path.dirname(libcst.origin or ""), "_version.py")] if libcst else []
    for folder, _, names in sorted(os.walk(os.path.dirname(no_grad_lint.__file__))):
        paths += [os.path.join(folder, name) for name in sorted(names) if name.endswith(".py")]
    code = b"".join(read_bytes(path) for path in paths if os.path.isfile(path))
    return f"{no_grad_lint.__version__} {sys.version_info[:2]} {digest(code)}"


class Cache:
    def __init__(self, folder: str | None = None) -> None:
        if folder is None:
            from platformdirs import user_cache_dir

            folder = user_cache_dir("no-grad-lint", appauthor=False)
        self.folder = os.path.abspath(folder)
        self._has_written = False

    def _locate(self, key: object) -> tuple[str, bytes]:
        name = digest(ascii((_tool_fingerprint(), key)).encode())
        return os.path.join(self.folder, f"{name}.json"), name.encode()

    @staticmethod
    def _header(name: bytes, payload: bytes) -> bytes:
        """The checksum covers the name too, so neither a damaged entry nor another's is ever believed."""
        return b'{"checksum": "%s", "value":\n' % digest(name + payload).encode()

    def get(self, key: object) -> Any:
        path, name = self._locate(key)
        with contextlib.suppress(Unreadable):
            header, newline, rest = read_bytes(path).partition(b"\n")
            if rest.endswith(b"}") and header + newline == self._header(name, rest[:-1]):
                with contextlib.suppress(OSError):
                    if os.stat(path).st_mtime < time.time() - _DAY:
                        os.utime(path)  # in use, so not to be pruned
                return json.loads(rest[:-1])
        return None

    def put(self, key: object, value: Any) -> None:
        path, name = self._locate(key)
        payload = json.dumps(value, separators=(",", ":")).encode()
        temporary = f"{path}.{os.getpid()}.tmp"
        with contextlib.suppress(OSError):
            if not self._has_written:
                self._has_written = True
                os.makedirs(self.folder, mode=0o700, exist_ok=True)
                self._prune()
            with open(temporary, "wb") as file:
                file.write(self._header(name, payload) + payload + b"}")
            os.replace(temporary, path)

    def _prune(self) -> None:
        """Only files that are named like entries: the folder may be one that the user chose."""
        oldest = time.time() - KEPT_DAYS * _DAY
        with os.scandir(self.folder) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if _OWN_FILE.fullmatch(entry.name) and entry.stat().st_mtime < oldest:
                        os.remove(entry.path)
