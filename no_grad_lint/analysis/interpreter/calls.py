"""Calls functions, classes, natives and unknowns."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter.attributes import inherited
from no_grad_lint.analysis.interpreter.containers import special_method
from no_grad_lint.analysis.interpreter.escape import Footprint, escape, lend
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Caller, CallPolicy, Machine
from no_grad_lint.analysis.interpreter.state import LimitReached
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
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

_MAX_CALL_DEPTH = 60
_MAX_RECURSION = 12
_STEPS_PER_BUDGETED_CALL = 600
_COSTLY_STEPS = 100  # a function's policy is reconsidered if a budgeted call takes more, only to return unknowns
_LONG_BODY_NODES = 40  # a body with no more nodes than this, and no loop, is always evaluated


def _call_function(vm: Machine, function: Function, call: Invocation) -> Value:
    """Call one of the program's functions, and return its result, or the generator that will run its body."""
    code = function.code
    stack = vm.stack
    statements, flow = code.body.lowered
    if flow == "irregular" or (code.is_async and flow != "plain"):
        return escape(vm, Unknown(f"`{code.name}`, a generator that is not evaluated"), function, *call.values)
    if len(stack) >= _MAX_RECURSION and (
        len(stack) >= _MAX_CALL_DEPTH or sum(caller.code is code for caller, _ in stack) >= _MAX_RECURSION
    ):
        return Footprint.of_call(vm, function, call).apply(Unknown("calls that go deeper than the limit"))

    variables = _bind_arguments(vm, function, call)
    scope = Scope(function.closure.module, function.origin, function.closure, variables)
    receiver = call.args[0] if call.args else ABSENT
    scope.receiver = receiver
    if flow == "generator" or code.is_async:
        is_guarded = flow == "generator" and not effects_of(statements).kinds.isdisjoint((form.Try, form.With))
        produce = partial(_produce_items, vm, function, scope)
        return Generator(produce, function, *call.values, is_guarded=is_guarded)

    # A call on a class, or on the running test, is always evaluated. The test is the outermost call's receiver.
    is_always_evaluated = type(receiver) is Class
    if type(receiver) is Instance:
        if stack:
            _, outermost_call = stack[0]
            if outermost_call.args:
                is_always_evaluated = receiver is outermost_call.args[0]
        else:
            is_always_evaluated = vm.running_module is None
    if is_always_evaluated:
        result = _run_body(vm, function, call, scope, statements)
    else:
        result = _call_by_policy(vm, function, call, scope)
    if isinstance(receiver, Instance) and OTHER_KEYS in receiver.data and RESULT in scope.data:
        return Unknown(f"`{code.name}`, which code that is not evaluated may have replaced", result)
    return result


def _run_body(vm: Machine, function: Function, call: Invocation, scope: Scope, statements: form.Block) -> Value:
    """Evaluate a function's body in a scope that has its arguments, and return its result."""
    vm.entered.add(function)
    vm.calls_entered += 1
    vm.stack.append((function, call))
    try:
        vm.block(statements, scope)
    finally:
        vm.stack.pop()
    result = scope.data.get(RESULT)
    if type(result) is Either:
        return vm.or_else(result, lambda: None)
    return result


def _call_by_policy(vm: Machine, function: Function, call: Invocation, scope: Scope) -> Value:
    """Evaluate a call as far as the function's `CallPolicy` allows, and pass over it otherwise.

    Tests compute their expected outputs in long functions, which are not worth evaluating. Passing over other code
    by mistake costs only precision.
    """
    statements = function.code.body.statements
    policy = vm.call_policies.get(function.code)
    if policy is None:
        policy = vm.call_policies[function.code] = _initial_policy(vm, function, call)
    # The budget is waived at a module's top level, since what a module computes may name its tests.
    if policy == "evaluated" or (policy == "budgeted" and vm.running_module):
        return _run_body(vm, function, call, scope, statements)

    # The unknowns that cannot be None are a library's objects, such as arrays.
    has_opaque_data = any(isinstance(value, Unknown) and not value.may_be_none for value in call.values)
    if policy == "budgeted" or (policy == "budgeted on known data" and not has_opaque_data):
        steps_before = vm.steps_left
        budget = min(steps_before, _STEPS_PER_BUDGETED_CALL)
        vm.steps_left = budget
        try:
            result = _run_body(vm, function, call, scope, statements)
            if budget - vm.steps_left > _COSTLY_STEPS and _is_uninformative(result):
                footprint = Footprint.of_call(vm, function, call)
                if footprint.is_self_contained and not footprint.changes_a_dict:
                    vm.call_policies[function.code] = "passed over"
                else:
                    vm.call_policies[function.code] = "evaluated"
            return result
        except LimitReached:
            vm.call_policies[function.code] = "passed over"
        finally:
            steps_used = budget - vm.steps_left
            vm.steps_left = steps_before - steps_used
    why = Unknown(f"`{function.code.name}`, which is too long a computation to follow")
    return Footprint.of_call(vm, function, call).apply(why)


