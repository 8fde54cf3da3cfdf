"""Calling functions, classes, natives and unknowns."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import islice

import libcst as cst

from no_grad_lint.interpreter.attributes import get_attribute, inherited
from no_grad_lint.interpreter.computations import is_computation, is_on_arrays, may_change
from no_grad_lint.interpreter.containers import forget, special_method
from no_grad_lint.interpreter.machine import Caller, Machine
from no_grad_lint.interpreter.state import LimitReached
from no_grad_lint.interpreter.values import (
    ABSENT,
    OPEN,
    RESULT,
    Bound,
    Call,
    Cells,
    Class,
    Dict,
    Either,
    External,
    Function,
    Generator,
    Instance,
    Native,
    Scope,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.syntax import Site

MAX_CALL_DEPTH = 60
_MAX_RECURSION = 12
_STEPS_PER_COMPUTATION = 1500
_COSTLY_STEPS = 60


def _call_function(vm: Machine, function: Function, call: Call) -> Value:
    site = Site(function.piece, function.node)
    if vm.running is None and is_computation(vm, function, call):  # while a module runs, any call may make a test
        return _compute(vm, function, call, site)
    stack = vm.stack
    is_deep = len(stack) >= _MAX_RECURSION and (
        len(stack) >= MAX_CALL_DEPTH or sum(each.node is function.node for each, _ in stack) >= _MAX_RECURSION
    )
    if is_deep:
        vm.limits.setdefault(site, "its calls go deeper than the limit")
        return Unknown("a call that goes too deep")
    vm.entered.add(site)
    return _enter(vm, function, call)


def _compute(vm: Machine, function: Function, call: Call, site: Site) -> Value:
    """A computation gets a small budget. Once it has spent much to no effect, it is not entered again."""
    if site in vm.costly or len(vm.stack) >= MAX_CALL_DEPTH or is_on_arrays(function, call):
        return _give_up(vm, function, call)
    budget = vm.steps_left
    vm.steps_left = allowance = min(budget, _STEPS_PER_COMPUTATION)
    try:
        result = _enter(vm, function, call)
        if allowance - vm.steps_left > _COSTLY_STEPS and _says_nothing(result):
            vm.costly.add(site)
        return result
    except LimitReached:
        vm.costly.add(site)
    finally:
        vm.steps_left = budget - (allowance - vm.steps_left)
    return _give_up(vm, function, call)


def _says_nothing(result: Value) -> bool:
    parts = (part for each in alternatives(result) for part in (each if isinstance(each, tuple) else [each]))
    return all(type(part) is float or (isinstance(part, Unknown) and not part.is_telling) for part in parts)


def _give_up(vm: Machine, function: Function, call: Call) -> Unknown:
    why = Unknown(f"`{function.data.get('__name__')}`, which is too long a computation to follow")
    for name, value in _bind_arguments(vm, function, call).items():
        if type(value) is Instance:
            for key in (*value.data, OPEN):
                vm.write(value, key, why.another())
        elif isinstance(value, (Cells, Either)) and may_change(function, name):
            forget(vm, value, why)
    vm.opaque_operations += 1
    return why.another()


def _enter(vm: Machine, function: Function, call: Call) -> Value:
    closure, node = function.closure, function.node
    piece, body = function.piece.body_of(node) if isinstance(node, cst.FunctionDef) else (function.piece, node.body)
    scope = Scope(closure.module, piece, closure, _bind_arguments(vm, function, call))
    scope.receiver = call.args[0] if call.args else ABSENT
    if "yield" in piece.text and isinstance(body, cst.BaseSuite) and cst.Yield in piece.kinds_in(body):
        return Generator(body, scope)
    vm.stack.append((function, call))
    try:
        result = vm.eval(body, scope)
    finally:
        vm.stack.pop()
    return result if type(node) is cst.Lambda else vm.or_else(scope.data.get(RESULT, ABSENT), lambda: None)


def _bind_arguments(vm: Machine, function: Function, call: Call) -> dict[str, Value]:
    """Tolerant of a mismatch: a decorator that is not evaluated may add or take arguments."""
    parameters = function.node.params
    positional = [*parameters.posonly_params, *parameters.params]
    bound = {parameter.name.value: arg for parameter, arg in zip(positional, call.args, strict=False)}
    keywords = dict(call.keywords)
    takes_more = parameters.kwonly_params or parameters.star_kwarg or type(parameters.star_arg) is cst.Param
    if len(bound) == len(positional) and not takes_more:
        return bound
    for parameter in (*islice(positional, len(bound), None), *parameters.kwonly_params):
        name = parameter.name.value
        bound[name] = vm.or_else(keywords.pop(name, ABSENT), partial(_omitted, function, call, name))
    if type(parameters.star_arg) is cst.Param:
        extra = tuple(call.args[len(positional) :])
        bound[parameters.star_arg.name.value] = extra if call.more_args is None else call.more_args
    if parameters.star_kwarg is not None:
        others = {} if call.more_keywords is None else {OPEN: call.more_keywords}
        bound[parameters.star_kwarg.name.value] = Dict({**keywords, **others})
    return bound


def _omitted(function: Function, call: Call, name: str) -> Value:
    for unknown in (call.more_keywords, call.more_args):
        if unknown is not None:
            return unknown.another()
    if name in function.defaults:
        return function.defaults[name]
    return Unknown(f"the parameter `{name}`, for which no argument was seen")


def _instantiate(vm: Machine, cls: Class, call: Call) -> Value:
    new = get_attribute(vm, cls, "__new__") if inherited(vm, cls.mro, "__new__") is not ABSENT else None
    instance = Instance(cls) if new is None else vm.call(new, call.with_args([cls, *call.args]))
    if type(instance) is not Instance:
        return instance  # such as what `object.__new__` gives, which is unknown
    if inherited(vm, cls.mro, "__init__") is not ABSENT:
        vm.call(get_attribute(vm, instance, "__init__"), call)
    elif new is None and (call.args or call.keywords):
        forget(vm, instance, Unknown(f"the constructor of `{cls.name}`, which is not evaluated"))
    return instance


def _call_instance(vm: Machine, instance: Instance, call: Call) -> Value:
    if method := special_method(instance, "__call__"):
        return vm.call(method, call)
    return Unknown(f"a call to an instance of `{instance.cls.name}`")


def _call_native(vm: Machine, native: Native, call: Call) -> Value:
    return vm.cases(lambda: native.run(vm, call))


def _call_unknown(vm: Machine, callee: Unknown, call: Call) -> Value:
    vm.opaque_operations += 1
    args = [*call.args, *call.keywords.values()]
    if len(args) == 1 and type(args[0]) is Bound and type(args[0].function) is Native and args[0].function.is_method:
        return args[0]  # a check cannot be called without arguments, so this wraps it, as a decorator does
    if any(isinstance(arg, (Function, Bound)) for arg in args):
        run_callbacks(vm, call)
    result = vm.library.call(vm, callee, call)
    if result is not ABSENT:
        return result
    if type(callee) is External and not is_library(callee.path):
        _forget_all(vm, args, callee)
    return callee.another()


def _forget_all(vm: Machine, values: Iterable[Value], callee: Unknown) -> None:
    for value in values:
        forget(vm, value, callee.another())


def run_callbacks(vm: Machine, call: Call) -> None:
    """Code that is not evaluated is taken to call what it is handed, as `assertRaises(E, f, *args)` does."""
    if call.site is None or type(call.site.node) is not cst.Call:
        return  # a decorator: the function is called later, as itself
    for index, arg in enumerate([*call.args, *call.keywords.values()]):
        target = arg.function if type(arg) is Bound else arg
        is_native_method = type(target) is Native and target.is_method
        if is_native_method or (type(target) is Function and vm.library.is_of_interest(target.text)):
            keywords = call.keywords if index < len(call.args) else {}
            vm.call(arg, call.with_args(call.args[index + 1 :], keywords))


CALLERS: dict[type, Caller] = {
    Function: _call_function,
    Class: _instantiate,
    Instance: _call_instance,
    Native: _call_native,
    Unknown: _call_unknown,
    Either: lambda vm, callee, call: vm.each(callee, lambda each: vm.call(each, call)),
}
