"""Answers the interpreter's questions about the code that it does not evaluate."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Protocol

from no_grad_lint.analysis.frameworks.dispatch import Frameworks
from no_grad_lint.analysis.frameworks.guards import SKIPPED
from no_grad_lint.analysis.frameworks.mock import escape_monkeypatch_target
from no_grad_lint.analysis.interpreter.escape import lend
from no_grad_lint.analysis.interpreter.loading import Loaded, call_loaded
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import truth
from no_grad_lint.analysis.interpreter.stdlib import first_argument, standard_model
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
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
from no_grad_lint.analysis.models.api import Capability, Tensor, call_paddle, call_tensor_api
from no_grad_lint.analysis.models.arrays import Array, call_array_method, numpy_model
from no_grad_lint.analysis.models.devices import DEVICE_HELPERS, in_default_environment
from no_grad_lint.analysis.models.op_test import (
    HARNESS_FUNCTIONS,
    PLACES_WITH_CUSTOM,
    Harness,
    harness_stub,
    names_a_check,
)
from no_grad_lint.analysis.models.xpu_factory import xpu_model
from no_grad_lint.model.naming import PytestNames
from no_grad_lint.paddle import harness
from no_grad_lint.source.files import FileSystem
from no_grad_lint.source.imports import is_library


class Listener(Protocol):
    """Receives the events of an evaluation from which facts are made."""

    def check(self, vm: Machine, method: str, call: Invocation) -> None:
        """Note a call that reaches one of the harness's check methods."""

    def gradient_taken(self, vm: Machine, function: str, call: Invocation) -> None:
        """Note a call such as `backward`. A method has its owner as the first argument."""

    def call_check_namesake(self, owner: Class, name: str, function: Function, vm: Machine, call: Invocation) -> Value:
        """Call a method that is named like a check but is not the harness's, and return its result."""

    def external_call(self, vm: Machine, callee: External, call: Invocation) -> None:
        """Note a call into a module that is not evaluated, other than numpy and Paddle."""

    def loaded_call(self, callee: Loaded, call: Invocation) -> None:
        """Note a call to code that was loaded by its path."""

    def class_defined(self, cls: Class) -> None:
        """Note that a `class` statement has run."""

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None:
        """Note that code may run where the interpreter does not follow it."""

    def caught(self, exception: Value) -> None:
        """Note that the program goes on after an exception."""


