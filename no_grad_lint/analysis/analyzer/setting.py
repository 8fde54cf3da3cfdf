"""Describes where and how closely a check compares gradients, and what may keep it from doing so."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from no_grad_lint.analysis.analyzer.devices import Skip, devices_of_check, truth_on
from no_grad_lint.analysis.frameworks.guards import Guard
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.modules import SCRIPT_OR_IMPORT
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
from no_grad_lint.analysis.models.modes import ModeDefaults
from no_grad_lint.analysis.models.precision import uses_onednn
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
    mode_defaults: ModeDefaults,
) -> Setting:
    """Describe the devices, the tolerances and the conditions of the check that a call makes.

    `early_return` says why the harness returns before it compares anything, if it does.
    """
    test = call.get(0)
    skips = [(guard, guard.applies(vm)) for guard in guards]
    devices = devices_of_check(vm, method, call, dtype, skips)
    assert_is_close = optional_attribute(vm, test, "_assert_is_close")
    only_check_prim = option(method, call, "only_check_prim")

    obstacle = None
    if path_obstacle := obstacle_on_path(vm, skips, span):
        obstacle = path_obstacle
    elif only_check_prim is not False and truth(vm, only_check_prim) is True:
        obstacle = Remark(span, "the check is `only_check_prim`")
    elif early_return:
        obstacle = Remark(span, early_return)
    elif not devices:
        obstacle = Remark(span, "there is no device on which it runs")
    elif _is_empty_method(assert_is_close):
        obstacle = Remark(span, "`_assert_is_close` is overridden to do nothing")

    conditions = conditions_on_path(vm, skips, devices, span)
    max_relative_error = loosest_tolerance(vm, option(method, call, "max_relative_error"))
    atol = loosest_tolerance(vm, call.get(None, "atol", harness.DEFAULT_ATOL))
    modes = _modes(vm, method, call, mode_defaults, devices, dtype)
    modes_on = tuple(flag for flag in modes if modes[flag] is True)
    modes_off = tuple(flag for flag in modes if modes[flag] is False)
    is_xpu = is_xpu_test(test)
    return Setting(devices, dtype, max_relative_error, atol, is_xpu, conditions, obstacle, modes_on, modes_off)


def _modes(
    vm: Machine, method: str, call: Invocation, defaults: ModeDefaults, devices: Names, dtype: str | None
) -> dict[str, Value]:
    """Return the truth value of each flag such as `check_pir`, leaving out those that the harness ignores here."""
    test = call.get(0)
    if is_xpu_test(test):
        return {}
    ignored = []
    if optional_attribute(vm, test, "use_custom_device") is True or (dtype == "bfloat16" and uses_onednn(vm, test)):
        ignored.append("check_dygraph")
    if "cpu" not in devices and "gpu" not in devices:
        ignored.append("check_pir")
    modes = {}
    for flag, default in defaults.items():
        if flag not in ignored:
            modes[flag] = vm.narrow(truth(vm, call.get(_position(method, flag), flag, default)))
    return modes


def option(method: str, call: Invocation, name: str) -> Value:
    """Return the argument for one of the parameters that follow `no_grad_set`, or its default."""
    return call.get(_position(method, name), name, harness.CHECK_OPTIONS[name])


def _position(method: str, name: str) -> int | None:
    """Return the position of a parameter that follows `no_grad_set`, or None if tests pass it only by keyword."""
    if name not in _OPTION_OFFSETS:
        return None
    return len(harness.CHECKS[method]) + _OPTION_OFFSETS[name]


def obstacle_on_path(vm: Machine, skips: list[Skip], span: Span) -> Remark | None:
    """Return what keeps every run from the present call: a guard that applies on any device, or the main guard."""
    for guard, applies in skips:
        if all(truth_on(applies, device) is True for device in DEVICES):
            return Remark(_span_of(guard, span), guard.text)
    for condition, holds in vm.assumed.items():
        if holds and isinstance(condition, Unknown) and condition.reason == SCRIPT_OR_IMPORT:
            return Remark(span, 'the test stands under `if __name__ == "__main__"`, and the runner imports its file')
    return None


def conditions_on_path(vm: Machine, skips: list[Skip], devices: Names, span: Span) -> tuple[Remark, ...]:
    """Return what else it takes, besides one of these devices, for a run to get to the present call."""
    return tuple(dict.fromkeys(_conditions(vm, skips, devices, span)))


def _is_empty_method(value: Value) -> bool:
    return type(value) is Bound and type(value.function) is Function and not value.function.code.body.statements


def _conditions(vm: Machine, skips: list[Skip], devices: Names, span: Span) -> Iterator[Remark]:
    """Yield a remark for each skip or branch that may keep a check from running on one of its devices.

    Of the branches, only those on the environment or the platform count, and those that need a build option.
    """
    for guard, applies in skips:
        is_undecided = any(truth_on(applies, device) is None for device in devices)
        if is_undecided and not all(_is_settled_by(devices, unknown) for unknown in unknowns_behind(applies)):
            yield Remark(_span_of(guard, span), f"{guard.text} under a condition")
    for condition, holds in vm.assumed.items():
        query = _environment_query(condition)
        if holds and type(condition) is Capability and _BUILD_QUERY in condition.name and "custom" not in devices:
            query = condition.name
        if query and all(truth_on(condition, device) is None for device in devices):
            yield Remark(span, f"the check hangs on `{query}`")


def _is_settled_by(devices: Names, unknown: Unknown) -> bool:
    """Tell whether an unknown only asks if these devices are present, so that it is no further condition.

    Whether a device supports a dtype counts as part of having the device. A build option such as ROCm does not.
    """
    if type(unknown) is not Capability:
        return False
    if _BUILD_QUERY not in unknown.name:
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


def loosest_tolerance(vm: Machine, tolerance: Value) -> float | None:
    """Return the greatest of a tolerance's alternatives, or None if one of them is not a known number."""
    numbers = []
    for value in alternatives(vm.narrow(tolerance)):
        if not isinstance(value, (int, float)):
            return None
        numbers.append(float(value))
    return max(filter(None, numbers), default=0.0)
