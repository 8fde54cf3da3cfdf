"""The checker, for use in a test."""

from __future__ import annotations

import contextlib
import functools
import textwrap
import unittest
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from no_grad_lint.gradcheck.examination import examine, examine_variant
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import Trial, names_up_to

if TYPE_CHECKING:
    from no_grad_lint.gradcheck.running.sample import Sample
    from no_grad_lint.gradcheck.variants.variant import Variant

_MOST_NAMED = 6  # trials that share an entry of the report
_DERIVATIVES = {1: "gradient", 2: "second derivative"}


def assert_gradients(
    function: Callable[..., Any],
    /,
    *arrays: Any,
    order: int = 1,
    vary: bool = False,
    timeout: float = 60,
    **keywords: Any,
) -> None:
    """Raise `AssertionError` unless the gradients of `function(*arrays, **keywords)` are verified to be right.

    Every numpy array or tensor of floats among the arguments is an input, whatever its `stop_gradient`, and so is every
    trainable parameter of a `Layer`. The gradients are computed in the given dtypes and on the given device, and
    compared with differences. They are then tried with inputs frozen and with outputs unused, and with `order=2`
    differentiated in turn. A crash is a failure, and so is an evaluation that takes more than `timeout` seconds, or an
    order of which nothing could be verified. A pass that left something out gives a warning.

    With `vary=True`, calls that are derived from this one, as with an empty axis or some zeros, must pass too.
    """
    __tracebackhide__ = True  # for pytest
    # Paddle is imported only here, since the linter uses other parts of this package in a Python that lacks it.
    from no_grad_lint.gradcheck.running.sample import Sample, by_key

    if not callable(function):
        raise TypeError(f"the first argument must be the function to check, not a {type(function).__name__}")
    name = _name_of(function)
    sample = Sample.of(function, by_key(arrays, keywords))
    if not sample.inputs:
        raise ValueError(f"nothing to differentiate: {name} has no float array or tensor, and no trainable parameter")
    _assert_right(name, sample, sample.prepared, order, timeout, vary=vary)


def assert_op_gradients(
    test: Any,
    inputs_to_check: Sequence[str],
    output_names: str | Sequence[str],
    *,
    order: int = 1,
    vary: bool = False,
    timeout: float = 60,
) -> None:
    """Check an op test's gradients as `assert_gradients` does, in place of a call to its `check_grad`.

    `test` is the running `OpTest`, and the names are those that `check_grad` takes. Each of the inputs is frozen in
    turn, with no `no_grad_set`. The op runs in dynamic mode, on Paddle's current device.
    """
    __tracebackhide__ = True
    import paddle

    from no_grad_lint.gradcheck.op_tests.recording import record

    name = test.op_type
    device = paddle.get_device()
    if hasattr(test, "_check_grad_helper"):  # or the harness rejects the class, for having no gradient check
        test._check_grad_helper()
    if hasattr(test, "_get_places") and not test._get_places():  # as for float16 without a GPU
        raise unittest.SkipTest(f"the harness has no device for this test of {name}")
    try:
        with paddle.base.dygraph.guard(paddle.CPUPlace()):
            recording = record(test, [output_names] if isinstance(output_names, str) else output_names)
    except unittest.SkipTest as reason:
        raise AssertionError(f"{name} cannot be checked without a usable `python_api`: {reason}") from None
    inputs = recording.sample.inputs
    if not inputs_to_check or not set(inputs).issuperset(inputs_to_check):
        raise ValueError(f"name some of the float inputs of {name}, which are {list(inputs)}, not {inputs_to_check}")
    prepare = functools.partial(recording.prepare, inputs_to_check, device)
    sample = replace(recording.sample, inputs=tuple(inputs_to_check)).to(device)
    _assert_right(name, sample, prepare, order, timeout, vary=vary)


def _assert_right(
    name: str, sample: Sample, prepare: Callable[[], Sample], order: int, timeout: float, *, vary: bool
) -> None:
    """Run the trials on a sample, and raise or warn. `prepare` returns it prepared, and may run in another process."""
    __tracebackhide__ = True
    from no_grad_lint.gradcheck.benches import bench_for

    if order not in _DERIVATIVES:
        raise ValueError(f"order must be 1 or 2, not {order!r}")
    if not timeout > 0:
        raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")
    with contextlib.closing(bench_for(sample, prepare, timeout)) as bench:
        description = bench.describe()
        if isinstance(description, Outcome):
            raise AssertionError(f"{name} cannot be checked with these arguments: {description.detail}")
        outcomes = examine(bench, description, names_up_to(order))
    if failures := sum(outcome.failed for outcome in outcomes.values()):
        heading = f"{name} fails {failures} of {len(outcomes)} trials, with random output gradients"
        raise AssertionError(f"{heading}:\n{_report(outcomes)}")
    for trial, outcome in outcomes.items():
        if trial.is_plain and not outcome.verified_something:
            heading = f"nothing of the {_DERIVATIVES[trial.order]} of {name} could be verified"
            raise AssertionError(f"{heading}:\n{_report(outcomes)}")

    remarks = [f"  {omission}" for omission in description.omissions]
    if vary:
        reports, forward_crashes = _vary(sample, prepare, outcomes, order, timeout, is_local=bench.is_local)
        if reports:
            heading = f"{name} passes as given, but not in {len(reports)} of its variants:"
            raise AssertionError("\n".join([heading, *reports]))
        remarks += forward_crashes
    if with_detail := {trial: outcome for trial, outcome in outcomes.items() if outcome.detail}:
        remarks.append(_report(with_detail))
    if remarks:
        warnings.warn("\n".join([f"the gradients of {name} were not fully checked:", *remarks]), stacklevel=3)


def _vary(
    sample: Sample,
    prepare_sample: Callable[[], Sample],
    as_written: Mapping[Trial, Outcome],
    order: int,
    timeout: float,
    *,
    is_local: bool,
) -> tuple[list[str], list[str]]:
    """Return a report for each variant that fails, and a line for each whose forward crashes."""
    from no_grad_lint.gradcheck.benches import bench_for
    from no_grad_lint.gradcheck.variants.table import variants_of

    def prepare(variant: Variant) -> Sample:
        return variant.prepared(prepare_sample())

    reports = []
    forward_crashes = []
    for name, variant in variants_of(sample).items():
        bench = bench_for(sample, functools.partial(prepare, variant), timeout, is_local=is_local)
        with contextlib.closing(bench):
            description = bench.describe()
            if isinstance(description, Outcome):
                if description.verdict != "error":
                    forward_crashes.append(f"  the forward of the variant `{name}` fails: {description.detail}")
                continue
            outcomes = examine_variant(bench, description, names_up_to(order), as_written, shown=())
        if failures := {trial: outcome for trial, outcome in outcomes.items() if outcome.failed}:
            reports.append(f"  {name} (shapes: {description.shapes})\n{textwrap.indent(_report(failures), '  ')}")
    return reports, forward_crashes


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
