"""Words the outcomes of comparisons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from no_grad_lint.gradcheck.outcomes import Difference, Element, Outcome
from no_grad_lint.gradcheck.running.functions import BoundFunction, Gradients
from no_grad_lint.gradcheck.running.values import Value

ERRATIC = Outcome("inconclusive", "randomness: the same inputs and seeds give different outputs")
WRONG_VALUE = "a wrong gradient"


def find_misfit(function: BoundFunction, gradients: Gradients) -> Outcome | None:
    """Return the failure if a gradient has another shape or dtype than its input."""
    failures = {}
    for name in function.inputs:
        given, gradient = function.values[name], gradients[name]
        if gradient is None:
            continue
        for aspect, actual, expected in (
            ("shape", list(gradient.shape), list(given.shape)),
            ("dtype", gradient.dtype, given.dtype),
        ):
            if actual != expected and name not in failures:
                detail = f"the gradient of {name} has the {aspect} {actual}, not {expected}"
                failures[name] = Outcome("wrong-gradient", detail, f"a gradient of the wrong {aspect}")
    return first_of(failures) if failures else None


def first_of(failures: Mapping[str, Outcome]) -> Outcome:
    """Return one failure for those of some inputs. It tells of the first, and names them all."""
    return replace(next(iter(failures.values())), wrong_inputs=tuple(failures))


def wrong_element(
    name: str,
    value: Value,
    index: int,
    actual: float | None,
    expected: float,
    source: str | Difference,
) -> Outcome:
    """Return the failure for one element. `source` is the difference that gave `expected`, or words for what did."""
    subscripts, is_imaginary = _locate(value, index)
    place = describe_place(name, value, index)
    expected_text = f"{expected + 0:.6g}"  # adding 0 turns -0.0 into 0.0
    if isinstance(source, Difference):
        difference, truth = source, f"differences give {expected_text}"
    else:
        difference, truth = None, f"{source} it is {expected_text}"
    if actual is None:
        element = Element(name, subscripts, None, expected_text, is_imaginary, difference)
        detail = f"{name} gets no gradient, but at {place} {truth}"
        return Outcome("wrong-gradient", detail, "no gradient", element=element)
    element = Element(name, subscripts, f"{actual + 0:.6g}", expected_text, is_imaginary, difference)
    detail = f"the gradient at {place} is {element.actual}, but {truth}"
    return Outcome("wrong-gradient", detail, WRONG_VALUE, element=element)


def wrong_scale(name: str, factor: float) -> Outcome:
    """Return the failure for a gradient that is off as a whole."""
    detail = f"over all its elements, the gradient of {name} is {factor:.4g} times what differences give"
    return Outcome("wrong-gradient", detail, WRONG_VALUE)


def describe_place(name: str, value: Value, index: int | None) -> str:
    """Return the expression for an element of a flat vector, or the name alone if there is no index."""
    if index is None:
        return name
    subscripts, is_imaginary = _locate(value, index)
    if value.pattern:
        name += ".values()"
    if subscripts:
        name += str(list(subscripts))
    if is_imaginary:
        name += ".imag"
    return name


def _locate(value: Value, index: int) -> tuple[tuple[int, ...], bool]:
    """Return the subscripts of an element of a flat vector, and whether it is an imaginary part."""
    position, part = divmod(index, 2 if value.is_complex else 1)
    return tuple(map(int, np.unravel_index(position, value.array.shape))), bool(part)
