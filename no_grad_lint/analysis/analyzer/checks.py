"""Describes the calls that reach the harness."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from no_grad_lint.analysis.analyzer.inputs import describe_inputs, output_names
from no_grad_lint.analysis.analyzer.setting import describe_setting
from no_grad_lint.analysis.frameworks.guards import Guard, Guards
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.containers import items_of
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.operators import identical, truth
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Collection,
    Either,
    Instance,
    Invocation,
    Text,
    Tuple,
    Unknown,
    Value,
    alternatives,
    unknowns_behind,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Site
from no_grad_lint.analysis.models.api import Place
from no_grad_lint.analysis.models.library import is_unrecognized
from no_grad_lint.analysis.models.precision import peek_dtype, settle_dtype
from no_grad_lint.analysis.models.xpu_harness import is_xpu_test, why_xpu_returns_early
from no_grad_lint.model.facts import GradCheck, Names, NoGradSet, Remark, Span
from no_grad_lint.paddle.harness import CHECKS

UNRECOGNIZED = "whether the `{}` of `{}` is the harness's; if it is, name that class in `harness-classes`"


class CheckLog:
    def __init__(self, vm: Machine, guards: Guards, test_name: Callable[[], str]) -> None:
        self._vm, self._guards, self._test_name = vm, guards, test_name
        self._failures: dict[Instance, range] = {}  # the exception with which some checks may fail
        self.checks: list[GradCheck] = []  # of the running class
        self.reached: set[Site] = set()

    def observe(self, method: str, call: Invocation) -> None:
        """Record one check for each combination of values that the call may have."""
        vm, start, test = self._vm, len(self.checks), call.get(0)
        given, op = call.get(len(CHECKS[method]), "no_grad_set", None), optional_attribute(vm, test, "op_type")
        self.reached.update([site for each in (call, *[outer for _, outer in vm.stack]) if (site := each.site)])
        # If the verdict is the same on every side of a condition, it does not matter which of them a run can take.
        is_alike = type(op) is not Either and all(isinstance(each, (Collection, tuple)) for each in alternatives(given))
        path_doubt = None if given is None else self._doubt(method, test)

        def with_set_and_op() -> (
            Value
        ):  # the verdict hangs on these, so they get a budget of alternatives to themselves
            value, op_type = vm.pick(given), vm.pick(op)
            if isinstance(value, Unknown) and vm.narrow(truth(vm, identical(vm, value, None))) is True:
                value = None  # a guard has just said so
            doubt = path_doubt or (None if is_alike or value is None else self._doubt(method, test))
            return vm.cases(partial(self._record, method, call, value, op_type, doubt))

        vm.cases(with_set_and_op)
        if vm.is_handling:
            self._failures[failure := Instance(EXCEPTIONS["AssertionError"])] = range(start, len(self.checks))
            vm.may_raise(Unknown("whether a check fails", is_tame=True), failure)

    def caught(self, exception: Value) -> None:
        for index in self._failures.pop(exception, ()) if type(exception) is Instance else ():
            check = self.checks[index]
            obstacle = check.setting.obstacle or Remark(check.span, "the check's failure is caught")
            self.checks[index] = replace(check, setting=replace(check.setting, obstacle=obstacle))

    def _doubt(self, method: str, test: Value) -> str | None:
        """Why it is not sure that a run gets here."""
        vm = self._vm
        base = next(filter(is_unrecognized, test.cls.mro), None) if type(test) is Instance else None
        if (
            base
            and type(test) is Instance
            and not any(each.is_library and each.name.endswith("OpTest") for each in test.cls.mro)
        ):
            return UNRECOGNIZED.format(method, base.name)
        lost = vm.doubt()
        return lost.reason if lost is not None else next(filter(None, map(self._doubt_of, self._guards.in_force)), None)

    def _doubt_of(self, guard: Guard) -> str | None:
        if (applies := guard.applies(self._vm)) is True:
            return f"whether it will ever run, as {guard.text}"
        return next((each.reason for each in unknowns_behind(applies) if not each.is_free), None)

    def _record(self, method: str, call: Invocation, value: Value, op_type: Value, doubt: str | None) -> None:
        vm, test = self._vm, call.get(0)
        checked = vm.pick(call.get(len(CHECKS[method]) - 2, "inputs_to_check", None))
        if (site := _where_passed(vm, call, checked if value is None else value)) is None:
            return
        inputs = vm.recall(test, describe_inputs) if type(test) is Instance else None
        outputs = vm.recall(test, output_names) if type(test) is Instance else ()
        refusal = None
        if type(test) is Instance and method != "get_grad_with_place" and is_xpu_test(test):
            refusal = why_xpu_returns_early(vm, test, self._test_name())
        dtype, is_bfloat16 = peek_dtype(vm, test) if refusal and type(test) is Instance else settle_dtype(vm, test)
        no_grad_set = None if value is None else _describe_set(vm, value)
        if no_grad_set and no_grad_set.form == "collection":
            lost = (each.reason for each in unknowns_behind(is_bfloat16) if not each.is_free)
            if doubt := doubt or (op_type.reason if isinstance(op_type, Unknown) else next(lost, None)):
                no_grad_set = replace(no_grad_set, form="doubtful", reason=doubt)
        span = site.name_span
        self.checks.append(
            GradCheck(
                span=span,
                call=site.span if type(site.node) is form.Call else span,
                op_type=str(op_type) if isinstance(op_type, str) else None,
                inputs=inputs,
                outputs=outputs,
                checked=names if isinstance(names := _names(vm, checked), tuple) else None,
                no_grad_set=no_grad_set,
                bfloat16=is_bfloat16 is True,
                test=self._test_name(),
                op_origin=None if value is None else _origin(op_type),
                op_unset=op_type is ABSENT or op_type is None,
                shifted=type(checked) is Place,
                setting=describe_setting(vm, method, call, dtype, self._guards.in_force, span, refusal),
                reach=self._guards.reach(vm),
            )
        )


def _describe_set(vm: Machine, value: Value) -> NoGradSet:
    if isinstance(value, str):
        return NoGradSet("string", word=str(value), origin=_origin(value))
    if isinstance(value, Unknown) and (value.may_be_none or type(value) is Place):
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
    site = value.site if isinstance(value, (Text, Tuple, Collection)) else None
    return site.span if site is not None and isinstance(site.node, form.Expression) else None


def _where_passed(vm: Machine, call: Invocation, value: Value) -> Site | None:
    """The call in which the author passes `value`: the outermost of those that hand it on."""
    chain, is_a_case = [call], call.node is None
    for function, outer in reversed(vm.stack):
        if not _hands_on(vm, outer, value):
            break
        chain.append(outer)
        is_a_case = outer.node is None or str(function.data.get("__name__")).startswith("test")
    sites = [site for each in chain if (site := each.site)]
    if is_a_case:  # it came from a table of cases, perhaps through a decorator's `*args`
        sites = [site for site in sites if not getattr(site.node, "spreads", False)] or sites[:1]
    return sites[-1] if sites else next(filter(None, (each.site for _, each in reversed(vm.stack))), vm.last_call.site)


def _hands_on(vm: Machine, call: Invocation, value: Value) -> bool:
    passed = [each for arg in call.values for each in alternatives(vm.narrow(arg))]
    if isinstance(value, Unknown):  # what is computed from an unknown shares its reason
        return any(isinstance(each, Unknown) and each.reason is value.reason for each in passed)
    while value is not None:
        if any(each is value for each in passed):
            return True
        value = value.made_from if isinstance(value, Collection) else None
    return False
