"""Records the calls to `gradient_checker` and to `assert_gradients`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from no_grad_lint.analysis.analyzer.devices import devices_in, devices_reached
from no_grad_lint.analysis.analyzer.setting import conditions_on_path, loosest_tolerance, obstacle_on_path
from no_grad_lint.analysis.analyzer.syntax import nodes_of
from no_grad_lint.analysis.frameworks.guards import Guards
from no_grad_lint.analysis.frameworks.runner import Runner
from no_grad_lint.analysis.interpreter.attributes import optional_attribute
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ITEMS,
    Bound,
    Collection,
    External,
    Function,
    Instance,
    Invocation,
    Module,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.models.api import Tensor
from no_grad_lint.analysis.models.arrays import Array, dtype_named
from no_grad_lint.gradcheck.trials import ORDINALS
from no_grad_lint.model.facts import FunctionCheck, Remark, Setting, Span
from no_grad_lint.paddle import harness
from no_grad_lint.paddle.harness import ASSERT_GRADIENTS, ASSERT_OP_GRADIENTS, GRADIENT_CHECKER_FUNCTIONS

# `assert_gradients` hands its other keywords to the function.
_ASSERTION_OPTIONS = ("order", "trials", "vary", "known", "surrogate", "isolate", "timeout")
_DTYPE_POSITIONS = {"data": 2, "create_parameter": 1, "to_tensor": 1}


class FunctionCheckLog:
    """The distinct calls to `gradient_checker` and to `assert_gradients` that the evaluation has reached."""

    def __init__(self, vm: Machine, guards: Guards, runner: Runner) -> None:
        self._vm = vm
        self._guards = guards
        self._runner = runner
        self.reached: dict[FunctionCheck, None] = {}
        self._passed_over: set[Function] = set()

    def note_passed_over(self, function: Function) -> None:
        """Note that the checks in a function may run without being evaluated."""
        self._passed_over.add(function)

    def observe(self, callee: External, call: Invocation) -> None:
        """Record a call if it is to one of these checks."""
        module, _, function = callee.path.rpartition(".")
        if call.site is None or not harness.is_home_of(function, module):
            return
        span = call.site.name_span
        if function == ASSERT_GRADIENTS:
            check = self._describe_assertion(call, span)
        elif function == ASSERT_OP_GRADIENTS:
            check = self._describe_op_assertion(call, span)
        else:
            check = self._describe_checker_call(function, call, span)
        self.reached[self.in_running_test(check)] = None

    def in_running_test(self, check: FunctionCheck) -> FunctionCheck:
        runner = self._runner
        return replace(check, op_type=_op_under_test(self._vm), cls=runner.suite_name, test=runner.test_name)

    def unreached_in(self, module: Module) -> tuple[FunctionCheck, ...]:
        """Return the checks in a module's source that no test reached. Their API and inputs are not known."""
        checks: list[FunctionCheck] = []
        text = module.body.text or ""
        functions = [name for name in harness.FUNCTION_CHECKS if name in text and harness.home_of(name) in text]
        if not functions:
            return ()
        reached_spans = {check.span for check in self.reached}
        unfollowed_spans = {
            site.name_span
            for function in self._passed_over
            for site, _ in nodes_of(function.code.body, harness.mentions_a_check, function.origin)
            if type(site.node) is form.Call
        }
        for site, _ in nodes_of(module.body, harness.mentions_a_check):
            call = site.node
            if type(call) is form.Call and call.name in functions and site.name_span not in reached_spans:
                span = site.name_span
                if span in unfollowed_spans:
                    doubt = Remark(span, f"`{call.name}` is in code that is not followed, and may not run")
                    setting = Setting(max_relative_error=None, atol=None, conditions=(doubt,))
                else:
                    setting = Setting(obstacle=Remark(span, f"no test gets to `{call.name}`"))
                checks.append(FunctionCheck(span, call.name, _written_order(call), setting))
        return tuple(checks)

    def _describe_checker_call(self, function: str, call: Invocation, span: Span) -> FunctionCheck:
        """Describe a call to `gradient_checker`: the API that computed its `y`, and the tensors in its `x`."""
        vm = self._vm
        order, parameters = GRADIENT_CHECKER_FUNCTIONS[function]

        def argument(name: str, default: Value = None) -> Value:
            return call.get(parameters.index(name), name, default)

        tensors = list({id(tensor): tensor for tensor in items_in(vm, argument("x"))}.values())
        names = list(map(_variable_name, tensors))
        inputs = None
        if None not in names:
            inputs = tuple(dict.fromkeys(name for name in names if name is not None))
        setting = replace(
            self.setting((argument("place"),), span),
            dtype=_sole_dtype(vm, tensors),
            max_relative_error=loosest_tolerance(vm, argument("rtol", harness.GRADIENT_CHECKER_RTOL)),
            atol=loosest_tolerance(vm, argument("atol", harness.DEFAULT_ATOL)),
        )
        if argument("raise_exception") is False and not setting.obstacle:
            setting = replace(setting, obstacle=Remark(span, "`raise_exception=False` keeps the check from failing"))
        return FunctionCheck(span, function, order, setting, _sole_api(vm, argument("y")), inputs, len(names))

    def _describe_assertion(self, call: Invocation, span: Span) -> FunctionCheck:
        """Describe a call to `assert_gradients`."""
        vm = self._vm
        order, setting = self._order_and_setting(call, span)
        keywords = {name: value for name, value in call.keywords.items() if name not in _ASSERTION_OPTIONS}
        function_call = call.with_args(call.args[1:], keywords)
        arguments = [item for value in function_call.values for item in items_in(vm, value)]
        api = _api_called_by(vm, call.get(0), function_call)
        floats = list(filter(_may_be_float, arguments))
        setting = replace(setting, dtype=_sole_dtype(vm, floats))
        return FunctionCheck(span, ASSERT_GRADIENTS, order, setting, api, None, len(floats))

    def _describe_op_assertion(self, call: Invocation, span: Span) -> FunctionCheck:
        """Describe a call to `assert_op_gradients`, which checks the op of the running test."""
        order, setting = self._order_and_setting(call, span)
        names = [plain_string(name) for name in items_in(self._vm, call.get(1, "inputs_to_check"))]
        inputs = tuple(dict.fromkeys(name for name in names if name))
        return FunctionCheck(span, ASSERT_OP_GRADIENTS, order, setting, None, inputs, len(inputs))

    def _order_and_setting(self, call: Invocation, span: Span) -> tuple[int, Setting]:
        """Return what both assertions have. They run in dynamic mode only, and an undetermined order counts as 1."""
        given = self._vm.narrow(call.get(None, "order", 1))
        order = next((order for order in ORDINALS if given == order), 1)
        setting = replace(self.setting((None,), span), modes_off=("check_pir",))
        trials, known = (self._strings_in(call.get(None, name)) for name in ("trials", "known"))
        plain = [order for order, name in ORDINALS.items() if name in trials]  # each is named after its order
        if trials:
            order = max(plain, default=1)
        reason = None
        if trials and not plain:
            reason = "`trials` leaves out the comparison with differences"
        elif any(name.startswith("first:") for name in known):
            reason = "`known` accepts a first gradient that is wrong or not verified"
        if reason and not setting.obstacle:
            setting = replace(setting, obstacle=Remark(span, reason))
        return order, setting

    def _strings_in(self, value: Value) -> list[str]:
        return list(filter(None, map(plain_string, items_in(self._vm, value))))

    def setting(self, places: tuple[Value, ...], span: Span) -> Setting:
        """Describe the devices on which the present call runs, and what may keep it from counting."""
        vm = self._vm
        skips = [(guard, guard.applies(vm)) for guard in self._guards.in_force]
        requested = devices_in(vm, places)
        devices = devices_reached(vm, requested, skips)
        obstacle = obstacle_on_path(vm, skips, span)
        if obstacle is None and vm.may_catch:
            obstacle = Remark(span, "the check's failure is caught")
        if obstacle is None and not devices:
            obstacle = Remark(span, "there is no device on which it runs")
        conditions = conditions_on_path(vm, skips, devices, span)
        if requested == {"cpu"} and "cpu" not in devices:
            devices = ()  # It runs on the CPU beside an accelerator, which says nothing of that accelerator.
        return Setting(devices, max_relative_error=None, atol=None, conditions=conditions, obstacle=obstacle)


