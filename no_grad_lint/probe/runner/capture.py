"""Runs a class up to its gradient checks, and keeps what they were given. It needs numpy, but not Paddle."""

from __future__ import annotations

import copy
import numbers
import unittest
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from no_grad_lint.gradcheck.op_tests.slots import variables
from no_grad_lint.gradcheck.running.nests import map_leaves
from no_grad_lint.probe.runner.messages import CheckCall, Tests, Variable
from no_grad_lint.probe.runner.testfile import NO_DEVICE, Check, TestFile


@dataclass(frozen=True)
class Capture:
    """A class's gradient checks. The first has the test as it was at that moment."""

    checks: tuple[Check, ...]
    check_calls: tuple[CheckCall, ...]


def capture(file: TestFile, tests: Tests) -> Capture:
    """Raises `SkipTest` if the tests reach no check, and what they raise before the first."""
    checks: list[Check] = []
    check_calls: list[CheckCall] = []

    def keep(check: Check) -> None:
        check_calls.append(_describe(check))
        if not checks:
            check = replace(check, test=_snapshot(check.test))
        checks.append(check)

    skip_reason = None
    try:
        skip_reason = file.run(tests, keep)
    except Exception:  # a test may go on to use what its check would have done
        if not checks:
            raise
    if not checks:
        raise unittest.SkipTest(skip_reason or NO_DEVICE)
    return Capture(tuple(checks), tuple(check_calls))


def _snapshot(test: Any) -> Any:
    """Return a copy of a test that keeps its arrays, since the test may change them for its next check."""

    def copy_array(path: object, leaf: Any) -> Any:
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    snapshot = copy.copy(test)
    for name in ("op_type", "inputs", "attrs", "outputs"):
        if hasattr(test, name):
            setattr(snapshot, name, map_leaves(copy_array, getattr(test, name)))
    return snapshot


def _describe(check: Check) -> CheckCall:
    test = check.test
    api = getattr(test, "python_api", None)
    inputs = []
    for slot, name, given in variables(getattr(test, "inputs", None)):
        array = np.asarray(given)
        inputs.append(Variable(str(name), str(slot), array.shape, array.dtype.name))
    return CheckCall(
        test=test._testMethodName,
        variables=tuple(inputs),
        attributes={str(key): _kind_of(value) for key, value in (getattr(test, "attrs", None) or {}).items()},
        checked=tuple(map(str, check.checked)),
        excluded=frozenset(map(str, check.excluded)),
        api=None if api is None else str(getattr(api, "__name__", type(api).__name__)),
        has_place=bool(check.has_place),
        only_check_prim=bool(check.arguments.get("only_check_prim")),
    )


def _kind_of(value: Any) -> str:
    """Return as much of an attribute as is likely to choose a branch in a kernel."""
    if isinstance(value, np.ndarray):
        value = np.ravel(value).tolist()
    if isinstance(value, (list, tuple)):
        return f"{min(len(value), 4)} of {sorted(set(map(_kind_of, value)))}"
    if isinstance(value, (bool, np.bool_, str)) or value is None:
        return str(value)
    if not isinstance(value, numbers.Real):
        return type(value).__name__
    if value in (0, 1):
        return str(int(float(value)))
    return "negative" if value < 0 else "positive"