class PaddleLibrary:
    """The interpreter's `Library` for one evaluation. It knows numpy, Paddle, the harness and the test frameworks."""

    def __init__(
        self,
        files: FileSystem,
        harness_classes: Collection[str],
        whitelist_modules: Collection[str],
        pytest_names: PytestNames,
        left_out: Collection[str],
        observer: Listener,
    ) -> None:
        self._files = files
        self._left_out = frozenset(left_out)  # the paths of modules that are taken for code outside the project
        self._observer = observer
        self._configured_harness_classes = set(harness_classes)
        self._whitelist_modules = whitelist_modules
        self._capabilities: dict[str, Capability] = {}
        self.frameworks = Frameworks(pytest_names)
        self.harness = Harness(self.frameworks.test_case, observer.check, observer.gradient_taken)

    def is_opaque(self, path: str) -> bool:
        """Tell whether a project's module is known by its name alone, and so is not evaluated."""
        module_name = harness.stem(path)
        return path in self._left_out or module_name in self._whitelist_modules or module_name in harness.OPAQUE_MODULES

    def is_harness(self, path: str) -> bool:
        """Tell whether a file is a module of the harness, such as `op_test.py`."""
        return "op_test" in harness.stem(path) and harness.is_harness(path, self._files.read(path))

    def imports_lazily(self, path: str) -> bool:
        """Tell whether a module's imports can wait until they are used.

        The harness's can, because most of them serve code that is not evaluated.
        """
        return self.is_harness(path)

    def is_of_interest(self, effects: Effects) -> bool:
        """Tell whether code with these effects may lead to a check or take a gradient, and so is worth evaluating."""
        return names_a_check(effects) or not harness.TAKE_A_GRADIENT.isdisjoint(effects.attributes)

    def model(self, path: str) -> Value:
        """Return the value that stands for a dotted name, or ABSENT if nothing is known of it."""
        module, _, name = path.rpartition(".")
        parts = path.split(".")
        package = parts[0]
        if package in ("numpy", "scipy"):
            model = numpy_model(path.removeprefix("numpy."))
            if model is ABSENT:
                # Only `shuffle` changes a list that it is given.
                return External(path, is_nonmutating=name != "shuffle")
            return model
        if name in self._configured_harness_classes:
            return self.harness.op_test
        if any(part in self._whitelist_modules for part in parts):
            return External(path, is_nonmutating=True)
        model = self._harness_model(module, name)
        if model is not ABSENT:
            return model
        is_paddle = package == "paddle" and is_library(path)
        if is_paddle or not harness.KNOWN_BY_NAME.isdisjoint(parts):
            return External(path, varies_by_run=True, is_nonmutating=True)
        return self.frameworks.model(path)

    def _harness_model(self, module: str, name: str) -> Value:
        """Return the model of one of Paddle's utilities for tests, or ABSENT."""
        if "op_test" in module:
            return self._op_test_model(name)
        if module.endswith(harness.XPU_FACTORY_MODULE):
            if name in harness.XPU_SKIP_DECORATORS:
                flag = Unknown("`os.environ`, which is not evaluated", varies_by_run=True, is_nonmutating=True)
                return Native(lambda vm, call: self.frameworks.guards.decorator(SKIPPED, truth(vm, flag), call))
            return xpu_model(name)
        if module.endswith("decorator_helper") and name == "prog_scope":  # it only gives a test a fresh program
            return Native(lambda vm, call: Native(first_argument))
        if name == "signature_safe_contextmanager":
            return standard_model("contextlib.contextmanager")
        return ABSENT

    def _op_test_model(self, name: str) -> Value:
        """Return the model of `op_test.<name>`, or ABSENT."""
        if name == "OpTest":
            return self.harness.op_test
        if name == "XPUOpTest":
            return self.harness.xpu_op_test
        if name in HARNESS_FUNCTIONS:
            return HARNESS_FUNCTIONS[name]
        if name in DEVICE_HELPERS:  # A harness that has these also runs each check on a custom device.
            self.harness.op_test.data["_get_places"] = PLACES_WITH_CUSTOM
        return DEVICE_HELPERS.get(name, ABSENT)

    def call(self, vm: Machine, callee: Unknown, call: Invocation) -> Value:
        """Return the result of calling an unknown, or ABSENT to leave the call to the interpreter's default."""
        is_from_paddle = callee.varies_by_run and callee.is_nonmutating and not callee.holds
        if is_from_paddle and isinstance(call.node, (form.Define, form.DefineClass)):
            return call.get(0)  # Paddle's decorators leave what they decorate as it is
        if type(callee) is Loaded:
            self._observer.loaded_call(callee, call)
            return call_loaded(vm, callee, call)
        if type(callee) is Member:
            return self._call_member(vm, callee, call)
        if type(callee) is Tensor:  # a layer
            return call_tensor_api(vm, callee, callee.api, call)
        if type(callee) is not External:
            return ABSENT
        path = callee.path
        if path.endswith(".astype"):  # on a constant of a module that is not evaluated
            return call_array_method(vm, Member(callee, "astype"), call)
        if path.startswith("paddle.") and callee.is_nonmutating:
            if (name := path.rpartition(".")[2]) in harness.TAKE_A_GRADIENT:
                self._observer.gradient_taken(vm, name, call)
            return call_paddle(vm, callee, call, self._capabilities)
        if path.startswith("numpy.") and callee.is_nonmutating:
            result = lend(vm, callee, *call.values)
            return result if result.holds else Array(None)
        self._observer.external_call(vm, callee, call)
        module, _, function = path.rpartition(".")
        if function in harness.ASSERTIONS and harness.is_home_of(function, module):
            vm.may_raise(callee)  # and it leaves what it is given as it was
            return None
        return self.frameworks.call(vm, callee, call)

    def _call_member(self, vm: Machine, method: Member, call: Invocation) -> Value:
        """Return the result of calling a method of an unknown object, or ABSENT."""
        owner = method.owner
        if method.name in harness.CHECKS:  # the object is not known, so neither is its op
            vm.call(self.harness.checks[method.name], call.with_args([owner, *call.args]))
        if method.name == "backward":
            self._observer.gradient_taken(vm, method.name, call.with_args([owner]))
        if method.name in ("setattr", "delattr"):
            escape_monkeypatch_target(vm, call)
        if type(owner) is Tensor and owner.api == "Tensor.astype" and method.name == "numpy":
            return call_array_method(vm, Member(owner, "astype"), owner.call.with_args(owner.call.args[1:]))
        casts_an_array = type(owner) is Tensor and owner.api == "Tensor.numpy" and method.name == "astype"
        if type(owner) is Tensor and not casts_an_array and method.name not in MUTATORS:
            return call_tensor_api(vm, method, f"Tensor.{method.name}", call.with_args([owner, *call.args]))
        return call_array_method(vm, method, call)

    def defined(self, vm: Machine, definition: Class | Module) -> None:
        """Put models in place of the harness's own code in a module or a class that has just been evaluated."""
        if isinstance(definition, Module):
            self._module_defined(definition)
        else:
            self._class_defined(vm, definition)

    def _module_defined(self, module: Module) -> None:
        """Put models into a module of the harness, or stubs into its helper module `testsuite`."""
        if self.is_harness(module.path):
            self._install_harness_models(module)
        elif module.name == harness.TESTSUITE_MODULE:
            for name in harness.TESTSUITE_FUNCTIONS:
                if name in module.data:
                    module.data[name] = harness_stub(name, is_method=False)

    def _install_harness_models(self, module: Module) -> None:
        """Replace the functions of a harness module that have models, and add stand-ins for what it lacks."""
        variables = module.data
        for name in harness.CLASSES:
            if name not in variables:
                variables[name] = self._op_test_model(name)
        variables.update(HARNESS_FUNCTIONS)
        for name, stand_in in DEVICE_HELPERS.items():
            if name in variables:
                variables[name] = in_default_environment(variables[name])
            elif name not in module.deferred:
                variables[name] = stand_in

    def _class_defined(self, vm: Machine, cls: Class) -> None:
        """Arrange for calls to a new class's check methods to be reported, and tell the observer of the class."""
        is_harness_class = (
            cls.name in harness.CLASSES and vm.running_module is not None and self.is_harness(vm.running_module.path)
        )
        if is_harness_class or cls.name in self._configured_harness_classes:
            self.harness.adopt(cls)
        elif not self.harness.is_op_test(cls):
            self._watch_methods_named_like_checks(cls)
        for base in cls.bases:
            if is_unresolved_base(base):
                base.data |= self.harness.checks
        self._observer.class_defined(cls)

    def _watch_methods_named_like_checks(self, cls: Class) -> None:
        """Route calls to a class's own `check_grad` and its like through the observer, as it may be a harness."""
        for name in harness.CHECKS.keys() & cls.data.keys():
            method = cls.data[name]
            if type(method) is Function:
                run = partial(self._observer.call_check_namesake, cls, name, method)
                cls.data[name] = Native(run, is_method=True, holds=(method,))

    def passed_over(self, vm: Machine, code: Function | Native, why: Unknown) -> None:
        self._observer.passed_over(vm, code, why)

    def raised(self, vm: Machine, exception: Value) -> None:
        self.frameworks.guards.raised(vm, exception)

    def lifts(self, vm: Machine, exception: Value) -> bool:
        """Tell whether the program is to go on past an exception, as it does when skips are being ignored."""
        return self.frameworks.guards.lifts(vm, exception)

    def caught(self, exception: Value) -> None:
        self.frameworks.guards.caught(exception)
        self._observer.caught(exception)


def is_unresolved_base(cls: Class) -> bool:
    """Tell whether a class stands in for a project's base class that was not found, and may well be an op test."""
    return cls.site is None and OTHER_KEYS in cls.data and not is_library(cls.name) and cls.name != "BaseException"
