"""Tells an op test from another library's test, where a base that is not evaluated keeps the harness from showing.

Whatever is accepted here must show a sign of an op test to `triage.signs`, or its file would not be evaluated.
"""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.analysis.analyzer.syntax import arguments_for, is_check_call, nodes_of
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
from no_grad_lint.paddle.harness import CHECKS, is_home_of_op_tests, is_named_like_an_op_test
from no_grad_lint.source.imports import module_of_class

_OWNERS_OF_AN_OP_TYPE = ("self", "cls", "self.__class__")


def unseen_bases(cls: Class) -> list[Class]:
    """Return the bases of a class that are not evaluated, except for what a framework gives as its plain `TestCase`."""
    bases = filter(is_unresolved_base, cls.mro)
    return [base for base in bases if not base.name.endswith("TestCase") or _is_from_op_tests(base, cls)]


def looks_like_an_op_test(cls: Class, harness: Harness) -> bool:
    """Tell whether a class is an op test, or has a base that is not evaluated and something particular to op tests."""
    if harness.is_op_test(cls):
        return True
    bases = unseen_bases(cls)
    if any(_is_from_op_tests(base, cls) for base in bases):
        return True
    if not bases:
        return False
    defined = {name for base in cls.mro if base.site for name in base.data}
    has_op = "op_type" in defined
    for node in _nodes_in(cls):
        if type(node) is form.Call and node.name not in defined and _is_spelled_as_a_check(node):
            return True
        has_op = has_op or (type(node) is form.Assign and any(map(_is_own_op_type, node.targets)))
    return has_op and any("Test" in base.name for base in cls.mro)


def is_method_of_another_test(function: Function, harness: Harness) -> bool:
    """Tell whether a function belongs to a class that has a base from elsewhere, and nothing of an op test about it."""
    scope = function.closure.holder_of("__class__")
    cls = scope.data["__class__"] if scope else None
    return type(cls) is Class and any(map(is_unresolved_base, cls.mro)) and not _may_be_an_op_test(cls, harness)


def may_be_a_check(vm: Machine, harness: Harness, method: str, call: Invocation) -> bool:
    """Tell whether a call to a method that is named like a check has anything of an op test about it."""
    test = call.get(0)
    if type(test) is Instance:
        if "op_type" in test.data or _may_be_an_op_test(test.cls, harness):
            return True
    elif any(not cls.is_library and harness.is_op_test(cls) for cls in vm.classes):  # the object may be one of them
        return True
    parameters = CHECKS[method]
    if method != "check_grad" or any(name in call.keywords for name in parameters):
        return True
    inputs, outputs, no_grad_set = (call.get(position, default=None) for position in (1, 2, 3))
    has_a_set = any(isinstance(value, Set) for value in alternatives(no_grad_set))
    return has_a_set or (_may_be_names(inputs) and _may_be_names(outputs))


def _may_be_an_op_test(cls: Class, harness: Harness) -> bool:
    """Tell whether a class looks like an op test, or at least names inputs in a call to a check."""
    if looks_like_an_op_test(cls, harness):
        return True
    return any(type(node) is form.Call and _is_spelled_as_a_check(node) for node in _nodes_in(cls))


def _is_from_op_tests(base: Class, heir: Class) -> bool:
    module = module_of_class(base.name)
    if heir.site and base.name.rpartition(".")[2].startswith("Test"):
        return is_home_of_op_tests(module, heir.site.origin.path)
    return is_named_like_an_op_test(module)


def _nodes_in(cls: Class) -> Iterator[form.Node]:
    """Yield the nodes of those statements of a class and its bases that mention an op or a check."""
    for base in cls.mro:
        if base.site and type(base.site.node) is form.DefineClass:
            body = base.site.node.body
            for site, _ in nodes_of(body, lambda text: "op_type" in text or "_grad" in text, base.site.origin):
                yield site.node


def _is_own_op_type(target: form.Expression) -> bool:
    return any(form.dotted_name(target) == f"{owner}.op_type" for owner in _OWNERS_OF_AN_OP_TYPE)


def _is_spelled_as_a_check(call: form.Call) -> bool:
    """Tell whether a call is spelled as the harness's checks are: with a place, their keywords, or a list of names."""
    if not is_check_call(call):
        return False
    if call.name != "check_grad" or any(keyword.name in CHECKS[call.name] for keyword in call.keywords):
        return True
    for argument in arguments_for("inputs_to_check", call):
        for node in form.descend(argument):
            if type(node) is form.Display and any(type(item) is form.String for item in node.items):
                return True
    return any(_is_a_set(argument) for argument in arguments_for("no_grad_set", call))


def _is_a_set(node: form.Expression) -> bool:
    return (type(node) is form.Display and node.kind == "set") or (type(node) is form.Call and node.name == "set")


def _may_be_names(argument: Value) -> bool:
    """Tell whether an argument may be a string or a collection of strings, as the inputs and the outputs are."""
    for value in alternatives(argument):
        items = value.data[ITEMS] if isinstance(value, Collection) else value
        if isinstance(items, str) or (isinstance(items, tuple) and any(isinstance(item, str) for item in items)):
            return True
    return False
