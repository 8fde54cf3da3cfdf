"""Finds the kernels that a tree's C++ source registers, and the files on which each depends."""

from __future__ import annotations

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from no_grad_lint.model.errors import LintError
from no_grad_lint.model.facts import Names, Span
from no_grad_lint.paddle import cpp
from no_grad_lint.paddle.families import GENERAL, ONEDNN, VENDORS_FOLDER, XPU, Family, family_of
from no_grad_lint.paddle.op_definitions import OpDefinitions
from no_grad_lint.paddle.op_names import op_type_of
from no_grad_lint.paddle.yaml_entries import SPARSE_PREFIX
from no_grad_lint.source.files import FileSystem, ancestors, is_within, relative

COMPILED_SUFFIXES = (".cc", ".cpp", ".cu", ".kps", ".mm", ".mu", ".mlu")
SOURCE_SUFFIXES = (*COMPILED_SUFFIXES, ".h", ".hpp", ".cuh", ".inl")

_PADDLE_FOLDERS = ("paddle/phi/kernels", "paddle/fluid/operators")
_VENDOR_FOLDER = "kernels"
_REGISTRATION = re.compile(r"(?=.*KERNEL)\w*(?:REGISTER|BUILD)\w*")
_LAYOUTS = frozenset({"ALL_LAYOUT", "ANY", "NCHW", "NHWC", "ONEDNN", "STRIDED"})
_ANY_BACKEND = "ALL_BACKEND"
# An optimizer's kernel for a sparse gradient, such as `sgd_dense_param_sparse_grad`, computes no gradient.
_GRADIENT_SUFFIX = re.compile(r"(?<!_param_sparse)_(triple_grad|double_grad|grad_grad|grad)(?:\d|_sr)?$")
_SPARSE_FORMATS = re.compile(r"(_coo|_csr|_dense)+$")  # of the operands
_DTYPES = {"float": "float32", "double": "float64"}
_ORDERS = {"grad": 1, "double_grad": 2, "grad_grad": 2, "triple_grad": 3}
# For each of Paddle's own backends, the tests that are written for it and the devices on which they reach it.
_PADDLE_BACKENDS: dict[str, tuple[Family, Names]] = {
    "CPU": (GENERAL, ("cpu",)),
    **dict.fromkeys(("GPU", "GPUDNN", "KPS"), (GENERAL, ("gpu",))),
    _ANY_BACKEND: (GENERAL, ("cpu", "gpu")),
    "XPU": (XPU, ("xpu",)),
    "Custom": (Family("Custom", "custom"), ("custom",)),
    "OneDNN": (ONEDNN, ("cpu",)),
}


class Kernel(NamedTuple):
    """One registration of a kernel."""

    name: str
    backend: str  # as registered, such as "CPU" or "npu"
    span: Span
    function: str  # the C++ function, without its namespace
    dtypes: Names
    family: Family
    devices: Names  # a check of its family reaches it on any of these

    @property
    def order(self) -> int:
        """Return the order of the derivative that the kernel computes, which is 0 for a forward kernel."""
        suffix = _GRADIENT_SUFFIX.search(self.name)
        return _ORDERS[suffix[1]] if suffix else 0

    @property
    def stem(self) -> str:
        """Return the name without what marks a gradient or a variant, which as a rule leaves the op's."""
        return _without_gradient_suffix(self.name).removesuffix("_raw")

    @property
    def device_flag(self) -> str:
        """Return what `probe --device` must be to reach the kernel."""
        if self.devices[0] != "custom":
            return self.devices[0]
        return (
            self.family.name if self.backend in _PADDLE_BACKENDS else self.backend
        )  # a vendor's copy of Paddle's code

    @property
    def is_sparse(self) -> bool:
        """Tell whether the kernel is for COO or CSR tensors, which only a test of its function can give it."""
        return "sparse" in self.span.path.split(os.sep)[-3:]

    @property
    def is_for_selected_rows(self) -> bool:
        """Tell whether the kernel is for a sparse gradient, which an option of a dense op asks for."""
        return "selected_rows" in self.span.path.split(os.sep)[-3:]

    def op_types(self, definitions: OpDefinitions | None) -> Names:
        """Return the ops that run the kernel, starting with the one that it is named after."""
        stem = SPARSE_PREFIX + _SPARSE_FORMATS.sub("", self.stem) if self.is_sparse else self.stem
        users = definitions.users_of_kernel(self.name) if definitions else []
        names = sorted(
            {_without_gradient_suffix(user) for user in users} or {stem}, key=lambda name: (name != stem, name)
        )
        return tuple(dict.fromkeys(op_type_of(name, definitions) for name in names))


def is_kernel_folder(folder: str) -> bool:
    """Tell whether a folder is, or lies in, one that is named like those that hold kernels."""
    return not {"kernels", "operators"}.isdisjoint(folder.replace(os.sep, "/").split("/"))


def _without_gradient_suffix(name: str) -> str:
    while _GRADIENT_SUFFIX.search(name):
        name = _GRADIENT_SUFFIX.sub("", name)
    return name


def _bare_name(name: str) -> str:
    """Return a C++ name without its namespace and its template arguments."""
    return name.partition("<")[0].rpartition("::")[2]


