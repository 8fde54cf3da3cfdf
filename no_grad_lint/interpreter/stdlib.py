"""The few parts of the standard library that tests use to build their cases."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from no_grad_lint.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.interpreter.builtins import over_items
from no_grad_lint.interpreter.containers import NotConcrete, compute, to_python, too_large
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.methods import Method, make_dict, shallow_copy
from no_grad_lint.interpreter.modules import import_module
from no_grad_lint.interpreter.records import record_models
from no_grad_lint.interpreter.reflection import REFLECTION
from no_grad_lint.interpreter.values import (
    ABSENT,
    ITEMS,
    MAX_ITEMS,
    OPEN,
    Call,
    Collection,
    Dict,
    Function,
    List,
    Native,
    Unknown,
    Value,
)


def first_argument(vm: Machine, call: Call) -> Value:
    return call.get(0, default=None)


def _partial(is_method: bool) -> Method:
    def make(vm: Machine, fixed: Call) -> Native:
        def run(vm: Machine, call: Call) -> Value:
            receiver, rest = call.args[:is_method], call.args[is_method:]
            merged = call.with_args([*receiver, *fixed.args[1:], *rest], fixed.keywords | call.keywords)
            if fixed.more_args is not None or fixed.more_keywords is not None:
                merged.more_keywords = Unknown("the arguments of `partial`")
            merged.site = call.site or fixed.site  # unittest itself may be the caller
            return vm.call(fixed.get(0), merged)

        return Native(run, is_method, hides_a_call=True)

    return make


def _wraps(vm: Machine, wrapped: Call) -> Native:
    def decorate(vm: Machine, call: Call) -> Value:
        original, wrapper = wrapped.get(0), call.get(0, default=None)
        if type(original) is type(wrapper) is Function:
            vm.write(wrapper, "__name__", original.data.get("__name__", ABSENT))
        return wrapper

    return Native(decorate)


def _deep_copy(vm: Machine, value: Value) -> Value:
    vm.tick()

    def copy(value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(_deep_copy(vm, item) for item in value)
        copied = shallow_copy(vm, value)
        if isinstance(copied, (Collection, Dict)):
            copied.data.update({key: _deep_copy(vm, item) for key, item in copied.data.items()})
        return copied

    return vm.each(value, copy)


def _default_dict(vm: Machine, call: Call) -> Dict:
    mapping = make_dict(vm, call.with_args(call.args[1:]))
    mapping.default = call.get(0, default=None)
    return mapping


def _combinatoric(function: Callable[..., Any], iterables: int | None = 1) -> Method:
    def run(vm: Machine, call: Call) -> Value:
        try:
            sizes = [to_python(vm, size) for size in call.args[iterables:]] if iterables else []
            keywords = {name: to_python(vm, size) for name, size in call.keywords.items()}
        except NotConcrete as error:
            return List(error.unknown)
        if not all(type(size) is int and 0 <= size <= 16 for size in (*sizes, *keywords.values())):
            return List(too_large())
        combine = over_items(lambda *items: itertools.islice(function(*items, *sizes, **keywords), MAX_ITEMS + 1))
        try:
            result = combine(vm, call.with_args(call.args[:iterables]))
        except TypeError:
            return Unknown(f"a call to `{function.__name__}` that fails")
        items = result.data[ITEMS]
        return List(too_large()) if isinstance(items, tuple) and len(items) > MAX_ITEMS else result

    return run


def _abstract_method(vm: Machine, call: Call) -> Value:
    set_attribute(vm, call.get(0), "__isabstractmethod__", True)
    return call.get(0, default=None)


def _patch_object(vm: Machine, call: Call) -> Unknown:
    """When the patch is in force is not followed, so from here on the attribute may have either value."""
    why = Unknown("`mock.patch.object`")
    owner, name = vm.pick(call.get(0, "target")), vm.pick(call.get(1, "attribute"))
    if isinstance(name, str) and not isinstance(owner, Unknown):
        vm.fork(object(), partial(set_attribute, vm, owner, name, call.get(2, "new", why.another())), lambda: None)
    return why


def _patch_dict(vm: Machine, call: Call) -> Unknown:
    if type(mapping := vm.pick(call.get(0, "in_dict"))) is Dict:
        update = get_attribute(vm, mapping, "update")
        vm.fork(object(), partial(vm.call, update, call.with_args(call.args[1:2])), lambda: None)
    return Unknown("`mock.patch.dict`")


def _import_module(vm: Machine, call: Call) -> Value:
    name = vm.pick(call.get(0, "name"))
    if isinstance(name, str) and call.scope is not None and all(map(str.isidentifier, name.split("."))):
        return import_module(vm, name, call.scope.module.path)
    return Unknown("a module whose name is computed")


def _math(function: Callable[..., Any]) -> Method:
    return lambda vm, call: compute(vm, function, call.args)


_FUNCTIONS: dict[str, Method] = {
    "abc.abstractmethod": _abstract_method,
    "collections.OrderedDict": make_dict,
    "collections.defaultdict": _default_dict,
    "contextlib.contextmanager": first_argument,
    "copy.copy": lambda vm, call: shallow_copy(vm, vm.pick(call.get(0, default=None))),
    "copy.deepcopy": lambda vm, call: _deep_copy(vm, call.get(0, default=None)),
    "functools.cached_property": lambda vm, call: vm.call(vm.builtins["property"], call),
    "functools.partial": _partial(is_method=False),
    "functools.partialmethod": _partial(is_method=True),
    "functools.wraps": _wraps,
    "importlib.import_module": _import_module,
    "itertools.chain": _combinatoric(itertools.chain, iterables=None),
    "itertools.combinations": _combinatoric(itertools.combinations),
    "itertools.permutations": _combinatoric(itertools.permutations),
    "itertools.product": _combinatoric(itertools.product, iterables=None),
    "math.ceil": _math(math.ceil),
    "math.floor": _math(math.floor),
    "typing.cast": lambda vm, call: call.get(1, "val", None),
    "unittest.mock.patch.dict": _patch_dict,
    "unittest.mock.patch.object": _patch_object,
    # A skip depends on the device, so the test is judged as if it ran.
    **dict.fromkeys(
        ("unittest.skip", "unittest.skipIf", "unittest.skipUnless"), lambda vm, call: Native(first_argument)
    ),
}


def standard_models() -> dict[str, Value]:
    """New for each evaluation, since programs change `sys.modules`."""
    modules = Dict({OPEN: Unknown("a module that is not evaluated")})
    return {
        "sys.modules": modules,
        **record_models(),
        **{path: Native(function) for path, function in (_FUNCTIONS | REFLECTION).items()},
    }
