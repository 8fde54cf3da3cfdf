"""Reads the parameters of a function, a `Layer` or a `PyLayer`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, Dict, Union

import paddle

Arguments = Dict[Union[int, str], Any]  # by position or keyword

AXIS = re.compile(r"(\w+_)?(axis|dim)\d?")


def declaration_of(function: Callable[..., Any]) -> Any:
    """Return the function that declares a callable's parameters, which for either kind of layer is its `forward`."""
    if _is_py_layer(function):
        owner: Any = getattr(function, "__self__", function)
        return owner.forward
    return function.forward if isinstance(function, paddle.nn.Layer) else function


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return the parameters that a caller can give. A function that is built in shows none."""
    try:
        parameters = list(inspect.signature(declaration_of(function)).parameters.values())
    except (TypeError, ValueError):
        return []
    return parameters[1:] if _is_py_layer(function) else parameters  # the first is its context


def parameter_name(function: Callable[..., Any], key: int | str) -> str:
    """Return the name of the parameter that takes an argument."""
    if isinstance(key, str):
        return key
    names = [parameter.name for parameter in parameters_of(function) if parameter.kind < parameter.VAR_POSITIONAL]
    return names[key] if key < len(names) else f"args[{key}]"


def with_defaults(function: Callable[..., Any], arguments: Arguments) -> Arguments:
    """Return a call's arguments, and the defaults of the parameters that it leaves out."""
    given = {parameter_name(function, key) for key in arguments}
    defaults: Arguments = {}
    for parameter in parameters_of(function):
        takes_keyword = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if takes_keyword and parameter.name not in given and parameter.default is not parameter.empty:
            defaults[parameter.name] = parameter.default
    return {**arguments, **defaults}


def in_declared_order(function: Callable[..., Any], arguments: Arguments) -> Arguments:
    """Sort a call's keywords as the parameters are. A `PyLayer` matches its gradients to the tensors by their order."""
    ranks = {parameter.name: rank for rank, parameter in enumerate(parameters_of(function))}
    keys = sorted(arguments, key=lambda key: -1 if isinstance(key, int) else ranks.get(key, len(ranks)))
    return {key: arguments[key] for key in keys}


def axis_arguments(function: Callable[..., Any], arguments: Arguments) -> dict[int | str, int]:
    """Return the integers of a call that name an axis, by position or keyword."""
    return {
        key: value
        for key, value in with_defaults(function, arguments).items()
        if type(value) is int and AXIS.fullmatch(parameter_name(function, key))
    }


def _is_py_layer(function: Callable[..., Any]) -> bool:
    return paddle.autograd.PyLayer in getattr(getattr(function, "__self__", function), "__mro__", ())
