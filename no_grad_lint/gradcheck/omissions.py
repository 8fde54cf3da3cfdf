"""Finds the parts of a call that no trial checks."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import paddle

from no_grad_lint.gradcheck.numerics.differences import signed_noise
from no_grad_lint.gradcheck.outcomes import CLOSE_OVER, DO_NOT_RETURN, Omission
from no_grad_lint.gradcheck.running import nests
from no_grad_lint.gradcheck.running.functions import BoundFunction
from no_grad_lint.gradcheck.running.graph import floats_inside
from no_grad_lint.gradcheck.running.sample import Sample, parameter_name
from no_grad_lint.gradcheck.running.values import is_float_tensor

_OPENED = "a list, tuple, dict or dataclass"


def find_omissions(sample: Sample) -> Iterator[Omission]:
    """Yield each part of a prepared call that no trial checks."""
    yield from unchecked_arguments(sample)
    if sample.outputs_without_graph:
        for name in _moving_outputs(replace(sample, outputs=sample.outputs_without_graph).bound):
            yield Omission(name, "depends on the inputs, but has no graph (`stop_gradient=True`)", DO_NOT_RETURN)
    for name in sample.outputs_in_objects:
        yield Omission(name, f"holds a tensor that has a graph, but only {_OPENED} is opened", DO_NOT_RETURN)
    if names := [leaf.name for leaf in sample.graph.other_leaves]:
        listed = textwrap.shorten(", ".join(names), 80, placeholder=" ...")
        reason = f"closes over tensors that want a gradient ({listed}); pass them or their layer as arguments"
        yield Omission("the function", reason)


def unchecked_arguments(sample: Sample) -> Iterator[Omission]:
    """Yield the arguments that hold floats, and are passed as constants all the same."""
    for path, leaf in nests.leaves(sample.arguments):
        if isinstance(leaf, paddle.Tensor):
            reason = "is a sparse tensor" if is_float_tensor(leaf) else ""
        else:
            reason = f"holds a float tensor, but only {_OPENED} is opened" if floats_inside(leaf) else ""
        if reason:
            yield Omission(nests.spell(parameter_name(sample.function, path[0]), path[1:]), reason, CLOSE_OVER)


def _moving_outputs(function: BoundFunction) -> list[str]:
    """Return the outputs that change when the inputs move a little."""
    share = max(1e-4, 4 * function.precision.epsilon)
    arrays = {}
    for name in function.inputs:
        array = function.values[name].array
        arrays[name] = array + share * signed_noise(0, array.shape) * np.where(array == 0, 1, array)
    try:
        moved = function.moved(arrays).outputs
    except Exception:  # it has left the function's domain, so nothing shows that they are constant
        return list(function.outputs)
    unmoved = function.outputs.items()
    return [name for name, output in unmoved if not np.array_equal(output.array, moved[name].array, equal_nan=True)]
