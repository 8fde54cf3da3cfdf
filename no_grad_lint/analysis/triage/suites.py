"""Chooses those of a module's tests that may bear on a fact."""

from __future__ import annotations

import re
from functools import cached_property, lru_cache

from no_grad_lint.analysis.frameworks.collection import Suite
from no_grad_lint.analysis.frameworks.runner import MODULE_HOOKS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Module
from no_grad_lint.analysis.models.library import PaddleLibrary, is_unrecognized
from no_grad_lint.analysis.triage.calls import loads_code, outside_the_table, text_might_pass_a_set
from no_grad_lint.analysis.triage.reach import TestTriage, reflects
from no_grad_lint.paddle.harness import HIGHER_ORDER_CHECKS, mentions_a_check
from no_grad_lint.source.imports import is_library

_LATE_IMPORT = re.compile(r"[\n:][ \t]*(?<!\n)(?:from|import) +([\w.]+)")


class SuiteSelection:
    """Unless `is_thorough`, nothing runs in a module from which no set can be passed."""

    def __init__(
        self,
        vm: Machine,
        library: PaddleLibrary,
        module: Module,
        *,
        has_conftests: bool,
        reaches_whitelist: bool,
        is_thorough: bool,
    ) -> None:
        self._vm, self._library, self._is_thorough = vm, library, is_thorough
        self._checks = set(library.harness.checks.values())
        self._is_watched = reaches_whitelist
        self._collector = library.frameworks.collector
        self.suites = list(self._collector.suites(self._vm, module, self._is_test_case))
        sources = [each for each in self._vm.modules.values() if self._is_a_source_of_sets(each)]
        self.passers = self._find_passers(sources)  # the holders of the suites that might pass a set
        fixtures = library.frameworks.fixtures
        has_hooks = has_conftests or fixtures.automatic or fixtures.on_request or module.data.keys() & MODULE_HOOKS
        self._might_pass = bool(self.passers or (sources and has_hooks))

    def wanted(self) -> list[Suite] | None:
        """None if not even the module's hooks need to run."""
        if self._is_watched:
            return self.suites
        if not (self._is_thorough or self._might_pass):
            return None
        shared = self._shared_classes() if self._might_pass else None
        triage = TestTriage(self._collector, self._is_wanted, self._checks, shared)
        return [
            each
            for each in self.suites
            if each.holder in self.passers
            or each.holder in (shared or ())
            or (self._is_thorough and self.is_op_test(each))
            or triage.wants(each.holder)
        ]

    def is_op_test(self, suite: Suite) -> bool:
        return type(suite.holder) is Class and self._library.harness.is_op_test(suite.holder)

    def _is_test_case(self, cls: Class) -> bool:
        is_unittest = self._library.frameworks.test_case in cls.mro
        return is_unittest or self._library.harness.is_op_test(cls) or any(map(is_unrecognized, cls.mro))

    def _is_a_source_of_sets(self, module: Module) -> bool:
        if self._library.is_harness(module.path):
            return text_might_pass_a_set(outside_the_table(self._vm.resolver.files.read(module.path)))
        text = module.body.text or ""
        return text_might_pass_a_set(text) or _imports_late(text) or _loads_code(module)

    def _find_passers(self, sources: list[Module]) -> set[Class | Module]:
        """Words do not lead to a helper of the harness, to what another module has patched in, or to loaded code."""
        holders = [each.holder for each in self.suites] if sources else []
        if self._vm.is_patched or any(self._library.is_harness(each.path) or _loads_code(each) for each in sources):
            return set(holders)
        return set(filter(TestTriage(self._collector, _leads_to_a_set, self._checks).wants, holders))

    def _shared_classes(self) -> set[Class]:
        """Those through whose attributes another test may change what a passer passes."""
        inherited = {cls for each in self.passers if type(each) is Class for cls in each.mro if not cls.is_library}
        return inherited | {cls for cls in self._vm.classes if cls.site and not self._is_test_case(cls)}

    def _is_wanted(self, text: str) -> bool:
        """Without an op test to drive, a plain test's `check_grad` is its own."""
        if self._is_thorough and self._has_op_tests:
            return mentions_a_check(text)
        return text_might_pass_a_set(text) or (self._is_thorough and any(word in text for word in HIGHER_ORDER_CHECKS))

    @cached_property
    def _has_op_tests(self) -> bool:
        return any(map(self._library.harness.is_op_test, self._vm.classes))


def _loads_code(module: Module) -> bool:
    return loads_code((module.body.text or "").encode(errors="replace"))


def _leads_to_a_set(text: str) -> bool:
    return text_might_pass_a_set(text) or reflects(text)


@lru_cache(maxsize=256)
def _imports_late(text: str) -> bool:
    """Whether a test may import a project module that has not been seen when triage is made."""
    is_computed = "import_module(" in text or "__import__(" in text
    return is_computed or any(not is_library(name) for name in _LATE_IMPORT.findall(text))
