"""Models numpy as far as dtypes go: an array keeps its dtype and nothing else."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import final

from no_grad_lint.analysis.interpreter.builtins import builtin_type_name
from no_grad_lint.analysis.interpreter.containers import compute, items_of
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    Collection,
    Constant,
    Either,
    External,
    Invocation,
    List,
    Member,
    Native,
    Unknown,
    Value,
    objects_in,
    parts_of,
)

_DTYPE_NAMES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
# Each way to name a dtype, with its canonical name.
_SPELLINGS = {name: name for name in _DTYPE_NAMES} | {
    "bool_": "bool",
    "complex": "complex128",
    "double": "float64",
    "float": "float64",
    "half": "float16",
    "int": "int64",
    "int_": "int64",
    "single": "float32",
}

_RANDOM_FLOATS = ["normal", "rand", "randn", "random", "random_sample", "ranf", "standard_normal", "uniform"]
# The functions that make a new array, each with its default dtype and the position of its `dtype` parameter.
_CONSTRUCTORS: dict[str, tuple[str | None, int | None]] = {
    **{f"random.{name}": ("float64", None) for name in _RANDOM_FLOATS},
    **dict.fromkeys(("empty", "ones", "zeros"), ("float64", 1)),
    **dict.fromkeys(("eye", "linspace"), ("float64", None)),
    **dict.fromkeys(("argmax", "argmin", "argsort"), ("int64", None)),
    "random.integers": ("int64", 3),
    "random.randint": ("int64", 3),
    "random.random_integers": ("int64", None),
}
# The functions and methods whose result has the dtype of one argument, each with the position of that argument and
# of its `dtype` parameter.
_DTYPE_PRESERVING: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("array", "asarray", "ascontiguousarray", "empty_like", "ones_like", "zeros_like"), (0, 1)),
    **dict.fromkeys(
        [
            "broadcast_to",
            "concatenate",
            "copy",
            "expand_dims",
            "flatten",
            "flip",
            "hstack",
            "ravel",
            "repeat",
            "reshape",
            "sort",
            "squeeze",
            "stack",
            "swapaxes",
            "tile",
            "transpose",
            "vstack",
            "random.choice",
            "random.permutation",
            "arange",
        ],
        (0, None),
    ),
    "full": (1, 2),
}
# The functions that keep a float dtype, if all the arrays that they get share it.
_ELEMENTWISE = frozenset(
    {"abs", "add", "clip", "cos", "divide", "dot", "exp", "log", "matmul", "maximum", "mean", "minimum", "multiply"}
    | {"negative", "power", "round", "sin", "sqrt", "square", "subtract", "tanh"}
)
# numpy's abstract types, each with the prefixes of the names of its dtypes.
_ABSTRACT_TYPES = {
    "numpy.complexfloating": ("complex",),
    "numpy.floating": ("float",),
    "numpy.integer": ("int", "uint"),
}
_REDUCERS: dict[str, Callable[..., Value]] = {"max": max, "min": min, "sum": sum}
_SCALAR_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64"}
_COMPARISONS = ("<", "<=", ">", ">=")


class DType(Constant):
    """A scalar type such as `np.float32` or, if `is_instance`, an `np.dtype("float32")`, which also equals its name."""

    def __init__(self, name: str, *, is_instance: bool = False) -> None:
        self.name = name
        self.is_instance = is_instance

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return other.name == self.name
        return self.is_instance and isinstance(other, str) and _SPELLINGS.get(other) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        if self.is_instance:
            return self.name
        return f"<class 'numpy.{self.name}'>"

    def attribute(self, name: str) -> Value:
        if name in ("name", "__name__"):
            return self.name
        return super().attribute(name)

    def called(self) -> Array:
        """Return the scalar that a call such as `np.float32(1)` makes."""
        return Array(self.name)


@final
class Array(Unknown):
    """A numpy array or scalar. `dtype` is the canonical name of its dtype, or None if that is not known."""

    reason = "the contents of an array"
    is_nonmutating = True
    may_be_none = False

    def __init__(self, dtype: str | None) -> None:
        self.dtype = dtype
        # An array that is neither float nor complex has no gradient, which may decide a fact.
        self.is_informative = dtype is not None and dtype[0] not in "fc"

    def attribute(self, name: str) -> Value:
        if name == "dtype" and self.dtype:
            return DType(self.dtype, is_instance=True)
        if name == "T":
            return Array(self.dtype)
        return Member(self, name)

    def item(self) -> Array:
        return Array(self.dtype)

    def operate(self, symbol: str, other: Value) -> Array:
        """Return the result of a binary operator, whose dtype is unknown wherever numpy might promote it."""
        if symbol in _COMPARISONS:
            return Array("bool")
        is_float = self.dtype is not None and self.dtype.startswith("float")
        if type(other) is int or (type(other) is Array and other.dtype == self.dtype):
            keeps_dtype = is_float or (symbol != "/" and self.dtype != "bool")
        else:
            keeps_dtype = is_float and type(other) is float
        return Array(self.dtype) if keeps_dtype else Array(None)

    def merged(self, other: Unknown) -> Array | None:
        if type(other) is Array and other.dtype == self.dtype:
            return Array(self.dtype)
        return None


def dtype_named(spelling: Value) -> str | None:
    """Return the canonical name of the dtype that a numpy type, a string or a built-in type stands for, if any."""
    if isinstance(spelling, DType):
        return spelling.name
    if isinstance(spelling, str):
        return _SPELLINGS.get(spelling)
    type_name = builtin_type_name(spelling)
    return _SPELLINGS.get(type_name) if type_name else None


def numpy_model(name: str) -> Value:
    """Return the model of `numpy.<name>`, or ABSENT."""
    if name in _SPELLINGS:
        return DType(_SPELLINGS[name])
    if name in _CONSTRUCTORS:
        return Native(partial(_construct, *_CONSTRUCTORS[name]), may_need_cases=False)
    if name == "arange":
        return Native(_arange)
    if name in _DTYPE_PRESERVING:
        return Native(partial(_preserve_dtype, *_DTYPE_PRESERVING[name]))
    if name in _ELEMENTWISE:
        return Native(partial(_elementwise, 0))
    if name == "where":  # its first argument is the condition
        return Native(partial(_elementwise, 1))
    if name in _REDUCERS:
        return Native(partial(_reduce, _REDUCERS[name]))
    if name == "dtype":
        return Native(_dtype)
    if name == "issubdtype":
        return Native(_issubdtype)
    return ABSENT


def call_array_method(vm: Machine, method: Member, call: Invocation) -> Value:
    """Return the result of an array's method, or ABSENT. Whatever has `astype` is taken for an array."""
    if method.name == "astype" or (method.name == "view" and (call.args or call.keywords)):
        return _new_array(vm, call.get(0, "dtype", None), lambda: "float64")
    if type(method.owner) is not Array:
        return ABSENT
    if method.name in _DTYPE_PRESERVING:
        return Array(method.owner.dtype)
    # A random generator passes for an `Array`, like the result of any numpy call that has no model.
    random_function = f"random.{method.name}"
    if random_function in _CONSTRUCTORS:
        return vm.call(numpy_model(random_function), call)
    return ABSENT


