"""Finds a module's tests, as unittest and pytest would collect them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.analysis.frameworks.classes import merge_members
from no_grad_lint.analysis.interpreter.escape import holders_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    OTHER_KEYS,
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

_NEVER_TESTS = (Module, Class, Collection, Dict, tuple, *SCALARS)  # whatever they are named
_BUILDS_A_SUITE = re.compile(r"addTest|TestSuite|TestRunner|testMethodPrefix|loadTestsFromName|defaultTest")
_MODULE_SUITE_NAME = "<module>"  # of the suite that holds a module's test functions


class Suite(NamedTuple):
    """A test class, or a module with test functions, and the conditions under which it exists."""

    name: str
    holder: Class | Module
    assumed: dict[Condition, bool]


class Collector:
    """Finds test classes and tests by the runners' default names, and by those in the project's pytest settings."""

    def __init__(self, test_case: Class, pytest_names: PytestNames) -> None:
        self._test_case = test_case
        self._pytest_names = pytest_names

    def suites(self, vm: Machine, module: Module, is_test_case: Callable[[Class], bool]) -> Iterator[Suite]:
        """Yield a suite for each test class of a module, and one for its test functions if it has any.

        A runner collects imported classes too. They run just as they do in their own module, so they are left out
        unless some module has patched another.
        """
        seen: set[Class] = set()

        def search(key: object, value: Value, assumed: dict[Condition, bool]) -> Iterator[Suite]:
            """Yield the suites of each class that the variable `key` may hold."""
            if type(value) is Either:
                yield from search(key, value.yes, {**assumed, value.condition: True})
                yield from search(key, value.no, {**assumed, value.condition: False})
            elif isinstance(value, Unknown) and key is not OTHER_KEYS:
                for candidate in value.holds:
                    yield from search(None, candidate, {**assumed, Unknown(value.reason): True})
            elif type(value) is Class and value not in seen and (value.made_by is module or vm.is_patched):
                name = key if isinstance(key, str) else value.name
                yield from search_class(name, value, assumed)

        def search_class(name: str, cls: Class, assumed: dict[Condition, bool]) -> Iterator[Suite]:
            is_collected = is_test_case(cls) or self._pytest_collects(name, cls)
            if not is_collected or cls.is_library or _is_abstract(cls):
                return
            seen.add(cls)
            yield Suite(str(name), cls, assumed)
            if not is_test_case(cls):  # pytest collects the classes nested in a plain class
                for member_name, member in cls.data.items():
                    if type(member) is Class:
                        yield from search(member_name, member, assumed)

        # Unknowns go last, so that a class which also has a name of its own is collected under that name.
        variables = sorted(module.data.items(), key=lambda item: isinstance(item[1], Unknown))
        for key, value in variables:
            yield from search(key, vm.narrow(value), {})
        if self.test_names(module):
            yield Suite(_MODULE_SUITE_NAME, module, {})

    def test_names(self, holder: Class | Module) -> list[str]:
        """Return the names of all the tests that a runner may find in a class or a module."""
        candidates: dict[str, Value] = {}
        for namespace in reversed(holders_of(holder)):
            for name in _names_with_test_prefix(*namespace.data):
                candidates[name] = namespace.data[name]
        names = [name for name, value in candidates.items() if not isinstance(value, _NEVER_TESTS)]
        if not names and type(holder) is Class and any("runTest" in cls.data for cls in holder.mro):
            names = ["runTest"]
        names += self._configured_names(holder)
        names += self.possible_tests(holder)
        return list(dict.fromkeys(names))

    def possible_tests(self, holder: Class | Module) -> dict[str, str]:
        """Return the methods of a `TestCase` that unittest's loader ignores but that may run, each with the reason."""
        if type(holder) is not Class or self._test_case not in holder.mro:
            return {}
        prefixes: tuple[str, ...] = ()
        if holder.made_by is not None and holder.made_by.body.text:
            prefixes = _names_in_hand_built_suite(holder.made_by.body.text)
        if not prefixes and not self._pytest_names.functions:
            return {}
        reasons = {}
        for name, method in _functions_without_test_prefix(holder).items():
            if _needs_arguments(method):
                continue
            if self._pytest_names.has_function(name):
                reasons[name] = f"only `python_functions` names `{name}`, and pytest ignores that in a `TestCase`"
            elif name.startswith(prefixes):
                reasons[name] = f"only a suite that its file builds by hand may run `{name}`"
        return reasons

    def _pytest_collects(self, name: str, cls: Class) -> bool:
        """Tell whether pytest collects a class that is not a `TestCase`."""
        has_test_name = name.startswith("Test") or self._pytest_names.has_class(name)
        return has_test_name and not any("__init__" in base.data for base in cls.mro)

    def _configured_names(self, holder: Class | Module) -> list[str]:
        """Return the names of the tests that pytest collects only because of its `python_functions` setting."""
        if not self._pytest_names.functions:
            return []
        if type(holder) is Class and self._test_case in holder.mro:
            return []
        return [name for name in _functions_without_test_prefix(holder) if self._pytest_names.has_function(name)]


@lru_cache(maxsize=256)
def _names_with_test_prefix(*keys: object) -> list[str]:
    """Return the keys that begin with "test".

    It is cached because Paddle's `OpTest` has a hundred attributes, and is searched again for each of its subclasses.
    """
    return [key for key in keys if isinstance(key, str) and key.startswith("test")]


def _functions_without_test_prefix(holder: Class | Module) -> dict[str, Function | Native]:
    """Return the project's own functions in a class or a module that are not named like tests."""
    project_namespaces = [
        namespace for namespace in holders_of(holder) if not (type(namespace) is Class and namespace.is_library)
    ]
    functions = {}
    for name, value in merge_members(project_namespaces).items():
        if isinstance(name, str) and isinstance(value, (Function, Native)) and not name.startswith("test"):
            functions[name] = value
    return functions


@lru_cache(maxsize=16)
def _names_in_hand_built_suite(source: str) -> tuple[str, ...]:
    """Return the quoted words in a module that builds a `TestSuite` by hand, or nothing for any other module.

    Any of them may be the name of a method that the suite runs, or a prefix of such names.
    """
    if not _BUILDS_A_SUITE.search(source):
        return ()
    return tuple(re.findall(r"""["'](?:[\w.]+\.)?([A-Za-z]\w\w+)["']""", source))


def _needs_arguments(method: Function | Native) -> bool:
    """Tell whether a method has a required positional parameter besides `self`."""
    if type(method) is not Function:
        return False
    return any(name not in method.defaults for name in method.code.signature.positional[1:])


def _is_abstract(cls: Class) -> bool:
    """Tell whether `abc` would refuse to make an instance of a class."""
    if cls.metaclass is None and not any(base.name == "abc.ABC" for base in cls.mro):
        return False
    members = merge_members(cls.mro).values()
    return any(type(member) is Function and "__isabstractmethod__" in member.data for member in members)