def _is_uninformative(result: Value) -> bool:
    """Tell whether a result is made of unknowns that can decide no fact, perhaps with some numbers."""
    has_unknown = False
    for alternative in alternatives(result):
        parts = alternative if isinstance(alternative, tuple) else (alternative,)
        for part in parts:
            if isinstance(part, Unknown) and not part.is_informative:
                has_unknown = True
            elif type(part) not in (int, float):
                return False
    return has_unknown


def _initial_policy(vm: Machine, function: Function, call: Invocation) -> CallPolicy:
    """Choose how to treat calls to a function, from its body and all that its first call may reach."""
    effects = effects_of(function.code.body.statements)
    is_long = form.Loop in effects.kinds or len(effects.nodes) > _LONG_BODY_NODES
    if not is_long or vm.library.is_of_interest(effects):
        return "evaluated"
    footprint = Footprint.of_call(vm, function, call)
    if any(reached.is_reflective or vm.library.is_of_interest(reached) for reached in footprint.effects.values()):
        return "evaluated"
    if footprint.is_self_contained and not effects.may_build_names:
        return "budgeted on known data"
    return "budgeted"


def _produce_items(vm: Machine, function: Function, scope: Scope, turn: Turn) -> Value:
    """Run the body of a generator function or a coroutine. A coroutine's one item is its result."""
    vm.entered.add(function)
    jump = run_yielding(vm, function.code.body.statements, scope, turn)
    if function.code.is_async:
        result = vm.or_else(scope.data.get(RESULT, ABSENT), lambda: None)
        return turn(result)
    return jump


def run_yielding(vm: Machine, statements: form.Block, scope: Scope, turn: Turn) -> Value:
    """Run a generator's body, calling `turn` at each `yield`. Return the Jump with which `turn` stopped it, or None."""
    last_jump = Cells({RESULT: None})

    def on_yield(item: Value) -> Value:
        jump = turn(item)
        vm.write(last_jump, RESULT, jump)
        return vm.map_alternatives(jump, lambda alternative: None if alternative is None else Jump.RETURN)

    scope.on_yield = on_yield
    vm.block(statements, scope)
    return vm.narrow(last_jump.data[RESULT])


def _bind_arguments(vm: Machine, function: Function, call: Invocation) -> dict[str, Value]:
    """Return the value of each of the function's parameters in this call."""
    signature = function.code.signature
    positional = signature.positional
    variables = dict(zip(positional, call.args))  # noqa: B905  (`strict=` would double the cost)
    is_all_positional = not (signature.keyword_only or signature.double_star or signature.star)
    if len(call.args) == len(positional) and is_all_positional and not call.keywords:
        return variables

    keywords = dict(call.keywords)
    for name in (*positional[len(variables) :], *signature.keyword_only):
        if name in keywords and name not in positional[: signature.positional_only]:
            variables[name] = keywords.pop(name)
        else:
            variables[name] = _omitted_argument(vm, function, call, name)
    extra_args = tuple(call.args[len(positional) :])
    if signature.star:
        if call.unknown_args is None:
            variables[signature.star] = extra_args
        else:
            variables[signature.star] = call.unknown_args.derive(extra_args)
    if signature.double_star:
        extra_keywords = Dict(keywords)
        if call.unknown_keywords is not None:
            extra_keywords.data[OTHER_KEYS] = call.unknown_keywords
        variables[signature.double_star] = extra_keywords
    if (extra_args and not signature.star) or (keywords and not signature.double_star):
        vm.expect(ABSENT, "a parameter", TypeError)
    return variables


