"""Runs those of a module's tests that may bear on a fact, and collects the checks of each class."""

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
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import import_module, run_limited
from no_grad_lint.analysis.interpreter.state import Writes
from no_grad_lint.analysis.interpreter.values import Class, Instance, Module
from no_grad_lint.analysis.triage.suites import SuiteSelection
from no_grad_lint.model.facts import GradCheck, OpClass, OpUnderTest, Span
from no_grad_lint.source.files import ancestors


def run_preludes(vm: Machine, path: str) -> list[Module]:
    """Run what a runner imports before a test file: its packages, and the conftests, which it gives."""
    levels = range(len(ancestors(os.path.dirname(path), vm.resolver.root)), 0, -1)
    names = ["." * level + name for level in levels for name in ("__init__", "conftest")]
    found = [import_module(vm, name, path) for name in names if vm.resolver.find(name, path) != path]
    return [each for each in found if type(each) is Module and each.name == "conftest"]


class Suites:
    def __init__(self, observer: Observer, module: Module, conftests: list[Module], is_thorough: bool) -> None:
        self._observer, self._module, self._conftests, self._is_thorough = observer, module, conftests, is_thorough
        self._selection = SuiteSelection(
            observer.vm,
            observer.library,
            module,
            has_conftests=bool(conftests),
            reaches_whitelist=observer.watch.is_in_reach_of(module),
            is_thorough=is_thorough,
        )
        self._guards, self._collector = observer.library.frameworks.guards, observer.library.frameworks.collector
        self._subjects: dict[OpUnderTest, None] = {}
        self._checks: dict[GradCheck, GradCheck] = {}  # equal ones become one object, which the rules judge once
        self.tested = [each.holder for each in self._selection.suites if type(each.holder) is Class]
        self.classes: dict[Class | Module, OpClass] = {}

    def run(self) -> None:
        module, runner, log = self._module, self._observer.runner, self._observer.log
        if (wanted := self._selection.wanted()) is not None:
            runner.start(module, self._conftests)
            outside = log.checks
            self._repeat_with_leaks(wanted, written := [self._run(each, {}) for each in wanted])
            log.checks = outside
            runner.finish(module, written)
        if log.checks:
            earlier = self.classes[module].checks if module in self.classes else ()
            self.classes[module] = OpClass("<module>", Span(module.path), (*earlier, *dict.fromkeys(log.checks)), ())

    def _run(self, suite: Suite, leaks: Writes) -> Writes:
        """The checks that pass a set are taken from the last round, in which what tests share is unknown."""
        runner, log = self._observer.runner, self._observer.log
        holder, log.checks, self._subjects = suite.holder, [], {}
        rounds = [list(self.classes[holder].checks)] if holder in self.classes else []

        def repeat() -> bool:
            if is_worth_it := holder in self._selection.passers:
                rounds.append(log.checks)
                log.checks = [each for each in log.checks if not each.test]
            return is_worth_it

        runner.on_repeat, runner.after_tests = repeat, self._note_subject
        skips_before = self._guards.skips_raised
        written = runner.run(suite, leaks)
        checks = log.checks
        if rounds:
            checks = [each for each in rounds[0] if each.no_grad_set is None] + [x for x in checks if x.no_grad_set]
        if has_skipped := self._guards.skips_raised > skips_before:
            checks = checks + self._checks_behind_skips(suite, leaks, checks)
        if unsure := self._collector.unsure_names(holder):  # a test may call such a method as its helper
            called = {each.span for each in checks if each.test not in unsure}
            checks = [each for each in checks if each.test not in unsure or each.span not in called]
        if checks and not self._collector.test_names(holder):  # so no runner calls its `setUp`
            checks = [each for each in checks if not each.no_grad_set or each.no_grad_set.form != "collection"]
            checks = [replace(each, reach="skipped") for each in checks]
        if checks or self._selection.is_op_test(suite):
            span = holder.site.name_span if type(holder) is Class and holder.site else Span(self._module.path)
            distinct = {id(same := self._checks.setdefault(each, each)): same for each in checks}
            self.classes[holder] = OpClass(suite.name, span, _possible(distinct.values()), tuple(self._subjects))
            if has_skipped and type(holder) is Class:
                self._observer.accounts.cut_off(holder, sorted(self.classes[holder].op_types), log.reached)
        return written

    def _checks_behind_skips(self, suite: Suite, leaks: Writes, made: list[GradCheck]) -> list[GradCheck]:
        """Run a suite again with its calls to `skipTest` lifted, to learn which checks they cut off."""
        runner, log = self._observer.runner, self._observer.log
        log.checks = []
        runner.on_repeat, runner.after_tests = lambda: False, lambda test: None
        with self._guards.skips_lifted():
            runner.run(suite, leaks)
        known = {(each.span, each.test) for each in made}
        return [each for each in log.checks if each.reach == "cut off" and (each.span, each.test) not in known]

    def _repeat_with_leaks(self, suites: list[Suite], written: list[Writes]) -> None:
        """Run again each suite that might pass a set, until it has seen all that the others change for it."""
        seen: list[Writes] = [{} for _ in suites]
        for _ in range(MAX_ROUNDS if self._selection.passers else 0):
            is_settled, shared = True, SharedWrites([each.holder for each in suites], written)
            for index, suite in enumerate(suites):
                leaks = shared.visible_to(suite.holder, index) if suite.holder in self._selection.passers else {}
                if leaks.keys() - seen[index].keys():
                    seen[index] = leaks
                    more = self._run(suite, leaks)
                    more = {
                        slot: each for slot, each in more.items() if slot not in leaks and slot not in written[index]
                    }
                    written[index] |= more
                    is_settled = is_settled and not more
            if is_settled:
                break

    def _note_subject(self, test: Instance) -> None:
        vm = self._observer.vm

        def note() -> None:
            if isinstance(op_type := vm.pick(optional_attribute(vm, test, "op_type")), str):
                self._subjects[OpUnderTest(str(op_type), describe_inputs(vm, test))] = None

        if self._is_thorough and not self._observer.log.checks:
            run_limited(vm, partial(vm.cases, note), lambda why: None)


def _possible(checks: Collection[GradCheck]) -> tuple[GradCheck, ...]:
    """Where an undecidable `if` leaves out an input that a call checks, the test is not meant to get to that call."""

    def lacks_an_input(check: GradCheck) -> bool:
        return any(not each.present and each.name in (check.checked or ()) for each in check.inputs or ())

    if not any(map(lacks_an_input, checks)):
        return tuple(checks)
    sound = {(check.span, check.op_type) for check in checks if not lacks_an_input(check)}
    return tuple(each for each in checks if not ((each.span, each.op_type) in sound and lacks_an_input(each)))
