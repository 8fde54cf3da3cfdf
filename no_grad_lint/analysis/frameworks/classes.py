"""Helpers for the models that inspect or generate test classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from no_grad_lint.analysis.interpreter.containers import put
from no_grad_lint.analysis.interpreter.definitions import make_class
from no_grad_lint.analysis.interpreter.escape import escape, forget
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import OTHER_KEYS, Cells, Class, Dict, Invocation, Unknown, Value


def merge_members(mro: Sequence[Cells]) -> dict[Any, Value]:
    """Return the attributes of all the given namespaces, where an earlier namespace overrides a later one."""
    members: dict[Any, Value] = {}
    for namespace in reversed(mro):
        members.update(namespace.data)
    return members


def add_subclass(
    vm: Machine, module_globals: Value, name: str, base: Value, attributes: dict[Any, Value], call: Invocation
) -> None:
    """Put a new subclass of `base` into a module's globals. Reports locate it where `base` is defined."""
    if type(module_globals) is not Dict or type(base) is not Class:
        escape(vm, Unknown("a test factory whose arguments are not known"), module_globals, base)
        return
    subclass = make_class(vm, name, [base], attributes, call)
    subclass.site = base.site
    other_attributes = attributes.get(OTHER_KEYS)
    if isinstance(other_attributes, Unknown):
        forget(vm, subclass, other_attributes)
    while name in module_globals.data:  # the real names differ, by a part that is not known
        name += "_"
    put(vm, module_globals, name, subclass)
