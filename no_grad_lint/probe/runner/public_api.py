"""Finds the call of Paddle's public API that a test's wrapper comes down to."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any
from unittest.mock import patch

import paddle

from no_grad_lint.gradcheck.running import nests
from no_grad_lint.gradcheck.running.sample import Sample, Slot, by_key, has_slot
from no_grad_lint.gradcheck.running.signatures import Arguments

_PUBLIC = (
    "paddle",
    "paddle.nn.functional",
    "paddle.linalg",
    "paddle.fft",
    "paddle.signal",
    "paddle.geometric",
    "paddle.vision.ops",
    "paddle.text",
    "paddle.sparse",
    "paddle.sparse.nn.functional",
    "paddle.incubate",
    "paddle.incubate.nn.functional",
)
_INTERNAL = ("paddle._C_ops", "paddle._legacy_C_ops")


@functools.lru_cache(maxsize=None)
def _functions() -> dict[str, Any]:
    """Return Paddle's functions by dotted name, the public ones first."""
    found = {}
    for module_name in _PUBLIC + _INTERNAL:
        try:
            module = importlib.import_module(module_name)
        except ImportError:
            continue
        names = dir(module) if module_name in _INTERNAL else getattr(module, "__all__", ())
        for name in names:
            member = getattr(module, name, None)
            if inspect.isroutine(member):
                found[f"{module_name}.{name}"] = member
    return found


def name_of(function: Any) -> str | None:
    """Return the dotted name of one of Paddle's functions, or None for any other object."""
    return next((name for name, known in _functions().items() if known is function), None)


def is_internal(text: str) -> bool:
    return "_C_ops" in text


def plainer_calls(sample: Sample) -> Iterator[Sample]:
    """Yield calls that may show the same fault, the most public first. The last is the call itself."""
    direct = [sample]
    if not name_of(sample.function):
        direct = [
            replace(call, machinery=sample.machinery, transposes_outputs=sample.transposes_outputs)
            for call in _inner_calls(sample.with_machinery(is_static=False))
        ]
    internal = [call for call in direct if is_internal(name_of(call.function) or "")]
    yield from (call for call in direct if call not in internal)
    for call in internal:
        yield from _public_callers(call)
        yield from _namesakes(sample, call)
    yield from internal
    if sample not in direct:
        yield sample


def _inner_calls(sample: Sample) -> list[Sample]:
    """Return the calls that a wrapper makes of Paddle's functions, with something to differentiate."""
    found: list[Sample] = []
    names: dict[int, str] = {}
    depth = 0

    def watch(function: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*args: Any, **keywords: Any) -> Any:
            nonlocal depth
            depth += 1
            try:
                if depth == 1:
                    found.append(_sample_of_inner_call(function, by_key(args, keywords), names))
                return function(*args, **keywords)
            finally:
                depth -= 1

        return watched

    own_globals = getattr(sample.function, "__globals__", {})
    with sample.bound.new_tensors() as tensors, contextlib.ExitStack() as patches, contextlib.suppress(Exception):
        names.update({id(tensor): name for name, tensor in tensors.items()})
        imported = {key: watch(value) for key, value in own_globals.items() if name_of(value)}
        patches.enter_context(patch.dict(own_globals, imported))
        for name, function in _functions().items():
            module, _, attribute = name.rpartition(".")
            patches.enter_context(patch.object(sys.modules[module], attribute, watch(function)))
        sample.call(tensors)
    return [call for call in found if call.inputs]


def _sample_of_inner_call(function: Callable[..., Any], arguments: Arguments, names: dict[int, str]) -> Sample:
    """Return a sample whose inputs are the tensors that the wrapper's own inputs lead to."""
    sample = Sample.of(function, arguments, names)
    moving = set()
    for (_, given), (_, slot) in zip(nests.leaves(arguments), nests.leaves(sample.arguments)):
        if isinstance(slot, Slot) and isinstance(given, paddle.Tensor) and not given.stop_gradient:
            moving.add(slot.name)
    return replace(sample, inputs=tuple(name for name in sample.inputs if name in moving))


def _namesakes(wrapper: Sample, inner: Sample) -> Iterator[Sample]:
    """Yield calls of the public function of an op's name: with the wrapper's parameters, and with tensors alone."""
    op = (name_of(inner.function) or "").rpartition(".")[2]
    for name, function in _functions().items():
        if not name.endswith(f".{op}") or is_internal(name):
            continue
        with contextlib.suppress(TypeError, ValueError):  # one of the two is built in
            own = list(inspect.signature(wrapper.function).parameters)
            public = inspect.signature(function).parameters
            given = {own[key] if isinstance(key, int) else key: value for key, value in wrapper.arguments.items()}
            shared: Arguments = {key: value for key, value in given.items() if key in public and value != []}
            yield replace(wrapper, function=function, arguments=shared)
        leading_tensors = takewhile(has_slot, inner.arguments.values())
        yield replace(inner, function=function, arguments=by_key(list(leading_tensors), {}))


def _public_callers(call: Sample) -> Iterator[Sample]:
    """Yield a call of each public function that calls this op, with those parameters that it hands on to the op."""
    op = (name_of(call.function) or "").rpartition(".")[2]
    for name, function in _functions().items():
        code = getattr(inspect.unwrap(function), "__code__", None)
        if is_internal(name) or code is None or op not in code.co_names:
            continue
        parameters = inspect.signature(function).parameters
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
            if not isinstance(node, ast.Call) or getattr(node.func, "attr", None) != op:
                continue
            if is_internal(ast.dump(node.func)):
                positions = {getattr(argument, "id", None): index for index, argument in enumerate(node.args)}
                handed = [key for key in parameters if positions.get(key) in call.arguments]
                yield replace(
                    call, function=function, arguments={key: call.arguments[positions[key]] for key in handed}
                )
