"""Chooses where and in which dtype a function's slopes are measured.

The best is the same call in float64 on the CPU. Where the function does not take that, or then gives other outputs, it
is the call in float32, the call on the device, or at worst the judged call itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from no_grad_lint.gradcheck.numerics.differences import Differences
from no_grad_lint.gradcheck.numerics.precision import PRECISIONS, Array
from no_grad_lint.gradcheck.running.functions import BoundFunction
from no_grad_lint.gradcheck.running.settings import CPU
from no_grad_lint.gradcheck.running.values import Value, joined

_REPEATS = 12  # a function with few possible results may well give the same twice


@dataclass(frozen=True)
class Reference:
    """A way to get a reference from a judged function."""

    dtype: str | None  # floats are widened to it; None keeps their dtypes
    device: str | None  # None keeps their devices
    is_default: bool = False  # the floats that the function makes for itself get that dtype too

    def of(self, judged: BoundFunction) -> BoundFunction:
        """Return the reference, with the very same values and output gradients."""
        if self == ITSELF:
            return judged
        return replace(
            judged,
            values={name: self._convert(value) for name, value in judged.values.items()},
            device=self.device or judged.device,
            given_grad_outputs={name: value.array for name, value in judged.grad_outputs.items()},
            may_fall_back=True,
            default_dtype=self.dtype if self.is_default else None,
        )

    def _convert(self, value: Value) -> Value:
        if self.dtype and is_narrower(value, self.dtype):
            value = value.cast(self.dtype)
        return replace(value, device=self.device or value.device)


ITSELF = Reference(None, None)


def usable_references(judged: BoundFunction) -> Iterator[Reference]:
    """Yield the references in which the function runs, the best first. The last is the function itself."""
    values = judged.values.values()
    wider = [dtype for dtype in ("float64", "float32") if any(is_narrower(value, dtype) for value in values)]
    candidates = [Reference(dtype, CPU, is_default) for dtype in wider for is_default in (False, True)]
    if judged.device != CPU:
        candidates.append(Reference(None, CPU))
        candidates += [Reference(dtype, None) for dtype in wider]
    for reference in candidates:
        try:
            shapes = _shapes(reference.of(judged).evaluate())
        except Exception:  # it has no such kernel, or has constants of its own in another dtype
            continue
        if shapes == _shapes(judged.outputs):
            yield reference
    yield ITSELF


def output_error(judged: BoundFunction, reference: BoundFunction) -> float:
    """Return how far the judged outputs are from the reference's, relative to the largest element of each."""
    errors = [0.0]
    for name, output in judged.outputs.items():
        actual, expected = output.flat, reference.outputs[name].flat
        is_finite = np.isfinite(actual)
        off = np.nan_to_num(np.abs(actual - expected)[is_finite], nan=np.inf).max(initial=0)
        if off > judged.precision.tiniest:
            errors.append(off / np.abs(actual[is_finite]).max())
    return max(errors)


def differences_of(function: BoundFunction, name: str) -> Differences:
    """Return the differences of a function by one of its inputs."""
    value = function.values[name]
    point = value.flat
    at_point = joined(function.outputs.values())
    undefined = np.broadcast_to(np.nan, at_point.shape)

    def evaluate(flat: Array) -> Array:
        if flat is point:
            return at_point
        try:
            outputs = joined(function.moved({name: value.shaped(flat)}).evaluate().values())
        except Exception:  # it has left the function's domain
            return undefined
        return outputs if outputs.shape == at_point.shape else undefined

    return Differences(evaluate, point, joined(function.grad_outputs.values()), function.precision)


def is_erratic(function: BoundFunction, repeats: int = _REPEATS) -> bool:
    """Tell whether the same inputs and seeds give other outputs, beyond what the order of a parallel sum changes."""
    return any(_differs(function, function.evaluate()) for _ in range(repeats))


def is_seeded(function: BoundFunction) -> bool:
    """Tell whether other seeds give other outputs."""
    return any(_differs(function, replace(function, seed=seed).evaluate()) for seed in (1, 2, 3))


def _differs(function: BoundFunction, outputs: dict[str, Value]) -> bool:
    if _shapes(outputs) != _shapes(function.outputs):
        return True
    first = joined(function.outputs.values())
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    tolerance = function.precision.roundings * function.precision.epsilon * largest
    return not np.allclose(joined(outputs.values()), first, rtol=0, atol=tolerance, equal_nan=True)


def is_narrower(value: Value, dtype: str) -> bool:
    return value.is_float and PRECISIONS[value.dtype].epsilon > PRECISIONS[dtype].epsilon


def _shapes(outputs: dict[str, Value]) -> dict[str, tuple[object, ...]]:
    return {name: (output.array.shape, output.is_complex) for name, output in outputs.items()}
