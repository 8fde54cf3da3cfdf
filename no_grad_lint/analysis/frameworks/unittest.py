"""Models `unittest`: `TestCase`, the skip decorators and `main`."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.frameworks.guards import EXPECTED_TO_FAIL, SKIP_TEST, SKIPPED, Guards
from no_grad_lint.analysis.interpreter.attributes import set_attribute
from no_grad_lint.analysis.interpreter.builtins import print_or_compare
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS, is_instance_of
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

CLEANUPS = "__cleanups__"  # the attribute that holds a test's or a class's cleanups, as a tuple with the latest first
_MAIN_EXIT = Class("SystemExit", (EXCEPTIONS["BaseException"],), {})  # what `unittest.main()` raises
# What the runner calls, besides the hooks that are modelled. A project's override of one is passed over.
RUNNER_METHODS = frozenset(
    {"run", "__call__", "debug", "id", "shortDescription", "countTestCases", "defaultTestResult", "doCleanups"}
    | {"doClassCleanups", "_callSetUp", "_callTestMethod", "_callTearDown", "_callCleanup"}
    | {"__new__", "asyncSetUp", "asyncTearDown", "setup", "teardown"}
)
_ASSERTION_SUFFIXES = (
    *("AlmostEqual", "CountEqual", "DictEqual", "Equal", "Equals", "False", "Greater", "GreaterEqual", "In", "Is"),
    *("IsInstance", "IsNone", "IsNot", "IsNotNone", "Less", "LessEqual", "ListEqual", "Logs", "NotAlmostEqual"),
    *("NotEqual", "NotIn", "NotIsInstance", "Regex", "SequenceEqual", "SetEqual", "True", "TupleEqual"),
)


def native_method(run: Method) -> Native:
    """Return a callable that gets its instance as the first argument, as a function in a class does."""
    return Native(run, is_method=True)


def fail(vm: Machine, call: Invocation | None = None) -> Value:
    """Model `TestCase.fail` and `pytest.fail`."""
    vm.throw(Instance(EXCEPTIONS["AssertionError"]))


def skip(vm: Machine, call: Invocation) -> None:
    """Model `TestCase.skipTest` and `pytest.skip`."""
    vm.throw_unless_lifted(Instance(SKIP_TEST))


def run_main(vm: Machine, call: Invocation) -> Value:
    """Model `unittest.main` and `pytest.main`, which end the script. `Runner` runs the tests afterwards."""
    if call.keywords.get("exit") is False:
        return Unknown("the result of the tests", is_nonmutating=True)
    return throw(Instance(_MAIN_EXIT))


def assert_raises(vm: Machine, call: Invocation, callable_position: int, *, is_warning: bool = False) -> Value:
    """Model `assertRaises`, `assertWarns` and their like.

    Given an argument at `callable_position`, they call it with the arguments that follow. Otherwise they return a
    context manager.
    """
    context = Unknown("what an assertion caught", is_nonmutating=True)

    def around(block: Turn) -> Value:
        if is_warning:
            return block(context)
        if vm.may_catch:  # then a test may pass although this assertion fails
            exception_position = 1 if callable_position > 1 else 0  # unittest's methods take `self` first
            is_expected = partial(matches, vm, kinds=call.get(exception_position, "expected_exception"))
            return run_suppressing(vm, partial(block, context), is_expected, partial(fail, vm))
        return run_suppressing(vm, partial(block, context), lambda exception: True, lambda: None)

    if call.unknown_args is not None:
        return escape(vm, context, *call.values[1:])
    if len(call.args) <= callable_position:
        return Manager(around)

    def call_the_callable(_: Value) -> None:
        function, *args = call.args[callable_position:]
        result = vm.call(function, call.with_args(args))
        if isinstance(result, Unknown):
            vm.may_raise(result)

    return around(call_the_callable)


def _init(vm: Machine, call: Invocation) -> None:
    """Model `TestCase.__init__`."""
    set_attribute(vm, call.get(0), "_testMethodName", call.get(1, "methodName", "runTest"))


def _assert(vm: Machine, call: Invocation) -> Unknown:
    """Model `assertEqual` and its like, which are taken to pass but may run their arguments' special methods."""
    print_or_compare(vm, call.args[1:])
    return Unknown("an assertion", is_nonmutating=True)


def _describe_test(vm: Machine, call: Invocation) -> Unknown:
    """Model `TestCase.id` and `shortDescription`."""
    return Unknown("the name of the test", is_nonmutating=True)


