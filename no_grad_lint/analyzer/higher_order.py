"""Describes a call to `gradient_checker`."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.values import ITEMS, Call, Collection, Value, alternatives
from no_grad_lint.model.facts import HigherOrderCheck, Span
from no_grad_lint.paddle.api import Tensor
from no_grad_lint.paddle.harness import HIGHER_ORDER_CHECKS


def describe_higher_order(vm: Machine, function: str, call: Call, span: Span) -> HigherOrderCheck:
    order, position = HIGHER_ORDER_CHECKS[function]
    apis = {each.api if type(each) is Tensor else None for each in _tensors(vm, call.get(position + 1, "y"))}
    names = [_variable_name(each) for each in _tensors(vm, call.get(position, "x"))]
    known = tuple(dict.fromkeys(name for name in names if name is not None))
    return HigherOrderCheck(
        span, function, order, apis.pop() if len(apis) == 1 else None, None if None in names else known
    )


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
