"""Models the results of Paddle's own API: devices, places, and tensors that remember the call that made them."""

from __future__ import annotations

from typing import final

from no_grad_lint.analysis.interpreter.escape import lend
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Either, External, Invocation, List, Unknown, Value

DEVICES = ("cpu", "gpu", "xpu", "custom")
_PLACE_DEVICES = {"CPUPlace": "cpu", "CUDAPlace": "gpu", "XPUPlace": "xpu", "CustomPlace": "custom"}
# For each `is_compiled_with_<feature>`, the device without which it is false, and whether that device makes it true.
_BUILD_FEATURES = {
    "cuda": ("gpu", True),
    "xpu": ("xpu", True),
    "custom_device": ("custom", True),
    **dict.fromkeys(("rocm", "cinn", "nccl"), ("gpu", False)),
    **dict.fromkeys(("npu", "mlu", "ipu"), ("custom", False)),
}
_HAS_CUSTOM_DEVICE = "is_compiled_with_custom_device"


class _PaddleValue(Unknown):
    """A result of Paddle's, which may differ between devices and changes no container that it is given."""

    varies_by_run = True
    is_nonmutating = True


@final
class Capability(_PaddleValue):
    """The answer to a question about the build or the device, such as `is_compiled_with_cuda()`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.reason = f"`{name}`, which depends on the device"
        feature = name.removeprefix("is_compiled_with_")
        self._required_device, self._is_device_enough = _BUILD_FEATURES.get(feature, ("", False))

    def on(self, device: str) -> bool | None:
        """Return the answer on a machine that has only `device` beside its CPU, or None if that does not decide it."""
        if not self._required_device:
            return None
        if device != self._required_device:
            return False
        return True if self._is_device_enough else None


@final
class Place(_PaddleValue):
    """A place such as `CUDAPlace(0)`. `device` is one of `DEVICES`, or None if it is not known."""

    reason = "the device"
    may_be_none = False

    def __init__(self, device: str | None = None) -> None:
        self.device = device

    def merged(self, other: Unknown) -> Place | None:
        if type(other) is Place and other.device == self.device:
            return Place(self.device)
        return None


@final
class DeviceName(_PaddleValue):
    """The name of a custom device, as `get_all_custom_device_type()` lists it."""

    reason = "the name of the custom device"
    may_be_none = False

    def __init__(self) -> None:
        """Skip `Unknown.__init__`, which would hide the attributes of the class."""


@final
class Tensor(_PaddleValue):
    """The result of a `paddle.*` call that has no other model, or of an operator on such a result.

    It remembers the function (`api`) and the arguments (`call`) that made it. Despite the name, it may be a layer.
    """

    def __init__(self, api: str, call: Invocation) -> None:
        self.reason = f"`{api}`, which is not evaluated"
        self.api = api
        self.call = call

    def item(self) -> Tensor:
        return Tensor(self.api, self.call)

    def operate(self, symbol: str, other: Value) -> Tensor:
        return Tensor(f"Tensor {symbol}", Invocation([self, other], {}))

    def merged(self, other: Unknown) -> Unknown | None:
        if type(other) is Tensor and other.api == self.api:
            return Tensor(self.api, self.call)
        return super().merged(other)


def call_tensor_api(vm: Machine, callee: Unknown, api: str, call: Invocation) -> Unknown:
    """Return the `Tensor` that a call gives, or a plain unknown if the result may hold the program's objects."""
    result = lend(vm, callee, *call.values)
    return result if result.holds else Tensor(api, call)


def call_paddle(vm: Machine, callee: External, call: Invocation, capabilities: dict[str, Capability]) -> Value:
    """Return the result of a call to `paddle.*`.

    `capabilities` keeps the questions about the device that have been asked, so that each has one answer throughout.
    """
    name = callee.path.rpartition(".")[2]
    if name.endswith(("Place", "expected_place")):
        return Place(_PLACE_DEVICES.get(name))
    if name == "get_all_custom_device_type":
        has_custom_device = capabilities.setdefault(_HAS_CUSTOM_DEVICE, Capability(_HAS_CUSTOM_DEVICE))
        return List(Either(has_custom_device, (DeviceName(),), ()))
    is_question = name.startswith(("is_", "supports_", "op_support_"))
    if is_question and all(isinstance(arg, (Place, DeviceName, str)) for arg in call.args):
        capability = capabilities.setdefault(name, Capability(name))
        return Either(capability, True, False)
    if name.startswith("_") and "_C_ops" not in callee.path:
        return lend(vm, callee, *call.values)
    return call_tensor_api(vm, callee, callee.path, call)
