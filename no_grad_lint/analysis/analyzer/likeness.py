"""Tells when two classes' tests will do the same, as the classes differ in nothing that those or the harness read."""

from __future__ import annotations

from collections.abc import Container, Iterable
from functools import lru_cache

from no_grad_lint.analysis.frameworks.guards import Guard
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    OPEN,
    SCALARS,
    Class,
    Collection,
    Descriptor,
    Dict,
    Either,
    External,
    Function,
    Instance,
    Member,
    Native,
    Text,
    Tuple,
    Unknown,
    Value,
    may_be_absent,
)
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.effects import effects_of
from no_grad_lint.analysis.models.api import Capability, Place
from no_grad_lint.analysis.models.arrays import Array
from no_grad_lint.paddle.harness import DATA_TYPE_ATTRIBUTES, TEST_ATTRIBUTES

_MAX_PARTS = 1000
_HIDDEN_STATE = frozenset({"super", "environ", "getenv", "modules", "_getframe"})  # no variable or attribute holds it


class _Unlike(Exception):
    """Something is in reach that cannot be compared."""


def likeness(vm: Machine, test: Instance, names: Iterable[str], guards: Iterable[Guard]) -> tuple[object, ...] | None:
    """A key for all that the methods of those names can get at, or None."""
    cls = test.cls
    if cls.intercepts or cls.is_bypassed or any(OPEN in x.data or "__getattr__" in x.data for x in (test, *cls.mro)):
        return None
    portrait = _Portrait(vm, test)
    try:
        portrait.add(tuple(vm.assumed.items()))
        for name in (*names, *TEST_ATTRIBUTES):
            portrait.add_attribute(name)
        portrait.add_entries("attrs", DATA_TYPE_ATTRIBUTES)
        for guard in guards:
            portrait.parts += guard.text, guard.site, guard.exception is None
            portrait.add((guard.truth, *guard.path.items()))
    except _Unlike:
        return None
    return (*portrait.parts, *[each for each in cls.mro if each.is_library])


class _Portrait:
    """Values as a flat list, in which an object that comes again is a number."""

    def __init__(self, vm: Machine, test: Instance) -> None:
        self._builtins, self._settled = vm.builtins, vm.settled
        self._holders = [test.data, *[cls.data for cls in test.cls.mro]]
        self._names: set[str] = set()
        self._numbers: dict[Value, int] = {}
        self.parts: list[object] = []

    def _look_up(self, name: str) -> Value:
        for data in self._holders:
            if name in data:
                return data[name]
        return ABSENT

    def add_attribute(self, name: str) -> None:
        if name not in self._names:
            self._names.add(name)
            self.parts.append(name)
            self.add(self._look_up(name), is_method=True)

    def add_entries(self, name: str, keys: Iterable[str]) -> None:
        if type(mapping := self._look_up(name)) is not Dict or mapping in self._numbers:
            return self.add_attribute(name)
        return self.add(tuple([mapping.data.get(key, ABSENT) for key in keys]))

    def add(self, value: Value, is_method: bool = False) -> None:
        parts = self.parts
        parts.append(type(value))
        if type(value) is Text or type(value) is Tuple:
            parts.append(value.site)
        if value is ABSENT or isinstance(value, SCALARS):
            parts.append(value)
        elif len(parts) > _MAX_PARTS:
            raise _Unlike
        elif isinstance(value, tuple):
            parts.append(len(value))
            for item in value:
                self.add(item)
        elif type(value) is Native and not value.is_reflective:
            parts.append(value)
            for each in value.holds:
                self.add(each, is_method)
        elif type(value) is Function:
            self._add_function(value, is_method)
        elif (type(value) is External and value.is_tame) or (
            type(value) is Class and value is EXCEPTIONS.get(value.name)
        ):
            parts.append(value)
        elif type(value) is Descriptor and value.kind == "staticmethod":
            self.add(value.function)
        elif not isinstance(value, (Unknown, Either, Dict, Collection)) or (is_method and may_be_absent(value)):
            raise _Unlike
        elif self._is_new(value):
            self._add_object(value, is_method)

    def _is_new(self, value: Value) -> bool:
        count = len(self._numbers)
        self.parts.append(number := self._numbers.setdefault(value, count))
        return number == count

    def _add_object(self, value: Unknown | Either | Dict | Collection, is_method: bool) -> None:
        if isinstance(value, Collection):
            self.parts += value.origin, value.node
            self.add((*value.data.values(), value.made_from))
        elif isinstance(value, Dict):
            self.parts += value.conditional, *value.data
            self.add((*value.data.values(), value.default))
        elif isinstance(value, Either):
            self.parts.append(self._settled.get(value))
            for part in (value.condition, value.yes, value.no):
                self.add(part, is_method)
        elif type(value) in (Unknown, Array, Place, Member):
            self.parts += self._settled.get(value), *vars(value)
            self.add(tuple(vars(value).values()))
        elif type(value) is Capability:
            self.parts += self._settled.get(value), value
        else:
            raise _Unlike

    def _add_function(self, function: Function, is_method: bool) -> None:
        free, attributes = _reads(function.code)
        if free is None or (is_method and attributes is None) or len(function.data) > 1:
            raise _Unlike
        self.parts += function.code, function.origin
        if self._is_new(function):
            for value in function.defaults.values():
                self.add(value)
            for name in free:
                holder = function.closure.holder_of(name)
                if holder is None and name not in self._builtins:
                    raise _Unlike
                self.add(holder.data[name] if holder else self._builtins[name])
        for name in (is_method and attributes) or ():
            self.add_attribute(name)


@lru_cache(maxsize=4096)
def _reads(code: form.Define) -> tuple[list[str] | None, list[str] | None]:
    """Its free variables, and the attributes that it uses of its first argument. None where there may be more."""
    effects = effects_of(code.body.statements)
    reaches_further = effects.imports or effects.rebinds or effects.is_reflective
    if reaches_further or _HIDDEN_STATE & (effects.reads | effects.attributes):
        return None, None
    free = sorted(effects.free(code.signature))
    if not code.signature.positional or form.Define in effects.kinds:
        return free, None
    uses = {node for node in effects.nodes if type(node) is form.Name and node.name == code.signature.positional[0]}
    attributes = [name for node in effects.nodes if (name := _attribute_of(uses, node))]
    return free, attributes if len(attributes) == len(uses) and "__class__" not in attributes else None


def _attribute_of(owners: Container[form.Node], node: form.Node) -> str:
    match node:
        case form.Attribute(owner, name) | form.Call(form.Name("hasattr"), [owner, form.String(name)]):
            return name if owner in owners else ""
    return ""
