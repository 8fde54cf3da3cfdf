"""From paths to a probe's result."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace

from no_grad_lint.analysis.triage.signs import Interest
from no_grad_lint.evidence.uses import Evidence
from no_grad_lint.model.changed_ops import ChangedOps
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.errors import LintError
from no_grad_lint.model.progress import Progress, no_progress
from no_grad_lint.model.spans import Remark, Span
from no_grad_lint.model.wording import count, listing
from no_grad_lint.probe.api import find_functions, probe_function
from no_grad_lint.probe.exclusions import Exclusions
from no_grad_lint.probe.import_path import ImportFinder, Imports
from no_grad_lint.probe.jacobians import Jacobians
from no_grad_lint.probe.known import Known
from no_grad_lint.probe.modes import Mode
from no_grad_lint.probe.repro import scripts_for
from no_grad_lint.probe.results import Probed, ProbeResult, Run, Scope
from no_grad_lint.probe.runner.messages import CPU, EXAMPLE, Failed, Identify, Installation
from no_grad_lint.probe.sandbox import Sandboxes
from no_grad_lint.probe.session import Session, no_paddle_message
from no_grad_lint.probe.targets import (
    AnyTarget,
    ApiTarget,
    Omission,
    Selection,
    Target,
    find_omissions,
    find_targets,
    require_known,
)
from no_grad_lint.probe.trials import COMPOSITE, Plan
from no_grad_lint.project.policy import Options
from no_grad_lint.survey.gather import default_jobs, survey

_NO_TEST = "it has no gradient test to probe; add one, or try `--api`"
_INTERRUPTED = "the probe was interrupted"


@dataclass(frozen=True)
class ProbeSettings:
    selection: Selection
    plan: Plan | None = None  # for the gradient checker; None for the project's harness
    python: str | None = None
    timeout: float = 60
    with_scripts: bool = False
    device: str = CPU  # for the trials
    known: Known = field(default_factory=Known)  # so that a script shows a new failure
    composite: frozenset[tuple[str, str]] = frozenset()  # each op whose composite rule is to be tried, with its mode

    def scope(self, named: Iterable[str] = ()) -> Scope:
        """Return what this asks for, with some more ops that must be verified."""
        selection = self.selection
        return Scope(
            frozenset({*selection.ops, *named}),
            tuple(self.plan.trials) if self.plan else (),
            has_chosen_trials=bool(self.plan and self.plan.has_chosen_trials),
            composite=self.composite,
            is_narrowed=bool(selection.classes or selection.inputs),
            may_be_idle=selection.shard is not None,
        )


def probe(
    paths: Sequence[str], settings: ProbeSettings, options: Options, progress: Progress = no_progress
) -> ProbeResult:
    """Probe op tests. Raises `LintError` if there are none, or no Paddle, harness or device to do it with."""
    selection = settings.selection
    with _prober(settings, options, progress) as prober:
        surveyed = survey(paths, options, Interest.TESTS, progress)
        evidence = Evidence(surveyed.facts, surveyed.policy)
        problems = list(dict.fromkeys(problem for facts in surveyed.facts.values() for problem in facts.unreadable))
        if evidence.uses or not problems:
            require_known(evidence, selection)
        targets = find_targets(evidence, selection)
        omissions = list(find_omissions(evidence, selection, targets))
        if not (targets or omissions or problems or (selection.shard and evidence.uses)):
            raise LintError("nothing to probe: no chosen class is an op test with a gradient check")
        notes = () if targets or omissions or problems else ("Nothing to probe: no op falls in this shard.",)
        finder = ImportFinder(surveyed.files)
        result = prober.probe_all({target: finder.imports_of(target.path, target.policy) for target in targets})
    problems += result.problems
    return replace(result, unprobed=omissions, whitelists=surveyed.whitelists, problems=problems, notes=notes)


def probe_changed(
    changed: ChangedOps, settings: ProbeSettings, options: Options, progress: Progress = no_progress
) -> ProbeResult:
    """Probe the ops that have changed. If there are none, that needs no Paddle and is no error."""
    settings = replace(settings, composite=frozenset(changed.composite))
    selection = settings.selection
    op_types = {op_type for op_type in changed.op_types if selection.takes_op(op_type)}
    untested = sorted(filter(selection.takes_op, changed.untested))
    other_devices = tuple(sorted(pair for pair in changed.other_devices if selection.takes_op(pair[0])))
    since = f"since {code_span(changed.revision)}"
    if op_types:
        narrowed = replace(settings, selection=replace(selection, ops=tuple(sorted(op_types))))
        result = probe(changed.tests, narrowed, options, progress)
    else:
        result = ProbeResult([], [], settings.python or sys.executable, settings.timeout, None, [], [], None)
    if changed_count := len({*op_types, *untested, *(op_type for op_type, _ in other_devices)}):
        note = f"The kernels, definitions or tests of {count(changed_count, 'op')} have changed {since}."
    else:
        note = f"Nothing to probe: no op with a gradient test has a changed kernel, definition or test {since}."
    return replace(
        result,
        unprobed=[*result.unprobed, *(Omission(os.getcwd(), op_type, _NO_TEST) for op_type in untested)],
        problems=list(dict.fromkeys([*result.problems, *changed.problems])),
        notes=(note, *result.notes),
        scope=replace(settings.scope([*op_types, *untested]), may_be_idle=True),
        other_devices=other_devices,
    )


def probe_api(
    names: Sequence[str], settings: ProbeSettings, options: Options, progress: Progress = no_progress
) -> ProbeResult:
    """Probe functions and modules, which may lie in the working directory. Raises `LintError` as `probe` does."""
    imports = Imports((os.getcwd(),), {})
    with _prober(settings, options, progress) as prober:
        functions = prober.find_functions(list(names), imports)
        if unknown := set(settings.selection.ops) - {function.op_type for function in functions}:
            raise LintError(f"`{min(unknown)}`, given as --op, is not among these functions")
        chosen = [function for function in functions if settings.selection.takes(function.op_type, EXAMPLE.class_name)]
        result = prober.probe_all(dict.fromkeys(chosen, imports))
    return replace(result, scope=settings.scope(function.op_type for function in chosen if function.is_named))


@contextlib.contextmanager
def _prober(settings: ProbeSettings, options: Options, progress: Progress) -> Iterator[_Prober]:
    """Yield a prober, and end its runners and remove their files afterwards."""
    if not hasattr(os, "fork"):
        raise LintError("probe needs Linux or macOS; on Windows, run it in WSL")
    python = settings.python or sys.executable
    executable = shutil.which(python)
    if executable is None:
        raise LintError(f"there is no Python at {python}; give the one that has Paddle with --python")
    with (
        tempfile.TemporaryDirectory(prefix="no-grad-lint-", ignore_cleanup_errors=True) as scratch,
        ThreadPoolExecutor(options.jobs or default_jobs()) as pool,
    ):
        sandboxes = Sandboxes(os.path.abspath(executable), scratch, settings.device if settings.plan else None)
        try:
            yield _Prober(replace(settings, python=python), sandboxes, pool, progress)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            sandboxes.close()


class _Prober:
    """Probes targets, each in one of several threads, which has a runner to itself."""

    def __init__(self, settings: ProbeSettings, sandboxes: Sandboxes, pool: Executor, progress: Progress) -> None:
        self._settings = settings
        self._sandboxes = sandboxes
        self._pool = pool
        self._progress = progress
        self._device = settings.device
        self._version: str | None = None  # Paddle's

    def find_functions(self, names: list[str], imports: Imports) -> list[ApiTarget]:
        with self._open(ApiTarget(names[0], names[0]), imports) as session:
            return self._pool.submit(find_functions, session, names).result()

    def probe_all(self, targets: Mapping[AnyTarget, Imports]) -> ProbeResult:
        """Return the results in the order of the targets, after Ctrl-C too. Raises the first error when it comes."""
        settings = self._settings
        tally = _Tally(targets, self._progress)
        partial = ""
        try:
            self._run(targets, tally)
        except KeyboardInterrupt:
            partial = _INTERRUPTED
        probed = [tally.result_of(target) for target in targets]
        return ProbeResult(
            probed,
            unprobed=[],
            python=str(settings.python),
            timeout=settings.timeout,
            device=self._device if settings.plan else None,
            whitelists=[],
            problems=list(dict.fromkeys(_import_problem(each) for each in probed if each.import_error)),
            paddle_version=self._version,
            scope=settings.scope(),
            partial=partial,
        )

    def _run(self, targets: Mapping[AnyTarget, Imports], tally: _Tally) -> None:
        if not targets:
            return
        plan = self._settings.plan
        identified = self._pool.submit(self._identify, *next(iter(targets.items())))
        if self._device != CPU or (plan and plan.variant_kinds):  # their names are checked first
            identified.result()
        # The largest go first, so that no thread is left with one at the end.
        by_size = sorted(targets, key=lambda target: -target.class_count)
        futures = [self._pool.submit(self._probe, target, targets[target], tally) for target in by_size]
        self._version = identified.result()
        for future in as_completed(futures):
            future.result()

    def _identify(self, target: AnyTarget, imports: Imports) -> str | None:
        """Return Paddle's version, and check the names of the device and of the kinds of variant."""
        with self._open(target, imports) as session:
            installation = session.ask(Identify())
        kinds = self._settings.plan.variant_kinds if self._settings.plan else None
        if self._device == CPU and not kinds:
            return None if isinstance(installation, Failed) else installation.version
        python = self._sandboxes.python
        if isinstance(installation, Failed):
            raise LintError(f"Paddle did not start in {python}: {installation.outcome.detail}")
        if installation.version is None:
            raise LintError(no_paddle_message(python))
        if unknown := set(kinds or ()) - set(installation.variant_kinds):
            known = listing(installation.variant_kinds, most=len(installation.variant_kinds))
            raise LintError(f"there is no kind of variant `{min(unknown)}`; the groups and kinds are {known}")
        if self._device != CPU:
            self._device = _find_device(self._device, installation, python)
        return installation.version

    def _probe(self, target: AnyTarget, imports: Imports, tally: _Tally) -> None:
        settings = self._settings
        on_class_tried = functools.partial(tally.add_class, target)
        with self._open(target, imports) as session:
            if isinstance(target, ApiTarget):
                assert settings.plan is not None
                probed = probe_function(session, settings.plan, on_class_tried)
            else:
                probed = self._mode(session, target).probe(on_class_tried)
            if settings.with_scripts:
                probed = replace(probed, scripts=scripts_for(probed.runs, session, settings.known))
        tally.add_target(probed)

    def _mode(self, session: Session, target: Target) -> Mode:
        plan = self._settings.plan
        if plan is None:
            return Exclusions(session, target, self._settings.selection)
        if any(op_type == target.op_type for op_type, _ in self._settings.composite):
            plan = plan.with_kind(COMPOSITE)
        return Jacobians(session, target, self._settings.selection, plan)

    def _open(self, target: AnyTarget, imports: Imports) -> contextlib.closing[Session]:
        return contextlib.closing(Session(self._sandboxes, target, imports, self._settings.timeout, self._device))


