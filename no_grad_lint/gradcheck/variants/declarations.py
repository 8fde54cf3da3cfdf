"""Reads what a function's annotations and docstring say of the values that a parameter takes."""

from __future__ import annotations

import contextlib
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from no_grad_lint.gradcheck.running.signatures import declaration_of, parameters_of

_LITERAL = re.compile(r"Literal\[([^\]]*)\]")
_QUOTED = re.compile(r"""["'`]([\w-]+)["'`]""")


def declared_types(function: Callable[..., Any], name: str) -> set[str]:
    """Return the words in a parameter's type, such as `bool` or `Tensor`."""
    in_docstring = re.match(r"[^:(]*\(([^)]*)\)", _paragraph_on(function, name))
    text = _annotation(function, name) or (in_docstring[1] if in_docstring else "")
    return set(re.findall(r"\w+", text))


def declared_strings(function: Callable[..., Any], name: str, given: object) -> list[str]:
    """Return the strings that a parameter takes. Words in a docstring count only if the given value is among them."""
    if listed := _QUOTED.findall(" ".join(_LITERAL.findall(_annotation(function, name)))):
        return list(dict.fromkeys(listed))
    quoted = _QUOTED.findall(_paragraph_on(function, name))
    return list(dict.fromkeys(quoted)) if given in quoted else []


def _annotation(function: Callable[..., Any], name: str) -> str:
    """Return a parameter's annotation as text, with the aliases of `Literal` types spelled out."""
    annotations = [each.annotation for each in parameters_of(function) if each.name == name]
    if not annotations or annotations[0] is inspect.Parameter.empty:
        return ""
    if not isinstance(annotations[0], str):
        return inspect.formatannotation(annotations[0])
    module = inspect.getmodule(inspect.unwrap(declaration_of(function)))
    return re.sub(r"\w+", lambda word: _alias(module, word[0]) or word[0], annotations[0])


def _alias(module: Any, name: str) -> str:
    """Return the `Literal` that a name stands for. Most are defined only for type checkers, so the source is read."""
    for home in (module, sys.modules.get("paddle._typing")):
        if literal := _LITERAL.search(repr(getattr(home, "__dict__", {}).get(name))):
            return literal[0]
    if name.lstrip("_")[:1].isupper() and name not in ("None", "Tensor"):
        with contextlib.suppress(OSError, TypeError):  # it has no source
            if defined := re.search(rf"\b{name}(?:: \w+)? = \(?\s*({_LITERAL.pattern})", inspect.getsource(module)):
                return defined[1]
    return ""


def _paragraph_on(function: Callable[..., Any], name: str) -> str:
    """Return the line of a docstring that starts with a parameter's name, and the deeper lines after it."""
    docstring = inspect.getdoc(declaration_of(function)) or inspect.getdoc(function) or ""
    found = re.search(rf"(?m)^( *)(?::param (?:\S+ )?)?{re.escape(name)} ?[(:].*(?:\n+\1 +\S.*)*", docstring)
    return found[0] if found else ""
