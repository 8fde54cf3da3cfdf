"""What keeps a test from counting: skips, expected failures and exits. The guarded code is evaluated all the same."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS, is_a
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.state import conjunction
from no_grad_lint.analysis.interpreter.values import Class, Condition, Constant, Invocation, Native, Value
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.model.facts import Reach

SKIP_TEST = Class("SkipTest", (EXCEPTIONS["Exception"],), {})
EXPECTED_TO_FAIL = "is expected to fail"
_KEY = "__guards__"  # of a class's own


@dataclass(eq=False)
class Guard(Constant):
    text: str  # such as "`test_grad` is skipped"
    site: Site | None
    truth: Value = True  # where a decorator applies
    path: dict[Condition, bool] = field(default_factory=dict)  # where an exception was raised
    exception: Value = None
    reach: Reach = "skipped"  # of the guarded code, where it applies; a test that is expected to fail may run

    def applies(self, vm: Machine) -> Value:
        """A truth value. The way here does not decide it, as only the arms that did not raise have come this far."""
        differing = {each: holds for each, holds in self.path.items() if vm.assumed.get(each) is not holds}
        return conjunction(differing) if self.path else vm.narrow(self.truth)


class Guards:
    def __init__(self) -> None:
        self.in_force: list[Guard] = []
        self.skips_raised = 0  # so far
        self._are_skips_lifted = False

    def reach(self, vm: Machine) -> Reach:
        """Tell whether a run gets to the code that is being evaluated."""
        found = {guard.reach for guard in self.in_force if guard.applies(vm) is True}
        if "cut off" in found:
            return "cut off"
        return "skipped" if "skipped" in found else "may run"

    @contextmanager
    def skips_lifted(self) -> Iterator[None]:
        """Let tests go on past `skipTest` and its like, with a guard in force from there on."""
        self._are_skips_lifted = True
        try:
            yield
        finally:
            self._are_skips_lifted = False

    def lifts(self, vm: Machine, exception: Value) -> bool:
        if not (self._are_skips_lifted and is_a(exception, SKIP_TEST)):
            return False
        self.in_force = [*self.in_force, Guard(f"{_running(vm)} skips the test", vm.last_call.site, reach="cut off")]
        return True

    @contextmanager
    def of(self, *guards: Guard) -> Iterator[None]:
        """Those that exceptions add meanwhile end with it."""
        outer, self.in_force = self.in_force, [*self.in_force, *guards]
        try:
            yield
        finally:
            self.in_force = outer

    def decorator(self, verdict: str, truth: Value, made: Invocation | None = None) -> Native:
        """`verdict` follows the name of what is decorated, as "is skipped" does."""

        def decorate(vm: Machine, decoration: Invocation) -> Value:
            target, node = vm.pick(decoration.get(0, default=None)), decoration.node
            name = f"`{node.name}`" if isinstance(node, (form.Define, form.DefineClass)) else "the test"
            is_spelled_here = made is not None and made.scope is decoration.scope  # and not in a helper
            site = made.site if made and is_spelled_here else decoration.site
            guard = Guard(
                f"{name} {verdict}", site, truth, reach="may run" if verdict == EXPECTED_TO_FAIL else "skipped"
            )

            def run(vm: Machine, call: Invocation) -> Value:
                self.in_force = [*self.in_force, guard]
                try:
                    return vm.call(target, call)
                finally:
                    self.in_force = [each for each in self.in_force if each is not guard]

            if truth is False:
                return target
            if type(target) is not Class:
                return Native(run, is_method=True, holds=(target,))
            vm.write(target, _KEY, (*guards_of(target, inherited=False), guard))
            return target

        return Native(decorate)

    def raised(self, vm: Machine, exception: Value) -> None:
        if is_a(exception, SKIP_TEST):
            self.skips_raised += 1
            text = f"{_running(vm)} skips the test"
        elif is_a(exception, EXCEPTIONS["SystemExit"]):
            text = f"{_running(vm)} exits"
        else:
            return
        self.in_force = [*self.in_force, Guard(text, vm.last_call.site, True, vm.assumed, exception)]

    def caught(self, exception: Value) -> None:
        self.in_force = [each for each in self.in_force if each.exception is None or each.exception is not exception]


def _running(vm: Machine) -> str:
    return f"`{vm.stack[-1][0].code.name}`" if vm.stack else "the module"


def guards_of(cls: Class, *, inherited: bool = True) -> list[Guard]:
    own = (each.data.get(_KEY) for each in (cls.mro if inherited else [cls]))
    return [guard for each in own if isinstance(each, tuple) for guard in each if isinstance(guard, Guard)]
