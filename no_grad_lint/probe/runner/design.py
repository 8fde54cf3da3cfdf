"""Looks in a test for signs that a gradient is not meant to be the derivative."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.judging.verification import contradicts
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.probe.runner.capture import Capture
from no_grad_lint.probe.runner.messages import CPU
from no_grad_lint.probe.runner.testfile import Check


def find_sign_of_design(capture: Capture, sample: Sample, name: str) -> str | None:
    """Say how the test shows it for this input, or return None if it does not."""
    if getattr(capture.checks[0].test, "no_need_check_grad", False):
        return "the class has `skip_check_grad_ci`"
    if any(_expects_another(check, sample, name) for check in capture.checks):
        return "the test's `user_defined_grads` are not the derivative either"
    return None


def _expects_another(check: Check, sample: Sample, name: str) -> bool:
    """Tell whether a check asks for a gradient that differences contradict, as that of a straight-through estimator."""
    expected = dict(zip(check.checked, check.arguments.get("user_defined_grads") or ()))
    if name not in expected:
        return False
    outputs = sample.bound.outputs
    given = check.arguments.get("user_defined_grad_outputs")
    if given is None:  # the harness's loss is the mean of the outputs' means
        given = [np.full(output.array.shape, 1 / output.array.size / len(outputs)) for output in outputs.values()]
    elif not isinstance(given, list):
        given = [given]
    grad_outputs = {key: _like(outputs[key], array).array for key, array in zip(outputs, given)}
    function = replace(sample.bound, given_grad_outputs=grad_outputs)
    return contradicts(function, {name: _like(sample.values[name], expected[name])})


def _like(value: Value, given: object) -> Value:
    array = Value.of_array(np.asarray(given), CPU).array
    return replace(value, array=array.astype(value.array.dtype).reshape(value.array.shape))
