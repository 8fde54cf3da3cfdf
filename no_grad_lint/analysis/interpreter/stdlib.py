"""The few parts of the standard library that tests use to build their cases. The rest is unknown code."""

from __future__ import annotations

import itertools
import json
import math
from functools import partial

from no_grad_lint.analysis.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.analysis.interpreter.containers import is_key, items_of, pure, run_generator
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.handling import matches, run_suppressing
from no_grad_lint.analysis.interpreter.iteration import combining, reduce
from no_grad_lint.analysis.interpreter.loading import LOADERS
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.methods import make_dict, shallow_copy
from no_grad_lint.analysis.interpreter.operators import get_item, is_plain
from no_grad_lint.analysis.interpreter.records import RECORDS
from no_grad_lint.analysis.interpreter.reflection import REFLECTION
from no_grad_lint.analysis.interpreter.state import are_alike
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
    RESULT,
    Bound,
    Cells,
    Class,
    Collection,
    Descriptor,
    Dict,
    External,
    Function,
    Generator,
    Instance,
    Invocation,
    Manager,
    Native,
    Turn,
    Unknown,
    Value,
    objects_in,
)

# Modules and names whose functions change no container that they are given, and whose contexts suppress nothing.
_TAME = frozenset(
    {"builtins", "enum", "json", "logging", "math", "os", "pathlib", "pickle", "platform", "re", "string", "struct"}
    | {"sys", "tempfile", "time", "warnings", "typing.TypeVar", "random"}
)
_NOT_TAME = ("random.choice", "random.choices", "random.sample", "random.shuffle", "sys.settrace", "sys.setprofile")
_FREE = ("os.name", "platform.", "sys.argv", "sys.platform")


def first_argument(vm: Machine, call: Invocation) -> Value:
    return call.get(0, default=None)


def _partial(is_method: bool) -> Method:
    def make(vm: Machine, fixed: Invocation) -> Value:
        def run(vm: Machine, call: Invocation) -> Value:
            receiver, rest = call.args[:is_method], call.args[is_method:]
            merged = call.with_args([*receiver, *fixed.args[1:], *rest], fixed.keywords | call.keywords)
            if call.node is None:  # a test runner may be the caller
                merged.node, merged.origin = fixed.node, fixed.origin
            return vm.call(fixed.get(0), merged)

        if fixed.more_args is not None or fixed.more_keywords is not None:
            return Unknown("the arguments of `partial`", *fixed.values)
        return Native(run, is_method, holds=fixed.values)

    return make


def _wraps(vm: Machine, wrapped: Invocation) -> Native:
    def decorate(vm: Machine, call: Invocation) -> Value:
        original, wrapper = wrapped.get(0), call.get(0, default=None)
        if type(original) is Function and type(wrapper) is Function:
            for name, value in {**original.data, "__wrapped__": original}.items():
                vm.write(wrapper, name, value)
        return wrapper

    return Native(decorate, holds=wrapped.values)


def _copy(vm: Machine, value: Value, copies: dict[int, Value] | None) -> Value:
    """Deep if `copies` is given, which keeps those made so far."""

    def one(value: Value) -> Value:
        vm.tick()
        if copies is not None and id(value) in copies:
            return copies[id(value)]
        if isinstance(value, tuple) and copies is not None:
            return tuple(_copy(vm, item, copies) for item in value)
        if not all(is_plain(value, name) for name in ("__copy__", "__deepcopy__", "__getstate__", "__reduce__")):
            return escape(vm, Unknown("how an object is copied"), value)
        if not isinstance(value, (Collection, Dict, Instance)):
            return value
        made = Instance(value.cls, dict(value.data)) if isinstance(value, Instance) else shallow_copy(value)
        if copies is not None:
            copies[id(value)] = made
            made.data.update({key: _copy(vm, item, copies) for key, item in made.data.items()})
        return made

    return vm.each(value, one)


def _default_dict(vm: Machine, call: Invocation) -> Dict:
    mapping = make_dict(vm, call.with_args(call.args[1:]))
    mapping.default = call.get(0, default=None)
    return mapping


def _context_manager(vm: Machine, decoration: Invocation) -> Native:
    function = decoration.get(0)

    def make(vm: Machine, call: Invocation) -> Manager:
        def around(inside: Turn) -> Value:
            outcome = Cells({RESULT: None})  # a jump out of the block lets the generator go on
            if type(generator := vm.call(function, call)) is not Generator:
                return inside(escape(vm, Unknown("a context manager that is not evaluated"), generator))
            run_generator(vm, generator, lambda value: vm.write(outcome, RESULT, inside(value)), is_manager=True)
            return vm.narrow(outcome.data[RESULT])

        return Manager(around, (function, *call.values))

    return Native(make, is_method=True, holds=(function,))


