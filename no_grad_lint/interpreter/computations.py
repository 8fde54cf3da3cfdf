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
    Either,
    Function,
    Instance,
    Module,
    Native,
    Unknown,
    alternatives,
)

_ACTORS = (Instance, Class, Function, Bound, Native, Module)
_ACTS = re.compile(r"\bglobal|\bclass |\btype\(.*,")
_TELLS = re.compile(
    r"(=|return) *[{]|\b(set|dict)\(|int(8|16|32|64)|\breturn +(None|True|False|[\[(]?['\"])|[\[(]f?['\"]\w*[{%]"
)


def is_computation(vm: Machine, function: Function, call: Call) -> bool:
    if function.closure.parent is not None:
        return False
    args = [
        each
        for arg in (*call.args, *call.keywords.values())
        for each in (alternatives(arg) if type(arg) is Either else (arg,))
    ]
    return (
        not any(isinstance(arg, _ACTORS) for arg in args)
        and any(isinstance(arg, (Unknown, int, float)) for arg in args)
        and not (vm.library.is_of_interest(function.text) or _matches(_ACTS, function.text))
    )


def is_on_arrays(function: Function, call: Call) -> bool:
    """Whether a computation is not worth parsing: it loops or is long, takes an array, and spells out no names."""
    text = function.text
    return (
        ("range(" in text or text.count("np.") > 2)
        and any(
            isinstance(arg, Unknown) and not arg.may_be_none for arg in (*call.args, *call.keywords.values())
        )
        and not _matches(_TELLS, text)
    )


def may_change(function: Function, parameter: str) -> bool:
    """Whether the text stores into a parameter, or calls a method on it that does."""
    changes = r"(\[.*\]\s*[-+*/|]?=[^=]|\.(?!copy|get|index|items|keys|values)\w+\(|\s*[-+|]=)"
    return _matches(re.compile(rf"\b{re.escape(parameter)}{changes}"), function.text)


@lru_cache(maxsize=4096)
def _matches(pattern: re.Pattern[str], text: str) -> bool:
    return pattern.search(text) is not None
