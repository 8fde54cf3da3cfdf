"""Reads a git repository through plumbing commands, which touch neither the checkout nor the index."""

from __future__ import annotations

import contextlib
import os
import subprocess
import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import is_within

# The modes that git gives to the entries of a tree.
FILE = "100644"
LINK = "120000"
SUBMODULE = "160000"

# Keeps git from taking locks, using the network or asking for a password.
_READ_ONLY_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}
_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_VIRTUAL_ENVIRONMENT_MARKERS = ("/pyvenv.cfg", "/conda-meta/history")
_HOW_TO_UNSHALLOW = "run `git fetch --unshallow`, or set `fetch-depth: 0` on actions/checkout"


class TreeEntry(NamedTuple):
    """A file, a link or a submodule in a commit or in the working tree."""

    mode: str
    id: str | None  # git's object id; None for content that only the disk holds
    is_checked_out: bool = False


class Repository:
    """The git repository that holds a folder. A file's `name` is git's: from the top, and with `/`.

    Pass `obeys_environment=False` for a submodule, since `GIT_DIR` and its like speak of the user's repository.
    """

    def __init__(self, folder: str, *, obeys_environment: bool = True) -> None:
        self.top = folder  # commands run here until git has told the real top
        self._environment = _user_environment() if obeys_environment else _submodule_environment()
        self._blob_readers: dict[int, subprocess.Popen[bytes]] = {}  # by process id, as a forked worker needs its own
        self._blobs: dict[str, bytes] = {}
        result = self._run("rev-parse", "--is-shallow-repository", "--show-toplevel")
        if result.returncode:
            first_line = result.stderr.decode(errors="replace").strip().partition("\n")[0]
            cause = first_line.removeprefix("fatal: ")
            raise LintError(f"comparing commits needs a git repository; run it inside a clone (git says: {cause})")
        is_shallow, _, top = os.fsdecode(result.stdout).partition("\n")
        self.top = os.path.normpath(top.removesuffix("\n"))
        self._is_shallow = is_shallow == "true"

    def __getstate__(self) -> dict[str, object]:
        """Leave the running processes and the cached blobs out of a pickle for a worker."""
        return vars(self) | {"_blob_readers": {}, "_blobs": {}}

    def _start(
        self, *args: str, stdin: int = subprocess.DEVNULL, stderr: int = subprocess.PIPE
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *args], cwd=self.top, env=self._environment, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr
            )
        except FileNotFoundError:
            raise LintError("comparing commits needs git; install it and put it on PATH") from None

    def _run(self, *args: str) -> subprocess.CompletedProcess[bytes]:
        """Run a git command that may fail."""
        with self._start(*args) as process:
            output, errors = process.communicate()
        return subprocess.CompletedProcess(args, process.returncode, output, errors)

    def _output(self, command: str, *args: str) -> str:
        """Return the output of a git command, or raise `LintError` if it fails."""
        result = self._run(command, *args)
        if result.returncode:
            raise LintError(f"git {command} failed: {result.stderr.decode(errors='replace').strip()}")
        return os.fsdecode(result.stdout)

    def _records(self, command: str, *args: str) -> list[str]:
        """Return the records that a git command prints with `-z`, which keeps it from quoting file names."""
        return self._output(command, "-z", *args).split("\0")[:-1]

    def find_commit(self, revision: str) -> str | None:
        """Return the id of the commit that a revision names, or None if this clone has no such commit."""
        result = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if result.returncode:
            return None
        return result.stdout.decode().strip()

    def commit(self, revision: str) -> str:
        """Return the id of the commit that a revision names, or raise `LintError`."""
        commit = self.find_commit(revision)
        if commit is None:
            remedy = _HOW_TO_UNSHALLOW if self._is_shallow else "fetch it with `git fetch origin`"
            raise LintError(f"unknown revision `{revision}`; check its spelling, or {remedy}")
        return commit

    def commit_time(self, commit: str) -> int:
        """Return when a commit was made, in seconds since the epoch."""
        return int(self._output("rev-list", "--timestamp", "-1", commit, "--").split()[0])

    def has_changes(self) -> bool:
        """Tell whether a tracked file differs from `HEAD`."""
        return bool(self._output("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=all"))

    def remote_url(self) -> str:
        """Return the address of `origin`, or nothing. It may hold a password, so it must not be shown."""
        return os.fsdecode(self._run("config", "--get", "remote.origin.url").stdout).strip()

    def versions(self, commit: str, name: str, most: int) -> list[str]:
        """Return the ids of up to `most` commits that changed a file, going back from `commit` by first parents."""
        return self._output("rev-list", f"-{most}", "--first-parent", commit, "--", f":(literal){name}").split()

    def working_parents(self) -> list[str]:
        """Return the parents that the next commit would have. There are several during a merge."""
        merge_head_path = self._output("rev-parse", "--git-path", "MERGE_HEAD").removesuffix("\n")
        try:
            with open(os.path.join(self.top, merge_head_path), encoding="ascii") as merge_head:
                return [self.commit("HEAD"), *merge_head.read().split()]
        except FileNotFoundError:
            return [self.commit("HEAD")]

    def merge_base(self, base: str, heads: list[str]) -> str:
        """Return the merge base of `base` and a head. Several heads stand for the commit that would merge them."""
        if base in heads:
            return base
        ancestor = self._run("merge-base", base, *heads).stdout.decode().strip()
        if self._is_shallow and not (ancestor and self._is_surely_nearest(ancestor, base, heads)):
            raise LintError(f"this is a shallow clone, and may lack the merge base; {_HOW_TO_UNSHALLOW}")
        if not ancestor:
            raise LintError("the base and the change have no common ancestor; give the branch that it starts from")
        return ancestor

    def _is_surely_nearest(self, ancestor: str, base: str, heads: list[str]) -> bool:
        """Tell whether the history that a shallow clone lacks cannot hold a nearer common ancestor.

        A nearer one could lie only behind a commit at which the history is cut off, and which is no older than this.
        """
        if ancestor in (base, *heads):
            return True
        roots = self._output("rev-list", "--max-parents=0", "--timestamp", base, *heads, f"^{ancestor}", "--")
        root_times = (int(line.split()[0]) for line in roots.splitlines())
        return all(root_time < self.commit_time(ancestor) for root_time in root_times)

    def entries(self, commit: str) -> dict[str, TreeEntry]:
        """Return all that a commit holds, by name."""
        entries = {}
        for record in self._records("ls-tree", "-r", commit):
            details, _, name = record.partition("\t")
            mode, _, object_id = details.split()
            entries[name] = TreeEntry(mode, object_id)
        return entries

    def working_entries(self, *, untracked: bool) -> dict[str, TreeEntry]:
        """Return the tracked files, checked out or not, and on request the untracked ones that are not ignored."""
        entries = {}
        # For these names the index may not tell what is on the disk.
        names_on_disk = self._records("diff-files", "--name-only", "--ignore-submodules=all")
        for record in self._records("ls-files", "--stage", "-v"):
            details, _, name = record.partition("\t")
            tag, mode, object_id, _ = details.split()
            is_skip_worktree = tag in ("S", "s")
            entries[name] = TreeEntry(mode, object_id, is_checked_out=not is_skip_worktree)
            if is_skip_worktree:
                if os.path.lexists(os.path.join(self.top, name)):
                    names_on_disk.append(name)
            elif tag != "H":  # it is unmerged, or git was told to assume that it is unchanged
                names_on_disk.append(name)
        if untracked:
            names_on_disk += _without_virtual_environments(self._records("ls-files", "--others", "--exclude-standard"))
        for name in names_on_disk:
            path = os.path.join(self.top, name)
            if os.path.islink(path):
                entries[name] = TreeEntry(LINK, None, is_checked_out=True)
            elif os.path.isfile(path):
                entries[name] = TreeEntry(FILE, None, is_checked_out=True)
            elif name in entries and entries[name].mode != SUBMODULE:
                del entries[name]
        return entries

    def staged_names(self) -> list[str]:
        """Return the files in which the index differs from `HEAD`."""
        return self._records("diff-index", "--cached", "--name-only", "HEAD", "--")

    def files_with_words(self, commit: str | None, words: Iterable[str], suffixes: Iterable[str]) -> list[str]:
        """Return the files of a commit, or of the working tree, that have one of the suffixes and one of the words."""
        patterns = [argument for word in words for argument in ("-e", word)]
        globs = [f"*{suffix}" for suffix in suffixes]
        found = self._run("grep", "-zlFw", "--no-color", *patterns, commit or "--untracked", "--", *globs).stdout
        return [record.removeprefix(f"{commit}:") for record in os.fsdecode(found).split("\0")[:-1]]

    def blob(self, object_id: str, name: str) -> bytes:
        """Return the content of a blob. `name` is only for the error if the clone lacks it."""
        if object_id not in self._blobs:
            self._blobs[object_id] = self._read_blob(object_id, name)
        return self._blobs[object_id]

    def _read_blob(self, object_id: str, name: str) -> bytes:
        reader = self._blob_reader()
        assert reader.stdin and reader.stdout
        with contextlib.suppress(OSError):
            os.write(reader.stdin.fileno(), f"{object_id}\n".encode())
            header = reader.stdout.readline().split()  # "ID TYPE SIZE", or "ID missing"
            if len(header) == 3:
                size = int(header[2])
                return reader.stdout.read(size + 1)[:-1]  # a newline follows the content
        del self._blob_readers[os.getpid()]
        raise LintError(f"this clone lacks a version of {name}; clone without `--filter`, or run `git fetch --refetch`")

    def _blob_reader(self) -> subprocess.Popen[bytes]:
        """Return this process's `git cat-file --batch`, starting it on first use."""
        pid = os.getpid()
        if pid not in self._blob_readers:
            reader = self._start("cat-file", "--batch", stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
            self._blob_readers[pid] = reader
            weakref.finalize(self, _stop_reader, reader, pid)
        return self._blob_readers[pid]


def _stop_reader(reader: subprocess.Popen[bytes], owner_pid: int) -> None:
    """Stop a blob reader, unless this is a forked worker that merely inherited it."""
    if owner_pid == os.getpid():
        with reader:
            reader.kill()


def _user_environment() -> Mapping[str, str]:
    """Return the environment for git, with the variables that locate the repository made absolute.

    Commands run at the repository's top, where relative paths would mean something else.
    """
    locations = {name: os.path.abspath(os.environ[name]) for name in _LOCATION_VARIABLES if os.environ.get(name)}
    if "GIT_DIR" in locations and "GIT_WORK_TREE" not in locations:
        work_tree, name = os.path.split(os.path.realpath(locations["GIT_DIR"]))
        if name == ".git" and is_within(os.getcwd(), work_tree):  # git would take a subfolder for the whole tree
            locations["GIT_WORK_TREE"] = work_tree
    return os.environ | _READ_ONLY_ENVIRONMENT | locations


def _submodule_environment() -> Mapping[str, str]:
    """Return the environment for git, without the variables that point at the user's repository."""
    dropped = (*_LOCATION_VARIABLES, "GIT_INDEX_FILE")
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return kept | _READ_ONLY_ENVIRONMENT


def _without_virtual_environments(names: list[str]) -> list[str]:
    """Drop the files of virtual environments. One that nobody has thought to ignore is no part of a change."""
    folders = []
    for name in names:
        for marker in _VIRTUAL_ENVIRONMENT_MARKERS:
            if name.endswith(marker):
                folders.append(name.removesuffix(marker) + "/")
    prefixes = tuple(folders)
    return [name for name in names if not name.startswith(prefixes)]