def _suppress(vm: Machine, call: Invocation) -> Manager:
    kinds = tuple(call.args) if call.more_args is None else call.more_args
    return Manager(
        lambda inside: run_suppressing(vm, partial(inside, None), lambda x: matches(vm, x, kinds), lambda: None)
    )


def _cache(vm: Machine, call: Invocation) -> Value:
    """A cached function runs less often, and gives its first result again, which matters if a result can change."""
    function = vm.pick(call.get(0, default=None))
    if type(function) is not Function:
        return Native(_cache) if not objects_in([function]) else escape(vm, Unknown("a cached function"), function)

    results: dict[tuple[object, ...], Value] = {}

    def run(vm: Machine, call: Invocation) -> Value:
        result = vm.call(function, call)
        first = results.setdefault(tuple(x if is_key(x) else id(x) for x in call.values), result)
        is_stable = (first is result or are_alike(first, result)) and not objects_in([result])
        return result if is_stable else escape(vm, Unknown("a cached result"), first, result)

    return Native(run, is_method=True, holds=(function,))


def _cached_property(vm: Machine, made: Invocation) -> Value:
    getter = vm.pick(made.get(0))
    if type(getter) is not Function:
        return Unknown("a cached property", getter)

    def get(vm: Machine, call: Invocation) -> Value:
        set_attribute(vm, call.get(0), getter.code.name, result := vm.call(getter, call))
        return result

    return Descriptor("cached_property", Native(get, holds=(getter,)))


def _getenv(vm: Machine, call: Invocation) -> Value:
    return vm.apply(
        get_attribute(vm, vm.external("os.environ"), "get"), call.get(0, "key"), call.get(1, "default", None)
    )


def _abstract_method(vm: Machine, call: Invocation) -> Value:
    if type(function := call.get(0, default=None)) is Function:
        set_attribute(vm, function, "__isabstractmethod__", True)
    return function


_FUNCTIONS: dict[str, Method] = {
    "abc.abstractmethod": _abstract_method,
    "asyncio.run": lambda vm, call: get_item(vm, items_of(vm, call.get(0)), -1),
    "collections.OrderedDict": make_dict,
    "collections.defaultdict": _default_dict,
    "contextlib.contextmanager": _context_manager,
    "contextlib.nullcontext": lambda vm, call: Manager(lambda inside: inside(first_argument(vm, call)), call.values),
    "contextlib.suppress": _suppress,
    "copy.copy": lambda vm, call: _copy(vm, call.get(0, default=None), None),
    "copy.deepcopy": lambda vm, call: _copy(vm, call.get(0, default=None), {}),
    "functools.cache": _cache,
    "functools.cached_property": _cached_property,
    "functools.lru_cache": _cache,
    "functools.partial": _partial(is_method=False),
    "functools.partialmethod": _partial(is_method=True),
    "functools.reduce": reduce,
    "functools.wraps": _wraps,
    "itertools.chain": combining(itertools.chain, is_lazy=True),
    "itertools.combinations": combining(itertools.combinations, 1),
    "itertools.islice": combining(itertools.islice, 1, is_lazy=True),
    "itertools.permutations": combining(itertools.permutations, 1),
    "itertools.product": combining(itertools.product),
    "itertools.zip_longest": combining(itertools.zip_longest, is_lazy=True),
    "json.loads": pure(json.loads),
    "math.ceil": pure(math.ceil),
    "math.floor": pure(math.floor),
    "os.getenv": _getenv,
    "sys.exit": lambda vm, call: vm.throw(Instance(EXCEPTIONS["SystemExit"])),
    "types.MappingProxyType": first_argument,
    "types.MethodType": lambda vm, call: Bound(call.get(0), call.get(1)),
    "typing.cast": lambda vm, call: call.get(1, "val", None),
}
_MODELS: dict[str, Value] = {
    **RECORDS,
    **{path: Native(function) for path, function in _FUNCTIONS.items()},
    **{path: Native(function, is_reflective=True) for path, function in (REFLECTION | LOADERS).items()},
    **{path: Class(path, (), {}) for path in ("abc.ABC", "typing.Generic", "typing.Protocol")},
    "typing.TYPE_CHECKING": False,
}


def standard_model(path: str) -> Value:
    if path == "sys.modules":
        return Dict({OPEN: Unknown("a module that is not evaluated")})
    if path == "os.environ":
        return Dict({OPEN: Unknown("`os.environ`, which is not evaluated", is_free=True, is_tame=True)})
    if path in _MODELS:
        return _MODELS[path]
    if path.partition(".")[0] in _TAME or path in _TAME:
        return External(path, is_free=path.startswith(_FREE), is_tame=path not in _NOT_TAME)
    return ABSENT
