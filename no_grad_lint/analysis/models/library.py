"""Answers the evaluator's questions about the code that it does not evaluate."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Protocol

from no_grad_lint.analysis.frameworks.mock import monkeypatch
from no_grad_lint.analysis.frameworks.models import Frameworks
from no_grad_lint.analysis.interpreter.escape import lend
from no_grad_lint.analysis.interpreter.loading import Loaded, call_loaded
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.stdlib import standard_model
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
    Class,
    External,
    Function,
    Invocation,
    Member,
    Module,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import Effects
from no_grad_lint.analysis.lowered.flows import MUTATORS
from no_grad_lint.analysis.models.api import Capability, Tensor, call_api, tensor_from
from no_grad_lint.analysis.models.arrays import Array, call_method, numpy_model
from no_grad_lint.analysis.models.devices import DEVICE_HELPERS, in_default_environment
from no_grad_lint.analysis.models.op_test import HELPERS, Harness, machinery, marks_a_check
from no_grad_lint.analysis.models.xpu import xpu_model
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle import harness
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import is_library


class Listener(Protocol):
    def check(self, vm: Machine, method: str, call: Invocation) -> None:
        """A call reaches the harness."""

    def own_check(self, function: Function, vm: Machine, call: Invocation) -> Value:
        """Make a call to a method that is only named like a check."""

    def external_call(self, vm: Machine, callee: External, call: Invocation) -> None: ...

    def loaded_call(self, callee: Loaded, call: Invocation) -> None:
        """Code that was loaded by its path is called."""

    def class_defined(self, cls: Class) -> None: ...

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None: ...

    def caught(self, exception: Value) -> None: ...


class PaddleLibrary:
    def __init__(
        self,
        files: FileSystem,
        harness_classes: Collection[str],
        whitelist_modules: Collection[str],
        pytest_names: PytestNames,
        observer: Listener,
    ) -> None:
        self._files, self._observer = files, observer
        self._harness_classes = {name.rpartition(".")[2] for name in harness_classes}
        self._whitelist_modules = whitelist_modules
        self._capabilities: dict[str, Capability] = {}
        self.frameworks = Frameworks(pytest_names)
        self.harness = Harness(self.frameworks.test_case, observer.check)

    def is_opaque(self, path: str) -> bool:
        return harness.stem(path) in (*self._whitelist_modules, *harness.OPAQUE_MODULES)

    def model(self, path: str) -> Value:
        module, _, name = path.rpartition(".")
        package = path.partition(".")[0]
        found: Value = ABSENT
        if package in ("numpy", "scipy"):
            found = numpy_model(path.removeprefix("numpy."))
            return External(path, is_tame=name != "shuffle") if found is ABSENT else found
        if name in self._harness_classes:
            return self.harness.op_test
        if any(each in self._whitelist_modules for each in path.split(".")):
            return External(path, is_tame=True)
        if "op_test" in module:
            found = self._of_harness(name)
        elif module.endswith(harness.XPU_FACTORY_MODULE):
            found = xpu_model(name)
        elif name == "signature_safe_contextmanager":
            return standard_model("contextlib.contextmanager")
        is_paddle = package == "paddle" and is_library(path)
        if found is ABSENT and (is_paddle or not harness.KNOWN_BY_NAME.isdisjoint(path.split("."))):
            return External(path, is_free=True, is_tame=True)
        return self.frameworks.model(path) if found is ABSENT else found

    def _of_harness(self, name: str) -> Value:
        classes = {"OpTest": self.harness.op_test, "XPUOpTest": self.harness.xpu_op_test}
        return classes.get(name) or HELPERS.get(name) or DEVICE_HELPERS.get(name, ABSENT)

    def call(self, vm: Machine, callee: Unknown, call: Invocation) -> Value:
        if (
            callee.is_free
            and isinstance(call.node, (form.Define, form.DefineClass))
            and callee.is_tame
            and not callee.holds
        ):
            return call.get(0)  # Paddle's own leave what they decorate as it is
        if type(callee) is Loaded:
            self._observer.loaded_call(callee, call)
            return call_loaded(vm, callee, call)
        if type(callee) is Member:
            return self._call_member(vm, callee, call)
        if type(callee) is Tensor:  # a layer
            return tensor_from(vm, callee, callee.api, call)
        if type(callee) is not External:
            return ABSENT
        path = callee.path
        if path.endswith(".astype"):  # on a constant of a module that is not evaluated
            return call_method(vm, Member(callee, "astype"), call)
        if path.startswith("paddle.") and callee.is_tame:
            return call_api(vm, callee, call, self._capabilities)
        if path.startswith("numpy.") and callee.is_tame:
            return lent if (lent := lend(vm, callee, *call.values)).holds else Array(None)
        self._observer.external_call(vm, callee, call)
        return self.frameworks.call(vm, callee, call)

    def _call_member(self, vm: Machine, method: Member, call: Invocation) -> Value:
        owner = method.owner
        if method.name in harness.CHECKS:  # on an object that is not known, so neither is its op
            vm.call(self.harness.checks[method.name], call.with_args([owner, *call.args]))
        if method.name in ("setattr", "delattr"):
            monkeypatch(vm, call)
        if type(owner) is Tensor and method.name != "astype" and method.name not in MUTATORS:
            return tensor_from(vm, method, f"Tensor.{method.name}", call.with_args([owner, *call.args]))
        return call_method(vm, method, call)

    def is_of_interest(self, effects: Effects) -> bool:
        return marks_a_check(effects)

    def defined(self, vm: Machine, made: Class | Module) -> None:
        if type(made) is Module:
            if self.is_harness(made.path):
                for name in (*harness.CLASSES, *HELPERS):
                    if name in HELPERS or name not in made.data:
                        made.data[name] = self._of_harness(name)
                for name in DEVICE_HELPERS.keys() & made.data.keys():
                    made.data[name] = in_default_environment(made.data[name])
                for name in DEVICE_HELPERS.keys() - made.data.keys() - made.deferred.keys():
                    made.data[name] = DEVICE_HELPERS[name]
            elif made.name == harness.TESTSUITE_MODULE:
                made.data |= {name: machinery(name, False) for name in harness.TESTSUITE_FUNCTIONS if name in made.data}
            return
        assert type(made) is Class
        is_by_name = made.name in harness.CLASSES and vm.running is not None and self.is_harness(vm.running.path)
        if is_by_name or made.name in self._harness_classes:
            self.harness.adopt(made)
        elif not self.harness.is_op_test(made):
            for name in harness.CHECKS.keys() & made.data.keys():
                if type(own := made.data[name]) is Function:
                    made.data[name] = Native(partial(self._observer.own_check, own), is_method=True, holds=(own,))
        for base in made.bases:
            if is_unrecognized(base):
                base.data |= self.harness.checks
        self._observer.class_defined(made)

    def is_harness(self, path: str) -> bool:
        return "op_test" in harness.stem(path) and harness.is_harness(path, self._files.read(path))

    def imports_lazily(self, path: str) -> bool:
        """Most of what the harness imports serves code that is not evaluated."""
        return self.is_harness(path)

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None:
        self._observer.passed_over(vm, code, why)

    def raised(self, vm: Machine, exception: Value) -> None:
        self.frameworks.guards.raised(vm, exception)

    def lifts(self, vm: Machine, exception: Value) -> bool:
        return self.frameworks.guards.lifts(vm, exception)

    def caught(self, exception: Value) -> None:
        self.frameworks.guards.caught(exception)
        self._observer.caught(exception)


def is_unrecognized(cls: Class) -> bool:
    """Whether it stands in for a project's base that was not found, which may well be an op test."""
    return cls.site is None and OPEN in cls.data and not is_library(cls.name) and cls.name != "BaseException"
