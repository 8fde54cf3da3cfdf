"""Takes what the evaluation reports, and hands it to the log that it concerns."""

from __future__ import annotations

from collections.abc import Collection

from no_grad_lint.analysis.analyzer.by_hand import ByHandLog
from no_grad_lint.analysis.analyzer.checks import UNRECOGNIZED_HARNESS, CheckLog
from no_grad_lint.analysis.analyzer.doubts import DoubtLog
from no_grad_lint.analysis.analyzer.function_checks import FunctionCheckLog
from no_grad_lint.analysis.analyzer.loaded_code import LoadedCodeMonitor
from no_grad_lint.analysis.analyzer.recognition import is_method_of_another_test, may_be_a_check
from no_grad_lint.analysis.analyzer.whitelist_edits import WhitelistEditFinder
from no_grad_lint.analysis.frameworks.runner import Runner
from no_grad_lint.analysis.interpreter.assembly import new_machine
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.loading import Loaded
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Class,
    External,
    Function,
    Instance,
    Invocation,
    Native,
    Set,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.analysis.models.library import PaddleLibrary
from no_grad_lint.model.facts import FunctionCheck
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle.harness import CHECKS, mentions_a_check
from no_grad_lint.source.imports import Resolver


class Observer:
    """Owns the interpreter that evaluates one file, and the logs in which its events are recorded.

    It implements `Listener`, which documents the events.
    """

    def __init__(
        self,
        resolver: Resolver,
        harness_classes: Collection[str],
        whitelist_modules: Collection[str],
        pytest_names: PytestNames,
        left_out: Collection[str],
        *,
        is_thorough: bool,
    ) -> None:
        self.library = PaddleLibrary(resolver.files, harness_classes, whitelist_modules, pytest_names, left_out, self)
        self.vm = new_machine(resolver, self.library)
        self.runner = Runner(self.vm, self.library.frameworks)
        guards = self.library.frameworks.guards
        self.check_log = CheckLog(self.vm, self.library.harness, guards, lambda: self.runner.test_name)
        self.doubt_log = DoubtLog(self.vm, guards, is_thorough=is_thorough)
        self.function_check_log = FunctionCheckLog(self.vm, guards, self.runner)
        self.by_hand_log = ByHandLog(self.vm, self.function_check_log)
        self.whitelist_edits = WhitelistEditFinder(whitelist_modules)
        self._loaded_code = LoadedCodeMonitor(self.vm, self.library.harness, self.doubt_log)

    def function_checks(self) -> tuple[FunctionCheck, ...]:
        """Return the checks of functions that the tests have made so far."""
        return (*self.function_check_log.reached, *self.by_hand_log.comparisons())

    def check(self, vm: Machine, method: str, call: Invocation) -> None:
        if may_be_a_check(vm, self.library.harness, method, call):
            self.check_log.observe(method, call)
        else:
            escape(vm, Unknown(f"another library's `{method}`, which is not evaluated"), *call.values[1:])

    def gradient_taken(self, vm: Machine, function: str, call: Invocation) -> None:
        self.by_hand_log.observe(function, call)

    def call_check_namesake(self, owner: Class, name: str, function: Function, vm: Machine, call: Invocation) -> Value:
        """Call a method that is only named like a check.

        If it is given a set and does not lead to the harness, it may be a harness itself, so note a doubt.
        """
        checks_before = len(self.check_log.checks)
        test = call.get(0)
        result = vm.call(function, call)
        if len(self.check_log.checks) != checks_before or type(test) is not Instance:
            return result
        if self.library.harness.is_op_test(test.cls) or not _is_given_a_set(vm, name, function, call):
            return result
        reason = UNRECOGNIZED_HARNESS.format(name, owner.name)
        for op in alternatives(vm.narrow(optional_attribute(vm, test, "op_type"))):
            op_type = str(op) if isinstance(op, str) else None
            self.doubt_log.add(call.site, reason, op_type=op_type, is_op_test=op is not ABSENT)
        return result

    def external_call(self, vm: Machine, callee: External, call: Invocation) -> None:
        self.function_check_log.observe(callee, call)
        self.whitelist_edits.observe(callee, call)
        if self._may_make_a_check(callee, call):
            self.doubt_log.add(call.site, callee.reason)

    def loaded_call(self, callee: Loaded, call: Invocation) -> None:
        self._loaded_code.observe_call(callee, call)

    def class_defined(self, cls: Class) -> None:
        self._loaded_code.observe_class(cls)

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None:
        if type(code) is Function:
            if not is_method_of_another_test(code, self.library.harness):
                self.doubt_log.note_passed_over(code, why)
            self.function_check_log.note_passed_over(code)
        elif code in self.library.harness.checks.values():
            self.doubt_log.note_escaped_check(why)

    def caught(self, exception: Value) -> None:
        self.check_log.note_caught(exception)

    def _may_make_a_check(self, callee: External, call: Invocation) -> bool:
        """Tell whether a call runs text that may make a check, or hands the name of a check to unknown code."""
        if callee.path == "builtins.exec":
            code = call.get(0)
            if isinstance(code, str):
                return mentions_a_check(code)
            return self._loaded_code.may_involve_op_tests(call)
        if callee.is_nonmutating:
            return False
        return any(isinstance(argument, str) and argument in CHECKS for argument in call.values)


def _is_given_a_set(vm: Machine, check_name: str, function: Function, call: Invocation) -> bool:
    """Tell whether a call may give a function a `no_grad_set`, or passes a set where the harness would take one."""
    parameters = function.code.signature.positional
    position = parameters.index("no_grad_set") if "no_grad_set" in parameters else None
    argument = call.get(position, "no_grad_set", None)
    if any(value is not None for value in alternatives(vm.narrow(argument))):
        return True
    harness_position = len(CHECKS[check_name])
    return isinstance(call.get(harness_position, default=None), Set)
