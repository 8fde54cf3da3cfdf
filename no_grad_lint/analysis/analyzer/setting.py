"""Describes where and how closely a check compares gradients, and what may keep it from doing so."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from no_grad_lint.analysis.analyzer.devices import Skip, devices_of_check, truth_on
from no_grad_lint.analysis.frameworks.guards import Guard
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import truth
from no_grad_lint.analysis.interpreter.values import (
    Bound,
    Function,
    Invocation,
    Unknown,
    Value,
    alternatives,
    unknowns_behind,
)
from no_grad_lint.analysis.models.api import DEVICES, Capability
from no_grad_lint.analysis.models.xpu_harness import is_xpu_test
from no_grad_lint.model.facts import Names, Remark, Setting, Span
from no_grad_lint.paddle import harness

_BUILD_QUERY = "is_compiled_with_"
_ENVIRONMENT_QUERY = re.compile(r"(?<=`)(os\.(environ|name)|sys\.platform|platform\.\w+)")
_OPTION_OFFSETS = {name: offset for offset, name in enumerate(harness.CHECK_OPTIONS, 1)}  # from `no_grad_set`


def describe_setting(
    vm: Machine,
    method: str,
    call: Invocation,
    dtype: str | None,
    guards: Sequence[Guard],
    span: Span,
    early_return: str | None,
) -> Setting:
    """Describe the devices, the tolerances and the conditions of the check that a call makes.

    `early_return` says why the harness returns before it compares anything, if it does.
    """
    test = call.get(0)
    skips = [(guard, guard.applies(vm)) for guard in guards]
    devices = devices_of_check(vm, method, call, dtype, skips)
    assert_is_close = optional_attribute(vm, test, "_assert_is_close")
    only_check_prim = _option(method, call, "only_check_prim")

    obstacle = None
    if guard := _guard_on_every_device(skips):
        obstacle = Remark(_span_of(guard, span), guard.text)
    elif only_check_prim is not False and truth(vm, only_check_prim) is True:
        obstacle = Remark(span, "the check is `only_check_prim`")
    elif early_return:
        obstacle = Remark(span, early_return)
    elif not devices:
        obstacle = Remark(span, "there is no device on which it runs")
    elif _is_empty_method(assert_is_close):
        obstacle = Remark(span, "`_assert_is_close` is overridden to do nothing")

    conditions = tuple(dict.fromkeys(_conditions(vm, skips, devices, span)))
    max_relative_error = _loosest_tolerance(vm, _option(method, call, "max_relative_error"))
    atol = _loosest_tolerance(vm, call.get(None, "atol", harness.DEFAULT_ATOL))
    return Setting(devices, dtype, max_relative_error, atol, is_xpu_test(test), conditions, obstacle)


def _option(method: str, call: Invocation, name: str) -> Value:
    """Return the argument for one of the parameters that follow `no_grad_set`, or its default."""
    position = len(harness.CHECKS[method]) + _OPTION_OFFSETS[name]
    return call.get(position, name, harness.CHECK_OPTIONS[name])


def _guard_on_every_device(skips: list[Skip]) -> Guard | None:
    """Return the first guard that applies whatever the device."""
    for guard, applies in skips:
        if all(truth_on(applies, device) is True for device in DEVICES):
            return guard
    return None


def _is_empty_method(value: Value) -> bool:
    return type(value) is Bound and type(value.function) is Function and not value.function.code.body.statements


def _conditions(vm: Machine, skips: list[Skip], devices: Names, span: Span) -> Iterator[Remark]:
    """Yield a remark for each skip or branch that may keep a check from running on one of its devices.

    Of the branches, only those on the environment or the platform count.
    """
    for guard, applies in skips:
        is_undecided = any(truth_on(applies, device) is None for device in devices)
        if is_undecided and not all(_is_settled_by(devices, unknown) for unknown in unknowns_behind(applies)):
            yield Remark(_span_of(guard, span), f"{guard.text} under a condition")
    for condition in vm.assumed:
        query = _environment_query(condition)
        if query and all(truth_on(condition, device) is None for device in devices):
            yield Remark(span, f"the check hangs on `{query}`")


def _is_settled_by(devices: Names, unknown: Unknown) -> bool:
    """Tell whether an unknown only asks if these devices are present, so that it is no further condition.

    Whether a device supports a dtype counts as part of having the device. A build option such as ROCm does not.
    """
    if type(unknown) is not Capability:
        return False
    if _BUILD_QUERY not in unknown.reason:
        return True
    return None not in map(unknown.on, devices)


def _environment_query(condition: Value) -> str | None:
    """Return the name, such as `os.environ`, through which a condition depends on the environment or the platform."""
    for unknown in unknowns_behind(condition):
        if match := _ENVIRONMENT_QUERY.search(unknown.reason):
            return match[0]
    return None


def _span_of(guard: Guard, default: Span) -> Span:
    return guard.site.name_span if guard.site else default


def _loosest_tolerance(vm: Machine, tolerance: Value) -> float | None:
    """Return the greatest of a tolerance's alternatives, or None if one of them is not a known number."""
    numbers = []
    for value in alternatives(vm.narrow(tolerance)):
        if not isinstance(value, (int, float)):
            return None
        numbers.append(float(value))
    return max(filter(None, numbers), default=0.0)
