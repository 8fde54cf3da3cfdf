"""The default for all code that is not evaluated: whatever it may touch becomes unknown.

Code outside the project may change all the data that it can reach, and call all the functions. The project's own
code, where it is passed over, may do what its lowered effects say.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from itertools import filterfalse

from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.interpreter.exceptions import EXCEPTIONS
from no_grad_lint.analysis.interpreter.machine import Machine
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    ITEMS,
    OTHER_KEYS,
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

# A handle names the way in which code gets at a value: a variable, or a dot and an attribute. These three are special.
_EXPOSED = "*"  # unknown code has the value
_ARGUMENT = "()"  # the value is passed in some call
_UNNAMED = ""  # the code uses the value without naming it, as it does a special method

_NAMES_THAT_REACH_GLOBALS = frozenset({"globals", "eval", "exec", "modules", "f_globals", "f_locals", "__globals__"})
_VISITS_PER_STEP = 32  # the values that a footprint may visit for one step of the budget
_CONSTRUCTORS = ("__init__", "__new__", "__init_subclass__")


def escape(vm: Machine, why: Unknown, *values: Value) -> Unknown:
    """Hand `values` to unknown code, which may change or call all that it can reach. Return that code's result."""
    vm.may_raise(why)
    objects = objects_in(values)
    if not objects:
        return why.derive(*values)
    Footprint(vm, [(value, _EXPOSED) for value in objects]).apply(why)
    return Unknown(why.reason, why, *objects)


def lend(vm: Machine, why: Unknown, *values: Value) -> Unknown:
    """Hand `values` to unknown code that changes no container, and return its result.

    The functions and objects within the containers still escape.
    """
    pending = list(objects_in(values))
    seen = set(pending)
    escaping = []
    for value in pending:  # which grows as it is read
        if isinstance(value, (Collection, Dict, View)):
            unseen = [part for part in objects_in(parts_of(value)) if part not in seen]
            pending += unseen
            seen.update(unseen)
        else:
            escaping.append(value)
    if escaping:
        return escape(vm, why, *escaping)
    return why.derive()


def use(vm: Machine, why: Unknown, *values: Value) -> Unknown:
    """Hand `values` to an operation of Python's own that is not modelled, and return its result.

    It may call the functions among them and the special methods of the objects, but changes nothing by itself.
    """
    for value in objects_in(values):
        holds_only_scalars = isinstance(value, (Collection, Dict)) and not objects_in(parts_of(value))
        if not holds_only_scalars:
            Footprint(vm, [(operand, _ARGUMENT) for operand in values]).apply(why)
            break
    vm.may_raise(why)
    return why.derive(*values)


def is_code(value: Value) -> bool:
    """Tell whether a value is surely a function, a class or a module. Unknown code is assumed not to replace those."""
    return all(
        isinstance(alternative, (Function, Native, Descriptor, Class, Module, External))
        for alternative in alternatives(value)
    )


def forget(vm: Machine, cells: Cells, why: Unknown) -> None:
    """Make the contents of a container or an object unknown, as if any might have been replaced and more added.

    Code and special attributes stay as they are.
    """
    if type(cells) is FrozenSet:
        return
    if isinstance(cells, (Collection, Generator)):
        vm.write(cells, ITEMS, why.derive(cells.data.get(ITEMS)))
        return
    contents: dict[object, Value] = {}
    if type(cells) is Class:  # it may be given its own value for what it inherits
        for ancestor in reversed(cells.mro):
            if not ancestor.is_library:
                contents |= ancestor.data
    contents |= cells.data
    contents.setdefault(OTHER_KEYS, None)
    BUDGET.charge(3 * len(contents))
    derived: dict[object, Unknown] = {}  # an object that has escaped before is full of unknowns that are alike
    for key, value in contents.items():
        if is_code(value) or is_special(key):
            continue
        if isinstance(value, Unknown):
            likeness = id(value.holds), value.varies_by_run, value.is_nonmutating
            if likeness not in derived:
                derived[likeness] = why.derive(value)
            vm.write(cells, key, derived[likeness].derive())
        else:
            vm.write(cells, key, why.derive(value))


def is_special(name: object) -> bool:
    """Tell whether a name begins and ends with two underscores."""
    return isinstance(name, str) and name[:2] == "__" == name[-2:]


