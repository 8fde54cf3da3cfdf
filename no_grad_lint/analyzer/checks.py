"""Describes a call that reaches the harness."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import libcst as cst

from no_grad_lint.interpreter.attributes import declared_attribute, get_attribute
from no_grad_lint.interpreter.containers import items_of
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.operators import identical, truth
from no_grad_lint.interpreter.values import (
    ABSENT,
    OPEN,
    Call,
    Collection,
    Dict,
    Either,
    Instance,
    List,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.model.facts import GradCheck, Input, Names, NoGradSet, Span
from no_grad_lint.paddle.api import Place
from no_grad_lint.paddle.arrays import Array
from no_grad_lint.paddle.harness import CHECKS
from no_grad_lint.paddle.precision import is_bfloat16
from no_grad_lint.source.syntax import Site


def observe_check(vm: Machine, method: str, call: Call, test_name: str, record: Callable[[GradCheck], None]) -> None:
    """Record one check for each combination of values that the call may have."""
    arguments = {name: call.get(position, name, None) for position, name in enumerate(CHECKS[method], 1)}
    test = call.get(0)

    # The verdict hangs on the set and the op, so they get a budget of alternatives to themselves.
    def with_set_and_op() -> None:
        value, op_type = vm.pick(arguments["no_grad_set"]), vm.pick(get_attribute(vm, test, "op_type"))
        if isinstance(value, Unknown) and vm.narrow(truth(vm, identical(vm, value, None))) is True:
            value = None  # a guard has just said so
        no_grad_set = None if value is None else _describe_set(vm, value)

        def with_the_rest() -> None:
            checked = vm.pick(arguments["inputs_to_check"])
            site = _where_passed(vm, call, checked if value is None else value)
            if site is None:
                return
            inputs, outputs, bfloat16 = (
                _describe_test(vm, test, vm.version, *vm.assumed.items())
                if type(test) is Instance
                else (None, (), False)
            )
            record(
                GradCheck(
                    span=site.name_span,
                    call=site.span if isinstance(site.node, cst.Call) else site.name_span,
                    op_type=str(op_type) if isinstance(op_type, str) else None,
                    inputs=inputs,
                    outputs=outputs,
                    checked=names if isinstance(names := _names(vm, checked), tuple) else None,
                    no_grad_set=no_grad_set,
                    bfloat16=bfloat16,
                    test=test_name,
                    op_origin=None if value is None else _origin(op_type),
                    op_unset=op_type is ABSENT or op_type is None,
                    shifted=type(checked) is Place,
                )
            )

        vm.cases(with_the_rest)

    vm.cases(with_set_and_op)


@lru_cache(maxsize=16)
def _describe_test(vm: Machine, test: Instance, *state: object) -> tuple[tuple[Input, ...] | None, Names, bool]:
    """`state` only keys the cache: a class's checks mostly see the same one."""
    return describe_inputs(vm, test), _output_names(vm, test), is_bfloat16(vm, test)


def _describe_set(vm: Machine, value: Value) -> NoGradSet:
    if isinstance(value, str):
        return NoGradSet("string", word=str(value), origin=_origin(value))
    if type(value) is Place or (isinstance(value, Unknown) and value.may_be_none):
        return NoGradSet("unknown", reason=value.reason)
    names = _names(vm, value)
    if isinstance(names, Unknown):
        return NoGradSet("collection", reason=names.reason, origin=_origin(value))
    source = value.made_from if isinstance(value, Collection) else None
    is_spelled = isinstance(source, str) and len(source) > 1 and set(source) == set(names)
    return NoGradSet("collection", names, str(source) if is_spelled else None, origin=_origin(value))


def _names(vm: Machine, value: Value) -> Names | Unknown:
    items = items_of(vm, value)
    if isinstance(items, Unknown):
        return items
    names = [vm.pick(item) for item in items]
    other = next((name for name in names if not isinstance(name, str)), "")
    if isinstance(other, str):
        return tuple(sorted(set(map(str, names))))
    return other if isinstance(other, Unknown) else Unknown("an item that is not a string")


def _origin(value: Value) -> Span | None:
    site = getattr(value, "site", None)
    return site.span if site is not None and isinstance(site.node, cst.BaseExpression) else None


def _where_passed(vm: Machine, call: Call, value: Value) -> Site | None:
    """The call in which the author passes `value`: the outermost of those that hand it on."""
    chain, is_a_case = [call], call.site is None
    for function, outer in reversed(vm.stack):
        if not _hands_on(vm, outer, value):
            break
        chain.append(outer)
        is_a_case = outer.site is None or str(function.data.get("__name__")).startswith("test")
    sites = [each.site for each in chain if each.site is not None]
    if is_a_case:  # it came from a table of cases, perhaps through a decorator's `*args`
        sites = [site for site in sites if not any(arg.star for arg in getattr(site.node, "args", ()))] or sites[:1]
    return sites[-1] if sites else _innermost_site(vm)


def _innermost_site(vm: Machine) -> Site | None:
    return next((call.site for _, call in reversed(vm.stack) if call.site is not None), None)


def _hands_on(vm: Machine, call: Call, value: Value) -> bool:
    passed = [
        each
        for arg in (*call.args, *call.keywords.values(), call.more_args, call.more_keywords)
        for each in alternatives(vm.narrow(arg))
    ]
    if isinstance(value, Unknown):  # what is computed from an unknown shares its reason
        return any(isinstance(each, Unknown) and each.reason is value.reason for each in passed)
    while value is not None:
        if any(each is value for each in passed):
            return True
        value = value.made_from if isinstance(value, Collection) else None
    return False


def describe_inputs(vm: Machine, test: Value) -> tuple[Input, ...] | None:
    assigned = declared_attribute(vm, test, "inputs")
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
        if isinstance(present, Unknown):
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


def _only(values: set[Value]) -> Value:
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

    found: str | None = vm.agreed(value, of)
    return found


def _output_names(vm: Machine, test: Value) -> Names:
    """Every name that is an output on some path."""
    names = set()
    for outputs in alternatives(vm.narrow(declared_attribute(vm, test, "outputs"))):
        for name, value in outputs.data.items() if type(outputs) is Dict else ():
            if isinstance(name, str):
                names.add(str(name))
                if type(value) is List:
                    names.update(_shape(vm, value)[0] or ())
    return tuple(sorted(names))
