"""Writes one failing trial as a program of a few lines."""

from __future__ import annotations

import inspect
import signal
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from no_grad_lint.gradcheck.judging.references import is_narrower
from no_grad_lint.gradcheck.numerics.precision import PRECISIONS
from no_grad_lint.gradcheck.outcomes import Difference, Element, Outcome
from no_grad_lint.gradcheck.running.sample import Sample, has_slot
from no_grad_lint.gradcheck.running.settings import CPU, M_PERTURB, POISON, SEED
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.trials import Trial, gradient_name
from no_grad_lint.probe.runner.script_tensors import NOISE, STRIDED, ScriptTensors
from no_grad_lint.probe.runner.spelling import function_source, literal


@dataclass(frozen=True)
class Style:
    """How closely a script follows the checker. Some faults show only when it does."""

    with_grad: bool  # the last pass is `paddle.grad`, and not `backward`
    with_poison: bool = False  # fresh memory is filled with nonsense

    def suits(self, outcome: Outcome) -> bool:
        return not self.with_poison or outcome.verdict in ("wrong-gradient", "crash")


STYLES = (Style(with_grad=False), Style(with_grad=True), Style(with_grad=True, with_poison=True))


class ScriptWriter:
    """`outputs` are the sample's, and `firsts` are the inputs whose gradients are differentiated again."""

    def __init__(
        self, sample: Sample, trial: Trial, outputs: Mapping[str, Value], firsts: Sequence[str], style: Style
    ) -> None:
        self._sample = sample
        self._trial = trial
        self._firsts = firsts
        self._style = style
        self._function, self._definitions = function_source(sample.function)
        roots = {**outputs, **{gradient_name(name): sample.values[name] for name in firsts}}
        self._tensors = ScriptTensors(sample.values, roots, [self._function.partition(".")[0], *self._definitions])
        self._variables = self._tensors.variables
        self._is_finite = all(np.isfinite(output.array).all() for output in outputs.values())

    def write(self, outcome: Outcome, *, is_random: bool = False) -> tuple[list[str], str]:
        """Return the definitions that the program needs, and its body."""
        definitions = list(self._definitions)
        lines = []
        if outcome.cause == signal.strsignal(signal.SIGABRT):
            lines.append("paddle.disable_signal_handler()  # or it may hang as it reports the abort")
        if self._style.with_poison:
            definitions.insert(0, "import ctypes")
            lines.append(f"ctypes.CDLL(None).mallopt({M_PERTURB}, {POISON})  # glibc fills new memory with nonsense")
        seeding = [f"paddle.seed({SEED})"] if is_random else []

        element = outcome.element
        if element is not None and element.difference is not None:
            lines += self._against_differences(element, element.difference, seeding)
        else:
            if self._sample.device != CPU:
                lines.append(f'paddle.set_device("{self._sample.device}")')
            if element is not None:
                lines += self._against_baseline(element, seeding)
            else:
                lines += [*seeding, *self._make_tensors(), *self._differentiate()]
            if element is None and outcome.verdict == "wrong-gradient":
                lines += self._check_shapes()
        body = "\n".join(map(_folded, lines)).replace("\ndef compute(", "\n\ndef compute(")
        if "= strided(" in body:
            definitions.append(STRIDED)
        if "noise(" in body:
            definitions.append(NOISE)
        return definitions, body

    def _against_differences(self, element: Element, difference: Difference, seeding: list[str]) -> Iterator[str]:
        """The same function computes the gradient as it is judged, and the loss as the reference does."""
        judged = self._tensors.values[element.of]
        parameters = {}  # each with its value for the gradient and for the loss
        if judged.dtype != difference.dtype:
            parameters["dtype"] = judged.dtype, difference.dtype
        if self._sample.device != CPU:
            parameters["device"] = self._sample.device, difference.device
        for_gradient = "".join(f', "{values[0]}"' for values in parameters.values())
        for_loss = "".join(f', "{values[1]}"' for values in parameters.values())

        yield f"def compute({', '.join(['value', *parameters])}):"
        if "device" in parameters:
            yield "    paddle.set_device(device)"
        tensors = self._make_tensors(given=element.of, dtypes=parameters.get("dtype"))
        yield from _indented([*seeding, *tensors, *self._differentiate()])
        read = "{}.numpy()" if self._is_finite else "np.nan_to_num({}.numpy(), posinf=0, neginf=0)"
        terms = [f"np.vdot({seed}.numpy(), {read.format(root)}).real" for root, seed in self._roots()]
        yield f"    return {' + '.join(terms)}, {self._gradient(element.of)}"
        yield ""
        step = f"{difference.step:.2g}"
        yield f"value = {self._tensors.array(element.of)}"
        yield "step = np.zeros_like(value)"
        yield f"step{_subscript(element)} = {step}{'j' if element.imaginary else ''}"
        yield f"actual = compute(value{for_gradient})[1]"
        yield f"expected = (compute(value + step{for_loss})[0] - compute(value - step{for_loss})[0]) / (2 * {step})"
        yield from self._compare(element, "expected")

    def _against_baseline(self, element: Element, seeding: list[str]) -> Iterator[str]:
        """A parameter chooses between the trial and the plain one."""
        if self._trial.frozen:
            switch, in_trial = "frozen", True
        else:
            switch, in_trial = "zeros", False
        yield f"def compute({switch}):"
        yield from _indented([*seeding, *self._make_tensors(is_switched=True), *self._differentiate(is_switched=True)])
        yield f"    return {self._gradient(element.of)}"
        yield ""
        yield f"actual = compute({switch}={in_trial})"
        yield f"expected = compute({switch}={not in_trial})"
        if float(element.expected) == 0:  # there may be no gradient to read it from
            yield from self._compare(element, "0")
        else:
            yield from self._compare(element, self._read("expected", element))

    def _compare(self, element: Element, expected: str) -> Iterator[str]:
        precision = PRECISIONS[self._sample.dtype]
        tolerances = f"rtol={precision.tolerance:g}"
        off = abs(float(element.actual or 0) - float(element.expected))
        if not off < 100 * abs(float(element.expected)):  # then only an absolute tolerance lets a right gradient pass
            tolerances += f", atol={min(precision.floor, off / 10):.1g}"
        yield f'assert actual is not None, "{self._variables[element.of]} gets no gradient"'
        yield f"np.testing.assert_allclose({self._read('actual', element)}, {expected}, {tolerances})"

    def _read(self, gradient: str, element: Element) -> str:
        """Return the expression for one element of a gradient."""
        value = self._tensors.values[element.of]
        if value.dtype == "bfloat16":  # numpy has no such dtype
            gradient += '.astype("float32")'
        expression = f"{gradient}.numpy(){_subscript(element)}"
        if value.is_complex:
            expression += ".imag" if element.imaginary else ".real"
        return expression

    def _check_shapes(self) -> Iterator[str]:
        pairs = [f"({self._variables[name]}, {self._gradient(name)})" for name in self._leaves()]
        yield f"for tensor, actual in [{', '.join(pairs)}]:"
        yield "    if actual is not None:"
        yield "        np.testing.assert_equal([actual.shape, str(actual.dtype)], [tensor.shape, str(tensor.dtype)])"

    def _make_tensors(
        self, *, given: str | None = None, dtypes: tuple[str, str] | None = None, is_switched: bool = False
    ) -> Iterator[str]:
        """`given` names the tensor whose content is a parameter, and `dtypes` are as for `_spell_dtype`."""
        unused = self._unused_grad_outputs()
        for name, value in self._tensors.values.items():
            if name in unused and not is_switched:
                continue
            if name == given:
                array = "value"
            elif name in unused:
                array = f"np.zeros({value.array.shape})"
            else:
                array = self._tensors.array(name)
            arguments = [array, _spell_dtype(value, dtypes)]
            if name in self._leaves():
                arguments.append("stop_gradient=False")
            elif name in self._trial.frozen:
                arguments.append("stop_gradient=frozen" if is_switched else "stop_gradient=True")
            maker = "strided" if value.strides else "paddle.to_tensor"
            yield f"{self._variables[name]} = {maker}({', '.join(arguments)})"

    def _differentiate(self, *, is_switched: bool = False) -> Iterator[str]:
        function = self._function
        if self._sample.is_static:
            function = f"paddle.jit.to_static({function}, full_graph=True, backend=None)"
        yield f"out = {function}({', '.join(self._arguments())})"
        if self._trial.order == 2:
            inputs = [name for name in self._leaves() if name in self._sample.inputs]
            targets = self._list(map(gradient_name, inputs))
            outputs, seeds = _unzip(self._outputs())
            arguments = f"{outputs}, {self._list(inputs)}, {seeds}, create_graph=True, allow_unused=True"
            yield f"{targets} = paddle.grad({arguments})"
        last_pass = self._last_pass(self._roots(), is_switched)
        if is_switched and self._unused_grad_outputs():
            yield from (
                "if zeros:",
                f"    {self._last_pass(self._outputs(), is_switched)}",
                "else:",
                f"    {last_pass}",
            )
        else:
            yield last_pass

    def _last_pass(self, pairs: Sequence[tuple[str, str]], is_switched: bool) -> str:
        roots, seeds = _unzip(pairs)
        if not self._style.with_grad:
            return f"paddle.autograd.backward({roots}, {seeds})"
        leaves = self._list(self._leaves())
        if is_switched and self._trial.frozen:  # `paddle.grad` takes what it is not asked for as frozen
            leaves += f" + ([] if frozen else {self._list(self._trial.frozen)})"
        return f"grads = paddle.grad({roots}, {leaves}, {seeds}, allow_unused=True)"

    def _gradient(self, name: str) -> str:
        if self._style.with_grad:
            return f"grads[{self._leaves().index(name)}]"
        return f"{self._variables[name]}.grad"

    def _leaves(self) -> list[str]:
        """Return the tensors that get a gradient."""
        leaves = [name for name in self._sample.inputs if name not in self._trial.frozen]
        if self._trial.order == 2 and not self._trial.constant_grad_outputs:
            leaves += map(gradient_name, self._sample.outputs)
        return leaves

    def _unused_grad_outputs(self) -> list[str]:
        if self._trial.order == 2 or self._trial.used is None:
            return []
        return [gradient_name(name) for name in self._sample.outputs if name != self._trial.used]

    def _outputs(self, only: str | None = None) -> list[tuple[str, str]]:
        """Return the expression for each output, or for one, with the variable for its gradient."""
        names = [name for name in self._sample.outputs if only in (None, name)]
        suffix = ".T" if self._sample.transposes_outputs else ""
        return [(name + suffix, self._variables[gradient_name(name)]) for name in names]

    def _roots(self) -> list[tuple[str, str]]:
        """Return what the last pass starts from, each with the variable for its gradient."""
        if self._trial.order == 1:
            return self._outputs(self._trial.used)
        gradients = [gradient_name(name) for name in self._firsts]
        return [(self._variables[name], self._variables[gradient_name(name)]) for name in gradients]

    def _list(self, names: Iterable[str]) -> str:
        return f"[{', '.join(self._variables[name] for name in names)}]"

    def _arguments(self) -> Iterator[str]:
        """Yield the arguments: by keyword where they are no tensors, and without those that only repeat a default."""
        sample = self._sample
        variables = dict(self._variables)
        if sample.in_place:
            variables = {name: f"{variable}.clone()" for name, variable in variables.items()}
        try:
            parameters = list(inspect.signature(sample.function).parameters.values())
        except (TypeError, ValueError):  # it is built in
            parameters = []
        names = [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
        if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
            names = []
        defaults = {parameter.name: repr(parameter.default) for parameter in parameters}
        is_positional = True
        for position, (key, value) in enumerate(sample.arguments.items()):
            text = literal(value, variables)
            if isinstance(key, int) and key >= len(names):
                yield text
                continue
            name = names[key] if isinstance(key, int) else key
            is_positional = is_positional and names[position : position + 1] == [name] and has_slot(value)
            if is_positional:
                yield text
            elif defaults.get(name) != text:
                yield f"{name}={text}"


def _spell_dtype(value: Value, dtypes: tuple[str, str] | None) -> str:
    """Return the expression for a tensor's dtype. `dtypes` are the parameter `dtype` when judged and widened."""
    if dtypes is None:
        return f'"{value.dtype}"'
    judged, widened = dtypes
    if value.dtype == judged:
        return "dtype"
    real_dtype = PRECISIONS[widened].name
    if not is_narrower(value, real_dtype):
        return f'"{value.dtype}"'
    return f'"{value.dtype}" if dtype == "{judged}" else "{value.cast(real_dtype).dtype}"'


def _unzip(pairs: Sequence[tuple[str, str]]) -> list[str]:
    return [f"[{', '.join(pair[side] for pair in pairs)}]" for side in (0, 1)]


def _subscript(element: Element) -> str:
    return str(list(element.index)) if element.index else "[()]"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _folded(line: str) -> str:
    """Break a long line of numbers within its brackets."""
    if "np.array(" not in line:
        return line
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    return textwrap.fill(line, 110, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
