"""What a comparison can find, other than that the gradient is right."""

from __future__ import annotations

from dataclasses import dataclass

from no_grad_lint.gradcheck.numerics.differences import Slope


@dataclass(frozen=True)
class Mismatch:
    """A gradient that is clearly off a slope that can be trusted."""

    index: int | None  # None if only the sum over all elements is clearly off
    claimed: float
    slope: Slope


@dataclass(frozen=True)
class Doubt:
    """A reason why some of a gradient, or all of it, could not be verified."""

    reason: str
    index: int | None = None
    is_partial: bool = True  # some of the gradient was verified
