"""Finds the parts of a call that no trial checks."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import paddle

from no_grad_lint.gradcheck.numerics.differences import signed_noise
from no_grad_lint.gradcheck.numerics.precision import PRECISIONS
from no_grad_lint.gradcheck.running import nests
from no_grad_lint.gradcheck.running.functions import BoundFunction
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import dtype_of


def find_omissions(sample: Sample) -> Iterator[str]:
    """Yield a sentence for each part of the call that no trial checks."""
    if sample.outputs_without_graph:
        for name in _moving_outputs(replace(sample, outputs=sample.outputs_without_graph).bound):
            yield f"{name} depends on the inputs, but has no graph (`stop_gradient=True`)"
    for _, leaf in nests.leaves(sample.arguments):
        if isinstance(leaf, paddle.Tensor) and dtype_of(leaf) in PRECISIONS:
            yield "a sparse tensor among the arguments is passed as a constant"
    if names := [leaf.name for leaf in sample.graph.other_leaves]:
        listed = textwrap.shorten(", ".join(names), 80, placeholder=" ...")
        yield f"the function closes over tensors that want a gradient ({listed}); pass them or their layer as arguments"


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
