"""Changes what is global to the process, for a while: the device, flags, seeds, and what fresh memory holds."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

CPU = "cpu"
SEED = 0

M_PERTURB = -6  # glibc's option that fills what `malloc` returns with the complement of a byte
POISON = 165  # its complement, repeated, is 203 in float16, 1.5e16 in float32 and 1.8e127 in float64


def device_of(tensor: Any) -> str:
    """Return a tensor's device as `paddle.set_device` takes it."""
    name = str(tensor.place)[len("Place(") : -1]
    return name if ":" in name and not name.startswith("undefined") else CPU  # pinned memory is the CPU's


@functools.lru_cache(maxsize=None)
def place_of(device: str) -> Any:
    before = paddle.get_device()
    try:
        return paddle.set_device(device)
    finally:
        paddle.set_device(before)


@contextlib.contextmanager
def on_device(device: str) -> Iterator[None]:
    """Make this the device of the tensors that a function creates for itself."""
    before = paddle.get_device()
    if before == device:
        yield
        return
    paddle.set_device(device)
    try:
        yield
    finally:
        paddle.set_device(before)


@contextlib.contextmanager
def dynamic_mode() -> Iterator[None]:
    """Turn on dynamic mode and gradients, whatever the caller had."""
    with contextlib.ExitStack() as stack:
        if not paddle.in_dynamic_mode():
            stack.enter_context(paddle.base.dygraph.guard())
        stack.enter_context(paddle.set_grad_enabled(True))
        yield


@contextlib.contextmanager
def flag(name: str, value: object) -> Iterator[None]:
    before = paddle.get_flags(name)
    paddle.set_flags({name: value})
    try:
        yield
    finally:
        paddle.set_flags(before)


@contextlib.contextmanager
def composite_rules(*, is_static: bool) -> Iterator[None]:
    """Have Paddle compose a gradient of simpler ops wherever it has a rule for that. Each mode has its own rules."""
    core = paddle.base.core
    if is_static:
        was_on, switch = core._is_bwd_prim_enabled(), core._set_prim_backward_enabled
    else:
        was_on, switch = core._is_eager_prim_enabled(), core.set_prim_eager_enabled
    switch(True)
    try:
        yield
    finally:
        switch(was_on)


def count_cards() -> dict[str, int]:
    """Return the number of cards of each kind of device that is built into this Paddle."""
    core = paddle.base.core
    counts = {}
    if core.is_compiled_with_cuda():  # which is true of a build for ROCm too
        counts["gpu"] = core.get_cuda_device_count()
    if core.is_compiled_with_xpu():
        counts["xpu"] = core.get_xpu_device_count()
    return counts


def seed_all(seed: int) -> None:
    """Seed Paddle on the CPU and the current device, numpy and Python, so that a random function repeats itself."""
    paddle.seed(seed)
    np.random.seed(seed)
    random.seed(seed)


@contextlib.contextmanager
def keeping_random_state(device: str) -> Iterator[None]:
    """Put back afterwards all that `seed_all` changes."""
    devices = {CPU, device, paddle.get_device()}
    devices.update(f"{kind}:0" for kind, cards in count_cards().items() if cards)  # `paddle.seed` seeds them all
    with contextlib.ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())
        for name in devices:
            with on_device(name):
                restoring.callback(_set_paddle_state, name, paddle.get_rng_state())
        yield


def _set_paddle_state(device: str, state: Any) -> None:
    with on_device(device):
        paddle.set_rng_state(state)


@contextlib.contextmanager
def poisoned_heap() -> Iterator[None]:
    """Fill the CPU's fresh memory with nonsense, where the C library can.

    Otherwise a gradient that a kernel leaves unwritten often holds zeros, or the right values from an earlier call.
    """
    set_option = _find_mallopt()
    if set_option is None or "MALLOC_PERTURB_" in os.environ:
        yield
        return
    set_option(M_PERTURB, POISON)
    try:
        yield
    finally:
        set_option(M_PERTURB, 0)


@functools.lru_cache(maxsize=None)
def _find_mallopt() -> Callable[[int, int], int] | None:
    if sys.platform != "linux":
        return None
    return getattr(ctypes.CDLL(None), "mallopt", None)
