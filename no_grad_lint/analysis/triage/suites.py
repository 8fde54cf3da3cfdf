"""Chooses those of a module's test suites that may bear on a fact, so that the others need not be run."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property, lru_cache, partial

from no_grad_lint.analysis.frameworks.collection import Suite
from no_grad_lint.analysis.frameworks.guards import guards_of
from no_grad_lint.analysis.frameworks.runner import MODULE_HOOKS
from no_grad_lint.analysis.interpreter.attributes import inherited
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Module
from no_grad_lint.analysis.models.library import PaddleLibrary, is_unresolved_base
from no_grad_lint.analysis.triage.calls import loads_code, text_might_pass_a_set, without_modelled_checks
from no_grad_lint.analysis.triage.imports import imported_modules
from no_grad_lint.analysis.triage.reach import ReachSearch, uses_reflection
from no_grad_lint.paddle.harness import FUNCTION_CHECKS, mentions_a_check, takes_a_gradient
from no_grad_lint.paddle.op_definitions import normalize_name
from no_grad_lint.source.imports import is_library

_NESTED_IMPORT = re.compile(r"[\n:][ \t]*(?<!\n)(?:from|import) +([\w.]+)")
_OP_TEST_WORDS = re.compile(r"\bop_type\b|OpTest")


class SuiteSelection:
    """The suites of a module that has been evaluated, and which of them are worth running.

    `check` needs only the suites that might pass a set, and those that share state with them. A thorough analysis
    also needs every op test, and every test that might make a check of any kind.

    A *set* is a `no_grad_set`. A suite's *holder* is the class or the module that has its tests.
    """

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
        self._vm = vm
        self._library = library
        self._is_thorough = is_thorough
        self._reaches_whitelist = reaches_whitelist
        self._checks = set(library.harness.checks.values())
        self._collector = library.frameworks.collector
        self.suites = list(self._collector.suites(vm, module, self._is_test_case))

        sources = [imported for imported in vm.modules.values() if self._might_supply_a_set(imported)]
        self.set_passing_holders = self._find_set_passing_holders(sources)
        fixtures = library.frameworks.fixtures
        has_hooks = has_conftests or fixtures.autouse or fixtures.on_request or module.data.keys() & MODULE_HOOKS
        self._might_pass_a_set = bool(self.set_passing_holders or (sources and has_hooks))

    def suites_to_run(self) -> list[Suite] | None:
        """Return the suites to run, or None if not even the module's hooks need to run."""
        if self._reaches_whitelist:
            return self.suites
        if not (self._is_thorough or self._might_pass_a_set):
            return None
        shared_classes = self._shared_classes() if self._might_pass_a_set else None
        search = ReachSearch(self._collector, self._might_make_a_recorded_call, self._checks, shared_classes)
        return [
            suite
            for suite in self.suites
            if suite.holder in self.set_passing_holders
            or suite.holder in (shared_classes or ())
            or (self._is_thorough and self.is_op_test(suite))
            or search.reaches_target(suite.holder)
        ]

    def suites_checking(self, functions: Collection[str]) -> list[Suite]:
        """Return the suites that may check one of these functions, or any if none is given.

        If no such suite names one in a function of its own, it may get it from a table, so they all may.
        """
        checks = ReachSearch(self._collector, _might_check_a_function, ())
        suites = [suite for suite in self.suites if checks.reaches_target(suite.holder)]
        chosen: set[int] = set()
        for function in functions:
            names = ReachSearch(self._collector, partial(_names_function, function), ())
            naming = [suite for suite in suites if names.reaches_target(suite.holder)]
            # A class that only inherits its tests as a rule repeats them with other numbers.
            distinct = {self._tests_of(suite): suite for suite in reversed(naming)}
            chosen.update(map(id, distinct.values() or suites))
        return [suite for suite in suites if id(suite) in chosen or not functions]

    def _tests_of(self, suite: Suite) -> tuple[object, ...]:
        """Return a key that a suite shares with those that have the same tests and are not skipped in other ways."""
        if type(suite.holder) is not Class:
            return (suite.holder,)
        tests = (inherited(self._vm, suite.holder.mro, name) for name in self._collector.test_names(suite.holder))
        return len(guards_of(suite.holder)), *map(id, tests)

    def is_op_test(self, suite: Suite) -> bool:
        return type(suite.holder) is Class and self._library.harness.is_op_test(suite.holder)

    def _is_test_case(self, cls: Class) -> bool:
        """Tell whether a class is a `TestCase` or an op test, or may be one because a base is not known."""
        is_unittest = self._library.frameworks.test_case in cls.mro
        return is_unittest or self._library.harness.is_op_test(cls) or any(map(is_unresolved_base, cls.mro))

    def _might_supply_a_set(self, module: Module) -> bool:
        """Tell whether a module has code that might pass a set, or might bring in some that does."""
        if self._library.is_harness(module.path):
            return text_might_pass_a_set(without_modelled_checks(self._vm.resolver.files.read(module.path)))
        text = module.body.text or ""
        return text_might_pass_a_set(text) or _may_import_during_tests(text) or self._might_load_a_check(module)

    def _might_load_a_check(self, module: Module) -> bool:
        """Tell whether a module loads code by its path, where that code might meet an op test or become one."""
        return _text_loads_code(module.body.text or "") and self._might_have_op_tests

    def _find_set_passing_holders(self, sources: list[Module]) -> set[Class | Module]:
        """Return the holders whose tests might pass a set, given the modules that might supply one."""
        if not sources:
            return set()
        holders = [suite.holder for suite in self.suites]
        # `ReachSearch` follows the names in a test's text. It cannot find a helper of the harness, code that another
        # module has patched in, or code that is loaded by its path.
        is_hidden = any(self._library.is_harness(source.path) or self._might_load_a_check(source) for source in sources)
        if is_hidden or self._vm.is_patched:
            return set(holders)
        search = ReachSearch(self._collector, _might_lead_to_a_set, self._checks)
        return set(filter(search.reaches_target, holders))

    def _shared_classes(self) -> set[Class]:
        """Return the classes through whose attributes one test may change the set that another passes."""
        shared = {cls for cls in self._vm.classes if cls.site and not self._is_test_case(cls)}
        for holder in self.set_passing_holders:
            if type(holder) is Class:
                shared.update(cls for cls in holder.mro if not cls.is_library)
        return shared

    def _might_make_a_recorded_call(self, text: str) -> bool:
        """Tell whether a function's text might make a check that is wanted: any if thorough, else one with a set."""
        if not self._is_thorough:
            return text_might_pass_a_set(text)
        if self._has_op_tests:
            return mentions_a_check(text)
        # Where there is no op test, a `check_grad` cannot be the harness's: it is the test's own method.
        return text_might_pass_a_set(text) or any(name in text for name in FUNCTION_CHECKS)

    @cached_property
    def _has_op_tests(self) -> bool:
        return any(map(self._library.harness.is_op_test, self._vm.classes))

    @cached_property
    def _might_have_op_tests(self) -> bool:
        """Tell whether there is an op test, a class whose base is not known, or code that might make either."""
        if self._has_op_tests or any(is_unresolved_base(base) for cls in self._vm.classes for base in cls.bases):
            return True
        texts = [module.body.text for module in self._vm.modules.values()]
        return any(text is None or _OP_TEST_WORDS.search(text) for text in texts)


def _might_check_a_function(text: str) -> bool:
    return takes_a_gradient(_encoded(text)) or any(name in text for name in FUNCTION_CHECKS)


def _names_function(function: str, text: str) -> bool:
    return re.search(rf"\b{re.escape(function)}\b", normalize_name(text)) is not None


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _might_lead_to_a_set(text: str) -> bool:
    """Tell whether a function's text might pass a set, or might call code that it does not name."""
    return text_might_pass_a_set(text) or uses_reflection(text)


@lru_cache(maxsize=256)
def _text_loads_code(text: str) -> bool:
    code = _encoded(text)
    return loads_code(code, list(imported_modules(code)))


@lru_cache(maxsize=256)
def _may_import_during_tests(text: str) -> bool:
    """Tell whether a module may import a project module only once its tests run, which is after they are chosen."""
    if "import_module(" in text or "__import__(" in text:
        return True
    return any(not is_library(module) for module in _NESTED_IMPORT.findall(text))
