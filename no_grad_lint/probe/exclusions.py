"""Plain `probe`: the project's own harness, with each input excluded in turn."""

from __future__ import annotations

from dataclasses import replace

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import varied
from no_grad_lint.probe.modes import Candidate, Mode, Unfit
from no_grad_lint.probe.results import CheckChange, Run
from no_grad_lint.probe.runner.messages import CheckCall, Failed, HarnessRun, RunHarness, Tests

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
        if all(check_call.only_check_prim for check_call in candidate.check_calls):
            return Unfit(_ONLY_PRIM)
        if not _runnable(candidate):
            return Unfit("no gradient check runs on this device")
        if not _changes(candidate):
            return Unfit(_ONE_INPUT, is_shown=False)
        if not self._chosen(candidate):
            return Unfit("it has none of the chosen inputs", is_shown=False)
        return None

    def run(self, candidate: Candidate) -> list[Run]:
        changes = self._chosen(candidate)
        tests = Tests(candidate.name, tuple(sorted({change.test for change in changes})))
        as_written = self._run_confirmed(RunHarness(tests)).outcome
        runs = [Run.as_written(self.target, candidate.name, as_written)]
        if as_written.verdict == "ok":
            runs += [self._vary(candidate, change) for change in changes]
        return runs

    def _chosen(self, candidate: Candidate) -> list[CheckChange]:
        wanted = self.selection.inputs
        return [change for change in _changes(candidate) if not wanted or change.input in wanted]

    def _vary(self, candidate: Candidate, change: CheckChange) -> Run:
        tests = Tests(candidate.name, (change.test,))
        request = RunHarness(tests, change.action, change.input, change.instead)
        ran = self._run_confirmed(request)
        outcome = ran.outcome
        if outcome.failed and change.instead:
            control = self._run_once(replace(request, action="control")).outcome
            if control.failed and (control.verdict == outcome.verdict or outcome.verdict != "crash"):
                why = f"the test does not check {', '.join(change.instead)}, which fails with nothing excluded too"
                outcome = Outcome("inconclusive", f"{why}: {control.detail}")
        return Run(
            self.target,
            candidate.name,
            outcome,
            change,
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


def _runnable(candidate: Candidate) -> list[CheckCall]:
    """Return the checks that run a gradient kernel here. Those that compare the most gradients come first."""
    check_calls = [
        check_call for check_call in candidate.check_calls if check_call.has_place and not check_call.only_check_prim
    ]
    return sorted(check_calls, key=lambda check_call: -len(set(check_call.checked) - check_call.excluded))


def _never_checked(candidate: Candidate) -> dict[str, str]:
    """Return the inputs that the class excludes and does not check, each with a test that excludes it."""
    checked = {name for check_call in candidate.check_calls for name in check_call.checked}
    tests: dict[str, str] = {}
    for check_call in _runnable(candidate):
        for name in candidate.inputs(check_call):
            if name in check_call.excluded - checked:
                tests.setdefault(name, check_call.test)
    return tests


def _changes(candidate: Candidate) -> list[CheckChange]:
    """Return an exclusion of each input, and a check of each that the class never checks."""
    exclusions: dict[str, CheckChange] = {}
    for check_call in _runnable(candidate):
        inputs = [name for name in candidate.inputs(check_call) if name not in check_call.excluded]
        for name in varied(inputs):
            instead: tuple[str, ...] = ()
            if not set(check_call.checked) - check_call.excluded - {name}:
                instead = tuple(other for other in inputs if other != name)
            if name not in exclusions or (exclusions[name].instead and not instead):
                exclusions[name] = CheckChange("exclude", name, check_call.test, instead)
    checks = [CheckChange("check", name, test) for name, test in sorted(_never_checked(candidate).items())]
    return [*(exclusions[name] for name in sorted(exclusions)), *checks]
