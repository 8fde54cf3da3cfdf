"""numpy, as far as dtypes go: an array keeps its dtype and nothing else."""

from __future__ import annotations

from collections.abc import Callable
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

_NAMES = [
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
_SPELLINGS = {name: name for name in _NAMES} | {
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
# Functions that make an array: its default dtype, and the position of `dtype`.
_MAKERS: dict[str, tuple[str | None, int | None]] = {
    **{f"random.{name}": ("float64", None) for name in _RANDOM_FLOATS},
    **dict.fromkeys(("empty", "ones", "zeros"), ("float64", 1)),
    **dict.fromkeys(("eye", "linspace"), ("float64", None)),
    **dict.fromkeys(("argmax", "argmin", "argsort"), ("int64", None)),
    "random.integers": ("int64", 3),
    "random.randint": ("int64", 3),
    "random.random_integers": ("int64", None),
}
# Functions, and methods, whose result has the dtype of one argument: its position, and that of `dtype`.
_KEEPERS: dict[str, tuple[int, int | None]] = {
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
# Functions that keep a float dtype, if all the arrays that they get share it.
_ELEMENTWISE = frozenset(
    {"abs", "add", "clip", "cos", "divide", "dot", "exp", "log", "matmul", "maximum", "mean", "minimum", "multiply"}
    | {"negative", "power", "round", "sin", "sqrt", "square", "subtract", "tanh"}
)
_FAMILIES = {
    "numpy.complexfloating": ("complex",),
    "numpy.floating": ("float",),
    "numpy.integer": ("int", "uint"),
}
_REDUCERS: dict[str, Callable[..., Value]] = {"max": max, "min": min, "sum": sum}
_SCALAR_DTYPES: dict[type, str] = {bool: "bool", int: "int64", float: "float64"}
_COMPARISONS = ("<", "<=", ">", ">=")


class DType(Constant):
    """`np.float32`; or `np.dtype("float32")`, which also equals its name."""

    def __init__(self, name: str, is_instance: bool = False) -> None:
        self.name, self.is_instance = name, is_instance

    def __eq__(self, other: object) -> bool:
        if isinstance(other, DType):
            return other.name == self.name
        return self.is_instance and isinstance(other, str) and _SPELLINGS.get(other) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name if self.is_instance else f"<class 'numpy.{self.name}'>"

    def attribute(self, name: str) -> Value:
        return self.name if name in ("name", "__name__") else super().attribute(name)

    def called(self) -> Array:
        return Array(self.name)


@final
class Array(Unknown):
    reason, is_tame, may_be_none = "the contents of an array", True, False

    def __init__(self, dtype: str | None) -> None:
        self.dtype, self.is_telling = dtype, dtype is not None and dtype[0] not in "fc"  # neither float nor complex

    def attribute(self, name: str) -> Value:
        if name == "dtype" and self.dtype:
            return DType(self.dtype, is_instance=True)
        return Array(self.dtype) if name == "T" else Member(self, name)

    def item(self) -> Array:
        return Array(self.dtype)

    def operate(self, symbol: str, other: Value) -> Array:
        if symbol in _COMPARISONS:
            return Array("bool")
        is_float = self.dtype is not None and self.dtype.startswith("float")
        alike = type(other) is int or (type(other) is Array and other.dtype == self.dtype)
        keeps = (is_float and type(other) is float) or (
            alike and (is_float or (symbol != "/" and self.dtype != "bool"))
        )
        return Array(self.dtype if keeps else None)

    def merged(self, other: Unknown) -> Array | None:
        return Array(self.dtype) if type(other) is Array and other.dtype == self.dtype else None


def dtype_named(spelling: Value) -> str | None:
    if isinstance(spelling, DType):
        return spelling.name
    return _SPELLINGS.get(spelling if isinstance(spelling, str) else builtin_type_name(spelling) or "")


def dtype_of(vm: Machine, value: Value) -> str | None:
    """The dtype that `np.array(value)` would have."""
    vm.tick()
    if type(value) is Array:
        return value.dtype
    if type(value) is Member and value.name == "shape":
        return "int64"
    if isinstance(value, (tuple, Collection, range)):
        items = vm.cases(lambda: items_of(vm, value[:1] if type(value) is range else value))
        if isinstance(items, tuple) and items:
            found = {vm.agreed(item, lambda each: dtype_of(vm, each)) for item in items}
            return found.pop() if len(found) == 1 else None
    return _SCALAR_DTYPES.get(type(value))


def _with_dtype(vm: Machine, given: Value, default: Callable[[], str | None]) -> Value:
    if type(given) is not Either:
        return Array(default() if given is None else dtype_named(given))
    return vm.each(given, lambda each: _with_dtype(vm, each, default))


def _keep(vm: Machine, call: Invocation, source: int, position: int | None) -> Value:
    given, kept = call.get(position, "dtype", None), call.get(source)
    if isinstance(kept, (tuple, Collection)) and any(type(each) is not List for each in objects_in(parts_of(kept))):
        return Unknown("an array of objects", kept)
    return vm.each(kept, lambda each: _with_dtype(vm, given, lambda: dtype_of(vm, each)))


def numpy_model(name: str) -> Value:
    """The value of `numpy.<name>`, or ABSENT."""
    if name in _SPELLINGS:
        return DType(_SPELLINGS[name])
    if name in _MAKERS:
        default, position = _MAKERS[name]
        return Native(
            lambda vm, call: _with_dtype(vm, call.get(position, "dtype", None), lambda: default), may_pick=False
        )
    if name == "arange":
        return Native(lambda vm, call: _keep(vm, call.with_args([tuple(call.args[:3])]), 0, None))
    if name in _KEEPERS:
        return Native(lambda vm, call: _keep(vm, call, *_KEEPERS[name]))
    if name in _ELEMENTWISE or name == "where":
        return Native(lambda vm, call: _promote(vm, call.with_args(call.args[name == "where" :])))
    if name in _REDUCERS:
        return Native(lambda vm, call: _reduce(vm, name, call))
    return {"dtype": Native(_dtype), "issubdtype": Native(_is_sub_dtype)}.get(name, ABSENT)


def _promote(vm: Machine, call: Invocation) -> Array:
    operands = [each for each in call.args if not isinstance(each, (int, float))]
    found = {vm.agreed(each, lambda x: x.dtype if type(x) is Array else None) for each in operands}
    dtype = found.pop() if len(found) == 1 and "dtype" not in call.keywords else None
    return Array(dtype if dtype and dtype.startswith("float") else None)


def _reduce(vm: Machine, name: str, call: Invocation) -> Value:
    """Over a plain list of numbers these often decide which inputs a test has."""
    if len(call.args) == 1 and not call.keywords and isinstance(call.args[0], (tuple, Collection)):
        result = compute(vm, _REDUCERS[name], call.args)
        if type(result) in (int, float):
            return result
    return Array(None)


def _dtype(vm: Machine, call: Invocation) -> Value:
    name = dtype_named(vm.pick(call.get(0)))
    return DType(name, is_instance=True) if name else _unknown_dtype(vm, call)


def _unknown_dtype(vm: Machine, call: Invocation) -> Unknown:
    given = vm.pick(call.get(0))
    return Unknown("a dtype that is not known", is_free=isinstance(given, Unknown) and given.is_free, is_tame=True)


def _is_sub_dtype(vm: Machine, call: Invocation) -> Value:
    name, kind = dtype_named(vm.pick(call.get(0))), vm.pick(call.get(1))
    prefixes = _FAMILIES.get(kind.path) if type(kind) is External else dtype_named(kind)
    return name.startswith(prefixes) if name and prefixes else _unknown_dtype(vm, call)


def call_method(vm: Machine, method: Member, call: Invocation) -> Value:
    """The result of an array method, or ABSENT. Whatever has `astype` is taken for an array."""
    if method.name == "astype" or (method.name == "view" and (call.args or call.keywords)):
        return _with_dtype(vm, call.get(0, "dtype", None), lambda: "float64")
    if type(method.owner) is Array and method.name in _KEEPERS:
        return Array(method.owner.dtype)
    if type(method.owner) is Array and (maker := f"random.{method.name}") in _MAKERS:  # on numpy's random generator
        return vm.call(numpy_model(maker), call)
    return ABSENT
