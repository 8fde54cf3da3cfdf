"""Says what a lost check means for its input, going by all the tests that remain in its folder."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from no_grad_lint.evidence.strength import Strength, describe_devices
from no_grad_lint.model.code_spans import code_span
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.review.coverage.input_checks import InputCheck, exceeds, is_covered_by, may_share_dtype
from no_grad_lint.source.files import relative

_MAX_OPS_NAMED = 3


class Harm(enum.IntEnum):
    """How much worse an input is checked after a change, from the worst to the mildest."""

    UNCHECKED = enum.auto()
    ACCELERATOR_ONLY = enum.auto()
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


def impact_of(lost: InputCheck, backend: str, remaining: list[InputCheck]) -> Impact:
    """Return the impact of losing a check, given the checks of the same gradient that still count in its folder."""
    if not remaining:
        return Impact(Harm.UNCHECKED, f"no longer checked in {relative(backend)}/")
    if is_covered_by(lost, remaining):
        return NO_IMPACT

    old = lost.strength
    strengths = [check.strength for check in remaining]
    devices = _devices_of(strengths)
    if "cpu" in old.devices and "cpu" not in devices:
        return Impact(Harm.ACCELERATOR_ONLY, f"now checked only on {describe_devices(devices)}{_in_dtypes(strengths)}")

    peers = [strength for strength in strengths if may_share_dtype(old, strength)]
    in_dtype = _in_dtypes([old])
    if not peers:
        return Impact(Harm.DTYPE, f"no longer checked{in_dtype}")
    lost_devices = set(old.devices) - _devices_of(peers)
    if lost_devices:
        return Impact(Harm.DEVICE, f"no longer checked on {describe_devices(lost_devices)}{in_dtype}")
    for device in old.devices:
        on_device = [peer for peer in peers if device in peer.devices]
        tolerance = _tightest([peer.tolerance for peer in on_device])
        if exceeds(tolerance, old.tolerance):
            text = f"now checked{in_dtype} at a tolerance of {tolerance:g}, not {old.tolerance:g}"
            return Impact(Harm.TOLERANCE, text)
        atol = _tightest([peer.atol for peer in on_device])
        if exceeds(atol, old.atol):
            return Impact(Harm.TOLERANCE, f"now checked{in_dtype} at an `atol` of {atol:g}, not {old.atol:g}")
    for flag in old.modes_on:
        if all(flag in peer.modes_off for peer in peers):
            return Impact(Harm.MODE, f"no longer checked{in_dtype} with {code_span(flag)}")
    if all(peer.conditions for peer in peers):
        return Impact(Harm.CONDITION, f"now checked{in_dtype} only under a condition")
    return Impact(Harm.CONDITION, f"no longer always checked as closely{in_dtype}")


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


def _tightest(tolerances: list[float | None]) -> float | None:
    """Return the least of the tolerances, or None if any is undetermined."""
    if None in tolerances:
        return None
    return min(tolerance for tolerance in tolerances if tolerance is not None)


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
            classes = {check.cls for check, _ in impacts}
            sentence += f" in {quoted(classes)}"
    elif other_inputs:
        sentence += f", and {count(len(other_inputs), 'more input')} less than before"
    return sentence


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
