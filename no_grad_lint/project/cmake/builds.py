"""Represents the set of builds in which a CMake condition holds.

A *build* is one choice of CMake's options. There are too many to list, so a fixed sample stands for them, and a set of
builds is an integer with one bit for each build in the sample. A third of the sample is for each device. Any other
condition holds in a pseudo-random half, chosen by hashing its text. So `AND`, `OR`, `NOT` and `else` are bit
operations, and a condition and its negation never share a build.
"""

from __future__ import annotations

import hashlib
from functools import cache

Builds = int

_BYTES_PER_DEVICE = 128
_BITS_PER_DEVICE = 8 * _BYTES_PER_DEVICE
_FIRST_THIRD = (1 << _BITS_PER_DEVICE) - 1

DEVICE_BUILDS: dict[str, Builds] = {
    "cpu": _FIRST_THIRD,
    "gpu": _FIRST_THIRD << _BITS_PER_DEVICE,
    "xpu": _FIRST_THIRD << (2 * _BITS_PER_DEVICE),
}
ALL_BUILDS: Builds = sum(DEVICE_BUILDS.values())
NO_BUILDS: Builds = 0


@cache
def arbitrary_builds(condition: str) -> Builds:
    """Return about half of the builds, for a condition that cannot be decided. The same text gets the same half."""
    digest = hashlib.shake_128(ascii(condition).encode()).digest(len(DEVICE_BUILDS) * _BYTES_PER_DEVICE)
    return int.from_bytes(digest, "big")


# `WITH_GPU` means CUDA, and Paddle refuses to be built with both.
ROCM_BUILDS = DEVICE_BUILDS["gpu"] & arbitrary_builds("WITH_ROCM")

# CMake's constants, the options that every build with tests has, and those that pick a device.
_KNOWN_CONDITIONS = {
    **dict.fromkeys(("1", "ON", "YES", "TRUE", "Y", "WITH_TESTING", "WITH_PYTHON"), ALL_BUILDS),
    **dict.fromkeys(("0", "OFF", "NO", "FALSE", "N", ""), NO_BUILDS),
    "WITH_GPU": DEVICE_BUILDS["gpu"] & ~ROCM_BUILDS,
    "WITH_ROCM": ROCM_BUILDS,
    "WITH_XPU": DEVICE_BUILDS["xpu"],
}


def builds_with_option(name: str) -> Builds:
    """Return the builds in which an option or a constant is true."""
    if name.upper() in _KNOWN_CONDITIONS:
        return _KNOWN_CONDITIONS[name.upper()]
    return arbitrary_builds(name)
