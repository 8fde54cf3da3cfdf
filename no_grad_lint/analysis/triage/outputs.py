"""Recognizes the tests that only check an op's outputs. They are nearly half of all, and running them tells nothing."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from no_grad_lint.analysis.interpreter.escape import holders_of
from no_grad_lint.analysis.interpreter.values import (
    OTHER_KEYS,
    SCALARS,
    Cells,
    Class,
    Function,
    Instance,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import effects_of
from no_grad_lint.analysis.models.op_test import names_a_check
from no_grad_lint.paddle.harness import OP_TEST_METHODS

_METHODS_THAT_RUN_THE_OP = frozenset(OP_TEST_METHODS)


class _Reads(NamedTuple):
    """All that a method takes from outside itself."""

    attributes: frozenset[str]  # of the test
    variables: frozenset[str]


def only_checks_outputs(test: Instance, name: str) -> bool:
    """Tell whether a test method changes nothing, and calls only libraries and the harness's ways of running the op."""
    holder = _holder_of(test, name)
    method = holder.data[name] if holder else None
    if type(method) is not Function or (reads := _reads_of(method.code)) is None:
        return False
    for attribute in reads.attributes:
        holder = _holder_of(test, attribute)
        if holder is None:
            return False
        value = holder.data[attribute]
        is_modelled = type(holder) is Class and holder.is_library and type(value) is Native
        if not (_is_inert(value) or (is_modelled and attribute in _METHODS_THAT_RUN_THE_OP)):
            return False
    for variable in reads.variables:
        scope = method.closure.holder_of(variable)
        if scope is None or not _is_inert(scope.data[variable]):
            return False
    return True


def _holder_of(test: Instance, name: str) -> Cells | None:
    """Return the test or the class that has an attribute, or None if none has it or that is not sure."""
    if test.cls.intercepts_access:
        return None
    for holder in holders_of(test):
        if OTHER_KEYS in holder.data:
            return None
        if name in holder.data:
            return holder
    return None


def _is_inert(value: Value) -> bool:
    """Tell whether nothing of the program's can be changed or called through a value."""
    return isinstance(value, SCALARS) or (isinstance(value, Unknown) and value.is_nonmutating and not value.holds)


@lru_cache(maxsize=1024)
def _reads_of(method: form.Define) -> _Reads | None:
    """Return what a method reads, or None if it may write, import, name a check or hand the test to other code."""
    effects = effects_of(method.body.statements)
    if effects.stores or effects.rebinds or effects.imports or effects.flows.changes or effects.is_reflective:
        return None
    if names_a_check(effects) or len(method.signature.names) != 1:
        return None
    [receiver] = method.signature.names
    mentions = [node for node in effects.nodes if type(node) is form.Name and node.name == receiver]
    attributes = [node.name for node in effects.nodes if type(node) is form.Attribute and node.owner in mentions]
    if len(attributes) != len(mentions):
        return None
    return _Reads(frozenset(attributes), frozenset(effects.free_variables(method.signature)))
