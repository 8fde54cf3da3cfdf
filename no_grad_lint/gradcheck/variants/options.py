"""The kinds that set a function's options: its flags, its strings and its optional arguments."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from no_grad_lint.gradcheck.numerics.differences import signed_noise
from no_grad_lint.gradcheck.running.nests import leaves
from no_grad_lint.gradcheck.running.sample import Sample, Slot
from no_grad_lint.gradcheck.running.signatures import (
    AXIS,
    in_declared_order,
    parameter_name,
    parameters_of,
    with_defaults,
)
from no_grad_lint.gradcheck.running.values import Value
from no_grad_lint.gradcheck.variants.conventions import allowing_for_switch
from no_grad_lint.gradcheck.variants.declarations import declared_strings, declared_types
from no_grad_lint.gradcheck.variants.values import is_triangular
from no_grad_lint.gradcheck.variants.variant import Variant

Item = TypeVar("Item")

# These say what a result is called, where it goes or that no backward will follow, and not what is computed.
_NO_OPTION = re.compile(r"(\w+_)?(name|dtype|device|place)|out|is_test")
_NO_TYPES = {"paddle", "typing", "None", "Optional", "optional", "ForwardRef"}  # words that may surround a type
_INDEX = re.compile(r"\w+_(idx|index)")
_LAYOUT = re.compile(r"N[CDHLW]{2,4}")


class Option(NamedTuple):
    """Another value for one parameter."""

    words: str
    name: str
    apply: Callable[[Sample], list[Sample]]  # gives the ways to set it, the likeliest first
    is_switch: bool = True  # a flag or a string, which may be meant to give another gradient than the derivative
    is_guess: bool = False  # a tensor whose shape is guessed


def flipped_flag(sample: Sample) -> Iterator[Variant]:
    return (variant_with(sample, [option]) for option in _flags(sample))


def other_choice(sample: Sample) -> Iterator[Variant]:
    return (variant_with(sample, [option]) for option in choices(sample))


def optional_argument(sample: Sample) -> Iterator[Variant]:
    return (variant_with(sample, [option]) for option in _optionals(sample))


def two_options(sample: Sample) -> Iterator[Variant]:
    """Pairs of flags, neighbours first, take turns with pairs of a flag and an optional argument or a choice."""
    flags = list(_flags(sample))
    of_flags = [pair for gap in range(1, len(flags)) for pair in zip(flags, flags[gap:])]
    with_others = [(other, flag) for other in (*_optionals(sample), *choices(sample)) for flag in flags]
    return (variant_with(sample, pair) for pair in _in_turns([of_flags, with_others]))


def variant_with(sample: Sample, options: Sequence[Option]) -> Variant:
    def applying(chosen: Sequence[Option]) -> list[Sample]:
        samples = [sample]
        for option in chosen:
            samples = [way for each in samples for way in option.apply(each)]
        return samples

    def is_valid(original: Sample, varied: Sample) -> bool:
        guessed = [option.name for option in options if option.is_guess]
        return all(_has_shape_checked(varied, name) for name in guessed)

    def finish(original: Sample, varied: Sample) -> Sample:
        for switch in filter(lambda option: option.is_switch, options):
            unswitched = applying([other for other in options if other is not switch])[0]
            varied = allowing_for_switch(original, unswitched, varied)
        return varied

    return Variant(", ".join(option.words for option in options), applying(options), is_valid, finish)


def choices(sample: Sample) -> Iterator[Option]:
    """The parameters take turns, so that one with many strings does not crowd out the others."""
    return _in_turns([list(_choices_of(sample, key, name, given)) for key, name, given in _parameters(sample)])


def _in_turns(lists: Sequence[Sequence[Item]]) -> Iterator[Item]:
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*lists)))


def _choices_of(sample: Sample, key: int | str, name: str, given: Any) -> Iterator[Option]:
    if given is None and "bool" in declared_types(sample.function, name):
        yield from (_flag(key, name, value) for value in (True, False))
    elif given is None or isinstance(given, str):
        for value in declared_strings(sample.function, name, given):
            if value == given:
                continue
            if not _LAYOUT.fullmatch(value):
                yield Option(f"{name}={value!r}", name, functools.partial(_set, key, value))
                continue
            old = given or "NC" + value[1:].replace("C", "")  # the channels come first unless it says otherwise
            if sorted(value) == sorted(old) and len(value) == sample.values[sample.inputs[0]].array.ndim:
                yield Option(f"{name}={value!r}", name, functools.partial(_set_layout, key, old, value))


def _flags(sample: Sample) -> Iterator[Option]:
    return (_flag(key, name, not given) for key, name, given in _parameters(sample) if type(given) is bool)


def _flag(key: int | str, name: str, value: bool) -> Option:
    is_triangle = name in ("upper", "lower")  # it says which triangle a matrix has
    return Option(f"{name}={value}", name, functools.partial(_set_triangle if is_triangle else _set, key, value))


def _optionals(sample: Sample) -> Iterator[Option]:
    """A value is derived for a tensor, an axis or an index. A bound or a rate could be anything, and gets none."""
    optional = {parameter.name for parameter in parameters_of(sample.function) if parameter.default is None}
    for key, name, given in _parameters(sample):
        if name not in optional or isinstance(given, (bool, str)):
            continue
        types = declared_types(sample.function, name)
        if given is not None:
            if _leave_out(key, sample)[0].inputs:
                yield Option(f"{name} is left out", name, functools.partial(_leave_out, key), is_switch=False)
        elif AXIS.fullmatch(name) and _first_shape(sample):
            yield Option(f"{name}=-1", name, functools.partial(_set, key, -1), is_switch=False)
        elif _INDEX.fullmatch(name) and "int" in types:
            integers = [value.array for value in sample.tensor_arguments.values() if value.is_integer]
            index = int(next((array.flat[-1] for array in integers if array.size), 0))
            yield Option(f"{name}={index}", name, functools.partial(_set, key, index), is_switch=False)
        elif types - _NO_TYPES == {"Tensor"} and name not in sample.values:
            give = functools.partial(_give, key, name)
            yield Option(f"{name} is given", name, give, is_switch=False, is_guess=True)


def _parameters(sample: Sample) -> Iterator[tuple[int | str, str, Any]]:
    """Yield the key, the name and the value of each option, whether it is given or has its default."""
    for key, value in with_defaults(sample.function, sample.arguments).items():
        name = parameter_name(sample.function, key)
        if not _NO_OPTION.fullmatch(name):
            yield key, name, value


def _first_shape(sample: Sample) -> tuple[int, ...]:
    return sample.values[sample.inputs[0]].shape


def _set(key: int | str, value: object, sample: Sample) -> list[Sample]:
    return [sample.with_arguments({key: value})]


def _set_triangle(key: int | str, value: bool, sample: Sample) -> list[Sample]:
    arrays = {name: tensor.array for name, tensor in sample.tensor_arguments.items()}
    transposed = {name: array.swapaxes(-1, -2) for name, array in arrays.items() if is_triangular(array)}
    return _set(key, value, sample.holding(transposed))


def _set_layout(key: int | str, old: str, new: str, sample: Sample) -> list[Sample]:
    """Move the axes of the first input. A filter keeps its own layout, even if it has that input's shape."""
    first = sample.inputs[0]
    moved = sample.values[first].array.transpose([old.index(letter) for letter in new])
    return _set(key, new, sample.holding({first: moved}))


