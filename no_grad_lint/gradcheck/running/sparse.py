"""Says where a sparse tensor stores its values. Only those are differentiated."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle

from no_grad_lint.gradcheck.numerics.precision import Array


@dataclass(frozen=True, eq=False)
class Pattern:
    """The places of a COO or CSR tensor's stored values."""

    shape: tuple[int, ...]  # of the dense tensor
    indices: Array  # as in COO: a row for each sparse axis, and a column for each stored value
    is_csr: bool = False

    @classmethod
    def of_tensor(cls, tensor: Any) -> Pattern:
        shape = tuple(tensor.shape)
        if tensor.is_sparse_coo():
            return cls(shape, _read(tensor.indices()))
        columns = _read(tensor.cols())
        # In a batch, the row offsets of each matrix start from zero again.
        lengths = np.diff(_read(tensor.crows()).reshape(-1, shape[-2] + 1)).ravel()
        rows = np.unravel_index(np.repeat(np.arange(lengths.size), lengths), shape[:-1])
        return cls(shape, np.array([*rows, columns], columns.dtype), is_csr=True)

    @property
    def sparse_shape(self) -> tuple[int, ...]:
        """The axes that are indexed. Along any others, each stored value is a dense array."""
        return self.shape[: len(self.indices)]

    @property
    def positions(self) -> Array:
        """The place of each stored value as one number, in row-major order."""
        return np.asarray(np.ravel_multi_index(tuple(self.indices), self.sparse_shape))

    @property
    def index_arrays(self) -> list[Array]:
        """What Paddle's constructor takes ahead of the values: the indices, or the row offsets and the columns."""
        if not self.is_csr:
            return [self.indices]
        lengths = np.zeros(self.shape[:-1], self.indices.dtype)
        np.add.at(lengths, tuple(self.indices[:-1]), 1)
        offsets = np.insert(lengths.cumsum(-1, self.indices.dtype), 0, 0, axis=-1)
        return [offsets.ravel(), self.indices[-1]]

    def tensor(self, values: Any) -> Any:
        """Make a leaf of a tensor of stored values. The public constructors would run kernels, and refuse no values."""
        eager = paddle.base.core.eager
        make = eager.sparse_csr_tensor if self.is_csr else eager.sparse_coo_tensor
        indices = [paddle.to_tensor(array, place=values.place) for array in self.index_arrays]
        return make(*indices, values, list(self.shape), True)

    def dense(self, stored: Array) -> Array:
        array = np.zeros(self.shape, stored.dtype)
        np.add.at(array, tuple(self.indices), stored)
        return array

    def pick(self, array: Array, other: Pattern | None) -> Array:
        """Return what a dense array, or the stored values of another pattern, have at this pattern's places."""
        if other is not None and np.array_equal(other.indices, self.indices):
            return array  # a place may be stored twice, with a value for each
        return np.asarray((other.dense(array) if other else array)[tuple(self.indices)])


def _read(indices: Any) -> Array:
    """An empty tensor may have no memory to read."""
    return np.zeros(indices.shape, np.int64) if 0 in indices.shape else np.asarray(indices.numpy())
