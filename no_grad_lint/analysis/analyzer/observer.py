"""Takes what the evaluation reports, and hands it to the log that it concerns."""

from __future__ import annotations

from collections.abc import Collection

from no_grad_lint.analysis.analyzer.accounts import Accounts
from no_grad_lint.analysis.analyzer.checks import UNRECOGNIZED, CheckLog
from no_grad_lint.analysis.analyzer.higher_order import HigherOrderLog
from no_grad_lint.analysis.analyzer.loading import LoadingWatch
from no_grad_lint.analysis.analyzer.tampering import WhitelistWatch
from no_grad_lint.analysis.frameworks.runner import Runner
from no_grad_lint.analysis.interpreter.assembly import new_machine
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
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
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle.harness import CHECKS, mentions_a_check
from no_grad_lint.source.imports import Resolver


class Observer:
    """A machine that knows Paddle, with the logs of one evaluation."""

    def __init__(
        self,
        resolver: Resolver,
        harness_classes: Collection[str],
        whitelist_modules: Collection[str],
        pytest_names: PytestNames,
        is_thorough: bool,
    ) -> None:
        self.library = PaddleLibrary(resolver.files, harness_classes, whitelist_modules, pytest_names, self)
        self.vm = vm = new_machine(resolver, self.library)
        self.runner = Runner(vm, self.library.frameworks)
        self.log = CheckLog(vm, self.library.frameworks.guards, lambda: self.runner.test_name)
        self.accounts = Accounts(vm, self.library.frameworks.guards, is_thorough)
        self.loading = LoadingWatch(vm, self.library.harness, self.accounts)
        self.higher_order = HigherOrderLog(vm, self.library.frameworks.guards)
        self.watch = WhitelistWatch(vm, whitelist_modules)

    def check(self, vm: Machine, method: str, call: Invocation) -> None:
        self.log.observe(method, call)

    def own_check(self, function: Function, vm: Machine, call: Invocation) -> Value:
        before, test = len(self.log.checks), call.get(0)
        result = vm.call(function, call)
        if len(self.log.checks) == before and type(test) is Instance and not self.library.harness.is_op_test(test.cls):
            names = function.code.signature.positional
            named = call.get(names.index("no_grad_set") if "no_grad_set" in names else None, "no_grad_set", None)
            third = call.get(len(CHECKS.get(function.code.name, ())), default=None)
            if any(each is not None for each in alternatives(vm.narrow(named))) or isinstance(third, Set):
                owner = next(each for each in test.cls.mro if function.code.name in each.data)
                reason = UNRECOGNIZED.format(function.code.name, owner.name)
                for op in alternatives(vm.narrow(optional_attribute(vm, test, "op_type"))):
                    op_type = str(op) if isinstance(op, str) else None
                    self.accounts.doubt(call.site, reason, op_type=op_type, is_op_test=op is not ABSENT)
        return result

    def external_call(self, vm: Machine, callee: External, call: Invocation) -> None:
        self.higher_order.observe(callee, call)
        self.watch.observe(callee, call)
        if callee.path == "builtins.exec":
            code = call.get(0)
            if mentions_a_check(code) if isinstance(code, str) else self.loading.may_hold_op_tests(call):
                self.accounts.doubt(call.site, callee.reason)
        elif not callee.is_tame and any(isinstance(each, str) and each in CHECKS for each in call.values):
            self.accounts.doubt(call.site, callee.reason)

    def loaded_call(self, callee: Loaded, call: Invocation) -> None:
        self.loading.observe_call(callee, call)

    def class_defined(self, cls: Class) -> None:
        self.loading.observe_class(cls)

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None:
        if type(code) is Function:
            self.accounts.pass_over(code, why)
        elif code in self.library.harness.checks.values():
            self.accounts.lose_a_check(why)

    def caught(self, exception: Value) -> None:
        self.log.caught(exception)
