"""Answers the evaluator's questions about the code that it does not evaluate."""

from __future__ import annotations

from collections.abc import Callable, Collection

from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.values import ABSENT, OPEN, Call, Class, External, Member, Native, Unknown, Value
from no_grad_lint.paddle import harness
from no_grad_lint.paddle.api import Tensor, call_api
from no_grad_lint.paddle.arrays import Array, call_method, numpy_model
from no_grad_lint.paddle.factories import PARAMETERIZED, create_test_class
from no_grad_lint.paddle.op_test import HELPERS, CheckObserver, Harness
from no_grad_lint.source.files import Files
from no_grad_lint.source.imports import is_library
from no_grad_lint.source.text import Unreadable

_EMPTY_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")


class PaddleLibrary:
    def __init__(
        self,
        files: Files,
        harness_classes: Collection[str],
        whitelist_modules: Collection[str],
        on_check: CheckObserver,
        on_external_call: Callable[[Machine, External, Call], None],
    ) -> None:
        self._files = files
        self._harness_classes = {name.rpartition(".")[2] for name in harness_classes}
        self._whitelist_modules = whitelist_modules
        self._on_external_call = on_external_call
        self.harness = Harness(on_check)

    def is_opaque(self, module: str, path: str) -> bool:
        try:
            return harness.stem(path) in self._whitelist_modules or harness.is_harness(path, self._files.read(path))
        except Unreadable:
            return "op_test" in module

    def model(self, path: str) -> Value:
        module, _, name = path.rpartition(".")
        if path.startswith("numpy."):
            return numpy_model(path.removeprefix("numpy."))
        if path in ("unittest.TestCase", "unittest.case.TestCase"):
            return self.harness.test_case
        if "op_test" in module and name in (*harness.CLASSES, *HELPERS):
            return HELPERS.get(name) or (self.harness.op_test if name == "OpTest" else self.harness.xpu_op_test)
        if module.endswith(harness.XPU_FACTORY_MODULE) and name == "create_test_class":
            return Native(create_test_class)
        if module.endswith(harness.XPU_FACTORY_MODULE) and name == "XPUOpTestWrapper":
            return Class(name, (), {})
        return self.harness.op_test if name in self._harness_classes else PARAMETERIZED.get(path, ABSENT)

    def call(self, vm: Machine, callee: Unknown, call: Call) -> Value:
        if type(callee) is Member:
            return self._call_member(vm, callee, call)
        if type(callee) is Tensor:  # a layer
            return Tensor(callee.api, call)
        if type(callee) is not External:
            return ABSENT
        self._on_external_call(vm, callee, call)
        module, _, name = callee.path.rpartition(".")
        if name == "astype":  # on a constant of a module that is not evaluated
            return call_method(vm, Member(callee, name), call)
        if callee.path.startswith("paddle.") and is_library(callee.path):
            return call_api(vm, callee, call)
        if callee.path.startswith("numpy."):
            return Array(None)
        return callee.another() if "op_test" in module else ABSENT  # the harness leaves its arguments alone

    def _call_member(self, vm: Machine, method: Member, call: Call) -> Value:
        if method.name in harness.CHECKS:  # on an object that is not known, so neither is its op
            return vm.call(self.harness.op_test.data[method.name], call.with_args([method.owner, *call.args]))
        if type(method.owner) is Tensor and method.name != "astype":
            return Tensor(f"Tensor.{method.name}", call.with_args([method.owner, *call.args]))
        return call_method(vm, method, call)

    def base_class(self, base: Unknown) -> Class:
        """A project's base that cannot be found may well be an op test; a library's is not."""
        path = base.path if type(base) is External else ""
        if path in _EMPTY_BASES:
            return Class(path, (), {})
        fate = "is not evaluated" if is_library(path) else "was not found"
        why = Unknown(f"the base class `{path}`, which {fate}" if path else base.reason)
        return Class(path or "?", () if is_library(path) else (self.harness.op_test,), {OPEN: why})

    def class_defined(self, cls: Class) -> Class:
        return self.harness.op_test if cls.name in self._harness_classes else cls

    def is_of_interest(self, text: str) -> bool:
        return "check_grad" in text or "grad_with_place" in text or "grad_check" in text
