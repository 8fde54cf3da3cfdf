"""Lends a `Layer` other parameters and buffers for one evaluation, and leaves it as it was."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import paddle

from no_grad_lint.gradcheck.running.autograd import gradients_set_aside


@dataclass(frozen=True)
class Layers:
    """The layers of a call, and their parameters and buffers by name."""

    layers: tuple[Any, ...] = ()
    tensors: Mapping[str, Any] = field(default_factory=dict)
    training: bool | None = None  # the mode to put them in; None leaves each in its own

    @contextlib.contextmanager
    def holding(self, tensors: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Give the layers the content of those tensors that have their names, and yield the tensors to compute with.

        The parameters stay the same objects, since a layer may also keep them in lists or closures of its own.
        """
        with contextlib.ExitStack() as restoring:
            restoring.enter_context(gradients_set_aside(self.tensors.values()))  # even compiling a forward drops them
            for layer in self.layers:
                for sublayer in layer.sublayers(include_self=True):
                    restoring.enter_context(_keeping_attributes(sublayer))
            for name, own in self.tensors.items():
                restoring.enter_context(_standing_for(own, tensors[name]))
            if self.training is not None:
                restoring.enter_context(_in_mode(self.layers, self.training))
            yield {**tensors, **self.tensors}


def state_of(layer: Any) -> dict[str, Any]:
    """Return a layer's parameters and buffers by name."""
    named = [*layer.named_parameters(), *layer.named_buffers()]
    return {name: tensor for name, tensor in named if isinstance(tensor, paddle.Tensor) and tensor._is_initialized()}


@contextlib.contextmanager
def _in_mode(layers: Iterable[Any], training: bool) -> Iterator[None]:
    """Call `train` or `eval`, which a layer may override. They also set a mode for the whole process."""
    tracer = paddle.base.framework._dygraph_tracer()
    before = tracer._train_mode
    try:
        for layer in layers:
            (layer.train if training else layer.eval)()
        yield
    finally:
        tracer._train_mode = before


@contextlib.contextmanager
def _standing_for(own: Any, other: Any) -> Iterator[None]:
    """Give a tensor the memory, dtype, place and `stop_gradient` of another."""
    original = other.detach()
    own._share_underline_tensor_to(original)
    stop_gradient = own.stop_gradient
    other._share_underline_tensor_to(own)
    own.stop_gradient = other.stop_gradient
    try:
        yield
    finally:
        original._share_underline_tensor_to(own)
        own.stop_gradient = stop_gradient


@contextlib.contextmanager
def _keeping_attributes(layer: Any) -> Iterator[None]:
    """Undo what a forward assigns to a layer, and what it changes in the layer's lists and tables of buffers."""
    attributes = dict(vars(layer))
    contents = [(value, copy.copy(value)) for value in attributes.values() if isinstance(value, (list, dict, set))]
    try:
        yield
    finally:
        vars(layer).clear()
        vars(layer).update(attributes)
        for container, content in contents:
            container.clear()
            if isinstance(container, list):
                container.extend(content)
            else:
                container.update(content)
