"""Runs `def` and `class` statements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.attributes import inherited
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.containers import special_method
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.expressions import make_function, with_arguments
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.names import store
from no_grad_lint.analysis.interpreter.state import LimitReached
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
    Class,
    External,
    Instance,
    Invocation,
    Scope,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form

_MAX_ANCESTORS = 500


def define_function(vm: Machine, node: form.Define, scope: Scope) -> None:
    """Run a `def` statement."""
    if node.decorators:
        decorators = [vm.eval(decorator, scope) for decorator in node.decorators]
        function = _decorate(vm, node, decorators, make_function(vm, node, scope), scope)
    else:
        function = make_function(vm, node, scope)
    store(vm, scope, node.name, function)


def define_class(vm: Machine, node: form.DefineClass, scope: Scope) -> None:
    """Run a `class` statement, once for each combination of the alternatives of its bases."""

    def build(call: Invocation) -> Class:
        call.node = node  # so that the class's site is the statement, and not its list of bases
        bases = [vm.current_alternative(base) for base in call.args]
        if call.unknown_args is not None:
            bases.append(call.unknown_args)
        class_cell = scope.child()
        body_scope = class_cell.child("class")
        body_scope.data["__module__"] = scope.module.name
        vm.block(node.body.statements, body_scope)
        return make_class(vm, node.name, bases, body_scope.data, call, class_cell)

    decorators = [vm.eval(decorator, scope) for decorator in node.decorators]
    cls = with_arguments(vm, node.bases, [], scope, lambda call: vm.split_cases(lambda: build(call)))
    store(vm, scope, node.name, _decorate(vm, node, decorators, cls, scope))


def make_class(
    vm: Machine,
    name: str,
    bases: Sequence[Value],
    namespace: dict[Any, Value],
    call: Invocation,
    cell: Scope | None = None,
) -> Class:
    """Create a class as `type(name, bases, namespace)` does, and run its hooks. A metaclass is not evaluated.

    `call` gives the site and the class keywords. `cell` is the scope in which the methods look for `__class__`.
    """
    base_classes = []
    for base in bases:
        if base is not vm.builtins["object"]:
            base_classes.append(base if type(base) is Class else _stand_in_for(base))
    ancestors = sum(len(base.mro) for base in base_classes)
    if ancestors > _MAX_ANCESTORS:
        raise LimitReached(f"a class with more than {_MAX_ANCESTORS} ancestors")
    BUDGET.charge(20 + ancestors)
    site = call.site or next((base.site for base in base_classes if base.site), None)
    cls = Class(name, base_classes, namespace, site)
    cls.made_by = vm.running_module
    vm.classes.append(cls)
    keywords = dict(call.keywords)
    cls.metaclass = keywords.pop("metaclass", cls.metaclass)
    if cell is not None:
        cell.data["__class__"] = cls
    vm.library.defined(vm, cls)

    for key, value in list(namespace.items()):
        if type(value) is Instance and (set_name := special_method(value, "__set_name__")):
            vm.apply(set_name, cls, key)
    init_subclass = inherited(vm, cls.mro[1:], "__init_subclass__")
    if init_subclass is not ABSENT:
        vm.call(init_subclass, call.with_args([cls], keywords))
    if cls.metaclass is not None and cls.metaclass is not vm.external("abc.ABCMeta"):
        escape(vm, Unknown(f"the metaclass of `{name}`"), cls, cls.metaclass, *keywords.values())
    return cls


def _stand_in_for(base: Value) -> Class:
    """Return a class that may have any attribute, to take the place of a base that is not evaluated."""
    if type(base) is External:
        name = base.path
    elif isinstance(base, Unknown):
        name = "?"
    else:
        name = "builtins.?"
    reason = "a base that is not evaluated"
    if "?" not in name:
        reason = f"the base class `{name}`, which is not evaluated"
    return Class(name, (), {OTHER_KEYS: Unknown(reason, base)})


def _decorate(
    vm: Machine, node: form.Define | form.DefineClass, decorators: list[Value], value: Value, scope: Scope
) -> Value:
    """Apply decorators to a function or a class, innermost first, and return the result."""
    for decorator in reversed(decorators):
        vm.last_call = Invocation([value], {}, node, scope.origin, scope)
        decorated = vm.call(decorator, vm.last_call)
        value = vm.map_alternatives(decorated, partial(_recover_class, value))
    return value


def _recover_class(original: Value, decorated: Value) -> Value:
    """Return what a decorator returned, or the `original` class if the decorator is unknown code.

    Such a decorator is assumed to return the class that escaped to it, with whatever it did to it.
    """
    if type(original) is Class and isinstance(decorated, Unknown) and OTHER_KEYS in original.data:
        return original
    return decorated
