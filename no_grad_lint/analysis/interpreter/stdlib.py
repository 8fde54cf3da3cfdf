"""Models of the few parts of the standard library that tests use to build their cases. The rest is unknown code."""

from __future__ import annotations

import itertools
import json
import math
from functools import partial

from no_grad_lint.analysis.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.analysis.interpreter.containers import is_concrete_key, items_of, pure, run_generator
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.handling import matches, run_suppressing
from no_grad_lint.analysis.interpreter.iteration import rearranging_model, reduce
from no_grad_lint.analysis.interpreter.loading import LOADERS
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.methods import make_dict, shallow_copy
from no_grad_lint.analysis.interpreter.operators import surely_lacks
from no_grad_lint.analysis.interpreter.records import RECORDS
from no_grad_lint.analysis.interpreter.reflection import REFLECTION
from no_grad_lint.analysis.interpreter.state import are_alike
from no_grad_lint.analysis.interpreter.subscripts import get_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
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
_NONMUTATING = frozenset(
    {"builtins", "enum", "json", "logging", "math", "os", "pathlib", "pickle", "platform", "re", "string", "struct"}
    | {"sys", "tempfile", "time", "warnings", "typing.TypeVar", "random"}
)
# The exceptions in those modules, which change, return or keep what they are given.
_MUTATING = ("random.choice", "random.choices", "random.sample", "random.shuffle", "sys.settrace", "sys.setprofile")
# The beginnings of the names whose values differ between runs, so that a test on one can really go either way.
_VARYING_PREFIXES = ("os.name", "platform.", "sys.argv", "sys.platform")
_COPY_HOOKS = ("__copy__", "__deepcopy__", "__getstate__", "__reduce__")


def first_argument(vm: Machine, call: Invocation) -> Value:
    """Model a function that returns its first argument, such as a decorator that changes nothing."""
    return call.get(0, default=None)


def _partial_model(*, is_method: bool) -> Method:
    """Return the model of `functools.partial` or, if `is_method`, of `partialmethod`.

    The latter passes its receiver before the fixed arguments.
    """
    receiver_count = 1 if is_method else 0

    def make_partial(vm: Machine, fixed: Invocation) -> Value:
        if fixed.unknown_args is not None or fixed.unknown_keywords is not None:
            return Unknown("the arguments of `partial`", *fixed.values)

        def run(vm: Machine, call: Invocation) -> Value:
            args = [*call.args[:receiver_count], *fixed.args[1:], *call.args[receiver_count:]]
            merged = call.with_args(args, fixed.keywords | call.keywords)
            if call.node is None:  # a test runner may be the caller, so the call is placed at the `partial(...)`
                merged.node = fixed.node
                merged.origin = fixed.origin
            return vm.call(fixed.get(0), merged)

        return Native(run, is_method=is_method, holds=fixed.values)

    return make_partial


def _wraps(vm: Machine, creation: Invocation) -> Native:
    """Model `functools.wraps`."""
    wrapped = creation.get(0)

    def decorate(vm: Machine, call: Invocation) -> Value:
        wrapper = call.get(0, default=None)
        if type(wrapped) is Function and type(wrapper) is Function:
            attributes = {**wrapped.data, "__wrapped__": wrapped}
            for name, value in attributes.items():
                vm.write(wrapper, name, value)
        return wrapper

    return Native(decorate, holds=creation.values)


def _copy(vm: Machine, value: Value, memo: dict[int, Value] | None) -> Value:
    """Model `copy.copy`, or `deepcopy` if there is a `memo`, which maps the ids of originals to their copies."""

    def copy_alternative(original: Value) -> Value:
        vm.tick()
        if memo is not None:
            if id(original) in memo:
                return memo[id(original)]
            if isinstance(original, tuple):
                return tuple(_copy(vm, item, memo) for item in original)
        if not all(surely_lacks(original, name) for name in _COPY_HOOKS):
            return escape(vm, Unknown("how an object is copied"), original)
        if isinstance(original, Instance):
            copy: Cells = Instance(original.cls, dict(original.data))
        elif isinstance(original, (Collection, Dict)):
            copy = shallow_copy(original)
        else:
            return original
        if memo is not None:
            memo[id(original)] = copy
            copy.data.update({key: _copy(vm, item, memo) for key, item in copy.data.items()})
        return copy

    return vm.map_alternatives(value, copy_alternative)


def _default_dict(vm: Machine, call: Invocation) -> Dict:
    mapping = make_dict(vm, call.with_args(call.args[1:]))
    mapping.default = call.get(0, default=None)
    return mapping


def _context_manager(vm: Machine, decoration: Invocation) -> Native:
    """Model `contextlib.contextmanager`. The block of the `with` runs at the generator's `yield`."""
    function = decoration.get(0)

    def make_manager(vm: Machine, call: Invocation) -> Manager:
        def around(block: Turn) -> Value:
            jump = Cells({RESULT: None})  # it is held back, since a jump out of the block lets the generator go on
            generator = vm.call(function, call)
            if type(generator) is not Generator:
                return block(escape(vm, Unknown("a context manager that is not evaluated"), generator))
            run_generator(vm, generator, lambda value: vm.write(jump, RESULT, block(value)), is_manager=True)
            return vm.narrow(jump.data[RESULT])

        return Manager(around, (function, *call.values))

    return Native(make_manager, is_method=True, holds=(function,))


