"""The default for all that is not evaluated: whatever it may touch becomes unknown.

Code outside the project may change all the data that it can reach, and call all the functions. The project's own
code, where it is passed over, may do what its lowered effects say.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    OPEN,
    SCALARS,
    Bound,
    Cells,
    Class,
    Collection,
    Descriptor,
    Dict,
    Either,
    External,
    FrozenSet,
    Function,
    Generator,
    Instance,
    Invocation,
    Module,
    Native,
    Scope,
    Unknown,
    Value,
    View,
    alternatives,
    objects_in,
    parts_of,
)
from no_grad_lint.analysis.lowered.effects import Effects, effects_of
from no_grad_lint.analysis.lowered.flows import Handle
from no_grad_lint.analysis.lowered.form import Define

_EXPOSED = "*"  # the handle of what is in the hands of unknown code
_HANDED = "()"  # that of all the arguments of calls
_GLOBAL_REACH = frozenset({"globals", "eval", "exec", "modules", "f_globals", "f_locals", "__globals__"})
_CONSTRUCTORS = ("__init__", "__new__", "__init_subclass__")


def escape(vm: Machine, why: Unknown, *values: Value) -> Unknown:
    """Unknown code gets `values`. Gives its result."""
    vm.may_raise(why)
    if not (objects := objects_in(values)):
        return why.another(*values)
    Footprint(vm, [(each, _EXPOSED) for each in objects]).apply(why)
    return Unknown(why.reason, why, *objects)


def lend(vm: Machine, why: Unknown, *values: Value) -> Unknown:
    """Code that changes no container gets `values`. It may still use the functions and objects within them."""
    pending, actors = list(objects_in(values)), []
    seen = set(pending)
    for value in pending:
        if isinstance(value, (Collection, Dict, View)):
            pending += (new := [each for each in objects_in(parts_of(value)) if each not in seen])
            seen.update(new)
        else:
            actors.append(value)
    return escape(vm, why, *actors) if actors else why.another()


def use(vm: Machine, why: Unknown, *values: Value) -> Unknown:
    """An operation of Python's own that is not modelled: it may call functions, and objects' special methods."""
    if any(not isinstance(each, (Collection, Dict)) or objects_in(parts_of(each)) for each in objects_in(values)):
        Footprint(vm, [(each, _HANDED) for each in values]).apply(why)
    vm.may_raise(why)
    return why.another(*values)


def is_code(value: Value) -> bool:
    """Unknown code is taken to leave these under their names."""
    return all(
        isinstance(each, (Function, Native, Descriptor, Class, Module, External)) for each in alternatives(value)
    )


def forget(vm: Machine, cells: Cells, why: Unknown) -> None:
    """All that a container or an object has may have been replaced, or added to."""
    if type(cells) is FrozenSet:
        return
    if isinstance(cells, (Collection, Generator)):
        vm.write(cells, ITEMS, why.another(cells.data.get(ITEMS)))
        return
    inherited = (each.data for each in reversed(cells.mro) if not each.is_library) if type(cells) is Class else ()
    known = {key: value for data in (*inherited, cells.data) for key, value in data.items()}
    for key, value in {**known, OPEN: known.get(OPEN)}.items():
        if not (is_code(value) or is_special(key)):
            vm.write(cells, key, why.another(value))


def is_special(name: object) -> bool:
    return isinstance(name, str) and name[:2] == "__" == name[-2:]


def holders_of(owner: Cells) -> tuple[Cells, ...]:
    """Where an object's attributes are sought, in order."""
    return (owner, *owner.cls.mro) if type(owner) is Instance else owner.mro if type(owner) is Class else (owner,)


