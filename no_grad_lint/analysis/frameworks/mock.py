"""`mock.patch`, in the forms that can reach a project's objects."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from no_grad_lint.analysis.interpreter.attributes import get_attribute, set_attribute
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.handling import run_finally
from no_grad_lint.analysis.interpreter.loops import iterate
from no_grad_lint.analysis.interpreter.machine import Machine, Method
from no_grad_lint.analysis.interpreter.methods import shallow_copy
from no_grad_lint.analysis.interpreter.modules import import_module
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    RESULT,
    Action,
    Cells,
    Class,
    Dict,
    External,
    Instance,
    Invocation,
    Native,
    Unknown,
    Value,
)

STARTED = "unittest.mock._patch._active_patches"
Start = Callable[[], Action]  # applies a patch, and gives what takes it back


def _patcher(vm: Machine, start: Start, new: Value, made: Invocation, *, is_passed: bool = False) -> Instance:
    """`is_passed` tells whether a decorated function gets `new` as an argument."""
    active: list[Action] = []

    def begin(vm: Machine, call: Invocation) -> Value:
        active.append(start())
        if call.node is not None:  # not as a context manager
            vm.apply(get_attribute(vm, vm.external(STARTED), "append"), Native(end, holds=made.values))
        return new

    def end(vm: Machine, call: Invocation) -> None:
        if active:
            active[-1]()

    def decorate(vm: Machine, decoration: Invocation) -> Value:
        target = vm.pick(decoration.get(1))

        def run(vm: Machine, call: Invocation) -> Value:
            outcome, stop = Cells({RESULT: None}), start()
            arguments = call.with_args([*call.args, *[new] * is_passed])
            run_finally(vm, lambda: vm.write(outcome, RESULT, vm.call(target, arguments)), stop)
            return outcome.data[RESULT]

        if type(target) is Class:
            return escape(vm, Unknown("`mock.patch` on a class"), target, *made.values)
        return Native(run, is_method=True, holds=(target, decoration.get(0)))

    methods: dict[str, Method] = {
        "start": begin,
        "stop": end,
        "__enter__": begin,
        "__exit__": end,
        "__call__": decorate,
    }
    cls = Class("patch", (), {name: Native(each, is_method=True) for name, each in methods.items()})
    return Instance(cls, {"__patch__": Unknown("`mock.patch`", *made.values)})


def _named(vm: Machine, target: Value, call: Invocation) -> Value:
    """What a dotted name in a string stands for."""
    if not isinstance(target, str) or call.scope is None:
        return Unknown(target.reason, target, *vm.modules.values()) if isinstance(target, Unknown) else target
    first, *rest = target.split(".")
    registry = vm.external("sys.modules")
    found = registry.data.get(first) if type(registry) is Dict else None
    found = import_module(vm, first, call.scope.module.path) if found is None else found
    for name in rest:
        found = vm.expect(get_attribute(vm, found, name), name, AttributeError)
    return found


def _patch_attribute(vm: Machine, owner: Value, name: Value, new: Value, call: Invocation) -> Value:
    if not isinstance(name, str):
        return Unknown("`mock.patch` with a name that is not known", owner, *call.values)
    is_passed = new is ABSENT
    new = Unknown("a mock", *call.keywords.values()) if is_passed else new
    if type(owner) is External:
        vm.library.call(vm, External(f"{owner.path}.{name}.__setitem__"), call)

    def start() -> Action:
        old = owner.data.get(name, ABSENT) if isinstance(owner, Cells) else None
        set_attribute(vm, owner, name, new)
        return partial(set_attribute, vm, owner, name, old)

    return _patcher(vm, start, new, call.with_args([owner, new], {}), is_passed=is_passed)


def _patch(vm: Machine, call: Invocation) -> Value:
    target = vm.pick(call.get(0, "target"))
    owner, _, name = target.rpartition(".") if isinstance(target, str) else (target, None, target)
    return _patch_attribute(vm, _named(vm, owner, call), name, call.get(1, "new"), call)


def _patch_object(vm: Machine, call: Invocation) -> Value:
    owner, name = vm.pick(call.get(0, "target")), vm.pick(call.get(1, "attribute"))
    return _patch_attribute(vm, owner, name, call.get(2, "new"), call)


def _patch_dict(vm: Machine, call: Invocation) -> Value:
    mapping = _named(vm, vm.pick(call.get(0, "in_dict")), call)
    if type(mapping) is not Dict or not call.keywords.keys().isdisjoint(("clear", "values")) or call.args[2:]:
        return Unknown("`mock.patch.dict`", mapping, *call.values, is_tame=type(mapping) is External)

    def start() -> Action:
        before = shallow_copy(mapping).data
        vm.call(get_attribute(vm, mapping, "update"), call.with_args(call.args[1:]))

        def stop() -> None:
            for key in [*mapping.data, *before]:
                vm.write(mapping, key, before.get(key, ABSENT))

        return stop

    return _patcher(vm, start, mapping, call.with_args([mapping, *call.args]))


def _patch_multiple(vm: Machine, call: Invocation) -> Value:
    return Unknown("`mock.patch.multiple`", _named(vm, vm.pick(call.get(0, "target")), call), *call.values)


def monkeypatch(vm: Machine, call: Invocation) -> None:
    """pytest's `setattr` and `delattr` may name their target as `patch` does."""
    if isinstance(target := vm.narrow(call.get(0, "target")), str):
        escape(vm, Unknown("`monkeypatch`"), _named(vm, target.rpartition(".")[0] or target, call))


def _stop_all(vm: Machine, call: Invocation) -> None:
    started = vm.external(STARTED)
    iterate(vm, vm.apply(vm.builtins["reversed"], started), vm.apply)
    vm.apply(get_attribute(vm, started, "clear"))


PATCHES: dict[str, Method] = {
    "patch": _patch,
    "patch.dict": _patch_dict,
    "patch.multiple": _patch_multiple,
    "patch.object": _patch_object,
    "patch.stopall": _stop_all,
}
