"""Writes one failing trial as a program of a few lines."""

from __future__ import annotations

import re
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
from no_grad_lint.gradcheck.running.signatures import parameters_of
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.trials import Trial, gradient_name
from no_grad_lint.probe.runner.script_tensors import HELPERS, ScriptTensors
from no_grad_lint.probe.runner.spelling import FunctionSource, literal


@dataclass(frozen=True)
class Style:
    """How closely a script follows the checker. Some faults show only when it does."""

    with_grad: bool  # the last pass is `paddle.grad`, and not `backward`
    with_poison: bool = False  # fresh memory is filled with nonsense

    def suits(self, outcome: Outcome) -> bool:
        return not self.with_poison or outcome.verdict in ("wrong-gradient", "crash")


STYLES = (Style(with_grad=False), Style(with_grad=True), Style(with_grad=True, with_poison=True))


class ScriptWriter:
    """`outputs` are the sample's. For each pass but the last, `kept` has the inputs whose gradients the next takes."""

    def __init__(
        self,
        sample: Sample,
        source: FunctionSource,
        trial: Trial,
        outputs: Mapping[str, Value],
        kept: Sequence[Sequence[str]],
        style: Style,
    ) -> None:
        self._sample = sample
        self._source = source
        self._trial = trial
        self._style = style
        has_sparse = sample.has_sparse or any(output.pattern for output in outputs.values())
        self._with_grad = style.with_grad and not (has_sparse or sample.machinery.repeats_backward)
        self._tensors = ScriptTensors(sample.values, [source.expression.partition(".")[0], *source.definitions])
        self._variable = self._tensors.variable
        self._is_finite = all(np.isfinite(output.array).all() for output in outputs.values())
        self._roots_by_pass = [list(outputs)]
        for name, output in outputs.items():
            self._tensors.add_root(name, output)
        for order, names in enumerate(kept, 1):
            self._roots_by_pass.append([gradient_name(name, order) for name in names])
            for name in names:
                self._tensors.add_root(gradient_name(name, order), self._tensors.values[name])

    def write(self, outcome: Outcome, *, is_random: bool = False) -> tuple[list[str], str]:
        """Return the definitions that the program needs, and its body."""
        definitions = list(self._source.definitions)
        lines = []
        machinery = self._sample.machinery
        if machinery.is_composite:
            switch = "_set_prim_backward_enabled" if machinery.is_static else "set_prim_eager_enabled"
            lines.append(f"paddle.base.core.{switch}(True)")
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
        definitions += [helper for name, helper in HELPERS.items() if re.search(rf"(?<![\w.]){name}\(", body)]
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
        if difference.default_dtype and "dtype" in parameters:
            default = f'"{difference.default_dtype}" if dtype == "{difference.dtype}" else "float32"'
            yield f"    paddle.set_default_dtype({default})"
        tensors = self._make_tensors(given=element.of, dtypes=parameters.get("dtype"))
        yield from _indented([*seeding, *tensors, *self._differentiate()])
        terms = [self._loss_term(name) for name in self._last_roots()]
        yield f"    return {' + '.join(terms)}, {self._gradient(element.of)}"
        yield ""
        step = f"{difference.step:.2g}"
        yield f"value = {self._tensors.array(element.of)}"
        yield "step = np.zeros_like(value)"
        yield f"step{_subscript(element)} = {step}{'j' if element.imaginary else ''}"
        yield f"actual = compute(value{for_gradient})[1]"
        yield f"expected = (compute(value + step{for_loss})[0] - compute(value - step{for_loss})[0]) / (2 * {step})"
        yield from self._compare(element, "expected")

    def _loss_term(self, root: str) -> str:
        read = ".to_dense().numpy()" if self._tensors.values[gradient_name(root)].pattern else ".numpy()"
        array = self._root(root) + read
        if not self._is_finite:
            array = f"np.nan_to_num({array}, posinf=0, neginf=0)"
        return f"np.vdot({self._variable(gradient_name(root))}{read}, {array}).real"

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
        yield f'assert actual is not None, "{self._variable(element.of)} gets no gradient"'
        yield f"np.testing.assert_allclose({self._read('actual', element)}, {expected}, {tolerances})"

    def _read(self, gradient: str, element: Element) -> str:
        """Return the expression for one element of a gradient."""
        value = self._tensors.values[element.of]
        if value.dtype == "bfloat16":  # numpy has no such dtype
            gradient += '.astype("float32")'
        expression = f"{gradient}.numpy(){_subscript(element)}"
        if value.pattern:  # a gradient may store other places than its input
            place = [*value.pattern.indices[:, element.index[0]].tolist(), *element.index[1:]]
            expression = f"{gradient}.to_dense().numpy(){place}"
        if value.is_complex:
            expression += ".imag" if element.imaginary else ".real"
        return expression

    def _check_shapes(self) -> Iterator[str]:
        pairs = [f"({self._variable(name)}, {self._gradient(name)})" for name in self._leaves()]
        yield f"for tensor, actual in [{', '.join(pairs)}]:"
        yield "    if actual is not None:"
        yield "        np.testing.assert_equal([actual.shape, str(actual.dtype)], [tensor.shape, str(tensor.dtype)])"

    def _make_tensors(
        self, *, given: str | None = None, dtypes: tuple[str, str] | None = None, is_switched: bool = False
    ) -> Iterator[str]:
        """`given` names the tensor whose content is a parameter, and `dtypes` are as for `_spell_dtype`."""
        if self._source.is_layer:
            yield f"layer = {self._source.expression}"
            if self._sample.layers.training is not None:
                yield f"layer.{'train' if self._sample.layers.training else 'eval'}()"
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
            tensor = self._tensors.constructor(name, arguments)
            if name in self._sample.layers.tensors:
                own_name = re.sub(r"^self\.", "", name)
                tensor = f'lend(layer, "{own_name}", {tensor})'
            yield f"{self._variable(name)} = {tensor}"

    def _differentiate(self, *, is_switched: bool = False) -> Iterator[str]:
        function = "layer" if self._source.is_layer else self._source.expression
        if self._sample.machinery.is_static:
            function = f"paddle.jit.to_static({function}, full_graph=True, backend=None)"
        yield f"out = {function}({', '.join(self._arguments())})"
        for order, roots in enumerate(self._roots_by_pass[:-1], 1):
            inputs = self._leaves(order)
            targets = self._list(gradient_name(name, order) for name in inputs)
            arguments = f"{self._roots(roots)}, {self._list(inputs)}, {self._seeds(roots)}"
            yield f"{targets} = paddle.grad({arguments}, create_graph=True, allow_unused=True)"
        last_pass = self._last_pass(self._last_roots(), is_switched)
        if is_switched and self._unused_grad_outputs():
            with_zeros = self._last_pass(self._sample.outputs, is_switched)
            yield from ("if zeros:", *_indented(with_zeros), "else:", *_indented(last_pass))
        else:
            yield from last_pass

    def _last_pass(self, names: Sequence[str], is_switched: bool) -> Iterator[str]:
        roots, seeds, leaves = self._roots(names), self._seeds(names), self._list(self._leaves())
        if self._sample.machinery.repeats_backward and self._sample.graph.has_py_layer:
            yield f"paddle.grad({roots}, {leaves}, {seeds}, retain_graph=True, allow_unused=True)"
        elif self._sample.machinery.repeats_backward:
            yield f"paddle.autograd.backward({roots}, {seeds}, retain_graph=True)"
            yield from (f"for tensor in {leaves}:", "    tensor.clear_gradient(False)")
        if not self._with_grad:
            yield f"paddle.autograd.backward({roots}, {seeds})"
            return
        if is_switched and self._trial.frozen:  # `paddle.grad` takes what it is not asked for as frozen
            leaves += f" + ([] if frozen else {self._list(self._trial.frozen)})"
        yield f"grads = paddle.grad({roots}, {leaves}, {seeds}, allow_unused=True)"

    def _gradient(self, name: str) -> str:
        if self._with_grad:
            return f"grads[{self._leaves().index(name)}]"
        return f"{self._variable(name)}.grad"

    def _leaves(self, order: int | None = None) -> list[str]:
        """Return the tensors that get a gradient in the pass of some order, or in the last."""
        leaves = [name for name in self._sample.inputs if name not in self._trial.frozen]
        if not self._trial.constant_grad_outputs:
            earlier_passes = self._roots_by_pass[: (order or self._trial.order) - 1]
            leaves += [gradient_name(root) for roots in earlier_passes for root in roots]
        return leaves

    def _unused_grad_outputs(self) -> list[str]:
        if self._trial.order > 1 or self._trial.used is None:
            return []
        return [gradient_name(name) for name in self._sample.outputs if name != self._trial.used]

    def _last_roots(self) -> list[str]:
        """Return what the last pass starts from."""
        return [self._trial.used] if self._trial.order == 1 and self._trial.used else self._roots_by_pass[-1]

    def _root(self, name: str) -> str:
        """Return the expression for an output, or for a gradient that is differentiated again."""
        if name not in self._sample.outputs:
            return self._variable(name)
        return f"{name}.T" if self._sample.transposes_outputs else name

    def _roots(self, names: Iterable[str]) -> str:
        return f"[{', '.join(map(self._root, names))}]"

    def _seeds(self, roots: Iterable[str]) -> str:
        return self._list(map(gradient_name, roots))

    def _list(self, names: Iterable[str]) -> str:
        return f"[{', '.join(map(self._variable, names))}]"

    def _arguments(self) -> Iterator[str]:
        """Yield the arguments: by keyword where they are no tensors, and without those that only repeat a default."""
        sample = self._sample
        variables = dict(self._tensors.variables)
        if sample.in_place:
            variables = {name: f"{variable}.clone()" for name, variable in variables.items()}
        parameters = parameters_of(sample.function)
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
