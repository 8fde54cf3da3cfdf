"""Which inputs of an op have a gradient, according to Paddle's YAML op definitions."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Protocol

from no_grad_lint.model.errors import LintError
from no_grad_lint.source.files import FileSystem, relative
from no_grad_lint.source.text import Unreadable

FOLDERS = ("paddle/phi/ops/yaml", "Paddle/paddle/phi/ops/yaml", "paddle/phi/api/yaml")

_HEADER = re.compile(r"\n- +(op|backward_op) *: *(\w+) *(?:\( *(\w+) *\))?")
_TENSOR_ARGUMENT = re.compile(r"\bTensor(?:\[\])? +(\w+)")
_ATTRIBUTE_TENSOR = re.compile(r"tensors?_name *: *(\w+)")  # an attribute that may come as an input
_BACKWARD = re.compile(r"^ +backward *:", re.MULTILINE)
_OUTPUT = re.compile(r"\bTensor(?:\[\])? *(?:\((\w+))?")


class Store(Protocol):
    """Keeps JSON values from one run to the next."""

    def get(self, key: object) -> Any: ...

    def put(self, key: object, value: Any) -> None: ...


class OpDefinitions:
    """Loading all of the YAML takes seconds, so the files are cut into entries and only those asked for are."""

    def __init__(self, folder: str, files: FileSystem, store: Store | None = None) -> None:
        self.folder, self._files, self._store = folder, files, store
        self._gradients: dict[str, dict[str, bool]] = {}

    def has_gradient(self, op_type: str, name: str) -> bool | None:
        """None if the op, the input or the op's backward is not defined here."""
        if op_type not in self._gradients:
            self._gradients[op_type] = self._recall_gradients(op_type)
        return self._gradients[op_type].get(_plain(name))

    def _recall_gradients(self, op_type: str) -> dict[str, bool]:
        """Importing the YAML parser alone would add a tenth to a cached run."""
        if self._store is None:
            return self._read_gradients(op_type)
        key = "gradients", op_type, self._digests
        found: dict[str, bool] | None = self._store.get(key)
        if found is None:
            self._store.put(key, found := self._read_gradients(op_type))
        return found

    @cached_property
    def _digests(self) -> list[tuple[str, str]]:
        return [(os.path.basename(path), self._files.digest(path)) for path in sorted(self._paths(self.folder))]

    def current_name(self, op_type: str) -> str:
        """Return the name under which an op is defined. One that only works in place has a final underscore."""
        entries, renamed = self._index
        name = renamed.get(op_type, op_type)
        return f"{name}_" if ("op", name) not in entries and ("op", f"{name}_") in entries else name

    def lacks_backward(self, op_type: str) -> bool:
        forwards = self._index[0].get(("op", self.current_name(op_type)), ())
        return bool(forwards) and not any(_BACKWARD.search(text) for _, text in forwards)

    def _read_gradients(self, op_type: str) -> dict[str, bool]:
        name = self.current_name(op_type)
        renames = next((entry.get("inputs") for entry in self._load("compat", name)), None)
        renames = renames if isinstance(renames, dict) else {}
        attributes = _ATTRIBUTE_TENSOR.findall("".join(text for _, text in self._index[0].get(("compat", name), ())))
        found = dict.fromkeys(map(_plain, attributes), False)
        for forward in self._load("op", name):
            arguments = _TENSOR_ARGUMENT.findall(str(forward.get("args")))
            backwards = self._load("backward_op", str(forward.get("backward")))
            # An op may be defined twice, with different inputs, and then has a backward entry for each.
            fitting = [flags for each in backwards if (flags := _gradient_flags(each)) and len(flags) == len(arguments)]
            if backwards and not fitting:
                return {}
            for flags in fitting:
                for argument, has_gradient in zip(arguments, flags, strict=True):
                    key = _plain(str(renames.get(argument, argument)))
                    found[key] = found.get(key, False) or has_gradient
        return found

    def _load(self, kind: str, name: str) -> list[dict[str, Any]]:
        import yaml

        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # every scalar stays a string, even a would-be date
        entries = []
        for path, text in self._index[0].get((kind, name), ()):
            try:
                entries += yaml.load(text, loader)
            except (yaml.YAMLError, RecursionError) as error:
                cause = getattr(error, "problem", error)
                raise LintError(f"{relative(path)}: the definition of `{name}` is not valid YAML: {cause}") from None
        return [entry for entry in entries if isinstance(entry, dict)]

    @cached_property
    def _index(self) -> tuple[dict[tuple[str, str], list[tuple[str, str]]], dict[str, str]]:
        """Each entry's file and text, by kind and name; and current op names by the op types of tests."""
        entries, renamed = defaultdict(list), {}
        for path in sorted(self._paths(self.folder)):
            try:
                text = "\n" + self._files.read(path).decode("utf-8-sig", "replace")
            except Unreadable as error:
                raise LintError(f"cannot read the op definitions in {relative(path)}: {error}") from None
            headers = list(_HEADER.finditer(text))
            for header, end in zip(headers, [*(each.start() for each in headers[1:]), len(text)], strict=False):
                kind = "compat" if path.endswith("op_compat.yaml") else header[1]
                entries[kind, header[2]].append((path, text[header.start() : end]))
                if header[3]:
                    renamed[header[3]] = header[2]
        return entries, renamed

    def _paths(self, folder: str) -> Iterator[str]:
        """Sparse and string ops reuse the names of dense ones, and are no op types."""
        listing = self._files.listing(folder)
        for name in listing.folders - listing.special:
            yield from self._paths(os.path.join(folder, name))
        yield from (
            os.path.join(folder, name)
            for name in listing.files
            if name.endswith(("ops.yaml", "backward.yaml", "op_compat.yaml", "static.yaml"))
            and not name.startswith(("sparse_", "strings_"))
        )


def _gradient_flags(backward: dict[str, Any]) -> list[bool] | None:
    """For each tensor that the forward takes, tell whether a backward entry gives its gradient. None if unclear."""
    # The entry repeats the forward's signature, at times with other names.
    inputs = _TENSOR_ARGUMENT.findall(str(backward.get("forward")).partition("->")[0])
    outputs = set(_OUTPUT.findall(str(backward.get("output"))))
    gradients = [f"{name}_grad" for name in inputs]
    return [name in outputs for name in gradients] if outputs.issubset(gradients) else None


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
