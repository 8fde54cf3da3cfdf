"""Tells whose kernels a test or a source file is about, from where it lies."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.source.files import relative

VENDORS_FOLDER = "backends"
GENERAL_TESTS = "legacy_test"  # the folder that has most of the op tests for the CPU and the GPU


class Family(NamedTuple):
    """A set of kernels together with the tests that are written for them: Paddle's general ones, or one device's."""

    name: str
    device: str | None  # the one on which a check must run to reach these kernels; None for the general family
    folder: str | None = None  # a vendor's own folder, which holds its kernels and its tests


GENERAL = Family("", None)  # the kernels for the CPU and the GPU
XPU = Family("XPU", "xpu")
ONEDNN = Family("OneDNN", "cpu")

# Paddle's own tree keeps these tests in folders of their own. It had the last two before they moved to the vendors.
_FAMILIES_BY_FOLDER = {
    "xpu": XPU,
    "mkldnn": ONEDNN,
    "onednn": ONEDNN,
    "npu": Family("npu", "custom"),
    "mlu": Family("mlu", "custom"),
}


@lru_cache(maxsize=8192)
def family_of(path: str, root: str) -> Family:
    """Return the family of a file, given the root of its project."""
    *folders, _ = relative(path, root).split("/")
    for index, name in enumerate(folders):
        is_vendor = index > 0 and folders[index - 1] == VENDORS_FOLDER and "phi" not in folders[:index]
        if is_vendor:
            return Family(name, "custom", os.path.join(root, *folders[: index + 1]))
        if name in _FAMILIES_BY_FOLDER:
            return _FAMILIES_BY_FOLDER[name]
    return GENERAL
