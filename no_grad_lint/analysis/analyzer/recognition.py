"""Tells an op test from another library's test, where a base that is not evaluated keeps the harness from showing."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ITEMS,
    Class,
    Collection,
    Function,
    Instance,
    Invocation,
    Set,
    Value,
    alternatives,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.models.library import is_unresolved_base
from no_grad_lint.analysis.models.op_test import Harness
from no_grad_lint.analysis.triage.calls import checks_as_an_op_test_does, sets_an_op_type
from no_grad_lint.paddle.harness import CHECKS, is_named_like_an_op_test


def looks_like_an_op_test(cls: Class, harness: Harness) -> bool:
    """Tell whether a class is an op test, has a base that is named like one, or is a test and behaves like one."""
    if harness.is_op_test(cls):
        return True
    unresolved = [base.name for base in cls.mro if is_unresolved_base(base)]
    if any(map(is_named_like_an_op_test, unresolved)):
        return True
    texts = [_text_of(base) for base in cls.mro]
    if any(map(checks_as_an_op_test_does, texts)):
        return True
    # `TestCase` is what every framework calls its plain base, and other frameworks' tests have an `op_type` too.
    is_plain_test = all(name.endswith(".TestCase") for name in unresolved)
    is_test = any("Test" in base.name for base in cls.mro)
    has_op = any("op_type" in base.data for base in cls.mro) or any(map(sets_an_op_type, texts))
    return is_test and has_op and not is_plain_test


def is_method_of_another_test(function: Function, harness: Harness) -> bool:
    """Tell whether a function belongs to a class that has a base from elsewhere, and nothing of an op test about it."""
    scope = function.closure.holder_of("__class__")
    cls = scope.data["__class__"] if scope else None
    return type(cls) is Class and any(map(is_unresolved_base, cls.mro)) and not looks_like_an_op_test(cls, harness)


def may_be_a_check(vm: Machine, harness: Harness, method: str, call: Invocation) -> bool:
    """Tell whether a call to a method that is named like a check has anything of an op test about it."""
    test = call.get(0)
    if type(test) is Instance:
        if "op_type" in test.data or looks_like_an_op_test(test.cls, harness):
            return True
    elif any(not cls.is_library and harness.is_op_test(cls) for cls in vm.classes):  # the object may be one of them
        return True
    parameters = CHECKS[method]
    if any(name in call.keywords for name in parameters):
        return True
    *names, no_grad_set = [call.get(position, default=None) for position in range(1, len(parameters) + 1)]
    return any(isinstance(value, Set) for value in alternatives(no_grad_set)) or any(map(_may_be_names, names))


def _may_be_names(argument: Value) -> bool:
    """Tell whether an argument may be a string or a collection of strings, as the inputs and the outputs are."""
    for value in alternatives(argument):
        items = value.data[ITEMS] if isinstance(value, Collection) else value
        if isinstance(items, str) or (isinstance(items, tuple) and any(isinstance(item, str) for item in items)):
            return True
    return False


def _text_of(cls: Class) -> bytes:
    """Return the text of a class's statement, or no bytes for a class that the project does not define."""
    if cls.site is None or type(cls.site.node) is not form.DefineClass:
        return b""
    return (cls.site.node.body.text or cls.site.origin.source.text).encode(errors="replace")
