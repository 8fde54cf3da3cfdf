"""A call as a user writes it, taken apart into a function and named tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import paddle

from no_grad_lint.gradcheck.numerics.precision import Array, narrowest
from no_grad_lint.gradcheck.running import nests
from no_grad_lint.gradcheck.running.autograd import Tensors
from no_grad_lint.gradcheck.running.functions import BoundFunction, Machinery
from no_grad_lint.gradcheck.running.graph import Graph, floats_inside, survey_graph
from no_grad_lint.gradcheck.running.layers import Layers, state_of
from no_grad_lint.gradcheck.running.settings import CPU
from no_grad_lint.gradcheck.running.signatures import Arguments, parameter_name
from no_grad_lint.gradcheck.running.values import Value, is_float_tensor


class Slot:
    """Stands for a tensor among the arguments."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"Slot({self.name!r})"


@dataclass(frozen=True)
class Conventions:
    """The ways in which a variant's gradient may differ from the derivative by design."""

    is_twin: bool = False  # the function is the in-place twin of the one that was given, and may refuse a backward
    may_ignore_elements: bool = False  # an element that the function ignores may still get a gradient
    divisors: frozenset[int] = frozenset()  # the gradient may be divided by one of these counts
    may_be_constant: str | None = None  # an input that the variant adds, and that may be meant to get no gradient


@dataclass(frozen=True, eq=False)
class Sample:
    """One call of a function."""

    function: Callable[..., Any]
    arguments: Arguments  # with slots for the tensors
    values: Mapping[str, Value]  # of the slots, and of the layers' parameters and buffers
    inputs: tuple[str, ...]  # the values that are differentiated
    device: str  # where the tensors that the function makes for itself go
    layers: Layers = field(default_factory=Layers)
    machinery: Machinery = field(default_factory=Machinery)
    transposes_outputs: bool = False  # so that the function gets strided output gradients
    conventions: Conventions = field(default_factory=Conventions)
    surrogate: Callable[..., Any] | None = None  # the gradient is meant to be this function's

    # `prepared` fills these in.
    outputs: tuple[str, ...] = ()  # named as expressions, such as `out[0]`
    outputs_without_graph: tuple[str, ...] = ()
    has_opaque_outputs: bool = False  # it also returns floats in numpy arrays, or in objects that are not opened
    has_chosen_outputs: bool = False  # they are only some of those that have a graph
    graph: Graph = field(default_factory=Graph)
    in_place: bool = False  # the function writes to an input, which Paddle allows of no leaf

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: Arguments, names: Mapping[int, str] | None = None) -> Sample:
        """Make a sample whose inputs are the float tensors and arrays, and the trainable parameters of the layers.

        A tensor is named by `names`, which goes by its `id`, or else after its parameter.
        """
        device = paddle.get_device()
        values: dict[str, Value] = {}
        layers = dict.fromkeys(_layers_behind(function), "")

        def lift(path: nests.Path, given: Any) -> Any:
            name = (names or {}).get(id(given)) or nests.spell(parameter_name(function, path[0]), path[1:])
            if isinstance(given, paddle.Tensor):
                values[name] = Value.of_tensor(given)
            elif isinstance(given, np.ndarray) and given.dtype.kind in "biufc" and names is None:
                values[name] = Value.of_array(given.copy(), device)
            else:
                for layer in _layers_behind(given):
                    layers.setdefault(layer, f"{name}.")
                return given
            return Slot(name)

        template = nests.map_leaves(lift, dict(arguments))
        inputs = [name for name, value in values.items() if value.is_float]
        state: Tensors = {}
        for layer, prefix in layers.items():
            for name, tensor in state_of(layer).items():
                if any(tensor is known for known in state.values()):
                    continue
                name = f"self.{name}" if prefix + name in values else prefix + name
                state[name] = tensor
                values[name] = Value.of_tensor(tensor)
                if values[name].is_float and not tensor.stop_gradient:
                    inputs.append(name)
        if device == CPU:
            device = next((value.device for value in values.values() if value.device != CPU), CPU)
        elif all(value.device == CPU for value in values.values()):
            device = CPU
        return cls(function, template, values, tuple(inputs), device, Layers(tuple(layers), state))

    @property
    def dtype(self) -> str:
        """The narrowest dtype among the inputs."""
        return narrowest(self.values[name].dtype for name in self.inputs)

    @property
    def has_sparse(self) -> bool:
        return any(value.pattern for value in self.values.values())

    @property
    def tensor_arguments(self) -> dict[str, Value]:
        """The values of the slots, without those of the layers."""
        return {name: value for name, value in self.values.items() if name not in self.layers.tensors}

    @cached_property
    def bound(self) -> BoundFunction:
        def function(bound: BoundFunction, tensors: Tensors, is_differentiated: bool) -> Tensors:
            returned = float_outputs(self.call(tensors, None if is_differentiated else self.surrogate))
            if self.transposes_outputs:
                return {name: returned[name].T for name in self.outputs}
            return {name: returned[name] for name in self.outputs}

        return BoundFunction(
            function, self.values, self.inputs, self.device, self.layers, self.graph, machinery=self.machinery
        )

    def call(self, tensors: Tensors, instead: Callable[..., Any] | None = None) -> Any:
        """Call the function, or another instead, with these tensors in the slots."""

        def fill(path: nests.Path, given: Any) -> Any:
            if not isinstance(given, Slot):
                return given
            if self.in_place:
                return tensors[given.name].clone()
            return tensors[given.name]

        filled = nests.map_leaves(fill, self.arguments)
        positional = [value for key, value in filled.items() if isinstance(key, int)]
        keywords = {key: value for key, value in filled.items() if isinstance(key, str)}
        if instead is not None:
            return instead(*positional, **keywords)
        if self.machinery.is_static:
            return _compiled(self.function, self.machinery)(*positional, **keywords)
        return self.function(*positional, **keywords)

    def prepared(self) -> Sample:
        """Run the function once to learn its outputs, its graph, and whether it writes to an input.

        Outputs that have no graph are set apart, unless none has one.
        """
        try:
            with self.bound.new_tensors() as tensors:
                returned = self.call(tensors)
                outputs = float_outputs(returned)
                is_opaque = bool(opaque_outputs(returned))
                graph = survey_graph(outputs.values(), tensors.values(), (self.function, self.arguments))
                is_overwritten = not all(tensors[name].is_leaf for name in self.inputs)  # some ops do not refuse
                with_graph = [name for name, output in outputs.items() if not output.stop_gradient] or list(outputs)
        except ValueError as error:
            if self.in_place or "can't use inplace strategy" not in str(error):
                raise
            return replace(self, in_place=True).prepared()
        if is_overwritten and not self.in_place:
            return replace(self, in_place=True).prepared()
        without_graph = tuple(name for name in outputs if name not in with_graph)
        if self.surrogate is not None:
            self._require_like_outputs(outputs)
        return replace(
            self,
            outputs=tuple(with_graph),
            outputs_without_graph=without_graph,
            has_opaque_outputs=is_opaque,
            graph=graph,
        )

    def _require_like_outputs(self, outputs: Tensors) -> None:
        """Raise `ValueError` unless the surrogate's float outputs have the places and shapes of the function's."""
        with self.bound.new_tensors() as tensors:
            of_surrogate = float_outputs(self.call(tensors, self.surrogate))
        expected, actual = ({name: list(each[name].shape) for name in each} for each in (outputs, of_surrogate))
        if actual != expected:
            raise ValueError(f"the surrogate's outputs have the shapes {actual}, and the function's {expected}")

    def choosing_outputs(self, names: Collection[str]) -> Sample:
        """Return a prepared sample with only these of its outputs, or with its first if it has none of them."""
        outputs = tuple(name for name in self.outputs if name in names) or self.outputs[:1]
        chosen = replace(self, outputs=outputs, has_chosen_outputs=outputs != self.outputs)
        return replace(chosen, outputs_without_graph=(), has_opaque_outputs=False)

    def holding(self, arrays: Mapping[str, Any]) -> Sample:
        """Return the sample with another content, of any shape, in these tensors."""
        values = {name: replace(self.values[name], strides=None).holding(array) for name, array in arrays.items()}
        return replace(self, values={**self.values, **values})

    def with_arguments(self, arguments: Mapping[Any, Any]) -> Sample:
        return replace(self, arguments={**self.arguments, **arguments})

    def with_machinery(self, **changes: bool) -> Sample:
        return replace(self, machinery=replace(self.machinery, **changes))

    def with_conventions(self, **changes: Any) -> Sample:
        return replace(self, conventions=replace(self.conventions, **changes))

    def cast(self, dtype: str) -> Sample:
        """Return the sample with all its floats in this real dtype, or in the complex one of that precision."""
        return replace(self, values={name: value.cast(dtype) for name, value in self.values.items()})

    def to(self, device: str) -> Sample:
        values = {name: replace(value, device=device) for name, value in self.values.items()}
        return replace(self, values=values, device=device)


