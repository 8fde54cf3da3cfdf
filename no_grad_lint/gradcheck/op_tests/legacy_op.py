"""Calls an op for a test that has no `python_api`, as most of the vendors' tests do not."""

from __future__ import annotations

import unittest
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from no_grad_lint.gradcheck.op_tests.slots import variables
from no_grad_lint.gradcheck.running.sample import float_outputs
from no_grad_lint.gradcheck.running.settings import CPU
from no_grad_lint.gradcheck.running.signatures import Arguments
from no_grad_lint.gradcheck.running.values import Value

_TOLERANCE = 0.05  # loose enough for half precision; it only has to tell one function from another


def call_of_op(test: Any) -> tuple[Callable[..., Any], Arguments]:
    """Return the function in `paddle._C_ops` for a test's op, and its arguments.

    The arguments follow the kernel's signature, which the function need not share. So it counts only if it gives what
    the test expects, and `SkipTest` is raised otherwise.
    """
    try:
        function = getattr(paddle._C_ops, paddle.base.core._get_phi_kernel_name(test.op_type))
        arguments = _arrange_arguments(test)
        is_the_op = _gives_expected_output(test, function(*_arrange_arguments(test)))
    except Exception:
        is_the_op = False
    if not is_the_op:
        raise unittest.SkipTest("its test has no `python_api`, and no function in `_C_ops` gives what it expects")
    return function, dict(enumerate(arguments))


def _arrange_arguments(test: Any) -> list[Any]:
    tensors: dict[str, list[Any]] = {}
    for slot, _, array in variables(test.inputs):
        tensors.setdefault(slot, []).append(paddle.to_tensor(array))
    outputs = {slot: [paddle.to_tensor(0.0)] for slot in test.outputs}
    attributes = dict(paddle.base.core.get_op_attrs_default_value(test.op_type.encode()))
    attributes.update({key: value for key, value in getattr(test, "attrs", {}).items() if value is not None})
    tracer = paddle.base.framework._dygraph_tracer()
    input_names, attribute_names, _ = tracer._get_kernel_signature(test.op_type, tensors, outputs, attributes)

    def argument(name: str) -> Any:
        if name not in tensors:
            return attributes.get(name)
        return tensors[name] if isinstance(test.inputs[name], list) else tensors[name][0]

    return [argument(name) for name in (*input_names, *attribute_names)]


def _gives_expected_output(test: Any, returned: Any) -> bool:
    """Tell whether the first float output is one of those that the test expects."""
    actual = Value.of_tensor(next(iter(float_outputs(returned).values()))).flat
    for _, _, array in variables(test.outputs):
        expected = Value.of_array(array, CPU)
        if expected.is_float and expected.flat.shape == actual.shape:
            allowed = _TOLERANCE * np.abs(actual[np.isfinite(actual)]).max(initial=0)
            if np.allclose(actual, expected.flat, rtol=0, atol=allowed, equal_nan=True):
                return True
    return False
