"""Serves the requests about a class's samples, in a process that may crash."""

from __future__ import annotations

from typing import Any

import paddle

from no_grad_lint.gradcheck.checker import Checker, checking
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.probe.runner import messages
from no_grad_lint.probe.runner.capture import Capture
from no_grad_lint.probe.runner.design import find_sign_of_design
from no_grad_lint.probe.runner.draft import write_drafts
from no_grad_lint.probe.runner.messages import CPU, Failed, SampleChoice, SampleRequest, TestFileSpec, Tests
from no_grad_lint.probe.runner.recording import Recording, record


class SampleServer:
    def __init__(self, file: TestFileSpec) -> None:
        self._file = file
        self._recordings: dict[Tests, Recording] = {}
        self._latest: tuple[SampleChoice, Checker] | None = None

    def serve(self, request: SampleRequest[Any], capture: Capture) -> object:
        if not request.needs_fresh_process:
            paddle.disable_signal_handler()  # it prints the native stack, but hangs on a crash within `malloc`
        checker = self._checker(request.sample, capture)
        if isinstance(request, messages.Attempt):
            return checker.attempt(request.trial, with_stacks=request.afresh)
        if isinstance(request, messages.Describe):
            answer = checker.describe()
            return Failed(answer) if isinstance(answer, Outcome) else answer
        with checking():
            if isinstance(request, messages.FindGradients):
                return tuple(name for name, gradient in checker.sample.bound.gradients.items() if gradient is not None)
            if isinstance(request, messages.FindSignOfDesign):
                return find_sign_of_design(capture, checker.sample, request.input)
            assert isinstance(request, messages.WriteDrafts)
            return write_drafts(checker.sample, request, self._file.timeout, can_fork=self._file.device == CPU)

    def _checker(self, choice: SampleChoice, capture: Capture) -> Checker:
        """Return the checker of a sample. The latest is kept, since it remembers the plain trial's gradients."""
        if self._latest is None or self._latest[0] != choice:
            with checking():
                if choice.tests not in self._recordings:
                    self._recordings[choice.tests] = record(capture)
                sample = self._recordings[choice.tests].prepare(choice)
            self._latest = choice, Checker(lambda: sample)
        return self._latest[1]
