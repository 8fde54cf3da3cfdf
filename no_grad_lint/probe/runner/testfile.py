"""Loads a test file, and runs tests of it with the harness's gradient checks in other hands."""

from __future__ import annotations

import contextlib
import functools
import inspect
import random
import sys
import types
import unittest
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from no_grad_lint.probe.runner.messages import TestFileSpec, Tests

NO_DEVICE = "no gradient check runs on this device"


@dataclass(frozen=True)
class Check:
    """One call of a gradient check, for the op that is probed."""

    test: Any
    arguments: dict[str, Any]  # by name
    proceed: Callable[[], Any]  # to the harness, with the arguments as they then are
    has_place: bool

    @property
    def checked(self) -> list[str]:
        return list(self.arguments["inputs_to_check"])

    @property
    def excluded(self) -> set[str]:
        return set(self.arguments.get("no_grad_set") or ())

    @property
    def outputs(self) -> list[str]:
        names = self.arguments["output_names"]
        return [names] if isinstance(names, str) else list(names)


class _Loaded(BaseException):
    """Stops a test file where it calls `unittest.main()`."""


class TestFile:
    def __init__(self, spec: TestFileSpec) -> None:
        self.spec = spec
        self._is_checking = False

    @functools.cached_property
    def module(self) -> types.ModuleType:
        """The file, run as a script, since tests often call `paddle.enable_static()` just before `unittest.main()`."""

        def stop(*args: Any, **keywords: Any) -> None:
            raise _Loaded

        path = self.spec.path
        sys.path[:0] = self.spec.import_path
        sys.argv = [path]
        for owner, name in ((unittest, "main"), (unittest.TextTestRunner, "run")):
            setattr(owner, name, stop)
        module = types.ModuleType("__main__")
        module.__file__ = path
        module.__package__ = self.spec.package
        sys.modules.setdefault("__no_grad_lint_runner__", sys.modules["__main__"])
        sys.modules["__main__"] = module
        _seed()
        with open(path, "rb") as file, contextlib.suppress(_Loaded):
            exec(compile(file.read(), path, "exec", dont_inherit=True), vars(module))
        getattr(module, "setUpModule", lambda: None)()
        return module

    def load(self) -> None:
        """Import the file, unless that has been done. Raises what the file does."""
        _ = self.module

    def global_name(self, wanted: str) -> str:
        """Return a class's name in the module. Factories add a suffix that only the run knows, such as a dtype."""
        names = vars(self.module)
        for name in (wanted, *(name for name in names if name.startswith(wanted.rstrip("_") + "_"))):
            if isinstance(names.get(name), type):
                return name
        raise unittest.SkipTest(f"the class {wanted} is not made on this device")

    def run(self, tests: Tests, handle: Callable[[Check], Any], *, check_outputs: bool = False) -> str | None:
        """Run tests, and return why one was skipped, if one was. Raises the first error that one has."""
        cls = getattr(self.module, self.global_name(tests.class_name))
        names = [
            name
            for name in unittest.TestLoader().getTestCaseNames(cls)
            for test in tests.methods
            if name == test or (not callable(getattr(cls, test, None)) and name.startswith(test))
        ]
        result = _Result()
        _seed()
        with self._altered_harness(cls, handle, check_outputs):
            if not getattr(cls, "__unittest_skip__", False):
                cls.setUpClass()  # and no `tearDownClass`: it would miss the tests that are left out
            for name in dict.fromkeys(names):
                cls(name).run(result)
                if result.raised:
                    raise result.raised[0]
        return result.skipped[0][1] if result.skipped else None

    @contextlib.contextmanager
    def _altered_harness(self, cls: type, handle: Callable[[Check], Any], check_outputs: bool) -> Iterator[None]:
        """Hand the gradient checks to `handle`, and unless `check_outputs` is set, skip the checks of outputs."""
        bases = [base for base in cls.__mro__ if base.__name__ in self.spec.harness_classes]
        with contextlib.ExitStack() as patches:
            for base in bases:
                for name in dir(base):
                    if name in self.spec.checks:
                        intercepted = self._intercept(name, getattr(base, name), handle)
                        patches.enter_context(patch.object(base, name, intercepted))
                    elif name.startswith("check_output") and not check_outputs:
                        patches.enter_context(patch.object(base, name, lambda *args, **keywords: None))
            yield

    def _intercept(self, name: str, method: Callable[..., Any], handle: Callable[[Check], Any]) -> Callable[..., Any]:
        leading = self.spec.checks[name]

        @functools.wraps(method)
        def intercepted(test: Any, *args: Any, **keywords: Any) -> Any:
            if self._is_checking:  # one check calls another
                return method(test, *args, **keywords)
            if getattr(test, "op_type", None) != self.spec.op_type:
                return None
            arguments = {**dict(zip(_parameter_names(method, leading), args)), **keywords}

            def proceed() -> Any:
                rest = {key: value for key, value in arguments.items() if key not in leading[:-1]}
                return method(test, *(arguments[key] for key in leading[:-1]), **rest)

            has_place = name != "check_grad" or getattr(test, "_get_places", lambda: True)() != []
            self._is_checking = True
            try:
                return handle(Check(test, arguments, proceed, has_place))
            finally:
                self._is_checking = False

        return intercepted


class _Result(unittest.TestResult):
    """Keeps the exceptions themselves, where unittest keeps their text."""

    def __init__(self) -> None:
        super().__init__()
        self.raised: list[BaseException] = []

    def addError(self, test: Any, err: Any) -> None:
        self.raised.append(err[1])

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err is not None:
            self.addError(test, err)


def _parameter_names(method: Callable[..., Any], leading: tuple[str, ...]) -> list[str]:
    """Return the names of the positional parameters after `self`. The usual names stand for the first few."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    names = [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    return [*leading, *names[len(leading) :]]


def _seed() -> None:
    """Seed the generators, so that a class has the same arrays in every run, whatever ran before it."""
    import numpy as np

    random.seed(0)
    np.random.seed(0)
