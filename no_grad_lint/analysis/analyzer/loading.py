"""Notes a doubt wherever code that is loaded at run time may give an op test a check that is not followed."""

from __future__ import annotations

import re

from no_grad_lint.analysis.analyzer.accounts import Accounts
from no_grad_lint.analysis.interpreter.loading import Loaded
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Instance, Invocation, Module, objects_in
from no_grad_lint.analysis.models.library import is_unrecognized
from no_grad_lint.analysis.models.op_test import Harness

_NAMES_THE_HARNESS = re.compile(r"OpTest|import op_test\b|op_test import \*")
_TEST_CLASS = re.compile(r"\bclass \w*Test")
_SETS_ANOTHERS_OP = re.compile(r"(?<!\bself)\.op_type *=(?!=)")


class LoadingWatch:
    def __init__(self, vm: Machine, harness: Harness, accounts: Accounts) -> None:
        self._vm, self._harness, self._accounts = vm, harness, accounts
        self._reason: str | None = None  # once any code has been loaded

    def may_hold_op_tests(self, call: Invocation) -> bool:
        """Whether the text that a call to `exec` runs could reach an op test, or define one."""
        if any(self._harness.is_op_test(cls) and not cls.is_library for cls in self._vm.classes):
            return True
        text = _text_of(call.scope and call.scope.module)
        return bool(_NAMES_THE_HARNESS.search(text) or ("op_type" in text and _TEST_CLASS.search(text)))

    def observe_call(self, callee: Loaded, call: Invocation) -> None:
        """Loaded code may make any check on an op test that it is handed, or hold one whose op the file then sets."""
        is_first, self._reason = self._reason is None, callee.reason
        classes = (value.cls if type(value) is Instance else value for value in objects_in(call.values))
        gets_an_op_test = any(type(cls) is Class and self._harness.is_op_test(cls) for cls in classes)
        text = _text_of(call.scope and call.scope.module)
        if gets_an_op_test or (is_first and _SETS_ANOTHERS_OP.search(text) and not _TEST_CLASS.search(text)):
            self._accounts.doubt(call.site, callee.reason)

    def observe_class(self, cls: Class) -> None:
        """A base that is not found may have come from loaded code by any way, such as through `sys.modules`."""
        members = (value for name, value in cls.data.items() if str(name).startswith("test"))
        reason = next((value.reason for value in members if type(value) is Loaded), None)
        if any(map(is_unrecognized, cls.bases)):
            reason = reason or self._reason
        if reason and ("Test" in cls.name or "op_type" in _text_of(cls.made_by)):
            self._accounts.doubt(cls.site, reason)


def _text_of(module: Module | None) -> str:
    return (module and module.body.text) or ""
