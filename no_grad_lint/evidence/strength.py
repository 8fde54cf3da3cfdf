"""Works out how much a check is worth, and says whether one check is weaker than another."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from no_grad_lint.model.facts import FunctionCheck, GradCheck, Names, Remark, Setting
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
    atol: float | None = 0
    conditions: tuple[Remark, ...] = ()  # what it takes for the check to run, besides a device and its folder
    folder_conditions: tuple[Remark, ...] = ()  # what it takes for any test of its folder to run
    obstacle: Remark | None = None  # why the check never counts
    modes_on: Names = ()  # the flags, such as `check_pir`, that add a comparison
    modes_off: Names = ()
    passed_tolerance: float | None = None  # the relative one, before the harness overrules it
    order: int = 1  # of the derivative
    is_by_hand: bool = False
    own_device: str | None = None  # the one that its folder is there for, if there is one

    @property
    def counts(self) -> bool:
        """Tell whether the check tests a kernel in some run."""
        return self.obstacle is None

    @property
    def misses_own_device(self) -> bool:
        return self.own_device is not None and self.own_device not in self.devices

    @property
    def always_runs(self) -> bool:
        """Tell whether the check counts wherever the tests of its folder run."""
        return self.counts and (self.own_device or "cpu") in self.devices and not self.conditions

    @property
    def is_loose(self) -> bool:
        """Tell whether the check counts, but with a tolerance of `LOOSE_TOLERANCE` or more."""
        return self.counts and self.tolerance is not None and self.tolerance >= LOOSE_TOLERANCE

    @property
    def all_conditions(self) -> tuple[Remark, ...]:
        return self.conditions + self.folder_conditions


def strength(check: GradCheck | FunctionCheck, scheduling: Scheduling, policy: Policy, file: str) -> Strength:
    """Return the strength of a check in a test file. `scheduling` tells in which builds CMake runs its class."""
    setting = check.setting
    builds = scheduling.builds
    devices = tuple(device for device in setting.devices if device in builds or (device == "custom" and builds))
    conditions = setting.conditions + scheduling.conditions
    if not devices and builds and "cpu" in setting.devices:  # A build for an accelerator has a CPU too.
        devices, conditions = ("cpu",), setting.conditions + scheduling.limits
    as_passed = Strength(
        devices=devices,
        dtype=setting.dtype,
        tolerance=setting.max_relative_error,
        atol=setting.atol,
        conditions=conditions,
        folder_conditions=scheduling.folder_conditions,
        obstacle=setting.obstacle or (scheduling.limits[0] if scheduling.limits and not devices else None),
        modes_on=setting.modes_on,
        modes_off=setting.modes_off,
        passed_tolerance=setting.max_relative_error,
        own_device=policy.family_of(file).device,
    )
    if isinstance(check, FunctionCheck):
        return replace(as_passed, order=check.order, is_by_hand=check.is_by_hand)
    return replace(as_passed, tolerance=_relative_tolerance(check, policy), atol=_absolute_tolerance(setting))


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


class Weakness(enum.IntEnum):
    """A way in which one check falls short of another, from the worst to the mildest."""

    NOT_RUN = enum.auto()
    BY_HAND = enum.auto()
    ORDER = enum.auto()
    DTYPE = enum.auto()
    DEVICE = enum.auto()
    TOLERANCE = enum.auto()
    MODE = enum.auto()
    CONDITION = enum.auto()
    NONE = enum.auto()


def weakness(old: Strength, new: Strength) -> Weakness:
    """Return the worst way in which a new check is weaker than an old one. What is undetermined is not weaker."""
    if not new.counts:
        return Weakness.NOT_RUN
    if new.is_by_hand and not old.is_by_hand:
        return Weakness.BY_HAND
    if new.order < old.order:
        return Weakness.ORDER
    if old.misses_own_device and new.own_device in new.devices:  # The old one tested nothing of that device.
        is_loosened = new.is_loose and exceeds(new.passed_tolerance, old.passed_tolerance)
        return Weakness.TOLERANCE if is_loosened else Weakness.NONE
    # From float32 to float64 a test gets tighter. Any other dtype has a kernel of its own to check.
    if not may_share_dtype(old, new) and (old.dtype, new.dtype) != ("float32", "float64"):
        return Weakness.DTYPE
    if lost_devices(old, new):
        return Weakness.DEVICE
    if old.dtype != new.dtype and None in (old.dtype, new.dtype):  # Only the tolerances passed can be compared.
        if exceeds(new.passed_tolerance, old.passed_tolerance):
            return Weakness.TOLERANCE
    elif exceeds(new.tolerance, old.tolerance) or exceeds(new.atol, old.atol):
        return Weakness.TOLERANCE
    if lost_modes(old, new):
        return Weakness.MODE
    if len(new.all_conditions) > len(old.all_conditions):
        return Weakness.CONDITION
    return Weakness.NONE


def shortfall(old: Strength, others: Sequence[Strength]) -> tuple[Weakness, Strength | None]:
    """Return how far other checks together fall short of one, and the nearest on the device where that is furthest.

    Here float64 does not make up for float32, since the kernel for float32 is left unchecked.
    """

    def nearest_on(device: str) -> tuple[Weakness, Strength | None]:
        on_device = old if old.misses_own_device else replace(old, devices=(device,))
        ranked: list[tuple[Weakness, Strength | None]] = []
        for other in sorted(others, key=rank):
            found = weakness(on_device, other)
            ranked.append((found if may_share_dtype(old, other) else min(found, Weakness.DTYPE), other))
        return max(ranked, key=lambda pair: pair[0], default=(Weakness.NOT_RUN, None))

    devices = [old.own_device] if old.own_device in old.devices else old.devices
    return min(map(nearest_on, devices or ("cpu",)), key=lambda pair: pair[0])


def exceeds(value: float | None, limit: float | None) -> bool:
    """Tell whether both numbers are known, and the first is the greater."""
    return value is not None and limit is not None and value > limit


def may_share_dtype(old: Strength, new: Strength) -> bool:
    return old.dtype == new.dtype or None in (old.dtype, new.dtype)


def lost_devices(old: Strength, new: Strength) -> set[str]:
    """Return the devices that a check no longer runs on. In a folder for one device, no other is of any concern."""
    if new.own_device in new.devices:
        return set()
    return set(old.devices) - set(new.devices)


def lost_modes(old: Strength, new: Strength) -> set[str]:
    return set(old.modes_on).intersection(new.modes_off)


def rank(check: Strength) -> tuple[object, ...]:
    """Return a sort key that puts first the check by which an input is graded. One that always runs goes before all."""
    is_listed = check.dtype in _DTYPES_BY_PRECISION
    precision = _DTYPES_BY_PRECISION.index(check.dtype) if is_listed else len(_DTYPES_BY_PRECISION)
    tolerance = math.inf if check.tolerance is None else check.tolerance
    reach = check.misses_own_device, check.is_by_hand, bool(check.conditions), not check.always_runs
    return not check.counts, reach, check.is_loose, precision, tolerance, -len(check.devices), check.devices


def describe_strength(strength: Strength) -> str:
    """Return a check's dtype and tolerance, and what it needs to run other than the CPU."""
    tolerance = "unknown tolerance" if strength.tolerance is None else f"{strength.tolerance:g}"
    details = ["by hand"] if strength.is_by_hand else [strength.dtype or "unknown dtype", tolerance]
    if "cpu" not in strength.devices:
        details.append(f"on {describe_devices(strength.devices)}")
    if strength.conditions:
        details.append("under a condition")
    return ", ".join(details)


def describe_devices(devices: Iterable[str], conjunction: str = "or") -> str:
    """Return the devices in words and in a fixed order, as in "the CPU or a GPU"."""
    wanted = set(devices)
    phrases = [phrase for device, phrase in _DEVICE_PHRASES.items() if device in wanted]
    return listing(phrases, conjunction)
