"""The `probe` use case: runs the tests with each input excluded in turn. Nothing else executes the user's code."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Remark
from no_grad_lint.model.wording import suggestion
from no_grad_lint.paddle import harness
from no_grad_lint.probe.import_path import ImportPaths, package_of
from no_grad_lint.probe.plan import Candidate, Selection, Variation, choose
from no_grad_lint.probe.sandbox import Ending, Sandbox
from no_grad_lint.project.policy import Options
from no_grad_lint.project.whitelists import Whitelist
from no_grad_lint.rules.evidence import Evidence
from no_grad_lint.source.files import relative
from no_grad_lint.survey.gather import Progress, default_jobs, no_progress, survey
from no_grad_lint.survey.triage import Interest

FAILURES = ("wrong-gradient", "error", "crash", "timeout")


@dataclass(frozen=True)
class Run:
    candidate: Candidate
    variation: Variation | None  # None for the test as written
    verdict: str
    detail: str
    call: dict[str, Any] | None
    is_flaky: bool = False


@dataclass(frozen=True)
class ProbeResult:
    runs: list[Run]
    python: str
    timeout: float
    whitelists: list[Whitelist]
    problems: list[Remark]  # files that could not be analyzed, so were not probed

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if run.verdict in FAILURES]

    @property
    def is_empty(self) -> bool:
        """Whether no input got as far as being probed."""
        return not any(run.variation and run.verdict != "skipped" for run in self.runs)


def probe(
    paths: Sequence[str],
    selection: Selection,
    python: str | None = None,
    timeout: float = 60,
    options: Options | None = None,
    progress: Progress = no_progress,
) -> ProbeResult:
    """Raises `LintError` if there is nothing to probe, or no Paddle or harness to do it with."""
    if not hasattr(os, "fork"):
        raise LintError("probe needs Linux or macOS; on Windows, run it in WSL")
    executable = shutil.which(python or sys.executable)
    if executable is None:
        raise LintError(f"there is no Python at {python}; give the one that has Paddle with --python")
    options = options or Options()
    surveyed = survey(paths, options, Interest.CHECKS, progress)
    evidence = Evidence(surveyed.facts, surveyed.policy)
    groups = choose(evidence, selection)
    problems = list(dict.fromkeys(each for facts in surveyed.facts.values() for each in facts.unreadable))
    if not groups and problems:
        raise LintError(f"nothing to probe: {relative(problems[0].span.path)} cannot be analyzed: {problems[0].text}")
    _require_known(evidence, selection)
    if not groups:
        raise LintError("nothing to probe: no chosen class checks several inputs, or excludes one that it never checks")
    import_paths = ImportPaths(surveyed.files)
    folders = {group[0].path: import_paths.of(group[0].path, group[0].policy) for group in groups}
    with tempfile.TemporaryDirectory(prefix="no-grad-lint-", ignore_cleanup_errors=True) as scratch:
        prober = _Prober(os.path.abspath(executable), scratch, timeout, folders)
        runs = prober.run_all(groups, options.jobs or default_jobs(), progress)
    return ProbeResult(runs, python or sys.executable, timeout, surveyed.whitelists, problems)


def _require_known(evidence: Evidence, selection: Selection) -> None:
    uses = evidence.uses
    for kind, wanted, known in (
        ("op", selection.ops, {use.check.op_type or "" for use in uses}),
        ("class", selection.classes, {use.cls.name for use in uses}),
        ("input", selection.inputs, {name for use in uses for name in (*(use.check.checked or ()), *use.check.named)}),
    ):
        for name in sorted(set(wanted) - known):
            raise LintError(f"no gradient check in these paths has the {kind} `{name}`{suggestion(name, known)}")


class _Prober:
    def __init__(self, python: str, scratch: str, timeout: float, import_paths: dict[str, list[str]]) -> None:
        self._python, self._scratch, self._timeout, self._import_paths = (python, scratch, timeout, import_paths)
        self._own = threading.local()
        self._lock = threading.Lock()
        self._sandboxes: list[Sandbox] | None = []  # None once the probe is over

    def run_all(self, groups: list[list[Candidate]], jobs: int, progress: Progress) -> list[Run]:
        with ThreadPoolExecutor(jobs) as pool:
            try:
                futures = [pool.submit(self._run_group, group) for group in groups]
                pending = set(futures)
                while pending:
                    done, pending = wait(pending, timeout=0.5, return_when=FIRST_COMPLETED)
                    for future in done:
                        future.result()
                    progress(len(futures) - len(pending), len(futures))
                return [run for future in futures for run in future.result()]
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                self._close()

    def _close(self) -> None:
        with self._lock:
            sandboxes, self._sandboxes = self._sandboxes or [], None
        for sandbox in sandboxes:
            sandbox.hang_up()
        for sandbox in sandboxes:
            sandbox.wait()

    def _sandbox(self) -> Sandbox:
        with self._lock:
            if self._sandboxes is None:
                raise LintError("the probe was stopped")
            if not hasattr(self._own, "sandbox"):
                self._own.sandbox = Sandbox(self._python, self._scratch)
                self._sandboxes.append(self._own.sandbox)
        sandbox: Sandbox = self._own.sandbox
        return sandbox

    def _run_group(self, candidates: list[Candidate]) -> list[Run]:
        """The first candidate that is not skipped. If all are, the first stands for them."""
        skipped = []
        for candidate in candidates:
            baseline = self._run(candidate, None)
            if baseline.verdict == "ok":
                return [baseline, *(self._run(candidate, each) for each in candidate.variations)]
            if baseline.verdict != "skipped":
                return [replace(baseline, verdict="baseline-failed")]
            skipped.append(baseline)
        return skipped[:1]

    def _run(self, candidate: Candidate, variation: Variation | None) -> Run:
        """A failure is repeated once, to tell it from a flaky one."""
        first = self._attempt(candidate, variation)
        if first.outcome in FAILURES and self._attempt(candidate, variation).outcome == "ok":
            return Run(
                candidate,
                variation,
                "ok",
                f"flaky: passed when repeated, after {first.outcome}: {first.detail}",
                first.call,
                True,
            )
        return Run(candidate, variation, first.outcome, first.detail, first.call)

    def _attempt(self, candidate: Candidate, variation: Variation | None) -> Ending:
        project = candidate.policy.project
        job = {
            "path": candidate.path,
            "package": package_of(candidate.path)[0],
            "import_path": self._import_paths[candidate.path],
            "class": candidate.class_name,
            "tests": sorted({each.test for each in ([variation] if variation else candidate.variations)}),
            "op_type": candidate.op_type,
            "input": variation and variation.input,
            "action": variation and variation.action,
            "checks": harness.CHECKS,
            "harness_classes": [
                *harness.CLASSES,
                *(name.rpartition(".")[2] for name in project.config.harness_classes),
            ],
            "whitelist_modules": project.whitelist_modules,
            "lists": list(harness.LIST_SPELLINGS),
        }
        ending = self._sandbox().run(job, self._timeout)
        self._require_environment(ending.missing or "", candidate)
        return ending

    def _require_environment(self, missing: str, candidate: Candidate) -> None:
        if missing in ("paddle", "numpy"):
            raise LintError(
                f"{self._python} has no `{missing}`; install Paddle there (`pip install paddlepaddle`), "
                "or give a Python that has it with --python"
            )
        if missing.rpartition(".")[2] in ("op_test", "op_test_xpu"):
            raise LintError(
                f"{relative(candidate.path)} imports the harness `{missing}`, which was not found; check out "
                "Paddle's test/legacy_test (or its submodule), or name its folder in `import-roots`"
            )