def _written_order(call: form.Call) -> int:
    """Return the order of a call that was not evaluated."""
    if call.name in GRADIENT_CHECKER_FUNCTIONS:
        return GRADIENT_CHECKER_FUNCTIONS[call.name].order
    for node in form.descend(call):
        match node:
            case form.Keyword("order", form.Const(int(order))) if order in ORDINALS:
                return order
    return 1


def _api_called_by(vm: Machine, function: Value, call: Invocation) -> str | None:
    """Return the Paddle function or layer that `assert_gradients` is given, or that the test's own function ends in."""
    function = vm.narrow(function)
    if type(function) is External and function.path.startswith("paddle."):
        return function.path
    if isinstance(function, (Function, Bound)):
        return _sole_api(vm, vm.call(function, call))
    return _api_of(function)


def _may_be_float(argument: Value) -> bool:
    if type(argument) is Array:
        return argument.dtype not in harness.NON_DIFFERENTIABLE_DTYPES
    return isinstance(argument, Unknown)


def _op_under_test(vm: Machine) -> str | None:
    """Return the `op_type` of the running test, if it has one that is known."""
    if not vm.stack:
        return None
    _, outermost_call = vm.stack[0]
    test = outermost_call.get(0)
    if type(test) is not Instance:
        return None
    return vm.common_answer(optional_attribute(vm, test, "op_type"), plain_string)


