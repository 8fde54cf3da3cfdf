"""Results of Paddle's own API: places, and tensors that remember the call that made them."""

from __future__ import annotations

from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.values import Call, External, Unknown, Value


class Place(Unknown):
    __slots__ = ()
    may_be_none = False

    def __init__(self) -> None:
        self.reason = "the device"

    def merged(self, other: Unknown) -> Place | None:
        return Place() if type(other) is Place else None


class Tensor(Unknown):
    """Whatever a `paddle.*` call or an operator on its result gave."""

    __slots__ = ("api", "call")

    def __init__(self, api: str, call: Call) -> None:
        self.reason, self.api, self.call = f"`{api}`, which is not evaluated", api, call

    def item(self) -> Tensor:
        return Tensor(self.api, self.call)

    def operate(self, symbol: str, other: Value) -> Tensor:
        return Tensor(f"Tensor {symbol}", Call([self, other]))

    def merged(self, other: Unknown) -> Unknown | None:
        return self.item() if type(other) is Tensor and other.api == self.api else super().merged(other)


def call_api(vm: Machine, callee: External, call: Call) -> Unknown:
    name = callee.path.rpartition(".")[2]
    if name.endswith(("Place", "expected_place")):
        return Place()
    if name.startswith(("is_", "supports_")) and all(type(arg) is Place for arg in call.args):
        return vm.question(name, callee)  # a device has the same answer all through a test
    is_private_helper = name.startswith("_") and "_C_ops" not in callee.path
    return callee.another() if is_private_helper else Tensor(callee.path, call)
