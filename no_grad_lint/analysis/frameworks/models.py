"""The test frameworks' models, and what they note in one evaluation."""

from __future__ import annotations

from no_grad_lint.analysis.frameworks.collection import Collector
from no_grad_lint.analysis.frameworks.guards import Guards
from no_grad_lint.analysis.frameworks.mock import PATCHES, STARTED
from no_grad_lint.analysis.frameworks.parameterized import parameterized_model
from no_grad_lint.analysis.frameworks.pytest import Fixtures, pytest_model
from no_grad_lint.analysis.frameworks.unittest import new_test_case, unittest_model
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import ABSENT, External, Invocation, List, Native, Value
from no_grad_lint.model.naming import PytestNames


class Frameworks:
    def __init__(self, pytest_names: PytestNames) -> None:
        self.test_case = new_test_case()
        self.collector = Collector(self.test_case, pytest_names)
        self.guards = Guards()
        self.fixtures = Fixtures()

    def model(self, path: str) -> Value:
        package, _, name = path.partition(".")
        if path == STARTED:
            return List()
        if package == "unittest":
            return unittest_model(name, self.test_case, self.guards)
        if package == "pytest":
            return pytest_model(name, self.guards, self.fixtures)
        return parameterized_model(path) if package == "parameterized" else ABSENT

    def call(self, vm: Machine, callee: External, call: Invocation) -> Value:
        """`patch` is both a function and a namespace, so it stays a name until it is called."""
        package, _, name = callee.path.removeprefix("unittest.").partition(".")
        return vm.call(Native(PATCHES[name]), call) if package == "mock" and name in PATCHES else ABSENT
