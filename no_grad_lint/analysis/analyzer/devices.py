"""Works out the devices on which a check runs.

It considers one *host* for each device: a computer that has only that device beside its CPU. A *guard* is a skip or
an exit that may keep the check from running.

A plain `check_grad` reaches a custom device only under a harness that has `get_device_place`, `get_places` and
`is_custom_device`. Those are evaluated with no environment variable set. Where the harness is missing, a test that
imports one is taken to get a GPU, else a custom device, else the CPU.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from no_grad_lint.analysis.frameworks.guards import Guard
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Bound, Either, Function, Invocation, Value, alternatives
from no_grad_lint.analysis.models.api import DEVICES, Capability, Place
from no_grad_lint.analysis.models.op_test import PLACES_WITH_CUSTOM, XPU_PLACES
from no_grad_lint.model.facts import Names

Skip = tuple[Guard, Value]  # a guard, and the truth value that tells where it applies


def devices_of_check(vm: Machine, method: str, call: Invocation, dtype: str | None, skips: list[Skip]) -> Names:
    """Return the devices on which a call to one of the harness's check methods runs."""
    return devices_reached(vm, _requested_devices(vm, method, call, dtype), skips)


def devices_reached(vm: Machine, requested: set[str | None], skips: list[Skip]) -> Names:
    """Return the devices that a check asks for and on whose host it is reached, in the order of `DEVICES`."""
    hosts: Sequence[str] = DEVICES
    if skips or vm.assumed:
        hosts = [device for device in DEVICES if _is_reached_on(vm, device, skips)]
    devices = requested.intersection(hosts)
    if "cpu" in requested and "cpu" not in hosts:
        # A check on the CPU that runs only where there is an accelerator counts as that accelerator's.
        devices.update(hosts[:1])
    if None in requested:
        default_hosts = [host for host in hosts if host in ("cpu", "gpu")]
        devices.update(default_hosts or hosts)
    return tuple(device for device in DEVICES if device in devices)


def truth_on(truth: Value, device: str) -> bool | None:
    """Return what a truth value is on the host of a device, or None if the host does not decide it."""
    if type(truth) is Either:
        return _either_on(truth, device)
    if type(truth) is bool:
        return truth
    if type(truth) is Capability:
        return truth.on(device)
    return None


@lru_cache(maxsize=4096)
def _either_on(truth: Either, device: str) -> bool | None:
    """Do the work of `truth_on` for an Either. It is cached because conditions share their parts."""
    holds = truth_on(truth.condition, device)
    if holds is not None:
        return truth_on(truth.yes if holds else truth.no, device)
    yes = truth_on(truth.yes, device)
    no = truth_on(truth.no, device)
    return yes if yes is no else None


def _is_reached_on(vm: Machine, device: str, skips: list[Skip]) -> bool:
    """Tell whether the host of a device can take the present path without being skipped."""
    for condition, assumed in vm.assumed.items():
        actual = truth_on(condition, device)
        if actual is not None and actual is not assumed:
            return False
    return not any(truth_on(applies, device) for _, applies in skips)


def _requested_devices(vm: Machine, method: str, call: Invocation, dtype: str | None) -> set[str | None]:
    """Return the devices of the places that a check is for. None stands for a place that is not known."""
    if method != "check_grad":
        return devices_in(vm, (call.get(1, "place"),))
    test = call.get(0)
    get_places = optional_attribute(vm, test, "_get_places")
    if type(get_places) is Bound and (type(get_places.function) is Function or get_places.function is XPU_PLACES):
        places = vm.split_cases(lambda: items_of(vm, vm.apply(get_places)))
        return devices_in(vm, places)
    # What follows stands in for `OpTest._get_places`.
    devices: set[str | None] = {None}
    if dtype == "float16":
        devices = {"gpu"}
    elif optional_attribute(vm, test, "_cpu_only") is True:
        devices = {"cpu"}
    if type(get_places) is Bound and get_places.function is PLACES_WITH_CUSTOM:
        devices.add("custom")
    return devices


def devices_in(vm: Machine, possible_places: Value) -> set[str | None]:
    """Return the device of each place that a tuple may hold, with None for anything that is not a known place."""
    devices = set()
    for places in alternatives(possible_places):
        if not isinstance(places, tuple):
            places = (places,)
        for item in places:
            for place in alternatives(vm.narrow(item)):
                devices.add(place.device if type(place) is Place else None)
    return devices
