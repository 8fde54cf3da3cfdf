"""Python's built-in names, as far as tests use them to build classes, inputs and sets."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import partial
from typing import Any

from no_grad_lint.interpreter.attributes import (
    declared_attribute,
    get_attribute,
    holders_of,
    set_attribute,
    undeclared_attribute,
)
from no_grad_lint.interpreter.containers import compute, extend, forget, items_of, put
from no_grad_lint.interpreter.definitions import make_class
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.methods import Method, make_dict
from no_grad_lint.interpreter.modules import force
from no_grad_lint.interpreter.operators import any_of, negate, truth
from no_grad_lint.interpreter.values import (
    ABSENT,
    ITEMS,
    OPEN,
    Bound,
    Call,
    Cells,
    Class,
    Collection,
    Descriptor,
    Dict,
    External,
    Function,
    Instance,
    List,
    Module,
    Native,
    Set,
    Super,
    Unknown,
    Value,
)


def _pure(function: Callable[..., Any]) -> Method:
    def run(vm: Machine, call: Call) -> Value:
        if call.more_args is not None or call.more_keywords is not None:
            return Unknown(f"the arguments of `{function.__name__}`")
        return compute(vm, function, call.args, **call.keywords)

    return run


def over_items(combine: Callable[..., Any]) -> Method:
    """A function of iterables that does not look into their items, as `zip` does not."""

    def run(vm: Machine, call: Call) -> Value:
        sequences = [items_of(vm, arg) for arg in call.args]
        unknown = next((each for each in sequences if isinstance(each, Unknown)), call.more_args)
        return List(tuple(combine(*sequences)) if unknown is None else unknown, call.site)

    return run


def _collection(kind: type[Collection]) -> Method:
    def run(vm: Machine, call: Call) -> Collection:
        source = vm.pick(call.get(0, default=()))
        return kind(items_of(vm, source), call.site, made_from=source)

    return run


def _tuple(vm: Machine, call: Call) -> Value:
    items = items_of(vm, call.get(0, default=()))
    return List(items, call.site) if isinstance(items, Unknown) else items  # at least it is not None


def _len(vm: Machine, call: Call) -> Value:
    items = items_of(vm, call.get(0))
    return items.another() if isinstance(items, Unknown) else len(items)


def _sorted(vm: Machine, call: Call) -> List:
    items, key = items_of(vm, call.get(0)), vm.pick(call.get(None, "key", None))
    if not isinstance(items, Unknown):
        ranks = items if key is None else tuple(vm.apply(key, item) for item in items)
        order = compute(vm, _order_of, (ranks, call.get(None, "reverse", False)))
        items = order if isinstance(order, Unknown) else tuple(items[index] for index in order)
    return List(items, call.site, made_from=call.get(0))


def _order_of(ranks: tuple[Any, ...], reverse: bool) -> tuple[int, ...]:
    return tuple(sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse))


def _enumerate(vm: Machine, call: Call) -> Value:
    start = vm.pick(call.get(1, "start", 0))
    if type(start) is not int:
        return List(Unknown("where `enumerate` starts"))
    return over_items(lambda items=(): enumerate(items, start))(vm, call.with_args(call.args[:1]))


def _map(vm: Machine, call: Call) -> Value:
    function = call.get(0)
    apply = over_items(lambda *sequences: (vm.apply(function, *row) for row in zip(*sequences, strict=False)))
    return apply(vm, call.with_args(call.args[1:]))


def _filter(vm: Machine, call: Call) -> List:
    test, items = call.get(0), items_of(vm, call.get(1))
    if isinstance(items, Unknown):
        return List(items)
    kept = List()
    for item in items:
        holds = truth(vm, item if test is None else vm.apply(test, item))
        vm.branch(holds, partial(extend, vm, kept, (item,)), lambda: None)
    return kept


def _next(vm: Machine, call: Call) -> Value:
    iterator = vm.pick(call.get(0))
    items = items_of(vm, iterator)
    if isinstance(items, Unknown) or type(iterator) is not List:
        return Unknown("an iterator that is not evaluated")
    vm.write(iterator, ITEMS, items[1:])
    return items[0] if items else vm.expect(call.get(1), "next")


def _any(vm: Machine, call: Call) -> Value:
    items = items_of(vm, call.get(0))
    return items if isinstance(items, Unknown) else any_of(vm, items)


def _all(vm: Machine, call: Call) -> Value:
    items = items_of(vm, call.get(0))
    return items if isinstance(items, Unknown) else negate(vm, any_of(vm, (negate(vm, item) for item in items)))


def _by_name(action: Callable[[Machine, Value, str, Call], Value]) -> Method:
    """One of the functions that take an object and the name of an attribute."""

    def run(vm: Machine, call: Call) -> Value:
        name = vm.pick(call.get(1))
        if isinstance(name, str):
            return action(vm, call.get(0), name, call)
        return name.another() if isinstance(name, Unknown) else Unknown("an attribute's name")

    return run


def _getattr(vm: Machine, owner: Value, name: str, call: Call) -> Value:
    return vm.expect(vm.or_else(get_attribute(vm, owner, name), lambda: call.get(2)), name)


def _hasattr(vm: Machine, owner: Value, name: str, call: Call) -> Value:
    owner = vm.pick(owner)
    if isinstance(owner, Unknown):
        return owner.another()
    if vm.pick(vm.each(declared_attribute(vm, owner, name), lambda found: found is not ABSENT)) is True:
        return True
    maybe = vm.pick(undeclared_attribute(vm, owner, name))
    return vm.question(("hasattr", owner, name), maybe) if isinstance(maybe, Unknown) else maybe is not ABSENT


def _setattr(vm: Machine, call: Call) -> None:
    owner, name = vm.pick(call.get(0)), vm.pick(call.get(1))
    if isinstance(name, str):
        set_attribute(vm, owner, name, call.get(2))
    elif isinstance(owner, Cells) and not isinstance(owner, (Collection, Dict)):
        put(vm, Dict.view(owner), name, call.get(2))
        forget(vm, owner, Unknown("a `setattr` whose name is not known"))


def _type(vm: Machine, call: Call) -> Value:
    first = vm.pick(call.get(0))
    if len(call.args) != 3:
        if type(first) is Instance:
            return first.cls
        return next((BUILTINS[name] for name, kind in _TYPES.items() if _is_exactly(first, kind)), Unknown("a type"))
    bases, namespace = items_of(vm, call.args[1]), vm.pick(call.args[2])
    bases = (bases,) if isinstance(bases, Unknown) else tuple(vm.pick(base) for base in bases)
    fallback = next((base.name for base in bases if type(base) is Class), "?")
    data = dict(namespace.data) if type(namespace) is Dict else {OPEN: Unknown("the attributes given to `type`")}
    data.pop("__name__", None)
    return make_class(vm, first if isinstance(first, str) else fallback, bases, data, call)


_TYPES: dict[str, type] = {
    "bool": bool,
    "int": int,
    "float": float,
    "complex": complex,
    "str": str,
    "tuple": tuple,
    "list": List,
    "set": Set,
    "frozenset": Set,
    "dict": Dict,
    "range": range,
    "type": Class,
}


def _is_exactly(value: Value, kind: type) -> bool:
    return isinstance(value, kind) and (kind is bool or type(value) is not bool)


def builtin_type_name(value: Value) -> str | None:
    return next((name for name in _TYPES if BUILTINS[name] is value), None)


def _isinstance(vm: Machine, call: Call) -> Value:
    value, wanted = vm.pick(call.get(0)), vm.pick(call.get(1))

    def is_a(kind: Value) -> Value:
        if isinstance(value, Unknown):
            if not value.may_be_none and builtin_type_name(kind) in ("str", "tuple", "list", "set", "dict"):
                return False
            return vm.question(("isinstance", value, id(kind)), value)
        if name := builtin_type_name(kind):
            return isinstance(value, _TYPES[name])
        if type(value) is Instance:
            return _is_subclass(value.cls, kind)
        is_library_class = type(kind) is External and not kind.path.startswith(("collections", "numbers", "typing"))
        return False if type(kind) is Class or is_library_class else Unknown("a type that is not evaluated")

    return any_of(vm, map(is_a, wanted if isinstance(wanted, tuple) else [wanted]))


def _issubclass(vm: Machine, call: Call) -> Value:
    cls, wanted = vm.pick(call.get(0)), vm.pick(call.get(1))
    return any_of(vm, (_is_subclass(cls, kind) for kind in (wanted if isinstance(wanted, tuple) else [wanted])))


def _is_subclass(cls: Value, kind: Value) -> Value:
    return kind in cls.mro if type(cls) is type(kind) is Class else Unknown("a type that is not evaluated")


def _callable(vm: Machine, call: Call) -> Value:
    value = vm.pick(call.get(0))
    if isinstance(value, (Unknown, Instance)):
        return Unknown("whether an object can be called")
    return isinstance(value, (Function, Bound, Native, Class))


def _super(vm: Machine, call: Call) -> Value:
    cls, receiver = vm.pick(call.get(0)), vm.pick(call.get(1))
    scope = call.scope
    if not call.args and scope is not None:
        receiver = vm.pick(scope.receiver)
        while scope is not None and (cls := scope.data.get("__class__")) is None:
            scope = scope.parent
    return Super(cls, receiver) if type(cls) is Class else Unknown("a `super()` whose class is not known")


def _vars(vm: Machine, call: Call) -> Value:
    if not call.args:
        return Dict.view(call.scope) if call.scope else Unknown("`locals()`")
    return vm.expect(get_attribute(vm, call.args[0], "__dict__"), "__dict__")


def _globals(vm: Machine, call: Call) -> Value:
    return Dict.view(call.scope.module) if call.scope else Unknown("`globals()`")


def _dir(vm: Machine, call: Call) -> List:
    owner = vm.pick(call.get(0))
    if not isinstance(owner, (Instance, Class, Module)):
        return List(Unknown("`dir()`"))
    return List(tuple(sorted({name for holder in holders_of(owner) for name in holder.data if isinstance(name, str)})))


def _eval(vm: Machine, call: Call) -> Value:
    """Only a variable's name is looked up."""
    name, scope = vm.pick(call.get(0)), call.scope if len(call.args) == 1 else None
    while isinstance(name, str) and scope is not None:
        if name in scope.data:
            return vm.expect(force(vm, scope.data[name]), name)
        scope = scope.parent
    return Unknown("`eval`, which is not evaluated")


