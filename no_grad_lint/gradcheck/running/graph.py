"""Looks in a call's graph for what `paddle.grad` would get wrong.

It treats a leaf for which it is not asked as frozen, such as a parameter of a layer that the function closes over. That
takes a kernel into a branch that the user's own `backward()` never reaches, where it may crash. It also crashes if a
`PyLayer`'s backward calls it in turn.
"""

from __future__ import annotations

import functools
import gc
import inspect
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import paddle

from no_grad_lint.gradcheck.running.values import is_float_tensor

_MOST_SEARCHED = 50_000  # objects


@dataclass(frozen=True)
class Graph:
    other_leaves: tuple[Any, ...] = ()  # those that are no inputs, but want a gradient
    has_hidden_leaves: bool = False  # there are more, such as those that the function makes and drops
    has_py_layer: bool = False


def survey_graph(outputs: Iterable[Any], own: Iterable[Any], holder: object) -> Graph:
    """Walk the graph of some outputs. Its leaves that are not among the `own` tensors are sought from the `holder`."""
    outputs = list(outputs)
    own_nodes = set(map(_node_address, own))
    names = _node_names(outputs)
    has_py_layer = any(name.startswith("GradNodePyLayer") for name in names.values())
    unknown = _leaves_among(names) - own_nodes
    found: dict[int | None, Any] = {}
    tensors = _tensors_held_by(holder, _referents)
    while unknown and (tensor := next(tensors, None)) is not None:
        # The result of an earlier computation counts as a leaf, since the graph behind it may have been freed.
        if _node_address(tensor) in names and own_nodes.isdisjoint(_node_names([tensor])):
            found[_node_address(tensor)] = tensor
            unknown = _leaves_among(_node_names(outputs, ends=found)) - own_nodes
    return Graph(tuple(tensor for tensor in found.values() if not tensor.stop_gradient), bool(unknown), has_py_layer)


def _leaves_among(names: Mapping[int | None, str]) -> set[int | None]:
    return {address for address, name in names.items() if name.startswith("GradNodeAccumulation")}


def _node_address(tensor: Any) -> int | None:
    return None if tensor.grad_fn is None else tensor.grad_fn.node_ptr()


def _node_names(outputs: Iterable[Any], ends: Container[int | None] = ()) -> dict[int | None, str]:
    """Return the name of each node in the graph of the outputs, by its address. The `ends` are not entered."""
    pending = [output.grad_fn for output in outputs]
    names: dict[int | None, str] = {}
    while pending:
        node = pending.pop()
        if node is not None and node.node_ptr() not in names and node.node_ptr() not in ends:
            names[node.node_ptr()] = node.name()
            pending += node.next_functions
    return names


def floats_inside(value: object, *, enters_layers: bool = False) -> list[Any]:
    """Return the float tensors among an object's own data. What a function closes over is not its data."""

    def data_of(item: Any) -> list[Any]:
        if inspect.isroutine(item) or inspect.isclass(item) or inspect.ismodule(item):
            return []
        if isinstance(item, paddle.nn.Layer):
            return [parameter for parameter in item.parameters() if enters_layers and not parameter.stop_gradient]
        return [] if isinstance(item, functools.partial) else gc.get_referents(item)

    return list(filter(is_float_tensor, _tensors_held_by(value, data_of)))


def _tensors_held_by(holder: object, referents: Callable[[Any], list[Any]]) -> Iterator[Any]:
    """Yield the tensors that an object refers to, the nearest first."""
    pending = deque([holder])
    seen = {id(holder)}
    while pending and len(seen) < _MOST_SEARCHED:
        item = pending.popleft()
        if isinstance(item, paddle.Tensor):
            yield item
            continue
        for referent in referents(item):
            if id(referent) not in seen:
                seen.add(id(referent))
                pending.append(referent)


def _referents(item: Any) -> list[Any]:
    """Return what an object refers to, short of the libraries that it uses."""
    if inspect.isfunction(item):
        named = [item.__globals__[name] for name in item.__code__.co_names if name in item.__globals__]
        return [item.__closure__, item.__defaults__, item.__kwdefaults__, item.__dict__, *named]
    if inspect.ismodule(item):
        return [value for value in vars(item).values() if isinstance(value, (paddle.Tensor, paddle.nn.Layer))]
    if inspect.isclass(item) and item.__module__.partition(".")[0] in ("builtins", "numpy", "paddle"):
        return []
    return gc.get_referents(item)
