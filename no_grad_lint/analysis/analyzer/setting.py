"""Where and how closely a check compares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from no_grad_lint.analysis.frameworks.guards import Guard
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import truth
from no_grad_lint.analysis.interpreter.values import (
    Bound,
    Either,
    Function,
    Invocation,
    Unknown,
    Value,
    alternatives,
    unknowns_behind,
)
from no_grad_lint.analysis.models.api import DEVICES, Capability, Place
from no_grad_lint.analysis.models.op_test import XPU_PLACES
from no_grad_lint.analysis.models.xpu_harness import is_xpu_test
from no_grad_lint.model.facts import Names, Remark, Setting, Span
from no_grad_lint.paddle import harness

_BUILD = "is_compiled_with_"
_ENVIRONMENT = re.compile(r"(?<=`)(os\.(environ|name)|sys\.platform|platform\.\w+)")
_OPTIONS = {name: index for index, name in enumerate(harness.CHECK_OPTIONS, 1)}


def describe_setting(
    vm: Machine,
    method: str,
    call: Invocation,
    dtype: str | None,
    guards: Sequence[Guard],
    span: Span,
    refusal: str | None,
) -> Setting:
    """`refusal` says why the harness returns before it compares anything, if it does."""
    test, leading = call.get(0), len(harness.CHECKS[method])

    def option(name: str) -> Value:
        return call.get(leading + _OPTIONS[name], name, harness.CHECK_OPTIONS[name])

    truths = [(guard, guard.applies(vm)) for guard in guards]
    machines = (
        [each for each in DEVICES if _can_run_on(vm, each, [holds for _, holds in truths])]
        if truths or vm.assumed
        else DEVICES
    )
    devices = _devices(_places(vm, method, call, dtype), machines)
    comparison = optional_attribute(vm, test, "_assert_is_close")
    obstacle = None
    if stopper := next((guard for guard, holds in truths if all(_value_on(holds, x) is True for x in DEVICES)), None):
        obstacle = _remark(stopper, span)
    elif option("only_check_prim") is not False and truth(vm, option("only_check_prim")) is True:
        obstacle = Remark(span, "the check is `only_check_prim`")
    elif refusal:
        obstacle = Remark(span, refusal)
    elif not devices:
        obstacle = Remark(span, "there is no device on which it runs")
    elif (
        type(comparison) is Bound
        and type(comparison.function) is Function
        and not comparison.function.code.body.statements
    ):
        obstacle = Remark(span, "`_assert_is_close` is overridden to do nothing")
    conditions = tuple(dict.fromkeys(_conditions(vm, truths, devices, span)))
    tolerances = _number(vm, option("max_relative_error")), _number(vm, call.get(None, "atol", harness.DEFAULT_ATOL))
    return Setting(devices, dtype, *tolerances, is_xpu_test(test), conditions, obstacle)


def _conditions(vm: Machine, skips: list[tuple[Guard, Value]], devices: Names, span: Span) -> Iterator[Remark]:
    """Whether a device supports a dtype is part of having the device. Of branches, only the environment's count."""
    for guard, holds in skips:
        is_open = any(_value_on(holds, device) is None for device in devices)
        if is_open and not all(_is_settled_by(devices, each) for each in unknowns_behind(holds)):
            yield _remark(guard, span, " under a condition")
    for branch in vm.assumed:
        source = next(filter(None, (_ENVIRONMENT.search(each.reason) for each in unknowns_behind(branch))), None)
        if source and all(_value_on(branch, device) is None for device in devices):
            yield Remark(span, f"the check hangs on `{source[0]}`")


def _is_settled_by(devices: Names, unknown: Unknown) -> bool:
    """A build option such as ROCm is not."""
    return type(unknown) is Capability and (_BUILD not in unknown.reason or None not in map(unknown.on, devices))


def _remark(guard: Guard, otherwise: Span, tail: str = "") -> Remark:
    return Remark(guard.site.name_span if guard.site else otherwise, guard.text + tail)


def _number(vm: Machine, value: Value) -> float | None:
    """The loosest, where it depends on something."""
    numbers = [float(each) if isinstance(each, (int, float)) else None for each in alternatives(vm.narrow(value))]
    return None if None in numbers else max(filter(None, numbers), default=0.0)


def _value_on(truth: Value, device: str) -> bool | None:
    """A truth value on a machine that has only that device beside its CPU; None if that does not decide it."""
    if type(truth) is not Either:
        return truth if type(truth) is bool else truth.on(device) if type(truth) is Capability else None
    return _choice_on(truth, device)


@lru_cache(maxsize=4096)
def _choice_on(truth: Either, device: str) -> bool | None:
    """Remembered, as conditions share their parts."""
    holds = _value_on(truth.condition, device)
    if holds is not None:
        return _value_on(truth.yes if holds else truth.no, device)
    return yes if (yes := _value_on(truth.yes, device)) is _value_on(truth.no, device) else None


def _can_run_on(vm: Machine, device: str, skips: list[Value]) -> bool:
    is_reached = all(_value_on(each, device) is not (not holds) for each, holds in vm.assumed.items())
    return is_reached and not any(_value_on(each, device) for each in skips)


def _places(vm: Machine, method: str, call: Invocation, dtype: str | None) -> set[str | None]:
    """The devices of the places that the check is for. None is one that is not known."""
    test = call.get(0)
    if method != "check_grad":
        places: Value = (call.get(1, "place"),)
    else:
        getter = optional_attribute(vm, test, "_get_places")
        if type(getter) is not Bound or (type(getter.function) is not Function and getter.function is not XPU_PLACES):
            return (
                {"gpu"}
                if dtype == "float16"
                else {"cpu"}
                if optional_attribute(vm, test, "_cpu_only") is True
                else {None}
            )
        places = vm.cases(lambda: items_of(vm, vm.apply(getter)))
    found = [
        x
        for each in alternatives(places)
        for item in (each if isinstance(each, tuple) else [each])
        for x in alternatives(vm.narrow(item))
    ]
    return {each.device if type(each) is Place else None for each in found}


def _devices(places: set[str | None], machines: Sequence[str]) -> Names:
    """A check on the CPU that runs only where there is an accelerator counts as that accelerator's."""
    found = set(places).intersection(machines)
    if "cpu" in places and "cpu" not in machines:
        found.update(machines[:1])
    if None in places:
        found.update([each for each in machines if each in ("cpu", "gpu")] or machines)
    return tuple(each for each in DEVICES if each in found)
