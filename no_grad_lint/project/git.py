"""Reads a git repository through plumbing commands, which touch neither the checkout nor the index."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable
from typing import IO, NamedTuple

from no_grad_lint.model.errors import LintError

_LINK_MODE = b"120000"
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}


class Blob(NamedTuple):
    id: bytes
    is_link: bool
    is_submodule: bool


class Repository:
    def __init__(self, folder: str) -> None:
        self.top = folder
        found = self._run("rev-parse", "--show-toplevel")
        if found.returncode:
            cause = found.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
            raise LintError(f"review needs a git repository; run it inside a clone (git says: {cause})")
        self.top = os.path.normpath(os.fsdecode(found.stdout.removesuffix(b"\n")))
        if self._output("rev-parse", "--is-shallow-repository").strip() == b"true":
            raise LintError(
                "this is a shallow clone, so the merge base cannot be trusted; run `git fetch --unshallow`, "
                "or set `fetch-depth: 0` on actions/checkout"
            )

    def _start(self, *args: str, stdin: IO[bytes] | int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self.top,
                env=os.environ | _ENVIRONMENT,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError:
            raise LintError("review needs git; install it and put it on PATH") from None

    def _run(self, *args: str) -> subprocess.CompletedProcess[bytes]:
        with self._start(*args) as process:
            output, errors = process.communicate()
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    def _output(self, *args: str) -> bytes:
        done = self._run(*args)
        if done.returncode:
            raise LintError(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def find_commit(self, revision: str) -> str | None:
        done = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return None if done.returncode else done.stdout.decode().strip()

    def commit(self, revision: str) -> str:
        found = self.find_commit(revision)
        if found is None:
            raise LintError(f"unknown revision `{revision}`; check its spelling, or fetch it with `git fetch origin`")
        return found

    def merge_base(self, base: str, head: str) -> str:
        done = self._run("merge-base", self.commit(base), self.commit(head))
        if done.returncode:
            raise LintError(
                f"`{base}` and `{head}` have no common ancestor; give the branch that the change starts from"
            )
        return done.stdout.decode().strip()

    def working_files(self) -> list[str]:
        """The tracked files, ignored or not, and the untracked ones that are not ignored."""
        names = self._output("ls-files", "-z", "--cached", "--others", "--exclude-standard").split(b"\0")
        return [os.fsdecode(name) for name in dict.fromkeys(names) if name]

    def blobs(self, commit: str) -> dict[str, Blob]:
        found = {}
        for entry in self._output("ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
            details, _, name = entry.partition(b"\t")
            mode, kind, id = details.split()
            if {b"..", b".git", b""}.isdisjoint(name.split(b"/")):
                found[os.fsdecode(name)] = Blob(id, mode == _LINK_MODE, kind == b"commit")
        return found

    def export(self, commit: str, folder: str, is_wanted: Callable[[str], bool]) -> list[str]:
        """Write some of a commit's files, and all its links, to a new folder that passes for a repository."""
        entries = self.blobs(commit)
        submodules = [name for name, blob in entries.items() if blob.is_submodule]
        blobs = {
            name: blob for name, blob in entries.items() if not blob.is_submodule and (blob.is_link or is_wanted(name))
        }
        for parent in {".git", *map(os.path.dirname, (*blobs, *submodules))}:
            os.makedirs(os.path.join(folder, parent), exist_ok=True)  # before any link, so none is written through one
        for name in submodules:  # the checked-out one stands in, so that links into it lead somewhere
            _write(os.path.join(folder, name), os.fsencode(os.path.join(self.top, name)), is_link=True)
        with tempfile.TemporaryFile() as ids:
            ids.write(b"".join(blob.id + b"\n" for blob in blobs.values()))
            ids.seek(0)
            with self._start("cat-file", "--batch", "--buffer", stdin=ids) as process:
                assert process.stdout is not None
                for name, blob in blobs.items():
                    _write(os.path.join(folder, name), _next_object(process.stdout, name, commit), blob.is_link)
        return list(blobs)


def _next_object(stream: IO[bytes], name: str, commit: str) -> bytes:
    header = stream.readline().split()
    if len(header) != 3:
        raise LintError(
            f"this clone lacks {name} at {commit[:10]}; clone without `--filter`, or run `git fetch --refetch`"
        )
    return stream.read(int(header[2]) + 1)[:-1]


def _write(path: str, data: bytes, is_link: bool) -> None:
    if is_link and os.name == "posix":
        os.symlink(data, os.fsencode(path))
    else:
        with open(path, "xb", buffering=0) as file:
            file.write(data)
