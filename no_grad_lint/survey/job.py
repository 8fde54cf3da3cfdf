"""The messages that pass between the parent process and a worker."""

from __future__ import annotations

from typing import NamedTuple

from no_grad_lint.analysis.triage.files import Libraries
from no_grad_lint.model.facts import FileFacts, Remark, Span
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle.harness import OPAQUE_MODULES, is_private_to_a_backend
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import Resolver


class Settings(NamedTuple):
    """Everything that a file's facts depend on, besides the contents of files."""

    root: str
    import_roots: tuple[str, ...]
    harness_classes: tuple[str, ...]
    whitelist_modules: tuple[str, ...]
    pytest_names: PytestNames = PytestNames()

    def resolver(self, files: FileSystem) -> Resolver:
        return Resolver(files, self.root, self.import_roots, OPAQUE_MODULES, is_private_to_a_backend)


class Job(NamedTuple):
    """A file for a worker to analyze."""

    path: str
    settings: Settings
    is_thorough: bool  # whether facts beyond those that the rules need are wanted
    libraries: Libraries
    functions: tuple[str, ...] | None = None  # if only their checks are wanted; empty for those of any function


class JobResult(NamedTuple):
    """A file's facts, and the digests of the files that were read for them."""

    facts: FileFacts
    digests: dict[str, str] | None  # None if the analysis broke off, so that the facts must not be cached


def failure(path: str, reason: str) -> JobResult:
    """Return the result of a job that broke off."""
    return JobResult(FileFacts(unreadable=(Remark(Span(path), reason),)), None)
