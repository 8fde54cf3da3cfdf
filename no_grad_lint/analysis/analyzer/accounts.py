"""Accounts for each call that might pass a set: it is reached, or dead, or in doubt."""

from __future__ import annotations

from collections.abc import Container, Iterable

from no_grad_lint.analysis.analyzer.syntax import is_check_call, nodes_of, set_sites
from no_grad_lint.analysis.frameworks.guards import Guards
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Class, Function, Module, Unknown
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.model.facts import Doubt, PlainCall, Reach, Remark, Span
from no_grad_lint.paddle.harness import mentions_a_check


class Accounts:
    def __init__(self, vm: Machine, guards: Guards, is_thorough: bool) -> None:
        self._vm, self._guards, self._is_thorough = vm, guards, is_thorough
        self._passed_over: set[tuple[form.Define, Reach]] = set()
        self.doubts: dict[Span, list[Doubt]] = {}
        self.skipped_sets: dict[Doubt, None] = {}
        self.lost_checks: dict[Span, Remark] = {}  # where a check that passes no set may run unfollowed

    def doubt(self, site: Site | None, reason: str, *, op_type: str | None = None, is_op_test: bool = True) -> None:
        """Note that a set may be passed at a site. Of doubts that differ only in their reason, the first is kept."""
        if site is None:
            return
        reach = self._guards.reach(self._vm)
        if reach == "may run" and not is_op_test:
            reach = "skipped"
        known = self.doubts.setdefault(site.name_span, [])
        if not any((each.reach, each.op_type) == (reach, op_type) for each in known):
            known.append(Doubt(site.name_span, reason, reach, op_type))

    def cut_off(self, cls: Class, op_types: Iterable[str], reached: Container[Site]) -> None:
        """Note the sets that a class which skips itself never gets to, as when a decorator skips in a test's place."""
        for origin, node in (holder.site for holder in cls.mro if holder.site and not holder.is_library):
            for site, _ in set_sites(node.body, origin) if type(node) is form.DefineClass else ():
                if site not in reached:
                    self.skipped_sets.update((Doubt(site.name_span, "a skip", "cut off", op), None) for op in op_types)

    def pass_over(self, function: Function, why: Unknown) -> None:
        key = function.code, self._guards.reach(self._vm)
        if key in self._passed_over:
            return
        self._passed_over.add(key)
        for found in set_sites(function.code.body, function.origin):
            self.doubt(found.site, why.reason)
        for site, _ in nodes_of(function.code.body, mentions_a_check, function.origin) if self._is_thorough else ():
            if is_check_call(site.node) and site.name_span not in self.doubts:
                text = f"this check may run where the analysis does not follow: that depends on {why.reason}"
                self.lost_checks.setdefault(site.name_span, Remark(site.name_span, text))

    def lose_a_check(self, why: Unknown) -> None:
        """One of the harness's own methods is in the hands of unknown code. Blame where it was taken as a value."""
        found = (site for each in self._vm.entered for site, _ in set_sites(each.code.body, each.origin))
        values: list[Site | None] = [site for site in found if type(site.node) is not form.Call]
        for site in values or [self._vm.last_call.site]:
            self.doubt(site, why.reason)

    def claimed(self, classes: Iterable[Class]) -> tuple[Span, ...]:
        """The sites, in any file, that were reached or else are dead.

        They are those of the functions that were evaluated, and of the test classes' methods, which only the runner
        or evaluated code can call.
        """
        vm = self._vm
        statements = {holder.site for cls in classes for holder in cls.mro if holder.site}
        bodies = {(node.body, origin): True for origin, node in statements if type(node) is form.DefineClass}
        bodies |= {(each.code.body, each.origin): False for each in vm.entered}
        found = []
        for (body, origin), is_class in bodies.items():
            for site, within in set_sites(body, origin):
                if not any(type(node) is form.DefineClass for _, node in within) and (is_class or not within):
                    found.append(site)
        return tuple(sorted({site.name_span for site in found}))


def plain_calls(module: Module) -> tuple[PlainCall, ...]:
    """Those that some test has to claim. The module's own statements have all been evaluated."""
    found = (each.site for each in set_sites(module.body) if each.within and type(each.site.node) is form.Call)
    return tuple(PlainCall(site.name_span, site.span) for site in found)
