"""The functions through which code gets at what it does not name: attributes, variables, frames and modules."""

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
from no_grad_lint.analysis.interpreter.operators import get_item
from no_grad_lint.analysis.interpreter.values import (
    OPEN,
    Class,
    Dict,
    External,
    Function,
    Instance,
    Invocation,
    List,
    Module,
    Native,
    Unknown,
    Value,
)
from no_grad_lint.analysis.lowered.form import Name

_FRAME = Class("frame", (), {OPEN: Unknown("a frame", is_tame=True)})


def _setattr(vm: Machine, call: Invocation) -> None:
    owner, name, value = vm.pick(call.get(0)), vm.pick(call.get(1)), call.get(2)
    if isinstance(name, str):
        set_attribute(vm, owner, name, value)
    elif isinstance(owner, (Instance, Class, Module)):
        put(vm, Dict.view(owner), name, value)
    else:
        escape(vm, Unknown("a `setattr` whose name is not known"), owner, value)


def _vars(vm: Machine, call: Invocation) -> Value:
    if not call.args:
        if call.scope and call.scope.parent and call.scope.kind != "class":
            return Dict(dict(call.scope.data))  # a function's variables do not change with it
        return Dict.view(call.scope) if call.scope else Unknown("`locals()`")
    return get_attribute(vm, call.args[0], "__dict__")


def _dir(vm: Machine, call: Invocation) -> List:
    owner = vm.pick(call.get(0))
    if not isinstance(owner, (Instance, Class, Module)) or any(OPEN in each.data for each in holders_of(owner)):
        return List(Unknown("`dir()`", is_tame=True))
    return List(tuple(sorted({name for holder in holders_of(owner) for name in holder.data if isinstance(name, str)})))


def _run_text(vm: Machine, call: Invocation) -> Value:
    """`exec` and `eval`. A dotted name is looked up; other code may do anything with the variables that it names."""
    text, scope = vm.pick(call.get(0)), call.scope
    words = re.findall(r"\w+", text) if isinstance(text, str) else None
    if scope and words and len(call.args) == 1 and text == ".".join(words):
        value = load(vm, Name(words[0]), scope)
        for word in words[1:]:
            value = vm.expect(get_attribute(vm, value, word), word, AttributeError)
        return value
    visible: list[Value] = []
    while scope:
        visible += [value for name, value in scope.data.items() if words is None or name in words]
        visible += [scope.module] if scope.parent is None and call.scope is scope else []
        scope = scope.parent
    why = External("builtins.exec")
    why.reason = "`exec` or `eval`, which is not evaluated"
    vm.library.call(vm, why, call)
    return escape(vm, why, *visible, *call.values)


def _import(vm: Machine, call: Invocation) -> Value:
    name = vm.pick(call.get(0, "name"))
    if isinstance(name, str) and call.scope and all(map(str.isidentifier, name.split("."))):
        return import_module(vm, name, call.scope.module.path)
    loaded = Loaded("a module whose name is computed", *vm.modules.values())
    vm.library.call(vm, Loaded(loaded.reason), call.with_args([], {}))  # so that it learns of the loading
    return loaded


def _frames(vm: Machine, call: Invocation) -> tuple[Value, ...]:
    """The innermost first. What lies beyond a call that the program does not make itself is unknown."""
    frames: list[Value] = [Unknown("a frame that is not evaluated")]
    for scope in (*(outer.scope for _, outer in vm.stack), call.scope):
        if scope is None:
            del frames[1:]
            continue
        names = {"f_locals": Dict.view(scope), "f_globals": Dict.view(scope.module)}
        frames.append(Instance(_FRAME, {"f_back": frames[-1], **names}))
    return tuple(reversed(frames))


def _stack(vm: Machine, call: Invocation) -> List:
    """Of a frame's record, only the frame is known: as its first item, and as `frame`."""

    def record(frame: Value) -> Instance:
        item = Native(lambda vm, call: get_item(vm, (frame, *[Unknown("a frame")] * 5), call.get(1)), is_method=True)
        return Instance(Class("FrameInfo", (_FRAME,), {"__getitem__": item}), {"frame": frame})

    return List(tuple(map(record, _frames(vm, call))))


def _members(vm: Machine, call: Invocation) -> Value:
    owner, test = vm.pick(call.get(0)), vm.pick(call.get(1, "predicate", None))
    names = items_of(vm, _dir(vm, call))
    if isinstance(names, Unknown):
        return List(Unknown(names.reason, owner))
    pairs = tuple((name, vm.expect(get_attribute(vm, owner, str(name)), str(name), AttributeError)) for name in names)
    keeps = Native(lambda vm, call: test is None or vm.apply(test, get_item(vm, call.args[0], 1)))
    return List(items_of(vm, vm.apply(vm.builtins["filter"], keeps, pairs)))


def _method_caller(vm: Machine, made: Invocation) -> Native:
    def run(vm: Machine, call: Invocation) -> Value:
        return vm.call(vm.apply(vm.builtins["getattr"], call.get(0), made.get(0)), made.with_args(made.args[1:]))

    return Native(run, holds=made.values, is_reflective=True)


def _getter(get: Callable[[Machine, Value, Value], Value]) -> Method:
    def make(vm: Machine, made: Invocation) -> Value:
        def run(vm: Machine, call: Invocation) -> Value:
            found = tuple(get(vm, call.get(0), vm.pick(key)) for key in made.args)
            return found[0] if len(found) == 1 else found

        is_known = made.more_args is None
        return Native(run, holds=made.values, is_reflective=get is _dotted) if is_known else Unknown("a getter's keys")

    return make


def _dotted(vm: Machine, owner: Value, path: Value) -> Value:
    for name in path.split(".") if isinstance(path, str) else [path]:
        owner = vm.apply(vm.builtins["getattr"], owner, name)
    return owner


def _is_a(kind: type) -> Method:
    return lambda vm, call: vm.each(call.get(0), lambda x: x.another() if isinstance(x, Unknown) else type(x) is kind)


REFLECTIVE_BUILTINS: dict[str, Method] = {
    "__import__": _import,
    "delattr": lambda vm, call: _setattr(vm, call.with_args(call.args[:2])),
    "dir": _dir,
    "eval": _run_text,
    "exec": _run_text,
    "globals": lambda vm, call: Dict.view(call.scope.module) if call.scope else Unknown("`globals()`"),
    "locals": _vars,
    "setattr": _setattr,
    "vars": _vars,
}
REFLECTION: dict[str, Method] = {
    "importlib.import_module": _import,
    "inspect.currentframe": lambda vm, call: _frames(vm, call)[0],
    "inspect.getmembers": _members,
    "inspect.isclass": _is_a(Class),
    "inspect.isfunction": _is_a(Function),
    "inspect.stack": _stack,
    "operator.attrgetter": _getter(_dotted),
    "operator.itemgetter": _getter(get_item),
    "operator.methodcaller": _method_caller,
    "sys._getframe": lambda vm, call: get_item(vm, _frames(vm, call), call.get(0, default=0)),
}
