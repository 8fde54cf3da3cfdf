"""Whether a test is bfloat16, decided as the harness decides it."""

from __future__ import annotations

from collections.abc import Iterator

from no_grad_lint.interpreter.attributes import declared_attribute
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.operators import any_of, equal
from no_grad_lint.interpreter.values import (
    ABSENT,
    ITEMS,
    Collection,
    Dict,
    Either,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.paddle.arrays import Array, DType
from no_grad_lint.paddle.harness import BFLOAT16, DATA_TYPE_ATTRIBUTES, DTYPE_PRECEDENCE


def is_declared(vm: Machine, test: Value, dtype: str, spelled: str) -> Value:
    """As `is_bfloat16_op` and `is_float16_op`: a bool, or an Either of them."""

    def matches(value: Value, wanted: Value) -> Value:
        return value is not ABSENT and vm.each(
            value, lambda each: each is not ABSENT and equal(vm, each, wanted)
        )

    def answers() -> Iterator[Value]:
        own = declared_attribute(vm, test, "dtype")
        yield matches(own, DType(dtype))
        yield dtype == spelled and matches(own, spelled)
        yield matches(declared_attribute(vm, test, "output_dtype"), DType(dtype))
        attrs = declared_attribute(vm, test, "attrs")
        for name in DATA_TYPE_ATTRIBUTES:
            yield matches(declared_attribute(vm, test, name), spelled)
            yield vm.each(
                attrs, lambda each: type(each) is Dict and matches(each.data.get(name, ABSENT), spelled)
            )  # noqa: B023

    return any_of(vm, answers())


def is_bfloat16(vm: Machine, test: Value) -> bool | None:
    """None when it cannot be told."""
    declared = vm.agreed(is_declared(vm, test, BFLOAT16, "bfloat16"), _as_bool)
    if declared:
        return True
    half = vm.agreed(is_declared(vm, test, "float16", "float16"), _as_bool)
    if half:
        return False
    inferred = [inferred_dtype(vm, declared_attribute(vm, test, name)) for name in ("inputs", "outputs")]
    if BFLOAT16 in inferred:
        return True
    return None if declared is None or any(isinstance(each, Unknown) for each in inferred) else False


def _as_bool(value: Value) -> bool | None:
    return value if type(value) is bool else None


def inferred_dtype(vm: Machine, arrays: Value) -> str | Unknown | None:
    """The dtype that the harness takes from `inputs` or `outputs`; None if there are no arrays."""
    found = set(_dtypes(vm, arrays))
    first = next((dtype for dtype in DTYPE_PRECEDENCE if dtype in found), None)
    is_sure = None not in found or (first is not None and first.startswith(("complex", "float")))
    return first if is_sure else Unknown("the dtypes of the test's arrays")


def _dtypes(vm: Machine, value: Value, depth: int = 5) -> Iterator[str | None]:
    if type(value) is Array:
        yield value.dtype
    elif isinstance(value, Unknown):
        yield None
    elif type(value) is Either:
        found = {frozenset(_dtypes(vm, each, depth)) for each in alternatives(vm.narrow(value))} - {
            frozenset()
        }
        yield from found.pop() if len(found) == 1 else [None] * bool(found)
    elif depth and isinstance(value, (tuple, Collection, Dict)):
        vm.tick()
        parts = (
            value
            if isinstance(value, tuple)
            else [value.data.get(ITEMS, ABSENT)]
            if isinstance(value, Collection)
            else value.data.values()
        )
        for part in parts:
            yield from _dtypes(vm, part, depth - 1)
