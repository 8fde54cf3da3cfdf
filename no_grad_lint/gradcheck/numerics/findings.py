"""What a comparison can find, other than that the gradient is right."""

from __future__ import annotations

from dataclasses import dataclass

from no_grad_lint.gradcheck.numerics.differences import Slope
from no_grad_lint.gradcheck.outcomes import STAIRCASE

KINK = "a kink or a jump"
EDGE = "the edge of the function's domain"
UNBOUNDED = "a slope that is not bounded"
LOST_PRECISION = "lost precision"
ILL_CONDITIONED = "a gradient that a rounding of the inputs can change as much"
UNSTEADY = "slopes that change with the step"
SIGNS_OF_ROUNDING = (LOST_PRECISION, UNSTEADY, STAIRCASE)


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
