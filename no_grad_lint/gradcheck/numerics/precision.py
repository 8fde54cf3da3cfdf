"""What can be asked of a gradient, and of differences, in each dtype."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from typing import TypeAlias

Array: TypeAlias = "np.ndarray[Any, Any]"

QUOTIENT_ROUNDINGS = 8  # of terms as large as an output over its input, which cancel in a normalization


@dataclass(frozen=True)
class Precision:
    name: str
    epsilon: float  # the relative error of one rounding
    tiniest: float  # a smaller value may be flushed to zero on the way
    largest: float

    # For a gradient that is computed in this dtype:
    tolerance: float  # the error that an element may have, relative to itself
    floor: float  # and beyond that, relative to the largest element
    roundings: float  # how many roundings of its inputs a kernel's own errors may amount to

    # For differences that are taken in this dtype; steps are relative to an element's size:
    steps: tuple[float, ...]  # the best for most functions comes first
    noise_step: float  # so short that only rounding bends the function
    points: int  # on each side, for a careful slope; more of them average the rounding out
    margin: float  # how many times its slope's error an element must be off, to be wrong

    def allowance(self, gradient: Array) -> Array:
        """Return how far each element of a well-conditioned gradient may be off."""
        sizes = np.abs(np.nan_to_num(gradient, nan=0, posinf=0, neginf=0))
        return np.asarray(self.tolerance * sizes + self.floor * sizes.max(initial=0) + self.tiniest)


FLOAT64 = Precision(
    "float64",
    epsilon=2.3e-16,
    tiniest=1e-300,
    largest=1.7e308,
    tolerance=1e-4,
    floor=1e-6,
    roundings=1e4,
    steps=(1e-5, 1e-7, 1e-3),
    noise_step=3.3e-7,
    points=2,
    margin=50,
)
FLOAT32 = Precision(
    "float32",
    epsilon=6e-8,
    tiniest=1e-36,
    largest=3.4e38,
    tolerance=1e-3,
    floor=1e-5,
    roundings=100,
    steps=(2**-7, 2**-10, 2**-4),
    noise_step=4.7e-4,  # no power of two, which might keep in step with the stairs
    points=2,
    margin=5,
)
FLOAT16 = Precision(
    "float16",
    epsilon=4.9e-4,
    tiniest=5e-7,
    largest=65504,
    tolerance=2e-2,
    floor=4e-3,
    roundings=5,
    steps=(2**-4, 2**-6, 2**-3),
    noise_step=2**-7,
    points=8,
    margin=2,
)
BFLOAT16 = Precision(
    "bfloat16",
    epsilon=3.9e-3,
    tiniest=1e-36,
    largest=3.3e38,
    tolerance=3e-2,
    floor=1e-2,
    roundings=3,
    steps=(2**-3, 2**-4, 2**-2),
    noise_step=2**-6,
    points=16,
    margin=1.5,
)

PRECISIONS = {
    "float64": FLOAT64,
    "complex128": FLOAT64,
    "float32": FLOAT32,
    "complex64": FLOAT32,
    "float16": FLOAT16,
    "bfloat16": BFLOAT16,
}


def narrowest(dtypes: Iterable[str]) -> str:
    """Return the float dtype that rounds the most."""
    return max(dtypes, key=lambda dtype: PRECISIONS[dtype].epsilon)


def coarser_than(precision: Precision) -> list[Precision]:
    """Return the precisions that round more, the finest first."""
    return [other for other in (FLOAT32, FLOAT16, BFLOAT16) if other.epsilon > precision.epsilon]
