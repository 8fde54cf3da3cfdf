"""`probe --api`: the checker's trials, on the call in each function's docstring."""

from __future__ import annotations

from dataclasses import replace

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.model.errors import LintError
from no_grad_lint.probe.results import OnClassTried, Probed
from no_grad_lint.probe.runner.messages import EXAMPLE, Failed, FindGradients, ListFunctions, ReadExample, SampleChoice
from no_grad_lint.probe.session import Session
from no_grad_lint.probe.targets import ApiTarget
from no_grad_lint.probe.trials import Plan, TrialRunner


def find_functions(session: Session, names: list[str]) -> list[ApiTarget]:
    """Return the functions that the names stand for. One that has several names goes by the first that is asked for."""
    targets: dict[str, ApiTarget] = {}
    for name in names:
        functions = session.ask(ListFunctions(name))
        if isinstance(functions, Failed):
            raise LintError(f"cannot import `{name}`, given to --api: {functions.outcome.detail}")
        if not functions:
            raise LintError(f"the module `{name}`, given to --api, has no public function or class")
        for function in functions:
            target = targets.get(function.identity) or ApiTarget(
                function.path, function.name, function.assertion, function.is_of_class
            )
            targets[function.identity] = replace(target, is_named=target.is_named or function.name == name)
    return list(targets.values())


def probe_function(session: Session, plan: Plan, on_class_tried: OnClassTried) -> Probed:
    target = session.target
    example = session.ask(ReadExample())
    if isinstance(example, Failed):
        reason = example.outcome.detail
        return Probed(target, [], f"its example fails: {reason}" if example.outcome.failed else reason)

    runner = TrialRunner(session, plan)
    sample = SampleChoice(EXAMPLE, example.inputs)
    description = runner.describe(sample)
    if isinstance(description, Outcome):
        return Probed(target, [], description.detail)
    with_gradients = session.ask(FindGradients(sample))
    constants: tuple[str, ...] = ()
    if not isinstance(with_gradients, Failed):  # if the backward fails, the trials will say how
        if not with_gradients:
            return Probed(target, [], "no input gets a gradient")
        constants = tuple(name for name in sample.inputs if name not in with_gradients)
        sample = replace(sample, inputs=with_gradients)

    runs = runner.run(sample, is_complex=example.is_complex)
    on_class_tried(runs)
    reason = "" if any(run.is_probe for run in runs) else runs[0].outcome.detail
    return Probed(target, runs, reason, constants=constants).with_variants(runner.vary())
