"""A test's dtype, decided as the harness decides it."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.interpreter.attributes import optional_attribute, set_attribute
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import any_of, equal
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Collection,
    Dict,
    Either,
    Instance,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.analysis.models.arrays import Array, DType, dtype_named
from no_grad_lint.paddle.harness import BFLOAT16, DATA_TYPE_ATTRIBUTES, DTYPE_PRECEDENCE

_RANKS = {dtype: rank for rank, dtype in enumerate(DTYPE_PRECEDENCE)}


def declared_halves(vm: Machine, test: Value) -> tuple[Value, Value]:
    """As `is_float16_op` and `is_bfloat16_op`: each a bool, or an Either of them."""
    own, output, attrs = [optional_attribute(vm, test, name) for name in ("dtype", "output_dtype", "attrs")]
    spelled = [optional_attribute(vm, test, name) for name in DATA_TYPE_ATTRIBUTES]
    spelled += [vm.each(attrs, partial(_entry, name)) for name in DATA_TYPE_ATTRIBUTES]

    def is_declared(*pairs: tuple[Value, Value]) -> Value:
        tests = [equal(vm, value, wanted) for value, wanted in pairs if value is not ABSENT and value is not None]
        return any_of(vm, [each for each in tests if each is not False])

    return (
        is_declared((own, _FLOAT16), (own, "float16"), (output, _FLOAT16), *[(x, "float16") for x in spelled]),
        is_declared((own, _BFLOAT16), (output, _BFLOAT16), *[(x, "bfloat16") for x in spelled]),
    )


_FLOAT16, _BFLOAT16 = DType("float16"), DType(BFLOAT16)


def _entry(name: str, mapping: Value) -> Value:
    return mapping.data.get(name, ABSENT) if type(mapping) is Dict else ABSENT


def settle_dtype(vm: Machine, test: Value) -> tuple[str | None, Value]:
    """What every check of the harness does first. Gives the test's dtype if known, and whether it is bfloat16."""
    if type(test) is not Instance:
        return None, False
    dtype, is_bfloat16, given, result = vm.recall(test, _read_dtypes)
    assign_dtypes(vm, test, given, result)
    return dtype, is_bfloat16


def peek_dtype(vm: Machine, test: Instance) -> tuple[str | None, Value]:
    """As `settle_dtype`, for a check that returns before it assigns anything to the test."""
    return vm.recall(test, _read_dtypes)[:2]


def _read_dtypes(vm: Machine, test: Instance) -> tuple[str | None, Value, str | None, str | None]:
    """Those two, and what the harness infers for `dtype` and `output_dtype`."""
    is_float16, is_bfloat16 = map(vm.narrow, declared_halves(vm, test))
    if is_float16 is True or is_bfloat16 is True:
        return ("float16", False, None, None) if is_float16 is True else ("bfloat16", True, None, None)
    given, result = (inferred_dtype(vm, optional_attribute(vm, test, name)) for name in ("inputs", "outputs"))
    inferred = (given, result) if is_float16 is False and is_bfloat16 is False else (None, None)
    if given == "float16" or (result == "float16" and given != BFLOAT16):
        return "float16", False, *inferred
    if BFLOAT16 in (given, result):
        return "bfloat16", True, *inferred
    return given or vm.agreed(optional_attribute(vm, test, "dtype"), dtype_named), is_bfloat16, *inferred


def assign_dtypes(vm: Machine, test: Value, given: str | None, result: str | None) -> None:
    """Where the arrays do not tell, the test is taken at its word."""
    for name, dtype in (("dtype", given), ("output_dtype", result)):
        if dtype is not None:
            set_attribute(vm, test, name, DType(dtype, is_instance=True))


def inferred_dtype(vm: Machine, arrays: Value) -> str | None:
    """The dtype that the harness takes from `inputs` or `outputs`, if there is one and it is known."""
    found = _dtypes(vm, arrays, 5)
    first = min(filter(None, found), key=lambda dtype: _RANKS.get(dtype, len(_RANKS)), default=None)
    return first if None not in found or (first is not None and first.startswith(("complex", "float"))) else None


def _dtypes(vm: Machine, value: Value, depth: int) -> set[str | None]:
    if isinstance(value, Unknown):
        return {value.dtype if type(value) is Array else None}
    if type(value) is Either:
        found = {frozenset(_dtypes(vm, each, depth)) for each in alternatives(vm.narrow(value))} - {frozenset()}
        return set(found.pop()) if len(found) == 1 else {None} if found else set()
    if not depth or not isinstance(value, (tuple, Collection, Dict)):
        return set()
    vm.tick()
    return set[str | None]().union(
        *[_dtypes(vm, each, depth - 1) for each in (value if isinstance(value, tuple) else value.data.values())]
    )
