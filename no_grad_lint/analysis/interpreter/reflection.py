"""Models of the functions through which code reaches attributes, variables, frames and modules without naming them."""

from __future__ import annotations

import re
from collections.abc import Callable

from no_grad_lint.analysis.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.analysis.interpreter.containers import items_of, put
from no_grad_lint.analysis.interpreter.escape import escape, holders_of
from no_grad_lint.analysis.interpreter.loading import Loaded
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.modules import import_module
from no_grad_lint.analysis.interpreter.names import load
from no_grad_lint.analysis.interpreter.subscripts import get_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OTHER_KEYS,
    Class,
    Dict,
    External,
    Function,
    Instance,
    Invocation,
    List,
    Module,
    Native,
    Scope,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered.form import Name

# The class of stack frames. Any attribute that `_frames` does not set is unknown.
_FRAME = Class("frame", (), {OTHER_KEYS: Unknown("a frame", is_nonmutating=True)})


def _setattr(vm: Machine, call: Invocation) -> None:
    owner = vm.current_alternative(call.get(0))
    name = vm.current_alternative(call.get(1))
    value = call.get(2)
    if isinstance(name, str):
        set_attribute(vm, owner, name, value)
    elif isinstance(owner, (Instance, Class, Module)):
        put(vm, Dict.view(owner), name, value)
    else:
        escape(vm, Unknown("a `setattr` whose name is not known"), owner, value)


def _delattr(vm: Machine, call: Invocation) -> None:
    _setattr(vm, call.with_args(call.args[:2]))  # the missing value is ABSENT, which deletes


def _globals(vm: Machine, call: Invocation) -> Value:
    if call.scope is None:
        return Unknown("`globals()`")
    return Dict.view(call.scope.module)


def _vars(vm: Machine, call: Invocation) -> Value:
    """Model `vars(owner)`, and `vars()`, which is `locals()`."""
    if call.args:
        return get_attribute(vm, call.args[0], "__dict__")
    scope = call.scope
    if scope is None:
        return Unknown("`locals()`")
    if scope.parent and scope.kind != "class":
        return Dict(dict(scope.data))  # a copy, since writing to it does not change a function's variables
    return Dict.view(scope)


def _dir(vm: Machine, call: Invocation) -> List:
    """Model `dir(owner)`, which is unknown unless all the attributes of the owner are known."""
    owner = vm.current_alternative(call.get(0))
    if not isinstance(owner, (Instance, Class, Module)):
        return List(Unknown("`dir()`", is_nonmutating=True))
    names: set[str] = set()
    for holder in holders_of(owner):
        if OTHER_KEYS in holder.data:
            return List(Unknown("`dir()`", is_nonmutating=True))
        names.update(name for name in holder.data if isinstance(name, str))
    return List(tuple(sorted(names)))


def _exec_or_eval(vm: Machine, call: Invocation) -> Value:
    """Model `exec` and `eval`. A dotted name is looked up; other code may do anything with the variables it names."""
    text = vm.current_alternative(call.get(0))
    words = re.findall(r"\w+", text) if isinstance(text, str) else None
    if call.scope and words and len(call.args) == 1 and text == ".".join(words):
        value = load(vm, Name(words[0]), call.scope)
        for name in words[1:]:
            value = vm.expect(get_attribute(vm, value, name), name, AttributeError)
        return value
    reachable = _reachable_from(call.scope, words)
    why = External("builtins.exec")
    why.reason = "`exec` or `eval`, which is not evaluated"
    vm.library.call(vm, why, call)  # so that the library learns of it
    return escape(vm, why, *reachable, *call.values)


def _reachable_from(scope: Scope | None, names: list[str] | None) -> list[Value]:
    """Return what code that runs in a scope can reach by those names, or by any name if they are None."""
    if scope is None:
        return []
    values: list[Value] = []
    holder: Scope | None = scope
    while holder is not None:
        values += [value for name, value in holder.data.items() if names is None or name in names]
        holder = holder.parent
    if scope.parent is None:  # at the top level it can also assign to the module's variables
        values.append(scope.module)
    return values


def _importlib_import(vm: Machine, call: Invocation) -> Value:
    """Model `importlib.import_module`."""
    name = vm.current_alternative(call.get(0, "name"))
    if isinstance(name, str) and call.scope and all(map(str.isidentifier, name.split("."))):
        return import_module(vm, name, call.scope.module.path)
    module = Loaded("a module whose name is computed", *vm.modules.values())
    vm.library.call(vm, Loaded(module.reason), call.with_args([], {}))  # so that the library learns of the loading
    return module


def _builtin_import(vm: Machine, call: Invocation) -> Value:
    """Model `__import__`, which gives the package `a` for `a.b`, unless it is asked for names from the module."""
    module = _importlib_import(vm, call)
    name = vm.current_alternative(call.get(0, "name"))
    if not (isinstance(name, str) and "." in name):
        return module
    if call.get(3, "fromlist") is not ABSENT:
        return module
    return _importlib_import(vm, call.with_args([name.partition(".")[0]], {}))


