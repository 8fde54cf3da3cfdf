"""Tells which of Paddle's Python functions belong to an op, from the op definitions and the package's source.

An op's function is the one that has its current name. If no such function calls the op, it is any that does, as
`interpolate` is for `bilinear_interp`. Names are compared without their module, which changes as Paddle moves its
functions, and as `normalize_name` leaves them, so that the layer `Conv2D` is as good as `conv2d`.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from no_grad_lint.paddle.op_definitions import PADDLE_SUBMODULE, OpDefinitions, normalize_name
from no_grad_lint.paddle.op_names import current_name
from no_grad_lint.source.files import FileSystem, relative

_PACKAGES = ("python/paddle", f"{PADDLE_SUBMODULE}/python/paddle")
_SPARSE = "sparse"  # the package whose functions reuse the names of dense ones
_DEFINITION = re.compile(rb"^(?:def|class) +(\w+)", re.MULTILINE)
_ALL = re.compile(rb"^__all__ = \[([^\]]*)", re.MULTILINE)
_FUNCTION_IN_QUOTES = re.compile(r"""["']([a-z]\w*[a-z\d])["']""")  # no class, and no twin that works in place
_OP_CALL = re.compile(r"_C_ops\.(?<!\w_C_ops\.)(\w+)")
_HELPER_CALL = re.compile(rb"\b(_\w+)\(")
_ATTRIBUTE = re.compile(rb"\.(?<!\bnp\.)(?<!numpy\.)(?<![^.]math\.)(\w+)")
_IMPORT_FROM_PADDLE = re.compile(rb"from paddle[\w.]* import (\([^)]*\)|.*)")


def function_name(api: str) -> str:
    """Return the name by which a dotted one is compared."""
    module, _, name = api.rpartition(".")
    return normalize_name(_SPARSE + name if _SPARSE in module.split(".") else name)


def ops_called_in(code: str) -> list[str]:
    """Return the names of the functions in `_C_ops` that some code calls."""
    return _OP_CALL.findall(code)


def functions_named_in(code: bytes) -> set[str]:
    """Return the words of some code that may name one of Paddle's functions, as they are compared."""
    code = code.replace(b"_", b"").lower()
    imported = re.findall(rb"\w+", b" ".join(_IMPORT_FROM_PADDLE.findall(code)))
    words = {word.decode() for word in {*_ATTRIBUTE.findall(code), *imported}}
    return words | {_SPARSE + word for word in words} if _SPARSE.encode() in code else words


def _module_name(package: str, path: str) -> str:
    return relative(path, os.path.dirname(package)).removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _length_of_name(module: tuple[str, str]) -> tuple[int, tuple[str, str]]:
    """Return the key that sorts modules, each given with its package's folder, by the length of their paths."""
    _, path = module
    return len(path.removesuffix("__init__.py")), module


class OpFunctions:
    def __init__(self, files: FileSystem, root: str, definitions: OpDefinitions | None) -> None:
        self._files = files
        self._root = root
        self._definitions = definitions
        self.of_op = cache(self._functions_of)

    def namesake(self, op_type: str) -> str:
        """Return the function that is named after an op."""
        return normalize_name(current_name(op_type, self._definitions))

    def _functions_of(self, op_type: str) -> dict[str, bool]:
        """Return an op's functions, each with whether calling it is sure to run that op and no other in its place."""
        name = self.namesake(op_type)
        callers = self._callers.get(name, set())
        if name in callers:
            return {name: True}
        # A function that is generated, or written in C++, shows no call at all.
        if name not in self._ops_called and (not callers or name in self._public_names):
            return {name: True}
        return {caller: self._ops_called[caller] == {name} for caller in sorted(callers)}

    def public_name(self, op_type: str) -> str | None:
        """Return the dotted name of a public function that is sure to run an op, if the package's source has one."""
        names = (self._public_names.get(name) for name, is_sure in self.of_op(op_type).items() if is_sure)
        return next(filter(None, names), None) if self.namesake(op_type) in self._callers else None

    @cached_property
    def _public_names(self) -> dict[str, str]:
        """Map the functions that a module lists in `__all__` to their dotted names, the shortest of several."""
        names: dict[str, str] = {}
        longest_first = sorted(self._modules(), key=_length_of_name, reverse=True)
        for package, path in longest_first:
            if not (path.endswith("__init__.py") or os.path.dirname(path) == package):
                continue
            module = _module_name(package, path)
            if listed := _ALL.search(self._files.read_or_empty(path)):
                for name in _FUNCTION_IN_QUOTES.findall(listed[1].decode(errors="replace")):
                    names[function_name(f"{module}.{name}")] = f"{module}.{name}"
        return names

    def ops_of(self, api: str) -> list[str]:
        """Return the defined ops with a backward whose function this is."""
        return self._ops_by_function.get(function_name(api), [])

    @cached_property
    def _ops_by_function(self) -> dict[str, list[str]]:
        ops = defaultdict(list)
        for op_type in self._definitions.differentiable_ops() if self._definitions else ():
            for function in self.of_op(op_type):
                ops[function].append(op_type)
        return ops

    @cached_property
    def _callers(self) -> dict[str, set[str]]:
        callers = defaultdict(set)
        for function, ops in self._ops_called.items():
            for op in ops:
                callers[op].add(function)
        return callers

    @cached_property
    def _ops_called(self) -> dict[str, set[str]]:
        """Map each public function or class to the ops that it calls, itself or through a helper of its module."""
        called = defaultdict(set)
        for module, source in self._sources():
            _, *pieces = _DEFINITION.split(source)
            bodies = dict(zip(pieces[::2], pieces[1::2], strict=True))
            for name, body in bodies.items():
                if not name.startswith(b"_"):
                    code = b"".join([body, *(bodies.get(helper, b"") for helper in set(_HELPER_CALL.findall(body)))])
                    for op in ops_called_in(code.decode(errors="replace")):
                        called[function_name(f"{module}.{name.decode()}")].add(normalize_name(op))
        return dict(called)

    def _sources(self) -> Iterator[tuple[str, bytes]]:
        """Yield the name and the source of each module that calls an op."""
        for package, path in self._modules():
            if b"_C_ops." in (source := self._files.read_or_empty(path)):
                yield _module_name(package, path), source

    def _modules(self) -> Iterator[tuple[str, str]]:
        """Yield the folder of Paddle's package with the path of each module in it."""
        for package in filter(
            self._files.is_folder, (os.path.join(self._root, *name.split("/")) for name in _PACKAGES)
        ):
            folders = [package]
            for folder in folders:  # the list grows as it is read
                listing = self._files.listing(folder)
                folders += (os.path.join(folder, name) for name in listing.folders - listing.special - {"tests"})
                yield from ((package, os.path.join(folder, name)) for name in listing.files if name.endswith(".py"))
