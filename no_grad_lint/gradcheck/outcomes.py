"""What a checker answers. It is plain data without numpy's types, since it crosses from one Python to another."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

FAILURES = ("wrong-gradient", "error", "crash", "timeout")

# How to leave something out on purpose.
CLOSE_OVER = (
    "To leave it out, close over it, as in `lambda x: function(x, constant)`, or freeze it if it is a parameter"
)
DO_NOT_RETURN = "To leave it out, return only the others, as in `lambda x: function(x)[0]`"


@dataclass(frozen=True)
class Omission:
    """A part of a call that goes unchecked. One that has a remedy fails an assertion, and the others only warn."""

    subject: str
    reason: str  # it goes on from the subject
    remedy: str = ""

    @property
    def is_required(self) -> bool:
        return bool(self.remedy)

    @property
    def key(self) -> str:
        """Its name in `known`."""
        return f"{self.subject}: not verified"

    def __str__(self) -> str:
        return f"{self.subject} {self.reason}. {self.remedy}." if self.remedy else f"{self.subject} {self.reason}"


@dataclass(frozen=True)
class Description:
    """What one evaluation of a sample shows."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    dtype: str  # the narrowest among the inputs
    shapes: str  # of the tensors among the arguments, in words
    highest_order: int = 3
    omissions: tuple[Omission, ...] = ()  # the parts of the call that no trial will check
    has_hidden_leaves: bool = False  # the graph has leaves for which `paddle.grad` cannot be asked
    is_composite: bool = False  # composite rules are on, which give derivatives that the kernels lack


@dataclass(frozen=True)
class Difference:
    """How a slope was measured."""

    step: float
    dtype: str  # of the input in the reference
    device: str
    default_dtype: str | None = None  # Paddle's, if it was changed


@dataclass(frozen=True)
class Element:
    """The element of a gradient that is most wrong. Values are text, since JSON has no NaN."""

    of: str  # the input, or the output gradient, that it belongs to
    index: tuple[int, ...]
    actual: str | None  # None if there is no gradient at all
    expected: str
    imaginary: bool = False  # it is the imaginary part that is wrong
    difference: Difference | None = None  # None if `expected` comes from the plain trial's gradient


@dataclass(frozen=True)
class Outcome:
    """How a trial ended."""

    verdict: str  # one of FAILURES, or "ok", "unsupported", "inconclusive", "skipped" or "baseline-failed"
    detail: str = ""
    cause: str = ""  # of a failure: the same for all that show one fault, so it has no shapes or values
    kernel: str | None = None  # from the native stack
    element: Element | None = None
    is_flaky: bool = False
    is_partial: bool = False  # it is inconclusive, but some of the gradient was verified
    lacks_kernel: bool = False  # the device has no kernel for a part of the call
    wrong_inputs: tuple[str, ...] = ()  # all whose gradient is wrong; the detail is about the first
    omissions: tuple[Omission, ...] = field(default=(), compare=False)  # inputs and outputs that it left out whole
    traceback: str = ""  # of an error in the user's Python

    @property
    def failed(self) -> bool:
        return self.verdict in FAILURES

    @property
    def verified_something(self) -> bool:
        return self.verdict == "ok" or self.is_partial

    def with_reservation(self, reservation: str) -> Outcome:
        """Return this outcome with a reason why a pass is not a full one. Any other outcome stays as it is."""
        if not self.verified_something:
            return self
        detail = "; ".join(filter(None, [self.detail, reservation]))
        return replace(self, verdict="inconclusive", detail=detail, is_partial=True)
