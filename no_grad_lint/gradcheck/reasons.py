"""The reasons why a comparison with differences may be inconclusive, and what each means to a user."""

from __future__ import annotations

KINK = "a kink or a jump"
EDGE = "the edge of the function's domain"
UNBOUNDED = "a slope that is not bounded"
LOST_PRECISION = "lost precision"
ILL_CONDITIONED = "a gradient that a rounding of the inputs can change as much"
UNSTEADY = "slopes that change with the step"
STAIRCASE = "a staircase, as from rounding, whose overall slope is the gradient"
TRIANGLE = "a function that reads one triangle, whose gradient is right for symmetric changes"
TIE = "a tie"
PHASE = "complex outputs whose gradient is right only if their phase is ignored"

SIGNS_OF_ROUNDING = (LOST_PRECISION, UNSTEADY, STAIRCASE)

# By the words that an outcome's detail has. The first that fits counts.
_EXPLANATIONS = {
    "perhaps by": "the gradient is not the derivative here, and that may be meant",
    "flaky": "it failed once, and not when it was run again",
    "randomness": "the function gives other outputs each time, so it has no slope to measure",
    "kink": "the slope differs on the two sides of this point, as for `relu` at 0, so more than one gradient is right",
    TIE: "some values are equal, and they may share their gradient in more than one way",
    EDGE: "the function is not defined beside this point, so its slope cannot be measured",
    UNBOUNDED: "the slope is infinite at this point, as for `sqrt` at 0",
    "finite": "some values are NaN or infinite, and those have no slope",
    LOST_PRECISION: "rounding in this dtype is as large as the error that we look for",
    ILL_CONDITIONED: "rounding the inputs moves the gradient as much as it is off",
    UNSTEADY: "the measured slope depends on the size of the step",
    STAIRCASE: "the function rises in steps, and the gradient follows their overall slope",
    TRIANGLE: "the function takes its matrix to be symmetric, and the gradient is right if it is",
    PHASE: "the outputs have an arbitrary phase, and the gradient is right for a loss that ignores it",
}
_OTHERWISE = "not all of the gradient could be compared"


def explain_inconclusive(detail: str) -> str:
    """Say in whole sentences why an outcome with this detail tells nothing."""
    words = next((words for words in _EXPLANATIONS if words in detail), None)
    reason, _, place = detail.partition(";")[0].partition(", at ")
    if words is not None and place and words in reason:  # the explanation says the reason in other words
        return f"We cannot tell at {place}, since {_EXPLANATIONS[words]}. This is no failure."
    return f"We cannot tell, since {_EXPLANATIONS.get(words or '', _OTHERWISE)} ({detail}). This is no failure."
