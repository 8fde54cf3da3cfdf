"""Writes scripts for a failing trial, the plainest first. It is for another process to run them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from no_grad_lint.gradcheck.checker import Checker, derivative_under
from no_grad_lint.gradcheck.examination import confirm
from no_grad_lint.gradcheck.hosts import ForkedHost, LocalHost
from no_grad_lint.gradcheck.isolation import Death, Worker
from no_grad_lint.gradcheck.judging.references import is_seeded
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.running.graph import Graph
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.trials import FIRST, gradient_name
from no_grad_lint.probe.runner.examples import Example
from no_grad_lint.probe.runner.messages import Draft, Drafts, WriteDrafts
from no_grad_lint.probe.runner.public_api import is_internal, plainer_calls
from no_grad_lint.probe.runner.scripting import STYLES, ScriptWriter
from no_grad_lint.probe.runner.shrinking import guess_smaller, shrink
from no_grad_lint.probe.runner.spelling import FunctionSource, Unspellable, function_source

Result = TypeVar("Result")


def write_drafts(
    sample: Sample, example: Example | None, request: WriteDrafts, timeout: float, *, can_fork: bool
) -> Drafts:
    """Give the `example` that the sample is from, if any. Without `can_fork`, a crash takes this process with it."""
    failure = _Failure(sample, request, timeout, can_fork)
    if request.may_try:
        failure.outcome = failure.attempt(sample)
        if failure.outcome.verdict != request.outcome.verdict:
            return Drafts([], f"through its `python_api` in dynamic mode, the verdict is `{failure.outcome.verdict}`")
        candidates = failure.find_smallest()
    else:
        plainer = list(plainer_calls(sample))
        candidates = [*guess_smaller(plainer[0]), *plainer]

    drafts: list[Draft] = []
    obstacle = "none that was tried fails the same way"
    for candidate in dict.fromkeys(candidates):
        try:
            is_examples = example is not None and candidate.function is example.sample.function
            source = example.source() if example and is_examples else function_source(candidate.function)
            drafts += failure.draft(candidate, source)
        except Unspellable as error:
            obstacle = str(error)
    return Drafts(drafts, obstacle)


class _Forward(NamedTuple):
    """What a script needs to know of running a sample."""

    outputs: dict[str, Value]
    in_place: bool
    is_random: bool
    has_py_layer: bool


class _Failure:
    """A failing trial, which other samples may show too."""

    def __init__(self, sample: Sample, request: WriteDrafts, timeout: float, can_fork: bool) -> None:
        self._sample = sample
        self._trial = request.trial
        self._may_try = request.may_try
        self._timeout = timeout
        self._can_fork = can_fork
        self.outcome = request.outcome

    def find_smallest(self) -> list[Sample]:
        """Return the smallest call of the plainest function that fails, and then the larger ones that led to it."""
        plainest = next(filter(self._is_shown_by, plainer_calls(self._sample)), self._sample)
        if self.outcome.verdict == "timeout":
            return [plainest, self._sample]
        return [shrink(plainest, self._is_shown_by), plainest, self._sample]

    def attempt(self, sample: Sample) -> Outcome:
        """Return the trial's outcome for a sample, or `skipped` if the sample is no valid call or lacks the trial."""
        with contextlib.closing(self._host(sample)) as host:
            description = host.describe()
            if isinstance(description, Outcome):
                return Outcome("skipped")
            has_trial = set(self._trial.frozen) < set(description.inputs)
            if not has_trial or self._trial.used not in (None, *description.inputs, *description.outputs):
                return Outcome("skipped")
            outcome = confirm(host, self._trial, host.attempt(self._trial))
            if outcome.failed and sample is not self._sample and self._trial != FIRST and host.attempt(FIRST).failed:
                return Outcome("skipped")  # the call has merely become invalid
            return outcome

    def draft(self, sample: Sample, source: FunctionSource) -> Iterator[Draft]:
        outcome = self.outcome
        if self._may_try and outcome.verdict != "timeout":
            outcome = self.attempt(sample)
        forward = self._safely(lambda: self._run_forward(sample))
        if outcome.cause != self.outcome.cause or forward is None:
            return
        graph = Graph(has_py_layer=forward.has_py_layer)
        sample = replace(sample, in_place=forward.in_place, outputs=tuple(forward.outputs), graph=graph)
        kept = self._find_kept(sample, list(forward.outputs))
        for style in STYLES:
            if style.suits(outcome):
                writer = ScriptWriter(sample, source, self._trial, forward.outputs, kept, style)
                definitions, body = writer.write(outcome, is_random=forward.is_random)
                yield Draft(definitions, body, not is_internal(" ".join([*definitions, body])), outcome.cause)

    def _is_shown_by(self, sample: Sample) -> bool:
        return sample is self._sample or self.attempt(sample).cause == self.outcome.cause

    def _prepare(self, sample: Sample) -> Sample:
        """Prepare a sample, with the outputs that the test names as far as it has them."""
        sample = sample.prepared()
        named = tuple(name for name in sample.outputs if name in self._sample.outputs)
        return replace(sample, outputs=named or sample.outputs[: len(self._sample.outputs)], outputs_without_graph=())

    def _run_forward(self, sample: Sample) -> _Forward:
        sample = self._prepare(sample)
        function = sample.bound.freezing(self._trial.frozen)
        return _Forward(function.outputs, sample.in_place, is_seeded(function), sample.graph.has_py_layer)

    def _find_kept(self, sample: Sample, outputs: list[str]) -> list[list[str]]:
        """Return, for each pass of the trial but the last, the inputs whose gradients the next one differentiates."""
        trial = self._trial
        inputs = [name for name in sample.inputs if name not in trial.frozen]
        roots = outputs
        kept = []
        for order in range(1, trial.order):
            names = [trial.used] if trial.used else inputs
            if self._may_try and (present := self._safely(partial(self._name_gradients, sample, order))):
                names = [name for name in names if gradient_name(name, order) in present]
            kept.append(names)
            inputs = [*inputs, *map(gradient_name, roots)]
            roots = [gradient_name(name, order) for name in names]
        return kept

    def _name_gradients(self, sample: Sample, order: int) -> list[str]:
        return list(derivative_under(sample.bound, self._trial, order).outputs)

    def _host(self, sample: Sample) -> ForkedHost | LocalHost:
        checker = Checker(lambda: self._prepare(sample))
        if self._can_fork:
            return ForkedHost(checker, self._timeout)
        return LocalHost(checker, sample.device, self._timeout)

    def _safely(self, work: Callable[[], Result]) -> Result | None:
        """Return what the work returns, or None if it fails."""

        def serve(request: None) -> Result | None:
            try:
                return work()
            except Exception:
                return None

        if not self._can_fork:
            return serve(None)
        with contextlib.closing(Worker(serve)) as worker:
            result = worker.ask(None, self._timeout)
        return None if isinstance(result, Death) else result
