"""Notes a doubt wherever code that is loaded at run time may give an op test a check that is not followed."""

from __future__ import annotations

import re

from no_grad_lint.analysis.analyzer.doubts import DoubtLog
from no_grad_lint.analysis.interpreter.loading import Loaded
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Instance, Invocation, Module, objects_in
from no_grad_lint.analysis.models.library import is_unresolved_base
from no_grad_lint.analysis.models.op_test import Harness

_NAMES_THE_HARNESS = re.compile(r"OpTest|import op_test\b|op_test import \*")
_TEST_CLASS = re.compile(r"\bclass \w*Test")
_SETS_OP_OF_OTHER_OBJECT = re.compile(r"(?<!\bself)\.op_type *=(?!=)")


class LoadedCodeMonitor:
    """Notes a doubt where code that is run by `exec`, or loaded by its path, may define or use an op test."""

    def __init__(self, vm: Machine, harness: Harness, doubt_log: DoubtLog) -> None:
        self._vm = vm
        self._harness = harness
        self._doubt_log = doubt_log
        self._last_reason: str | None = None  # None until loaded code has been called

    def may_involve_op_tests(self, exec_call: Invocation) -> bool:
        """Tell whether the text that a call to `exec` runs could reach an op test, or define one."""
        if any(self._harness.is_op_test(cls) and not cls.is_library for cls in self._vm.classes):
            return True
        text = _text_of_caller(exec_call)
        if _NAMES_THE_HARNESS.search(text):
            return True
        return "op_type" in text and _TEST_CLASS.search(text) is not None

    def observe_call(self, callee: Loaded, call: Invocation) -> None:
        """Note a doubt if loaded code is handed an op test, or may hold one whose op the calling file then sets."""
        is_first_call = self._last_reason is None
        self._last_reason = callee.reason
        if self._passes_an_op_test(call) or (is_first_call and _sets_op_of_foreign_test(_text_of_caller(call))):
            self._doubt_log.add(call.site, callee.reason)

    def observe_class(self, cls: Class) -> None:
        """Note a doubt if a class that looks like a test may have a test method or a base from loaded code."""
        reason = _reason_of_loaded_test(cls)
        # A base that is not found may have come from loaded code by any way, such as through `sys.modules`.
        if not reason and any(map(is_unresolved_base, cls.bases)):
            reason = self._last_reason
        if reason and ("Test" in cls.name or "op_type" in _text_of(cls.made_by)):
            self._doubt_log.add(cls.site, reason)

    def _passes_an_op_test(self, call: Invocation) -> bool:
        """Tell whether an op test, or an instance of one, is among the arguments of a call."""
        for argument in objects_in(call.values):
            cls = argument.cls if type(argument) is Instance else argument
            if type(cls) is Class and self._harness.is_op_test(cls):
                return True
        return False


def _reason_of_loaded_test(cls: Class) -> str | None:
    """Return the reason to give in a doubt if one of a class's test methods came from loaded code, or else None."""
    for name, member in cls.data.items():
        if type(member) is Loaded and str(name).startswith("test"):
            return member.reason
    return None


def _sets_op_of_foreign_test(text: str) -> bool:
    """Tell whether a file sets the `op_type` of an object, although it defines no test class itself."""
    return _SETS_OP_OF_OTHER_OBJECT.search(text) is not None and _TEST_CLASS.search(text) is None


def _text_of_caller(call: Invocation) -> str:
    if call.scope is None:
        return ""
    return _text_of(call.scope.module)


def _text_of(module: Module | None) -> str:
    if module is None:
        return ""
    return module.body.text or ""
