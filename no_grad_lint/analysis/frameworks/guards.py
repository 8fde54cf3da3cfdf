"""Tracks what keeps a test from counting: skips, expected failures and exits.

The guarded code is evaluated all the same, and its facts note the guards that were in force.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS, is_instance_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.state import conjunction
from no_grad_lint.analysis.interpreter.values import Class, Condition, Constant, Invocation, Native, Value
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.model.facts import Reach

SKIP_TEST = Class("SkipTest", (EXCEPTIONS["Exception"],), {})
SKIPPED = "is skipped"
EXPECTED_TO_FAIL = "is expected to fail"
_CLASS_GUARDS = "__guards__"  # the attribute in which a class keeps the guards of its own decorators


@dataclass(eq=False)
class Guard(Constant):
    """One reason why a test may not count, which comes from a decorator or from a raised exception."""

    text: str  # such as "`test_grad` is skipped"
    site: Site | None
    truth: Value = True  # the condition of a decorator such as `skipIf`
    path: dict[Condition, bool] = field(default_factory=dict)  # the conditions under which the exception was raised
    exception: Value = None  # the one that was raised; catching it drops the guard
    reach: Reach = "skipped"  # whether the guarded code runs; a test that is expected to fail "may run"

    def applies(self, vm: Machine) -> Value:
        """Return whether the guard applies to the running code, as a truth value that may be undecided."""
        if not self.path:
            return vm.narrow(self.truth)
        # Only the arms that did not raise have come this far, so narrowing by `vm.assumed` would always say no.
        unmet = {condition: holds for condition, holds in self.path.items() if vm.assumed.get(condition) is not holds}
        return conjunction(unmet)


class Guards:
    """The guards on the code that is being evaluated."""

    def __init__(self) -> None:
        self.in_force: list[Guard] = []  # never changed in place, so an earlier list can be put back
        self.skips_raised = 0
        self._are_skips_lifted = False

    def reach(self, vm: Machine) -> Reach:
        """Return how the guards leave the code that is being evaluated: "cut off", "skipped" or "may run"."""
        reaches = {guard.reach for guard in self.in_force if guard.applies(vm) is True}
        if "cut off" in reaches:
            return "cut off"
        if "skipped" in reaches:
            return "skipped"
        return "may run"

    @contextmanager
    def scope(self, *guards: Guard) -> Iterator[None]:
        """Put guards in force for a block. Those that exceptions add within the block end with it too."""
        outer = self.in_force
        self.in_force = [*outer, *guards]
        try:
            yield
        finally:
            self.in_force = outer

    @contextmanager
    def skips_lifted(self) -> Iterator[None]:
        """Lift skips for a block: `skipTest` and its like do not raise, but put a guard on the code after them."""
        self._are_skips_lifted = True
        try:
            yield
        finally:
            self._are_skips_lifted = False

    def lifts(self, vm: Machine, exception: Value) -> bool:
        """Tell whether an exception is a skip that the test is to go on past, and if so guard the rest of the test."""
        if not (self._are_skips_lifted and is_instance_of(exception, SKIP_TEST)):
            return False
        guard = Guard(f"{_describe_running_code(vm)} skips the test", vm.last_call.site, reach="cut off")
        self.in_force = [*self.in_force, guard]
        return True

    def raised(self, vm: Machine, exception: Value) -> None:
        """Add a guard if the exception that the program raises is a skip or an exit."""
        if is_instance_of(exception, SKIP_TEST):
            self.skips_raised += 1
            text = f"{_describe_running_code(vm)} skips the test"
        elif is_instance_of(exception, EXCEPTIONS["SystemExit"]):
            text = f"{_describe_running_code(vm)} exits"
        else:
            return
        guard = Guard(text, vm.last_call.site, path=vm.assumed, exception=exception)
        self.in_force = [*self.in_force, guard]

    def caught(self, exception: Value) -> None:
        """Drop the guard of an exception that the program has caught."""
        self.in_force = [
            guard for guard in self.in_force if guard.exception is None or guard.exception is not exception
        ]

    def decorator(self, verdict: str, condition: Value, factory_call: Invocation | None = None) -> Native:
        """Return a decorator that guards a test or a class wherever `condition` holds.

        `verdict` is `SKIPPED` or `EXPECTED_TO_FAIL`, and follows the test's name in the guard's text. `factory_call`
        is the call that asked for the decorator, such as `skipIf(...)`.
        """
        reach: Reach = "may run" if verdict == EXPECTED_TO_FAIL else "skipped"

        def decorate(vm: Machine, decoration: Invocation) -> Value:
            target = vm.current_alternative(decoration.get(0, default=None))
            if condition is False:
                return target
            if factory_call is not None and factory_call.scope is decoration.scope:  # and not in a helper
                site = factory_call.site
            else:
                site = decoration.site
            guard = Guard(f"{_describe_decorated(decoration)} {verdict}", site, condition, reach=reach)
            if type(target) is not Class:
                return self._wrap(target, guard)
            vm.write(target, _CLASS_GUARDS, (*guards_of(target, inherited=False), guard))
            return target

        return Native(decorate)

    def _wrap(self, function: Value, guard: Guard) -> Native:
        """Return a method that calls `function` with `guard` in force."""

        def run(vm: Machine, call: Invocation) -> Value:
            self.in_force = [*self.in_force, guard]
            try:
                return vm.call(function, call)
            finally:
                self.in_force = [other for other in self.in_force if other is not guard]

        return Native(run, is_method=True, holds=(function,))


def guards_of(cls: Class, *, inherited: bool = True) -> list[Guard]:
    """Return the guards that decorators have put on a class and, if `inherited`, on its bases."""
    classes = cls.mro if inherited else (cls,)
    guards = []
    for owner in classes:
        stored = owner.data.get(_CLASS_GUARDS)
        if isinstance(stored, tuple):
            guards += [guard for guard in stored if isinstance(guard, Guard)]
    return guards


def _describe_running_code(vm: Machine) -> str:
    if not vm.stack:
        return "the module"
    function, _ = vm.stack[-1]
    return f"`{function.code.name}`"


def _describe_decorated(decoration: Invocation) -> str:
    if isinstance(decoration.node, (form.Define, form.DefineClass)):
        return f"`{decoration.node.name}`"
    return "the test"
