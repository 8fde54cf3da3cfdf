"""`def` and `class` statements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import libcst as cst

from no_grad_lint.interpreter.attributes import inherited
from no_grad_lint.interpreter.expressions import make_function, with_arguments
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.names import store
from no_grad_lint.interpreter.state import LimitReached
from no_grad_lint.interpreter.values import (
    OPEN,
    Call,
    Class,
    Descriptor,
    External,
    Function,
    Native,
    Scope,
    Unknown,
    Value,
)
from no_grad_lint.source.syntax import Site

_MAX_ANCESTORS = 500


def define_function(vm: Machine, node: cst.FunctionDef, scope: Scope) -> None:
    _decorate(vm, node, make_function(vm, node, scope), scope)


def define_class(vm: Machine, node: cst.ClassDef, scope: Scope) -> None:
    def build(call: Call) -> Class:
        bases = [vm.pick(base) for base in call.args]
        if call.more_args is not None:
            bases.append(call.more_args)
        cell = (scope.parent if scope.is_class and scope.parent else scope).child()
        body = cell.child()
        body.is_class = True
        vm.eval(node.body, body)
        namespace = {"__module__": scope.module.name, **body.data}
        if "metaclass" in call.keywords:
            namespace["__metaclass__"] = call.keywords["metaclass"]
        cell.data["__class__"] = cls = make_class(vm, node.name.value, bases, namespace, call)
        return vm.library.class_defined(cls)

    arguments = [*node.bases, *node.keywords]
    cls = with_arguments(vm, node, arguments, scope, lambda call: vm.cases(lambda: build(call)))
    _decorate(vm, node, cls, scope)


def make_class(vm: Machine, name: str, bases: Sequence[Value], namespace: dict[Any, Value], call: Call) -> Class:
    bases = [_named(vm, base) if type(base) is Native else base for base in bases]
    known = [
        base if isinstance(base, Class) else vm.library.base_class(base)
        for base in bases
        if isinstance(base, (Class, Unknown))
    ]
    if sum(len(base.mro) for base in known) > _MAX_ANCESTORS:
        raise LimitReached(f"a class has more than {_MAX_ANCESTORS} ancestors")
    site = call.site or next((base.site for base in known if base.site), None)
    cls = Class(name, known, namespace, site)
    cls.made_by = vm.running
    for base in known:
        base.subclasses.append(cls)
    hook = inherited(vm, cls.mro[1:], "__init_subclass__")
    if isinstance(hook, (Function, Descriptor)):
        vm.call(hook.function if type(hook) is Descriptor else hook, call.with_args([cls]))
    return cls


def _named(vm: Machine, model: Native) -> External:
    """A type such as `dict` is modelled as a function. As a base it is known only by its name."""
    names = (
        name if "." in name else f"builtins.{name}"
        for table in (vm.builtins, vm.externals)
        for name, each in table.items()
        if each is model
    )
    return External(next(names, "builtins.object"))


def _decorate(vm: Machine, node: cst.FunctionDef | cst.ClassDef, value: Value, scope: Scope) -> None:
    """A decorator that is not evaluated is taken to leave the thing as it is: a skipped test is still judged."""
    for decorator in reversed(node.decorators):
        function = vm.eval(decorator.decorator, scope)
        if not isinstance(function, Unknown):
            result = vm.call(function, Call([value], {}, Site(scope.piece, node), scope))
            value = vm.each(result, partial(_unless_unknown, value))
        elif type(value) is Function and type(decorator.decorator) is cst.Call:
            vm.write(value, OPEN, function)  # it may hand its own arguments on
    store(vm, scope, node.name.value, value)


def _unless_unknown(original: Value, decorated: Value) -> Value:
    return original if isinstance(decorated, Unknown) else decorated
