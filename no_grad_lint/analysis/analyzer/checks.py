"""Records the calls that reach the harness."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from no_grad_lint.analysis.analyzer.arguments import (
    describe_set,
    names_in,
    origin_of,
    output_names_in,
    unpaired_names,
    where_passed,
)
from no_grad_lint.analysis.analyzer.inputs import describe_inputs, output_names
from no_grad_lint.analysis.analyzer.setting import describe_setting, option
from no_grad_lint.analysis.frameworks.guards import Guards
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import identical, truth
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Class,
    Collection,
    Either,
    External,
    Instance,
    Invocation,
    Unknown,
    Value,
    alternatives,
    unknowns_behind,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.analysis.models.api import Capability, Place
from no_grad_lint.analysis.models.library import is_unresolved_base
from no_grad_lint.analysis.models.op_test import Harness
from no_grad_lint.analysis.models.precision import peek_dtype, settle_dtype
from no_grad_lint.analysis.models.xpu_harness import is_xpu_test, why_xpu_returns_early
from no_grad_lint.model.facts import GradCheck, Names, NoGradSet, Remark
from no_grad_lint.paddle.harness import CHECKS

UNRECOGNIZED_HARNESS = "whether the `{}` of `{}` is the harness's; if it is, name that class in `harness-classes`"
_STEPS_PER_CHECK = 60

# The position of each leading parameter of each check method, counting `self`.
_POSITIONS = {method: {name: index for index, name in enumerate(names, 1)} for method, names in CHECKS.items()}


class CheckLog:
    """Records the checks that the running class makes (`checks`), and every call that led to a check (`reached`)."""

    def __init__(self, vm: Machine, harness: Harness, guards: Guards, test_name: Callable[[], str]) -> None:
        self._vm = vm
        self._harness = harness
        self._guards = guards
        self._test_name = test_name
        self._failures: dict[Instance, range] = {}  # an exception, and the indices of the checks that may raise it
        self.checks: list[GradCheck] = []
        self.reached: set[Site] = set()

    def observe(self, method: str, call: Invocation) -> None:
        """Record one check for each combination of values that the call may have."""
        vm = self._vm
        first_index = len(self.checks)
        test = call.get(0)
        possible_sets = call.get(_POSITIONS[method]["no_grad_set"], "no_grad_set", None)
        possible_ops = optional_attribute(vm, test, "op_type")
        self._mark_reached(call)
        # If the verdict is the same on every side of a condition, it does not matter which of them a run can take.
        has_one_verdict = type(possible_ops) is not Either and _is_always_a_collection(possible_sets)
        path_doubt = None if possible_sets is None else self._doubt_about_path(method, test)

        def pick_set_and_op() -> Value:
            set_value = vm.current_alternative(possible_sets)
            op_type = vm.current_alternative(possible_ops)
            if isinstance(set_value, Unknown) and vm.narrow(truth(vm, identical(vm, set_value, None))) is True:
                set_value = None  # a condition on the way here has said so
            doubt = path_doubt
            if not doubt and not has_one_verdict and set_value is not None:
                doubt = self._doubt_about_path(method, test)  # choosing alternatives has added conditions
            return vm.split_cases(partial(self._record, method, call, set_value, op_type, doubt))

        # `split_cases` tries only so many alternatives. The verdict depends on the set and the op, so they are split
        # first, where the other values cannot use up that budget.
        vm.split_cases(pick_set_and_op)
        if vm.may_catch:
            failure = Instance(EXCEPTIONS["AssertionError"])
            self._failures[failure] = range(first_index, len(self.checks))
            vm.may_raise(Unknown("whether a check fails", is_nonmutating=True), failure)

    def note_caught(self, exception: Value) -> None:
        """Mark the checks whose failure the program has just caught, since they cannot fail the test."""
        if type(exception) is not Instance:
            return
        for index in self._failures.pop(exception, ()):
            check = self.checks[index]
            obstacle = check.setting.obstacle or Remark(check.span, "the check's failure is caught")
            self.checks[index] = replace(check, setting=replace(check.setting, obstacle=obstacle))

    def _mark_reached(self, call: Invocation) -> None:
        """Add a call, and the calls that led to it, to `reached`."""
        if site := call.site:
            self.reached.add(site)
        for _, outer_call in self._vm.stack:
            if site := outer_call.site:
                self.reached.add(site)

    def _doubt_about_path(self, method: str, test: Value) -> str | None:
        """Return why it is not sure that a run gets to the harness this way, or None if some run does."""
        if type(test) is Instance and (base := _unrecognized_base(test.cls)):
            return UNRECOGNIZED_HARNESS.format(method, base.name)
        undecided = self._vm.doubt()
        if undecided is not None:
            return undecided.reason
        for guard in self._guards.in_force:
            applies = guard.applies(self._vm)
            if applies is True:
                return f"whether it will ever run, as {guard.text}"
            if reason := _why_undetermined(applies):
                return reason
        return None

    def _record(self, method: str, call: Invocation, set_value: Value, op_type: Value, doubt: str | None) -> None:
        """Record the check that a call makes with one set and one op. It must run within `vm.split_cases`."""
        BUDGET.charge(_STEPS_PER_CHECK)
        vm = self._vm
        test = call.get(0)
        inputs_to_check = vm.current_alternative(
            call.get(_POSITIONS[method]["inputs_to_check"], "inputs_to_check", None)
        )
        site = where_passed(vm, call, inputs_to_check if set_value is None else set_value)
        if site is None:
            return

        inputs = None
        outputs: Names = ()
        early_return = None
        if type(test) is Instance:
            _split_on_dtype_of_build(vm, test)
            inputs = vm.recall(test, describe_inputs)
            outputs = vm.recall(test, output_names)
            if method != "get_grad_with_place" and is_xpu_test(test):
                early_return = why_xpu_returns_early(vm, test, self._test_name())
        if early_return and type(test) is Instance:
            dtype, is_bfloat16 = peek_dtype(vm, test)
        else:
            dtype, is_bfloat16 = settle_dtype(vm, test)

        no_grad_set = None
        op_origin = None
        if set_value is not None:
            no_grad_set = _with_doubt(describe_set(vm, set_value), doubt, op_type, is_bfloat16)
            op_origin = origin_of(op_type)
        checked_names = names_in(vm, inputs_to_check)
        span = site.name_span
        mode_defaults = self._harness.mode_defaults(test, method)
        check = GradCheck(
            span=span,
            call=site.span if type(site.node) is form.Call else span,
            op_type=str(op_type) if isinstance(op_type, str) else None,
            inputs=inputs,
            outputs=outputs,
            checked=checked_names if isinstance(checked_names, tuple) else None,
            no_grad_set=no_grad_set,
            bfloat16=is_bfloat16 is True,
            test=self._test_name(),
            op_origin=op_origin,
            op_unset=op_type is ABSENT or op_type is None,
            shifted=type(inputs_to_check) is Place,
            setting=describe_setting(vm, method, call, dtype, self._guards.in_force, span, early_return, mode_defaults),
            reach=self._guards.reach(vm),
            differentiated=output_names_in(vm, call.get(_POSITIONS[method]["output_names"], "output_names", None)),
            unpaired=unpaired_names(vm, inputs_to_check, option(method, call, "user_defined_grads")),
            api=_python_api(vm, test),
        )
        self.checks.append(check)


def _split_on_dtype_of_build(vm: Machine, test: Instance) -> None:
    """Make one case of each dtype that a test chooses by the build, as many choose float32 on ROCm."""
    dtype = optional_attribute(vm, test, "dtype")
    if type(dtype) is Either and all(type(unknown) is Capability for unknown in unknowns_behind(dtype.condition)):
        vm.current_alternative(dtype)


def _python_api(vm: Machine, test: Value) -> str | None:
    api = vm.narrow(optional_attribute(vm, test, "python_api"))
    return api.path if type(api) is External else None


def _is_always_a_collection(value: Value) -> bool:
    return all(isinstance(alternative, (Collection, tuple)) for alternative in alternatives(value))


def _unrecognized_base(cls: Class) -> Class | None:
    """Return the first base of a class that could not be found, unless the class inherits from the harness anyway."""
    missing_base = next(filter(is_unresolved_base, cls.mro), None)
    if missing_base and any(base.is_library and base.name.endswith("OpTest") for base in cls.mro):
        return None
    return missing_base


def _why_undetermined(condition: Value) -> str | None:
    """Return why the analysis cannot decide a condition, or None if it is decided or can really go either way."""
    for unknown in unknowns_behind(condition):
        if not unknown.varies_by_run:
            return unknown.reason
    return None


def _with_doubt(no_grad_set: NoGradSet, path_doubt: str | None, op_type: Value, is_bfloat16: Value) -> NoGradSet:
    """Mark a collection as doubtful if the path, the op or the exemption for bfloat16 is undetermined."""
    if no_grad_set.form != "collection":
        return no_grad_set
    reason: str | None
    if path_doubt:
        reason = path_doubt
    elif isinstance(op_type, Unknown):
        reason = op_type.reason
    else:
        reason = _why_undetermined(is_bfloat16)
    if not reason:
        return no_grad_set
    return replace(no_grad_set, form="doubtful", reason=reason)
