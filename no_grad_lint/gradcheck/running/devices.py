"""What the checker needs of GPUs, XPUs and plug-in devices."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from unittest.mock import patch

import paddle
from paddle.base import core

from no_grad_lint.gradcheck.running.settings import CPU, count_cards, place_of

# Despite its name, this makes an XPU multiply float32 matrices in float32. Paddle reads it at each call.
_XPU_IN_FLOAT32 = {"XPU_PADDLE_FC_LOCAL_INT16": "1"}


def list_devices() -> list[str]:
    """Return the devices other than the CPU. `get_available_device` has only the plug-ins, whatever its docs say."""
    built_in = [f"{kind}:{number}" for kind, cards in count_cards().items() for number in range(cards)]
    return [*built_in, *paddle.device.get_available_device()]


def find_failure(device: str) -> Exception | None:
    """Return the error that a device gives for a mere copy. After a trap in a GPU kernel, every call fails so."""
    if device == CPU:
        return None
    try:
        paddle.to_tensor([0], place=place_of(device)).numpy()
    except Exception as error:
        return error
    return None


@contextlib.contextmanager
def full_precision(device: str) -> Iterator[None]:
    """Switch off the matrix products in TF32 or 16-bit integers, which are too coarse to pass for float32."""
    with contextlib.ExitStack() as restoring:
        if device.startswith("gpu"):
            restoring.callback(core.set_cublas_switch, core.get_cublas_switch())
            restoring.callback(core.set_cudnn_switch, core.get_cudnn_switch())
            core.set_cublas_switch(False)
            core.set_cudnn_switch(False)
        elif device.startswith("xpu"):
            restoring.enter_context(patch.dict(os.environ, _XPU_IN_FLOAT32))
        yield
