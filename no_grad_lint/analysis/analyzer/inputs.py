"""Describes a test's inputs and outputs."""

from __future__ import annotations

from typing import TypeVar

from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import ABSENT, OPEN, Dict, Either, List, Unknown, Value, alternatives
from no_grad_lint.analysis.models.arrays import Array
from no_grad_lint.model.facts import Input, Names

Answer = TypeVar("Answer")


def describe_inputs(vm: Machine, test: Value) -> tuple[Input, ...] | None:
    assigned = optional_attribute(vm, test, "inputs")
    inputs, extra = vm.pick(assigned), _added_by_rebinding(assigned)
    if type(inputs) is not Dict or vm.narrow(inputs.data.get(OPEN, ABSENT)) is not ABSENT:
        return None
    described = []
    for name, value in inputs.data.items():
        if not isinstance(name, str):
            continue
        may_be_absent = type(value) is Either and value.partial
        optional = may_be_absent or name in inputs.conditional or name in extra
        present = vm.pick(vm.each(value, lambda each: each is not ABSENT)) if may_be_absent else True
        if not isinstance(present, bool):
            return None
        shapes = {_shape(vm, each) for each in alternatives(vm.narrow(value)) if each is not ABSENT}
        parts, dtypes = {shape[0] for shape in shapes} or {()}, {shape[1] for shape in shapes}
        described.append(Input(str(name), _only(parts), _only(dtypes), optional, present))
    return (*described, *(Input(name, optional=True, present=False) for name in extra if name not in inputs.data))


def _added_by_rebinding(assigned: Value) -> list[str]:
    """Where an undecidable `if` chooses among dicts, the keys that the others have beyond those of the smallest."""
    choices = [
        {str(key) for key in each.data if isinstance(key, str)} for each in alternatives(assigned) if type(each) is Dict
    ]
    if len(choices) < 2 or (common := set.intersection(*choices)) not in choices:
        return []
    return sorted(set.union(*choices) - common)


def _only(values: set[Answer]) -> Answer | None:
    return next(iter(values)) if len(values) == 1 else None


def _shape(vm: Machine, value: Value) -> tuple[Names | None, str | None]:
    """The sub-names and the dtype of an array, of `(array, lod)`, or of a list of `(name, array)`."""
    if type(value) is not List:
        return (), _dtype(vm, value)
    rows = items_of(vm, value)
    pairs = [] if isinstance(rows, Unknown) else [items_of(vm, row) for row in rows]
    named = [pair for pair in pairs if isinstance(pair, tuple) and len(pair) > 1 and isinstance(pair[0], str)]
    if isinstance(rows, Unknown) or len(named) < len(pairs):
        return None, None
    return tuple(str(pair[0]) for pair in named), _only({_dtype(vm, pair[1]) for pair in named})


def _dtype(vm: Machine, value: Value) -> str | None:
    def of(each: Value) -> str | None:
        each = each[0] if isinstance(each, tuple) and each else each
        return each.dtype if type(each) is Array else None

    return vm.agreed(value, of)


def output_names(vm: Machine, test: Value) -> Names:
    """Every name that is an output on some path."""
    names = set()
    for outputs in alternatives(vm.narrow(optional_attribute(vm, test, "outputs"))):
        for name, value in outputs.data.items() if type(outputs) is Dict else ():
            if isinstance(name, str):
                names.add(str(name))
                if type(value) is List:
                    names.update(_shape(vm, value)[0] or ())
    return tuple(sorted(names))
