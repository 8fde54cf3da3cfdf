"""Runs a module's tests as unittest or pytest would."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from no_grad_lint.analysis.frameworks.collection import Suite
from no_grad_lint.analysis.frameworks.guards import Guard, guards_of
from no_grad_lint.analysis.frameworks.leaks import changes, leave_unknown
from no_grad_lint.analysis.frameworks.models import Frameworks
from no_grad_lint.analysis.frameworks.unittest import CLEANUPS, IDLE_HOOKS, RUNNER_METHODS
from no_grad_lint.analysis.interpreter.attributes import get_attribute, inherited
from no_grad_lint.analysis.interpreter.escape import Footprint, escape, holders_of
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import run_limited
from no_grad_lint.analysis.interpreter.state import Raised, Writes
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    CLOCK,
    OPEN,
    Action,
    Cells,
    Class,
    Either,
    Function,
    Generator,
    Instance,
    Module,
    Unknown,
    Value,
    objects_in,
    unknowns_behind,
)

MODULE_HOOKS = ("setUpModule", "setup_module", "tearDownModule", "teardown_module", "load_tests")
MAX_ROUNDS = 8  # of running tests again in the state that they leave
_MONKEYPATCHES = frozenset({"setattr", "delattr", "setitem", "delitem"})
_BEGINNINGS = ("__init__", "setUp", "setup_method", "setup_function")
_ENDINGS = ("tearDown", "teardown_method", CLEANUPS)


class Runner:
    """Runs `setUp` once for a class, and each test on a copy of the state that it leaves."""

    def __init__(self, vm: Machine, frameworks: Frameworks) -> None:
        self._vm, self._frameworks = vm, frameworks
        self._plugins: list[Value] = []  # what the runner may call on any test, in a way that is not followed
        self._started = 0  # by the clock of `Cells.born`
        self.test_name = ""
        self.after_tests: Callable[[Instance], None] = lambda test: None  # gets the test as `setUp` left it
        self.on_repeat: Callable[[], bool] = lambda: False  # asked before tests run again in the state that they leave

    def start(self, module: Module, conftests: list[Module]) -> None:
        hooks = (
            value for each in (module, *conftests) for key, value in each.data.items() if str(key)[:7] == "pytest_"
        )
        self._plugins = [*self._frameworks.fixtures.automatic, *hooks]
        for name in ("setUpModule", "setup_module"):
            self._lastingly(partial(self._call_hooks, module, name), module)
        if "load_tests" in module.data:
            self._plugins.append(module.data["load_tests"])
            self._pass_over(Unknown("`load_tests`"), module.data["load_tests"])
        self._started = next(CLOCK)

    def finish(self, module: Module, written: list[Writes]) -> None:
        for name in filter(module.data.__contains__, ("tearDownModule", "teardown_module")):
            for each in written:
                leave_unknown(self._vm, each)
            self._lastingly(partial(self._call_hooks, module, name), module)

    def run(self, suite: Suite, leaks: Writes) -> Writes:
        """Gives what it changes of the state that it began with."""
        vm = self._vm

        def run() -> None:
            vm.assumed = vm.assumed | suite.assumed
            leave_unknown(vm, leaks)
            self._run_suite(suite.holder)

        with self._frameworks.guards.of(*(guards_of(suite.holder) if type(suite.holder) is Class else ())):
            return changes(vm.isolated(run), self._started)

    def _run_suite(self, holder: Class | Module) -> None:
        vm = self._vm
        self.test_name = ""
        if type(holder) is Class:
            self._limited(partial(self._call_hooks, holder, "setUpClass", "setup_class"), holder, "setUpClass")
        known: Writes = {}
        began = next(CLOCK)
        for _ in range(MAX_ROUNDS):
            if not (new := {slot: each for slot, each in self._run_tests(holder, began).items() if slot not in known}):
                break
            leave_unknown(vm, new)
            known |= new
            if not self.on_repeat():
                break
        else:
            escape(vm, Unknown("state that tests keep changing"), holder)
        if type(holder) is Class and self._has_hook(holder, "tearDownClass", "teardown_class", CLEANUPS):
            self.test_name = ""
            self._limited(partial(self._end, holder, "tearDownClass", "teardown_class"), holder, "tearDownClass")

    def _run_tests(self, holder: Class | Module, began: int) -> Writes:
        leaks: Writes = {}

        def run() -> None:
            self.test_name = ""
            test = Instance(holder) if type(holder) is Class else holder
            names = self._frameworks.collector.test_names(holder)
            self._limited(partial(self._set_up, test, names), test, *_BEGINNINGS)
            leaks.update(self._run_each(test, names, began))
            if type(test) is Instance:
                self.after_tests(test)

        with self._frameworks.guards.of():
            return changes(self._vm.isolated(run), began) | leaks

    def _run_each(self, test: Instance | Module, names: list[str], began: int) -> Writes:
        vm, guards = self._vm, self._frameworks.guards
        has_an_end = self._has_hook(test, *_ENDINGS)
        leaks: Writes = {}
        unsure = self._frameworks.collector.unsure_names(test.cls) if type(test) is Instance else {}
        vm.checkpoint()
        for self.test_name in names:
            if type(test) is Instance:
                vm.write(test, "_testMethodName", self.test_name)
            one, outer = partial(self._run_test, test, has_an_end), guards.in_force
            if self.test_name in unsure:
                guards.in_force = [*outer, Guard(unsure[self.test_name], None, reach="may run")]
            if written := vm.isolated(partial(self._limited, one, test, self.test_name, *_ENDINGS)):
                leaks |= changes(written, began)
            guards.in_force = outer
        return leaks

    def _set_up(self, test: Instance | Module, names: list[str]) -> None:
        self._let_others_act(test)
        if type(test) is Module:
            self._call_hooks(test, "setup_function")
            return
        if self._frameworks.test_case in test.cls.mro:
            name = names[0] if len(names) == 1 else Unknown("the name of the running test", is_tame=True)
            self._vm.apply(get_attribute(self._vm, test, "__init__"), name)
        try:
            self._call_hooks(test, "setup_method", "setUp")
        except Raised:
            self._end(test)
            raise
        for name in filter(test.data.__contains__, names):
            why = Unknown("whether the runner takes a test's method before its `setUp`")
            self._vm.write(test, name, Either(why, test.data[name], ABSENT))
        if self._plugins or self._overrides(test.cls):
            self._let_others_act(test)

    def _let_others_act(self, test: Instance | Module) -> None:
        """Fixtures, overrides of the runner's methods, and whatever is not evaluated of the class."""
        vm = self._vm
        fixtures = self._frameworks.fixtures
        can_request = type(test) is not Instance or self._frameworks.test_case not in test.cls.mro
        if plugins := self._plugins + fixtures.on_request * (can_request or fixtures.are_requested_by_mark):
            gets_it = any(type(each) is not Function or each.code.signature.names for each in objects_in(plugins))
            given = [test, *vm.modules.values()] * gets_it  # as by `request.instance` and `request.module`
            self._pass_over(Unknown("a fixture or a hook of the test runner"), *plugins, *given, is_sure=True)
        if type(test) is Instance:
            if inherited(vm, test.cls.mro, "__test__") is False:
                vm.assumed = {**vm.assumed, Unknown("whether the runner heeds `__test__`"): True}
            if overrides := self._overrides(test.cls):
                self._pass_over(Unknown("an override of how unittest runs a test"), *overrides, test)
            for holder in test.cls.mro:
                if (
                    OPEN in holder.data
                    and (opening := next(unknowns_behind(vm.narrow(holder.data.get(OPEN))), None)) is not None
                ):
                    vm.assumed = {**vm.assumed, escape(vm, Unknown(opening.reason), test): True}
                    break

    def _overrides(self, cls: Class) -> list[Value]:
        return [each.data[name] for each in cls.mro if each.site for name in each.data.keys() & RUNNER_METHODS]

    def _pass_over(self, why: Unknown, *values: Value, is_sure: bool = False) -> None:
        """`is_sure` tells that the tests run whatever this code does."""
        footprint = Footprint(self._vm, [(each, "") for each in values])
        footprint.apply(why)
        if any(x.attributes & _MONKEYPATCHES or "testMethodPrefix" in x.stores for x in footprint.effects.values()):
            escape(self._vm, why, *values)
        if not is_sure:
            self._vm.assumed = {**self._vm.assumed, why: True}

    def _run_test(self, test: Instance | Module, has_an_end: bool) -> None:
        def call() -> None:
            self._call(get_attribute(self._vm, test, self.test_name))

        def end(*_: Value) -> None:
            self._end(test, "tearDown", "teardown_method")

        if has_an_end:
            self._vm.catch(call, end, is_handling=False)
            return
        try:
            call()
        finally:
            if CLEANUPS in test.data:
                end()

    def _end(self, owner: Instance | Class | Module, *hooks: str) -> None:
        vm = self._vm
        self._call_hooks(owner, *hooks)
        while (cleanups := owner.data.get(CLEANUPS, ABSENT)) is not ABSENT:  # one may add another
            vm.write(owner, CLEANUPS, ABSENT)
            iterate(vm, vm.or_else(cleanups, tuple), self._call)

    def _call(self, function: Value, *args: Value) -> None:
        if type(function) is Either:
            self._vm.each(function, lambda each: self._call(each, *args))
        elif function is not ABSENT and type(result := self._vm.apply(function, *args)) is Generator:
            escape(self._vm, Unknown("a coroutine, which only some runners await"), result)

    def _call_hooks(self, owner: Instance | Class | Module, *names: str) -> None:
        """pytest passes its hooks an argument if they take one; one too many does no harm here."""
        for name in names:
            if self._has_hook(owner, name):
                extra = [Unknown("the running test") if type(owner) is Instance else owner] if "_" in name else []
                self._call(get_attribute(self._vm, owner, name), *extra)

    def _has_hook(self, owner: Cells, *names: str) -> bool:
        for holder in holders_of(owner):
            for name in names:
                if name in holder.data and holder.data[name] not in IDLE_HOOKS:
                    return True
        return False

    def _limited(self, action: Action, owner: Cells, *names: str) -> None:
        """`names` are those of the attributes that `action` calls."""
        vm = self._vm

        def give_up(why: Unknown) -> None:
            code = [(each.data[name], "") for each in holders_of(owner) for name in names if name in each.data]
            Footprint(vm, [*code, (owner, "")]).apply(why)

        run_limited(vm, action, give_up)

    def _lastingly(self, action: Action, module: Module) -> None:
        """A module that skips itself on this device may not do so on another."""
        try:
            self._limited(action, module, *MODULE_HOOKS)
        except Raised:
            return
