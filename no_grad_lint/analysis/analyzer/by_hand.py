"""Records the *comparisons by hand*: a test calls a function, takes its gradient, and asserts something of that.

What is asserted is not judged, so a shape is enough; but an assertion under `if x.grad is not None` does not count. The
test is taken to run on every device on which it is not skipped.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from no_grad_lint.analysis.analyzer.function_checks import FunctionCheckLog, items_in, plain_string
from no_grad_lint.analysis.analyzer.gradient_flow import asserted_gradients
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import Invocation, Member, Unknown, Value
from no_grad_lint.analysis.lowered.form import Define
from no_grad_lint.analysis.models.api import DEVICES, Place, Tensor
from no_grad_lint.model.facts import FunctionCheck
from no_grad_lint.paddle import harness

_STARTS_A_GRAPH = ("detach", "numpy", "to_tensor", "to_variable")
_ANY_PLACE = tuple(map(Place, DEVICES))  # a test that names none runs on the default device of its machine


class ByHandLog:
    """The gradients that tests have taken, each with the functions that were running."""

    def __init__(self, vm: Machine, function_checks: FunctionCheckLog) -> None:
        self._vm = vm
        self._function_checks = function_checks
        self._taken: dict[tuple[FunctionCheck, tuple[Define, ...]], None] = {}

    def observe(self, function: str, call: Invocation) -> None:
        """Record a call that takes a gradient. A method has its owner as the first argument."""
        if call.site is None:
            return
        vm = self._vm
        span = call.site.name_span
        if function in harness.HARNESS_GRADIENTS:
            names = tuple(filter(None, map(plain_string, items_in(vm, call.get(1, "input_to_check")))))
            setting = self._function_checks.setting((call.get(2, "place"),), span)
            checks = [FunctionCheck(span, function, 1, setting, None, names or None, len(names))]
        else:
            setting = self._function_checks.setting(_ANY_PLACE, span)
            outputs = call.args[0] if call.args else tuple(call.keywords.get(name) for name in harness.DIFFERENTIATED)
            most = len(list(items_in(vm, call.get(1, "inputs")))) if function in ("grad", "gradients") else math.inf
            checks = [
                FunctionCheck(span, function, order, setting, api, input_count=int(min(count, most)))
                for api, order, count in dict.fromkeys(self._functions_behind(outputs))
            ]
        callers = tuple(caller.code for caller, _ in vm.stack)
        for check in checks:
            self._taken[self._function_checks.in_running_test(replace(check, is_by_hand=True)), callers] = None

    def _functions_behind(self, outputs: Value) -> Iterator[tuple[str, int, int]]:
        """Yield each of Paddle's functions behind some outputs, with the order of derivative and its tensor count."""
        queue = [(outputs, 1)]
        seen = set()
        for value, order in queue:  # the list grows as it is read
            BUDGET.charge(5)
            for item in items_in(self._vm, value):
                if type(item) is Member and item.name not in harness.GRADIENT_ATTRIBUTES:
                    queue.append((item.owner, order))
                if type(item) is not Tensor or (item.call, order) in seen:
                    continue
                seen.add((item.call, order))
                name = item.api.rpartition(".")[2]
                if name in harness.RETURN_A_GRADIENT:
                    if order + 1 in harness.DERIVATIVES:
                        queue += ((argument, order + 1) for argument in item.call.values[:1])
                elif name not in _STARTS_A_GRAPH:
                    if name.isidentifier():
                        arguments = (part for value in item.call.values for part in items_in(self._vm, value))
                        yield item.api, order, sum(isinstance(part, Unknown) for part in arguments)
                    queue += ((argument, order) for argument in item.call.values)

    def comparisons(self) -> tuple[FunctionCheck, ...]:
        """Return a check for each gradient that was taken and gets to an assertion."""
        functions: defaultdict[str, list[Define]] = defaultdict(list)
        for code in {function.code for function in self._vm.entered} if self._taken else ():
            functions[code.name].append(code)
        asserted_by = cache(partial(asserted_gradients, functions=functions))
        checks = []
        for check, callers in self._taken:
            tensors = asserted_by(callers)
            if check.function == "backward":  # what other calls return is not its gradient
                tensors = tensors.difference(harness.RETURN_A_GRADIENT)
            if tensors and check.function == "backward":
                names = tuple(
                    sorted(tensor.rpartition(".")[2] for tensor in tensors if tensor.replace(".", "").isidentifier())
                )
                checks.append(replace(check, inputs=names, input_count=min(len(tensors), check.input_count)))
            elif tensors:  # A call that returns the gradients has told how many they are.
                checks.append(check)
        return tuple(dict.fromkeys(checks))
