"""The kinds that change how sparse tensors are stored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.running.sparse import Pattern
from no_grad_lint.gradcheck.variants.variant import Variant, gives_same_outputs


def other_pattern(sample: Sample) -> Iterator[Variant]:
    """One operand at a time loses its first place and gains a free one, so that the patterns overlap only in part."""
    patterns = _patterns(sample)
    for name, pattern in patterns.items() if len(patterns) > 1 else ():
        positions = pattern.positions
        size = int(np.prod(pattern.sparse_shape))
        free = np.setdiff1d(np.arange(max(size - positions.size - 1, 0), size), positions)[-1:]
        moved = np.unique(np.concatenate([positions[1:], free]))
        if positions.size and moved.size:
            indices = np.array(np.unravel_index(moved, pattern.sparse_shape), pattern.indices.dtype)
            value = sample.values[name]
            value = replace(value, array=value.array[: moved.size], pattern=replace(pattern, indices=indices))
            yield Variant(f"{name} stores other places", [replace(sample, values={**sample.values, name: value})])


def other_format(sample: Sample) -> Iterator[Variant]:
    patterns = _patterns(sample)
    if patterns and all(map(_fits_csr, patterns.values())):
        is_csr = not any(pattern.is_csr for pattern in patterns.values())
        values = dict(sample.values)
        for name, pattern in patterns.items():
            values[name] = replace(values[name], pattern=replace(pattern, is_csr=is_csr))
        change = f"the sparse tensors are {'CSR' if is_csr else 'COO'}"
        yield Variant(change, [replace(sample, values=values)], gives_same_outputs)


def _patterns(sample: Sample) -> dict[str, Pattern]:
    return {name: value.pattern for name, value in sample.tensor_arguments.items() if value.pattern}


def _fits_csr(pattern: Pattern) -> bool:
    """CSR holds a matrix or a batch of them, with its places in order."""
    is_matrix = len(pattern.shape) in (2, 3) and pattern.sparse_shape == pattern.shape
    return is_matrix and bool((np.diff(pattern.positions) > 0).all())
