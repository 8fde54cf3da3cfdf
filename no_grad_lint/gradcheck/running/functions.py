"""A function at a point, and its gradients as Paddle computes them."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Dict, Optional

import numpy as np
import paddle

from no_grad_lint.gradcheck.isolation import heartbeat
from no_grad_lint.gradcheck.numerics.differences import signed_noise
from no_grad_lint.gradcheck.numerics.precision import PRECISIONS, Array, Precision, narrowest
from no_grad_lint.gradcheck.running import settings
from no_grad_lint.gradcheck.running.autograd import Tensors, differentiate
from no_grad_lint.gradcheck.running.graph import Graph
from no_grad_lint.gradcheck.running.layers import Layers
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.trials import gradient_name

Gradients = Dict[str, Optional[Value]]  # by input; None if Paddle gives it none


@dataclass(frozen=True)
class Machinery:
    """How Paddle runs a function and its backward. A gradient should have the same value on any."""

    is_static: bool = False  # as a static program
    is_composite: bool = False  # with composite rules in place of gradient kernels
    repeats_backward: bool = False  # twice on one graph, of which the second counts


@dataclass(frozen=True, eq=False)
class BoundFunction:
    """A function from named tensors to named outputs, with the values of those tensors."""

    function: Callable[[BoundFunction, Tensors, bool], Tensors]  # the flag says if the outputs will be differentiated
    values: Mapping[str, Value]
    inputs: tuple[str, ...]  # the values that are differentiated
    device: str
    layers: Layers = field(default_factory=Layers)
    graph: Graph = field(default_factory=Graph)
    given_grad_outputs: Mapping[str, Array] = field(default_factory=dict)  # the rest are random
    may_fall_back: bool = True  # whether the CPU may stand in for a kernel of the backward that the device lacks
    machinery: Machinery = field(default_factory=Machinery)
    default_dtype: str | None = None  # of the floats that the function makes for itself; None keeps Paddle's
    seed: int = settings.SEED

    @cached_property
    def outputs(self) -> dict[str, Value]:
        return self.evaluate()

    @cached_property
    def grad_outputs(self) -> dict[str, Value]:
        """The output gradients. They are zero where an output is not finite, so that the rest can be checked."""
        grad_outputs = {}
        for name, output in self.outputs.items():
            array = self.given_grad_outputs.get(name)
            if array is None:
                array = np.where(np.isfinite(output.array), random_grad_output(name, output), 0)
            grad_outputs[name] = replace(output, strides=None).holding(array)
        return grad_outputs

    @cached_property
    def gradients(self) -> Gradients:
        """The gradient of each input, from all outputs."""
        return self.gradients_from(self.outputs)

    @cached_property
    def precision(self) -> Precision:
        """The precision of the narrowest input or output."""
        values = [*(self.values[name] for name in self.inputs), *self.outputs.values()]
        return PRECISIONS[narrowest(value.dtype for value in values)]

    def evaluate(self) -> dict[str, Value]:
        """Run the function once more."""
        with self.new_tensors() as tensors:
            return {name: Value.of_tensor(output) for name, output in self.function(self, tensors, False).items()}

    def gradients_from(self, used: Collection[str]) -> Gradients:
        """Run the function, and differentiate only these outputs."""
        grad_outputs = {name: value.tensor() for name, value in self.grad_outputs.items() if name in used}
        gradients: Gradients = dict.fromkeys(self.inputs)
        with settings.poisoned_heap(), self.new_tensors() as tensors:
            outputs = self.function(self, tensors, True)
            found = self.backward(outputs, {name: tensors[name] for name in self.inputs}, grad_outputs)
            for name, gradient in found.items():
                gradients[name] = Value.of_tensor(gradient).stored_like(self.values[name])
        return gradients

    def backward(
        self, outputs: Tensors, inputs: Tensors, grad_outputs: Tensors, *, create_graph: bool = False
    ) -> Tensors:
        with contextlib.ExitStack() as stack:
            if not self.may_fall_back:
                stack.enter_context(settings.flag("FLAGS_enable_api_kernel_fallback", False))
            is_repeated = self.machinery.repeats_backward
            return differentiate(
                outputs, inputs, grad_outputs, self.graph, create_graph=create_graph, is_repeated=is_repeated
            )

    @contextlib.contextmanager
    def new_tensors(self) -> Iterator[Tensors]:
        """Set the stage for one evaluation. The tensors are new each time, since a function may write to them."""
        heartbeat()
        with settings.on_device(self.device), contextlib.ExitStack() as stack:
            if self.default_dtype:
                stack.callback(paddle.set_default_dtype, paddle.get_default_dtype())
                paddle.set_default_dtype(self.default_dtype)
            if self.machinery.is_composite:
                stack.enter_context(settings.composite_rules(is_static=self.machinery.is_static))
            tensors = {name: value.tensor(stop_gradient=name not in self.inputs) for name, value in self.values.items()}
            with self.layers.holding(tensors) as held:
                settings.seed_all(self.seed)
                yield held

    def moved(self, arrays: Mapping[str, Array]) -> BoundFunction:
        """Return the function at a point where these values have another content."""
        values = {name: self.values[name].holding(array) for name, array in arrays.items()}
        return replace(self, values={**self.values, **values})

    def freezing(self, frozen: Collection[str]) -> BoundFunction:
        return replace(self, inputs=tuple(name for name in self.inputs if name not in frozen))

    def derivative(self, used: Iterable[str], order: int = 1, *, constant_grad_outputs: bool = False) -> BoundFunction:
        """Return the gradients of the inputs `used`, as a function of the inputs and of the output gradients.

        `order` is that of these gradients, for their names.
        """

        def gradients(bound: BoundFunction, tensors: Tensors, create_graph: bool) -> Tensors:
            outputs = self.function(bound, tensors, True)
            inputs = {name: tensors[name] for name in self.inputs}
            grad_outputs = {name: tensors[gradient_name(name)] for name in self.grad_outputs}
            found = bound.backward(outputs, inputs, grad_outputs, create_graph=create_graph)
            return {gradient_name(name, order): found[name] for name in used if name in found}

        grad_outputs = {gradient_name(name): value for name, value in self.grad_outputs.items()}
        inputs = self.inputs if constant_grad_outputs else (*self.inputs, *grad_outputs)
        values = {**self.values, **grad_outputs}
        return replace(self, function=gradients, values=values, inputs=inputs, given_grad_outputs={})


def seed_of(name: str) -> int:
    """Return the seed of the gradient of the output with this name."""
    return zlib.crc32(name.encode()) % 10_000


def random_grad_output(name: str, output: Value) -> Array:
    """Return an output's gradient. The harness's are all one number, which hides a backward that mishandles them."""
    real = signed_noise(seed_of(name), output.array.shape)
    if output.is_complex:
        return np.asarray(real + 1j * signed_noise(seed_of(name) + 1, output.array.shape))
    return real
