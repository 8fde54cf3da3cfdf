"""Reads Paddle's YAML op definitions: which inputs of an op have a gradient, and which kernels the op runs."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from no_grad_lint.model.facts import Span
from no_grad_lint.paddle.yaml_entries import Entry, read_entries
from no_grad_lint.source.files import FileSystem

PADDLE_SUBMODULE = "Paddle"  # of a vendor's tree
FOLDERS = ("paddle/phi/ops/yaml", f"{PADDLE_SUBMODULE}/paddle/phi/ops/yaml", "paddle/phi/api/yaml")

_FILE_SUFFIXES = ("_ops.yaml", "_backward.yaml", "_op_compat.yaml", "_static.yaml")
_STRINGS_PREFIX = "strings_"  # these ops reuse the names of others, and have no gradient

_TENSOR_ARGUMENT = re.compile(r"\bTensor(?:\[\])? +(\w+)")
_KERNEL_SIGNATURE = re.compile(r"\{[^}]*\}")
_OUTPUT = re.compile(r"\bTensor(?:\[\])? *(?:\((\w+))?")


class Store(Protocol):
    """A cache that keeps JSON values from one run to the next."""

    def get(self, key: object) -> Any: ...

    def put(self, key: object, value: Any) -> None: ...


class _Index(NamedTuple):
    """The entries of all the YAML files."""

    entries: dict[tuple[str, str], list[Entry]]  # by kind ("op", "backward_op" or "compat") and name
    current_names: dict[str, str]  # by legacy name, which is what tests give as `op_type`
    legacy_names: dict[str, str]  # by current name


class OpDefinitions:
    """The op definitions in one folder, which are read when they are first needed."""

    def __init__(self, folder: str, files: FileSystem, store: Store | None = None) -> None:
        self.folder = folder
        self._files = files
        self._store = store
        self._gradients: dict[str, dict[str, bool]] = {}  # by op type, then by normalized input name

    def has_gradient(self, op_type: str, name: str) -> bool | None:
        """Tell whether an op's input has a gradient. Return None if the op, the input or the backward is undefined."""
        if op_type not in self._gradients:
            gradients = self._stored_gradients(op_type)
            self._gradients[op_type] = {normalize_name(name): gradients[name] for name in gradients}
        return self._gradients[op_type].get(normalize_name(name))

    def differentiable_inputs(self, op_type: str) -> list[str]:
        """Return the inputs of an op that are known to have a gradient, by the names that tests give them."""
        return [name for name, has_gradient in self._stored_gradients(op_type).items() if has_gradient]

    def differentiable_ops(self) -> list[str]:
        """Return the op types that have a backward."""
        op_types = {self.op_type(name) for kind, name in self._index.entries if kind == "op"}
        return sorted(op_type for op_type in op_types if not self.lacks_backward(op_type))

    def tensor_arguments(self, op_type: str) -> tuple[str, ...]:
        """Return the names that the YAML gives to an op's tensors."""
        forwards = self._entries("op", self.current_name(op_type))
        return tuple(name for forward in forwards for name in _TENSOR_ARGUMENT.findall(forward.text("args")))

    def location(self, op_type: str) -> Span | None:
        """Return where an op is defined, or None if it is not."""
        for entry in self._entries("op", self.current_name(op_type)):
            return entry.span
        return None

    def op_type(self, name: str) -> str:
        """Return the op type by which tests know the op that the YAML calls `name`."""
        legacy_names = self._index.legacy_names
        return legacy_names.get(name) or legacy_names.get(f"{name}_") or name.removesuffix("_")

    def users_of_kernel(self, kernel: str) -> list[str]:
        """Return the ops that run a kernel, in their forward or their backward."""
        return self._users_by_kernel.get(kernel, [])

    def inputs_by_output(self, kernel: str) -> list[list[str | None]]:
        """Return, for each backward that runs a kernel, the input whose gradient each of its outputs is, if any."""
        found = []
        for backward in self._backwards_by_kernel.get(kernel, ()):
            inputs = _TENSOR_ARGUMENT.findall(backward.text("forward").partition("->")[0])
            names = (output.removesuffix("_grad") for output in _OUTPUT.findall(backward.text("output")))
            found.append([name if name in inputs else None for name in names])
        return found

    def gives_one_tensor(self, kernel: str) -> bool:
        """Tell whether a kernel is known to be run only by backwards that have one output, which is no list."""
        outputs = [backward.text("output") for backward in self._backwards_by_kernel.get(kernel, ())]
        return bool(outputs) and all(text.count("Tensor") == 1 and "[]" not in text for text in outputs)

    def op_of_backward(self, name: str) -> str | None:
        """Return the op type that a backward of any order differentiates, or None if there is no such backward."""
        return self.op_type(self._forward_of(name)) if self._entries("backward_op", name) else None

    def ops_with_backward_infermeta(self, function: str) -> set[str]:
        """Return the op types that have a backward whose shapes this function infers."""
        return {
            self.op_type(self._forward_of(name))
            for (kind, name), entries in self._index.entries.items()
            if function and kind == "backward_op" and any(it.text("infer_meta", "func") == function for it in entries)
        }

    @cached_property
    def _backwards_by_kernel(self) -> dict[str, list[Entry]]:
        backwards = defaultdict(list)
        for (kind, _), entries in self._index.entries.items():
            for entry in entries if kind == "backward_op" else ():
                for kernel in _kernels_of(entry):
                    backwards[kernel].append(entry)
        return backwards

    def ops_defined_otherwise(self, other: OpDefinitions) -> set[str]:
        """Return the op types whose entries differ from those in other definitions. Moves and spacing do not count."""
        names = set()
        for (kind, name), entries in self._index.entries.items():
            if {entry.words for entry in entries} != {entry.words for entry in other._entries(kind, name)}:
                names.add(self._forward_of(name) if kind == "backward_op" else name)
        return set(map(self.op_type, names))

    def _forward_of(self, name: str) -> str:
        """Follow a backward, of any order, to the op that it differentiates."""
        seen = set()
        while name not in seen and (entries := self._entries("backward_op", name)):
            seen.add(name)
            name = entries[0].reference("forward") or name
        return name

    @cached_property
    def _users_by_kernel(self) -> dict[str, list[str]]:
        users: defaultdict[str, list[str]] = defaultdict(list)
        for (_, name), entries in self._index.entries.items():
            for entry in entries:
                for kernel in _kernels_of(entry):
                    users[kernel].append(self._forward_of(name))
        return users

    def current_name(self, op_type: str) -> str:
        """Return the name that the YAML gives to an op type, which tests may know by a legacy name.

        An op that only works in place has a final underscore.
        """
        name = self._index.current_names.get(op_type, op_type)
        in_place_name = f"{name}_"
        if not self._entries("op", name) and self._entries("op", in_place_name):
            return in_place_name
        return name

    def lacks_backward(self, op_type: str) -> bool:
        """Tell whether an op is defined here, and none of its definitions names a backward."""
        forwards = self._entries("op", self.current_name(op_type))
        if not forwards:
            return False
        return not any(forward.text("backward") for forward in forwards)

    def _stored_gradients(self, op_type: str) -> dict[str, bool]:
        """Return what `_read_gradients` does, from the store if it is there, so that a cached run reads no YAML."""
        if self._store is None:
            return self._read_gradients(op_type)
        key = ("gradients", op_type, self._digests)
        gradients: dict[str, bool] | None = self._store.get(key)
        if gradients is None:
            gradients = self._read_gradients(op_type)
            self._store.put(key, gradients)
        return gradients

    @cached_property
    def _digests(self) -> list[tuple[str, str]]:
        """Return the name and the digest of each YAML file."""
        paths = sorted(self._yaml_files(self.folder))
        return [(os.path.basename(path), self._files.digest(path)) for path in paths]

    def _read_gradients(self, op_type: str) -> dict[str, bool]:
        """Map each of an op's inputs to whether it has a gradient. Omit what is unclear."""
        name = self.current_name(op_type)
        legacy_names: dict[str, str] = {}  # of the arguments, as a test's `inputs` has them
        gradients: dict[str, bool] = {}
        for compat in self._entries("compat", name):
            legacy_names = compat.mapping("inputs") | legacy_names
            # These are attributes that may come as inputs.
            gradients |= dict.fromkeys(compat.values_at_any_depth("tensor_name", "tensors_name"), False)
        spellings = {normalize_name(attribute): attribute for attribute in gradients}  # two definitions may differ
        for forward in self._entries("op", name):
            arguments = _TENSOR_ARGUMENT.findall(forward.text("args"))
            backwards = self._entries("backward_op", forward.reference("backward"))
            # An op may be defined twice, with different inputs, and then has a backward entry for each.
            all_flags = map(_gradient_flags, backwards)
            matching_flags = [flags for flags in all_flags if flags and len(flags) == len(arguments)]
            if backwards and not matching_flags:
                return {}
            for flags in matching_flags:
                for argument, has_gradient in zip(arguments, flags, strict=True):
                    spelling = legacy_names.get(argument, argument)
                    key = spellings.setdefault(normalize_name(spelling), spelling)
                    gradients[key] = gradients.get(key, False) or has_gradient
        return gradients

    def _entries(self, kind: str, name: str) -> list[Entry]:
        return self._index.entries.get((kind, name), [])

    @cached_property
    def _index(self) -> _Index:
        index = _Index(entries=defaultdict(list), current_names={}, legacy_names={})
        for path in sorted(self._yaml_files(self.folder)):
            for entry in read_entries(path, self._files):
                kind = "compat" if path.endswith("op_compat.yaml") else entry.kind
                index.entries[kind, entry.name].append(entry)
                if entry.legacy_name:
                    index.current_names[entry.legacy_name] = entry.name
                    index.legacy_names[entry.name] = entry.legacy_name
        return index

    def _yaml_files(self, folder: str) -> Iterator[str]:
        """Yield the files in and below a folder that define ops. Links to folders are not followed."""
        listing = self._files.listing(folder)
        for name in listing.folders - listing.special:
            yield from self._yaml_files(os.path.join(folder, name))
        for name in listing.files:
            if may_define_ops(name):
                yield os.path.join(folder, name)


def may_define_ops(path: str) -> bool:
    """Tell whether a file is named like one that defines ops."""
    name = os.path.basename(path)
    return f"_{name}".endswith(_FILE_SUFFIXES) and not name.startswith(_STRINGS_PREFIX)


def _kernels_of(entry: Entry) -> list[str]:
    return re.findall(r"\w+", _KERNEL_SIGNATURE.sub("", entry.text("kernel", "func")))


def _gradient_flags(backward: Entry) -> list[bool] | None:
    """Tell, for each tensor that the forward takes, whether a backward entry gives its gradient.

    Return None if the entry has an output that is not named after any of those tensors.
    """
    # The entry repeats the forward's signature, at times with other names.
    parameters = backward.text("forward").partition("->")[0]
    gradient_names = [f"{name}_grad" for name in _TENSOR_ARGUMENT.findall(parameters)]
    outputs = set(_OUTPUT.findall(backward.text("output")))
    if not outputs.issubset(gradient_names):
        return None
    return [name in outputs for name in gradient_names]


def normalize_name(name: str) -> str:
    """Drop case and underscores from an input's name, so that `ShapeTensor` equals `shape_tensor`."""
    return name.replace("_", "").lower()
