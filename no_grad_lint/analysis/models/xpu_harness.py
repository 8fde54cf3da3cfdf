"""Recognizes the cases in which `XPUOpTest.check_grad_with_place` returns before it compares anything."""

from __future__ import annotations

from no_grad_lint.analysis.frameworks.classes import merge_members
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.builtins import builtin_type_name
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import ABSENT, External, Function, Instance, Value
from no_grad_lint.analysis.models.arrays import DType
from no_grad_lint.analysis.models.op_test import XPU_PLACES
from no_grad_lint.analysis.models.precision import peek_dtype

_SKIPS_FLOAT64 = "XPU's harness does not check float64"


def is_xpu_test(test: Value) -> bool:
    """Tell whether a value is an instance of `XPUOpTest`."""
    return type(test) is Instance and any(cls.data.get("_get_places") is XPU_PLACES for cls in test.cls.mro)


def why_xpu_returns_early(vm: Machine, test: Instance, test_name: str) -> str | None:
    """Return the reason why XPU's harness is sure to check nothing in a test, or None if it may check.

    The check goes on only if `self.dtype` is a numpy type other than float64. It does not infer one.
    """

    def reason_for(dtype: Value) -> str | None:
        if isinstance(dtype, str):
            return f'XPU\'s harness checks nothing, as `self.dtype` is the string "{dtype}" and not a numpy type'
        if builtin_type_name(dtype) or (type(dtype) is External and dtype.path.startswith("paddle.")):
            return "XPU's harness checks nothing, as `self.dtype` is not a numpy type"
        if type(dtype) is DType and dtype.name == "float64":
            return _SKIPS_FLOAT64
        if dtype is not None and dtype is not ABSENT:
            return None
        if "dtype" in test.data or not _checks_output_earlier(test, test_name):
            return "XPU's harness checks nothing, as `self.dtype` is not set"
        inferred_dtype, _ = peek_dtype(vm, test)
        return _SKIPS_FLOAT64 if inferred_dtype == "float64" else None

    return vm.common_answer(optional_attribute(vm, test, "dtype"), reason_for)


def _checks_output_earlier(test: Instance, test_name: str) -> bool:
    """Tell whether an earlier test of the class calls `check_output`, going by the text of its methods.

    Tests run in the order of their names, and `check_output` leaves the dtype that it infers on the class.
    """
    project_classes = [cls for cls in test.cls.mro if not cls.is_library]
    sources: dict[str, str] = {}
    for name, member in merge_members(project_classes).items():
        if type(member) is Function:
            sources[name] = member.code.body.text or member.origin.source.text
    reached = [name for name in sources if name.startswith("test") and name < test_name]
    for name in reached:  # the list grows by the helpers that each method calls
        if ".check_output" in sources[name]:
            return True
        reached += [helper for helper in sources if f".{helper}(" in sources[name] and helper not in reached]
    return False
