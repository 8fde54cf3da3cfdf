"""`def` and `class` statements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.attributes import inherited
from no_grad_lint.analysis.interpreter.containers import special_method
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.expressions import make_function, with_arguments
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.names import store
from no_grad_lint.analysis.interpreter.state import LimitReached
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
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
    decorators = node.decorators and [vm.eval(each, scope) for each in node.decorators]
    function = make_function(vm, node, scope)
    store(vm, scope, node.name, _decorate(vm, node, decorators, function, scope) if decorators else function)


def define_class(vm: Machine, node: form.DefineClass, scope: Scope) -> None:
    def build(call: Invocation) -> Class:
        call.node = node
        bases = [vm.pick(base) for base in call.args] + [call.more_args] * (call.more_args is not None)
        cell = scope.child()
        body = cell.child("class")
        body.data["__module__"] = scope.module.name
        vm.block(node.body.statements, body)
        return make_class(vm, node.name, bases, body.data, call, cell)

    decorators = [vm.eval(each, scope) for each in node.decorators]
    cls = with_arguments(vm, node.bases, [], scope, lambda call: vm.cases(lambda: build(call)))
    store(vm, scope, node.name, _decorate(vm, node, decorators, cls, scope))


def make_class(
    vm: Machine,
    name: str,
    bases: Sequence[Value],
    namespace: dict[Any, Value],
    call: Invocation,
    cell: Scope | None = None,
) -> Class:
    known = [base if type(base) is Class else _stand_in(base) for base in bases if base is not vm.builtins["object"]]
    if sum(len(base.mro) for base in known) > _MAX_ANCESTORS:
        raise LimitReached(f"a class with more than {_MAX_ANCESTORS} ancestors")
    cls = Class(name, known, namespace, call.site or next((base.site for base in known if base.site), None))
    cls.made_by = vm.running
    vm.classes.append(cls)
    keywords = dict(call.keywords)
    cls.metaclass = keywords.pop("metaclass", cls.metaclass)
    if cell is not None:
        cell.data["__class__"] = cls
    vm.library.defined(vm, cls)
    for key, value in list(namespace.items()):
        if type(value) is Instance and (hook := special_method(value, "__set_name__")):
            vm.apply(hook, cls, key)
    if (subclassed := inherited(vm, cls.mro[1:], "__init_subclass__")) is not ABSENT:
        vm.call(subclassed, call.with_args([cls], keywords))
    if cls.metaclass is not None and cls.metaclass is not vm.external("abc.ABCMeta"):
        escape(vm, Unknown(f"the metaclass of `{name}`"), cls, cls.metaclass, *keywords.values())
    return cls


def _stand_in(base: Value) -> Class:
    name = base.path if type(base) is External else "?" if isinstance(base, Unknown) else "builtins.?"
    reason = f"the base class `{name}`, which is not evaluated" if "?" not in name else "a base that is not evaluated"
    return Class(name, (), {OPEN: Unknown(reason, base)})


def _decorate(
    vm: Machine, node: form.Define | form.DefineClass, decorators: list[Value], value: Value, scope: Scope
) -> Value:
    for decorator in reversed(decorators):
        vm.last_call = Invocation([value], {}, node, scope.origin, scope)
        value = vm.each(vm.call(decorator, vm.last_call), partial(_still_a_class, value))
    return value


def _still_a_class(original: Value, decorated: Value) -> Value:
    """A class that escaped to its decorator is taken to come back, with whatever that did to it."""
    return (
        original if type(original) is Class and isinstance(decorated, Unknown) and OPEN in original.data else decorated
    )
