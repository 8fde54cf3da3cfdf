"""Decides a test's dtype as the harness decides it."""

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
from no_grad_lint.paddle.harness import BFLOAT16, DATA_TYPE_ATTRIBUTES, DTYPE_PRECEDENCE, ONEDNN_FLAGS

_FLOAT16_TYPE = DType("float16")
_BFLOAT16_TYPE = DType(BFLOAT16)
_PRECEDENCE = {dtype: rank for rank, dtype in enumerate(DTYPE_PRECEDENCE)}
_MAX_NESTING = 5  # of the containers in `inputs` or `outputs` that are searched for arrays


def settle_dtype(vm: Machine, test: Value) -> tuple[str | None, Value]:
    """Infer a test's dtypes and assign them to it, as every check of the harness does first.

    Return the test's dtype, or None if it is not known, and a truth value for whether it is bfloat16.
    """
    if type(test) is not Instance:
        return None, False
    dtype, is_bfloat16, input_dtype, output_dtype = vm.recall(test, _read_dtypes)
    assign_dtypes(vm, test, input_dtype, output_dtype)
    return dtype, is_bfloat16


def peek_dtype(vm: Machine, test: Instance) -> tuple[str | None, Value]:
    """Return what `settle_dtype` would, for a check that returns before it assigns anything to the test."""
    dtype, is_bfloat16, _, _ = vm.recall(test, _read_dtypes)
    return dtype, is_bfloat16


def _read_dtypes(vm: Machine, test: Instance) -> tuple[str | None, Value, str | None, str | None]:
    """Work out a test's dtypes without changing the test.

    Return its dtype, a truth value for whether it is bfloat16, and the two dtypes that the harness would assign to
    `dtype` and `output_dtype`. Each of those two is None if nothing would be assigned.
    """
    is_float16, is_bfloat16 = map(vm.narrow, declared_half_precision(vm, test))
    if is_float16 is True:
        return "float16", False, None, None
    if is_bfloat16 is True:
        return "bfloat16", True, None, None
    input_dtype = infer_dtype(vm, optional_attribute(vm, test, "inputs"))
    output_dtype = infer_dtype(vm, optional_attribute(vm, test, "outputs"))
    is_surely_undeclared = is_float16 is False and is_bfloat16 is False
    to_assign = (input_dtype, output_dtype) if is_surely_undeclared else (None, None)
    if input_dtype == "float16" or (output_dtype == "float16" and input_dtype != BFLOAT16):
        return "float16", False, *to_assign
    if BFLOAT16 in (input_dtype, output_dtype):
        return "bfloat16", True, *to_assign
    if input_dtype is not None:
        return input_dtype, is_bfloat16, *to_assign
    declared_dtype = vm.common_answer(optional_attribute(vm, test, "dtype"), dtype_named)
    return declared_dtype, is_bfloat16, *to_assign


def assign_dtypes(vm: Machine, test: Value, input_dtype: str | None, output_dtype: str | None) -> None:
    """Set a test's `dtype` and `output_dtype`. Where one could not be inferred, the test keeps what it declares."""
    if input_dtype is not None:
        set_attribute(vm, test, "dtype", DType(input_dtype, is_instance=True))
    if output_dtype is not None:
        set_attribute(vm, test, "output_dtype", DType(output_dtype, is_instance=True))


def declared_half_precision(vm: Machine, test: Value) -> tuple[Value, Value]:
    """Return the results of a test's `is_float16_op` and `is_bfloat16_op`, each a bool or an `Either` of bools."""
    dtype = optional_attribute(vm, test, "dtype")
    output_dtype = optional_attribute(vm, test, "output_dtype")
    attrs = optional_attribute(vm, test, "attrs")
    onednn_types = [optional_attribute(vm, test, name) for name in DATA_TYPE_ATTRIBUTES]
    onednn_types += [vm.map_alternatives(attrs, partial(_get_entry, name)) for name in DATA_TYPE_ATTRIBUTES]

    float16_signs: list[tuple[Value, Value]] = [
        (dtype, _FLOAT16_TYPE),
        (dtype, "float16"),
        (output_dtype, _FLOAT16_TYPE),
    ]
    bfloat16_signs: list[tuple[Value, Value]] = [(dtype, _BFLOAT16_TYPE), (output_dtype, _BFLOAT16_TYPE)]
    for onednn_type in onednn_types:
        float16_signs.append((onednn_type, "float16"))
        bfloat16_signs.append((onednn_type, "bfloat16"))
    return _any_equal(vm, float16_signs), _any_equal(vm, bfloat16_signs)


def uses_onednn(vm: Machine, test: Value) -> bool:
    """Tell whether a test is known to ask for oneDNN's kernel, by an attribute or in its `attrs`."""
    attrs = vm.narrow(optional_attribute(vm, test, "attrs"))
    return any(optional_attribute(vm, test, flag) is True or _get_entry(flag, attrs) is True for flag in ONEDNN_FLAGS)


def _get_entry(key: str, mapping: Value) -> Value:
    return mapping.data.get(key, ABSENT) if type(mapping) is Dict else ABSENT


def _any_equal(vm: Machine, pairs: list[tuple[Value, Value]]) -> Value:
    """Return a truth value for whether any attribute equals the value that it is paired with."""
    comparisons = []
    for attribute, expected in pairs:
        if attribute is ABSENT or attribute is None:
            continue
        is_equal = equal(vm, attribute, expected)
        if is_equal is not False:
            comparisons.append(is_equal)
    return any_of(vm, comparisons)


def infer_dtype(vm: Machine, arrays: Value) -> str | None:
    """Return the dtype that the harness takes from `inputs` or `outputs`, if there is one and it is known."""
    dtypes = _collect_dtypes(vm, arrays, _MAX_NESTING)
    winner = min(filter(None, dtypes), key=lambda dtype: _PRECEDENCE.get(dtype, len(_PRECEDENCE)), default=None)
    if winner is None:
        return None
    if None in dtypes and not winner.startswith(("complex", "float")):  # an unknown array may well outrank it
        return None
    return winner


def _collect_dtypes(vm: Machine, value: Value, depth_left: int) -> set[str | None]:
    """Return the dtypes of the arrays within a value, with None among them if any is not known."""
    if type(value) is Array:
        return {value.dtype}
    if isinstance(value, Unknown):
        return {None}
    if type(value) is Either:
        by_alternative = {frozenset(_collect_dtypes(vm, arm, depth_left)) for arm in alternatives(vm.narrow(value))}
        by_alternative.discard(frozenset())
        if len(by_alternative) > 1:
            return {None}
        return set(by_alternative.pop()) if by_alternative else set()
    if not depth_left or not isinstance(value, (tuple, Collection, Dict)):
        return set()
    vm.tick()
    items = value if isinstance(value, tuple) else value.data.values()
    dtypes: set[str | None] = set()
    for item in items:
        dtypes |= _collect_dtypes(vm, item, depth_left - 1)
    return dtypes
