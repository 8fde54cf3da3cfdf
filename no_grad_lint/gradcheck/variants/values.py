"""The kinds that change the values of the inputs, and those that change indices."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.numerics.differences import signed_noise
from no_grad_lint.gradcheck.numerics.precision import Array
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.variants.variant import Variant, gives_same_outputs

_SMALL = 1e-5
_LARGE = 20  # far enough to saturate, but short of the bound of 64 at which Paddle clips the logits of a softmax


def some_zeros(sample: Sample) -> Iterator[Variant]:
    def change(array: Array) -> Array:
        return np.where(np.arange(array.size).reshape(array.shape) % 7 == 1 % max(array.size, 1), 0, array)

    return _in_each_input(sample, "has some zeros", change)


def zero_row(sample: Sample) -> Iterator[Variant]:
    def change(array: Array) -> Array:
        array = array.copy()
        array[(0,) * (array.ndim - 1)] = 0
        return array

    return _in_each_input(sample, "has a row of zeros", change)


def equal_values(sample: Sample) -> Iterator[Variant]:
    def change(array: Array) -> Array:
        equal = np.full_like(array, array.flat[0])
        return np.where(array == 0, 0, equal) if is_triangular(array) else equal

    return _in_each_input(sample, "has equal values", change)


def negative_values(sample: Sample) -> Iterator[Variant]:
    return _in_each_input(sample, "is negated", np.negative)


def small_values(sample: Sample) -> Iterator[Variant]:
    return _scaled(sample, _SMALL, sample.inputs)


def large_values(sample: Sample) -> Iterator[Variant]:
    """A layer keeps its parameters. Their factors would multiply from step to step, until all is rounding or chaos."""
    return _scaled(sample, _LARGE, [name for name in sample.inputs if name not in sample.layers.tensors])


def complex_values(sample: Sample) -> Iterator[Variant]:
    values = dict(sample.values)
    for seed, name in enumerate(sample.inputs):
        value = values[name]
        if value.is_complex or name in sample.layers.tensors or value.dtype not in ("float32", "float64"):
            return
        array = value.array + 0.5j * signed_noise(seed, value.array.shape) * np.abs(value.array)
        values[name] = replace(value, dtype="complex128").holding(array).cast(value.dtype)
    yield Variant("the inputs are complex", [replace(sample, values=values)])


def negative_indices(sample: Sample) -> Iterator[Variant]:
    """Counting from the end must give the same outputs, which also tells the axis that the indices run along."""
    sizes = sorted({size for name in sample.inputs for size in sample.values[name].array.shape})
    for name, indices in _index_arrays(sample):
        fitting = [size for size in sizes if size > indices.max()]
        if indices.min() >= 0 and indices.dtype.kind == "i" and fitting:
            samples = [sample.holding({name: indices - size}) for size in fitting]
            yield Variant(f"{name} counts from the end", samples, gives_same_outputs)


def repeated_indices(sample: Sample) -> Iterator[Variant]:
    def keeps_shapes(original: Sample, varied: Sample) -> bool:
        """Otherwise the integers were sizes, and no indices."""
        pairs = zip(original.bound.outputs.values(), varied.bound.outputs.values())
        return all(before.array.shape == after.array.shape for before, after in pairs)

    for name, indices in _index_arrays(sample):
        if indices.ndim and len(indices) > 1 and not np.array_equal(indices[0], indices[1]):
            repeated = indices.copy()
            repeated[1] = repeated[0]
            varied = sample.holding({name: repeated}).with_conventions(may_ignore_elements=True)
            yield Variant(f"{name} repeats its first entry", [varied], keeps_shapes)


def masked_row(sample: Sample) -> Iterator[Variant]:
    """A row is all False, and then all True, since either may mean that it is off."""
    for name, value in sample.tensor_arguments.items():
        for entry in (False, True) if value.dtype == "bool" and value.array.size else ():
            mask = value.array.copy()
            mask[(0,) * (mask.ndim - 1)] = entry
            if not np.array_equal(mask, value.array):
                yield Variant(f"{name} has a row of {entry}", [sample.holding({name: mask})])


def is_triangular(array: Array) -> bool:
    """Tell whether an array holds triangular matrices, which a function may take for granted."""
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        return False
    return not np.triu(array, 1).any() or not np.tril(array, -1).any()


def _in_each_input(sample: Sample, words: str, change: Callable[[Array], Array]) -> Iterator[Variant]:
    for name in sample.inputs:
        array = sample.values[name].array
        if array.size and not np.array_equal(changed := change(array), array):
            yield Variant(f"{name} {words}", [sample.holding({name: changed})])


def _scaled(sample: Sample, factor: float, names: Sequence[str]) -> Iterator[Variant]:
    if arrays := {name: factor * sample.values[name].array for name in names}:
        yield Variant(f"the inputs are multiplied by {factor:g}", [sample.holding(arrays)])


def _index_arrays(sample: Sample) -> Iterator[tuple[str, Array]]:
    for name, value in sample.tensor_arguments.items():
        if value.is_integer and value.array.size:
            yield name, value.array
