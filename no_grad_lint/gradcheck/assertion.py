"""The checker, for use in a test.

Paddle is imported only within the functions, since the linter uses other parts of this package without it.
"""

from __future__ import annotations

import functools
import math
import textwrap
import unittest
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.gradcheck.trials import KINDS, ORDINALS, names_up_to

if TYPE_CHECKING:
    from no_grad_lint.gradcheck.result import Result
    from no_grad_lint.gradcheck.running.sample import Sample

_DEFAULT_TIMEOUT = 60


def assert_gradients(
    function: Callable[..., Any],
    /,
    *arrays: Any,
    order: int = 1,
    trials: Collection[str] | None = None,
    vary: bool | Collection[str] = False,
    known: Collection[str] = (),
    surrogate: Callable[..., Any] | None = None,
    isolate: bool = True,
    timeout: float | None = None,
    **keywords: Any,
) -> Result:
    """Raise `AssertionError` unless the gradients of `function(*arrays, **keywords)` are verified to be right.

    Every numpy array or tensor of floats among the arguments is an input, whatever its `stop_gradient`, and so is every
    trainable parameter of a `Layer`. Of a sparse tensor, the stored values count.

    The gradients are computed in the given dtypes and on the given device, and compared with differences. They are then
    tried with inputs frozen and with outputs unused. A crash is a failure, and so is an input or an output of which
    nothing could be verified. A pass that left some elements out gives a warning.

    Args:
        order: 2 to differentiate the gradients in turn, and 3 to differentiate those too.
        trials: Only these trials, such as `["first"]`, whatever the order.
        vary: True to try calls that are derived from this one too, as with an empty axis; or the kinds to try.
        known: The failures to accept, as a failure's message gives them.
        surrogate: The function whose gradient this one's is meant to be, as for a straight-through estimator.
        isolate: False to run in this process, for a debugger or `print`. A crash then ends the process.
        timeout: The seconds after which one evaluation is a hang: 60, or no limit with `isolate=False`.

    Returns:
        A result that prints what was tried.
    """
    __tracebackhide__ = True  # for pytest
    from no_grad_lint.gradcheck.omissions import unchecked_arguments
    from no_grad_lint.gradcheck.running.sample import Sample, by_key

    if not callable(function):
        raise TypeError(f"the first argument must be the function to check, not a {type(function).__name__}")
    if not (surrogate is None or callable(surrogate)):
        raise TypeError(f"surrogate must be a function, not a {type(surrogate).__name__}")
    name = _name_of(function)
    sample = replace(Sample.of(function, by_key(arrays, keywords)), surrogate=surrogate)
    if not sample.inputs:
        if omissions := list(unchecked_arguments(sample)):
            raise AssertionError(f"nothing of {name} could be verified: {omissions[0].subject} {omissions[0].reason}")
        raise ValueError(f"nothing to differentiate: {name} has no float array or tensor, and no trainable parameter")
    return _assert_right(name, sample, sample.prepared, _choose_trials(order, trials), vary, known, isolate, timeout)


def assert_op_gradients(
    test: Any,
    inputs_to_check: Sequence[str],
    output_names: str | Sequence[str],
    *,
    order: int = 1,
    trials: Collection[str] | None = None,
    vary: bool | Collection[str] = False,
    known: Collection[str] = (),
    isolate: bool = True,
    timeout: float | None = None,
) -> Result:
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
            recording = record(test, _as_list(output_names))
    except unittest.SkipTest as reason:
        raise AssertionError(f"{name} cannot be checked without a usable `python_api`: {reason}") from None
    inputs = recording.sample.inputs
    if not inputs_to_check or not set(inputs).issuperset(inputs_to_check):
        raise ValueError(f"name some of the float inputs of {name}, which are {list(inputs)}, not {inputs_to_check}")
    prepare = functools.partial(recording.prepare, inputs_to_check, device)
    sample = replace(recording.sample, inputs=tuple(inputs_to_check)).to(device)
    return _assert_right(name, sample, prepare, _choose_trials(order, trials), vary, known, isolate, timeout)


def _assert_right(
    name: str,
    sample: Sample,
    prepare: Callable[[], Sample],
    trials: Collection[str],
    vary: bool | Collection[str],
    known: Collection[str],
    isolate: bool,
    timeout: float | None,
) -> Result:
    """Run the trials on a sample, and raise or warn. `prepare` returns it prepared, and may run in another process."""
    __tracebackhide__ = True
    from no_grad_lint.gradcheck.inspection import Inspection

    if timeout is None:
        timeout = _DEFAULT_TIMEOUT if isolate else math.inf  # a debugger may pause for any time
    if not timeout > 0:
        raise ValueError(f"timeout must be more than 0 seconds, not {timeout!r}")
    result = Inspection(name, sample, prepare, trials, _choose_kinds(vary), _as_list(known), timeout, isolate).run()
    if isinstance(result, Outcome):
        message = f"{name} cannot be checked with these arguments: {result.detail}"
        raise AssertionError(f"{message}\n{textwrap.indent(result.traceback, '  ')}".rstrip())
    if not result.account.passes:
        raise AssertionError(result.failure())
    for warning in result.warnings():
        warnings.warn(warning, stacklevel=3)
    return result


def _choose_trials(order: int, trials: Collection[str] | None) -> Collection[str]:
    if order not in ORDINALS:
        raise ValueError(f"order must be 1, 2 or 3, not {order!r}")
    return names_up_to(order) if trials is None else _require_names("trials", trials, KINDS)


def _choose_kinds(vary: bool | Collection[str]) -> Collection[str] | None:
    """Return None for no variants, nothing for all kinds, or else the chosen kinds and groups."""
    from no_grad_lint.gradcheck.variants.table import NAMES

    if not vary:
        return None
    return _require_names("vary", vary, NAMES) if isinstance(vary, Collection) else ()


def _require_names(parameter: str, given: Collection[str], allowed: Collection[str]) -> list[str]:
    names = _as_list(given)
    if not names or not set(names).issubset(allowed):
        raise ValueError(f"{parameter} must be some of {list(allowed)}, not {given!r}")
    return names


def _as_list(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _name_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", type(function).__name__)
    if isinstance(owner, type):
        return f"{owner.__name__}.{name}"
    return name
