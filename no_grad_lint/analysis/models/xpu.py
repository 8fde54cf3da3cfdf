"""XPU's test factory, `get_test_cover_info`."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.frameworks.parameterized import add_subclass
from no_grad_lint.analysis.interpreter.attributes import get_attribute
from no_grad_lint.analysis.interpreter.containers import update
from no_grad_lint.analysis.interpreter.escape import escape, holders_of
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import get_item, truth
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Class,
    Dict,
    Instance,
    Invocation,
    List,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.analysis.models.arrays import DType, dtype_named
from no_grad_lint.paddle.harness import BFLOAT16


def _supported_dtype() -> Unknown:
    return Unknown("the dtypes that the device supports", is_free=True, is_tame=True)


def _create_test_class(vm: Machine, call: Invocation) -> None:
    """Subclass each class nested in a wrapper, for a dtype that as a rule only the device knows."""
    target, spelled = vm.pick(call.get(0, "func_globals")), vm.pick(call.get(2, "test_type"))
    wrapper = vm.apply(vm.pick(call.get(1, "test_class")))
    if type(wrapper) is not Instance:
        escape(vm, Unknown("the class given to `create_test_class`"), wrapper)
        return
    dtype = BFLOAT16 if spelled == "bfloat16" else dtype_named(spelled)
    suffix = f"_{spelled!s}" if dtype else ""
    typed = {"in_type": DType(dtype) if dtype else _supported_dtype(), "in_type_str": spelled}

    def add(name: Value, attributes: Value, base: Value) -> None:
        if type(base) is Class or (isinstance(base, Unknown) and base.holds):
            update(vm, namespace := Dict(), attributes)
            label = name if isinstance(name, str) else base.name if type(base) is Class else ""
            add_subclass(vm, target, label + suffix, base, namespace.data | typed | _MARK, call)

    def add_dynamic() -> Value:
        made = vm.apply(get_attribute(vm, wrapper, "dynamic_create_class"))

        def one(row: Value) -> Value:
            name, attributes, base = get_item(vm, row, 0), get_item(vm, row, 1), get_item(vm, made, 0)
            return vm.cases(lambda: add(vm.pick(name), attributes, vm.pick(base)))

        return iterate(vm, get_item(vm, made, 1), one)

    members = {key: value for holder in reversed(holders_of(wrapper)) for key, value in holder.data.items()}
    for key, member in members.items():
        vm.each(member, partial(add, key, ()))
    is_dynamic = vm.or_else(get_attribute(vm, wrapper, "use_dynamic_create_class"), lambda: False)
    vm.branch(truth(vm, is_dynamic), add_dynamic, lambda: None)


_MARK: dict[str, Value] = {"op_type_need_check_grad": True}


def xpu_model(name: str) -> Value:
    if name == "XPUOpTestWrapper":
        return Class(name, (), {})
    if name == "get_xpu_op_support_types":  # one stands for all
        return Native(lambda vm, call: List((_supported_dtype(),)))
    return Native(_create_test_class, is_reflective=True) if name == "create_test_class" else ABSENT
