"""Names the tensors of a script, and writes the statements that make them."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.numerics.precision import Array
from no_grad_lint.gradcheck.running.functions import random_grad_output, seed_of
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.trials import gradient_name
from no_grad_lint.probe.runner.shrinking import MOST_SPELLED, generated
from no_grad_lint.probe.runner.spelling import literal

# The functions that a script may define for itself, by name.
HELPERS = {
    "noise": """\
def noise(seed, shape):
    return np.random.RandomState(seed).choice(np.r_[-150:-49, 50:151], shape) / 100""",
    "strided": """\
def strided(array, dtype, stop_gradient=True):
    view = paddle.to_tensor(np.stack([array, array], -1), dtype)[..., 0].detach()
    view.stop_gradient = stop_gradient
    return view""",
    "sparse": """\
def sparse(indices, shape, values, dtype, stop_gradient=True):
    make = paddle.sparse.sparse_coo_tensor if len(indices) == 1 else paddle.sparse.sparse_csr_tensor
    tensor = make(*indices, paddle.to_tensor(values, dtype), shape).detach()
    tensor.stop_gradient = stop_gradient
    return tensor""",
    "lend": """\
def lend(layer, name, tensor):
    own = dict([*layer.named_parameters(), *layer.named_buffers()])[name]
    tensor._share_underline_tensor_to(own)
    own.stop_gradient = tensor.stop_gradient
    return own""",
}

# The other names that a script uses for itself.
_TAKEN = "np paddle ctypes out compute grads value step actual expected frozen zeros tensor dtype device layer"


class ScriptTensors:
    """The values of a script's tensors, and the variable for each."""

    def __init__(self, values: Mapping[str, Value], definitions: Iterable[str]) -> None:
        self._definitions = "\n".join(definitions)
        self._seeds: dict[str, int] = {}
        self.values = dict(values)
        self.variables: dict[str, str] = {}
        for name in values:
            self.variable(name)

    def add_root(self, name: str, root: Value) -> None:
        """Add the gradient of a tensor from which a backward starts."""
        is_finite = np.isfinite(root.array)
        array = np.where(is_finite, random_grad_output(name, root), 0)
        self.values[gradient_name(name)] = replace(root, array=array, strides=None)
        if is_finite.all():
            self._seeds[gradient_name(name)] = seed_of(name)

    def variable(self, name: str) -> str:
        if name not in self.variables:
            self.variables[name] = self._new_identifier(name)
        return self.variables[name]

    def constructor(self, name: str, arguments: Sequence[str]) -> str:
        """Return the call that makes a tensor, given the arguments that `paddle.to_tensor` would take."""
        value = self.values[name]
        if value.pattern is None:
            return f"{'strided' if value.strides else 'paddle.to_tensor'}({', '.join(arguments)})"
        indices = [array.tolist() for array in value.pattern.index_arrays]
        return f"sparse({indices}, {list(value.shape)}, {', '.join(arguments)})"

    def array(self, name: str) -> str:
        """Return an expression for a tensor's content, in double precision if it is a float."""
        value = self.values[name]
        array, shape = value.array, value.array.shape
        if array.size == 0:
            return f"np.zeros({shape})"
        if array.size > MOST_SPELLED and name in self._seeds:
            seed = self._seeds[name]
            if value.is_complex:
                return f"noise({seed}, {shape}) + 1j * noise({seed + 1}, {shape})"
            return f"noise({seed}, {shape})"
        if array.size > MOST_SPELLED and value.is_float:
            index = list(self.values).index(name)
            if np.array_equal(array, value.holding(generated(index, shape)).array):
                return f"np.random.RandomState({index}).rand{shape}.round(2)" + (" + 0j" if value.is_complex else "")
        return f"np.array({literal(_with_few_digits(value).tolist(), {})})"

    def _new_identifier(self, name: str) -> str:
        word = re.sub(r"[\W_]+", "_", name.lower()).strip("_")
        if not word[:1].isalpha():
            word = f"x_{word}"
        while (
            keyword.iskeyword(word)
            or word in (*_TAKEN.split(), *HELPERS, *self.variables.values())
            or re.search(rf"(?m)^(def |class |import |\S* = )?{word}\b", self._definitions)
        ):
            word += "_"
        return word


def _with_few_digits(value: Value) -> Array:
    """Return the content with no more decimals than it takes to give the same tensor."""
    if value.is_float:
        for decimals in range(12):
            rounded = np.asarray(value.array.round(decimals))
            if np.array_equal(value.holding(rounded).array, value.holding(value.array).array, equal_nan=True):
                return rounded
    return value.array
