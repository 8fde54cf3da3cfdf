"""Describes a test's inputs and outputs."""

from __future__ import annotations

from typing import TypeVar

from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
    Dict,
    Either,
    List,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.analysis.models.arrays import Array
from no_grad_lint.model.facts import Input, Names

Item = TypeVar("Item")


def describe_inputs(vm: Machine, test: Value) -> tuple[Input, ...] | None:
    """Describe each key of `test.inputs`, or return None if the keys are not all known.

    It calls `vm.current_alternative`, so it must run within `vm.split_cases`.
    """
    possible_inputs = optional_attribute(vm, test, "inputs")
    inputs = vm.current_alternative(possible_inputs)
    if type(inputs) is not Dict or vm.narrow(inputs.data.get(OTHER_KEYS, ABSENT)) is not ABSENT:
        return None
    BUDGET.charge(5 * len(inputs.data))
    added_names = _names_added_by_rebinding(possible_inputs)
    described = []
    for name, value in inputs.data.items():
        if not isinstance(name, str):
            continue
        is_optional = name in inputs.conditional or name in added_names
        is_present: Value = True
        if type(value) is Either and value.may_be_absent:
            is_optional = True
            is_present = vm.current_alternative(
                vm.map_alternatives(value, lambda alternative: alternative is not ABSENT)
            )
        if not isinstance(is_present, bool):
            return None
        parts, dtype = _agreed_parts_and_dtype(vm, value)
        described.append(Input(str(name), parts, dtype, optional=is_optional, present=is_present))
    for name in added_names:
        if name not in inputs.data:
            described.append(Input(name, optional=True, present=False))
    return tuple(described)


def output_names(vm: Machine, test: Value) -> Names:
    """Return every name that is an output of the test on some path, with the sub-names of list outputs."""
    names = set()
    for outputs in alternatives(vm.narrow(optional_attribute(vm, test, "outputs"))):
        if type(outputs) is not Dict:
            continue
        for name, value in outputs.data.items():
            if not isinstance(name, str):
                continue
            names.add(str(name))
            if type(value) is List:
                parts, _ = _parts_and_dtype(vm, value)
                names.update(parts or ())
    return tuple(sorted(names))


def _names_added_by_rebinding(possible_inputs: Value) -> list[str]:
    """Return the inputs that one arm of an undecidable `if` adds by giving `self.inputs` a larger dict.

    These are the keys that only some of the possible dicts have. They count as added only if one of the dicts has just
    the keys that all share.
    """
    key_sets = []
    for inputs in alternatives(possible_inputs):
        if type(inputs) is Dict:
            key_sets.append({str(key) for key in inputs.data if isinstance(key, str)})
    if len(key_sets) < 2:
        return []
    shared_keys = set.intersection(*key_sets)
    if shared_keys not in key_sets:
        return []
    return sorted(set.union(*key_sets) - shared_keys)


def _agreed_parts_and_dtype(vm: Machine, value: Value) -> tuple[Names | None, str | None]:
    """Return the sub-names and the dtype of an input. Each is None where the input's alternatives differ in it."""
    possible_parts = set()
    possible_dtypes = set()
    for alternative in alternatives(vm.narrow(value)):
        if alternative is not ABSENT:
            parts, dtype = _parts_and_dtype(vm, alternative)
            possible_parts.add(parts)
            possible_dtypes.add(dtype)
    if not possible_parts:
        return (), None
    return _sole_item(possible_parts), _sole_item(possible_dtypes)


def _parts_and_dtype(vm: Machine, value: Value) -> tuple[Names | None, str | None]:
    """Return the sub-names and the dtype of an array, of `(array, lod)`, or of a list of `(name, array)`."""
    if type(value) is not List:
        return (), vm.common_answer(value, _array_dtype)
    items = items_of(vm, value)
    if isinstance(items, Unknown):
        return None, None
    pairs = [items_of(vm, item) for item in items]
    names = []
    dtypes = set()
    for pair in pairs:
        if isinstance(pair, Unknown) or len(pair) < 2 or not isinstance(pair[0], str):
            return None, None
        names.append(str(pair[0]))
        dtypes.add(vm.common_answer(pair[1], _array_dtype))
    return tuple(names), _sole_item(dtypes)


def _array_dtype(value: Value) -> str | None:
    """Return the dtype of an array or of `(array, lod)`, if it is known."""
    if isinstance(value, tuple) and value:
        value = value[0]
    return value.dtype if type(value) is Array else None


def _sole_item(items: set[Item]) -> Item | None:
    return next(iter(items)) if len(items) == 1 else None