def holders_of(owner: Cells) -> tuple[Cells, ...]:
    """Return the objects in which the attributes of `owner` are looked up, in order."""
    if type(owner) is Instance:
        return (owner, *owner.cls.mro)
    if type(owner) is Class:
        return owner.mro
    return (owner,)


class Footprint:
    """All that some code may reach, found from the names that it uses and without evaluating it.

    The search starts from `roots`, which are pairs of a value and a handle. A value may be reached under several
    handles. `apply` then makes unknown the values whose handles the code may write through.

    A *handle* is the name by which the code gets at a value, such as "inputs" or ".inputs". A value is *exposed* if
    unknown code has it, and so may do anything with it. An *owner* is an instance, a class or a module.
    """

    def __init__(self, vm: Machine, roots: Iterable[tuple[Value, str]], called: Function | None = None) -> None:
        self._vm = vm
        self._called = called  # the function whose arguments are among the roots
        self.effects: dict[Function, Effects] = {}  # of each function reached
        self._exposes_all = False  # the code calls unknown code, or reflects, so all that it reaches is exposed
        self._reached: dict[tuple[int, str], Value] = {}  # by the value's `id` and the handle
        self._held: dict[str, set[Value]] = {}  # what the unknowns among those hold, by handle
        self._owners: dict[Cells, bool] = {}  # the instances, classes and modules, with whether each is exposed
        self._attribute_names: set[str] = set()  # that the code reads or writes
        self._natives: list[Native] = []
        self._function_handles: list[tuple[str, Effects]] = []  # each function, under each of its handles
        self._returns_fresh: dict[str, bool] = {}  # by variable: calling it returns no part of its arguments

        pending = list(roots)
        visits = 0
        has_exposed_all = False
        while pending:
            while pending:
                value, handle = pending.pop()
                visits += 1
                BUDGET.charge(1)
                if not isinstance(value, SCALARS):
                    pending += self._reach(value, self._effective(handle))
            if self._exposes_all and not has_exposed_all:
                has_exposed_all = True
                pending = [(value, _EXPOSED) for value in self._reached.values()]
                continue
            # The functions just reached may use more attributes of the owners that were reached before.
            pending = [
                (value, handle)
                for value, handle in self._usable_attributes()
                if (id(value), self._effective(handle)) not in self._reached
            ]
        vm.steps_left -= visits // _VISITS_PER_STEP  # one value may be visited by way of very many others

    @classmethod
    def of_call(cls, vm: Machine, function: Function, call: Invocation) -> Footprint:
        """Return the footprint of one call, in which each argument's handle is the parameter that receives it."""
        signature = function.code.signature
        roots = [(function, _UNNAMED), *zip(call.args, signature.positional, strict=False)]
        for name, value in call.keywords.items():
            parameter = name if name in signature.names else signature.double_star
            roots.append((value, parameter))
        roots += [(value, signature.star) for value in call.args[len(signature.positional) :]]
        for undetermined in (call.unknown_args, call.unknown_keywords):
            if undetermined is not None:
                roots += [(undetermined, parameter) for parameter in signature.names]
        return cls(vm, roots, function)

    def _effective(self, handle: str) -> str:
        """Return the handle to record. Once all is exposed the others tell nothing, and would multiply the work."""
        return _EXPOSED if self._exposes_all else handle

    def _reach(self, value: Value, handle: str) -> Iterable[tuple[Value, str]]:
        """Record that a value is reached under a handle, and return what is reached through it."""
        if (id(value), handle) in self._reached:
            return ()
        self._reached[id(value), handle] = value
        if isinstance(value, Function):
            return self._reach_function(value, handle)
        if isinstance(value, (Instance, Class, Module)):
            self._owners[value] = self._owners.get(value, False) or handle == _EXPOSED
        elif isinstance(value, Unknown):
            if not value.is_nonmutating and handle != _EXPOSED:
                self._exposes_all = True
            return self._reach_held(value.holds, handle)
        elif type(value) is Native:
            if value.is_reflective:
                self._exposes_all = True
            self._natives.append(value)
        elif type(value) is Bound and type(value.function) is not Native:
            return [(value.function, handle), (value.receiver, _UNNAMED)]
        elif type(value) is Bound and isinstance(value.receiver, (Collection, Dict)):
            handle = _EXPOSED  # a method such as `names.append` may change its container
        elif type(value) is Generator and handle != _EXPOSED:
            reached: list[tuple[Value, str]] = []
            for part in value.holds:
                reached += (part, handle), (part, _ARGUMENT)
            return reached
        return [(part, handle) for part in parts_of(value) if not isinstance(part, SCALARS)]

    def _reach_held(self, held: tuple[Value, ...], handle: str) -> list[tuple[Value, str]]:
        """Return what an unknown holds and no earlier one did. Most unknowns hold the same many objects."""
        if not held or (id(held), handle) in self._reached:
            return []
        self._reached[id(held), handle] = held
        BUDGET.charge(len(held) // 16)
        earlier = self._held.setdefault(handle, set())
        new = list(filterfalse(earlier.__contains__, held))
        earlier.update(new)
        return [(value, handle) for value in new]

    def _reach_function(self, function: Function, handle: str) -> Iterable[tuple[Value, str]]:
        """Record that a function may be called, and return the values that its body may get from outside."""
        effects = effects_of(function.code.body.statements)
        self._function_handles.append((handle, effects))
        if function in self.effects:
            return ()
        self.effects[function] = effects
        BUDGET.charge(5 + len(effects.nodes) // 4)
        self._attribute_names |= effects.attributes | effects.stores
        if effects.is_reflective:
            self._exposes_all = True

        import_scope = function.closure.child()
        import_scope.origin = function.origin
        for statement in effects.imports:
            self._vm.eval(statement, import_scope)
        reached = [(value, name) for name, value in (*function.defaults.items(), *import_scope.data.items())]
        reached += [(value, f".{name}") for name, value in function.data.items()]

        for name in effects.free_variables(function.code.signature):
            if holder := function.closure.holder_of(name):
                value = holder.data[name]
            elif deferred_import := function.closure.module.deferred.get(name):
                value = deferred_import()
            else:
                value = self._vm.builtins.get(name)
            is_harmless_external = type(value) is External and value.is_nonmutating
            # A handle is only a name, so this has to be true in every function that uses the name.
            self._returns_fresh[name] = (
                is_harmless_external and self._returns_fresh.get(name, True) and name not in effects.binds
            )
            is_inert_native = type(value) is Native and not value.holds and not value.is_reflective
            if not (is_harmless_external or is_inert_native or value is EXCEPTIONS.get(name)):
                reached.append((value, name))

        if "environ" in effects.attributes:
            reached.append((self._vm.external("os.environ"), ".environ"))
        if not _NAMES_THAT_REACH_GLOBALS.isdisjoint(effects.reads | effects.attributes):
            self._exposes_all = True
            reached.append((function.closure.module, _UNNAMED))
        return reached

    def _usable_attributes(self) -> Iterable[tuple[Value, str]]:
        """Yield the attributes that the code may use of the owners reached so far, each with its handle."""
        may_assign_to_class = any(map(_may_assign_to_class, self.effects.values()))
        searched = set()  # many owners share their bases
        for owner, is_exposed in self._owners.items():
            self._vm.steps_left -= len(owner.data) // 4
            if type(owner) is Instance and may_assign_to_class:
                yield owner.cls, _UNNAMED
            for holder in holders_of(owner):
                search = (holder, is_exposed, type(owner) is Class)
                if search in searched:
                    continue
                searched.add(search)
                BUDGET.charge(1 + len(holder.data) // 2)
                is_library = type(holder) is Class and holder.is_library
                for name, value in holder.data.items():
                    if isinstance(value, SCALARS) or (is_library and type(value) is Native):
                        continue
                    if is_exposed and not is_library:
                        yield value, _EXPOSED
                    elif name in self._attribute_names or name is OTHER_KEYS:
                        yield value, f".{name}"
                    elif is_special(name) and (type(owner) is Class or name not in _CONSTRUCTORS):
                        yield value, _UNNAMED

    @cached_property
    def _call_sources(self) -> dict[str, list[set[Handle]]]:
        """Map each handle to those whose values may flow into it through a call, as an argument or as a result."""
        sources = {_ARGUMENT: [effects.flows.hands for effects in self.effects.values()]}
        for handle, effects in self._function_handles:
            sources.setdefault(handle, []).append(effects.flows.returns)
        for function, effects in self.effects.items():
            parameters = [*effects.parameters]
            # The arguments of the outermost call are known, unless that function also calls itself.
            if function is not self._called or function.code.name in effects.reads:
                parameters += function.code.signature.names
            for name in parameters:
                sources.setdefault(name, []).append({Handle(_ARGUMENT)})
        return sources

    def _values_behind(self, handles: Iterable[Handle]) -> list[Value]:
        """Return the values that the handles may stand for, together with all that unknown code has."""
        assignment_sources = [effects.flows.sources for effects in self.effects.values()]
        names = set()
        pending = [Handle(_EXPOSED), *handles]
        while pending and not self._exposes_all:
            name, callees = pending.pop()
            if name in names or (callees and any(map(self._returns_fresh.get, callees))):
                continue
            names.add(name)
            BUDGET.charge(1 + len(assignment_sources) // 8)
            for call_sources in self._call_sources.get(name, ()):
                pending += call_sources
            for sources in assignment_sources:
                pending += sources.get(name, ())
        BUDGET.charge(len(self._reached) // 4)
        return [value for (_, handle), value in self._reached.items() if handle in names or handle == _EXPOSED]

    @property
    def is_self_contained(self) -> bool:
        """Tell whether the code assigns no outer variable, and reaches no instance, no class and no unknown code."""
        if self._exposes_all or any(effects.rebinds for effects in self.effects.values()):
            return False
        return all(type(owner) is Module for owner in self._owners)

    @cached_property
    def _mutated(self) -> list[Value]:
        """Return the values that the code may change in place."""
        handles: list[Handle] = []
        for effects in self.effects.values():
            handles += effects.flows.changes
        return self._values_behind(handles)

    @property
    def changes_a_dict(self) -> bool:
        return any(type(value) is Dict for value in self._mutated)

    def apply(self, why: Unknown) -> Unknown:
        """Make unknown all that the code may write, and return an unknown for its result."""
        vm = self._vm
        vm.steps_left -= len(self._reached) * 2
        closure_makers = [function for function, effects in self.effects.items() if Define in effects.kinds]

        def unknown_of(parts: list[Value]) -> Unknown:
            """Return an unknown for what the code may build from `parts`, or for a function that it defines."""
            may_run_code = (
                self._exposes_all
                or closure_makers
                or any(isinstance(part, (Function, Instance, Class)) for part in parts)
            )
            return Unknown(why.reason, *parts, *closure_makers, is_nonmutating=not may_run_code)

        assigned_names = sorted({name for effects in self.effects.values() for name in effects.stores})
        mutated = self._mutated
        assigned_values = self._values_behind(Handle(f".{name}") for name in assigned_names)
        stored = unknown_of(assigned_values + mutated)  # stands for anything that the code stores anywhere

        containers = dict.fromkeys(value for value in mutated if isinstance(value, (Collection, Dict, Generator)))
        for container in containers:
            forget(vm, container, stored)

        for owner, is_exposed in self._owners.items():
            if type(owner) is Class and owner.is_library:
                continue
            if is_exposed:
                forget(vm, owner, stored)
                continue
            BUDGET.charge(3 * len(assigned_names))
            for name in assigned_names:
                old_value = owner.data.get(name, ABSENT)
                if old_value is ABSENT:
                    vm.write(owner, name, Either(Unknown(why.reason), stored.derive(), ABSENT))
                else:
                    vm.write(owner, name, stored.derive(old_value))

        BUDGET.charge(len(self.effects) * (3 + len(assigned_names) // 16))
        for function, effects in self.effects.items():
            for name in sorted(function.data.keys() & assigned_names):
                vm.write(function, name, stored.derive(function.data[name]))
            for name in sorted(effects.rebinds):
                holder: Scope | Module = function.closure.holder_of(name) or function.closure.module
                possible_values = [*self._values_behind([Handle(name)]), holder.data.get(name)]
                vm.write(holder, name, unknown_of(possible_values))

        callables: list[Function | Native] = [*self.effects, *self._natives]
        for code in callables:
            vm.library.passed_over(vm, code, why)
        vm.may_raise(why)

        first_effects = next(iter(self.effects.values()), None)
        returned = first_effects.flows.returns if first_effects else ()
        return unknown_of(self._values_behind(returned))


def _may_assign_to_class(effects: Effects) -> bool:
    """Tell whether code may assign to an attribute of an object's class, as in `type(self).count = 1`."""
    if not effects.stores:
        return False
    return "type" in effects.reads or "__class__" in effects.attributes
