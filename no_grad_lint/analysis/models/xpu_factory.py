"""Models `get_test_cover_info`, the module with which XPU's tests generate a class for each dtype."""

from __future__ import annotations

from functools import partial

from no_grad_lint.analysis.frameworks.classes import add_subclass, merge_members
from no_grad_lint.analysis.interpreter.attributes import get_attribute
from no_grad_lint.analysis.interpreter.containers import update
from no_grad_lint.analysis.interpreter.escape import escape, holders_of
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import truth
from no_grad_lint.analysis.interpreter.subscripts import get_item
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


def xpu_model(name: str) -> Value:
    """Return the model of `get_test_cover_info.<name>`, or ABSENT."""
    if name == "XPUOpTestWrapper":
        return Class(name, (), {})
    if name == "get_xpu_op_support_types":  # one unknown dtype stands for them all
        return Native(lambda vm, call: List((_supported_dtype(),)))
    if name == "create_test_class":
        return Native(_create_test_class, is_reflective=True)
    return ABSENT


def _supported_dtype() -> Unknown:
    """Return an unknown that stands for any dtype that the XPU supports."""
    return Unknown("the dtypes that the device supports", varies_by_run=True, is_nonmutating=True)


def _create_test_class(vm: Machine, call: Invocation) -> None:
    """Model `create_test_class`, which subclasses each test class nested in a wrapper class for one dtype.

    The subclasses go into the caller's globals. As a rule only the device knows the dtype, so it is often unknown.
    """
    module_globals = vm.current_alternative(call.get(0, "func_globals"))
    test_type = vm.current_alternative(call.get(2, "test_type"))
    wrapper = vm.apply(vm.current_alternative(call.get(1, "test_class")))
    if type(wrapper) is not Instance:
        escape(vm, Unknown("the class given to `create_test_class`"), wrapper)
        return
    dtype = BFLOAT16 if test_type == "bfloat16" else dtype_named(test_type)
    in_type: Value
    if dtype:
        in_type = DType(dtype)
        suffix = f"_{test_type!s}"
    else:
        in_type = _supported_dtype()
        suffix = ""
    factory_attributes: dict[str, Value] = {
        "in_type": in_type,
        "in_type_str": test_type,
        "op_type_need_check_grad": True,
    }

    def add_test_class(name: Value, attributes: Value, base: Value) -> None:
        may_be_class = type(base) is Class or (isinstance(base, Unknown) and base.holds)
        if not may_be_class:
            return
        namespace = Dict()
        update(vm, namespace, attributes)
        if not isinstance(name, str):
            name = base.name if type(base) is Class else ""
        add_subclass(vm, module_globals, name + suffix, base, namespace.data | factory_attributes, call)

    def add_dynamic_classes() -> Value:
        # The method returns a base class, and a list of pairs of a name and attributes.
        base_and_rows = vm.apply(get_attribute(vm, wrapper, "dynamic_create_class"))

        def add_row(row: Value) -> Value:
            name = get_item(vm, row, 0)
            attributes = get_item(vm, row, 1)
            base = get_item(vm, base_and_rows, 0)
            return vm.split_cases(
                lambda: add_test_class(vm.current_alternative(name), attributes, vm.current_alternative(base))
            )

        return iterate(vm, get_item(vm, base_and_rows, 1), add_row)

    for name, member in merge_members(holders_of(wrapper)).items():
        vm.map_alternatives(member, partial(add_test_class, name, ()))
    is_dynamic = vm.or_else(get_attribute(vm, wrapper, "use_dynamic_create_class"), lambda: False)
    vm.branch(truth(vm, is_dynamic), add_dynamic_classes, lambda: None)
