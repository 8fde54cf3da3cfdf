"""Makes a failing sample's arrays small, and their values short, for as long as it fails the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from no_grad_lint.gradcheck.numerics.precision import Array
from no_grad_lint.gradcheck.running.nests import Path, map_leaves
from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.values import Value

MOST_SPELLED = 60  # elements of an array that a script lists
_SMALL_ENOUGH = 12  # elements


def shrink(sample: Sample, still_fails: Callable[[Sample], bool]) -> Sample:
    def first_failing(candidates: Iterable[Sample]) -> Sample:
        for candidate in candidates:
            if _differs(candidate, sample) and still_fails(candidate):
                return candidate
        return sample

    sample = first_failing([sample.cast("float64")])
    sample = first_failing(_resized(sample, dict.fromkeys(_sizes(sample), 2)))
    for size in _sizes(sample):
        if max(value.array.size for value in sample.values.values()) > _SMALL_ENOUGH:
            sample = first_failing(
                smaller for new in range(2, min(size, 5)) for smaller in _resized(sample, {size: new})
            )
    sample = first_failing([_revalued(sample, _generate_if_large)])
    return first_failing(_rounded(sample, decimals) for decimals in (2, 4))


def cut_down(sample: Sample, most: int, works: Callable[[Sample], bool]) -> Sample:
    """Shorten a sample's longest axes, as far as the call still works, until it has no more than `most` elements."""
    for size in _sizes(sample):
        if sum(value.array.size for value in sample.values.values()) <= most:
            break
        shorter = [new for new in (8, size // 16, size // 4) if 2 < new < size]
        candidates = (next(_resized(sample, {size: new})) for new in shorter)
        sample = next(filter(works, candidates), sample)
    return sample


def guess_smaller(sample: Sample) -> Iterator[Sample]:
    """Yield samples that may well fail the same way, for where there is no trying them."""
    for smaller in _resized(sample, dict.fromkeys(_sizes(sample), 2)):
        yield _rounded(_revalued(smaller, _generate_if_large), 2)
    yield _revalued(sample, _generate_if_large)


def generated(index: int, shape: tuple[int, ...]) -> Array:
    """Return values that a script can make for itself."""
    return np.random.RandomState(index).rand(*shape).round(2)


def _generate_if_large(index: int, array: Array) -> Array:
    return generated(index, array.shape) if array.size > MOST_SPELLED else array


def _sizes(sample: Sample) -> list[int]:
    """Return the sizes that could be shorter, the longest first. A layer fixes its own, and a pattern all of them."""
    if sample.has_sparse:
        return []
    fixed = {size for name in sample.layers.tensors for size in sample.values[name].shape}
    sizes = {size for value in sample.values.values() for size in value.shape if size > 2}
    return sorted(sizes - fixed, reverse=True)


def _resized(sample: Sample, sizes: Mapping[int, int]) -> Iterator[Sample]:
    """Cut the axes of some sizes to others. An integer argument that equals such a size may or may not be that size."""

    def cut(value: Value) -> Value:
        array = np.asarray(value.array[tuple(slice(sizes.get(size, size)) for size in value.array.shape)])
        if value.is_integer and sizes:  # they may be indices, which must stay within their axis
            array = np.asarray(np.where(array > 0, array % min(sizes.values()), array), array.dtype)
        smaller = replace(value, array=array)
        return smaller.strided() if value.strides else smaller

    def follow(path: Path, given: Any) -> Any:
        return sizes.get(given, given) if type(given) is int else given

    smaller = replace(sample, values={name: cut(value) for name, value in sample.values.items()})
    yield smaller
    followed = map_leaves(follow, sample.arguments)
    if repr(followed) != repr(sample.arguments):
        yield replace(smaller, arguments=followed)


def _rounded(sample: Sample, decimals: int) -> Sample:
    return _revalued(sample, lambda index, array: np.asarray(array.round(decimals)))


def _revalued(sample: Sample, change: Callable[[int, Array], Array]) -> Sample:
    values = dict(sample.values)
    for index, (name, value) in enumerate(sample.values.items()):
        if value.is_float:
            values[name] = value.holding(change(index, value.array))
    return replace(sample, values=values)


def _differs(one: Sample, other: Sample) -> bool:
    pairs = zip(one.values.values(), other.values.values())
    return any(a.dtype != b.dtype or not np.array_equal(a.array, b.array) for a, b in pairs)
