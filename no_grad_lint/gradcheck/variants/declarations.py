"""Reads what a function's annotations and docstring say of the values that a parameter takes."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from no_grad_lint.gradcheck.running.signatures import declaration_of, parameters_of

_LITERAL = re.compile(r"Literal\[([^\]]*)\]")
_STRING = re.compile(r"""(["'])(.+?)\1""")
_QUOTED_WORD = re.compile(r"""["'`]([\w-]+)["'`]""")
_TYPE_IN_DOCSTRING = (
    r"(?m)^ *{name} ?\(([^)]*)\)",  # Google's style, which is Paddle's
    r"(?m)^ *{name} : (.*)",  # numpy's
    r":param ([^:]+) {name}:",  # and Sphinx's two
    r":type {name}: (.*)",
)


def declared_types(function: Callable[..., Any], name: str) -> set[str]:
    """Return the words in a parameter's type, such as `bool` or `Tensor`."""
    docstring = _docstring(function)
    matches = (re.search(pattern.format(name=re.escape(name)), docstring) for pattern in _TYPE_IN_DOCSTRING)
    text = _annotation(function, name) or next((match[1] for match in matches if match), "")
    return set(re.findall(r"\w+", text))


def declared_strings(function: Callable[..., Any], name: str, given: object) -> list[str]:
    """Return the strings that a parameter takes. Words in a docstring count only if the given value is among them."""
    if listed := _STRING.findall(" ".join(_LITERAL.findall(_annotation(function, name)))):
        return list(dict.fromkeys(string for _, string in listed))
    # The paragraph is the line that starts with the name, and the deeper lines after it.
    start = rf"(?m)^( *)(?::param (?:[^:\n]+ )?)?{re.escape(name)} ?[(:].*"
    paragraph = re.search(start + r"(?:\n+\1 +\S.*)*", _docstring(function))
    quoted = _QUOTED_WORD.findall(paragraph[0] if paragraph else "")
    return list(dict.fromkeys(quoted)) if given in quoted else []


def _annotation(function: Callable[..., Any], name: str) -> str:
    """Return a parameter's annotation as text, with the aliases of `Literal` types spelled out."""
    annotation = next((each.annotation for each in parameters_of(function) if each.name == name), "")
    if annotation is inspect.Parameter.empty:
        return ""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    module = inspect.getmodule(inspect.unwrap(declaration_of(_unbound(function))))
    return re.sub(r"\w+", lambda word: _alias(module, word[0]) or word[0], text)


def _alias(module: Any, name: str) -> str:
    """Return the `Literal` that a name stands for. Most are defined only for type checkers, so the source is read."""
    if not name.lstrip("_")[:1].isupper() or name in ("Literal", "None", "Tensor"):
        return ""
    for home in (module, sys.modules.get("paddle._typing")):
        if literal := _LITERAL.search(repr(getattr(home, "__dict__", {}).get(name))):
            return literal[0]
    with contextlib.suppress(OSError, TypeError):  # it has no source
        if defined := re.search(rf"\b{name}(?:: \w+)? = \(?\s*({_LITERAL.pattern})", inspect.getsource(module)):
            return defined[1]
    return ""


def _docstring(function: Callable[..., Any]) -> str:
    """A layer may describe its arguments in its `forward`, or in its class."""
    function = _unbound(function)
    describers = (declaration_of(function), getattr(function, "__self__", function))
    return "\n\n".join(dict.fromkeys(inspect.cleandoc(each.__doc__ or "") for each in describers))


def _unbound(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, functools.partial) else function
