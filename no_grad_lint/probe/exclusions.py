"""Plain `probe`: the project's own harness, with each input excluded in turn."""

from __future__ import annotations

from dataclasses import replace

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import varied
from no_grad_lint.probe.modes import Candidate, Mode, Unfit
from no_grad_lint.probe.results import Run, Variation
from no_grad_lint.probe.runner.messages import Failed, HarnessRun, RunHarness, Sighting, Tests

_ONE_INPUT = "it has one differentiable input, so there is none to exclude; try --jacobian"
_ONLY_PRIM = "its checks pass `only_check_prim=True`, so the harness runs no gradient kernel; try --jacobian"


class Exclusions(Mode):
    default_budget = 4

    def objection_from_source(self) -> str | None:
        target = self.target
        for check in (check for cls in target.classes for check in cls.checks):
            if not check.inputs_are_known or check.checked is None or check.no_grad_set is not None:
                return None
            names = set(check.checked)
            for given in check.inputs or ():
                if target.policy.has_gradient(target.op_type, given) is not False:
                    names.update(given.variables)
            if len(names) > 1:
                return None
        return _ONE_INPUT

    def objection(self, candidate: Candidate) -> Unfit | None:
        if all(sighting.only_check_prim for sighting in candidate.sightings):
            return Unfit(_ONLY_PRIM)
        if not _runnable(candidate):
            return Unfit("no gradient check runs on this device")
        if not _variations(candidate):
            return Unfit(_ONE_INPUT, is_shown=False)
        if not self._chosen(candidate):
            return Unfit("it has none of the chosen inputs", is_shown=False)
        return None

    def run(self, candidate: Candidate) -> list[Run]:
        variations = self._chosen(candidate)
        tests = Tests(candidate.name, tuple(sorted({variation.test for variation in variations})))
        as_written = self._run_confirmed(RunHarness(tests)).outcome
        runs = [Run.as_written(self.target, candidate.name, as_written)]
        if as_written.verdict == "ok":
            runs += [self._vary(candidate, variation) for variation in variations]
        return runs

    def _chosen(self, candidate: Candidate) -> list[Variation]:
        wanted = self.selection.inputs
        return [variation for variation in _variations(candidate) if not wanted or variation.input in wanted]

    def _vary(self, candidate: Candidate, variation: Variation) -> Run:
        tests = Tests(candidate.name, (variation.test,))
        request = RunHarness(tests, variation.action, variation.input, variation.instead)
        ran = self._run_confirmed(request)
        outcome = ran.outcome
        if outcome.failed and variation.instead:
            control = self._run_once(replace(request, action="control")).outcome
            if control.failed and (control.verdict == outcome.verdict or outcome.verdict != "crash"):
                why = f"the test does not check {', '.join(variation.instead)}, which fails with nothing excluded too"
                outcome = Outcome("inconclusive", f"{why}: {control.detail}")
        return Run(
            self.target,
            candidate.name,
            outcome,
            variation,
            call=ran.call,
            sample=candidate.sample if candidate.fullest.api else None,
            never_checked=frozenset(_never_checked(candidate)),
        )

    def _run_confirmed(self, request: RunHarness) -> HarnessRun:
        """Repeat a failure once, to tell it from a flaky one and to get an error's native stack."""
        ran = self._run_once(request)
        first = ran.outcome
        if not first.failed:
            return ran
        again = self._run_once(replace(request, with_stacks=True)).outcome
        if again.verdict == "ok":
            detail = f"flaky: passed when repeated, after {first.verdict}: {first.detail}"
            return replace(ran, outcome=Outcome("ok", detail, is_flaky=True))
        if again.verdict == first.verdict == "error":
            return replace(ran, outcome=replace(again, detail=first.detail))
        return ran

    def _run_once(self, request: RunHarness) -> HarnessRun:
        answer = self.session.ask(request)
        if isinstance(answer, Failed):
            return HarnessRun(answer.outcome, answer.call)
        return answer


def _runnable(candidate: Candidate) -> list[Sighting]:
    """Return the checks that run a gradient kernel here. Those that compare the most gradients come first."""
    sightings = [sighting for sighting in candidate.sightings if sighting.has_place and not sighting.only_check_prim]
    return sorted(sightings, key=lambda sighting: -len(set(sighting.checked) - sighting.excluded))


def _never_checked(candidate: Candidate) -> dict[str, str]:
    """Return the inputs that the class excludes and does not check, each with a test that excludes it."""
    checked = {name for sighting in candidate.sightings for name in sighting.checked}
    tests: dict[str, str] = {}
    for sighting in _runnable(candidate):
        for name in candidate.inputs(sighting):
            if name in sighting.excluded - checked:
                tests.setdefault(name, sighting.test)
    return tests


def _variations(candidate: Candidate) -> list[Variation]:
    """Return an exclusion of each input, and a check of each that the class never checks."""
    exclusions: dict[str, Variation] = {}
    for sighting in _runnable(candidate):
        inputs = [name for name in candidate.inputs(sighting) if name not in sighting.excluded]
        for name in varied(inputs):
            instead: tuple[str, ...] = ()
            if not set(sighting.checked) - sighting.excluded - {name}:
                instead = tuple(other for other in inputs if other != name)
            if name not in exclusions or (exclusions[name].instead and not instead):
                exclusions[name] = Variation("exclude", name, sighting.test, instead)
    checks = [Variation("check", name, test) for name, test in sorted(_never_checked(candidate).items())]
    return [*(exclusions[name] for name in sorted(exclusions)), *checks]