def _exec(vm: Machine, call: Call) -> None:
    if call.scope is not None:
        forget(vm, call.scope.receiver, Unknown("`exec`, which is not evaluated"))
    if call.site is not None:
        vm.limits.setdefault(call.site, "`exec` is not evaluated")


def _descriptor(kind: str) -> Method:
    return lambda vm, call: Descriptor(kind, call.get(0, "fget"), call.get(1, "fset", None))


_FUNCTIONS: dict[str, Method] = {
    **{
        name: _pure(getattr(builtins, name))
        for name in [
            "abs",
            "chr",
            "complex",
            "divmod",
            "float",
            "int",
            "max",
            "min",
            "ord",
            "range",
            "repr",
            "str",
            "sum",
        ]
    },
    **{name: _descriptor(name) for name in ("classmethod", "property", "staticmethod")},
    "all": _all,
    "any": _any,
    "bool": lambda vm, call: truth(vm, call.get(0, default=False)),
    "callable": _callable,
    "delattr": lambda vm, call: _setattr(vm, call.with_args(call.args[:2])),
    "dict": make_dict,
    "dir": _dir,
    "enumerate": _enumerate,
    "eval": _eval,
    "exec": _exec,
    "filter": _filter,
    "frozenset": _collection(Set),
    "getattr": _by_name(_getattr),
    "globals": _globals,
    "hasattr": _by_name(_hasattr),
    "isinstance": _isinstance,
    "issubclass": _issubclass,
    "iter": _collection(List),
    "len": _len,
    "list": _collection(List),
    "locals": _vars,
    "map": _map,
    "next": _next,
    "print": lambda vm, call: None,
    "reversed": over_items(lambda items=(), *_: reversed(items)),
    "set": _collection(Set),
    "setattr": _setattr,
    "sorted": _sorted,
    "super": _super,
    "tuple": _tuple,
    "type": _type,
    "vars": _vars,
    "zip": over_items(zip),
}
BUILTINS: dict[str, Value] = {
    **{name: External(f"builtins.{name}") for name in dir(builtins) if not name.startswith("_")},
    **{name: Native(function) for name, function in _FUNCTIONS.items()},
    "True": True,
    "False": False,
    "None": None,
    "__file__": Unknown("`__file__`"),
    "__import__": External("builtins.__import__"),
}
