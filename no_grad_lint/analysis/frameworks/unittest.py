"""`unittest`."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.frameworks.guards import EXPECTED_TO_FAIL, SKIP_TEST, Guards
from no_grad_lint.analysis.interpreter.attributes import set_attribute
from no_grad_lint.analysis.interpreter.builtins import look_at
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS, is_a
from no_grad_lint.analysis.interpreter.handling import matches, run_suppressing
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.operators import negate, truth
from no_grad_lint.analysis.interpreter.state import throw
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Cells,
    Class,
    Descriptor,
    Instance,
    Invocation,
    Manager,
    Native,
    Turn,
    Unknown,
    Value,
)

CLEANUPS = "__cleanups__"  # a tuple of what to call, the last first
TESTS_RAN = Class("SystemExit", (EXCEPTIONS["BaseException"],), {})  # what `unittest.main()` raises
# What the runner calls, besides the hooks that are modelled. A project's override of one is passed over.
RUNNER_METHODS = frozenset(
    {"run", "__call__", "debug", "id", "shortDescription", "countTestCases", "defaultTestResult", "doCleanups"}
    | {"doClassCleanups", "_callSetUp", "_callTestMethod", "_callTearDown", "_callCleanup"}
    | {"__new__", "asyncSetUp", "asyncTearDown", "setup", "teardown"}
)
_ASSERTIONS = (
    *("AlmostEqual", "CountEqual", "DictEqual", "Equal", "Equals", "False", "Greater", "GreaterEqual", "In", "Is"),
    *("IsInstance", "IsNone", "IsNot", "IsNotNone", "Less", "LessEqual", "ListEqual", "Logs", "NotAlmostEqual"),
    *("NotEqual", "NotIn", "NotIsInstance", "Regex", "SequenceEqual", "SetEqual", "True", "TupleEqual"),
)


def method(run: Method) -> Native:
    return Native(run, is_method=True)


def fail(vm: Machine, call: Invocation | None = None) -> Value:
    vm.throw(Instance(EXCEPTIONS["AssertionError"]))


def skip(vm: Machine, call: Invocation) -> None:
    vm.throw_unless_lifted(Instance(SKIP_TEST))


def expecting(vm: Machine, call: Invocation, leading: int, *, is_error: bool = True) -> Value:
    """`assertRaises` and its kin: a context manager, or given a callable after `leading` arguments, a call to it."""
    details = Unknown("what an assertion caught", is_tame=True)

    def around(inside: Turn) -> Value:
        if not is_error:
            return inside(details)
        if vm.is_handling:  # then a test may pass although this assertion fails
            is_expected = partial(matches, vm, kinds=call.get(int(leading > 1), "expected_exception"))
            return run_suppressing(vm, partial(inside, details), is_expected, partial(fail, vm))
        return run_suppressing(vm, partial(inside, details), lambda exception: True, lambda: None)

    if call.more_args is not None:
        return escape(vm, details, *call.values[1:])
    if len(call.args) <= leading:
        return Manager(around)

    def make_the_call(_: Value) -> None:
        if isinstance(result := vm.call(call.args[leading], call.with_args(call.args[leading + 1 :])), Unknown):
            vm.may_raise(result)

    return around(make_the_call)


def _assert(vm: Machine, call: Invocation) -> Unknown:
    look_at(vm, call.args[1:])
    return Unknown("an assertion", is_tame=True)


def _sub_test(vm: Machine, call: Invocation) -> Manager:
    """The test goes on after a failure, but does not pass."""

    def after(jump: Value, exception: Value) -> Value:
        if is_a(exception, SKIP_TEST):
            vm.library.caught(exception)
        return jump

    return Manager(lambda inside: vm.catch(partial(inside, None), after, is_handling=False))


def _add_cleanup(vm: Machine, call: Invocation) -> None:
    owner, later = vm.pick(call.get(0)), call.with_args(call.args[2:])
    if not isinstance(owner, Cells):
        escape(vm, Unknown("a cleanup"), *call.values)
        return
    cleanup = Native(lambda vm, _: vm.call(call.get(1), later), holds=call.values[1:])
    earlier = owner.data.get(CLEANUPS, ())
    vm.write(owner, CLEANUPS, vm.each(earlier, lambda each: (cleanup, *(each if isinstance(each, tuple) else ()))))


def _not_evaluated(name: str) -> Native:
    return method(lambda vm, call: escape(vm, Unknown(f"`TestCase.{name}`, which is not evaluated"), *call.values))


_NOTHING = method(lambda vm, call: None)
IDLE_HOOKS = _NOTHING, Descriptor("classmethod", _NOTHING)
_ASSERTION = method(_assert)
_TEST_CASE: dict[str, Value] = {
    **{name: _not_evaluated(name) for name in ("run", "__call__", "debug", "doCleanups", "enterContext")},
    **dict.fromkeys((f"assert{name}" for name in _ASSERTIONS), _ASSERTION),
    **dict.fromkeys(("setUp", "tearDown"), _NOTHING),
    **dict.fromkeys(("setUpClass", "tearDownClass"), IDLE_HOOKS[1]),
    **dict.fromkeys(("id", "shortDescription"), method(lambda vm, call: Unknown("the name of the test", is_tame=True))),
    "__init__": method(
        lambda vm, call: set_attribute(vm, call.get(0), "_testMethodName", call.get(1, "methodName", "runTest"))
    ),
    "addClassCleanup": Descriptor("classmethod", Native(_add_cleanup)),
    "addCleanup": method(_add_cleanup),
    "assertRaises": method(partial(expecting, leading=2)),
    "assertRaisesRegex": method(partial(expecting, leading=3)),
    "assertWarns": method(partial(expecting, leading=2, is_error=False)),
    "assertWarnsRegex": method(partial(expecting, leading=3, is_error=False)),
    "fail": method(fail),
    "failureException": EXCEPTIONS["AssertionError"],
    "skipTest": method(skip),
    "subTest": method(_sub_test),
}


def new_test_case() -> Class:
    """Each evaluation has its own, as programs may patch it."""
    return Class("TestCase", (), dict(_TEST_CASE))


def end_of_script(vm: Machine, call: Invocation) -> Value:
    if call.keywords.get("exit") is False:
        return Unknown("the result of the tests", is_tame=True)
    return throw(Instance(TESTS_RAN))


def unittest_model(name: str, test_case: Class, guards: Guards) -> Value:
    """The value of `unittest.<name>`, or ABSENT."""
    skips = partial(guards.decorator, "is skipped")
    match name.removeprefix("case."):
        case "TestCase" | "IsolatedAsyncioTestCase":
            return test_case
        case "SkipTest":
            return SKIP_TEST
        case "main":
            return Native(end_of_script)
        case "expectedFailure":
            return guards.decorator(EXPECTED_TO_FAIL, True)
        case "skip":
            return Native(lambda vm, call: skips(True, call) if _is_reason(vm, call) else vm.call(skips(True), call))
        case "skipIf":
            return Native(lambda vm, call: skips(truth(vm, call.get(0, "condition")), call))
        case "skipUnless":
            return Native(lambda vm, call: skips(negate(vm, call.get(0, "condition")), call))
    return ABSENT


def _is_reason(vm: Machine, call: Invocation) -> bool:
    """`skip` also works without its parentheses."""
    return isinstance(vm.pick(call.get(0, default="")), (str, Unknown))
