"""Records the calls to `gradient_checker`."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.analysis.analyzer.syntax import nodes_of
from no_grad_lint.analysis.frameworks.guards import Guards
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ITEMS,
    Collection,
    External,
    Instance,
    Invocation,
    Module,
    Value,
    alternatives,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.models.api import Tensor
from no_grad_lint.model.facts import HigherOrderCheck, Span
from no_grad_lint.paddle.harness import GRADIENT_CHECKER_MODULE, HIGHER_ORDER_CHECKS, mentions_a_check


class HigherOrderLog:
    """The distinct calls to `gradient_checker` that the evaluation has reached."""

    def __init__(self, vm: Machine, guards: Guards) -> None:
        self._vm = vm
        self._guards = guards
        self._reached: dict[HigherOrderCheck, None] = {}

    def observe(self, callee: External, call: Invocation) -> None:
        """Record a call if it is to one of the checks of `gradient_checker`."""
        module, _, function = callee.path.rpartition(".")
        if function not in HIGHER_ORDER_CHECKS or not module.endswith(GRADIENT_CHECKER_MODULE) or call.site is None:
            return
        is_guarded = any(guard.applies(self._vm) is True for guard in self._guards.in_force)
        can_fail = not self._vm.may_catch and call.keywords.get("raise_exception") is not False
        check = _describe_check(self._vm, function, call, call.site.name_span, runs=can_fail and not is_guarded)
        self._reached[check] = None

    def checks_in(self, module: Module) -> tuple[HigherOrderCheck, ...]:
        """Return the checks that were reached, followed by those in a module's source that no test reached.

        Of the latter, the API and the inputs are not known.
        """
        checks = list(self._reached)
        if not self._imports_gradient_checker(module):
            return tuple(checks)
        reached_spans = {check.span for check in self._reached}
        for site, _ in nodes_of(module.body, mentions_a_check):
            call = site.node
            if type(call) is form.Call and call.name in HIGHER_ORDER_CHECKS and site.name_span not in reached_spans:
                order, _position = HIGHER_ORDER_CHECKS[call.name]
                checks.append(HigherOrderCheck(site.name_span, call.name, order, api=None, inputs=None))
        return tuple(checks)

    def _imports_gradient_checker(self, module: Module) -> bool:
        return any(importer == module.path and GRADIENT_CHECKER_MODULE in name for importer, name in self._vm.imports)


def _describe_check(vm: Machine, function: str, call: Invocation, span: Span, *, runs: bool) -> HigherOrderCheck:
    """Describe a call to a `gradient_checker` function: the API that computed its `y`, and the tensors in its `x`."""
    order, position = HIGHER_ORDER_CHECKS[function]
    apis = {_api_of(tensor) for tensor in _tensors_in(vm, call.get(position + 1, "y"))}
    names = [_variable_name(tensor) for tensor in _tensors_in(vm, call.get(position, "x"))]
    inputs = None
    if None not in names:
        inputs = tuple(dict.fromkeys(name for name in names if name is not None))
    return HigherOrderCheck(
        span,
        function,
        order,
        api=apis.pop() if len(apis) == 1 else None,
        inputs=inputs,
        input_count=len(names),
        runs=runs,
        op_type=_op_under_test(vm),
    )


def _op_under_test(vm: Machine) -> str | None:
    """Return the `op_type` of the running test, if it has one that is known."""
    if not vm.stack:
        return None
    _, outermost_call = vm.stack[0]
    test = outermost_call.get(0)
    if type(test) is not Instance:
        return None
    return vm.common_answer(optional_attribute(vm, test, "op_type"), _plain_string)


def _tensors_in(vm: Machine, argument: Value) -> Iterator[Value]:
    """Yield every value that an argument may be or hold, given that it is a tensor or a sequence of them."""
    for value in alternatives(vm.narrow(argument)):
        if isinstance(value, Collection):
            value = vm.narrow(value.data[ITEMS])
        for contents in alternatives(value):
            if isinstance(contents, tuple):
                yield from contents
            else:
                yield contents


def _api_of(value: Value) -> str | None:
    return value.api if type(value) is Tensor else None


def _variable_name(value: Value) -> str | None:
    """Return the name that a tensor was given by `paddle.static.data` or `create_parameter`."""
    if type(value) is not Tensor:
        return None
    position = 0 if value.api.endswith(".data") else None
    return _plain_string(value.call.get(position, "name"))


def _plain_string(value: Value) -> str | None:
    return str(value) if isinstance(value, str) else None
