"""Results of Paddle's own API: devices, places, and tensors that remember the call that made them."""

from __future__ import annotations

from typing import final

from no_grad_lint.analysis.interpreter.escape import lend
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Either, External, Invocation, List, Unknown, Value

DEVICES = ("cpu", "gpu", "xpu", "custom")
_PLACES = {"CPUPlace": "cpu", "CUDAPlace": "gpu", "XPUPlace": "xpu", "CustomPlace": "custom"}
# For a question about the build, the device without which it is false, and whether it is sure to be true with it.
_BUILDS = {
    "cuda": ("gpu", True),
    "xpu": ("xpu", True),
    "custom_device": ("custom", True),
    **dict.fromkeys(("rocm", "cinn", "nccl"), ("gpu", False)),
    **dict.fromkeys(("npu", "mlu", "ipu"), ("custom", False)),
}
_HAS_CUSTOM_DEVICE = "is_compiled_with_custom_device"


class _FromPaddle(Unknown):
    is_free = is_tame = True


@final
class Capability(_FromPaddle):
    """Whether the build or the device has something."""

    def __init__(self, name: str) -> None:
        self.reason = f"`{name}`, which depends on the device"
        self._device, self._is_sure = _BUILDS.get(name.removeprefix("is_compiled_with_"), ("", False))

    def on(self, device: str) -> bool | None:
        """Its value on a machine that has only that device beside its CPU."""
        return None if not self._device or (device == self._device and not self._is_sure) else device == self._device


@final
class Place(_FromPaddle):
    reason, may_be_none = "the device", False

    def __init__(self, device: str | None = None) -> None:
        self.device = device

    def merged(self, other: Unknown) -> Place | None:
        return Place(self.device) if type(other) is Place and other.device == self.device else None


@final
class DeviceName(_FromPaddle):
    reason, may_be_none = "the name of the custom device", False

    def __init__(self) -> None:
        """All that is known of it is in its class."""


@final
class Tensor(_FromPaddle):
    """Whatever a `paddle.*` call or an operator on its result gave."""

    def __init__(self, api: str, call: Invocation) -> None:
        self.reason, self.api, self.call = f"`{api}`, which is not evaluated", api, call

    def item(self) -> Tensor:
        return Tensor(self.api, self.call)

    def operate(self, symbol: str, other: Value) -> Tensor:
        return Tensor(f"Tensor {symbol}", Invocation([self, other], {}))

    def merged(self, other: Unknown) -> Unknown | None:
        return self.item() if type(other) is Tensor and other.api == self.api else super().merged(other)


def tensor_from(vm: Machine, callee: Unknown, api: str, call: Invocation) -> Unknown:
    lent = lend(vm, callee, *call.values)
    return lent if lent.holds else Tensor(api, call)


def call_api(vm: Machine, callee: External, call: Invocation, capabilities: dict[str, Capability]) -> Value:
    name = callee.path.rpartition(".")[2]
    if name.endswith(("Place", "expected_place")):
        return Place(_PLACES.get(name))
    if name == "get_all_custom_device_type":
        has_one = capabilities.setdefault(_HAS_CUSTOM_DEVICE, Capability(_HAS_CUSTOM_DEVICE))
        return List(Either(has_one, (DeviceName(),), ()))
    is_about_a_device = all(isinstance(each, (Place, DeviceName, str)) for each in call.args)
    if name.startswith(("is_", "supports_", "op_support_")) and is_about_a_device:
        return Either(capabilities.setdefault(name, Capability(name)), True, False)  # the same all through a test
    if name.startswith("_") and "_C_ops" not in callee.path:
        return lend(vm, callee, *call.values)
    return tensor_from(vm, callee, callee.path, call)