class Footprint:
    """All that some code may reach, found by names alone. Each value is reached under one or more handles."""

    def __init__(self, vm: Machine, roots: Iterable[tuple[Value, str]], called: Function | None = None) -> None:
        self._vm, self._called = vm, called  # the function whose parameters are among the roots
        self.effects: dict[Function, Effects] = {}
        self.is_wild = False  # it calls unknown code, or reflects, so all that it reaches is exposed
        self._reached: dict[tuple[int, str], Value] = {}
        self._objects: dict[Cells, bool] = {}  # with whether each is exposed
        self._names: set[str] = set()  # of the attributes used
        self._natives: list[Native] = []
        self._calls: list[tuple[str, Effects]] = []  # each function, under each of its handles
        self._harmless: dict[str, bool] = {}  # by variable: whether calling it gives a value of its own
        pending = list(roots)
        while pending:
            while pending:
                value, handle = pending.pop()
                if not isinstance(value, SCALARS):
                    pending += self._reach(value, handle)
            pending = [each for each in self._members() if (id(each[0]), each[1]) not in self._reached]
            if self.is_wild:
                pending += [(each, _EXPOSED) for each in self._reached.values() if not self._is_exposed(each)]

    @classmethod
    def of_call(cls, vm: Machine, function: Function, call: Invocation) -> Footprint:
        signature = function.code.signature
        roots = [(function, ""), *zip(call.args, signature.positional, strict=False)]
        roots += [
            (value, name if name in signature.names else signature.double_star) for name, value in call.keywords.items()
        ]
        roots += [(value, signature.star) for value in call.args[len(signature.positional) :]]
        roots += [(each, name) for each in call.values[-2:] if each is not None for name in signature.names]
        return cls(vm, roots, function)

    def _is_exposed(self, value: Value) -> bool:
        return (id(value), _EXPOSED) in self._reached

    def _reach(self, value: Value, handle: str) -> Iterable[tuple[Value, str]]:
        if (id(value), handle) in self._reached:
            return ()
        self._reached[id(value), handle] = value
        if isinstance(value, Function):
            return self._reach_function(value, handle)
        if isinstance(value, (Instance, Class, Module)):
            self._objects[value] = self._objects.get(value, False) or handle == _EXPOSED
        elif isinstance(value, Unknown):
            self.is_wild |= not value.is_tame and handle != _EXPOSED
            return [(value.holds, handle)]
        elif type(value) is Native:
            self.is_wild |= value.is_reflective
            self._natives.append(value)
        elif type(value) is Bound and type(value.function) is not Native:
            return [(value.function, handle), (value.receiver, "")]
        elif type(value) is Bound and isinstance(value.receiver, (Collection, Dict)):
            handle = _EXPOSED  # such as `names.append`
        elif type(value) is Generator and handle != _EXPOSED:
            return [(part, each) for part in value.holds for each in (handle, _HANDED)]
        return [(part, handle) for part in parts_of(value) if not isinstance(part, SCALARS)]

    def _reach_function(self, function: Function, handle: str) -> Iterable[tuple[Value, str]]:
        effects = effects_of(function.code.body.statements)
        self._calls.append((handle, effects))
        if function in self.effects:
            return ()
        self.effects[function] = effects
        self._names |= effects.attributes | effects.stores
        self.is_wild |= effects.is_reflective
        imported = function.closure.child()
        imported.origin = function.origin
        for statement in effects.imports:
            self._vm.eval(statement, imported)
        found = [(value, name) for name, value in (*function.defaults.items(), *imported.data.items())]
        found += [(value, f".{name}") for name, value in function.data.items()]
        for name in effects.free(function.code.signature):
            holder = function.closure.holder_of(name)
            late = function.closure.module.deferred.get(name)
            value = holder.data[name] if holder else late() if late else self._vm.builtins.get(name)
            is_harmless = type(value) is External and value.is_tame
            self._harmless[name] = is_harmless and self._harmless.get(name, True) and name not in effects.binds
            is_inert = type(value) is Native and not value.holds and not value.is_reflective
            if not (is_harmless or is_inert or value is EXCEPTIONS.get(name)):
                found.append((value, name))
        if "environ" in effects.attributes:
            found.append((self._vm.external("os.environ"), ".environ"))
        if not _GLOBAL_REACH.isdisjoint(effects.reads | effects.attributes):
            self.is_wild = True
            found.append((function.closure.module, ""))
        return found

    def _members(self) -> Iterable[tuple[Value, str]]:
        for owner, is_exposed in self._objects.items():
            self._vm.steps_left -= len(owner.data) // 4
            if type(owner) is Instance and any(
                each.stores and _names_own_class(each) for each in self.effects.values()
            ):
                yield owner.cls, ""
            for holder in holders_of(owner):
                is_library = type(holder) is Class and holder.is_library
                for name, value in holder.data.items():
                    if isinstance(value, SCALARS) or (is_library and type(value) is Native):
                        continue
                    if is_exposed and not is_library:
                        yield value, _EXPOSED
                    elif name in self._names or name is OPEN:
                        yield value, f".{name}"
                    elif is_special(name) and (type(owner) is Class or name not in _CONSTRUCTORS):
                        yield value, ""

    @cached_property
    def _sources(self) -> dict[str, list[set[Handle]]]:
        """For each handle, those that calls may assign to it."""
        sources: dict[str, list[set[Handle]]] = {_HANDED: [each.flows.hands for each in self.effects.values()]}
        for handle, effects in self._calls:
            sources.setdefault(handle, []).append(effects.flows.returns)
        for function, effects in self.effects.items():
            is_bound = function is self._called and function.code.name not in effects.reads
            for name in (*effects.parameters, *(() if is_bound else function.code.signature.names)):
                sources.setdefault(name, []).append({Handle(_HANDED)})
        return sources

    def _behind(self, handles: Iterable[Handle]) -> list[Value]:
        """What those handles, or unknown code, may lead to."""
        tables = [each.flows.sources for each in self.effects.values()]
        names, pending = set(), [Handle(_EXPOSED), *handles]
        while pending and not self.is_wild:
            name, through = pending.pop()
            if name not in names and not (through and any(map(self._harmless.get, through))):
                names.add(name)
                for group in self._sources.get(name, ()):
                    pending += group
                for table in tables:
                    pending += table.get(name, ())
        return [value for (_, handle), value in self._reached.items() if handle in names or handle == _EXPOSED]

    @property
    def is_self_contained(self) -> bool:
        """Whether it assigns to nothing but its own variables, and reaches no object and no unknown code."""
        is_pure = not any(each.rebinds for each in self.effects.values())
        return is_pure and not self.is_wild and not any(type(each) is not Module for each in self._objects)

    @cached_property
    def _changed(self) -> list[Value]:
        return self._behind(handle for each in self.effects.values() for handle in each.flows.changes)

    @property
    def changes_a_dict(self) -> bool:
        return any(type(each) is Dict for each in self._changed)

    def apply(self, why: Unknown) -> Unknown:
        """Make unknown what the code may write. Gives what it may return."""
        vm, every = self._vm, list(self.effects.values())
        vm.steps_left -= len(self._reached) * 2
        closures = [function for function, effects in self.effects.items() if Define in effects.kinds]

        def unknown(parts: list[Value]) -> Unknown:
            is_data = not (self.is_wild or closures or any(isinstance(x, (Function, Instance, Class)) for x in parts))
            return Unknown(why.reason, *parts, *closures, is_tame=is_data)

        changed = self._changed
        stored = unknown(self._behind(Handle(f".{name}") for each in every for name in each.stores) + changed)
        for cells in dict.fromkeys(each for each in changed if isinstance(each, (Collection, Dict, Generator))):
            forget(vm, cells, stored)
        stores = sorted({name for each in every for name in each.stores})
        for owner, is_exposed in self._objects.items():
            if type(owner) is Class and owner.is_library:
                continue
            if is_exposed:
                forget(vm, owner, stored)
                continue
            for name in stores:
                old = owner.data.get(name, ABSENT)
                vm.write(
                    owner,
                    name,
                    Either(Unknown(why.reason), stored.another(), old) if old is ABSENT else stored.another(old),
                )
        for function, effects in self.effects.items():
            for name in sorted(function.data.keys() & stores):
                vm.write(function, name, stored.another(function.data[name]))
            for name in sorted(effects.rebinds):
                home: Scope | Module = function.closure.holder_of(name) or function.closure.module
                vm.write(home, name, unknown([*self._behind([Handle(name)]), home.data.get(name)]))
        for code in list[Function | Native]((*self.effects, *self._natives)):
            vm.library.passed_over(vm, code, why)
        vm.may_raise(why)
        return unknown(self._behind(every[0].flows.returns if every else ()))


def _names_own_class(effects: Effects) -> bool:
    return "type" in effects.reads or "__class__" in effects.attributes
