"""Runs the project's own harness once, with an input excluded or checked, as plain `probe` does."""

from __future__ import annotations

import ast
import sys
import unittest
from dataclasses import replace
from typing import Any

from no_grad_lint.gradcheck import diagnosis, isolation
from no_grad_lint.gradcheck.outcomes import Outcome
from no_grad_lint.probe.runner.messages import HarnessCall, HarnessRun, RunHarness, TestFileSpec
from no_grad_lint.probe.runner.testfile import NO_DEVICE, Check, TestFile

# Checks of composite ops and compilers: they are slow, and they do not run the gradient kernel.
_SWITCHED_OFF = ("check_prim", "check_prim_pir", "check_cinn", "check_auto_parallel")
_NOT_REPEATED = ("self", "place", "inputs_to_check", "output_names", "no_grad_set", *_SWITCHED_OFF)


def run_harness(file: TestFile, request: RunHarness) -> HarnessRun:
    base = file.global_name(request.tests.class_name)
    calls: list[HarnessCall] = []
    mismatches: list[BaseException] = []  # the test may be expecting them

    def handle(check: Check) -> Any:
        if not check.has_place or check.arguments.get("only_check_prim") or not _vary(check, request):
            return None
        calls.append(_describe_call(base, check.arguments))
        isolation.note(calls[-1])
        try:
            return check.proceed()
        except unittest.SkipTest:
            calls.pop()
            raise
        except AssertionError as error:
            mismatches.append(error)
            raise

    _lift_whitelist(file.spec)
    if request.with_stacks and (paddle := sys.modules.get("paddle")):
        paddle.set_flags({"FLAGS_call_stack_level": 2})
    try:
        skip = file.run(request.tests, handle, check_outputs=True)
        outcome = Outcome("ok") if calls else Outcome("skipped", skip or NO_DEVICE)
    except Exception as error:
        outcome = diagnosis.of_error(error)
        if error in mismatches and "no_grad_set" in outcome.detail:  # from a harness with its own copy of the whitelist
            outcome = Outcome("skipped", outcome.detail)
        elif error in mismatches:
            outcome = replace(outcome, verdict="wrong-gradient", cause="a wrong gradient")
    return HarnessRun(outcome, calls[-1] if calls else None)


def _lift_whitelist(spec: TestFileSpec) -> None:
    """Put the op on every whitelist that has been imported, so that the harness accepts a `no_grad_set`."""
    for name, module in list(sys.modules.items()):
        if name.rpartition(".")[2] not in spec.whitelist_modules:
            continue
        for list_name in spec.whitelist_names:
            entries = getattr(module, list_name, None)
            if isinstance(entries, list):
                entries.append(spec.op_type)  # in place, for `from ... import`
            elif entries is not None:
                setattr(module, list_name, [*entries, spec.op_type])


def _vary(check: Check, request: RunHarness) -> bool:
    """Change a check's arguments in place. Return False if this check is not the one to run."""
    arguments, name = check.arguments, request.input
    arguments.update({keyword: False for keyword in _SWITCHED_OFF if keyword in arguments})
    if name is None:
        return True
    before, excluded = check.checked, check.excluded
    if request.action == "check":
        if name not in excluded or name in before:
            return False
        checked = [*before, name]
        excluded.remove(name)
    else:
        checked = [other for other in before if other != name] or list(request.instead)
        if name in excluded or not set(checked) - excluded:
            return False
        if request.action == "exclude":
            excluded.add(name)

    expected = dict(zip(before, arguments.get("user_defined_grads") or ()))
    changes: dict[str, object] = {"user_defined_grads": None}
    if set(checked) <= set(expected):
        changes["user_defined_grads"] = [expected[other] for other in checked]
    if not set(checked) <= set(before):
        changes["user_defined_grad_outputs"] = None  # numeric gradients know nothing of these
    arguments.update({key: value for key, value in changes.items() if key in arguments})
    arguments.update(inputs_to_check=checked, no_grad_set=excluded or None)
    return True


def _describe_call(base: str, arguments: dict[str, Any]) -> HarnessCall:
    literals = {}
    others = []
    for name, value in arguments.items():
        if name in _NOT_REPEATED or value is None:
            continue
        try:
            ast.literal_eval(repr(value))
            literals[name] = repr(value)
        except (SyntaxError, ValueError):
            others.append(name)
    checked = list(map(str, arguments.get("inputs_to_check", ())))
    excluded = sorted(map(str, arguments.get("no_grad_set") or ()))
    return HarnessCall(base, checked, repr(arguments.get("output_names")), excluded, literals, others)
