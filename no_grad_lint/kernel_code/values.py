"""What a walk knows of a variable or an expression."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple


class Null(NamedTuple):
    """A null pointer that stands for one of the kernel's outputs, or a list in which the item at hand is one."""

    output: str
    is_list: bool = False


class Functor(NamedTuple):
    """An object of a class, which may have a call operator."""

    class_name: str


class Truth(Enum):
    TRUE = auto()  # also a pointer that is not null
    FALSE = auto()
    OBSCURE = auto()  # it depends on a null pointer, in a way that was not followed


Value = Null | Functor | Truth | None  # None is a value that has nothing to do with the outputs
Variables = dict[str, Value]


def is_followed(value: Value) -> bool:
    return isinstance(value, (Null, Truth))


def truth_of(value: Value) -> Truth | None:
    if isinstance(value, Null):
        return None if value.is_list else Truth.FALSE
    return value if isinstance(value, Truth) else None


def negate(truth: Truth | None) -> Truth | None:
    if truth in (Truth.TRUE, Truth.FALSE):
        return Truth.FALSE if truth is Truth.TRUE else Truth.TRUE
    return truth


def item_of(value: Value) -> Value:
    if isinstance(value, Null) and value.is_list:
        return Null(value.output)
    return Truth.OBSCURE if value is Truth.OBSCURE else None


def join(one: Value, other: Value) -> Value:
    """Return what a variable holds after two paths. If it is a null pointer on only one, it is no longer followed."""
    return one if one == other else obscured([one, other])


def obscured(values: Sequence[Value]) -> Value:
    """Return the value of something that is computed from these in a way that is not followed."""
    return Truth.OBSCURE if any(isinstance(value, Null) or value is Truth.OBSCURE for value in values) else None
