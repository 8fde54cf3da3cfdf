"""Finds a module's test classes and runs each as unittest would."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from no_grad_lint.interpreter.attributes import get_attribute, inherited
from no_grad_lint.interpreter.containers import forget
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.modules import run_limited
from no_grad_lint.interpreter.values import (
    OPEN,
    Bound,
    Call,
    Class,
    Descriptor,
    Function,
    Instance,
    Module,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.source.syntax import Site


def for_each_class(vm: Machine, module: Module, action: Callable[[str, Class], None]) -> None:
    """The classes that a module makes and keeps among its globals. Those it imports are their own module's."""
    seen: set[Class] = set()

    def visit(key: object, value: Value) -> None:
        if type(value) is Class and value.made_by is module and value not in seen:
            seen.add(value)
            if not _is_abstract(value):
                action(str(key) if isinstance(key, str) else value.name, value)

    for key, value in list(module.data.items()):
        if any(type(each) is Class for each in alternatives(value)):
            vm.steps_left = 1000
            vm.sandbox(partial(vm.each, value, partial(visit, key)))


def _is_abstract(cls: Class) -> bool:
    """Whether `abc` would refuse to make an instance."""
    if not any(holder.name == "abc.ABC" or "__metaclass__" in holder.data for holder in cls.mro):
        return False
    in_effect = {name: value for holder in reversed(cls.mro) for name, value in holder.data.items()}
    return any(type(each) is Function and "__isabstractmethod__" in each.data for each in in_effect.values())


def methods_of(cls: Class, *, with_bases: bool = True) -> Iterator[Function]:
    """The functions of a class and of its bases, overridden or not."""
    for holder in cls.mro if with_bases else [cls]:
        for value in holder.data.values() if holder.site else ():
            for each in alternatives(value):
                function = each.function if type(each) is Descriptor else each
                if type(function) is Function:
                    yield function


class Runner:
    """Runs `setUp` once for a class, and each test on a copy of the state that it leaves."""

    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self.test_name = ""

    def run(self, cls: Class, site: Site) -> Instance:
        """Gives the test object as `setUp` left it."""
        vm, test = self._vm, Instance(cls)
        self.test_name = ""
        if not run_limited(vm, site, partial(self._set_up, test)):
            forget(vm, test, Unknown("a `setUp` that was cut short"))
        for key, where in _tests(cls, site).items():
            self.test_name = str(key) if isinstance(key, str) else ""
            vm.sandbox(partial(run_limited, vm, where, partial(self._run_test, test, key)))
        return test

    def _set_up(self, test: Instance) -> None:
        vm = self._vm
        vm.apply(get_attribute(vm, test.cls, "setUpClass"))
        vm.apply(get_attribute(vm, test, "__init__"), Unknown("the name of the running test"))
        vm.apply(get_attribute(vm, test, "setUp"))
        if any(OPEN in holder.data and holder.site is None for holder in test.cls.mro):
            vm.fork(object(), partial(self._call_hooks, test), lambda: None)

    def _call_hooks(self, test: Instance) -> None:
        """A base that was not found may call any method that takes just `self` and that nothing here mentions."""
        methods = list(methods_of(test.cls))
        for method in methods:
            name = method.data.get("__name__", "")
            is_mentioned = any(f"self.{name}(" in other.text for other in methods)
            if (
                len(method.node.params.params) == 1
                and not is_mentioned
                and not name.startswith(("test", "setUp", "tearDown", "__"))
            ):
                self._vm.apply(get_attribute(self._vm, test, name))

    def _run_test(self, test: Instance, key: object) -> None:
        vm = self._vm
        method = get_attribute(vm, test, key) if isinstance(key, str) else Bound(inherited(vm, test.cls.mro, key), test)
        function = method.function if type(method) is Bound else None
        vm.call(method, Call([], more_keywords=function.data.get(OPEN) if type(function) is Function else None))


def _tests(cls: Class, site: Site) -> dict[object, Site]:
    """The tests by name, each with the place to blame for a limit. A computed name may be a test's."""
    found: dict[object, Site] = {}
    for holder in reversed(cls.mro):
        for key, value in holder.data.items() if holder.site else ():
            is_named = isinstance(key, str) and (key.startswith("test") or key in ("runTest", "tearDown"))
            if is_named or (isinstance(key, Unknown) and type(value) is Function):
                found[key] = Site(value.piece, value.node) if type(value) is Function else site
    return found
