"""Finds a module's public functions, and takes a call of each from the example in its docstring."""

from __future__ import annotations

import ast
import importlib
import inspect
import pkgutil
import re
import textwrap
import unittest
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.running.sample import Sample, by_key
from no_grad_lint.gradcheck.running.settings import CPU, SEED, seed_all
from no_grad_lint.probe.runner.messages import PublicFunction
from no_grad_lint.probe.runner.shrinking import cut_down

_PROMPT = re.compile(r"^[ \t]*(?:>>>|\.\.\.)(?: (.*))?$", re.MULTILINE)
_FENCED = re.compile(r"^[ \t]*```(?:py|python)?\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_INDENTED = re.compile(
    r"^([ \t]*)(?:\.\. code-block:: python|Examples?::?)\n((?:\1[ \t]+.*\n|[ \t]*\n)+)", re.MULTILINE
)
_MOST_ELEMENTS = 10_000  # some examples have a batch of whole images
_INTERCEPT = "__intercept__"


def list_functions(name: str) -> tuple[PublicFunction, ...]:
    """Return the function with this dotted name, or the public functions of the module with it."""
    found = _resolve(name)
    if not inspect.ismodule(found):
        if not inspect.isroutine(found):
            raise TypeError(f"it is a {type(found).__name__}, and no function or module")
        return (_describe(name, found),)
    members = getattr(found, "__all__", None)
    if not members:  # then what it has only imported from elsewhere is not its own
        own = [
            key for key, value in vars(found).items() if f"{getattr(value, '__module__', '')}.".startswith(f"{name}.")
        ]
        members = [key for key in own if not key.startswith("_")]
    functions = {f"{name}.{key}": getattr(found, key, None) for key in members}
    return tuple(_describe(key, value) for key, value in sorted(functions.items()) if inspect.isroutine(value))


def record_example(name: str) -> Sample:
    """Return the first call with float tensors that works in a function's example, or raise `SkipTest`."""
    function = _resolve(name)
    statements = list(_statements(inspect.getdoc(function) or ""))
    if not statements:
        raise unittest.SkipTest("its docstring has no example")
    interceptor = _Interceptor(function)
    home = getattr(inspect.unwrap(function), "__globals__", {})
    namespace = {"paddle": paddle, "np": np, **home, "__name__": "__main__", _INTERCEPT: interceptor.intercept}
    namespace.setdefault(name.rpartition(".")[2], function)
    paddle.set_device(CPU)
    seed_all(SEED)
    first_error = None
    for statement in statements:
        try:
            exec(compile(statement, f"<example of {name}>", "exec"), namespace)
        except Exception as error:  # the call may not need this statement
            first_error = first_error or error
        if interceptor.sample is not None:
            return cut_down(interceptor.sample, _MOST_ELEMENTS, _works)
    if first_error is not None:
        raise unittest.SkipTest(f"its example fails: {diagnosis.of_error(first_error).detail}")
    raise unittest.SkipTest("its example has no call with float tensors")


def _works(sample: Sample) -> bool:
    try:
        return all(output.array.size for output in sample.prepared().bound.outputs.values())
    except Exception:
        return False


def _resolve(name: str) -> Any:
    """Import the longest start of a dotted name that is a module, and look the rest up in it."""
    first, *rest = name.split(".")
    found = importlib.import_module(first)
    for part in rest:
        if not hasattr(found, part) and part in {
            module.name for module in pkgutil.iter_modules(getattr(found, "__path__", []))
        }:
            importlib.import_module(f"{found.__name__}.{part}")
        found = getattr(found, part)
    return found


def _describe(name: str, function: Any) -> PublicFunction:
    code = getattr(inspect.unwrap(function), "__code__", None)
    identity = f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', name)}"
    if code is None:
        return PublicFunction(name, name, identity)
    return PublicFunction(name, code.co_filename, f"{identity}:{code.co_firstlineno}")


def _statements(docstring: str) -> Iterator[ast.Module]:
    """Yield the statements of a docstring's examples, with every call passing through the interceptor."""
    for source in _sources(docstring + "\n"):
        try:
            body = ast.parse(source).body
        except SyntaxError:
            continue
        for statement in body:
            for node in list(ast.walk(statement)):
                if isinstance(node, ast.Call):
                    node.func = ast.Call(ast.Name(_INTERCEPT, ast.Load()), [node.func], [])
            yield ast.fix_missing_locations(ast.Module([statement], []))


def _sources(docstring: str) -> list[str]:
    """Return the code after each prompt, or else that of each block. `doctest` rejects Paddle's own directives."""
    sources: list[str] = []
    for match in _PROMPT.finditer(docstring):
        if match[0].lstrip().startswith(">>>") and not (match[1] or "").startswith((" ", ")", "]", "else", "elif")):
            sources.append("")
        if sources:
            sources[-1] += (match[1] or "") + "\n"
    blocks = _FENCED.findall(docstring) or [block for _, block in _INDENTED.findall(docstring)]
    return sources or [textwrap.dedent(re.sub(r".*\.\. code-block::.*", "", block)) for block in blocks]


class _Interceptor:
    """Sees the calls of an example, under whatever name it has imported the function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.sample: Sample | None = None

    def intercept(self, callee: Any) -> Any:
        owner = getattr(callee, "__self__", None)
        is_method = isinstance(owner, paddle.Tensor) and getattr(callee, "__name__", None) == self._function.__name__
        if not is_method and callee is not self._function and getattr(callee, "__func__", None) is not self._function:
            return callee

        def record(*positional: Any, **keywords: Any) -> Any:
            arguments = by_key(positional if callee is self._function else (owner, *positional), keywords)
            sample = Sample.of(self._function, arguments, names={})
            returned = callee(*positional, **keywords)
            if self.sample is None and sample.inputs:
                self.sample = sample
            return returned

        return record
