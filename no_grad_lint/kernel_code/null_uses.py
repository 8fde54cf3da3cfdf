"""Finds, for a kernel's source file, the uses of gradient outputs that may be null."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from no_grad_lint.kernel_code.functions import Function, Functions
from no_grad_lint.kernel_code.null_flow import NullUse, first_null_use
from no_grad_lint.kernel_code.syntax import name_of, text_of
from no_grad_lint.kernel_code.values import Null, Truth, Value
from no_grad_lint.model.facts import UnguardedOutput
from no_grad_lint.paddle.kernels import COMPILED_SUFFIXES, Kernel, KernelSources
from no_grad_lint.paddle.op_definitions import OpDefinitions

_OUTPUT = re.compile(r"(?!\s*const\b).*Tensor\s*\*", re.DOTALL)


class _Output(NamedTuple):
    position: int  # among the kernel's parameters
    parameter: str
    input: str  # whose gradient it is
    is_list: bool


class KernelReader:
    """Reads the gradient kernels of one project."""

    def __init__(self, sources: KernelSources, definitions: OpDefinitions | None) -> None:
        self._sources = sources
        self._definitions = definitions
        self._functions = Functions(sources)
        self._of_kernel = cache(lambda kernel: list(self._unguarded_outputs(kernel)))

    def unguarded_outputs(self, path: str) -> list[UnguardedOutput]:
        """Return those of the kernels that a file registers or, for a header, those whose use lies in it."""
        if path.endswith(COMPILED_SUFFIXES):
            return [found for kernel in self._sources.registered_in(path) for found in self._of_kernel(kernel)]
        kernels = self._sources.depending_on(path)
        return [found for kernel in kernels for found in self._of_kernel(kernel) if found.span.path == path]

    def _unguarded_outputs(self, kernel: Kernel) -> Iterator[UnguardedOutput]:
        if not kernel.order or (self._definitions and self._definitions.gives_one_tensor(kernel.name)):
            return
        functions = self._functions.named(kernel.function, kernel.span.path)
        if len(functions) != 1:
            return
        (function,) = functions
        outputs = self._outputs_of(kernel, function)
        reported = set()
        for frozen in _choices_to_freeze(outputs):
            arguments: list[Value] = [None] * len(function.parameters)
            for output in outputs:
                if output in frozen:
                    arguments[output.position] = Null(output.parameter, output.is_list)
                elif not output.is_list:
                    arguments[output.position] = Truth.TRUE
            use = first_null_use(function, arguments, self._functions, kernel.span.path)
            if use is not None and use.output not in reported:
                reported.add(use.output)
                yield self._describe(kernel, function, frozen, use)

    def _outputs_of(self, kernel: Kernel, function: Function) -> list[_Output]:
        """Return a kernel's outputs that are gradients of its op's inputs. With no definition, all are taken to be."""
        positions = [index for index, node in enumerate(function.parameters) if _OUTPUT.match(text_of(node))]
        names = [name_of(function.parameters[position]) for position in positions]
        defined = (
            self._definitions.inputs_by_output(kernel.name)
            if self._definitions and not kernel.is_for_selected_rows
            else []
        )
        inputs = next((each for each in defined if len(each) == len(names)), None)
        if inputs is None:
            inputs = [None if defined else re.sub(r"^d_?(?=[a-z_]*$)(?!.*_grad$)|_grad$", "", name) for name in names]
        return [
            _Output(position, name, input_name, "vector" in text_of(function.parameters[position]))
            for position, name, input_name in zip(positions, names, inputs, strict=True)
            if input_name
        ]

    def _describe(self, kernel: Kernel, function: Function, frozen: list[_Output], use: NullUse) -> UnguardedOutput:
        """The guard belongs in the kernel's own code, and not in a helper that forward kernels share."""
        own = (kernel.span.path, function.path)
        variable, span = next(
            place for place in use.places if place[1].path in own or "grad" in os.path.basename(place[1].path)
        )
        return UnguardedOutput(
            span=span,
            variable=variable,
            dereference=use.places[0][1],
            registration=kernel.span,
            kernel=kernel.name,
            op_type=kernel.op_types(self._definitions)[0],
            backend=kernel.backend,
            family=kernel.family.name,
            device=kernel.device_flag,
            order=kernel.order,
            frozen=tuple(output.input for output in frozen),
            is_item=any(output.is_list for output in frozen if output.parameter == use.output),
        )


def _choices_to_freeze(outputs: list[_Output]) -> Iterator[list[_Output]]:
    """Yield each output alone, and then all but each. With nothing else to differentiate, no backward runs at all."""
    yield from ([output] for output in outputs if output.is_list or len(outputs) > 1)
    if len(outputs) > 2:
        yield from ([other for other in outputs if other != output] for output in outputs)