def _frames(vm: Machine, call: Invocation) -> tuple[Value, ...]:
    """Return the frames of the call stack, innermost first.

    The last frame is unknown. It stands for all the callers that are not the program's own code, and for theirs.
    """
    frames: list[Value] = [Unknown("a frame that is not evaluated")]
    calling_scopes = [outer_call.scope for _, outer_call in vm.stack]
    for scope in (*calling_scopes, call.scope):
        if scope is None:  # the program did not make this call itself
            del frames[1:]
            continue
        attributes = {"f_back": frames[-1], "f_locals": Dict.view(scope), "f_globals": Dict.view(scope.module)}
        frames.append(Instance(_FRAME, attributes))
    return tuple(reversed(frames))


def _stack(vm: Machine, call: Invocation) -> List:
    """Model `inspect.stack`."""
    return List(tuple(map(_frame_info, _frames(vm, call))))


def _frame_info(frame: Value) -> Instance:
    """Return an `inspect.FrameInfo`. Of its six items, only the first, its `frame`, is known."""

    def item(vm: Machine, call: Invocation) -> Value:
        other_items = (Unknown("a frame"),) * 5
        return get_item(vm, (frame, *other_items), call.get(1))

    cls = Class("FrameInfo", (_FRAME,), {"__getitem__": Native(item, is_method=True)})
    return Instance(cls, {"frame": frame})


def _get_members(vm: Machine, call: Invocation) -> Value:
    """Model `inspect.getmembers`."""
    owner = vm.current_alternative(call.get(0))
    predicate = vm.current_alternative(call.get(1, "predicate", None))
    names = items_of(vm, _dir(vm, call))
    if isinstance(names, Unknown):
        return List(Unknown(names.reason, owner))
    pairs = []
    for name in names:
        value = vm.expect(get_attribute(vm, owner, str(name)), str(name), AttributeError)
        pairs.append((name, value))

    def is_wanted(vm: Machine, call: Invocation) -> Value:
        """Apply the predicate to the value in a pair of a name and a value."""
        if predicate is None:
            return True
        return vm.apply(predicate, get_item(vm, call.args[0], 1))

    wanted = vm.apply(vm.builtins["filter"], Native(is_wanted), tuple(pairs))
    return List(items_of(vm, wanted))


def _method_caller(vm: Machine, creation: Invocation) -> Native:
    """Model `operator.methodcaller`."""

    def run(vm: Machine, call: Invocation) -> Value:
        method = vm.apply(vm.builtins["getattr"], call.get(0), creation.get(0))
        return vm.call(method, creation.with_args(creation.args[1:]))

    return Native(run, holds=creation.values, is_reflective=True)


def _getter_model(get: Callable[[Machine, Value, Value], Value]) -> Method:
    """Return the model of `operator.attrgetter` or `operator.itemgetter`, given how it gets one key."""

    def make_getter(vm: Machine, creation: Invocation) -> Value:
        if creation.unknown_args is not None:
            return Unknown("a getter's keys")

        def run(vm: Machine, call: Invocation) -> Value:
            values = tuple(get(vm, call.get(0), vm.current_alternative(key)) for key in creation.args)
            return values[0] if len(values) == 1 else values

        return Native(run, holds=creation.values, is_reflective=get is _get_dotted_attribute)

    return make_getter


def _get_dotted_attribute(vm: Machine, owner: Value, path: Value) -> Value:
    """Return the attribute at a path such as "a.b", as `operator.attrgetter` does."""
    names = path.split(".") if isinstance(path, str) else [path]
    for name in names:
        owner = vm.apply(vm.builtins["getattr"], owner, name)
    return owner


def _type_test_model(value_type: type) -> Method:
    """Return the model of a function such as `inspect.isclass`, which tells whether a value has that type."""

    def has_type(value: Value) -> Value:
        if isinstance(value, Unknown):
            return value.derive()
        return type(value) is value_type

    return lambda vm, call: vm.map_alternatives(call.get(0), has_type)


REFLECTIVE_BUILTINS: dict[str, Method] = {
    "__import__": _builtin_import,
    "delattr": _delattr,
    "dir": _dir,
    "eval": _exec_or_eval,
    "exec": _exec_or_eval,
    "globals": _globals,
    "locals": _vars,
    "setattr": _setattr,
    "vars": _vars,
}
REFLECTION: dict[str, Method] = {
    "importlib.import_module": _importlib_import,
    "inspect.currentframe": lambda vm, call: _frames(vm, call)[0],
    "inspect.getmembers": _get_members,
    "inspect.isclass": _type_test_model(Class),
    "inspect.isfunction": _type_test_model(Function),
    "inspect.stack": _stack,
    "operator.attrgetter": _getter_model(_get_dotted_attribute),
    "operator.itemgetter": _getter_model(get_item),
    "operator.methodcaller": _method_caller,
    "sys._getframe": lambda vm, call: get_item(vm, _frames(vm, call), call.get(0, default=0)),
}
