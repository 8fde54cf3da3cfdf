"""The kinds that change the arguments that are no tensors."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from no_grad_lint.gradcheck.running.sample import Arguments, Sample, Slot, parameter_name
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.variants.values import is_triangular
from no_grad_lint.gradcheck.variants.variant import Variant, agree, always, gives_same_outputs

_AXIS = re.compile(r"(\w+_)?(axis|dim)\d?")


def other_axis(sample: Sample) -> Iterator[Variant]:
    """The same axis, counted from the other end, comes first."""
    shape = sample.values[sample.inputs[0]].array.shape
    integers = [value.array for value in sample.tensor_arguments.values() if value.is_integer]
    largest_index = max((array.max(initial=0) for array in integers), default=0)
    for key, axis in axis_arguments(sample).items():
        if not -len(shape) <= axis < len(shape):
            continue
        same = axis - len(shape) if axis >= 0 else axis + len(shape)
        others = [other for other in range(len(shape)) if other not in (axis, same) and shape[other] > largest_index]
        for other in (same, *others, *(other - len(shape) for other in others)):
            change = f"{parameter_name(sample.function, key)}={other}"
            yield Variant(
                change, [sample.with_arguments({key: other})], gives_same_outputs if other == same else always
            )


def flipped_flag(sample: Sample) -> Iterator[Variant]:
    for key, value in _with_defaults(sample).items():
        name = parameter_name(sample.function, key)
        if type(value) is not bool or name == "is_test":  # that one promises that no backward will follow
            continue
        flipped = sample.with_arguments({key: not value})
        if name in ("upper", "lower"):  # it says which triangle a matrix has
            arrays = {slot: tensor.array for slot, tensor in sample.tensor_arguments.items()}
            flipped = flipped.holding(
                {slot: array.swapaxes(-1, -2) for slot, array in arrays.items() if is_triangular(array)}
            )
        yield Variant(
            f"{name}={not value}", [flipped], lambda *pair: not _only_completes_a_basis(*pair), flips_flag=True
        )


def scalar_as_tensor(sample: Sample) -> Iterator[Variant]:
    """The tensor is a constant, since Paddle gives most such attributes no gradient."""
    for key, given in sample.arguments.items():
        if type(given) not in (int, float):
            continue
        name = parameter_name(sample.function, key)
        dtypes = ["int64", "int32"] if isinstance(given, int) else [sample.dtype, "float32"]
        samples = []
        for dtype in dtypes:
            value = Value(np.zeros(()), dtype, sample.device).holding(np.array(given))
            samples.append(replace(sample, values={**sample.values, name: value}).with_arguments({key: Slot(name)}))
        if name not in sample.values:
            yield Variant(f"{name} is a tensor", samples, gives_same_outputs)


def axis_arguments(sample: Sample) -> dict[int | str, int]:
    """Return the integers that name an axis, by position or keyword."""
    arguments = _with_defaults(sample).items()
    return {
        key: value
        for key, value in arguments
        if type(value) is int and _AXIS.fullmatch(parameter_name(sample.function, key))
    }


def _with_defaults(sample: Sample) -> Arguments:
    """Return the call's arguments, and the defaults of the parameters that it leaves out."""
    try:
        parameters = inspect.signature(sample.function).parameters.values()
    except (TypeError, ValueError):  # it is built in
        return sample.arguments
    given = {parameter_name(sample.function, key) for key in sample.arguments}
    defaults: dict[Any, Any] = {}
    for parameter in parameters:
        takes_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if takes_keyword and parameter.name not in given and parameter.default is not parameter.empty:
            defaults[parameter.name] = parameter.default
    return {**sample.arguments, **defaults}


def _only_completes_a_basis(original: Sample, varied: Sample) -> bool:
    """Tell whether a flag only adds arbitrary columns, as `full_matrices` does in `svd`. Those get no gradient."""
    before, after = original.bound.outputs, varied.bound.outputs
    if before.keys() != after.keys() or any(before[name].array.ndim != after[name].array.ndim for name in before):
        return False
    if all(before[name].array.shape == after[name].array.shape for name in before):
        return False
    blocks = {
        name: replace(after[name], array=after[name].array[tuple(map(slice, before[name].array.shape))])
        for name in before
    }
    return agree(before, blocks, original)