def _leave_out(key: int | str, sample: Sample) -> list[Sample]:
    arguments = {**sample.arguments, key: None}
    kept = {leaf.name for _, leaf in leaves(arguments) if isinstance(leaf, Slot)}.union(sample.layers.tensors)
    values = {name: value for name, value in sample.values.items() if name in kept}
    inputs = tuple(name for name in sample.inputs if name in kept)
    return [replace(sample, arguments=arguments, values=values, inputs=inputs)]


def _give(key: int | str, name: str, sample: Sample) -> list[Sample]:
    """Try a vector for each size that the call has, as a bias is, and then the shape of each of its tensors."""
    shapes = [value.shape for value in sample.tensor_arguments.values()]
    vectors = [(size,) for shape in shapes for size in shape]
    arguments = in_declared_order(sample.function, {**sample.arguments, key: Slot(name)})
    samples = []
    for shape in dict.fromkeys([*vectors, *shapes] or [()]):
        value = Value(np.zeros(shape), sample.dtype, sample.device).holding(abs(signed_noise(7, shape)))
        values, inputs = {**sample.values, name: value}, (*sample.inputs, name)
        given = replace(sample, values=values, inputs=inputs).with_conventions(may_be_constant=name)
        samples.append(replace(given, arguments=arguments))
    return samples


def _has_shape_checked(sample: Sample, name: str) -> bool:
    """Tell whether the forward refuses a longer tensor. One that takes any shape vouches for none."""
    array = sample.values[name].array
    try:
        longer = sample.holding({name: np.concatenate([np.atleast_1d(array)] * 3, -1)})
        longer.bound.evaluate()
    except Exception:
        return True
    return False
