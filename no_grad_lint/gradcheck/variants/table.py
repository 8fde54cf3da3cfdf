"""The table of the kinds of variant."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.variants import attributes, execution, shapes, values
from no_grad_lint.gradcheck.variants.variant import Variant


class Kind(NamedTuple):
    group: str
    vary: Callable[[Sample], Iterator[Variant]]
    most: int = 1  # variants of one sample


KINDS = {
    "empty": Kind("shapes", shapes.empty_axis, 3),
    "size-one": Kind("shapes", shapes.unit_axis, 3),
    "zero-dim": Kind("shapes", shapes.zero_dimensional),
    "batch": Kind("shapes", shapes.batch_axis),
    "broadcast": Kind("shapes", shapes.broadcast, 4),
    "zeros": Kind("values", values.some_zeros, 3),
    "zero-row": Kind("values", values.zero_row, 2),
    "equal": Kind("values", values.equal_values, 2),
    "negative": Kind("values", values.negative_values, 2),
    "small": Kind("values", values.small_values),
    "large": Kind("values", values.large_values),
    "complex": Kind("values", values.complex_values),
    "negative-index": Kind("indices", values.negative_indices, 2),
    "repeated-index": Kind("indices", values.repeated_indices, 2),
    "axis": Kind("attributes", attributes.other_axis, 7),
    "flag": Kind("attributes", attributes.flipped_flag, 6),
    "tensor-scalar": Kind("attributes", attributes.scalar_as_tensor, 3),
    "strided": Kind("layout", execution.strided_inputs),
    "strided-grad": Kind("layout", execution.strided_grad_outputs),
    "twice": Kind("layout", execution.passed_twice, 2),
    "in-place": Kind("layout", execution.in_place_twin),
    "static": Kind("execution", execution.static_program),
}
NAMES = (*dict.fromkeys(kind.group for kind in KINDS.values()), *KINDS)  # by which variants are chosen


def variants_of(sample: Sample, chosen: Collection[str] = ()) -> dict[str, Variant]:
    """Return a sample's variants by name, of the chosen kinds and groups or else of all. It runs no function."""
    variants = {}
    for name, kind in KINDS.items():
        if not chosen or name in chosen or kind.group in chosen:
            for variant in islice(kind.vary(sample), kind.most):
                variants[f"{name}: {variant.change}"] = variant
    return variants
