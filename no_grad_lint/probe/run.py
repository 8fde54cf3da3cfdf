"""From paths to a probe's result."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.model.wording import listing
from no_grad_lint.probe.exclusions import Exclusions
from no_grad_lint.probe.import_path import ImportFinder
from no_grad_lint.probe.jacobians import Jacobians
from no_grad_lint.probe.modes import Mode
from no_grad_lint.probe.repro import script_for
from no_grad_lint.probe.results import Probed, ProbeResult, group_faults
from no_grad_lint.probe.runner.messages import CPU, Failed, Identify, Installation
from no_grad_lint.probe.sandbox import Sandboxes
from no_grad_lint.probe.session import Session, no_paddle_message
from no_grad_lint.probe.targets import Selection, Target, find_omissions, find_targets, require_known
from no_grad_lint.project.policy import Options
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.survey.gather import default_jobs, survey


@dataclass(frozen=True)
class Request:
    selection: Selection
    trials: tuple[str, ...] | None = None  # of the gradient checker; None for the project's harness
    python: str | None = None
    timeout: float = 60
    with_scripts: bool = False
    device: str = CPU  # for the trials


def probe(paths: Sequence[str], request: Request, options: Options, progress: Progress = no_progress) -> ProbeResult:
    """Raises `LintError` if there is nothing to probe, or no Paddle, harness or device to do it with."""
    if not hasattr(os, "fork"):
        raise LintError("probe needs Linux or macOS; on Windows, run it in WSL")
    python, selection = request.python or sys.executable, request.selection
    executable = shutil.which(python)
    if executable is None:
        raise LintError(f"there is no Python at {python}; give the one that has Paddle with --python")
    surveyed = survey(paths, options, Interest.TESTS, progress)
    evidence = Evidence(surveyed.facts, surveyed.policy)
    problems = list(dict.fromkeys(problem for facts in surveyed.facts.values() for problem in facts.unreadable))
    if problems and not evidence.uses:
        raise LintError(f"nothing to probe: {relative(problems[0].span.path)} cannot be analyzed: {problems[0].text}")
    require_known(evidence, selection)
    targets = find_targets(evidence, selection)
    omissions = list(find_omissions(evidence, selection, targets))
    if not (targets or omissions or (selection.shard and evidence.uses)):
        raise LintError("nothing to probe: no chosen class is an op test with a gradient check")

    with tempfile.TemporaryDirectory(prefix="no-grad-lint-", ignore_cleanup_errors=True) as scratch:
        sandboxes = Sandboxes(os.path.abspath(executable), scratch, request.device if request.trials else None)
        prober = _Prober(sandboxes, request, targets, surveyed.files, progress)
        probed = prober.probe_all(options.jobs or default_jobs())
    device = prober.device if request.trials else None
    return ProbeResult(
        probed, omissions, python, request.timeout, device, surveyed.whitelists, problems, prober.version
    )


class _Prober:
    """Probes the targets, each in one of several threads, which has a runner to itself."""

    def __init__(
        self, sandboxes: Sandboxes, request: Request, targets: list[Target], files: FileSystem, progress: Progress
    ) -> None:
        self._sandboxes = sandboxes
        self._request = request
        self._targets = targets
        finder = ImportFinder(files)
        self._imports = {target.path: finder.imports_of(target.path, target.policy) for target in targets}
        self._tally = _Tally(targets, progress)
        self.device = request.device
        self.version: str | None = None

    def probe_all(self, jobs: int) -> list[Probed]:
        """Return the results in the order of the targets. Raises the first error as soon as it comes."""
        if not self._targets:
            return []
        with ThreadPoolExecutor(jobs) as pool:
            try:
                identified = pool.submit(self._identify)
                if self.device != CPU:  # the targets have to wait for its name
                    identified.result()
                # The largest go first, so that no thread is left with one at the end.
                by_size = sorted(self._targets, key=lambda target: -len(target.classes))
                futures = {target: pool.submit(self._probe, target) for target in by_size}
                identified.result()
                for future in as_completed(futures.values()):
                    future.result()
                return [futures[target].result() for target in self._targets]
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                self._sandboxes.close()

    def _identify(self) -> None:
        """Learn Paddle's version, and its own name for the device."""
        with self._open(self._targets[0]) as session:
            installation = session.ask(Identify())
        if isinstance(installation, Installation):
            self.version = installation.version
        if self.device == CPU:
            return
        if isinstance(installation, Failed):
            raise LintError(f"Paddle did not start in {self._sandboxes.python}: {installation.outcome.detail}")
        if installation.version is None:
            raise LintError(no_paddle_message(self._sandboxes.python))
        self.device = _find_device(self.device, installation.devices, self._sandboxes.python)

    def _probe(self, target: Target) -> Probed:
        request = self._request
        with self._open(target) as session:
            mode: Mode
            if request.trials:
                mode = Jacobians(session, request.selection, request.trials)
            else:
                mode = Exclusions(session, request.selection)
            probed = mode.probe(lambda: self._tally.count_class(target))
            if request.with_scripts:
                scripts = {fault: script_for(fault, session) for fault in group_faults(probed.runs)}
                probed = replace(probed, scripts=scripts)
        self._tally.count_rest(target)
        return probed

    def _open(self, target: Target) -> contextlib.closing[Session]:
        imports = self._imports[target.path]
        return contextlib.closing(Session(self._sandboxes, target, imports, self._request.timeout, self.device))


class _Tally:
    """Counts the classes that are done, for the progress bar."""

    def __init__(self, targets: list[Target], progress: Progress) -> None:
        self._total = sum(len(target.classes) for target in targets)
        self._progress = progress
        self._done: Counter[Target] = Counter()
        self._lock = threading.Lock()

    def count_class(self, target: Target) -> None:
        self._update(target, self._done[target] + 1)

    def count_rest(self, target: Target) -> None:
        """Count the classes that were passed over too."""
        self._update(target, len(target.classes))

    def _update(self, target: Target, done: int) -> None:
        with self._lock:
            self._done[target] = done
            self._progress(self._done.total(), self._total)


def _find_device(wanted: str, available: Sequence[str], python: str) -> str:
    """Return Paddle's spelling of a device, or raise `LintError`. Without a number it is the first of its kind."""
    for device in available:
        kind, _, number = device.partition(":")
        for spelling in (kind, f"{kind}:{number or 0}"):
            if spelling.lower() == wanted.lower():
                return spelling
    devices = listing(dict.fromkeys([CPU, *available]), most=len(available) + 1)
    raise LintError(
        f"Paddle in {python} has no device `{wanted}`; it has {devices}. "
        "For a plug-in device, install its package there, or name its folder in CUSTOM_DEVICE_ROOT"
    )
