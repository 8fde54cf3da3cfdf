"""The table of trials: the ways in which a sample is differentiated."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

MOST_VARIED = 12  # inputs that are frozen in turn, and outputs that are used in turn


@dataclass(frozen=True)
class Trial:
    """One way to differentiate a sample. What is computed depends on the fields alone, and never on the name."""

    name: str  # a key of KINDS
    order: int
    frozen: tuple[str, ...] = ()  # the inputs that have `stop_gradient=True`
    used: str | None = None  # the one output, or at second order the one first gradient, that is differentiated
    constant_grad_outputs: bool = False  # the output gradients have `stop_gradient=True`, as in a gradient penalty
    trainable: tuple[str, ...] = field(default=(), compare=False)  # the inputs that are not frozen, for its name

    @property
    def is_plain(self) -> bool:
        """Whether it differentiates every output by every input."""
        return not (self.frozen or self.used or self.constant_grad_outputs)

    @property
    def has_baseline(self) -> bool:
        """Whether its gradients are compared with those of the plain trial, and not with differences."""
        return self.order == 1 and not self.is_plain

    @property
    def condition(self) -> str:
        """Say how it differs from the plain trial. `--known` files hold this text, so it must not change."""
        if self.frozen:
            return f"{', '.join(self.frozen)} frozen"
        if self.used and self.order == 1:
            return f"only {self.used} used"
        if self.used:
            return f"only {gradient_name(self.used)} used"
        if self.constant_grad_outputs:
            return "output gradients frozen"
        return ""

    def depends_on(self, other: Trial) -> bool:
        """Tell whether a failure of the other trial would only be repeated in this one."""
        if other == self or other.order > self.order:
            return False
        if other.is_plain:
            return True
        return other.order < self.order and bool(self.frozen) and other.frozen == self.frozen

    def __str__(self) -> str:
        if self.is_plain:
            return self.name
        wordings = [self.condition.replace(" frozen", "")]
        if self.trainable and len(self.frozen) > len(self.trainable):
            wordings.append(f"only {', '.join(self.trainable)} trainable")
        return f"{self.name} ({min(wordings, key=len)})"


@dataclass(frozen=True)
class Kind:
    """A row of the table."""

    order: int
    meaning: str
    vary: Callable[[Trial, Sequence[str], Sequence[str]], Iterator[Trial]]  # from the plain trial, inputs and outputs


def _leave_plain(plain: Trial, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Trial]:
    yield plain


def _freeze_inputs(plain: Trial, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Trial]:
    """Freeze each input alone, and then all inputs but each. Of very many, some get that turn and all are halved."""
    alone = [(name,) for name in varied(inputs)]
    all_but_one = [tuple(other for other in inputs if other != name) for name in varied(inputs)]
    halves = _halves(inputs) if len(inputs) > MOST_VARIED else []
    for frozen in dict.fromkeys(alone + all_but_one + halves):
        yield replace(plain, frozen=frozen, trainable=tuple(name for name in inputs if name not in frozen))


def _halves(names: Sequence[str]) -> list[tuple[str, ...]]:
    """Split the names by each bit of their positions. For any two, some half then has the first and not the second."""
    return [
        tuple(name for position, name in enumerate(names) if position >> bit & 1 == side)
        for bit in range((len(names) - 1).bit_length())
        for side in (0, 1)
    ]


def _use_one_output(plain: Trial, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Trial]:
    for name in varied(outputs):
        yield replace(plain, used=name)


def _vary_second_order(plain: Trial, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Trial]:
    """The first gradients are the outputs here, and the output gradients are further inputs."""
    yield replace(plain, constant_grad_outputs=True)
    yield from _freeze_inputs(plain, inputs, outputs)
    for name in varied(inputs):
        yield replace(plain, used=name)


# A trial comes after those that it depends on.
KINDS = {
    "first": Kind(1, "Each input's gradient is compared with differences.", _leave_plain),
    "frozen": Kind(
        1, "Some inputs have `stop_gradient=True`, and the others must keep their gradients.", _freeze_inputs
    ),
    "output": Kind(1, "Only one of the outputs is differentiated.", _use_one_output),
    "second": Kind(2, "The second derivative is compared with differences.", _leave_plain),
    "second-frozen": Kind(2, "The second derivative, with inputs or output gradients frozen.", _vary_second_order),
    "third": Kind(3, "The third derivative is compared with differences.", _leave_plain),
}
FIRST = Trial("first", 1)
ORDINALS = {1: "first", 2: "second", 3: "third"}  # of each order


def plan(inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Trial]:
    """Yield every trial of a sample with these inputs and outputs."""
    for name, kind in KINDS.items():
        yield from kind.vary(Trial(name, kind.order), inputs, outputs)


def names_up_to(order: int) -> tuple[str, ...]:
    """Return the names of the trials of this order or a lower one."""
    return tuple(name for name, kind in KINDS.items() if kind.order <= order)


def varied(names: Sequence[str]) -> list[str]:
    """Return the names that get a turn: none if there is only one, and of very many those at the two ends."""
    if len(names) < 2:
        return []
    half = MOST_VARIED // 2
    return list(dict.fromkeys([*names[:half], *names[-half:]]))


def gradient_name(name: str, order: int = 1) -> str:
    """Return the name of a tensor's gradient, as Paddle spells it. One from a later pass has that pass's number."""
    return f"{name}@GRAD{order if order > 1 else ''}"
