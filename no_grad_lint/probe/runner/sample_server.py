"""Serves the requests about a class's samples, in a process that may crash."""

from __future__ import annotations

import unittest
from dataclasses import replace
from typing import Any

import paddle

from no_grad_lint.gradcheck.checker import Checker, checking
from no_grad_lint.gradcheck.op_tests.recording import Recording, record
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.variants.table import variants_of
from no_grad_lint.gradcheck.variants.variant import Refused, Variant
from no_grad_lint.probe.runner import messages
from no_grad_lint.probe.runner.capture import Capture
from no_grad_lint.probe.runner.design import find_sign_of_design
from no_grad_lint.probe.runner.draft import write_drafts
from no_grad_lint.probe.runner.examples import Example
from no_grad_lint.probe.runner.messages import CPU, Failed, SampleChoice, SampleRequest, TestFileSpec, Tests

_MOST_VARIED = 20_000  # elements of a sample that gets variants


class SampleServer:
    """A sample comes from a class's capture, or from the call in an example."""

    def __init__(self, file: TestFileSpec) -> None:
        self._file = file
        self._recordings: dict[Tests, Recording] = {}
        self._original: tuple[SampleChoice, Sample, dict[str, Variant]] | None = None
        self._latest: tuple[SampleChoice, Checker] | None = None

    def serve(self, request: SampleRequest[Any], source: Capture | Example) -> object:
        if not request.needs_fresh_process:
            paddle.disable_signal_handler()  # it prints the native stack, but hangs on a crash within `malloc`
        checker = self._checker(request.sample, source)
        if isinstance(request, messages.Attempt):
            return checker.attempt(request.trial, with_stacks=request.afresh)
        if isinstance(request, messages.Describe):
            answer = checker.describe()
            return Failed(answer) if isinstance(answer, Outcome) else answer
        with checking():
            return self._answer(request, checker.sample, source)

    def _answer(self, request: SampleRequest[Any], sample: Sample, source: Capture | Example) -> object:
        if isinstance(request, messages.FindGradients):
            return tuple(name for name, gradient in sample.bound.gradients.items() if gradient is not None)
        if isinstance(request, messages.ListVariants):
            if sum(value.array.size for value in sample.values.values()) > _MOST_VARIED:
                return ()
            return tuple(variants_of(sample, request.kinds))
        if isinstance(request, messages.FindSignOfDesign):
            return find_sign_of_design(source, sample, request.input) if isinstance(source, Capture) else None
        assert isinstance(request, messages.WriteDrafts)
        # A fork would lose the threads of the executor that a static program has started.
        can_fork = self._file.device == CPU and not sample.machinery.is_static
        return write_drafts(
            sample, source if isinstance(source, Example) else None, request, self._file.timeout, can_fork=can_fork
        )

    def _checker(self, choice: SampleChoice, source: Capture | Example) -> Checker:
        """Return the checker of a sample. The latest is kept, since it remembers the plain trial's gradients."""
        if self._latest is None or self._latest[0] != choice:
            with checking():
                sample = self._prepare(choice, source)
            self._latest = choice, Checker(lambda: sample)
        return self._latest[1]

    def _prepare(self, choice: SampleChoice, source: Capture | Example) -> Sample:
        if choice.tests not in self._recordings:
            self._recordings[choice.tests] = _record(source)
        as_written = replace(choice, variant=None)
        if self._original is None or self._original[0] != as_written:
            original = self._recordings[choice.tests].prepare(choice.inputs, choice.device, choice.dtype)
            self._original = as_written, original, {}
        _, original, variants = self._original
        if choice.variant is None:
            return original
        if not variants:
            variants.update(variants_of(original))
        try:
            return variants[choice.variant].prepared(original)
        except Refused as refusal:
            raise unittest.SkipTest(str(refusal)) from None


def _record(source: Capture | Example) -> Recording:
    """Record the call of a class's first check, with the outputs that any of its checks names."""
    if isinstance(source, Example):
        return Recording(source.sample, None)
    paddle.set_device(CPU)
    output_names = dict.fromkeys(name for check in source.checks for name in check.outputs)
    return record(source.checks[0].test, output_names)