def _sub_test(vm: Machine, call: Invocation) -> Manager:
    """Model `subTest`. The test goes on after a failure in the block, but does not pass."""

    def after_block(jump: Value, exception: Value) -> Value:
        if is_instance_of(exception, SKIP_TEST):
            vm.library.caught(exception)
        return jump

    return Manager(lambda block: vm.catch(partial(block, None), after_block, may_catch=False))


def _add_cleanup(vm: Machine, call: Invocation) -> None:
    """Model `addCleanup` and `addClassCleanup`."""
    owner = vm.current_alternative(call.get(0))
    if not isinstance(owner, Cells):
        escape(vm, Unknown("a cleanup"), *call.values)
        return
    cleanup_call = call.with_args(call.args[2:])
    cleanup = Native(lambda vm, _: vm.call(call.get(1), cleanup_call), holds=call.values[1:])

    def prepend(earlier: Value) -> Value:
        if isinstance(earlier, tuple):
            return (cleanup, *earlier)
        return (cleanup,)

    vm.write(owner, CLEANUPS, vm.map_alternatives(owner.data.get(CLEANUPS, ()), prepend))


def _unmodelled_method(name: str) -> Native:
    """Return a method of `TestCase` that makes unknown all that it is given."""

    def run(vm: Machine, call: Invocation) -> Value:
        return escape(vm, Unknown(f"`TestCase.{name}`, which is not evaluated"), *call.values)

    return native_method(run)


_EMPTY_HOOK = native_method(lambda vm, call: None)
_EMPTY_CLASS_HOOK = Descriptor("classmethod", _EMPTY_HOOK)
EMPTY_HOOKS = _EMPTY_HOOK, _EMPTY_CLASS_HOOK  # `TestCase`'s own, which the runner need not call
_TEST_CASE_MEMBERS: dict[str, Value] = {
    **{name: _unmodelled_method(name) for name in ("run", "__call__", "debug", "doCleanups", "enterContext")},
    **dict.fromkeys((f"assert{suffix}" for suffix in _ASSERTION_SUFFIXES), native_method(_assert)),
    **dict.fromkeys(("setUp", "tearDown"), _EMPTY_HOOK),
    **dict.fromkeys(("setUpClass", "tearDownClass"), _EMPTY_CLASS_HOOK),
    **dict.fromkeys(("id", "shortDescription"), native_method(_describe_test)),
    "__init__": native_method(_init),
    "addClassCleanup": Descriptor("classmethod", Native(_add_cleanup)),
    "addCleanup": native_method(_add_cleanup),
    "assertRaises": native_method(partial(assert_raises, callable_position=2)),
    "assertRaisesRegex": native_method(partial(assert_raises, callable_position=3)),
    "assertWarns": native_method(partial(assert_raises, callable_position=2, is_warning=True)),
    "assertWarnsRegex": native_method(partial(assert_raises, callable_position=3, is_warning=True)),
    "fail": native_method(fail),
    "failureException": EXCEPTIONS["AssertionError"],
    "skipTest": native_method(skip),
    "subTest": native_method(_sub_test),
}


def new_test_case() -> Class:
    """Return a fresh `TestCase` class. Each evaluation needs its own, as programs may patch it."""
    return Class("TestCase", (), dict(_TEST_CASE_MEMBERS))


def unittest_model(name: str, test_case: Class, guards: Guards) -> Value:
    """Return the model of `unittest.<name>`, or ABSENT."""
    match name.removeprefix("case."):
        case "TestCase" | "IsolatedAsyncioTestCase":
            return test_case
        case "SkipTest":
            return SKIP_TEST
        case "main":
            return Native(run_main)
        case "expectedFailure":
            return guards.decorator(EXPECTED_TO_FAIL, condition=True)
        case "skip":
            return Native(partial(_skip_always, guards))
        case "skipIf":
            return Native(partial(_skip_if, guards))
        case "skipUnless":
            return Native(partial(_skip_unless, guards))
    return ABSENT


def _skip_always(guards: Guards, vm: Machine, call: Invocation) -> Value:
    """Model `unittest.skip`, which also works without its parentheses."""
    is_given_a_reason = isinstance(vm.current_alternative(call.get(0, default="")), (str, Unknown))
    if is_given_a_reason:
        return guards.decorator(SKIPPED, condition=True, factory_call=call)
    return vm.call(guards.decorator(SKIPPED, condition=True), call)


def _skip_if(guards: Guards, vm: Machine, call: Invocation) -> Native:
    return guards.decorator(SKIPPED, truth(vm, call.get(0, "condition")), call)


def _skip_unless(guards: Guards, vm: Machine, call: Invocation) -> Native:
    return guards.decorator(SKIPPED, negate(vm, call.get(0, "condition")), call)
