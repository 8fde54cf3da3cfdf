"""Finds a kernel's source in a checkout of Paddle."""

from __future__ import annotations

import os
import re
from functools import cache
from pathlib import Path

from no_grad_lint.source.files import ancestors

_FOLDERS = ("paddle/phi/kernels", "paddle/phi/infermeta")
_DEFINITION = re.compile(rb"^(?:static |inline )*void (\w*Grad\w*)\([^;{]*\{", re.MULTILINE)
_OTHER_BACKEND = re.compile(r"/(sparse|selected_rows|xpu|onednn|gpu\w*|kps|stride)/")


def kernel_sources(kernel: str, test_path: str) -> list[str]:
    """Return the files that define a kernel, the CPU's if there are any, in the checkout that holds a test."""
    root = _find_checkout(test_path)
    if root is None:
        return []
    namespace, _, name = kernel.rpartition("::")
    if namespace in ("", "paddle::experimental"):  # an API such as `meshgrid_grad`, which leads to the kernel
        name = name.replace("_", "") + "Kernel"
    paths = _definitions(root).get(name.lower(), [])
    return [path for path in paths if not _OTHER_BACKEND.search(path)] or paths


def _find_checkout(test_path: str) -> str | None:
    """Return the checkout of Paddle above a test, or the one that a vendor's tree has as its submodule."""
    for folder in ancestors(os.path.dirname(test_path)):
        for root in (folder, os.path.join(folder, "Paddle")):
            if os.path.isdir(os.path.join(root, _FOLDERS[0])):
                return root
    return None


@cache
def _definitions(root: str) -> dict[str, list[str]]:
    """Return the files that define each gradient function, by its name in lower case."""
    found: dict[str, list[str]] = {}
    for path in sorted(path for folder in _FOLDERS for path in Path(root, folder).rglob("*")):
        if path.suffix in (".cc", ".cu", ".h") and path.is_file():
            for name in set(_DEFINITION.findall(path.read_bytes())):
                found.setdefault(name.decode().lower(), []).append(path.relative_to(root).as_posix())
    return found
