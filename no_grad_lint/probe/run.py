"""From paths to a probe's result."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import TypeVar

from no_grad_lint.analysis.triage.scan import Interest
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.probe import repro
from no_grad_lint.probe.exclusions import Exclusions
from no_grad_lint.probe.import_path import ImportPaths
from no_grad_lint.probe.jacobians import Jacobians
from no_grad_lint.probe.results import ProbeResult
from no_grad_lint.probe.sandbox import Sandboxes
from no_grad_lint.probe.session import Failed, Session
from no_grad_lint.probe.targets import Selection, find_omissions, find_targets, require_known
from no_grad_lint.project.policy import Options
from no_grad_lint.source.files import relative
from no_grad_lint.survey.gather import default_jobs, survey

Item = TypeVar("Item")
Result = TypeVar("Result")

_NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}  # each trial is a fork, which no driver survives


@dataclass(frozen=True)
class Request:
    selection: Selection
    trials: tuple[str, ...] | None = None  # of the Jacobian checker; None for the project's harness
    python: str | None = None
    timeout: float = 60
    with_scripts: bool = False


def probe(paths: Sequence[str], request: Request, options: Options, progress: Progress = no_progress) -> ProbeResult:
    """Raises `LintError` if there is nothing to probe, or no Paddle or harness to do it with."""
    if not hasattr(os, "fork"):
        raise LintError("probe needs Linux or macOS; on Windows, run it in WSL")
    python, selection = request.python or sys.executable, request.selection
    executable = shutil.which(python)
    if executable is None:
        raise LintError(f"there is no Python at {python}; give the one that has Paddle with --python")
    surveyed = survey(paths, options, Interest.TESTS, progress)
    evidence = Evidence(surveyed.facts, surveyed.policy)
    problems = list(dict.fromkeys(each for facts in surveyed.facts.values() for each in facts.unreadable))
    if problems and not evidence.uses:
        raise LintError(f"nothing to probe: {relative(problems[0].span.path)} cannot be analyzed: {problems[0].text}")
    require_known(evidence, selection)
    targets = find_targets(evidence, selection)
    omissions = list(find_omissions(evidence, selection, targets))
    if not (targets or omissions or (selection.shard and evidence.uses)):
        raise LintError("nothing to probe: no chosen class is an op test with a gradient check")
    import_paths = ImportPaths(surveyed.files)
    folders = {target.path: import_paths.of(target.path, target.policy) for target in targets}
    is_jacobian = request.trials is not None

    with (
        tempfile.TemporaryDirectory(prefix="no-grad-lint-", ignore_cleanup_errors=True) as scratch,
        ThreadPoolExecutor(options.jobs or default_jobs()) as pool,
    ):
        sandboxes = Sandboxes(os.path.abspath(executable), scratch, _NO_GPU if is_jacobian else {})
        session = Session(sandboxes, request.timeout, folders)
        mode = Jacobians(session, selection, request.trials) if request.trials else Exclusions(session, selection)
        try:
            probed = _map(pool, mode.probe, targets, progress)
            result = ProbeResult(probed, omissions, python, request.timeout, is_jacobian, surveyed.whitelists, problems)
            if result.runs:
                (version,) = pool.submit(session.ask, "version", targets[0], [{}]).result()
                result = replace(result, paddle_version=None if isinstance(version, Failed) else version)
            if request.with_scripts:
                scripts = _map(pool, lambda fault: repro.script_for(fault, session), result.faults, progress)
                result = replace(result, scripts=dict(zip(result.faults, scripts, strict=True)))
            return result
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            sandboxes.close()


def _map(pool: Executor, work: Callable[[Item], Result], items: Sequence[Item], progress: Progress) -> list[Result]:
    """Raises the first error as soon as it comes."""
    futures = [pool.submit(work, item) for item in items]
    pending = set(futures)
    while pending:
        done, pending = wait(pending, timeout=0.5, return_when=FIRST_COMPLETED)
        for future in done:
            future.result()
        progress(len(futures) - len(pending), len(futures))
    return [future.result() for future in futures]
