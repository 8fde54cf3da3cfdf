"""The kinds that change the arguments that are numbers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.running.sample import Sample, Slot
from no_grad_lint.gradcheck.running.signatures import axis_arguments, parameter_name
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.variants.variant import Variant, always, gives_same_outputs


def other_axis(sample: Sample) -> Iterator[Variant]:
    """The same axis, counted from the other end, comes first."""
    shape = sample.values[sample.inputs[0]].shape
    integers = [value.array for value in sample.tensor_arguments.values() if value.is_integer]
    largest_index = max((array.max(initial=0) for array in integers), default=0)
    for key, axis in axis_arguments(sample.function, sample.arguments).items():
        if not -len(shape) <= axis < len(shape):
            continue
        same = axis - len(shape) if axis >= 0 else axis + len(shape)
        others = [other for other in range(len(shape)) if other not in (axis, same) and shape[other] > largest_index]
        for other in (same, *others, *(other - len(shape) for other in others)):
            change = f"{parameter_name(sample.function, key)}={other}"
            yield Variant(
                change, [sample.with_arguments({key: other})], gives_same_outputs if other == same else always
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