def _null_context(vm: Machine, call: Invocation) -> Manager:
    return Manager(lambda block: block(first_argument(vm, call)), call.values)


def _suppress(vm: Machine, call: Invocation) -> Manager:
    kinds = tuple(call.args) if call.unknown_args is None else call.unknown_args

    def is_suppressed(exception: Value) -> Value:
        return matches(vm, exception, kinds)

    def around(block: Turn) -> Value:
        return run_suppressing(vm, partial(block, None), is_suppressed, lambda: None)

    return Manager(around)


def _cache(vm: Machine, call: Invocation) -> Value:
    """Model `functools.cache` and `lru_cache`, without caching: the function runs at every call.

    A real cache returns its first result again. If the two results may differ or be changed, both escape.
    """
    function = vm.current_alternative(call.get(0, default=None))
    if type(function) is not Function:
        if objects_in([function]):
            return escape(vm, Unknown("a cached function"), function)
        return Native(_cache)  # the arguments were options, as in `lru_cache(maxsize=None)`

    first_results: dict[tuple[object, ...], Value] = {}

    def run(vm: Machine, call: Invocation) -> Value:
        result = vm.call(function, call)
        key = tuple(arg if is_concrete_key(arg) else id(arg) for arg in call.values)
        first_result = first_results.setdefault(key, result)
        is_same = first_result is result or are_alike(first_result, result)
        if is_same and not objects_in([result]):
            return result
        return escape(vm, Unknown("a cached result"), first_result, result)

    return Native(run, is_method=True, holds=(function,))


def _cached_property(vm: Machine, decoration: Invocation) -> Value:
    getter = vm.current_alternative(decoration.get(0))
    if type(getter) is not Function:
        return Unknown("a cached property", getter)

    def get_and_store(vm: Machine, call: Invocation) -> Value:
        result = vm.call(getter, call)
        set_attribute(vm, call.get(0), getter.code.name, result)
        return result

    return Descriptor("cached_property", Native(get_and_store, holds=(getter,)))


def _getenv(vm: Machine, call: Invocation) -> Value:
    environ_get = get_attribute(vm, vm.external("os.environ"), "get")
    return vm.apply(environ_get, call.get(0, "key"), call.get(1, "default", None))


def _abstract_method(vm: Machine, call: Invocation) -> Value:
    function = call.get(0, default=None)
    if type(function) is Function:
        set_attribute(vm, function, "__isabstractmethod__", True)
    return function


def _asyncio_run(vm: Machine, call: Invocation) -> Value:
    """Model `asyncio.run`. A coroutine is modelled as a generator whose last item is its result."""
    return get_item(vm, items_of(vm, call.get(0)), -1)


_FUNCTIONS: dict[str, Method] = {
    "abc.abstractmethod": _abstract_method,
    "asyncio.run": _asyncio_run,
    "collections.OrderedDict": make_dict,
    "collections.defaultdict": _default_dict,
    "contextlib.contextmanager": _context_manager,
    "contextlib.nullcontext": _null_context,
    "contextlib.suppress": _suppress,
    "copy.copy": lambda vm, call: _copy(vm, call.get(0, default=None), memo=None),
    "copy.deepcopy": lambda vm, call: _copy(vm, call.get(0, default=None), memo={}),
    "functools.cache": _cache,
    "functools.cached_property": _cached_property,
    "functools.lru_cache": _cache,
    "functools.partial": _partial_model(is_method=False),
    "functools.partialmethod": _partial_model(is_method=True),
    "functools.reduce": reduce,
    "functools.wraps": _wraps,
    "itertools.chain": rearranging_model(itertools.chain, is_lazy=True),
    "itertools.combinations": rearranging_model(itertools.combinations, 1),
    "itertools.islice": rearranging_model(itertools.islice, 1, is_lazy=True),
    "itertools.permutations": rearranging_model(itertools.permutations, 1),
    "itertools.product": rearranging_model(itertools.product),
    "itertools.zip_longest": rearranging_model(itertools.zip_longest, is_lazy=True),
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
    """Return the value of a dotted name in the standard library, or ABSENT if nothing is known of it."""
    # These two can be written to, so each machine gets its own.
    if path == "sys.modules":
        return Dict({OTHER_KEYS: Unknown("a module that is not evaluated")})
    if path == "os.environ":
        return Dict(
            {OTHER_KEYS: Unknown("`os.environ`, which is not evaluated", varies_by_run=True, is_nonmutating=True)}
        )
    if path in _MODELS:
        return _MODELS[path]
    module = path.partition(".")[0]
    if module in _NONMUTATING or path in _NONMUTATING:
        return External(path, varies_by_run=path.startswith(_VARYING_PREFIXES), is_nonmutating=path not in _MUTATING)
    return ABSENT
