"""Works out how much a gradient check is worth: whether it runs, on which devices, in which dtype, how tightly."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

from no_grad_lint.model.facts import GradCheck, HigherOrderCheck, Names, Remark, Setting
from no_grad_lint.model.wording import listing
from no_grad_lint.project.policy import Policy
from no_grad_lint.project.schedule import Scheduling

LOOSE_TOLERANCE = 0.1

# The harness overrules the tolerance that a test passes with these.
_FLOAT64_TOLERANCE = 1e-7
_XPU_HALF_TOLERANCE = 0.1
_MIN_HALF_TOLERANCES = {"float16": 0.001, "bfloat16": 0.01}
_MIN_BFLOAT16_ATOL = 0.01

_DTYPES_BY_PRECISION = ("float64", "complex128", "float32", "complex64", None, "float16", "bfloat16")
_DEVICE_PHRASES = {"cpu": "the CPU", "gpu": "a GPU", "xpu": "an XPU", "custom": "a custom device"}


@dataclass(frozen=True, slots=True)
class Strength:
    """On which devices and how closely a check compares, after the harness's overrides and CMake's limits.

    A dtype or tolerance of None is undetermined.
    """

    devices: Names
    dtype: str | None
    tolerance: float | None  # the relative tolerance in effect; if the dtype is undetermined, the one passed
    atol: float | None = 0  # the absolute tolerance, which matters only in bfloat16
    conditions: tuple[Remark, ...] = ()  # what it takes, besides a device, for the check to run
    obstacle: Remark | None = None  # why the check never counts
    modes_on: Names = ()  # the flags, such as `check_pir`, that add a comparison
    modes_off: Names = ()

    @property
    def counts(self) -> bool:
        """Tell whether the check tests the kernel in some run."""
        return self.obstacle is None

    @property
    def always_runs(self) -> bool:
        """Tell whether the check counts without an accelerator and without any other condition."""
        return self.counts and "cpu" in self.devices and not self.conditions

    @property
    def is_loose(self) -> bool:
        """Tell whether the check counts, but with a tolerance of `LOOSE_TOLERANCE` or more."""
        return self.counts and self.tolerance is not None and self.tolerance >= LOOSE_TOLERANCE


def strength(check: GradCheck, scheduling: Scheduling, policy: Policy) -> Strength:
    """Return the strength of a check. `scheduling` tells in which builds CMake runs the test class."""
    setting = check.setting
    return _strength(setting, scheduling, _relative_tolerance(check, policy), _absolute_tolerance(setting))


def higher_order_strength(check: HigherOrderCheck, scheduling: Scheduling) -> Strength:
    """Return the strength of a call to `gradient_checker` or `assert_gradients`, whose tolerances apply as passed."""
    return _strength(check.setting, scheduling, check.setting.max_relative_error, check.setting.atol)


def _strength(setting: Setting, scheduling: Scheduling, tolerance: float | None, atol: float | None) -> Strength:
    devices, conditions = _devices_and_conditions(setting, scheduling)
    obstacle = setting.obstacle
    if obstacle is None and scheduling.limits and not devices:
        obstacle = scheduling.limits[0]
    return Strength(devices, setting.dtype, tolerance, atol, conditions, obstacle, setting.modes_on, setting.modes_off)


def _devices_and_conditions(setting: Setting, scheduling: Scheduling) -> tuple[Names, tuple[Remark, ...]]:
    """Return the devices on which CMake lets a check run, and what else it takes for the check to run."""
    builds = scheduling.builds
    devices = tuple(device for device in setting.devices if device in builds or (device == "custom" and builds))
    if not devices and builds and "cpu" in setting.devices:  # A build for an accelerator has a CPU too.
        return ("cpu",), setting.conditions + scheduling.limits
    return devices, setting.conditions + scheduling.conditions


def _relative_tolerance(check: GradCheck, policy: Policy) -> float | None:
    """Return the `max_relative_error` that the harness applies, or None if it is undetermined."""
    setting = check.setting
    if setting.is_xpu and setting.dtype in _MIN_HALF_TOLERANCES:
        return _XPU_HALF_TOLERANCE
    if setting.dtype == "float64":
        if policy.loose_in_float64 is None:
            return None
        if check.op_type not in policy.loose_in_float64:
            return _FLOAT64_TOLERANCE
    if setting.max_relative_error is None:
        return None
    minimum = _MIN_HALF_TOLERANCES.get(setting.dtype or "", 0)
    return max(setting.max_relative_error, minimum)


def _absolute_tolerance(setting: Setting) -> float | None:
    """Return the `atol` that the harness applies, or None if it is undetermined."""
    if setting.dtype != "bfloat16":
        return 0
    if setting.atol is None:
        return None
    return max(setting.atol, _MIN_BFLOAT16_ATOL)


def strongest(strengths: Iterable[Strength]) -> Strength | None:
    """Return the strongest of the checks that count, or None if none does.

    The most precise dtype wins, then the tightest tolerance, then a check that always runs.
    """
    counting = (candidate for candidate in strengths if candidate.counts)
    return min(counting, key=_weakness, default=None)


def _weakness(candidate: Strength) -> tuple[int, float, bool, str]:
    """Return a sort key that puts the strongest first. The `repr` breaks ties in the same way in every run."""
    if candidate.dtype in _DTYPES_BY_PRECISION:
        dtype_rank = _DTYPES_BY_PRECISION.index(candidate.dtype)
    else:
        dtype_rank = len(_DTYPES_BY_PRECISION)
    tolerance = math.inf if candidate.tolerance is None else candidate.tolerance
    return dtype_rank, tolerance, not candidate.always_runs, repr(candidate)


def describe_strength(strength: Strength) -> str:
    """Return a check's dtype and tolerance, and its devices unless the CPU is one."""
    details = [strength.dtype or "unknown dtype"]
    if strength.tolerance is None:
        details.append("unknown tolerance")
    else:
        details.append(f"{strength.tolerance:g}")
    if "cpu" not in strength.devices:
        details.append(f"on {describe_devices(strength.devices)}")
    return ", ".join(details)


def describe_devices(devices: Iterable[str], conjunction: str = "or") -> str:
    """Return the devices in words and in a fixed order, as in "the CPU or a GPU"."""
    wanted = set(devices)
    phrases = [phrase for device, phrase in _DEVICE_PHRASES.items() if device in wanted]
    return listing(phrases, conjunction)
