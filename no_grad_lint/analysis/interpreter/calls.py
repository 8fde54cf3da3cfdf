"""Calling functions, classes, natives and unknowns."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter.attributes import inherited
from no_grad_lint.analysis.interpreter.containers import special_method
from no_grad_lint.analysis.interpreter.escape import Footprint, escape, lend
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Caller, Machine, Worth
from no_grad_lint.analysis.interpreter.state import LimitReached
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
    RESULT,
    Bound,
    Cells,
    Class,
    Constant,
    Descriptor,
    Dict,
    Either,
    Function,
    Generator,
    Instance,
    Invocation,
    Jump,
    Manager,
    Member,
    Native,
    Scope,
    Turn,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import effects_of
from no_grad_lint.analysis.lowered.flows import MUTATORS

MAX_CALL_DEPTH = 60
_MAX_RECURSION = 12
_STEPS_PER_COMPUTATION = 600
_COSTLY_STEPS = 100
_LONG_BODY = 40  # nodes


def _call_function(vm: Machine, function: Function, call: Invocation) -> Value:
    code, stack = function.code, vm.stack
    statements, flow = code.body.lowered
    if flow == "irregular" or (code.is_async and flow != "plain"):
        return escape(vm, Unknown(f"`{code.name}`, a generator that is not evaluated"), function, *call.values)
    if len(stack) >= _MAX_RECURSION and (
        len(stack) >= MAX_CALL_DEPTH or sum(each.code is code for each, _ in stack) >= _MAX_RECURSION
    ):
        return Footprint.of_call(vm, function, call).apply(Unknown("calls that go deeper than the limit"))
    scope = Scope(function.closure.module, function.origin, function.closure, _bind_arguments(vm, function, call))
    scope.receiver = receiver = call.args[0] if call.args else ABSENT
    if flow == "generator" or code.is_async:
        is_guarded = flow == "generator" and not effects_of(statements).kinds.isdisjoint((form.Try, form.With))
        return Generator(partial(_produce, vm, function, scope), function, *call.values, is_guarded=is_guarded)
    is_the_tests_own = receiver is (stack[0][1].args or [None])[0] if stack else vm.running is None
    if type(receiver) is Class or (type(receiver) is Instance and is_the_tests_own):
        result = _enter(vm, function, call, scope, statements)
    else:
        result = _compute(vm, function, call, scope)
    if isinstance(receiver, Instance) and OPEN in receiver.data and RESULT in scope.data:
        return Unknown(f"`{code.name}`, which code that is not evaluated may have replaced", result)
    return result


def _enter(vm: Machine, function: Function, call: Invocation, scope: Scope, statements: form.Block) -> Value:
    vm.entered.add(function)
    vm.entries += 1
    vm.stack.append((function, call))
    try:
        vm.block(statements, scope)
    finally:
        vm.stack.pop()
    result = scope.data.get(RESULT)
    return vm.or_else(result, lambda: None) if type(result) is Either else result


def _compute(vm: Machine, function: Function, call: Invocation, scope: Scope) -> Value:
    """A reference computation is not worth its cost. Passing over other code by mistake costs only precision."""
    statements = function.code.body.statements
    if (worth := vm.worth.get(function.code)) is None:
        worth = vm.worth[function.code] = _worth(vm, function, call)
    if worth == "all" or (worth == "some" and vm.running):  # what a module computes may name its tests
        return _enter(vm, function, call, scope, statements)
    has_opaque_data = any(isinstance(each, Unknown) and not each.may_be_none for each in call.values)
    if worth == "some" or (worth == "known data" and not has_opaque_data):
        budget = vm.steps_left
        vm.steps_left = allowance = min(budget, _STEPS_PER_COMPUTATION)
        try:
            result = _enter(vm, function, call, scope, statements)
            if allowance - vm.steps_left > _COSTLY_STEPS and _says_nothing(result):
                footprint = Footprint.of_call(vm, function, call)
                is_apart = footprint.is_self_contained and not footprint.changes_a_dict
                vm.worth[function.code] = "nothing" if is_apart else "all"
            return result
        except LimitReached:
            vm.worth[function.code] = "nothing"
        finally:
            vm.steps_left = budget - (allowance - vm.steps_left)
    why = Unknown(f"`{function.code.name}`, which is too long a computation to follow")
    return Footprint.of_call(vm, function, call).apply(why)


def _says_nothing(result: Value) -> bool:
    parts = [part for each in alternatives(result) for part in (each if isinstance(each, tuple) else [each])]
    return any(isinstance(part, Unknown) for part in parts) and all(
        type(part) in (int, float) or (isinstance(part, Unknown) and not part.is_telling) for part in parts
    )


def _worth(vm: Machine, function: Function, call: Invocation) -> Worth:
    effects = effects_of(function.code.body.statements)
    is_long = form.Loop in effects.kinds or len(effects.nodes) > _LONG_BODY
    if not is_long or vm.library.is_of_interest(effects):
        return "all"
    footprint = Footprint.of_call(vm, function, call)
    if any(each.is_reflective or vm.library.is_of_interest(each) for each in footprint.effects.values()):
        return "all"
    return "known data" if footprint.is_self_contained and not effects.spells_names else "some"


def _produce(vm: Machine, function: Function, scope: Scope, turn: Turn) -> Value:
    vm.entered.add(function)
    jump = run_yielding(vm, function.code.body.statements, scope, turn)
    if function.code.is_async:  # its one item is its result
        return turn(vm.or_else(scope.data.get(RESULT, ABSENT), lambda: None))
    return jump


def run_yielding(vm: Machine, statements: form.Block, scope: Scope, turn: Turn) -> Value:
    """Run a generator's body, with the consumer's turn at each `yield`. Gives the Jump with which that stopped it."""
    stopped = Cells({RESULT: None})

    def on_yield(item: Value) -> Value:
        vm.write(stopped, RESULT, jump := turn(item))
        return vm.each(jump, lambda each: None if each is None else Jump.RETURN)

    scope.on_yield = on_yield
    vm.block(statements, scope)
    return vm.narrow(stopped.data[RESULT])


def _bind_arguments(vm: Machine, function: Function, call: Invocation) -> dict[str, Value]:
    signature = function.code.signature
    positional = signature.positional
    bound = dict(zip(positional, call.args))  # noqa: B905  (the keyword would double the cost)
    takes_more = signature.keyword_only or signature.double_star or signature.star
    if len(call.args) == len(positional) and not takes_more and not call.keywords:
        return bound
    keywords = dict(call.keywords)
    for name in (*positional[len(bound) :], *signature.keyword_only):
        is_given = name in keywords and name not in positional[: signature.positional_only]
        bound[name] = keywords.pop(name) if is_given else _omitted(vm, function, call, name)
    extra = tuple(call.args[len(positional) :])
    if signature.star:
        bound[signature.star] = extra if call.more_args is None else call.more_args.another(extra)
    if signature.double_star:
        others = {} if call.more_keywords is None else {OPEN: call.more_keywords}
        bound[signature.double_star] = Dict({**keywords, **others})
    if (extra and not signature.star) or (keywords and not signature.double_star):
        vm.expect(ABSENT, "a parameter", TypeError)
    return bound


def _omitted(vm: Machine, function: Function, call: Invocation, name: str) -> Value:
    default = function.defaults.get(name, ABSENT)
    for unknown in (call.more_keywords, call.more_args):
        if unknown is not None:
            return unknown.another(default)
    return vm.expect(default, name, TypeError)


def _instantiate(vm: Machine, cls: Class, call: Invocation) -> Value:
    new = inherited(vm, cls.mro, "__new__")
    instance = Instance(cls) if new is ABSENT else vm.call(new, call.with_args([cls, *call.args]))
    if type(instance) is not Instance:
        return instance
    if inherited(vm, cls.mro, "__init__") is not ABSENT:
        vm.call(special_method(instance, "__init__"), call)
    elif new is ABSENT and (call.args or call.keywords):
        why = Unknown(f"the constructor of `{cls.name}`, which is not evaluated")
        is_exception = EXCEPTIONS["BaseException"] in cls.mro
        vm.write(instance, OPEN, why.another(*call.values) if is_exception else escape(vm, why, *call.values))
    return instance


def _call_manager(vm: Machine, manager: Manager, decoration: Invocation) -> Value:
    """As a decorator."""
    function = vm.narrow(decoration.get(0))
    if not isinstance(function, (Function, Native)):
        return escape(vm, Unknown("a context manager used as a decorator"), manager, function)

    def run(vm: Machine, call: Invocation) -> Value:
        outcome = Cells({RESULT: None})
        manager.around(lambda _: vm.write(outcome, RESULT, vm.call(function, call)))
        return outcome.data[RESULT]

    return Native(run, is_method=True, holds=(manager, function))


def _call_native(vm: Machine, native: Native, call: Invocation) -> Value:
    result = vm.cases(partial(native.run, vm, call)) if native.may_pick else native.run(vm, call)
    return vm.expect(result, "an argument", TypeError) if result is ABSENT else result


def _call_other(vm: Machine, callee: Value, call: Invocation) -> Value:
    if not isinstance(callee, Unknown):
        if isinstance(callee, Constant):
            return callee.called()
        if method := special_method(callee, "__call__"):
            return vm.call(method, call)
        return escape(vm, Unknown("a call that is not evaluated"), callee, *call.values)
    if (result := vm.library.call(vm, callee, call)) is not ABSENT:
        return result
    if callee.is_tame and not (type(callee) is Member and callee.name in MUTATORS):
        result = lend(vm, callee, callee, *call.values)
        result.is_free &= all(each.is_free for each in call.values if isinstance(each, Unknown))
        return result
    callee.keep(*call.values)
    result = escape(vm, callee, callee, *call.values)
    result.maker = callee
    return result


CALLERS: dict[type, Caller] = {
    Bound: lambda vm, bound, call: vm.call(bound.function, call.with_args([bound.receiver, *call.args])),
    Class: _instantiate,
    Descriptor: lambda vm, descriptor, call: vm.call(descriptor.function, call),
    Either: lambda vm, callee, call: vm.each(callee, lambda each: vm.call(each, call)),
    Function: _call_function,
    Manager: _call_manager,
    Native: _call_native,
    object: _call_other,
}
