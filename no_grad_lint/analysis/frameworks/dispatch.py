"""Dispatches a dotted name to the model of its test framework."""

from __future__ import annotations

from no_grad_lint.analysis.frameworks.collection import Collector
from no_grad_lint.analysis.frameworks.guards import Guards
from no_grad_lint.analysis.frameworks.mock import ACTIVE_PATCHES, PATCH_FUNCTIONS
from no_grad_lint.analysis.frameworks.parameterized import parameterized_model
from no_grad_lint.analysis.frameworks.pytest import Fixtures, pytest_model
from no_grad_lint.analysis.frameworks.unittest import new_test_case, unittest_model
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import ABSENT, External, Invocation, List, Native, Value
from no_grad_lint.model.naming import PytestNames


class Frameworks:
    """The test frameworks' models for one evaluation, with the state that they share."""

    def __init__(self, pytest_names: PytestNames) -> None:
        self.test_case = new_test_case()
        self.collector = Collector(self.test_case, pytest_names)
        self.guards = Guards()
        self.fixtures = Fixtures()

    def model(self, path: str) -> Value:
        """Return the model of a dotted name, or ABSENT if no framework has one."""
        if path == ACTIVE_PATCHES:
            return List()
        package, _, name = path.partition(".")
        if package == "unittest":
            return unittest_model(name, self.test_case, self.guards)
        if package == "pytest":
            return pytest_model(name, self.guards, self.fixtures)
        if package == "parameterized":
            return parameterized_model(path)
        return ABSENT

    def call(self, vm: Machine, callee: External, call: Invocation) -> Value:
        """Return the result of a call to `mock.patch` or one of its attributes, or ABSENT for any other callee.

        `patch` is both a function and a namespace, so it has no model and stays a dotted name until it is called.
        """
        package, _, name = callee.path.removeprefix("unittest.").partition(".")
        if package == "mock" and name in PATCH_FUNCTIONS:
            return vm.call(Native(PATCH_FUNCTIONS[name]), call)
        return ABSENT
