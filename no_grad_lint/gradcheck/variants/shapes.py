"""The kinds that change the shapes of the arguments."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from no_grad_lint.gradcheck.numerics.differences import signed_noise
from no_grad_lint.gradcheck.running.nests import Path, map_leaves
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.signatures import axis_arguments
from no_grad_lint.gradcheck.running.values import joined
from no_grad_lint.gradcheck.variants.variant import Variant, agree


def empty_axis(sample: Sample) -> Iterator[Variant]:
    for size in _sizes(sample):
        samples = _resized(sample, size, 0)
        # An index that is left over would point into the empty axis.
        if not any(value.is_integer and value.array.size for value in samples[0].tensor_arguments.values()):
            yield Variant(f"size {size} becomes 0", samples)


def unit_axis(sample: Sample) -> Iterator[Variant]:
    def has_elements(original: Sample, varied: Sample) -> bool:
        """An image that is smaller than its filter gives none."""
        return all(output.array.size for output in varied.bound.outputs.values())

    for size in _sizes(sample):
        if size == 1:
            continue
        resized, followed = _resized(sample, size, 1)
        # A number of groups, say, has to follow, and a forward may not notice if it does not.
        counts = {key: 1 for key, given in sample.arguments.items() if type(given) is int and given == size}
        yield Variant(f"size {size} becomes 1", [resized.with_arguments(counts), resized, followed], has_elements)


def zero_dimensional(sample: Sample) -> Iterator[Variant]:
    """Only where all tensors have one shape, since the others' would otherwise have to follow in some way."""
    values = sample.tensor_arguments
    shapes = {value.array.shape for value in values.values() if value.array.ndim}
    if len(shapes) != 1 or not all(value.array.size and not value.is_integer for value in values.values()):
        return
    scalar = sample.holding({name: value.array.flat[0] for name, value in values.items()})
    last_axis = scalar.with_arguments(dict.fromkeys(axis_arguments(sample.function, sample.arguments), -1))
    ones = sample.holding(
        {name: value.array.flat[:1].reshape([1] * value.array.ndim) for name, value in values.items()}
    )

    def matches_one_element(original: Sample, varied: Sample) -> bool:
        """If the function takes one element with its axes, it must give the same for one without."""
        try:
            expected = replace(ones.prepared(), outputs=varied.outputs).bound.outputs
        except Exception:
            return True
        return np.allclose(joined(expected.values()), joined(varied.bound.outputs.values()), rtol=1e-2)

    yield Variant("every tensor is 0-D", [scalar, last_axis], matches_one_element)


def batch_axis(sample: Sample) -> Iterator[Variant]:
    values = sample.tensor_arguments
    second = {}
    for name, value in values.items():
        # Scaling keeps a matrix symmetric or definite, and the noise makes the rest differ from the first in direction.
        noise = 1 + signed_noise(0, value.array.shape) / 20
        if noise.ndim >= 2 and noise.shape[-1] == noise.shape[-2]:
            noise = (noise + noise.swapaxes(-1, -2)) / 2
        second[name] = 0.75 * noise * value.array if name in sample.inputs else value.array

    def works_on_each(original: Sample, varied: Sample) -> bool:
        """Several tensors may no longer fit each other, so the function has to treat the axis as a batch."""
        halves = original.bound.outputs, original.holding(second).bound.outputs
        stacked = {
            name: replace(output, array=np.stack([half[name].array for half in halves]))
            for name, output in halves[0].items()
        }
        return len(values) == 1 or agree(stacked, varied.bound.outputs, original)

    batch = sample.holding({name: np.stack([value.array, second[name]]) for name, value in values.items()})
    shifted = {key: axis + 1 for key, axis in axis_arguments(sample.function, sample.arguments).items() if axis >= 0}
    if values:
        yield Variant("a leading axis of size 2 is added", [batch.with_arguments(shifted), batch], works_on_each)


def broadcast(sample: Sample) -> Iterator[Variant]:
    """An axis whose size another tensor has too gets the size 1, in one input at a time."""
    values = sample.tensor_arguments
    for name, value in values.items():
        if name not in sample.inputs:
            continue
        shared = {size for other in values if other != name for size in values[other].array.shape}
        axes = [axis for axis, size in enumerate(value.array.shape) if size > 1 and size in shared]
        for axis in dict.fromkeys(axes[:1] + axes[-1:]):
            thin = value.array.take([0], axis)
            is_valid = functools.partial(_matches, {name: np.broadcast_to(thin, value.array.shape)})
            yield Variant(f"axis {axis} of {name} has size 1", [sample.holding({name: thin})], is_valid)


def single_element(sample: Sample) -> Iterator[Variant]:
    """One input at a time is a single element beside the whole of the others, with one axis and with none."""
    values = sample.tensor_arguments
    names = [name for name in values if name in sample.inputs and values[name].array.size > 1]
    for shape, words in (((1,), "has the shape [1]"), ((), "is 0-D")) if len(values) > 1 else ():
        for name in reversed(names):
            array = values[name].array
            is_valid = functools.partial(_matches, {name: np.full_like(array, array.flat[0])})
            yield Variant(f"{name} {words}", [sample.holding({name: np.full(shape, array.flat[0])})], is_valid)


def _matches(tiled: dict[str, Any], original: Sample, varied: Sample) -> bool:
    return agree(original.holding(tiled).bound.outputs, varied.bound.outputs, original)


def _sizes(sample: Sample) -> list[int]:
    """Return the sizes that the inputs' axes have."""
    shapes = [value.array.shape for name, value in sample.tensor_arguments.items() if name in sample.inputs]
    return list(dict.fromkeys(size for shape in shapes for size in shape if size))


def _resized(sample: Sample, old: int, new: int) -> list[Sample]:
    """Cut every axis of one size. An integer argument that equals it may or may not be that size, so both are tried."""
    arrays = {}
    for name, value in sample.tensor_arguments.items():
        array = value.array[tuple(slice(new if size == old else size) for size in value.array.shape)]
        if value.is_integer and value.array.max(initial=0) < old:  # they may be indices into such an axis
            array = np.zeros_like(array)
        arrays[name] = array

    def follow(path: Path, given: Any) -> Any:
        return new if type(given) is int and given == old else given

    has_indices = any(value.is_integer for value in sample.tensor_arguments.values())  # they may now repeat
    resized = sample.holding(arrays).with_conventions(may_ignore_elements=has_indices)
    return [resized, replace(resized, arguments=map_leaves(follow, sample.arguments))]