class KernelSources:
    """The C++ files of a project, which is Paddle or holds vendors' plug-ins."""

    def __init__(self, files: FileSystem, root: str) -> None:
        self._files = files
        self._root = root
        self._kernels: dict[str, list[Kernel]] = {}  # by path
        self._gradient_kernels: dict[Family, list[Kernel]] = {}

    def registered_in(self, path: str) -> list[Kernel]:
        """Return the kernels that a file registers, once for each name and backend."""
        if path not in self._kernels:
            data = self.read(path)
            found = self._registrations(path, data) if b"KERNEL" in data else ()
            self._kernels[path] = list({(kernel.name, kernel.backend): kernel for kernel in found}.values())
        return self._kernels[path]

    def gradient_kernels(self, family: Family) -> list[Kernel]:
        """Return the gradient kernels that a family's tests are written for."""
        if family not in self._gradient_kernels:
            paths = [path for path in self._compiled_files(family.folder) if b"_grad" in self.read(path)]
            kernels = (kernel for path in paths for kernel in self.registered_in(path))
            self._gradient_kernels[family] = [kernel for kernel in kernels if kernel.order and kernel.family == family]
        return self._gradient_kernels[family]

    def has_source(self, family: Family) -> bool:
        """Tell whether the project has C++ files where a family's kernels would be."""
        return any(self._compiled_files(family.folder))

    def is_for_inference(self, family: Family) -> bool:
        """Tell whether a family is a vendor's, with kernels of which none is for a gradient."""
        return bool(family.folder) and self.has_source(family) and not self.gradient_kernels(family)

    def outputs_of(self, kernel: Kernel) -> list[str] | None:
        """Return the names of a kernel's outputs, or None if the file that registers it does not define it."""
        return cpp.pointer_parameters(cpp.code_of(self.read(kernel.span.path)), kernel.function)

    def depending_on(self, path: str) -> list[Kernel]:
        """Return the kernels that are registered in a file, or in one that includes it, directly or not."""
        return [kernel for source in self.files_depending_on(path) for kernel in self.registered_in(source)]

    def files_depending_on(self, path: str) -> list[str]:
        """Return a file, and those of the kernels' source that include it, directly or not."""
        reached = {path}
        queue = [path]
        for included in queue:  # the list grows as it is read
            includers = self._includers[included] - reached
            reached |= includers
            queue += includers
        return sorted(reached)

    def read(self, path: str) -> bytes:
        """Return a file without its BOM. Any encoding will do in which ASCII stays as it is."""
        data = self._files.read_or_empty(path)
        if b"\0" in data:
            raise LintError(f"{relative(path)} holds NUL bytes, as UTF-16 does; save it as UTF-8")
        return data.removeprefix(codecs.BOM_UTF8)

    def _registrations(self, path: str, data: bytes) -> Iterator[Kernel]:
        for call in cpp.macro_calls(cpp.code_of(data)):
            if not _REGISTRATION.fullmatch(call.name):
                continue
            match call.arguments:
                case [name, layout, function, *types] if layout in _LAYOUTS:
                    backend = _ANY_BACKEND
                case [name, backend, layout, function, *types] if layout in _LAYOUTS:
                    pass
                case _:
                    continue
            family = family_of(path, self._root)
            devices: Names = ("custom",)
            if not family.folder:
                family, devices = _PADDLE_BACKENDS.get(backend, (family, devices))
            span = Span(path, call.line, 1, call.line, 1)
            dtypes = tuple(_DTYPES.get(cpp_type, cpp_type) for cpp_type in map(_bare_name, types))
            yield Kernel(name, backend, span, _bare_name(function), dtypes, family, devices)

    @cached_property
    def gradient_files(self) -> list[str]:
        """The files that may register a gradient kernel, of the project itself or of any vendor."""
        return [path for path in self._all_compiled_files if b"_grad" in self._files.read_or_empty(path)]

    @cached_property
    def _all_compiled_files(self) -> list[str]:
        """The files that may register a kernel, of the project itself or of any vendor."""
        paths = list(self._compiled_files(None))
        vendors = os.path.join(self._root, VENDORS_FOLDER)
        if self._files.is_folder(vendors):
            for name in sorted(self._files.listing(vendors).folders):
                paths += self._compiled_files(os.path.join(vendors, name))
        return paths

    @cached_property
    def _includers(self) -> defaultdict[str, set[str]]:
        """Map each file that the kernels' source includes, directly or not, to the files that include it."""
        includers: defaultdict[str, set[str]] = defaultdict(set)
        queue = list(self._all_compiled_files)
        seen = set(queue)
        for path in queue:  # the list grows as it is read
            for included in self.included_by(path):
                includers[included].add(path)
                if included not in seen:
                    seen.add(included)
                    queue.append(included)
        return includers

    def included_by(self, path: str) -> Iterator[str]:
        """Yield the project's files that a file includes. A name is sought from the file's folder upwards."""
        folders = ancestors(os.path.dirname(path), self._root)
        for name in cpp.included_names(self.read(path)):
            first_part = name.partition("/")[0]
            for folder in folders:
                listing = self._files.listing(folder)
                if first_part in listing.files or first_part in listing.folders or first_part == "..":
                    included = os.path.normpath(os.path.join(folder, name))
                    if is_within(included, self._root) and self._files.is_file(included):
                        yield included
                        break

    def _compiled_files(self, vendor_folder: str | None) -> Iterator[str]:
        """Yield the files that may register a vendor's kernels or, for None, those of the project itself."""
        if vendor_folder:
            tops = [os.path.join(vendor_folder, _VENDOR_FOLDER)]
        else:
            tops = [os.path.join(self._root, *name.split("/")) for name in (*_PADDLE_FOLDERS, _VENDOR_FOLDER)]
        folders = list(filter(self._files.is_folder, tops))
        for folder in folders:  # the list grows as it is read
            listing = self._files.listing(folder)
            folders += (os.path.join(folder, name) for name in sorted(listing.folders - listing.special))
            for name in sorted(listing.files):
                if name.endswith(COMPILED_SUFFIXES):
                    yield os.path.join(folder, name)
