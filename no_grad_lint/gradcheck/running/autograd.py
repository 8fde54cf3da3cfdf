"""Runs Paddle's backward."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Dict
from unittest.mock import patch

import numpy as np
import paddle

from no_grad_lint.gradcheck.running.graph import Graph
from no_grad_lint.gradcheck.running.settings import CPU, POISON, device_of
from no_grad_lint.gradcheck.running.values import Value

Tensors = Dict[str, Any]


class NoDerivative(Exception):
    """Paddle has no such derivative, though it would not say so."""


def differentiate(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensors,
    graph: Graph,
    *,
    create_graph: bool = False,
    is_repeated: bool = False,
) -> Tensors:
    """Return the gradients that the inputs get from those outputs that have a gradient in `grad_outputs`.

    With `is_repeated`, they are those of a second backward on the same graph.
    """
    roots: list[Any] = []
    seeds = []
    for name, seed in grad_outputs.items():
        output = outputs.get(name)
        if output is None or output.stop_gradient:
            continue
        if any(output is root for root in roots):  # Paddle refuses a root that is given twice
            output = output.clone()
        roots.append(output)
        seeds.append(seed if seed.dtype == output.dtype else seed.astype(output.dtype))
    if not roots:
        return {}
    if create_graph and any(root.grad_fn and root.grad_fn.name().endswith("GradNodeCompat") for root in roots):
        raise NoDerivative("the op is of Paddle's legacy kind, whose gradients have no graph")
    leaves = [*inputs.values(), *graph.other_leaves]
    has_sparse = any(tensor.is_sparse() for tensor in (*roots, *leaves))  # `paddle.grad` crashes on those in 3.3
    if create_graph and has_sparse:
        raise NoDerivative("the gradients of sparse tensors have no graph")

    _poison_pool(inputs)
    with gradients_set_aside(leaf for leaf in leaves if leaf.is_leaf):
        # The graph is retained, since a part of it may be older than this call, and serve the next one too.
        if is_repeated:
            _run_twice(roots, leaves, seeds, graph)
            returned = [None] * len(leaves)
        elif (graph.has_hidden_leaves or graph.has_py_layer or has_sparse) and not create_graph:
            paddle.autograd.backward(roots, seeds, retain_graph=True)
            returned = [None] * len(leaves)
        else:
            returned = _ask_for(roots, leaves, seeds, create_graph)
        gradients = {name: _total(leaf, gradient) for (name, leaf), gradient in zip(inputs.items(), returned)}
    return {name: gradient for name, gradient in gradients.items() if gradient is not None}


@contextlib.contextmanager
def gradients_set_aside(leaves: Iterable[Any]) -> Iterator[None]:
    """Take away the `grad` that each leaf has, and put it back afterwards, unless it is selected rows."""
    with contextlib.ExitStack() as restoring:
        for leaf in leaves:
            if leaf.grad is not None and not leaf.grad.is_selected_rows():
                restoring.callback(setattr, leaf, "grad", Value.of_tensor(leaf.grad).tensor())
            restoring.callback(leaf.clear_gradient, False)
            leaf.clear_gradient(False)
        yield


def _run_twice(roots: Sequence[Any], leaves: Sequence[Any], seeds: Sequence[Any], graph: Graph) -> None:
    """Leave the gradients of a second backward in the leaves. Many free what they saved, so an exception is a refusal.

    `backward` frees the context of every `PyLayer`, and a second one then crashes, which says nothing of that layer.
    `paddle.grad` keeps it, so it stands in for the first.
    """
    if not graph.has_py_layer:
        paddle.autograd.backward(roots, seeds, retain_graph=True)
    elif graph.has_hidden_leaves or not _ask_unless_nested(roots, leaves, seeds):
        raise NoDerivative("Paddle has no way to run this backward twice")
    for leaf in leaves:
        leaf.clear_gradient(False)
    try:
        paddle.autograd.backward(roots, seeds, retain_graph=True)
    except Exception as error:
        raise NoDerivative("it refuses a second backward") from error


def _ask_unless_nested(roots: Sequence[Any], leaves: Sequence[Any], seeds: Sequence[Any]) -> bool:
    """Run `paddle.grad`, and tell whether it got through. A backward that calls it in turn would crash."""
    ask = paddle.grad
    with patch.object(paddle, "grad", side_effect=RuntimeError), contextlib.suppress(Exception):
        ask(roots, leaves, seeds, retain_graph=True, allow_unused=True)
        return True
    return False


def _ask_for(roots: Sequence[Any], leaves: Sequence[Any], seeds: Sequence[Any], create_graph: bool) -> list[Any]:
    options = {"retain_graph": True, "create_graph": create_graph, "allow_unused": True}
    try:
        return list(paddle.grad(roots, leaves, seeds, **options))
    except RuntimeError as error:
        if "outputs contain duplicate" not in str(error):  # two objects may stand for one tensor
            raise
        return list(paddle.grad([root.clone() for root in roots], leaves, seeds, **options))


def _total(leaf: Any, returned: Any) -> Any:
    """Return a leaf's whole gradient, or None if it has none.

    Some of it may be in the leaf's `grad`, where a backward that runs one of its own, as `recompute` does, leaves it.
    """
    parts = []
    if returned is not None and returned._is_initialized():
        parts.append(_dense(returned, leaf))
    if leaf.grad is not None:
        parts.append(Value.of_tensor(_dense(leaf.grad, leaf)).tensor())  # a copy, since `grad` is about to be cleared
    return sum(parts[1:], parts[0]) if parts else None


def _dense(gradient: Any, leaf: Any) -> Any:
    if not gradient.is_selected_rows():
        return gradient
    rows = Value.of_array(gradient.numpy(), device_of(leaf))
    array = np.zeros(leaf.shape, rows.array.dtype)
    np.add.at(array, gradient.rows(), rows.array)
    return rows.holding(array).tensor()


def _poison_pool(inputs: Mapping[str, Any]) -> None:
    """Fill the memory that the gradients are about to get with nonsense, as `poisoned_heap` does on the CPU.

    A device's allocator keeps what is freed, and hands it out again for the next request of that size.
    """
    blocks = []
    for tensor in inputs.values():
        if device_of(tensor) != CPU and not tensor.is_sparse():
            nonsense = np.full(int(np.prod(tensor.shape)) * tensor.element_size(), 255 - POISON, np.uint8)
            blocks += [paddle.to_tensor(nonsense, place=tensor.place) for _ in range(3)]
