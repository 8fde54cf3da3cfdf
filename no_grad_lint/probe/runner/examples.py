"""Runs the example in a docstring, and takes from it a call that can be differentiated."""

from __future__ import annotations

import ast
import itertools
import re
import unittest
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import paddle

from no_grad_lint.gradcheck import diagnosis
from no_grad_lint.gradcheck.checker import checking
from no_grad_lint.gradcheck.running.sample import Sample, by_key
from no_grad_lint.gradcheck.running.settings import CPU, SEED, seed_all
from no_grad_lint.probe.runner.docstrings import statements_behind, statements_in
from no_grad_lint.probe.runner.shrinking import cut_down
from no_grad_lint.probe.runner.spelling import FunctionSource, function_source, layer_source, written_source
from no_grad_lint.probe.runner.subjects import Subject, SubjectCall, subject_of

_MOST_ELEMENTS = 10_000  # some examples have a batch of whole images
_MOST_CALLS = 8  # that are tried of one example, which may have a loop
_MOST_CONVERSIONS = 32  # ways to put floats in place of integers
_DTYPES = ("float64", "float32")
_HALF_PRECISION = re.compile(r"\bb?float16\b")
_INTERCEPT = "__intercept__"


@dataclass(frozen=True)
class Example:
    """A call from a docstring."""

    sample: Sample
    source: Callable[[], FunctionSource]  # of its function, for a script


def record_example(name: str) -> Example:
    """Return the first call that can be differentiated in an example. Raises `SkipTest` to say why there is none."""
    docstring = subject_of(name).docstring
    run = _Run(subject_of(name), docstring)
    if run.usable is None and _HALF_PRECISION.search(docstring):  # for which the CPU has few kernels
        run = _Run(subject_of(name), _HALF_PRECISION.sub("float32", docstring))
    converted = (replace(it, sample=sample) for it in run.unusable for sample in _in_other_dtypes(it.sample))
    working = (example for example in itertools.islice(converted, _MOST_CONVERSIONS) if _works(example.sample))
    example = run.usable or next(working, None)
    if example is None:
        raise unittest.SkipTest(run.explain())
    return replace(example, sample=cut_down(example.sample, _MOST_ELEMENTS, _works))


def _in_other_dtypes(sample: Sample) -> Iterator[Sample]:
    """Yield a call with other floats, or with floats in place of its integers. Some may be indices, and must stay."""
    if sample.inputs:
        yield from (sample.cast(dtype) for dtype in _DTYPES if dtype != sample.dtype)
        return
    integers = [name for name, value in sample.tensor_arguments.items() if value.is_integer]
    for size in range(len(integers), 0, -1):
        for names, dtype in itertools.product(itertools.combinations(integers, size), _DTYPES):
            values = dict(sample.values)
            for name in names:
                values[name] = replace(values[name], dtype=dtype).holding(values[name].array)
            yield replace(sample, values=values, inputs=names)


def _works(sample: Sample) -> bool:
    return bool(sample.inputs) and not _find_objection(sample)


def _find_objection(sample: Sample) -> str:
    """Say what keeps a call with float inputs from being differentiated, if anything does."""
    try:
        with checking():
            outputs = sample.prepared().bound.outputs.values()
    except Exception as error:
        return f"its call fails when it is made apart from the example: {diagnosis.of_error(error).detail}"
    if not outputs:
        return "it returns no float tensor"
    return "" if any(output.array.size for output in outputs) else "it returns only empty tensors"


class _Run:
    """One run of an example, up to the first call of its subject that can be differentiated."""

    def __init__(self, subject: Subject, docstring: str) -> None:
        self.usable: Example | None = None
        self.unusable: list[Example] = []  # as they are, though they may work in other dtypes
        self._subject = subject
        self._statements = list(statements_in(docstring))
        self._done: list[str] = []
        self._error: Exception | None = None  # that of the subject's own call, or else the first
        self._has_own_error = False
        self._namespace = {"paddle": paddle, "np": np, **subject.namespace}
        self._namespace.update({"__name__": "__main__", _INTERCEPT: self._intercept})
        paddle.set_device(CPU)
        seed_all(SEED)
        for statement in self._statements:
            try:
                exec(compile(_intercepting(statement), f"<example of {subject.name}>", "exec"), self._namespace)
                self._done.append(statement)
            except Exception as error:  # the call may not need this statement
                self._error = self._error or error
            if self.usable:
                return

    def explain(self) -> str:
        """Say why the example gave no call to check."""
        if not self._statements:
            return self._subject.no_example
        if self._error is not None and (self._has_own_error or not self.unusable):
            return f"its example fails: {diagnosis.of_error(self._error).detail}"
        if not self.unusable:
            return self._subject.never_called
        if with_floats := [example.sample for example in self.unusable if example.sample.inputs]:
            return _find_objection(with_floats[0])
        if not paddle.in_dynamic_mode():
            return "its example is for static mode"
        values = [value for example in self.unusable for value in example.sample.values.values()]
        if any(value.is_integer for value in values):
            return "its example gives it only integers, and with floats it fails or returns none"
        return "its example gives it no tensor of numbers"

    def _intercept(self, callee: Any, expression: str) -> Any:
        """Return what an example calls in place of the callee, under whatever name it has imported that."""
        if getattr(callee, "__module__", None) == "builtins":  # `super` and `locals` look at their caller
            return callee

        def watched(*positional: Any, **keywords: Any) -> Any:
            arguments = by_key(positional, keywords)
            examples = self._examples_of(self._subject.calls_for(callee, arguments), expression)
            try:
                result = callee(*positional, **keywords)
            except Exception as error:
                if examples and not self._has_own_error:
                    self._error, self._has_own_error = error, True
                if diagnosis.of_error(error).lacks_kernel:
                    self.unusable += examples[-1:]
                raise
            self._keep(examples or self._examples_of(self._subject.note_result(callee, arguments, result), expression))
            return result

        return watched

    def _examples_of(self, calls: Sequence[SubjectCall], expression: str) -> list[Example]:
        """The tensors are read before the call, which may write to them."""
        done = list(self._done)

        def source_of(call: SubjectCall) -> FunctionSource:
            if call.definition:
                return written_source(call.function, call.definition)
            if not isinstance(call.function, paddle.nn.Layer):
                return function_source(call.function)
            layer = re.sub(r"\.forward$", "", expression)
            statements, names = statements_behind(layer, done)
            return layer_source(layer, statements, {key: self._namespace[key] for key in names & set(self._namespace)})

        return [Example(Sample.of(call.function, call.arguments, {}), partial(source_of, call)) for call in calls]

    def _keep(self, examples: list[Example]) -> None:
        if self.usable is None and len(self.unusable) < _MOST_CALLS:
            self.usable = next((example for example in examples if _works(example.sample)), None)
            self.unusable += examples[-1:]


def _intercepting(statement: str) -> ast.Module:
    """Return a statement in which every callee passes through the interceptor, with its own source."""
    module = ast.parse(statement)
    for node in list(ast.walk(module)):
        if isinstance(node, ast.Call):
            source = ast.Constant(ast.get_source_segment(statement, node.func))
            node.func = ast.Call(ast.Name(_INTERCEPT, ast.Load()), [node.func, source], [])
    return ast.fix_missing_locations(module)
