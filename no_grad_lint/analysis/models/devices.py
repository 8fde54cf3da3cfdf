"""Models the harness's helpers that choose a device.

A project's own helpers are evaluated, and these stand in where it has none.
"""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import ABSENT, OTHER_KEYS, Dict, Invocation, List, Native, Value
from no_grad_lint.analysis.models.api import Place


def _is_compiled_with(vm: Machine, feature: str) -> Value:
    return vm.apply(vm.external(f"paddle.is_compiled_with_{feature}"))


def _choose_by_device(vm: Machine, *, gpu: Value, custom: Value, cpu: Value) -> Value:
    """Return `gpu` where the machine has a GPU, else `custom` where it has a custom device, else `cpu`."""

    def without_a_gpu() -> Value:
        return vm.branch(_is_compiled_with(vm, "custom_device"), lambda: custom, lambda: cpu)

    return vm.branch(_is_compiled_with(vm, "cuda"), lambda: gpu, without_a_gpu)


def _get_device_place(vm: Machine, call: Invocation) -> Value:
    return _choose_by_device(vm, gpu=Place("gpu"), custom=Place("custom"), cpu=Place("cpu"))


def _get_places(vm: Machine, call: Invocation) -> Value:
    cpu = Place("cpu")
    places = _choose_by_device(vm, gpu=(Place("gpu"),), custom=(cpu, Place("custom")), cpu=(cpu,))
    return List(places)


def in_default_environment(helper: Value) -> Native:
    """Wrap a helper so that it finds no environment variable set but those that the tests set.

    A variable such as `FLAGS_CI_both_cpu_and_gpu` only adds a place, but every check would seem to depend on it.
    """

    def run(vm: Machine, call: Invocation) -> Value:
        environment = vm.external("os.environ")
        assert type(environment) is Dict
        other_variables = environment.data.get(OTHER_KEYS, ABSENT)
        vm.write(environment, OTHER_KEYS, ABSENT)
        try:
            return vm.call(helper, call)
        finally:
            vm.write(environment, OTHER_KEYS, other_variables)

    return Native(run, holds=(helper,))


DEVICE_HELPERS: dict[str, Native] = {
    "get_device_place": Native(_get_device_place),
    "get_places": Native(_get_places),
    "is_custom_device": Native(lambda vm, call: _is_compiled_with(vm, "custom_device")),
}
