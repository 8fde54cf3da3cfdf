"""Records the places where a check may run in a way that the evaluation does not follow."""

from __future__ import annotations

from collections.abc import Collection, Container

from no_grad_lint.analysis.analyzer.syntax import is_check_call, nodes_of, possible_set_sites
from no_grad_lint.analysis.frameworks.guards import Guards
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Function, Unknown
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.model.facts import Doubt, Reach, Remark, Span
from no_grad_lint.paddle.harness import mentions_a_check


class DoubtLog:
    """The calls that may make a check although the evaluation did not follow them to the harness."""

    def __init__(self, vm: Machine, guards: Guards, *, is_thorough: bool) -> None:
        self._vm = vm
        self._guards = guards
        self._is_thorough = is_thorough
        self._passed_over: set[tuple[form.Define, Reach]] = set()
        self.doubts: dict[Span, list[Doubt]] = {}
        self.skipped_sets: dict[Doubt, None] = {}
        self.lost_checks: dict[Span, Remark] = {}  # where a check that passes no set may run unfollowed

    def add(self, site: Site | None, reason: str, *, op_type: str | None = None, is_op_test: bool = True) -> None:
        """Note that a set may be passed at a site. Of doubts that differ only in their reason, the first is kept."""
        if site is None:
            return
        reach = self._guards.reach(self._vm)
        if reach == "may run" and not is_op_test:
            reach = "skipped"
        doubts = self.doubts.setdefault(site.name_span, [])
        if not any(doubt.reach == reach and doubt.op_type == op_type for doubt in doubts):
            doubts.append(Doubt(site.name_span, reason, reach, op_type))

    def in_source_order(self) -> tuple[Doubt, ...]:
        doubts = []
        for span in sorted(self.doubts):
            doubts += self.doubts[span]
        return tuple(doubts)

    def note_skipped_sets(self, cls: Class, op_types: Collection[str], reached: Container[Site]) -> None:
        """Note the calls in a class that might pass a set but were not reached, given that the class skipped itself.

        That happens, for example, when a decorator raises the skip without calling the test.
        """
        for base in cls.mro:
            if base.site is None or base.is_library:
                continue
            origin, definition = base.site
            if type(definition) is not form.DefineClass:
                continue
            for site, _ in possible_set_sites(definition.body, origin):
                if site not in reached:
                    for op_type in op_types:
                        self.skipped_sets[Doubt(site.name_span, "a skip", "cut off", op_type)] = None

    def note_passed_over(self, function: Function, why: Unknown) -> None:
        """Note the checks in a function that may run without being evaluated."""
        key = function.code, self._guards.reach(self._vm)
        if key in self._passed_over:
            return
        self._passed_over.add(key)
        for site, _ in possible_set_sites(function.code.body, function.origin):
            self.add(site, why.reason)
        if not self._is_thorough:
            return
        for site, _ in nodes_of(function.code.body, mentions_a_check, function.origin):
            if is_check_call(site.node) and site.name_span not in self.doubts:
                text = f"this check may run where the analysis does not follow: that depends on {why.reason}"
                self.lost_checks.setdefault(site.name_span, Remark(site.name_span, text))

    def note_escaped_check(self, why: Unknown) -> None:
        """Note that code which is not evaluated has got hold of one of the harness's check methods.

        The doubt goes to each place that takes a check as a value, or else to the last call.
        """
        references = []
        for function in self._vm.entered:
            for site, _ in possible_set_sites(function.code.body, function.origin):
                if type(site.node) is not form.Call:
                    references.append(site)
        if not references:
            self.add(self._vm.last_call.site, why.reason)
        for site in references:
            self.add(site, why.reason)
