"""Recognizes calls that only compute on data, as the numpy reference implementations in tests do.

Such a call may be passed over or given up at no risk of a wrong fact: its result, and the containers that it
may change, become unknown.
"""

from __future__ import annotations

import re
from functools import lru_cache

from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.values import (
    Bound,
    Call,
    Class,
    Function,
    Instance,
    Module,
    Native,
    Unknown,
    Value,
    alternatives,
)

_ACTORS = (Instance, Class, Function, Bound, Native, Module)
_ACTS = re.compile(r"\bglobal|\bclass |\btype\(.*,")
_TELLS = re.compile(
    r"(=|return) *[{]|\b(set|dict)\(|int(8|16|32|64)|\breturn +(None|True|False|[\[(]?['\"])|[\[(]f?['\"]\w*[{%]"
)


def is_computation(vm: Machine, function: Function, call: Call) -> bool:
    args = (*call.args, *call.keywords.values())
    if not any(isinstance(arg, (Unknown, int, float)) for arg in args):
        return False
    outer = function.closure.parent if "__class__" in function.closure.data else function.closure
    return (
        outer is not None
        and outer.parent is None  # so it has no hold on a test but through its arguments
        and all(_is_data(vm, each) for arg in args for each in alternatives(arg))
        and not (vm.library.is_of_interest(function.text) or _matches(_ACTS, function.text))
    )


def _is_data(vm: Machine, value: Value, depth: int = 4) -> bool:
    """An object of the program's own, such as a numpy layer, is data if it holds nothing but data."""
    if type(value) is not Instance:
        return not isinstance(value, _ACTORS)
    return (
        depth > 0
        and all(cls.site is not None or not cls.data for cls in value.cls.mro)
        and not any(
            type(each) is Function and vm.library.is_of_interest(each.text)
            for cls in value.cls.mro
            for each in cls.data.values()
        )
        and all(type(each) is Function or _is_data(vm, each, depth - 1) for each in value.data.values())
    )


def is_on_arrays(function: Function, call: Call) -> bool:
    """Whether a computation is not worth parsing: it loops or is long, takes an array, and spells out no names."""
    text = function.text
    return (
        ("range(" in text or text.count("np.") > 2)
        and any(isinstance(arg, Unknown) and not arg.may_be_none for arg in (*call.args, *call.keywords.values()))
        and not _matches(_TELLS, text)
    )


def may_change(function: Function, parameter: str) -> bool:
    """Whether the text stores into a parameter, or calls a method on it that does."""
    changes = r"(\[.*\]\s*[-+*/|]?=[^=]|\.(?!copy|get|index|items|keys|values)\w+\(|\s*[-+|]=)"
    return _matches(re.compile(rf"\b{re.escape(parameter)}{changes}"), function.text)


@lru_cache(maxsize=4096)
def _matches(pattern: re.Pattern[str], text: str) -> bool:
    return pattern.search(text) is not None
