"""Finds a module's tests, as unittest and pytest would collect them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.analysis.interpreter.escape import holders_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    OPEN,
    SCALARS,
    Class,
    Collection,
    Condition,
    Dict,
    Either,
    Function,
    Module,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.model.naming import PytestNames

_DATA = (Module, Class, Collection, Dict, tuple, *SCALARS)  # which is no test, whatever its name
_BUILDS_A_SUITE = re.compile(r"addTest|TestSuite|TestRunner|testMethodPrefix|loadTestsFromName|defaultTest")
_PYTEST_FUNCTIONS = "<module>"  # the name of the suite that holds a module's test functions


class Suite(NamedTuple):
    """A test class, or a module with test functions, and the conditions under which it is there."""

    name: str
    holder: Class | Module
    assumed: dict[Condition, bool]


class Collector:
    """The usual names always count. `pytest_names` adds those of the project's settings."""

    def __init__(self, test_case: Class, pytest_names: PytestNames) -> None:
        self._test_case, self._pytest_names = test_case, pytest_names

    def suites(self, vm: Machine, module: Module, is_test_case: Callable[[Class], bool]) -> Iterator[Suite]:
        """Imported classes run here too, but as a rule just as they do in their own module."""
        seen: set[Class] = set()

        def within(key: object, value: Value, assumed: dict[Condition, bool]) -> Iterator[Suite]:
            if type(value) is Either:
                yield from within(key, value.yes, {**assumed, value.condition: True})
                yield from within(key, value.no, {**assumed, value.condition: False})
            elif isinstance(value, Unknown) and key is not OPEN:
                for each in value.holds:
                    yield from within(None, each, {**assumed, Unknown(value.reason): True})
            elif type(value) is Class and value not in seen and (value.made_by is module or vm.is_patched):
                name = key if isinstance(key, str) else value.name
                is_collected = is_test_case(value) or self._pytest_collects(name, value)
                if is_collected and not value.is_library and not _is_abstract(value):
                    seen.add(value)
                    yield Suite(str(name), value, assumed)
                    if not is_test_case(value):  # pytest looks inside such a class
                        for inner_name, member in value.data.items():
                            if type(member) is Class:
                                yield from within(inner_name, member, assumed)

        for key, value in sorted(module.data.items(), key=lambda item: isinstance(item[1], Unknown)):
            yield from within(key, vm.narrow(value), {})
        if self.test_names(module):
            yield Suite(_PYTEST_FUNCTIONS, module, {})

    def _pytest_collects(self, name: str, cls: Class) -> bool:
        is_named_so = name.startswith("Test") or self._pytest_names.has_class(name)
        return is_named_so and not any("__init__" in each.data for each in cls.mro)

    def test_names(self, holder: Class | Module) -> list[str]:
        found: dict[str, Value] = {}
        for each in reversed(holders_of(holder)):
            for key in _test_keys(*each.data):
                found[key] = each.data[key]
        names = [name for name, value in found.items() if not isinstance(value, _DATA)]
        if not names and type(holder) is Class and any("runTest" in each.data for each in holder.mro):
            names = ["runTest"]
        return list(dict.fromkeys([*names, *self._configured_names(holder), *self.unsure_names(holder)]))

    def unsure_names(self, holder: Class | Module) -> dict[str, str]:
        """Return the methods of a `TestCase` that unittest's loader passes over but that may run, each with why."""
        if type(holder) is not Class or self._test_case not in holder.mro:
            return {}
        spelled = _strings_of_suite_builder((holder.made_by and holder.made_by.body.text) or "")
        found = {}
        for name, method in _other_functions(holder).items() if spelled or self._pytest_names.functions else ():
            if _needs_arguments(method):
                continue
            if self._pytest_names.has_function(name):
                found[name] = f"only `python_functions` names `{name}`, and pytest ignores that in a `TestCase`"
            elif name.startswith(spelled):
                found[name] = f"only a suite that its file builds by hand may run `{name}`"
        return found

    def _configured_names(self, holder: Class | Module) -> list[str]:
        if not self._pytest_names.functions or (type(holder) is Class and self._test_case in holder.mro):
            return []
        return list(filter(self._pytest_names.has_function, _other_functions(holder)))


def _other_functions(holder: Class | Module) -> dict[str, Function | Native]:
    """Return the project's own functions in a class or a module that are not named like tests."""
    owners = [each for each in reversed(holders_of(holder)) if not (type(each) is Class and each.is_library)]
    members = {name: value for owner in owners for name, value in owner.data.items() if isinstance(name, str)}
    return {
        name: value
        for name, value in members.items()
        if isinstance(value, (Function, Native)) and not name.startswith("test")
    }


@lru_cache(maxsize=16)
def _strings_of_suite_builder(text: str) -> tuple[str, ...]:
    """If a module builds a suite by hand, return the words in quotes by which it may name methods, or their prefix."""
    if not _BUILDS_A_SUITE.search(text):
        return ()
    return tuple(re.findall(r"""["'](?:[\w.]+\.)?([A-Za-z]\w\w+)["']""", text))


def _needs_arguments(method: Function | Native) -> bool:
    return type(method) is Function and any(
        name not in method.defaults for name in method.code.signature.positional[1:]
    )


def _is_abstract(cls: Class) -> bool:
    """Whether `abc` would refuse to make an instance."""
    if cls.metaclass is None and not any(holder.name == "abc.ABC" for holder in cls.mro):
        return False
    in_effect = {name: value for holder in reversed(cls.mro) for name, value in holder.data.items()}
    return any(type(each) is Function and "__isabstractmethod__" in each.data for each in in_effect.values())


@lru_cache(maxsize=256)
def _test_keys(*keys: object) -> list[str]:
    """The harness has a hundred, and is asked for each class."""
    return [key for key in keys if isinstance(key, str) and key.startswith("test")]
