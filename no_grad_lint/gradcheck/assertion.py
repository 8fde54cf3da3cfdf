"""The checker, for use in a test."""

from __future__ import annotations

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from no_grad_lint.gradcheck.outcomes import Description, Outcome
from no_grad_lint.gradcheck.trials import Trial, names_up_to

if TYPE_CHECKING:
    from no_grad_lint.gradcheck.running.sample import Sample

_MOST_NAMED = 6  # trials that share an entry of the report
_DERIVATIVES = {1: "gradient", 2: "second derivative"}


def assert_gradients(
    function: Callable[..., Any], /, *arrays: Any, order: int = 1, timeout: float = 60, **keywords: Any
) -> None:
    """Raise `AssertionError` unless the gradients of `function(*arrays, **keywords)` are verified to be right.

    Every numpy array or tensor of floats among the arguments is an input, whatever its `stop_gradient`, and so is every
    trainable parameter of a `Layer`. The gradients are computed in the given dtypes and on the given device, and
    compared with differences. They are then tried with inputs frozen and with outputs unused, and with `order=2`
    differentiated in turn. A crash is a failure, and so is an evaluation that takes more than `timeout` seconds, or an
    order of which nothing could be verified. A pass that left something out gives a warning.
    """
    __tracebackhide__ = True  # for pytest
    # Paddle is imported only here, since the linter uses other parts of this package in a Python that lacks it.
    from no_grad_lint.gradcheck.running.sample import Sample, by_key

    if not callable(function):
        raise TypeError(f"the first argument must be the function to check, not a {type(function).__name__}")
    if order not in _DERIVATIVES:
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    if not timeout > 0:
        raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")
    name = _name_of(function)
    sample = Sample.of(function, by_key(arrays, keywords))
    if not sample.inputs:
        raise ValueError(f"nothing to differentiate: {name} has no float array or tensor, and no trainable parameter")

    description, outcomes = _examine(sample, order, timeout)
    if isinstance(description, Outcome):
        raise AssertionError(f"{name} cannot be checked with these arguments: {description.detail}")
    if failures := sum(outcome.failed for outcome in outcomes.values()):
        heading = f"{name} fails {failures} of {len(outcomes)} trials, with random output gradients"
        raise AssertionError(f"{heading}:\n{_report(outcomes)}")
    for trial, outcome in outcomes.items():
        if trial.is_plain and not outcome.verified_something:
            heading = f"nothing of the {_DERIVATIVES[trial.order]} of {name} could be verified"
            raise AssertionError(f"{heading}:\n{_report(outcomes)}")

    remarks = [f"  {omission}" for omission in description.omissions]
    if with_detail := {trial: outcome for trial, outcome in outcomes.items() if outcome.detail}:
        remarks.append(_report(with_detail))
    if remarks:
        warnings.warn("\n".join([f"the gradients of {name} were not fully checked:", *remarks]), stacklevel=2)


def _examine(sample: Sample, order: int, timeout: float) -> tuple[Description | Outcome, dict[Trial, Outcome]]:
    """Describe the sample and, unless that fails, run its trials."""
    from no_grad_lint.gradcheck.benches import ForkedBench, LocalBench, can_fork, rehearse
    from no_grad_lint.gradcheck.checker import Checker
    from no_grad_lint.gradcheck.examination import examine

    checker = Checker(sample.prepared, may_fall_back=True)
    local = LocalBench(checker, sample.device, timeout)
    bench: ForkedBench | LocalBench = local
    if can_fork(sample.device):
        rehearse()
        bench = ForkedBench(checker, timeout, fallback=local)
    with contextlib.closing(bench):
        description = bench.describe()
        if isinstance(description, Outcome):
            return description, {}
        return description, examine(bench, description, names_up_to(order))


def _name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(owner, type):
        return f"{owner.__name__}.{name}"
    return name


def _report(outcomes: Mapping[Trial, Outcome]) -> str:
    """List the outcomes, the failures first. The trials that ended alike share an entry."""
    alike: defaultdict[Outcome, list[Trial]] = defaultdict(list)
    for trial in sorted(outcomes, key=lambda trial: not outcomes[trial].failed):
        alike[outcomes[trial]].append(trial)
    lines = []
    for outcome, trials in alike.items():
        names = list(map(str, trials))
        if len(names) > _MOST_NAMED + 1:
            names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED} more"]
        lines.append(f"  {outcome.verdict}: {'; '.join(names)}")
        if outcome.kernel and outcome.kernel not in outcome.detail:
            lines.append(f"    {outcome.detail} (in {outcome.kernel})")
        elif outcome.detail:
            lines.append(f"    {outcome.detail}")
    return "\n".join(lines)