def _dtype_of(vm: Machine, value: Value) -> str | None:
    """Return the dtype that `np.array(value)` would have, or None if it is not known."""
    vm.tick()
    if type(value) is Array:
        return value.dtype
    if type(value) is Member and value.name == "shape":
        return "int64"
    if isinstance(value, (tuple, Collection, range)):
        sequence = value[:1] if type(value) is range else value
        items = vm.split_cases(lambda: items_of(vm, sequence))
        if isinstance(items, tuple) and items:
            dtype_of_item = partial(_dtype_of, vm)
            dtypes = {vm.common_answer(item, dtype_of_item) for item in items}
            return dtypes.pop() if len(dtypes) == 1 else None
    return _SCALAR_DTYPES.get(type(value))


def _new_array(vm: Machine, dtype_argument: Value, default_dtype: Callable[[], str | None]) -> Value:
    """Return an array of the dtype that an argument names, or of `default_dtype()` where the argument is None."""
    if type(dtype_argument) is Either:
        return vm.map_alternatives(dtype_argument, lambda alternative: _new_array(vm, alternative, default_dtype))
    if dtype_argument is None:
        return Array(default_dtype())
    return Array(dtype_named(dtype_argument))


def _construct(default_dtype: str | None, dtype_position: int | None, vm: Machine, call: Invocation) -> Value:
    """Model a function in `_CONSTRUCTORS`."""
    return _new_array(vm, call.get(dtype_position, "dtype", None), lambda: default_dtype)


