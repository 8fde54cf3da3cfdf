"""Models pytest's marks, fixtures and assertion helpers."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.frameworks.guards import EXPECTED_TO_FAIL, SKIPPED, Guards
from no_grad_lint.analysis.frameworks.leaks import make_unknown
from no_grad_lint.analysis.frameworks.parameterized import unpack_row
from no_grad_lint.analysis.frameworks.unittest import assert_raises, fail, run_main, skip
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
_MARK_VERDICTS = {"skip": SKIPPED, "skipif": SKIPPED, "xfail": EXPECTED_TO_FAIL}


class Fixtures:
    """The fixtures declared so far.

    They are not evaluated. The runner makes unknown all that they may touch, before each test that may use them.
    """

    def __init__(self) -> None:
        self.autouse: list[Value] = []  # those that apply to every test
        self.on_request: list[Value] = []  # those that apply only to a test that asks for them
        self.are_requested_by_mark = False  # `usefixtures` lets even a `TestCase` request one

    def declare(self, vm: Machine, options: Invocation) -> Value:
        """Model `pytest.fixture`, with or without parentheses."""

        def decorate(vm: Machine, decoration: Invocation) -> Value:
            is_autouse = options.get(None, "autouse", False) is not False
            fixtures = self.autouse if is_autouse else self.on_request
            fixtures.extend(decoration.args)
            fixtures.extend(options.keywords.values())
            return Unknown("a fixture", *decoration.args)

        if options.args:
            return decorate(vm, options)
        return Native(decorate)


def pytest_model(name: str, guards: Guards, fixtures: Fixtures) -> Value:
    """Return the model of `pytest.<name>`, or ABSENT."""
    if name == "mark.usefixtures":
        fixtures.are_requested_by_mark = True
    if name == "mark.parametrize":
        return Native(lambda vm, options: Native(partial(_parametrize, options), holds=options.values))
    if name.startswith("mark."):
        verdict = _MARK_VERDICTS.get(name.removeprefix("mark."), "")
        return Native(partial(_mark, verdict, guards))
    functions: dict[str, Method] = {
        "fail": fail,
        "fixture": fixtures.declare,
        "main": run_main,
        "param": _param,
        "raises": partial(assert_raises, callable_position=1),
        "skip": skip,
        "warns": partial(assert_raises, callable_position=1, is_warning=True),
        "xfail": skip,
    }
    return Native(functions[name]) if name in functions else ABSENT


def _param(vm: Machine, call: Invocation) -> Instance:
    """Model `pytest.param`, which holds one row of `parametrize` and its marks."""
    return Instance(_PARAM, {**call.keywords, "values": tuple(call.args)})


def _mark(verdict: str, guards: Guards, vm: Machine, call: Invocation) -> Value:
    """Model a call to `pytest.mark.<name>`. A mark with an empty `verdict` leaves the test as it is."""
    argument = vm.current_alternative(call.get(0, "condition", True))
    if isinstance(argument, (Class, Function, Native)):  # the mark is used without parentheses
        return vm.call(guards.decorator(verdict, condition=bool(verdict)), call)
    condition: Value
    if not verdict:
        condition = False
    elif isinstance(argument, str) and "reason" in call.keywords:  # pytest evaluates the string as code
        condition = truth(vm, Unknown("a condition"))
    else:
        condition = truth(vm, argument)
    return guards.decorator(verdict, condition, call)


def _parametrize(options: Invocation, vm: Machine, decoration: Invocation) -> Value:
    """Replace a test with one that calls it for each row of `pytest.mark.parametrize`."""
    test = vm.current_alternative(decoration.get(0))
    argnames = vm.current_alternative(options.get(0, "argnames"))
    names = tuple(argnames.replace(",", " ").split()) if isinstance(argnames, str) else items_of(vm, argnames)
    if type(test) is Class or isinstance(names, Unknown) or "indirect" in options.keywords:
        return escape(vm, Unknown("`pytest.mark.parametrize`"), test, *options.values)

    def run_all_cases(vm: Machine, call: Invocation) -> Value:
        def run_case(row: Value) -> None:
            row = vm.current_alternative(row)
            if type(row) is Instance and row.cls is _PARAM:
                if "marks" in row.data:
                    vm.assumed = {**vm.assumed, Unknown("the marks of a case"): True}
                row = row.data["values"]
            elif isinstance(argnames, str) and len(names) == 1:
                row = (row,)
            values = unpack_row(vm, row, len(names))
            parameters = dict(zip(map(str, names), values, strict=False))
            vm.call(test, call.with_args(call.args, call.keywords | parameters))

        def run_case_in_isolation(row: Value) -> None:
            # A case is a test of its own, so what it leaves behind may or may not be there for the next.
            writes = vm.isolated(partial(vm.split_cases, partial(run_case, row)))
            make_unknown(vm, writes)

        return iterate(vm, options.get(1, "argvalues"), run_case_in_isolation)

    return Native(run_all_cases, is_method=True, holds=(test, *options.values))
