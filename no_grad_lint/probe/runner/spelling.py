"""Writes values and functions as source that needs nothing of the test file."""

from __future__ import annotations

import ast
import inspect
import math
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from no_grad_lint.gradcheck.running.sample import Slot
from no_grad_lint.probe.runner.public_api import name_of


class Unspellable(Exception):
    """A script cannot make this value."""


def literal(value: Any, variables: Mapping[str, str]) -> str:
    """Return source for a value. `variables` has the name of the variable for each slot."""
    if isinstance(value, Slot):
        return variables[value.name]
    if isinstance(value, np.ndarray):
        return f'np.array({literal(value.tolist(), variables)}, "{value.dtype.name}")'
    if isinstance(value, np.generic):
        return literal(value.item(), variables)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {literal(member, variables)}" for key, member in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        members = ", ".join(literal(member, variables) for member in value)
        if isinstance(value, list):
            return f"[{members}]"
        return f"({members},)" if len(value) == 1 else f"({members})"
    if isinstance(value, (float, complex)) and not math.isfinite(abs(value)):
        return f'{type(value).__name__}("{value}")'
    if value is None or isinstance(value, (int, float, complex, str, bytes, slice)):
        return repr(value)
    if type(value).__name__ in ("VarType", "DataType", "dtype") and repr(value).startswith("paddle."):
        return repr(value)
    if type(value).__name__ == "VarType":
        return f"paddle.base.core.VarDesc.VarType.{value.name}"
    raise Unspellable(f"its API takes a {type(value).__name__}, which a script cannot spell")


class FunctionSource(NamedTuple):
    """How a script gets its function."""

    expression: str
    definitions: list[str]  # the statements that have to come before it
    is_layer: bool = False  # the expression makes a new layer each time


def function_source(function: Any) -> FunctionSource:
    owner = getattr(function, "__self__", None)
    if name := name_of(function):
        return FunctionSource(name, [])
    if isinstance(owner, type):  # as in `Layer.apply`
        return FunctionSource(f"{owner.__name__}.{function.__name__}", _definitions({owner.__name__: owner}))
    name = getattr(function, "__name__", "").replace("<lambda>", "function")
    return FunctionSource(name, _definitions({name: function}))


def written_source(function: Any, definition: str) -> FunctionSource:
    """Return the source of a function that was made from text, with the class that it uses."""
    classes = {name: value for name, value in function.__globals__.items() if inspect.isclass(value)}
    return FunctionSource(function.__name__, [*_definitions(classes), definition])


def layer_source(expression: str, statements: Sequence[str], used: Mapping[str, Any]) -> FunctionSource:
    """Return the source of a layer that some statements make. `used` has the values of their other names."""
    body = textwrap.indent("\n".join([*statements, f"return {expression}"]), "    ")
    return FunctionSource("make_layer()", [*_definitions(used), f"def make_layer():\n{body}"], is_layer=True)


def _definitions(values: Mapping[str, Any]) -> list[str]:
    statements: dict[str, str] = {}
    for name in sorted(values):
        _define(name, values[name], statements)
    return list(statements.values())


def _define(name: str, value: Any, statements: dict[str, str]) -> None:
    """Add the statement that binds a name, after those for all that it refers to."""
    if name in statements or (name, getattr(value, "__name__", None)) in (("np", "numpy"), ("paddle", "paddle")):
        return
    statements[name] = ""  # a definition may refer to itself
    home = getattr(value, "__module__", None) or ""
    if inspect.ismodule(value):
        text = f"import {_imported_as(value, name)}"
    elif not callable(value):
        text = f"{name} = {literal(value, {})}"
    elif public := name_of(value):
        text = f"{name} = {public}"
    elif home.partition(".")[0] in ("paddle", "numpy", "functools", "math") and hasattr(value, "__name__"):
        text = f"from {home} import {_imported_as(value, name)}"
    else:
        text = _source(name, value)
        scope = dict(vars(sys.modules[home]))
        if inspect.isfunction(value):
            scope.update(inspect.getclosurevars(value).nonlocals)
        nodes = list(ast.walk(ast.parse(text)))
        bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        for used in dict.fromkeys(node.id for node in nodes if isinstance(node, ast.Name)):
            if used in scope and used not in bound:
                _define(used, scope[used], statements)
    del statements[name]
    statements[name] = text


def _imported_as(value: Any, name: str) -> str:
    return name if name == value.__name__ else f"{value.__name__} as {name}"


def _source(name: str, value: Any) -> str:
    """Return the test's own definition of a function or class, under this name."""
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        raise Unspellable(f"its API is a {type(value).__name__} of the test's, which a script cannot spell")
    if value.__name__ != "<lambda>":
        definition = textwrap.dedent(inspect.getsource(value)).rstrip()
        if name != value.__name__:
            definition += f"\n{name} = {value.__name__}"
        return definition
    source = "".join(inspect.findsource(value)[0])
    line = inspect.getsourcelines(value)[1]
    node = next(node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda) and node.lineno == line)
    return f"{name} = {ast.get_source_segment(source, node)}"
