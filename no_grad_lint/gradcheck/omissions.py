"""Finds the parts of a call that no trial checks."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Dict, List

import numpy as np
import paddle

from no_grad_lint.gradcheck.numerics.differences import signed_noise
from no_grad_lint.gradcheck.numerics.precision import Array
from no_grad_lint.gradcheck.outcomes import CLOSE_OVER, DO_NOT_RETURN, Omission
from no_grad_lint.gradcheck.running import nests
from no_grad_lint.gradcheck.running.functions import BoundFunction
from no_grad_lint.gradcheck.running.graph import floats_inside
from no_grad_lint.gradcheck.running.sample import Sample, opaque_outputs
from no_grad_lint.gradcheck.running.signatures import parameter_name

_Arrays = Dict[str, List[Array]]  # by output

_OPENED = "a list, tuple, dict or dataclass"


def find_omissions(sample: Sample) -> Iterator[Omission]:
    """Yield each part of a prepared call that no trial checks."""
    yield from unchecked_arguments(sample)
    if sample.outputs_without_graph:
        for name in _moving_outputs(replace(sample, outputs=sample.outputs_without_graph).bound, _arrays_of):
            yield Omission(name, "depends on the inputs, but has no graph (`stop_gradient=True`)", DO_NOT_RETURN)
    if sample.has_opaque_outputs:
        for name in _moving_outputs(sample.bound, functools.partial(_opaque_arrays_of, sample)):
            yield Omission(name, f"depends on the inputs, but is neither a tensor nor {_OPENED}", DO_NOT_RETURN)
    if names := [leaf.name for leaf in sample.graph.other_leaves]:
        listed = textwrap.shorten(", ".join(names), 80, placeholder=" ...")
        reason = f"closes over tensors that want a gradient ({listed}); pass them or their layer as arguments"
        yield Omission("the function", reason)


def unchecked_arguments(sample: Sample) -> Iterator[Omission]:
    """Yield the arguments that hold floats, and are passed as constants all the same."""
    for path, leaf in nests.leaves(sample.arguments):
        if not isinstance(leaf, paddle.nn.Layer) and floats_inside(leaf, enters_layers=True):
            reason = f"holds a float tensor, but only {_OPENED} is opened"
            yield Omission(nests.spell(parameter_name(sample.function, path[0]), path[1:]), reason, CLOSE_OVER)


def _moving_outputs(function: BoundFunction, read: Callable[[BoundFunction], _Arrays]) -> list[str]:
    """Return those of the outputs that `read` gives which change when the inputs move a little."""
    share = max(1e-4, 4 * function.precision.epsilon)
    arrays = {}
    for name in function.inputs:
        array = function.values[name].array
        arrays[name] = array + share * signed_noise(0, array.shape) * np.where(array == 0, 1, array)
    unmoved = read(function)
    try:
        moved = read(function.moved(arrays))
    except Exception:  # it has left the function's domain, so nothing shows that they are constant
        return list(unmoved)
    are_equal = functools.partial(np.array_equal, equal_nan=True)
    return [name for name in unmoved if name not in moved or not all(map(are_equal, unmoved[name], moved[name]))]


def _arrays_of(function: BoundFunction) -> _Arrays:
    return {name: [output.array] for name, output in function.outputs.items()}


def _opaque_arrays_of(sample: Sample, function: BoundFunction) -> _Arrays:
    with function.new_tensors() as tensors:
        return opaque_outputs(sample.call(tensors))
