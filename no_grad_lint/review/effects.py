"""Says what a lost claim means for its input, going by all the tests that remain in its folder."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from no_grad_lint.evidence.strength import describe_devices
from no_grad_lint.model.wording import count, listing, quoted
from no_grad_lint.review.claims import Claim, exceeds, is_kept_by, may_share_dtype
from no_grad_lint.source.files import relative

_MOST_OPS = 3


class Harm(enum.IntEnum):
    """From the worst to the mildest."""

    UNCHECKED = enum.auto()
    ACCELERATOR_ONLY = enum.auto()
    DTYPE = enum.auto()
    DEVICE = enum.auto()
    TOLERANCE = enum.auto()
    CONDITION = enum.auto()
    NONE = enum.auto()  # other tests are as strong


class Effect(NamedTuple):
    harm: Harm
    text: str  # follows "`X` of `op` is"


NO_EFFECT = Effect(Harm.NONE, "checked less")


def effect(lost: Claim, backend: str, remaining: list[Claim]) -> Effect:
    """`remaining` are the claims that count, for the same input in the same folder."""
    old, left = lost.strength, [each.strength for each in remaining]
    if not left:
        return Effect(Harm.UNCHECKED, f"no longer checked in {relative(backend)}/")
    if is_kept_by(lost, remaining):
        return NO_EFFECT
    devices = {device for each in left for device in each.devices}
    if "cpu" in old.devices and "cpu" not in devices:
        dtypes = {each.dtype or "" for each in left}
        in_dtypes = "" if "" in dtypes else f" in {listing(sorted(dtypes))}"
        return Effect(Harm.ACCELERATOR_ONLY, f"now checked only on {describe_devices(devices)}{in_dtypes}")
    peers = [each for each in left if may_share_dtype(old, each)]
    in_dtype = f" in {old.dtype}" if old.dtype else ""
    if not peers:
        return Effect(Harm.DTYPE, f"no longer checked{in_dtype}")
    if missing := set(old.devices) - {device for each in peers for device in each.devices}:
        return Effect(Harm.DEVICE, f"no longer checked on {describe_devices(missing)}{in_dtype}")
    for device in old.devices:
        for field, name in (("tolerance", "a tolerance"), ("atol", "an `atol`")):
            values = [getattr(each, field) for each in peers if device in each.devices]
            if None not in values and exceeds(min(values), was := getattr(old, field)):
                return Effect(Harm.TOLERANCE, f"now checked{in_dtype} at {name} of {min(values):g}, not {was:g}")
    if all(each.conditions for each in peers):
        return Effect(Harm.CONDITION, f"now checked{in_dtype} only under a condition")
    return Effect(Harm.CONDITION, f"no longer always checked as closely{in_dtype}")


def summarize(effects: Iterable[tuple[Claim, Effect]], *, names_classes: bool) -> str:
    """The worst effect and the inputs that suffer it, with a count of the other inputs."""
    effects = list(effects)
    worst = min(each for _, each in effects)
    named = {(claim.op_type, claim.variable) for claim, each in effects if each == worst}
    others = {(claim.op_type, claim.variable) for claim, _ in effects} - named
    sentence = f"{name_inputs(named)} {'is' if len(named) == 1 else 'are'} {worst.text}"
    if worst == NO_EFFECT:
        classes = f" in {quoted({claim.cls for claim, _ in effects})}" if names_classes else ""
        return f"{sentence}{classes}"
    return f"{sentence}, and {count(len(others), 'more input')} less than before" if others else sentence


def name_inputs(inputs: Iterable[tuple[str, str]]) -> str:
    by_op: defaultdict[str, list[str]] = defaultdict(list)
    for op_type, name in sorted(inputs):
        by_op[op_type].append(name)
    phrases = [f"{quoted(names)} of `{op_type}`" for op_type, names in by_op.items()]
    if len(phrases) > _MOST_OPS:
        phrases[_MOST_OPS - 1 :] = [f"inputs of {len(phrases) - _MOST_OPS + 1} more ops"]
    return listing(phrases)