def items_in(vm: Machine, argument: Value) -> Iterator[Value]:
    """Yield every value that an argument may be or hold, given that it is one tensor or name, or a sequence of them."""
    for value in alternatives(vm.narrow(argument)):
        if isinstance(value, Collection):
            value = vm.narrow(value.data[ITEMS])
        for contents in alternatives(value):
            if isinstance(contents, tuple):
                yield from contents
            else:
                yield contents


def _sole_api(vm: Machine, outputs: Value) -> str | None:
    """Return the API that computed some tensors, if it is known and the same for all."""
    apis = {_api_of(tensor) for tensor in items_in(vm, outputs)}
    return apis.pop() if len(apis) == 1 else None


def _api_of(value: Value) -> str | None:
    return value.api if type(value) is Tensor else None


def _sole_dtype(vm: Machine, tensors: list[Value]) -> str | None:
    """Return the dtype of some tensors or arrays, if it is known and the same for all."""
    dtypes = {_dtype_of(vm, tensor) for tensor in tensors}
    return dtypes.pop() if len(dtypes) == 1 else None


def _dtype_of(vm: Machine, value: Value) -> str | None:
    if type(value) is Array:
        return value.dtype
    if type(value) is not Tensor:
        return None
    name = value.api.rpartition(".")[2]
    dtype = value.call.get(_DTYPE_POSITIONS.get(name), "dtype", None)
    if dtype is None and name == "to_tensor":
        return _dtype_of(vm, vm.narrow(value.call.get(0, "data")))
    return vm.common_answer(dtype, dtype_named)


def _variable_name(value: Value) -> str | None:
    """Return the name that a tensor was given by `paddle.static.data` or `create_parameter`."""
    if type(value) is not Tensor:
        return None
    position = 0 if value.api.endswith(".data") else None
    return plain_string(value.call.get(position, "name"))


def plain_string(value: Value) -> str | None:
    return str(value) if isinstance(value, str) else None
