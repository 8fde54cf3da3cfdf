"""Serves the requests about one test file, in the process that imports it."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
import unittest
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.isolation import Death, Worker
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.probe.runner import messages, offline
from no_grad_lint.probe.runner.exclude import run_harness
from no_grad_lint.probe.runner.messages import CPU, Failed, Installation, Job, Request, SampleRequest, Tests
from no_grad_lint.probe.runner.script import run_script
from no_grad_lint.probe.runner.testfile import TestFile

if TYPE_CHECKING:
    from no_grad_lint.probe.runner.capture import Capture
    from no_grad_lint.probe.runner.examples import Example
    from no_grad_lint.probe.runner.sample_server import SampleServer


class FileServer:
    """It is made in the runner, but does nothing there. So what needs numpy or Paddle is imported where it is used."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._file = TestFile(job.file)
        self._captures: dict[Tests, Capture] = {}
        self._example: Example | None = None
        self._trial_process: Worker[SampleRequest[object], object] = Worker(self._serve_sample)

    def serve(self, request: Request[object]) -> object:
        self._settle_in()
        return _guarded(lambda: self._dispatch(request))

    def _dispatch(self, request: Request[Any]) -> object:
        if isinstance(request, messages.Load):
            self._file.load()
            return None
        if isinstance(request, messages.ListChecks):
            return self._capture(request.tests).check_calls
        if isinstance(request, SampleRequest):
            return self._hand_on(request)
        if isinstance(request, messages.RunHarness):
            return run_harness(self._file, request)
        if isinstance(request, messages.RunScript):
            return run_script(request.text)
        if isinstance(request, messages.ListFunctions):
            return self._list_functions(request.name)
        if isinstance(request, messages.ReadExample):
            sample = self._read_example().sample
            return messages.ExampleInputs(sample.inputs, any(value.is_complex for value in sample.values.values()))
        assert isinstance(request, messages.Identify)
        return _identify()

    def _capture(self, tests: Tests) -> Capture:
        """Run a class up to its checks, unless this process has done so already."""
        from no_grad_lint.probe.runner.capture import capture

        if tests not in self._captures:
            self._captures[tests] = capture(self._file, tests)
            self._trial_process.close()  # it was forked without this capture
        return self._captures[tests]

    def _read_example(self) -> Example:
        """Run a public function's example, unless this process has done so already."""
        if self._example is None:
            has_left_network = offline.leave_network()
            self._list_functions(self._job.file.op_type)  # importing its module may start a program
            offline.forbid_connections(has_left_network=has_left_network)
            from no_grad_lint.probe.runner.examples import record_example

            self._example = record_example(self._job.file.op_type)
        return self._example

    def _list_functions(self, name: str) -> tuple[messages.PublicFunction, ...]:
        from no_grad_lint.probe.runner.members import list_functions

        sys.path[:0] = self._job.file.import_path
        return list_functions(name)

    def _source_of(self, tests: Tests) -> Capture | Example:
        return self._read_example() if tests == messages.EXAMPLE else self._capture(tests)

    def _hand_on(self, request: SampleRequest[object]) -> object:
        """Have the trials' process serve a request. One serves many classes, since a failure is repeated anyway."""
        source = self._source_of(request.sample.tests)
        server = self._sample_server
        if self._job.file.device != CPU:
            return _on_device(self._job.file.device, lambda: server.serve(request, source))
        if request.needs_fresh_process:
            self._trial_process.close()
        timeout = self._job.file.timeout
        # With its signal handler on, which prints the stack, Paddle hangs on a crash within `malloc`.
        may_stall = isinstance(request, messages.Attempt) and request.afresh
        answer = self._trial_process.ask(request, timeout, ends_stalls=may_stall)
        if isinstance(answer, Death):
            return Failed(diagnosis.of_death(answer, timeout))
        return answer

    def _serve_sample(self, request: SampleRequest[object]) -> object:
        return _guarded(lambda: self._sample_server.serve(request, self._source_of(request.sample.tests)))

    @cached_property
    def _sample_server(self) -> SampleServer:
        from no_grad_lint.probe.runner.sample_server import SampleServer

        return SampleServer(self._job.file)

    def _settle_in(self) -> None:
        """See to it that no file is added to the user's tree."""
        os.chdir(self._job.folder)
        os.environ["TMPDIR"] = tempfile.tempdir = self._job.folder
        sys.pycache_prefix = self._job.bytecode_folder
        sys.dont_write_bytecode = False


def _guarded(work: Callable[[], object]) -> object:
    """Return what the work returns, or `Failed` if it raises."""
    try:
        return work()
    except unittest.SkipTest as skip:
        return Failed(Outcome("skipped", str(skip)))
    except ModuleNotFoundError as error:
        return Failed(diagnosis.of_error(error), missing_module=error.name)
    except BaseException as error:  # a test may call `sys.exit`
        if "use wrong place" in str(error):  # Paddle 3.3 raises this where 3.0 exits
            return Failed(Outcome("skipped", "it asks for a device that this Paddle lacks"))
        return Failed(diagnosis.of_error(error))


def _on_device(device: str, work: Callable[[], object]) -> object:
    """Return what the work returns, or a crash if the device does not survive it."""
    from no_grad_lint.gradcheck.running import devices

    with devices.full_precision(device):
        answer = _guarded(work)
    failure = devices.find_failure(device)
    return answer if failure is None else Failed(diagnosis.of_device_failure(failure))


def _identify() -> Installation:
    try:
        paddle = importlib.import_module("paddle")
    except ImportError:
        return Installation(None)
    from no_grad_lint.gradcheck.running import devices, settings
    from no_grad_lint.gradcheck.variants.table import NAMES

    version = f"{paddle.__version__} (commit {paddle.version.commit[:12]})"
    return Installation(version, tuple(devices.list_devices()), NAMES, tuple(settings.count_cards()))
