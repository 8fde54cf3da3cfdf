"""Lists what a name that is given to `--api` stands for."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any

from no_grad_lint.probe.runner.messages import PublicFunction
from no_grad_lint.probe.runner.subjects import is_of_instances, needs_constructing, resolve, subject_of


def list_functions(name: str) -> tuple[PublicFunction, ...]:
    """Return what a dotted name stands for: a module's public members, a class's methods, or just itself."""
    value = resolve(name)
    if not (inspect.ismodule(value) or callable(value) or isinstance(value, property)):
        raise TypeError(f"it is a {type(value).__name__}, and no function, class or module")
    names = _public_members(name, value) if inspect.ismodule(value) else [name]
    return tuple(_describe(each) for member in names for each in _methods_of(member) or [member])


def _public_members(name: str, module: Any) -> Iterator[str]:
    """Without `__all__`, what a module has only imported from elsewhere is not its own."""
    own = [key for key, value in vars(module).items() if f"{getattr(value, '__module__', '')}.".startswith(f"{name}.")]
    for key in sorted(set(getattr(module, "__all__", None) or [key for key in own if not key.startswith("_")])):
        if callable(getattr(module, key, None)):
            yield f"{name}.{key}"


def _methods_of(name: str) -> list[str]:
    """Return the public methods and properties of a class that is no layer."""
    owner = resolve(name)
    keys = [key for key in dir(owner) if not key.startswith("_")] if needs_constructing(owner) else []
    return [f"{name}.{key}" for key in keys if is_of_instances(inspect.getattr_static(owner, key, None))]


def _describe(name: str) -> PublicFunction:
    subject = subject_of(name)
    value = subject.owner or subject.value
    identity = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', name)}"
    if subject.owner:
        identity += f".{name.rpartition('.')[2]}"
    if code := getattr(inspect.unwrap(value), "__code__", None):
        return PublicFunction(name, code.co_filename, f"{identity}:{code.co_firstlineno}", subject.assertion())
    path = getattr(inspect.getmodule(value), "__file__", None) if inspect.isclass(value) else None
    return PublicFunction(name, path or name, identity, subject.assertion(), is_of_class=inspect.isclass(value))
