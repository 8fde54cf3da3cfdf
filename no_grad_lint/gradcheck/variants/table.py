"""The table of the kinds of variant."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

from no_grad_lint.gradcheck.running.sample import Sample
from no_grad_lint.gradcheck.variants import attributes, execution, options, shapes, sparsity, values
from no_grad_lint.gradcheck.variants.variant import Variant


class Kind(NamedTuple):
    group: str
    vary: Callable[[Sample], Iterator[Variant]]
    most: int = 1  # variants of one sample
    takes_sparse: bool = False  # it also applies to a sample with sparse tensors


KINDS = {
    "empty": Kind("shapes", shapes.empty_axis, 3),
    "size-one": Kind("shapes", shapes.unit_axis, 3),
    "zero-dim": Kind("shapes", shapes.zero_dimensional),
    "batch": Kind("shapes", shapes.batch_axis),
    "broadcast": Kind("shapes", shapes.broadcast, 4),
    "element": Kind("shapes", shapes.single_element, 4),
    "zeros": Kind("values", values.some_zeros, 3, takes_sparse=True),
    "zero-row": Kind("values", values.zero_row, 2),
    "equal": Kind("values", values.equal_values, 2, takes_sparse=True),
    "negative": Kind("values", values.negative_values, 2, takes_sparse=True),
    "small": Kind("values", values.small_values, takes_sparse=True),
    "large": Kind("values", values.large_values, takes_sparse=True),
    "complex": Kind("values", values.complex_values, takes_sparse=True),
    "negative-index": Kind("indices", values.negative_indices, 2),
    "repeated-index": Kind("indices", values.repeated_indices, 2),
    "mask": Kind("indices", values.masked_row, 2),
    "axis": Kind("attributes", attributes.other_axis, 7, takes_sparse=True),
    "flag": Kind("attributes", options.flipped_flag, 6, takes_sparse=True),
    "choice": Kind("attributes", options.other_choice, 12, takes_sparse=True),
    "optional": Kind("attributes", options.optional_argument, 4, takes_sparse=True),
    "pair": Kind("attributes", options.two_options, 8, takes_sparse=True),
    "tensor-scalar": Kind("attributes", attributes.scalar_as_tensor, 3),
    "strided": Kind("layout", execution.strided_inputs),
    "strided-grad": Kind("layout", execution.strided_grad_outputs),
    "twice": Kind("layout", execution.passed_twice, 2),
    "in-place": Kind("layout", execution.in_place_twin),
    "pattern": Kind("layout", sparsity.other_pattern, 2, takes_sparse=True),
    "format": Kind("layout", sparsity.other_format, takes_sparse=True),
    "static": Kind("execution", execution.static_program),
    "composite": Kind("execution", execution.composite_rules, 8),
    "again": Kind("execution", execution.second_backward),
    "mode": Kind("execution", execution.other_mode, takes_sparse=True),
}
NAMES = (*dict.fromkeys(kind.group for kind in KINDS.values()), *KINDS)  # by which variants are chosen


def variants_of(sample: Sample, chosen: Collection[str] = ()) -> dict[str, Variant]:
    """Return a sample's variants by name, of the chosen kinds and groups or else of all. It runs no function."""
    variants = {}
    for name, kind in KINDS.items():
        is_chosen = not chosen or name in chosen or kind.group in chosen
        if is_chosen and (kind.takes_sparse or not sample.has_sparse):
            for variant in islice(kind.vary(sample), kind.most):
                variants[f"{name}: {variant.change}"] = variant
    return variants
