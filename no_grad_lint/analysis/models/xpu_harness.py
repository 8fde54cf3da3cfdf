"""The cases in which `XPUOpTest.check_grad_with_place` returns before it compares anything."""

from __future__ import annotations

from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.builtins import builtin_type_name
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import ABSENT, External, Function, Instance, Value
from no_grad_lint.analysis.models.arrays import DType
from no_grad_lint.analysis.models.op_test import XPU_PLACES
from no_grad_lint.analysis.models.precision import peek_dtype

_FLOAT64 = "XPU's harness does not check float64"


def is_xpu_test(test: Value) -> bool:
    return type(test) is Instance and any(cls.data.get("_get_places") is XPU_PLACES for cls in test.cls.mro)


def why_xpu_returns_early(vm: Machine, test: Instance, test_name: str) -> str | None:
    """The check goes on only if `self.dtype` is a numpy type other than float64. It does not infer one."""

    def objection(dtype: Value) -> str | None:
        if isinstance(dtype, str):
            return f'XPU\'s harness checks nothing, as `self.dtype` is the string "{dtype}" and not a numpy type'
        if builtin_type_name(dtype) or (type(dtype) is External and dtype.path.startswith("paddle.")):
            return "XPU's harness checks nothing, as `self.dtype` is not a numpy type"
        if dtype is not None and dtype is not ABSENT:
            return _FLOAT64 if type(dtype) is DType and dtype.name == "float64" else None
        if "dtype" in test.data or not _checks_output_earlier(test, test_name):
            return "XPU's harness checks nothing, as `self.dtype` is not set"
        return _FLOAT64 if peek_dtype(vm, test)[0] == "float64" else None

    return vm.agreed(optional_attribute(vm, test, "dtype"), objection)


def _checks_output_earlier(test: Instance, test_name: str) -> bool:
    """Tests run in the order of their names, and `check_output` leaves the dtype that it infers on the class."""
    members = {name: value for cls in reversed(test.cls.mro) if not cls.is_library for name, value in cls.data.items()}
    texts = {
        name: each.code.body.text or each.origin.source.text for name, each in members.items() if type(each) is Function
    }
    reached = [name for name in texts if name.startswith("test") and name < test_name]
    for name in reached:
        if ".check_output" in texts[name]:
            return True
        reached += [helper for helper in texts if f".{helper}(" in texts[name] and helper not in reached]
    return False
