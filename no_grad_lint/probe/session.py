"""Asks a runner about one target."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from no_grad_lint.model.errors import LintError
from no_grad_lint.paddle import harness
from no_grad_lint.probe.import_path import Imports, package_of
from no_grad_lint.probe.runner.messages import Failed, Job, Request, TestFileSpec
from no_grad_lint.probe.sandbox import Sandboxes
from no_grad_lint.probe.targets import AnyTarget, Target

Answer = TypeVar("Answer")


class Session:
    """The requests about one target. They come from one thread, so they reach one runner."""

    def __init__(self, sandboxes: Sandboxes, target: AnyTarget, imports: Imports, timeout: float, device: str) -> None:
        self.target = target
        self.device = device
        self._sandboxes = sandboxes
        self._imports = imports
        self._file = TestFileSpec(target.path, target.op_type, imports.folders, timeout, device)
        if isinstance(target, Target):
            self._file = replace(
                self._file,
                package=package_of(target.path)[0],
                checks=harness.CHECKS,
                harness_classes=(*harness.CLASSES, *target.policy.project.config.harness_class_names),
                whitelist_modules=tuple(target.policy.whitelist_modules),
                whitelist_names=tuple(harness.LIST_SPELLINGS),
            )
        self._cleanup = contextlib.ExitStack()
        self._folder = self._cleanup.enter_context(sandboxes.scratch_folder())

    def ask(self, request: Request[Answer]) -> Answer | Failed:
        """Raises `LintError` if Paddle or the harness is missing."""
        with self._folder_for(request.needs_own_process) as folder:
            answer: Answer | Failed = self._sandboxes.run(Job(self._file, request, folder, self._sandboxes.bytecode))
        if isinstance(answer, Failed) and answer.missing_module:
            self._require_environment(answer.missing_module)
        return answer

    def close(self) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def _folder_for(self, has_own_process: bool) -> Iterator[str]:
        if not has_own_process:
            yield self._folder
            return
        with self._sandboxes.scratch_folder() as folder:
            yield folder

    def _require_environment(self, missing: str) -> None:
        if missing in ("paddle", "numpy"):
            raise LintError(no_paddle_message(self._sandboxes.python, missing))
        for module, message in self._imports.missing_harnesses.items():
            if f"{module}.".startswith(f"{missing}."):
                raise LintError(message)


def no_paddle_message(python: str, missing: str = "paddle") -> str:
    return (
        f"{python} has no `{missing}`; install Paddle there (`pip install paddlepaddle`), "
        "or give a Python that has it with --python"
    )
