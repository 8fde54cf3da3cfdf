"""Records the calls to `gradient_checker`."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.analyzer.scan import Found, calls_in
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.reach import Reach
from no_grad_lint.interpreter.values import ITEMS, Call, Class, Collection, External, Value, alternatives
from no_grad_lint.model.facts import HigherOrderCheck, Span
from no_grad_lint.paddle.api import Tensor
from no_grad_lint.paddle.harness import GRADIENT_CHECKER_MODULE, HIGHER_ORDER_CHECKS
from no_grad_lint.source.nodes import called_name


class HigherOrderLog:
    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._reach = Reach(vm, lambda text: "grad_check" in text)
        self._reached: dict[HigherOrderCheck, None] = {}

    def might_be_made_by(self, cls: Class) -> bool:
        paths = {holder.site.piece.path for holder in cls.mro if holder.site}
        return any(map(self._names_the_checker, paths)) and self._reach.might_run(cls)

    def _names_the_checker(self, path: str) -> bool:
        return GRADIENT_CHECKER_MODULE.encode() in self._vm.resolver.files.read(path)

    def observe(self, callee: External, call: Call) -> None:
        module, _, name = callee.path.rpartition(".")
        if name in HIGHER_ORDER_CHECKS and module.endswith(GRADIENT_CHECKER_MODULE) and call.site:
            self._reached[_describe(self._vm, name, call, call.site.name_span)] = None

    def checks(self, path: str, nodes: list[Found]) -> tuple[HigherOrderCheck, ...]:
        """Those observed, and with no API those in the file that no test reached."""
        spans = {check.span for check in self._reached}
        unreached = [
            HigherOrderCheck(found.site.name_span, name, HIGHER_ORDER_CHECKS[name][0], None, None)
            for call, found in (calls_in(nodes) if self._names_the_checker(path) else ())
            if (name := called_name(call) or "") in HIGHER_ORDER_CHECKS and found.site.name_span not in spans
        ]
        return (*self._reached, *unreached)


def _describe(vm: Machine, function: str, call: Call, span: Span) -> HigherOrderCheck:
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
