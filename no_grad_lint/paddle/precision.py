"""Whether a test is bfloat16, decided as the harness decides it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from no_grad_lint.interpreter.attributes import declared_attribute
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.operators import any_of, equal
from no_grad_lint.interpreter.values import ABSENT, ITEMS, Collection, Dict, Either, Unknown, Value, alternatives
from no_grad_lint.paddle.arrays import Array, DType
from no_grad_lint.paddle.harness import BFLOAT16, DATA_TYPE_ATTRIBUTES, DTYPE_PRECEDENCE


def is_declared(vm: Machine, test: Value, dtype: str, spelled: str) -> Value:
    """As `is_bfloat16_op` and `is_float16_op`: a bool, or an Either of them."""
    own, attrs = declared_attribute(vm, test, "dtype"), declared_attribute(vm, test, "attrs")
    pairs: list[tuple[Value, Value]] = [
        (own, DType(dtype)),
        (declared_attribute(vm, test, "output_dtype"), DType(dtype)),
    ]
    if dtype == spelled:
        pairs.append((own, spelled))
    for name in DATA_TYPE_ATTRIBUTES:
        pairs += [(declared_attribute(vm, test, name), spelled), (vm.each(attrs, partial(_entry, name)), spelled)]
    return any_of(vm, [equal(vm, value, wanted) for value, wanted in pairs if value is not ABSENT])


def _entry(name: str, mapping: Value) -> Value:
    return mapping.data.get(name, ABSENT) if type(mapping) is Dict else ABSENT


def is_bfloat16(vm: Machine, test: Value) -> bool:
    """True only if it is so on every path that leads here."""
    if vm.narrow(is_declared(vm, test, BFLOAT16, "bfloat16")) is True:
        return True
    inferred = (inferred_dtype(vm, declared_attribute(vm, test, name)) for name in ("inputs", "outputs"))
    return BFLOAT16 in inferred and vm.narrow(is_declared(vm, test, "float16", "float16")) is not True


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
        found = {frozenset(_dtypes(vm, each, depth)) for each in alternatives(vm.narrow(value))} - {frozenset()}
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
