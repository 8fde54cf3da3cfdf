"""How much a gradient check is worth: whether it runs, on which devices, in which dtype, at which tolerance."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from no_grad_lint.model.facts import GradCheck, Names, Remark, Setting
from no_grad_lint.model.wording import listing
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.schedule import Slot

LOOSE_TOLERANCE = 0.1

_FLOAT64_TOLERANCE = 1e-7
_XPU_HALF_TOLERANCE = 0.1
_LEAST_TOLERANCE = {"float16": 0.001, "bfloat16": 0.01}
_LEAST_BFLOAT16_ATOL = 0.01
_BY_PRECISION = ("float64", "complex128", "float32", "complex64", None, "float16", "bfloat16")
_DEVICE_WORDS = {"cpu": "the CPU", "gpu": "a GPU", "xpu": "an XPU", "custom": "a custom device"}


@dataclass(frozen=True, slots=True)
class Strength:
    """None stands for undetermined."""

    devices: Names
    dtype: str | None
    tolerance: float | None  # the relative one in effect; where the dtype is undetermined, the one passed
    atol: float | None = 0  # it counts only in bfloat16
    conditions: tuple[Remark, ...] = ()  # what else, besides a device, it takes for the check to run
    obstacle: Remark | None = None  # why it never counts

    @property
    def counts(self) -> bool:
        return self.obstacle is None

    @property
    def always_runs(self) -> bool:
        """It needs no accelerator, and nothing else."""
        return self.counts and "cpu" in self.devices and not self.conditions

    @property
    def is_loose(self) -> bool:
        return self.counts and (self.tolerance or 0) >= LOOSE_TOLERANCE


def strength(check: GradCheck, slot: Slot, policy: Policy) -> Strength:
    """`slot` tells in which builds CMake runs the test class."""
    setting = check.setting
    devices, conditions = _where(setting, slot)
    obstacle = setting.obstacle or (slot.limits[0] if slot.limits and not devices else None)
    atol = setting.atol if setting.dtype == "bfloat16" else 0
    if atol is not None and setting.dtype == "bfloat16":
        atol = max(atol, _LEAST_BFLOAT16_ATOL)
    return Strength(devices, setting.dtype, _tolerance(check, policy), atol, conditions, obstacle)


def _where(setting: Setting, slot: Slot) -> tuple[Names, tuple[Remark, ...]]:
    devices = tuple(each for each in setting.devices if each in slot.builds or (each == "custom" and slot.builds))
    if not devices and slot.builds and "cpu" in setting.devices:  # a build for an accelerator has a CPU too
        return ("cpu",), setting.conditions + slot.limits
    return devices, setting.conditions + slot.conditions


def _tolerance(check: GradCheck, policy: Policy) -> float | None:
    setting = check.setting
    if setting.is_xpu and setting.dtype in _LEAST_TOLERANCE:
        return _XPU_HALF_TOLERANCE
    if setting.dtype == "float64":
        if policy.loose_in_float64 is None:
            return None
        if check.op_type not in policy.loose_in_float64:
            return _FLOAT64_TOLERANCE
    passed = setting.max_relative_error
    return None if passed is None else max(passed, _LEAST_TOLERANCE.get(setting.dtype or "", 0))


def best(strengths: Iterable[Strength]) -> Strength | None:
    """Of those that count, the one in the most precise dtype, then the tightest, then one that always runs."""

    def rank(each: Strength) -> tuple[int, float, bool, str]:
        precision = _BY_PRECISION.index(each.dtype) if each.dtype in _BY_PRECISION else len(_BY_PRECISION)
        return precision, math.inf if each.tolerance is None else each.tolerance, not each.always_runs, repr(each)

    return min((each for each in strengths if each.counts), key=rank, default=None)


def describe_devices(devices: Iterable[str], conjunction: str = "or") -> str:
    found = set(devices)
    return listing((words for device, words in _DEVICE_WORDS.items() if device in found), conjunction)
