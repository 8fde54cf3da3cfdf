"""Tensors as plain values, from which new ones can be made."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import paddle

from no_grad_lint.gradcheck.numerics.precision import PRECISIONS, Array
from no_grad_lint.gradcheck.running.settings import CPU, device_of, place_of
from no_grad_lint.gradcheck.running.sparse import Pattern

_OLD_NAMES = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "fp64": "float64"}
_COMPLEX = {"float64": "complex128", "float32": "complex64"}


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor's content, dtype, device and layout.

    Floats are held in double precision, whatever the dtype. Values share their arrays, so none may be written to.
    """

    array: Array
    dtype: str
    device: str = CPU
    strides: tuple[int, ...] | None = None  # in elements; None if it is contiguous
    pattern: Pattern | None = None  # of a sparse tensor, whose `array` has only the stored values

    @classmethod
    def of_array(cls, array: Array, device: str) -> Value:
        """Take an array as `paddle.to_tensor` would, for which uint16 stands for bfloat16. It may share memory."""
        array = np.asarray(array)
        if array.dtype == np.uint16:
            floats = np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
            return cls(floats.astype(np.float64), "bfloat16", device)
        held = {"f": np.float64, "c": np.complex128}.get(array.dtype.kind, array.dtype)
        return cls(array.astype(held, order="C", copy=False), array.dtype.name, device)

    @classmethod
    def of_tensor(cls, tensor: Any) -> Value:
        if tensor.is_sparse():
            return replace(cls.of_tensor(tensor.detach().values()), pattern=Pattern.of_tensor(tensor))
        if 0 in tensor.shape:  # an empty tensor may have no memory to read
            dtype = dtype_of(tensor)
            return cls.of_array(np.zeros(tensor.shape, "uint16" if dtype == "bfloat16" else dtype), device_of(tensor))
        array = np.reshape(tensor.numpy(), tensor.shape)
        return replace(cls.of_array(array, device_of(tensor)), strides=_strides_of(tensor))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pattern.shape if self.pattern else self.array.shape

    @property
    def is_float(self) -> bool:
        return self.dtype in PRECISIONS

    @property
    def is_integer(self) -> bool:
        return self.dtype.startswith(("int", "uint"))

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def flat(self) -> Array:
        """The content as a flat vector of reals, in which a complex number counts as two."""
        return np.ascontiguousarray(self.array).reshape(-1).view(np.float64)

    def shaped(self, flat: Array) -> Array:
        """Undo `flat`."""
        return np.ascontiguousarray(flat).view(self.array.dtype).reshape(self.array.shape)

    def holding(self, array: Array) -> Value:
        """Return a like value with another content, rounded to its dtype."""
        stored = replace(self, array=np.asarray(array))._stored()
        return replace(self, array=Value.of_array(stored, self.device).array)

    def stored_like(self, other: Value) -> Value:
        """Return a gradient with the pattern of its input. One of another shape stays as it is."""
        if self.shape != other.shape or not (self.pattern or other.pattern):
            return self
        if other.pattern:
            return replace(self, array=other.pattern.pick(self.array, self.pattern), pattern=other.pattern)
        assert self.pattern is not None
        return replace(self, array=self.pattern.dense(self.array), pattern=None)

    def cast(self, dtype: str) -> Value:
        """Return a float in another real dtype, or in the complex one of that precision. Others stay as they are."""
        if not self.is_float:
            return self
        if self.is_complex:
            dtype = _COMPLEX.get(dtype, "complex64")
        return replace(self, dtype=dtype).holding(self.array)

    def strided(self) -> Value:
        """Return the value as a view of every second element of some memory. One element alone has no strides."""
        if self.array.size < 2:
            return replace(self, strides=None)
        contiguous = np.empty(self.array.shape, np.uint8).strides
        return replace(self, strides=tuple(2 * stride for stride in contiguous))

    def tensor(self, *, stop_gradient: bool = True) -> Any:
        """Make a new leaf. No kernel computes it, since the device may lack the one that would."""
        if self.strides is None or not self.array.size:
            tensor = paddle.to_tensor(self._stored(), place=place_of(self.device))
        else:
            tensor = self._strided_tensor(self.strides)
        if self.pattern:
            tensor = self.pattern.tensor(tensor)
        tensor.stop_gradient = stop_gradient
        return tensor

    def _strided_tensor(self, strides: tuple[int, ...]) -> Any:
        stored = self._stored()
        offsets = np.tensordot(strides, np.indices(stored.shape), 1)
        memory = np.zeros(offsets.max() + 1, stored.dtype)
        memory[offsets] = stored
        return paddle.to_tensor(memory, place=place_of(self.device)).as_strided(stored.shape, strides).detach()

    def _stored(self) -> Array:
        """Return the content in its dtype, with the bits of bfloat16 as uint16."""
        if self.dtype != "bfloat16":
            return self.array.astype(self.dtype, copy=False)
        bits = self.array.astype(np.float32).view(np.uint32).astype(np.uint64)
        return np.asarray((bits + np.uint64(0x8000)) >> np.uint64(16)).astype(np.uint16)


def dtype_of(tensor: Any) -> str:
    name = str(tensor.dtype).rpartition(".")[2].lower()
    return _OLD_NAMES.get(name, name)


def is_float_tensor(value: Any) -> bool:
    return isinstance(value, paddle.Tensor) and dtype_of(value) in PRECISIONS


def joined(values: Iterable[Value]) -> Array:
    """Return the values as one flat vector of reals."""
    parts = [value.flat for value in values]
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0), *parts])


def _strides_of(tensor: Any) -> tuple[int, ...] | None:
    """Return a view's strides. Elements that share memory cannot be moved one at a time, so those views get None."""
    if tensor.is_contiguous():
        return None
    span = 1
    for stride, size in sorted(zip(tensor.strides, tensor.shape)):
        if size > 1 and stride < span:
            return None
        span += stride * (size - 1)
    return tuple(tensor.strides)
