"""Runs those of a module's tests that may bear on a fact, and collects the checks of each class.

A suite's *holder* is the class or the module that has its tests. A *leak* is a change that one suite makes to state
that another can read, such as a global.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from no_grad_lint.analysis.analyzer.inputs import describe_inputs
from no_grad_lint.analysis.analyzer.observer import Observer
from no_grad_lint.analysis.frameworks.collection import Suite
from no_grad_lint.analysis.frameworks.leaks import SharedWrites
from no_grad_lint.analysis.frameworks.runner import MAX_ROUNDS
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import import_module, run_limited
from no_grad_lint.analysis.interpreter.state import Writes
from no_grad_lint.analysis.interpreter.values import Class, Instance, Module
from no_grad_lint.analysis.triage.suites import SuiteSelection
from no_grad_lint.model.facts import GradCheck, OpClass, OpUnderTest, Span
from no_grad_lint.source.files import ancestors

_STEPS_FOR_FUNCTIONS = 500_000


def import_packages_and_conftests(vm: Machine, path: str) -> list[Module]:
    """Import what a runner imports before a test file, outermost first, and return the conftests among it."""
    conftests = []
    depth = len(ancestors(os.path.dirname(path), vm.resolver.root))
    for level in range(depth, 0, -1):
        for stem in ("__init__", "conftest"):
            relative_name = "." * level + stem
            if vm.resolver.find(relative_name, path) == path:
                continue
            module = import_module(vm, relative_name, path)
            if type(module) is Module and module.name == "conftest":
                conftests.append(module)
    return conftests


class ModuleTests:
    """The test suites of one module. After `run`, `op_classes` holds the facts about each that bears on an op."""

    def __init__(self, observer: Observer, module: Module, conftests: list[Module], *, is_thorough: bool) -> None:
        self._vm = observer.vm
        self._runner = observer.runner
        self._check_log = observer.check_log
        self._doubt_log = observer.doubt_log
        self._guards = observer.library.frameworks.guards
        self._collector = observer.library.frameworks.collector
        self._module = module
        self._conftests = conftests
        self._is_thorough = is_thorough
        self._selection = SuiteSelection(
            observer.vm,
            observer.library,
            module,
            has_conftests=bool(conftests),
            reaches_whitelist=observer.whitelist_edits.can_reach_whitelist(module),
            is_thorough=is_thorough,
        )
        self._ops_under_test: dict[OpUnderTest, None] = {}  # of the running suite
        self._interned: dict[GradCheck, GradCheck] = {}
        self.test_classes = [suite.holder for suite in self._selection.suites if type(suite.holder) is Class]
        self.op_classes: dict[Class | Module, OpClass] = {}

    def run_for_functions(self, functions: Collection[str]) -> None:
        """Run the suites that may check some functions, for as long as a smaller budget than the file's lasts."""
        self._runner.start(self._module, self._conftests)
        limit = BUDGET.left - _STEPS_FOR_FUNCTIONS
        for suite in self._selection.suites_checking(functions):
            if BUDGET.left > limit:
                self._runner.run(suite, leaks={})

    def run(self) -> None:
        """Run the selected suites. The checks that are made outside any class are put down to the module."""
        module = self._module
        log = self._check_log
        suites = self._selection.suites_to_run()
        if suites is not None:
            self._runner.start(module, self._conftests)
            module_checks = log.checks
            writes = [self._run_suite(suite, leaks={}) for suite in suites]
            self._rerun_with_leaks(suites, writes)
            log.checks = module_checks
            self._runner.finish(module, writes)
        if log.checks:
            checks = tuple(dict.fromkeys(log.checks))
            if module in self.op_classes:
                checks = self.op_classes[module].checks + checks
            self.op_classes[module] = OpClass("<module>", Span(module.path), checks, ())

    def _rerun_with_leaks(self, suites: list[Suite], writes: list[Writes]) -> None:
        """Run each suite that might pass a set again, until it has seen all that the others change for it.

        `writes` holds what each suite changes of the shared state, and grows with what the reruns change.
        """
        set_passing_holders = self._selection.set_passing_holders
        if not set_passing_holders:
            return
        leaks_seen: list[Writes] = [{} for _ in suites]
        for _ in range(MAX_ROUNDS):
            is_settled = True
            shared_writes = SharedWrites([suite.holder for suite in suites], writes)
            for index, suite in enumerate(suites):
                if suite.holder not in set_passing_holders:
                    continue
                leaks = shared_writes.visible_to(suite.holder, index)
                if leaks.keys() <= leaks_seen[index].keys():
                    continue
                leaks_seen[index] = leaks
                for slot, write in self._run_suite(suite, leaks).items():
                    if slot not in leaks and slot not in writes[index]:
                        writes[index][slot] = write
                        is_settled = False
            if is_settled:
                break

    def _run_suite(self, suite: Suite, leaks: Writes) -> Writes:
        """Run a suite, store its facts, and return what it changes of the shared state.

        The variables in `leaks`, which other suites may have changed, are treated as unknown.
        """
        holder = suite.holder
        self._ops_under_test = {}
        skips_before = self._guards.skips_raised
        checks, writes = self._run_rounds(suite, leaks)
        has_skipped = self._guards.skips_raised > skips_before
        if has_skipped:
            checks = checks + self._checks_behind_skips(suite, leaks, checks)
        if unsure_tests := self._collector.possible_tests(holder):
            checks = _without_helper_runs(checks, unsure_tests)
        if checks and not self._collector.test_names(holder):  # so no runner calls its `setUp`
            checks = [replace(check, reach="skipped") for check in checks if not _passes_a_collection(check)]
        if checks or self._selection.is_op_test(suite):
            checks = _without_impossible_checks(self._intern(checks))
            op_class = OpClass(suite.name, self._span_of(holder), tuple(checks), tuple(self._ops_under_test))
            self.op_classes[holder] = op_class
            if has_skipped and type(holder) is Class:
                self._doubt_log.note_skipped_sets(holder, sorted(op_class.op_types), self._check_log.reached)
        return writes

    def _run_rounds(self, suite: Suite, leaks: Writes) -> tuple[list[GradCheck], Writes]:
        """Run a suite's tests, again and again if they change what they share. Return their checks and their writes.

        The checks that pass a set are taken from the last round, in which what the tests share is unknown. The others
        are taken from the first round, which may have been in an earlier run of the suite.
        """
        log = self._check_log
        log.checks = []
        first_round = None
        if suite.holder in self.op_classes:
            first_round = list(self.op_classes[suite.holder].checks)

        def start_another_round() -> bool:
            nonlocal first_round
            if suite.holder not in self._selection.set_passing_holders:
                return False
            if first_round is None:
                first_round = log.checks
            log.checks = [check for check in log.checks if not check.test]
            return True

        self._runner.should_repeat = start_another_round
        self._runner.after_tests = self._note_op_under_test
        writes = self._runner.run(suite, leaks)
        if first_round is None:
            return log.checks, writes
        without_set = [check for check in first_round if check.no_grad_set is None]
        with_set = [check for check in log.checks if check.no_grad_set is not None]
        return without_set + with_set, writes

    def _checks_behind_skips(self, suite: Suite, leaks: Writes, reached_checks: list[GradCheck]) -> list[GradCheck]:
        """Run a suite again as if `skipTest` did not stop it, and return the checks that only then are reached."""
        log = self._check_log
        log.checks = []
        self._runner.should_repeat = lambda: False
        self._runner.after_tests = lambda test: None
        with self._guards.skips_lifted():
            self._runner.run(suite, leaks)
        reached = {(check.span, check.test) for check in reached_checks}
        return [check for check in log.checks if check.reach == "cut off" and (check.span, check.test) not in reached]

    def _note_op_under_test(self, test: Instance) -> None:
        """Note the op and the inputs that `setUp` gave a test, if it made no check that would tell them."""
        if not self._is_thorough or self._check_log.checks:
            return
        vm = self._vm

        def note() -> None:
            op_type = vm.current_alternative(optional_attribute(vm, test, "op_type"))
            if isinstance(op_type, str):
                self._ops_under_test[OpUnderTest(str(op_type), describe_inputs(vm, test))] = None

        run_limited(vm, partial(vm.split_cases, note), lambda why: None)

    def _intern(self, checks: list[GradCheck]) -> list[GradCheck]:
        """Return the distinct checks. Those that are equal across classes become one, which the rules judge once."""
        distinct = {}
        for check in checks:
            interned = self._interned.setdefault(check, check)
            distinct[id(interned)] = interned  # by identity, since hashing a check is slow
        return list(distinct.values())

    def _span_of(self, holder: Class | Module) -> Span:
        if type(holder) is Class and holder.site:
            return holder.site.name_span
        return Span(self._module.path)


