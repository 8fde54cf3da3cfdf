"""`pytest`."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.frameworks.guards import EXPECTED_TO_FAIL, Guards
from no_grad_lint.analysis.frameworks.leaks import leave_unknown
from no_grad_lint.analysis.frameworks.unittest import end_of_script, expecting, fail, skip
from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.operators import truth
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Class,
    Function,
    Instance,
    Invocation,
    Native,
    Unknown,
    Value,
)

_PARAM = Class("ParameterSet", (), {})
_VERDICTS = {"skip": "is skipped", "skipif": "is skipped", "xfail": EXPECTED_TO_FAIL}


class Fixtures:
    """They are passed over before each test that may use them."""

    def __init__(self) -> None:
        self.automatic: list[Value] = []
        self.on_request: list[Value] = []
        self.are_requested_by_mark = False

    def declare(self, vm: Machine, options: Invocation) -> Value:
        def decorate(vm: Machine, call: Invocation) -> Value:
            is_automatic = options.get(None, "autouse", False) is not False
            (self.automatic if is_automatic else self.on_request).extend((*call.args, *options.keywords.values()))
            return Unknown("a fixture", *call.args)

        return decorate(vm, options) if options.args else Native(decorate)


def pytest_model(name: str, guards: Guards, fixtures: Fixtures) -> Value:
    """The value of `pytest.<name>`, or ABSENT."""
    fixtures.are_requested_by_mark |= name == "mark.usefixtures"
    if name == "mark.parametrize":
        return Native(lambda vm, call: Native(partial(_parametrize, call), holds=call.values))
    if name.startswith("mark."):
        return Native(partial(_mark, _VERDICTS.get(name.removeprefix("mark."), ""), guards))
    functions: dict[str, Method] = {
        "fail": fail,
        "fixture": fixtures.declare,
        "main": end_of_script,
        "param": lambda vm, call: Instance(_PARAM, {**call.keywords, "values": tuple(call.args)}),
        "raises": partial(expecting, leading=1),
        "skip": skip,
        "warns": partial(expecting, leading=1, is_error=False),
        "xfail": skip,
    }
    return Native(functions[name]) if name in functions else ABSENT


def _mark(verdict: str, guards: Guards, vm: Machine, call: Invocation) -> Value:
    first = vm.pick(call.get(0, "condition", True))
    if isinstance(first, (Class, Function, Native)):  # it is used without parentheses
        return vm.call(guards.decorator(verdict, bool(verdict)), call)
    is_code = isinstance(first, str) and "reason" in call.keywords
    return guards.decorator(verdict, bool(verdict) and truth(vm, Unknown("a condition") if is_code else first), call)


def _parametrize(options: Invocation, vm: Machine, decoration: Invocation) -> Value:
    test, spelled = vm.pick(decoration.get(0)), vm.pick(options.get(0, "argnames"))
    names = tuple(spelled.replace(",", " ").split()) if isinstance(spelled, str) else items_of(vm, spelled)
    if type(test) is Class or isinstance(names, Unknown) or "indirect" in options.keywords:
        return escape(vm, Unknown("`pytest.mark.parametrize`"), test, *options.values)

    def run(vm: Machine, call: Invocation) -> Value:
        def case(row: Value) -> None:
            if type(row := vm.pick(row)) is Instance and row.cls is _PARAM:
                if "marks" in row.data:
                    vm.assumed = {**vm.assumed, Unknown("the marks of a case"): True}
                row = row.data["values"]
            elif isinstance(spelled, str) and len(names) == 1:
                row = (row,)
            items = items_of(vm, row)
            values = [items.another() for _ in names] if isinstance(items, Unknown) else items
            vm.call(test, call.with_args(call.args, call.keywords | dict(zip(map(str, names), values, strict=False))))

        def apart(row: Value) -> None:
            """A case is a test of its own: what it leaves behind may or may not be there for the next."""
            leave_unknown(vm, vm.isolated(partial(vm.cases, partial(case, row))))

        return iterate(vm, options.get(1, "argvalues"), apart)

    return Native(run, is_method=True, holds=(test, *options.values))
