"""Orders classes so that the first few reach as many branches of a kernel as they can."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping

from no_grad_lint.probe.runner.messages import CheckCall
from no_grad_lint.probe.targets import HALF_PRECISION

Pattern = frozenset[tuple[Hashable, ...]]

_LARGE = 20_000  # elements


def by_pattern(classes: Mapping[str, CheckCall]) -> list[list[str]]:
    """Return the classes of each pattern, the fittest first. Each pattern adds the most to those before it."""
    groups: defaultdict[Pattern, list[str]] = defaultdict(list)
    # Ties keep the order of the file, which has its simple cases first.
    for name in sorted(classes, key=lambda name: _cost(classes[name])):
        groups[frozenset(_features(classes[name]))].append(name)
    ordered: list[list[str]] = []
    seen: Pattern = frozenset()
    while groups:
        if seen:
            pattern = max(groups, key=lambda features: _novelty(features - seen))
        else:
            pattern = next(iter(groups))
        seen |= pattern
        ordered.append(groups.pop(pattern))
    return ordered


def _novelty(features: Pattern) -> int:
    """Weigh new features. Attributes count less, since many only restate the shapes or mean nothing to the kernel."""
    return sum(1 if kind == "attribute" else 2 for kind, *_ in features)


def _features(check_call: CheckCall) -> Iterator[tuple[Hashable, ...]]:
    """Yield what is likely to choose a branch in a kernel."""
    variables = check_call.variables
    lengths = Counter(variable.slot for variable in variables)
    shapes = list(dict.fromkeys(variable.shape for variable in variables if variable.is_float))
    yield "api", check_call.api
    yield "inputs", *sorted((slot, min(length, 3)) for slot, length in lengths.items())
    yield "broadcast", *dict.fromkeys(tuple(min(size, 2) for size in shape) for shape in shapes)
    yield "same shapes", len(shapes) == 1
    yield "complex", any(variable.dtype.startswith("complex") for variable in variables)
    for variable in variables:
        yield "rank", variable.slot, len(variable.shape)
        yield "least size", variable.slot, min([*variable.shape, 2])
    for name, kind in check_call.attributes.items():
        yield "attribute", name, kind


def _cost(check_call: CheckCall) -> tuple[bool, ...]:
    """Return a sort key by which small, real classes in float64 come first."""
    dtypes = {variable.dtype for variable in check_call.variables}
    is_half = not dtypes.isdisjoint(HALF_PRECISION)
    is_complex = not dtypes.isdisjoint({"complex64", "complex128"})
    is_large = sum(math.prod(variable.shape) for variable in check_call.variables) > _LARGE
    is_narrow = dtypes.isdisjoint({"float64", "complex128"})
    return is_half, is_complex, is_large, is_narrow
