"""Models `mock.patch`, in the forms that can reach a project's objects."""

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

ACTIVE_PATCHES = "unittest.mock._patch._active_patches"  # a list of the functions that `patch.stopall` calls
ApplyPatch = Callable[[], Action]  # it returns the action that undoes the patch


def _new_patcher(apply_patch: ApplyPatch, new: Value, patch_call: Invocation, *, passes_new: bool = False) -> Instance:
    """Return the object that `patch` returns: a context manager and a decorator, with `start` and `stop`.

    `passes_new` tells whether a decorated function gets `new` as an extra argument.
    """
    undo_actions: list[Action] = []

    def start(vm: Machine, call: Invocation) -> Value:
        undo_actions.append(apply_patch())
        if call.node is not None:  # an explicit call, and not a `with` statement
            register = get_attribute(vm, vm.external(ACTIVE_PATCHES), "append")
            vm.apply(register, Native(stop, holds=patch_call.values))
        return new

    def stop(vm: Machine, call: Invocation) -> None:
        if undo_actions:
            undo_actions[-1]()

    def decorate(vm: Machine, decoration: Invocation) -> Value:
        target = vm.current_alternative(decoration.get(1))
        if type(target) is Class:
            return escape(vm, Unknown("`mock.patch` on a class"), target, *patch_call.values)

        def run_patched(vm: Machine, call: Invocation) -> Value:
            result = Cells({RESULT: None})
            undo = apply_patch()
            args = list(call.args)
            if passes_new:
                args.append(new)
            patched_call = call.with_args(args)
            run_finally(vm, lambda: vm.write(result, RESULT, vm.call(target, patched_call)), undo)
            return result.data[RESULT]

        return Native(run_patched, is_method=True, holds=(target, decoration.get(0)))

    methods: dict[str, Method] = {
        "start": start,
        "stop": stop,
        "__enter__": start,
        "__exit__": stop,
        "__call__": decorate,
    }
    cls = Class("patch", (), {name: Native(run, is_method=True) for name, run in methods.items()})
    return Instance(cls, {"__patch__": Unknown("`mock.patch`", *patch_call.values)})


def _resolve_target(vm: Machine, target: Value, call: Invocation) -> Value:
    """Return the object to patch, which may be given as itself or as a dotted name in a string."""
    if isinstance(target, Unknown):  # it may name anything in any module
        return Unknown(target.reason, target, *vm.modules.values())
    if not isinstance(target, str) or call.scope is None:
        return target
    module_name, *attributes = target.split(".")
    sys_modules = vm.external("sys.modules")
    value = sys_modules.data.get(module_name) if type(sys_modules) is Dict else None
    if value is None:
        value = import_module(vm, module_name, call.scope.module.path)
    for name in attributes:
        value = vm.expect(get_attribute(vm, value, name), name, AttributeError)
    return value


def _patch_attribute(vm: Machine, owner: Value, name: Value, new: Value, call: Invocation) -> Value:
    """Return a patcher that replaces an attribute of `owner` with `new`, or with a mock if `new` is ABSENT."""
    if not isinstance(name, str):
        return Unknown("`mock.patch` with a name that is not known", owner, *call.values)
    creates_mock = new is ABSENT
    if creates_mock:
        new = Unknown("a mock", *call.keywords.values())
    if type(owner) is External:  # report it as a change, since the owner may be the whitelist
        vm.library.call(vm, External(f"{owner.path}.{name}.__setitem__"), call)

    def apply_patch() -> Action:
        old = owner.data.get(name, ABSENT) if isinstance(owner, Cells) else None
        set_attribute(vm, owner, name, new)
        return partial(set_attribute, vm, owner, name, old)

    return _new_patcher(apply_patch, new, call.with_args([owner, new], {}), passes_new=creates_mock)


def _patch(vm: Machine, call: Invocation) -> Value:
    target = vm.current_alternative(call.get(0, "target"))
    name: Value
    if isinstance(target, str):
        owner_name, _, name = target.rpartition(".")
        owner = _resolve_target(vm, owner_name, call)
    else:  # so neither the owner nor the name is known
        name = target
        owner = _resolve_target(vm, target, call)
    return _patch_attribute(vm, owner, name, call.get(1, "new"), call)


def _patch_object(vm: Machine, call: Invocation) -> Value:
    owner = vm.current_alternative(call.get(0, "target"))
    name = vm.current_alternative(call.get(1, "attribute"))
    return _patch_attribute(vm, owner, name, call.get(2, "new"), call)


def _patch_dict(vm: Machine, call: Invocation) -> Value:
    mapping = _resolve_target(vm, vm.current_alternative(call.get(0, "in_dict")), call)
    has_unmodelled_arguments = "clear" in call.keywords or "values" in call.keywords or len(call.args) > 2
    if type(mapping) is not Dict or has_unmodelled_arguments:
        return Unknown("`mock.patch.dict`", mapping, *call.values, is_nonmutating=type(mapping) is External)

    def apply_patch() -> Action:
        original = shallow_copy(mapping).data
        vm.call(get_attribute(vm, mapping, "update"), call.with_args(call.args[1:]))

        def undo() -> None:
            for key in [*mapping.data, *original]:
                vm.write(mapping, key, original.get(key, ABSENT))

        return undo

    return _new_patcher(apply_patch, mapping, call.with_args([mapping, *call.args]))


def _patch_multiple(vm: Machine, call: Invocation) -> Value:
    """Model `patch.multiple` as an unknown that holds the target, which therefore escapes when the patch is used."""
    owner = _resolve_target(vm, vm.current_alternative(call.get(0, "target")), call)
    return Unknown("`mock.patch.multiple`", owner, *call.values)


def _stop_all(vm: Machine, call: Invocation) -> None:
    active_patches = vm.external(ACTIVE_PATCHES)
    latest_first = vm.apply(vm.builtins["reversed"], active_patches)
    iterate(vm, latest_first, vm.apply)
    vm.apply(get_attribute(vm, active_patches, "clear"))


def escape_monkeypatch_target(vm: Machine, call: Invocation) -> None:
    """Make unknown the owner of a dotted name such as "a.b", given to pytest's `monkeypatch.setattr` or `delattr`."""
    target = vm.narrow(call.get(0, "target"))
    if isinstance(target, str):
        owner_name = target.rpartition(".")[0] or target
        escape(vm, Unknown("`monkeypatch`"), _resolve_target(vm, owner_name, call))


PATCH_FUNCTIONS: dict[str, Method] = {
    "patch": _patch,
    "patch.dict": _patch_dict,
    "patch.multiple": _patch_multiple,
    "patch.object": _patch_object,
    "patch.stopall": _stop_all,
}