def _omitted_argument(vm: Machine, function: Function, call: Invocation, name: str) -> Value:
    """Return a parameter's default, or an unknown if an undetermined `*` or `**` may supply the argument."""
    default = function.defaults.get(name, ABSENT)
    if call.unknown_keywords is not None:
        return call.unknown_keywords.derive(default)
    if call.unknown_args is not None:
        return call.unknown_args.derive(default)
    return vm.expect(default, name, TypeError)


def _instantiate(vm: Machine, cls: Class, call: Invocation) -> Value:
    new_method = inherited(vm, cls.mro, "__new__")
    if new_method is ABSENT:
        instance: Value = Instance(cls)
    else:
        instance = vm.call(new_method, call.with_args([cls, *call.args]))
    if type(instance) is not Instance:
        return instance
    if inherited(vm, cls.mro, "__init__") is not ABSENT:
        vm.call(special_method(instance, "__init__"), call)
    elif new_method is ABSENT and (call.args or call.keywords):
        why = Unknown(f"the constructor of `{cls.name}`, which is not evaluated")
        if EXCEPTIONS["BaseException"] in cls.mro:  # an exception only stores its arguments
            other_attributes = why.derive(*call.values)
        else:
            other_attributes = escape(vm, why, *call.values)
        vm.write(instance, OTHER_KEYS, other_attributes)
    return instance


def _call_manager(vm: Machine, manager: Manager, decoration: Invocation) -> Value:
    """Apply a context manager as a decorator, and return the wrapper that runs the function within it."""
    function = vm.narrow(decoration.get(0))
    if not isinstance(function, (Function, Native)):
        return escape(vm, Unknown("a context manager used as a decorator"), manager, function)

    def wrapper(vm: Machine, call: Invocation) -> Value:
        outcome = Cells({RESULT: None})
        manager.around(lambda _: vm.write(outcome, RESULT, vm.call(function, call)))
        return outcome.data[RESULT]

    return Native(wrapper, is_method=True, holds=(manager, function))


def _call_native(vm: Machine, native: Native, call: Invocation) -> Value:
    """Run a model, within `split_cases` if it may ask which alternative of an Either holds."""
    result = vm.split_cases(partial(native.run, vm, call)) if native.may_need_cases else native.run(vm, call)
    if result is ABSENT:  # the model returned an argument that was not passed
        return vm.expect(result, "an argument", TypeError)
    return result


def _call_bound(vm: Machine, method: Bound, call: Invocation) -> Value:
    return vm.call(method.function, call.with_args([method.receiver, *call.args]))


def _call_descriptor(vm: Machine, descriptor: Descriptor, call: Invocation) -> Value:
    return vm.call(descriptor.function, call)


def _call_either(vm: Machine, callee: Either, call: Invocation) -> Value:
    return vm.map_alternatives(callee, lambda alternative: vm.call(alternative, call))


def _call_other(vm: Machine, callee: Value, call: Invocation) -> Value:
    """Call a value whose type has no entry of its own in `CALLERS`. Most often it is an unknown."""
    if not isinstance(callee, Unknown):
        if isinstance(callee, Constant):
            return callee.called()
        if method := special_method(callee, "__call__"):
            return vm.call(method, call)
        return escape(vm, Unknown("a call that is not evaluated"), callee, *call.values)
    modelled_result = vm.library.call(vm, callee, call)
    if modelled_result is not ABSENT:
        return modelled_result
    if callee.is_nonmutating and not (type(callee) is Member and callee.name in MUTATORS):
        result = lend(vm, callee, callee, *call.values)
        result.varies_by_run &= all(value.varies_by_run for value in call.values if isinstance(value, Unknown))
        return result
    callee.keep(*call.values)
    result = escape(vm, callee, callee, *call.values)
    result.returned_by = callee
    return result


CALLERS: dict[type, Caller] = {
    Bound: _call_bound,
    Class: _instantiate,
    Descriptor: _call_descriptor,
    Either: _call_either,
    Function: _call_function,
    Manager: _call_manager,
    Native: _call_native,
    object: _call_other,
}
