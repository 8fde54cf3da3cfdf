"""Runs a module's tests as unittest or pytest would."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from no_grad_lint.analysis.frameworks.collection import Suite
from no_grad_lint.analysis.frameworks.dispatch import Frameworks
from no_grad_lint.analysis.frameworks.guards import Guard, guards_of
from no_grad_lint.analysis.frameworks.leaks import leaks_among, make_unknown
from no_grad_lint.analysis.frameworks.unittest import CLEANUPS, EMPTY_HOOKS, RUNNER_METHODS
from no_grad_lint.analysis.interpreter.attributes import get_attribute, inherited
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.escape import Footprint, escape, holders_of
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import run_limited
from no_grad_lint.analysis.interpreter.state import Raised, Writes
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    CLOCK,
    OTHER_KEYS,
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

_MODULE_SET_UP_HOOKS = ("setUpModule", "setup_module")
_MODULE_TEAR_DOWN_HOOKS = ("tearDownModule", "teardown_module")
MODULE_HOOKS = (*_MODULE_SET_UP_HOOKS, *_MODULE_TEAR_DOWN_HOOKS, "load_tests")
_CLASS_SET_UP_HOOKS = ("setUpClass", "setup_class")
_CLASS_TEAR_DOWN_HOOKS = ("tearDownClass", "teardown_class")
_TEST_TEAR_DOWN_HOOKS = ("tearDown", "teardown_method")
# The attributes that hold all the code that may run before a test, and after it.
_BEFORE_TEST = ("__init__", "setUp", "setup_method", "setup_function")
_AFTER_TEST = (*_TEST_TEAR_DOWN_HOOKS, CLEANUPS)
_MONKEYPATCH_METHODS = frozenset({"setattr", "delattr", "setitem", "delitem"})
_STEPS_PER_SUITE = 100  # the runner's own work
_STEPS_PER_TEST = 10
MAX_ROUNDS = 8  # the most times that tests are run, each time with what they have leaked unknown


class Runner:
    """Runs `setUp` once for a class, and each test on a copy of the state that it leaves.

    Call `start`, then `run` for each suite, then `finish`. Below, `test` is the object that the tests are attributes
    of: an instance of a test class, or a module with test functions. A *plugin* is a fixture, a `pytest_*` hook or
    `load_tests`. Plugins are passed over: they are not evaluated, and all that they may touch becomes unknown.
    """

    def __init__(self, vm: Machine, frameworks: Frameworks) -> None:
        self._vm = vm
        self._frameworks = frameworks
        self._plugins: list[Value] = []  # what a real runner may call on any test, in a way that is not followed
        self._start_time = 0  # by the clock of `Cells.created_at`
        self.suite_name = ""  # of the running suite
        self.test_name = ""  # of the running test; empty during set-up and a class's tear-down
        # Two callbacks, for the caller to replace.
        self.after_tests: Callable[[Instance], None] = lambda test: None  # gets the test as `setUp` left it
        self.should_repeat: Callable[[], bool] = lambda: False  # tells whether to run the tests again with their leaks

    def start(self, module: Module, conftests: list[Module]) -> None:
        """Find the fixtures and hooks that apply to every test of a module, and run its set-up hooks."""
        self._plugins = list(self._frameworks.fixtures.autouse)
        for source in (module, *conftests):
            self._plugins += [hook for name, hook in source.data.items() if str(name).startswith("pytest_")]
        for name in _MODULE_SET_UP_HOOKS:
            self._run_module_hook(module, name)
        if "load_tests" in module.data:
            self._plugins.append(module.data["load_tests"])
            self._pass_over(Unknown("`load_tests`"), module.data["load_tests"])
        self._start_time = next(CLOCK)

    def run(self, suite: Suite, leaks: Writes) -> Writes:
        """Run a suite with the `leaks` of other suites unknown, undo its writes, and return its own leaks."""
        vm = self._vm
        BUDGET.charge(_STEPS_PER_SUITE)
        self.suite_name = suite.name

        def run_with_leaks() -> None:
            vm.assumed = vm.assumed | suite.assumed
            make_unknown(vm, leaks)
            self._run_suite(suite.holder)

        class_guards = guards_of(suite.holder) if type(suite.holder) is Class else []
        with self._frameworks.guards.scope(*class_guards):
            return leaks_among(vm.isolated(run_with_leaks), self._start_time)

    def finish(self, module: Module, written: list[Writes]) -> None:
        """Run a module's tear-down hooks, with all that its suites have `written` unknown."""
        for name in _MODULE_TEAR_DOWN_HOOKS:
            if name in module.data:
                for leaks in written:
                    make_unknown(self._vm, leaks)
                self._run_module_hook(module, name)

    def _run_module_hook(self, module: Module, name: str) -> None:
        with suppress(Raised):  # a module that skips itself on this device may not do so on another
            self._run_limited(partial(self._call_hooks, module, name), module, *MODULE_HOOKS)

    def _run_suite(self, holder: Class | Module) -> None:
        """Run a suite's tests, between its class's set-up and tear-down hooks."""
        self.test_name = ""
        if type(holder) is Class:
            self._run_limited(partial(self._call_hooks, holder, *_CLASS_SET_UP_HOOKS), holder, *_CLASS_SET_UP_HOOKS)
        self._run_rounds(holder)
        if type(holder) is Class and self._has_hook(holder, *_CLASS_TEAR_DOWN_HOOKS, CLEANUPS):
            self.test_name = ""
            tear_down = partial(self._tear_down, holder, *_CLASS_TEAR_DOWN_HOOKS)
            self._run_limited(tear_down, holder, *_CLASS_TEAR_DOWN_HOOKS, CLEANUPS)

    def _run_rounds(self, holder: Class | Module) -> None:
        """Rerun a suite's tests with their leaks unknown, until nothing new leaks or `should_repeat` says to stop."""
        known_leaks: Writes = {}
        suite_start = next(CLOCK)
        for _ in range(MAX_ROUNDS):
            leaks = self._run_round(holder, suite_start)
            new_leaks = {slot: write for slot, write in leaks.items() if slot not in known_leaks}
            if not new_leaks:
                return
            make_unknown(self._vm, new_leaks)
            known_leaks |= new_leaks
            if not self.should_repeat():
                return
        escape(self._vm, Unknown("state that tests keep changing"), holder)

    def _run_round(self, holder: Class | Module, suite_start: int) -> Writes:
        """Run `setUp` and then every test, undo it all, and return the writes to objects older than `suite_start`."""
        test_leaks: Writes = {}

        def set_up_and_run() -> None:
            self.test_name = ""
            test = Instance(holder) if type(holder) is Class else holder
            names = self._frameworks.collector.test_names(holder)
            self._run_limited(partial(self._set_up, test, names), test, *_BEFORE_TEST)
            test_leaks.update(self._run_tests(test, names, suite_start))
            if type(test) is Instance:
                self.after_tests(test)

        with self._frameworks.guards.scope():
            set_up_leaks = leaks_among(self._vm.isolated(set_up_and_run), suite_start)
        return set_up_leaks | test_leaks

    def _run_tests(self, test: Instance | Module, names: list[str], suite_start: int) -> Writes:
        """Run each of the named tests from the present state, and return their leaks."""
        vm = self._vm
        guards = self._frameworks.guards
        run_test = partial(self._run_test, test, has_tear_down=self._has_hook(test, *_AFTER_TEST))
        doubts_by_name = self._frameworks.collector.possible_tests(test.cls) if type(test) is Instance else {}
        leaks: Writes = {}
        vm.checkpoint()
        for name in names:
            BUDGET.charge(_STEPS_PER_TEST)
            self.test_name = name
            if type(test) is Instance:
                vm.write(test, "_testMethodName", name)
            outer_guards = guards.in_force
            if name in doubts_by_name:
                guards.in_force = [*outer_guards, Guard(doubts_by_name[name], site=None, reach="may run")]
            writes = vm.isolated(partial(self._run_limited, run_test, test, name, *_AFTER_TEST))
            if writes:
                leaks |= leaks_among(writes, suite_start)
            guards.in_force = outer_guards
        return leaks

    def _run_test(self, test: Instance | Module, *, has_tear_down: bool) -> None:
        """Run the test that `test_name` names, and then its tear-down hooks and cleanups."""

        def call_test() -> None:
            self._call(get_attribute(self._vm, test, self.test_name))

        def tear_down(*_: Value) -> None:
            self._tear_down(test, *_TEST_TEAR_DOWN_HOOKS)

        if has_tear_down:
            self._vm.catch(call_test, tear_down, may_catch=False)
            return
        try:
            call_test()
        finally:
            if CLEANUPS in test.data:  # the test itself has added one
                tear_down()

    def _set_up(self, test: Instance | Module, names: list[str]) -> None:
        """Run all that comes before a test, once for all the tests in `names`."""
        vm = self._vm
        self._pass_over_extensions(test)
        if type(test) is Module:
            self._call_hooks(test, "setup_function")
            return
        if self._frameworks.test_case in test.cls.mro:
            method_name = names[0] if len(names) == 1 else Unknown("the name of the running test", is_nonmutating=True)
            vm.apply(get_attribute(vm, test, "__init__"), method_name)
        try:
            self._call_hooks(test, "setup_method", "setUp")
        except Raised:
            self._tear_down(test)  # with no hooks, since only the cleanups run after a failed `setUp`
            raise
        for name in names:
            if name in test.data:  # the set-up has replaced a test on the instance
                why = Unknown("whether the runner takes a test's method before its `setUp`")
                vm.write(test, name, Either(why, test.data[name], ABSENT))
        if self._plugins or _runner_overrides(test.cls):  # they may act after `setUp` as well as before it
            self._pass_over_extensions(test)

    def _tear_down(self, owner: Instance | Class | Module, *hooks: str) -> None:
        """Call the named hooks of a test or a class, and then its cleanups."""
        vm = self._vm
        self._call_hooks(owner, *hooks)
        while (cleanups := owner.data.get(CLEANUPS, ABSENT)) is not ABSENT:  # one may add another
            vm.write(owner, CLEANUPS, ABSENT)
            iterate(vm, vm.or_else(cleanups, tuple), self._call)

    def _pass_over_extensions(self, test: Instance | Module) -> None:
        """Make unknown all that may be touched by code which extends the runner and is not evaluated.

        That is plugins, overrides of `TestCase.run` and its like, and any unknown attributes of the test's class.
        """
        vm = self._vm
        fixtures = self._frameworks.fixtures
        plugins = self._plugins
        is_test_case = type(test) is Instance and self._frameworks.test_case in test.cls.mro
        if not is_test_case or fixtures.are_requested_by_mark:
            plugins = plugins + fixtures.on_request
        if plugins:
            self._pass_over_plugins(test, plugins)
        if type(test) is not Instance:
            return
        if inherited(vm, test.cls.mro, "__test__") is False:
            vm.assumed = {**vm.assumed, Unknown("whether the runner heeds `__test__`"): True}
        if overrides := _runner_overrides(test.cls):
            self._pass_over(Unknown("an override of how unittest runs a test"), *overrides, test)
        for cls in test.cls.mro:
            if OTHER_KEYS not in cls.data:
                continue
            # The class may have attributes that are not known, and any of them may be a hook.
            cause = next(unknowns_behind(vm.narrow(cls.data[OTHER_KEYS])), None)
            if cause is not None:
                vm.assumed = {**vm.assumed, escape(vm, Unknown(cause.reason), test): True}
                break

    def _pass_over_plugins(self, test: Instance | Module, plugins: list[Value]) -> None:
        """Make unknown all that the plugins may touch, by name or through the arguments that the runner gives them."""
        reachable = list(plugins)
        may_take_arguments = any(
            type(plugin) is not Function or plugin.code.signature.names for plugin in objects_in(plugins)
        )
        if may_take_arguments:  # such as `request`, with its `instance` and `module`
            reachable += [test, *self._vm.modules.values()]
        self._pass_over(Unknown("a fixture or a hook of the test runner"), *reachable, may_stop_tests=False)

    def _pass_over(self, why: Unknown, *values: Value, may_stop_tests: bool = True) -> None:
        """Make unknown all that the code among `values` may touch, without evaluating it.

        If it `may_stop_tests`, it also becomes unknown whether the tests run.
        """
        vm = self._vm
        footprint = Footprint(vm, [(value, "") for value in values])
        footprint.apply(why)
        may_change_anything = any(
            effects.attributes & _MONKEYPATCH_METHODS or "testMethodPrefix" in effects.stores
            for effects in footprint.effects.values()
        )
        if may_change_anything:
            escape(vm, why, *values)
        if may_stop_tests:
            vm.assumed = {**vm.assumed, why: True}

    def _call(self, function: Value, *args: Value) -> None:
        """Call a test, a hook or a cleanup, on the paths where it exists."""
        if type(function) is Either:
            self._vm.map_alternatives(function, lambda alternative: self._call(alternative, *args))
        elif function is not ABSENT:
            result = self._vm.apply(function, *args)
            if type(result) is Generator:
                escape(self._vm, Unknown("a coroutine, which only some runners await"), result)

    def _call_hooks(self, owner: Instance | Class | Module, *names: str) -> None:
        """Call each of the named hooks that `owner` has."""
        for name in names:
            if not self._has_hook(owner, name):
                continue
            hook = get_attribute(self._vm, owner, name)
            # pytest, whose hooks have an underscore in their names, passes an argument to those that take one.
            # It is passed to all of them here, since the interpreter ignores an extra argument.
            if "_" not in name:
                self._call(hook)
            elif type(owner) is Instance:
                self._call(hook, Unknown("the running test"))
            else:
                self._call(hook, owner)

    def _has_hook(self, owner: Cells, *names: str) -> bool:
        """Tell whether `owner` has any of the named hooks, other than `TestCase`'s empty ones."""
        for namespace in holders_of(owner):
            for name in names:
                if name in namespace.data and namespace.data[name] not in EMPTY_HOOKS:
                    return True
        return False

    def _run_limited(self, action: Action, owner: Cells, *names: str) -> None:
        """Run `action`, which calls the named attributes of `owner`, on a budget of steps of its own.

        If a limit stops it, all that those attributes may touch becomes unknown.
        """
        vm = self._vm

        def give_up(why: Unknown) -> None:
            roots: list[tuple[Value, str]] = []
            for namespace in holders_of(owner):
                roots += [(namespace.data[name], "") for name in names if name in namespace.data]
            roots.append((owner, ""))
            Footprint(vm, roots).apply(why)

        run_limited(vm, action, give_up)


def _runner_overrides(cls: Class) -> list[Value]:
    """Return the project's overrides, in a class and its bases, of the methods by which unittest runs a test."""
    overrides = []
    for base in cls.mro:
        if base.site:
            for name in base.data.keys() & RUNNER_METHODS:
                overrides.append(base.data[name])
    return overrides
