"""The `parameterized` package."""

from __future__ import annotations

from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter.containers import items_of, put, update
from no_grad_lint.analysis.interpreter.definitions import make_class
from no_grad_lint.analysis.interpreter.escape import escape, forget
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.operators import is_plain
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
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


def add_subclass(
    vm: Machine, target: Value, name: str, base: Value, attributes: dict[Any, Value], call: Invocation
) -> None:
    """Put a subclass of `base` into a module's globals. It is shown where `base` is defined."""
    if type(target) is not Dict or type(base) is not Class:
        escape(vm, Unknown("a test factory whose arguments are not known"), target, base)
        return
    subclass = make_class(vm, name, [base], attributes, call)
    subclass.site = base.site
    if isinstance(why := attributes.get(OPEN), Unknown):
        forget(vm, subclass, why)
    while name in target.data:  # the real names differ, by a part that is not known
        name += "_"
    put(vm, target, name, subclass)


def _rows(vm: Machine, source: Value) -> tuple[Value, ...]:
    """Where they are not known, one row stands for all."""
    rows = items_of(vm, source)
    return (rows,) if isinstance(rows, Unknown) else tuple(map(vm.pick, rows))


def _case(vm: Machine, row: Value) -> Invocation:
    if type(row) is Instance and row.cls is _PARAM:
        keywords = Dict()
        update(vm, keywords, row.data["kwargs"])
        return Invocation(list(_rows(vm, row.data["args"])), keywords.data)
    is_single = isinstance(
        row, (str, bytes, int, float, type(None), Constant, Function, Bound, Native, Class, Instance)
    )
    args = (row,) if is_single and is_plain(row, "__iter__") else items_of(vm, row)
    return Invocation([], {}, more_args=args) if isinstance(args, Unknown) else Invocation(list(args), {})


def _expand(vm: Machine, options: Invocation) -> Native:
    """Each case becomes a test beside the function, whose own name is left as None."""

    def decorate(vm: Machine, decoration: Invocation) -> Value:
        source, function = vm.pick(options.get(0, "input")), decoration.get(0)
        if (
            type(decoration.node) is not form.Define
            or decoration.scope is None
            or "namespace" in options.keywords
            or ("name_func" in options.keywords and not decoration.node.name.startswith("test"))
        ):
            return escape(vm, Unknown("`parameterized.expand`"), function, *options.values)
        cases = [_case(vm, row) for row in _rows(vm, vm.apply(source) if type(source) is Function else source)]
        for number, case in enumerate(cases):
            label = f"_{case.args[0]}" if case.args and isinstance(case.args[0], str) else ""
            name = f"{decoration.node.name}_{number:0{len(str(len(cases) - 1))}}{label}"
            test = Native(partial(_run_case, function, case), is_method=True, holds=(function, *case.values))
            vm.write(decoration.scope, name, test)
        return None

    return Native(decorate, holds=options.values)


def _run_case(function: Value, case: Invocation, vm: Machine, call: Invocation) -> Value:
    return vm.call(function, case.with_args([*call.args, *case.args], case.keywords | call.keywords))


def _parameterized_class(vm: Machine, options: Invocation) -> Native:
    def decorate(vm: Machine, call: Invocation) -> Value:
        base, variants = vm.pick(call.get(0)), _variants(vm, options)
        if type(base) is not Class or base.made_by is None:
            return escape(vm, Unknown("`parameterized_class`"), base, *options.values)
        for index, attributes in enumerate(variants):
            add_subclass(vm, Dict.view(base.made_by), f"{base.name}_{index}", base, base.data | attributes, call)
        for name in [name for name in base.data if isinstance(name, str) and name.startswith("test")]:
            vm.write(base, name, ABSENT)
        return base

    return Native(decorate, holds=options.values)


def _variants(vm: Machine, options: Invocation) -> list[dict[Any, Value]]:
    first, values = vm.pick(options.get(0, "attrs")), vm.pick(options.get(1, "input_values", None))
    names = (first,) if isinstance(first, str) else _rows(vm, first)
    variants = []
    for row in names if values is None else _rows(vm, values):
        if values is not None:
            items = items_of(vm, row)
            row = tuple(
                zip(names, [items.another() for _ in names] if isinstance(items, Unknown) else items, strict=False)
            )
        update(vm, attributes := Dict(), row)
        variants.append(attributes.data)
    return variants


def _param(vm: Machine, call: Invocation) -> Value:
    if call.more_args is not None or call.more_keywords is not None:
        return Unknown("the arguments of `param`", *call.values)
    return Instance(_PARAM, {"args": tuple(call.args), "kwargs": Dict(dict(call.keywords))})


_FUNCTIONS: dict[str, Method] = {"expand": _expand, "param": _param, "parameterized_class": _parameterized_class}


def parameterized_model(path: str) -> Value:
    """The package, its one module and its main class share a name, so only the last part tells."""
    name = path.rpartition(".")[2]
    return Native(_FUNCTIONS[name]) if name in _FUNCTIONS else ABSENT