def _import_problem(probed: Probed) -> Remark:
    return Remark(Span(probed.target.path), f"it cannot be imported: {probed.import_error}")


class _Tally:
    """Keeps the work that is done, for the progress bar and for an interrupted probe's report."""

    def __init__(self, targets: Iterable[AnyTarget], progress: Progress) -> None:
        self._total = sum(target.class_count for target in targets)
        self._progress = progress
        self._done: Counter[AnyTarget] = Counter()  # classes
        self._runs: defaultdict[AnyTarget, list[Run]] = defaultdict(list)
        self._finished: dict[AnyTarget, Probed] = {}
        self._lock = threading.Lock()

    def add_class(self, target: AnyTarget, runs: list[Run]) -> None:
        self._runs[target] += runs
        self._update(target, self._done[target] + 1)

    def add_target(self, probed: Probed) -> None:
        self._finished[probed.target] = probed
        self._update(probed.target, probed.target.class_count)  # the classes that were passed over count too

    def result_of(self, target: AnyTarget) -> Probed:
        """Return what a target gave, or what it has given so far."""
        if target in self._finished:
            return self._finished[target]
        runs = list(self._runs[target])
        return Probed(target, runs, _INTERRUPTED, dict.fromkeys(runs, _INTERRUPTED), is_cut_short=True)

    def _update(self, target: AnyTarget, done: int) -> None:
        with self._lock:
            self._done[target] = done
            self._progress(self._done.total(), self._total)


def _find_device(wanted: str, installation: Installation, python: str) -> str:
    """Return Paddle's spelling of a device, or raise `LintError`. Without a number it is the first of its kind."""
    available = installation.devices
    for device in available:
        kind, _, number = device.partition(":")
        for spelling in (kind, f"{kind}:{number or 0}"):
            if spelling.lower() == wanted.lower():
                return spelling
    kind = wanted.lower().partition(":")[0]
    if kind in installation.built_for and not any(device.startswith(f"{kind}:") for device in available):
        raise LintError(f"Paddle in {python} is built for `{kind}`, but there is no card, or its driver does not start")
    devices = listing(dict.fromkeys([CPU, *available]), most=len(available) + 1)
    advice = "For a plug-in device, install its package there, or name its folder in CUSTOM_DEVICE_ROOT"
    if kind in ("gpu", "xpu"):
        advice = (
            "Choose one of those" if kind in installation.built_for else f"Install a Paddle that is built for {kind}"
        )
    raise LintError(f"Paddle in {python} has no device `{wanted}`; it has {devices}. {advice}")