def _passes_a_collection(check: GradCheck) -> bool:
    return check.no_grad_set is not None and check.no_grad_set.form == "collection"


def _without_helper_runs(checks: list[GradCheck], unsure_tests: Collection[str]) -> list[GradCheck]:
    """Drop the checks made by running a possible test on its own, where a real test makes the same calls.

    Such a method is only that test's helper. `unsure_tests` names the methods that a runner may or may not collect.
    """
    spans_of_real_tests = {check.span for check in checks if check.test not in unsure_tests}
    return [check for check in checks if check.test not in unsure_tests or check.span not in spans_of_real_tests]


def _without_impossible_checks(checks: list[GradCheck]) -> list[GradCheck]:
    """Drop each check of an input that is absent, where the same call also runs with its inputs present.

    Where an undecidable `if` leaves out an input that a call checks, the test is not meant to get to that call.
    """
    if not any(map(_checks_an_absent_input, checks)):
        return checks
    sound_calls = {(check.span, check.op_type) for check in checks if not _checks_an_absent_input(check)}
    possible_checks = []
    for check in checks:
        if (check.span, check.op_type) not in sound_calls or not _checks_an_absent_input(check):
            possible_checks.append(check)
    return possible_checks


def _checks_an_absent_input(check: GradCheck) -> bool:
    if check.inputs is None or check.checked is None:
        return False
    return any(not op_input.present and op_input.name in check.checked for op_input in check.inputs)
