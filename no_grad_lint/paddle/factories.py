"""Libraries that make tests: XPU's `create_test_class`, and `parameterized`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from no_grad_lint.interpreter.attributes import declared_attribute, get_attribute
from no_grad_lint.interpreter.containers import items_of, known_entries, put
from no_grad_lint.interpreter.definitions import make_class
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.operators import truth
from no_grad_lint.interpreter.values import (
    ABSENT,
    OPEN,
    Call,
    Class,
    Collection,
    Dict,
    Instance,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.paddle.arrays import DType, dtype_named
from no_grad_lint.paddle.harness import BFLOAT16

_Dynamic = tuple[Class, str, dict[Any, Value]]  # a base, a name and attributes


def _register(vm: Machine, target: Value, name: str, base: Value, attributes: dict[Any, Value], call: Call) -> None:
    """Put a subclass of `base` into a module's globals. It is shown where `base` is defined."""
    if type(target) is Dict and type(base) is Class:
        if OPEN in attributes:  # they may be meant for any default of None
            unset = (key for holder in base.mro if holder.site for key, value in holder.data.items() if value is None)
            attributes = attributes | {key: Unknown("the attributes that a factory gives") for key in unset}
        subclass = make_class(vm, name, [base], attributes, call)
        subclass.site = base.site
        while name in target.data:  # the real names differ, by a part that is not known
            name += "_"
        put(vm, target, name, subclass)


def create_test_class(vm: Machine, call: Call) -> None:
    """Subclass each class nested in a wrapper, for a dtype that as a rule only the device knows."""
    target, wrapper = vm.pick(call.get(0, "func_globals")), vm.pick(call.get(1, "test_class"))
    spelled = vm.pick(call.get(2, "test_type"))
    if type(wrapper) is not Class:
        return
    name = BFLOAT16 if spelled == "bfloat16" else dtype_named(spelled)
    suffix = f"_{spelled}" if name else ""
    typed = {
        "in_type": DType(name) if name else Unknown("the dtypes that the device supports"),
        "in_type_str": spelled,
        "op_type_need_check_grad": True,
    }
    instance = vm.apply(wrapper)
    holders = (*wrapper.mro[::-1], instance) if type(instance) is Instance else wrapper.mro[::-1]
    members = {key: value for holder in holders for key, value in holder.data.items()}
    for key, member in members.items():
        vm.each(member, partial(_register, vm, target, f"{key}{suffix}", attributes=dict(typed), call=call))
    is_dynamic = vm.or_else(declared_attribute(vm, instance, "use_dynamic_create_class"), lambda: False)

    def add_dynamic() -> None:
        made = vm.apply(get_attribute(vm, instance, "dynamic_create_class"))
        vm.cases(lambda: register_all(list(_dynamic_classes(vm, made))))

    def register_all(classes: list[_Dynamic]) -> None:
        for base, class_name, attributes in classes:
            _register(vm, target, f"{class_name}{suffix}", base, attributes | typed, call)

    vm.branch(truth(vm, is_dynamic), add_dynamic, lambda: None)


def _dynamic_classes(vm: Machine, made: Value) -> Iterator[_Dynamic]:
    pair = items_of(vm, made)
    if isinstance(pair, Unknown) or len(pair) != 2 or type(base := vm.pick(pair[0])) is not Class:
        return
    rows = items_of(vm, pair[1])
    for row in (rows,) if isinstance(rows, Unknown) else rows:
        match items_of(vm, row):
            case (name, Dict() as attributes):
                yield base, name if isinstance(name, str) else base.name, dict(attributes.data)
            case _:
                yield base, base.name, {OPEN: Unknown("`dynamic_create_class`")}


_PARAM = Class("param", (), {})


def _param(vm: Machine, call: Call) -> Instance:
    return Instance(_PARAM, {"call": call})


def _expand(vm: Machine, options: Call) -> Native:
    """`@parameterized.expand(cases)`: one test that runs every case."""

    def decorate(vm: Machine, decoration: Call) -> Native:
        def run(vm: Machine, call: Call) -> None:
            for case in _cases(vm, options.get(0, "input")):
                arguments = case.with_args([*call.args, *case.args])
                arguments.site = None
                vm.sandbox(partial(vm.call, decoration.get(0), arguments))

        return Native(run, is_method=True)

    return Native(decorate)


def _cases(vm: Machine, source: Value) -> list[Call]:
    source = vm.pick(source)
    rows = items_of(vm, source if isinstance(source, (Collection, tuple, Unknown, range)) else vm.apply(source))
    cases = []
    for row in (rows,) if isinstance(rows, Unknown) else map(vm.pick, rows):
        if type(row) is Instance and row.cls is _PARAM:
            cases.append(row.data["call"])
            continue
        args = items_of(vm, row) if isinstance(row, (Collection, tuple, Unknown)) else (row,)
        cases.append(Call([], more_args=args) if isinstance(args, Unknown) else Call(list(args)))
    return cases


def _parameterized_class(vm: Machine, options: Call) -> Native:
    def decorate(vm: Machine, call: Call) -> Value:
        base, variants = vm.pick(call.get(0)), _variants(vm, options)
        if type(base) is Class and call.scope is not None:
            for index, attributes in enumerate(variants):
                _register(vm, Dict.view(call.scope.module), f"{base.name}_{index}", base, base.data | attributes, call)
            for name in [name for name in base.data if isinstance(name, str) and name.startswith("test")]:
                vm.write(base, name, ABSENT)
        return base

    return Native(decorate)


def _variants(vm: Machine, options: Call) -> list[dict[Any, Value]]:
    first, values = vm.pick(options.get(0, "attrs")), vm.pick(options.get(1, "input_values", None))
    names = (first,) if isinstance(first, str) else items_of(vm, first)
    rows = names if values is None else items_of(vm, values)
    variants: list[dict[Any, Value]] = []
    for row in (rows,) if isinstance(rows, Unknown) else map(vm.pick, rows):
        if type(row) is Dict:
            variants.append(known_entries(vm, row) | ({OPEN: row.data[OPEN]} if OPEN in row.data else {}))
        elif values is None or isinstance(names, Unknown):
            variants.append({OPEN: Unknown("the parameters of the class")})
        else:
            items = items_of(vm, row)
            parts = [items.another() for _ in names] if isinstance(items, Unknown) else items
            variants.append(dict(zip(names, parts, strict=False)))
    return variants


PARAMETERIZED: dict[str, Native] = {
    "parameterized.param": Native(_param),
    "parameterized.parameterized.expand": Native(_expand),
    "parameterized.parameterized_class": Native(_parameterized_class),
}
