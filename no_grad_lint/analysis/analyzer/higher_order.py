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
    def __init__(self, vm: Machine, guards: Guards) -> None:
        self._vm, self._guards = vm, guards
        self._reached: dict[HigherOrderCheck, None] = {}

    def observe(self, callee: External, call: Invocation) -> None:
        module, _, name = callee.path.rpartition(".")
        if name in HIGHER_ORDER_CHECKS and module.endswith(GRADIENT_CHECKER_MODULE) and call.site:
            is_guarded = any(guard.applies(self._vm) is True for guard in self._guards.in_force)
            can_fail = not self._vm.is_handling and call.keywords.get("raise_exception") is not False
            runs = can_fail and not is_guarded
            self._reached[_describe(self._vm, name, call, call.site.name_span, runs)] = None

    def checks(self, module: Module) -> tuple[HigherOrderCheck, ...]:
        """Those observed, and with no API those in the file that no test reached."""
        spans = {check.span for check in self._reached}
        is_imported = any(GRADIENT_CHECKER_MODULE in name for path, name in self._vm.imports if path == module.path)
        unreached = [
            HigherOrderCheck(site.name_span, node.name, HIGHER_ORDER_CHECKS[node.name][0], None, None)
            for site, _ in (nodes_of(module.body, mentions_a_check) if is_imported else ())
            if type(node := site.node) is form.Call and node.name in HIGHER_ORDER_CHECKS and site.name_span not in spans
        ]
        return (*self._reached, *unreached)


def _describe(vm: Machine, function: str, call: Invocation, span: Span, runs: bool) -> HigherOrderCheck:
    order, position = HIGHER_ORDER_CHECKS[function]
    apis = {each.api if type(each) is Tensor else None for each in _tensors(vm, call.get(position + 1, "y"))}
    names = [_variable_name(each) for each in _tensors(vm, call.get(position, "x"))]
    known = tuple(dict.fromkeys(name for name in names if name is not None))
    return HigherOrderCheck(
        span,
        function,
        order,
        api=apis.pop() if len(apis) == 1 else None,
        inputs=None if None in names else known,
        input_count=len(names),
        runs=runs,
        op_type=_op_under_test(vm),
    )


def _op_under_test(vm: Machine) -> str | None:
    test = vm.stack[0][1].get(0) if vm.stack else None
    if type(test) is not Instance:
        return None
    return vm.agreed(optional_attribute(vm, test, "op_type"), lambda op: str(op) if isinstance(op, str) else None)


def _tensors(vm: Machine, value: Value) -> Iterator[Value]:
    """One tensor, or those of a list."""
    for each in alternatives(vm.narrow(value)):
        for items in alternatives(vm.narrow(each.data[ITEMS]) if isinstance(each, Collection) else each):
            yield from items if isinstance(items, tuple) else (items,)


def _variable_name(value: Value) -> str | None:
    """The name given to `paddle.static.data` or `create_parameter`."""
    if type(value) is not Tensor:
        return None
    name = value.call.get(0 if value.api.endswith(".data") else None, "name")
    return str(name) if isinstance(name, str) else None
