"""Models the `parameterized` package, which generates tests and test classes from rows of values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from no_grad_lint.analysis.frameworks.classes import add_subclass
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.containers import items_of, update
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.operators import surely_lacks
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Bound,
    Class,
    Constant,
    Dict,
    Function,
    Instance,
    Invocation,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered import form

_PARAM = Class("param", (), {})
# A row of one of these types is a case's only argument, and not a sequence of arguments.
_NON_SEQUENCES = (str, bytes, int, float, type(None), Constant, Function, Bound, Native, Class, Instance)


def unpack_row(vm: Machine, row: Value, length: int) -> Sequence[Value]:
    """Return the items of a row of parameters, or `length` unknowns if they are not known."""
    items = items_of(vm, row)
    if isinstance(items, Unknown):
        return [items.derive() for _ in range(length)]
    return items


def _items_or_stand_in(vm: Machine, iterable: Value) -> tuple[Value, ...]:
    """Return the items of an iterable. If they are not known, a single unknown stands for them all."""
    items = items_of(vm, iterable)
    if isinstance(items, Unknown):
        return (items,)
    return tuple(map(vm.current_alternative, items))


def _to_dict(vm: Machine, source: Value) -> dict[Any, Value]:
    """Return the contents that `dict(source)` would have."""
    mapping = Dict()
    update(vm, mapping, source)
    return mapping.data


def _param(vm: Machine, call: Invocation) -> Value:
    """Model `parameterized.param`, which holds the arguments of one case."""
    if call.unknown_args is not None or call.unknown_keywords is not None:
        return Unknown("the arguments of `param`", *call.values)
    return Instance(_PARAM, {"args": tuple(call.args), "kwargs": Dict(dict(call.keywords))})


def _expand(vm: Machine, options: Invocation) -> Native:
    """Model `parameterized.expand`, whose decorator defines a test for each row and replaces the function by None."""

    def decorate(vm: Machine, decoration: Invocation) -> Value:
        rows = vm.current_alternative(options.get(0, "input"))
        function = decoration.get(0)
        definition = decoration.node
        if (
            type(definition) is not form.Define
            or decoration.scope is None
            or "namespace" in options.keywords
            or ("name_func" in options.keywords and not definition.name.startswith("test"))
        ):
            return escape(vm, Unknown("`parameterized.expand`"), function, *options.values)
        if type(rows) is Function:
            rows = vm.apply(rows)
        cases = [_case_arguments(vm, row) for row in _items_or_stand_in(vm, rows)]
        BUDGET.charge(20 * len(cases))
        digits = len(str(len(cases) - 1))
        for number, case in enumerate(cases):
            name = f"{definition.name}_{number:0{digits}}"
            if case.args and isinstance(case.args[0], str):
                name += f"_{case.args[0]}"
            test = Native(partial(_run_case, function, case), is_method=True, holds=(function, *case.values))
            vm.write(decoration.scope, name, test)
        return None

    return Native(decorate, holds=options.values)


def _case_arguments(vm: Machine, row: Value) -> Invocation:
    """Return the arguments that one row of `expand` passes to the test."""
    if type(row) is Instance and row.cls is _PARAM:
        keywords = _to_dict(vm, row.data["kwargs"])
        return Invocation(list(_items_or_stand_in(vm, row.data["args"])), keywords)
    if isinstance(row, _NON_SEQUENCES) and surely_lacks(row, "__iter__"):
        return Invocation([row], {})
    args = items_of(vm, row)
    if isinstance(args, Unknown):
        return Invocation([], {}, unknown_args=args)
    return Invocation(list(args), {})


def _run_case(function: Value, case: Invocation, vm: Machine, call: Invocation) -> Value:
    """Call a test function with the caller's arguments, followed by those of one row."""
    return vm.call(function, case.with_args([*call.args, *case.args], case.keywords | call.keywords))


def _parameterized_class(vm: Machine, options: Invocation) -> Native:
    """Return a decorator that defines a subclass for each row, and takes the tests away from the class itself."""

    def decorate(vm: Machine, decoration: Invocation) -> Value:
        base = vm.current_alternative(decoration.get(0))
        variants = _subclass_attributes(vm, options)
        if type(base) is not Class or base.made_by is None:
            return escape(vm, Unknown("`parameterized_class`"), base, *options.values)
        for index, attributes in enumerate(variants):
            module_globals = Dict.view(base.made_by)
            add_subclass(vm, module_globals, f"{base.name}_{index}", base, base.data | attributes, decoration)
        test_names = [name for name in base.data if isinstance(name, str) and name.startswith("test")]
        for name in test_names:
            vm.write(base, name, ABSENT)
        return base

    return Native(decorate, holds=options.values)


def _subclass_attributes(vm: Machine, options: Invocation) -> list[dict[Any, Value]]:
    """Return the attributes of each subclass, given either a list of dicts, or names and then rows of values."""
    attrs = vm.current_alternative(options.get(0, "attrs"))
    rows = vm.current_alternative(options.get(1, "input_values", None))
    names_or_dicts = (attrs,) if isinstance(attrs, str) else _items_or_stand_in(vm, attrs)
    if rows is None:
        return [_to_dict(vm, mapping) for mapping in names_or_dicts]
    variants = []
    for row in _items_or_stand_in(vm, rows):
        values = unpack_row(vm, row, len(names_or_dicts))
        pairs = tuple(zip(names_or_dicts, values, strict=False))
        variants.append(_to_dict(vm, pairs))
    return variants


_FUNCTIONS: dict[str, Method] = {"expand": _expand, "param": _param, "parameterized_class": _parameterized_class}


def parameterized_model(path: str) -> Value:
    """Return the model of a dotted name in `parameterized`, or ABSENT.

    The package, its one module and its main class share a name, so only the last part of the path is looked at.
    """
    name = path.rpartition(".")[2]
    return Native(_FUNCTIONS[name]) if name in _FUNCTIONS else ABSENT