def _preserve_dtype(source_position: int, dtype_position: int | None, vm: Machine, call: Invocation) -> Value:
    """Model a function in `_DTYPE_PRESERVING`."""
    dtype_argument = call.get(dtype_position, "dtype", None)
    source = call.get(source_position)
    if isinstance(source, (tuple, Collection)):
        objects = objects_in(parts_of(source))
        if any(type(part) is not List for part in objects):  # a nested list is only another dimension
            return Unknown("an array of objects", source)
    return vm.map_alternatives(
        source, lambda alternative: _new_array(vm, dtype_argument, lambda: _dtype_of(vm, alternative))
    )


def _arange(vm: Machine, call: Invocation) -> Value:
    """Model `np.arange`, whose result has the dtype that is given, or else that of its start, stop and step."""
    bounds = tuple(call.args[:3])
    return _preserve_dtype(0, 1, vm, call.with_args([bounds, *call.args[3:4]]))


def _elementwise(first_operand: int, vm: Machine, call: Invocation) -> Array:
    """Model `np.where` or a function in `_ELEMENTWISE`. Its operands are its arguments from `first_operand` on."""
    operands = [arg for arg in call.args[first_operand:] if not isinstance(arg, (int, float))]
    dtypes = {vm.common_answer(operand, _dtype_if_array) for operand in operands}
    if len(dtypes) == 1 and "dtype" not in call.keywords:
        dtype = dtypes.pop()
        if dtype and dtype.startswith("float"):
            return Array(dtype)
    return Array(None)


def _dtype_if_array(value: Value) -> str | None:
    return value.dtype if type(value) is Array else None


def _reduce(reducer: Callable[..., Value], vm: Machine, call: Invocation) -> Value:
    """Model a function in `_REDUCERS`.

    The result for a plain list of numbers is computed, because it often decides which inputs a test has.
    """
    if len(call.args) == 1 and not call.keywords and isinstance(call.args[0], (tuple, Collection)):
        result = compute(vm, reducer, call.args)
        if type(result) in (int, float):
            return result
    return Array(None)


def _dtype(vm: Machine, call: Invocation) -> Value:
    """Model `np.dtype`."""
    name = dtype_named(vm.current_alternative(call.get(0)))
    if name is None:
        return _unknown_dtype(vm, call)
    return DType(name, is_instance=True)


def _issubdtype(vm: Machine, call: Invocation) -> Value:
    """Model `np.issubdtype`."""
    name = dtype_named(vm.current_alternative(call.get(0)))
    supertype = vm.current_alternative(call.get(1))
    prefixes = _ABSTRACT_TYPES.get(supertype.path) if type(supertype) is External else dtype_named(supertype)
    if name is None or prefixes is None:
        return _unknown_dtype(vm, call)
    return name.startswith(prefixes)


def _unknown_dtype(vm: Machine, call: Invocation) -> Unknown:
    """Return an unknown result of a call about a dtype, which varies by run if its first argument does."""
    argument = vm.current_alternative(call.get(0))
    varies_by_run = isinstance(argument, Unknown) and argument.varies_by_run
    return Unknown("a dtype that is not known", varies_by_run=varies_by_run, is_nonmutating=True)