def by_key(positional: Sequence[Any], keywords: Mapping[str, Any]) -> Arguments:
    """Return all of a call's arguments in one dict."""
    return dict([*enumerate(positional), *keywords.items()])


def has_slot(argument: Any) -> bool:
    return any(isinstance(leaf, Slot) for _, leaf in nests.leaves(argument))


def float_outputs(returned: Any) -> Tensors:
    """Return the float tensors among what a function returned, each under the expression that leads to it."""
    outputs = {}
    for path, leaf in nests.leaves(returned):
        if is_float_tensor(leaf) and (leaf._is_initialized() or 0 in leaf.shape):
            outputs[nests.spell("out", path)] = leaf
    return outputs


def opaque_outputs(returned: Any) -> dict[str, list[Array]]:
    """Return the floats that a function returned in numpy arrays, or in objects that are not opened."""
    outputs = {}
    for path, leaf in nests.leaves(returned):
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "fc":
            outputs[nests.spell("out", path)] = [leaf]
        elif not isinstance(leaf, paddle.Tensor) and (tensors := floats_inside(leaf)):
            outputs[nests.spell("out", path)] = [tensor.numpy() for tensor in tensors if tensor._is_initialized()]
    return outputs


@functools.lru_cache(maxsize=1)
def _compiled(function: Callable[..., Any], machinery: Machinery) -> Any:
    """A program keeps the backward that it first had, so each machinery gets its own."""

    def call(positional: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return function(*positional, **keywords)

    if inspect.isfunction(function):
        return paddle.jit.to_static(function, full_graph=True, backend=None)
    # Given a layer, `to_static` would change it. Nor does it take a wrapper with `*args`.
    compiled = paddle.jit.to_static(call, full_graph=True, backend=None)
    return lambda *positional, **keywords: compiled(positional, keywords)


def _layers_behind(callee: Any) -> Iterator[Any]:
    """Yield the layers that a callable plainly is or belongs to. Those that it only closes over do not count."""
    if isinstance(callee, paddle.nn.Layer):
        yield callee
    elif isinstance(callee, functools.partial):
        for _, part in nests.leaves([callee.func, callee.args, callee.keywords]):
            yield from _layers_behind(part)
    elif callable(callee):
        for attribute in ("__self__", "class_instance"):  # of a method, and of one that `to_static` has compiled
            owner = getattr(callee, attribute, None)
            if isinstance(owner, paddle.nn.Layer):
                yield owner
