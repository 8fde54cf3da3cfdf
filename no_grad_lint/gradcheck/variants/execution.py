"""The kinds that keep the arguments, and change the memory, the machinery or the mode that the call runs in."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from no_grad_lint.gradcheck.running.nests import Path, map_leaves
from no_grad_lint.gradcheck.running.sample import Sample, Slot
from no_grad_lint.gradcheck.variants.options import choices, variant_with
from no_grad_lint.gradcheck.variants.variant import Variant, gives_same_outputs


def strided_inputs(sample: Sample) -> Iterator[Variant]:
    strided = {name: value.strided() for name, value in sample.tensor_arguments.items() if name in sample.inputs}
    if any(value.strides for value in strided.values()):
        varied = replace(sample, values={**sample.values, **strided})
        yield Variant("the inputs are strided views", [varied], gives_same_outputs)


def strided_grad_outputs(sample: Sample) -> Iterator[Variant]:
    """Paddle copies the gradient that a backward starts from, so only a view of the output can make it strided."""

    def has_two_axes(original: Sample, varied: Sample) -> bool:
        return any(sum(size > 1 for size in output.array.shape) > 1 for output in varied.bound.outputs.values())

    yield Variant("the outputs are transposed", [replace(sample, transposes_outputs=True)], has_two_axes)


def passed_twice(sample: Sample) -> Iterator[Variant]:
    values = {name: value for name, value in sample.tensor_arguments.items() if name in sample.inputs}
    for (kept, one), (dropped, other) in itertools.combinations(values.items(), 2):
        if (one.array.shape, one.dtype) == (other.array.shape, other.dtype):
            yield Variant(f"{kept} is also passed as {dropped}", [_merged(sample, kept, dropped)])


def in_place_twin(sample: Sample) -> Iterator[Variant]:
    """The twin has the function's name with an underscore, in a module that has the function."""
    function = sample.function
    for module in ("paddle", "paddle.nn.functional", getattr(function, "__module__", None)):
        members = getattr(sys.modules.get(module or ""), "__dict__", {})
        for name, member in members.items():
            if member is function and callable(twin := members.get(f"{name}_")):
                varied = replace(sample, function=twin, in_place=True).with_conventions(is_twin=True)
                yield Variant(f"{name}_ is called", [varied], gives_same_outputs)
                return


def static_program(sample: Sample) -> Iterator[Variant]:
    yield Variant("it runs under paddle.jit.to_static", [sample.with_machinery(is_static=True)], gives_same_outputs)


def composite_rules(sample: Sample) -> Iterator[Variant]:
    """A rule is written apart from the kernel, and often for only some of the op's strings, so those are tried too."""
    composite = sample.with_machinery(is_composite=True)
    yield Variant("its rules are on", [composite], gives_same_outputs)
    static = composite.with_machinery(is_static=True)
    yield Variant("its rules are on, under paddle.jit.to_static", [static], gives_same_outputs)
    for option in choices(sample):
        variant = variant_with(composite, [option])
        yield replace(variant, change=f"its rules are on, and {variant.change}")


def second_backward(sample: Sample) -> Iterator[Variant]:
    yield Variant("the backward runs twice on one graph", [sample.with_machinery(repeats_backward=True)])


def other_mode(sample: Sample) -> Iterator[Variant]:
    if layers := sample.layers.layers:
        training = not layers[0].training
        varied = replace(sample, layers=replace(sample.layers, training=training))
        yield Variant(f"the layer is in {'training' if training else 'evaluation'} mode", [varied])


def _merged(sample: Sample, kept: str, dropped: str) -> Sample:
    def merge(path: Path, given: Any) -> Any:
        return Slot(kept) if isinstance(given, Slot) and given.name == dropped else given

    values = {name: value for name, value in sample.values.items() if name != dropped}
    inputs = tuple(name for name in sample.inputs if name != dropped)
    return replace(sample, arguments=map_leaves(merge, sample.arguments), values=values, inputs=inputs)
