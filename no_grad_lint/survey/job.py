"""What passes between the parent process and a worker."""

from __future__ import annotations

from typing import NamedTuple

from no_grad_lint.model.facts import FileFacts, Remark, Span
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle.harness import OPAQUE_MODULES, is_private_to_a_backend
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import Resolver


class Settings(NamedTuple):
    """All that facts depend on besides files."""

    root: str
    import_roots: tuple[str, ...]
    harness_classes: tuple[str, ...]
    whitelist_modules: tuple[str, ...]
    pytest_names: PytestNames = PytestNames()

    def resolver(self, files: FileSystem) -> Resolver:
        return Resolver(files, self.root, self.import_roots, OPAQUE_MODULES, is_private_to_a_backend)


class Job(NamedTuple):
    path: str
    settings: Settings
    is_thorough: bool  # whether facts beyond those that the rules need are wanted


class JobResult(NamedTuple):
    facts: FileFacts
    digests: dict[str, str] | None  # of the files as they were read; None if the facts are not to be cached


def failure(path: str, reason: str) -> JobResult:
    return JobResult(FileFacts(unreadable=(Remark(Span(path), reason),)), None)
