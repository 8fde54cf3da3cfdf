"""Frames and members, through which test factories reach their caller's names and another module's classes."""

from __future__ import annotations

from no_grad_lint.interpreter.attributes import get_attribute
from no_grad_lint.interpreter.containers import items_of
from no_grad_lint.interpreter.machine import Machine
from no_grad_lint.interpreter.methods import Method
from no_grad_lint.interpreter.operators import get_item
from no_grad_lint.interpreter.values import Call, Class, Dict, Function, Instance, List, Native, Unknown, Value

_FRAME = Class("frame", (), {})


def _frames(vm: Machine, call: Call) -> tuple[Value, ...]:
    """The innermost first. What lies beyond a call that the program does not make itself is unknown."""
    frames: list[Value] = [Unknown("a frame that is not evaluated")]
    for scope in (*(outer.scope for _, outer in vm.stack), call.scope):
        if scope is None:
            del frames[1:]
            continue
        names = {"f_locals": Dict.view(scope), "f_globals": Dict.view(scope.module)}
        frames.append(Instance(_FRAME, {"f_back": frames[-1], **names}))
    return tuple(reversed(frames))


def _stack(vm: Machine, call: Call) -> List:
    """Of a frame's record, only the frame is known: as its first item, and as `frame`."""

    def record(frame: Value) -> Instance:
        item = Native(lambda vm, call: get_item(vm, (frame,), call.get(1)), is_method=True)
        return Instance(Class("FrameInfo", (), {"__getitem__": item}), {"frame": frame})

    return List(tuple(map(record, _frames(vm, call))))


def _members(vm: Machine, call: Call) -> Value:
    owner, test = vm.pick(call.get(0)), vm.pick(call.get(1, "predicate", None))
    names = items_of(vm, vm.apply(vm.builtins["dir"], owner))
    if isinstance(names, Unknown):
        return List(names)
    pairs = tuple((name, vm.expect(get_attribute(vm, owner, name), name)) for name in names)
    keeps = Native(lambda vm, call: test is None or vm.apply(test, call.args[0][1]))
    return vm.apply(vm.builtins["filter"], keeps, pairs)


def _is_a(kind: type) -> Method:
    def run(vm: Machine, call: Call) -> Value:
        return vm.each(call.get(0), lambda each: each.another() if isinstance(each, Unknown) else type(each) is kind)

    return run


REFLECTION: dict[str, Method] = {
    "inspect.currentframe": lambda vm, call: _frames(vm, call)[0],
    "inspect.getmembers": _members,
    "inspect.isclass": _is_a(Class),
    "inspect.isfunction": _is_a(Function),
    "inspect.stack": _stack,
    "sys._getframe": lambda vm, call: get_item(vm, _frames(vm, call), call.get(0, default=0)),
}
