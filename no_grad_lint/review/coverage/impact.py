"""Says what a lost check means for its input, going by all the tests that remain in its folder."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from no_grad_lint.evidence.strength import (
    Strength,
    Weakness,
    describe_devices,
    exceeds,
    lost_modes,
    may_share_dtype,
    shortfall,
)
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.paddle.harness import DERIVATIVES
from no_grad_lint.review.coverage.input_checks import InputCheck
from no_grad_lint.source.files import relative

_MAX_OPS_NAMED = 3
_MAX_APIS_NAMED = 4


class Harm(enum.IntEnum):
    """How much worse an input is checked after a change, from the worst to the mildest."""

    UNCHECKED = enum.auto()
    BY_HAND = enum.auto()
    ACCELERATOR_ONLY = enum.auto()
    CHECK = enum.auto()  # one of a function is gone
    DTYPE = enum.auto()
    DEVICE = enum.auto()
    TOLERANCE = enum.auto()
    MODE = enum.auto()
    CONDITION = enum.auto()
    NONE = enum.auto()  # other tests check it on the same devices, in the same dtype and modes, and as tightly


class Impact(NamedTuple):
    """How an input is checked after a change, as a degree of harm and in words. The worst impact sorts first."""

    harm: Harm
    text: str  # follows "`X` of `op` is"


NO_IMPACT = Impact(Harm.NONE, "checked less")


def impact_of(old: Strength, backend: str, remaining: list[Strength]) -> Impact:
    """Return the impact of losing a check, given the checks of the same gradient that still count in its folder."""
    weakness, nearest = shortfall(old, remaining)
    if weakness is Weakness.NONE:
        return NO_IMPACT
    if nearest is None:
        return Impact(Harm.UNCHECKED, f"no longer checked in {relative(backend)}/")
    if weakness is Weakness.BY_HAND:
        return Impact(Harm.BY_HAND, "now only compared by hand")
    remaining = [strength for strength in remaining if not strength.is_by_hand]
    if "cpu" in old.devices and "cpu" not in (devices := _devices_of(remaining)):
        return Impact(Harm.ACCELERATOR_ONLY, f"now checked only on {describe_devices(devices)}{_in_dtypes(remaining)}")
    in_dtype = _in_dtypes([old])
    match weakness:
        case Weakness.DTYPE:
            return Impact(Harm.DTYPE, f"no longer checked{in_dtype}")
        case Weakness.DEVICE:
            devices = set(old.devices) - _devices_of([peer for peer in remaining if may_share_dtype(old, peer)])
            return Impact(Harm.DEVICE, f"no longer checked on {describe_devices(devices)}{in_dtype}")
        case Weakness.TOLERANCE if exceeds(nearest.tolerance, old.tolerance):
            return Impact(
                Harm.TOLERANCE, f"now checked{in_dtype} at a tolerance of {nearest.tolerance:g}, not {old.tolerance:g}"
            )
        case Weakness.TOLERANCE if exceeds(nearest.atol, old.atol):
            return Impact(Harm.TOLERANCE, f"now checked{in_dtype} at an `atol` of {nearest.atol:g}, not {old.atol:g}")
        case Weakness.MODE:
            return Impact(Harm.MODE, f"no longer checked{in_dtype} with {quoted(lost_modes(old, nearest))}")
        case Weakness.CONDITION:
            return Impact(Harm.CONDITION, f"now checked{in_dtype} only under a condition")
    return Impact(Harm.TOLERANCE, f"no longer checked as closely{in_dtype}")


def _devices_of(strengths: list[Strength]) -> set[str]:
    return {device for strength in strengths for device in strength.devices}


def _in_dtypes(strengths: list[Strength]) -> str:
    """Return a phrase such as " in float16 and float32", or nothing if any of the dtypes is undetermined."""
    dtypes = set()
    for strength in strengths:
        if not strength.dtype:
            return ""
        dtypes.add(strength.dtype)
    return f" in {listing(sorted(dtypes))}"


def summarize_impacts(impacts: Sequence[tuple[InputCheck, Impact]], *, name_classes: bool) -> str:
    """Describe the worst impact and the inputs that suffer it, with a count of the other inputs.

    If no input is harmed, `name_classes` adds the classes that check less.
    """
    worst = min(impact for _, impact in impacts)
    worst_inputs = {(check.op_type, check.variable) for check, impact in impacts if impact == worst}
    other_inputs = {(check.op_type, check.variable) for check, _ in impacts} - worst_inputs
    verb = "is" if len(worst_inputs) == 1 else "are"
    sentence = f"{describe_inputs(worst_inputs)} {verb} {worst.text}"
    if worst == NO_IMPACT:
        if name_classes:
            classes = {check.owner for check, _ in impacts}
            sentence += f" in {quoted(classes)}"
    elif other_inputs:
        sentence += f", and {count(len(other_inputs), 'more input')} less than before"
    return sentence


def describe_function_checks(checks: Sequence[InputCheck]) -> str:
    """Return a phrase such as "the check of the second derivative of `paddle.tanh`"."""
    derivatives = listing(DERIVATIVES[order] for order in sorted({part.strength.order for part in checks}))
    noun = "comparison by hand" if checks[0].strength.is_by_hand else "check"
    if apis := sorted({part.check.api for part in checks if part.check.api}):
        return f"the {noun} of the {derivatives} of {listing(map(code_span, apis), most=_MAX_APIS_NAMED)}"
    return f"the {noun} of the {derivatives} by {quoted({part.check.function for part in checks})}"


def describe_inputs(inputs: Iterable[tuple[str, str]]) -> str:
    """Return a phrase such as "`X` and `Y` of `mul`" for pairs of an op and an input."""
    names_by_op: defaultdict[str, list[str]] = defaultdict(list)
    for op_type, name in sorted(inputs):
        names_by_op[op_type].append(name)
    phrases = [f"{quoted(names)} of {code_span(op_type)}" for op_type, names in names_by_op.items()]
    if len(phrases) > _MAX_OPS_NAMED:
        shown = phrases[: _MAX_OPS_NAMED - 1]
        phrases = [*shown, f"inputs of {len(phrases) - len(shown)} more ops"]
    return listing(phrases)
