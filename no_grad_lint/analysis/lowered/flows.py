"""Tells which containers a body may change or hand on, for when it is not evaluated. In doubt, it may.

Containers are followed by name. A *handle* is the name of a variable, such as `names`, or a dot and the name of an
attribute, such as `.inputs`. It stands for whatever can be got through that variable, or that attribute of any object.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.form import Attribute, Call, Name, Node, children, descend

MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "remove", "reverse"}
    | {"difference_update", "intersection_update", "symmetric_difference_update", "setdefault", "sort", "update"}
    | {"move_to_end", "shuffle", "__delitem__", "__iadd__", "__ior__", "__setitem__"}
)
_GIVE_PARTS = MUTATORS | set(dir(dict))  # the methods that may give a part of their container, as `get` does


class Handle(NamedTuple):
    """A name through which a value may have been got."""

    name: str
    through: tuple[str, ...] = ()  # the variables called on the way, any of which may be known to give a new value


class Flows:
    """Where the values of a body may come from and go to, whatever the order of its statements."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.changes: set[Handle] = set()  # the containers that it changes in place
        self.hands: set[Handle] = set()  # what it passes in calls
        self.returns: set[Handle] = set()
        self.sources: defaultdict[str, set[Handle]] = defaultdict(set)  # for a handle, those assigned to it
        for node in nodes:
            if type(node) is not Name and type(node) is not form.Const:
                self._note(node)

    def _note(self, node: Node) -> None:
        match node:
            case Attribute(owner, name):
                if name in MUTATORS:
                    self.changes |= _handles(owner)
            case Call():
                self._note_call(node)
            case form.Update(target, _, value):
                self._assign(target, value)
                self.changes |= _handles(target)
            case form.Comprehension(_, source):
                self.sources[".0"] |= _handles(source)
            case form.Leave(_, value) if value:
                self.returns |= _handles(value)
            case form.Opaque(_, parts):
                self.changes.update(*map(_handles, parts))
            case form.Define() | form.DefineClass():
                self.sources[node.name] |= _handles(node)
                if type(node) is form.Define:
                    for default in node.signature.defaults:
                        self.sources[default.name] |= _handles(default.value)
            case _:
                for assignment in assignments(node):
                    self._assign(*assignment)

    def _note_call(self, call: Call) -> None:
        passed = _passed(call)
        self.hands |= passed
        if call.name not in MUTATORS:
            return
        arguments = {Handle(handle.name, handle.through[:-1]) for handle in passed}
        for container in _handles(call.callee):
            self.sources[container.name] |= arguments
        # `random.shuffle(names)` and `list.append(names, name)` change their argument.
        if call.name == "shuffle" or _root(call.callee) in ("dict", "list", "set"):
            self.changes |= arguments

    def _assign(self, target: Node, value: Node | None) -> None:
        if not isinstance(target, (Name, Attribute)):
            self.changes |= _handles(target)
        if value is None:
            return
        if sources := _handles(value):
            for handle in _handles(target):
                self.sources[handle.name] |= sources


def assignments(node: Node) -> list[tuple[Node, Node | None]]:
    """Return each variable, attribute or item that a node assigns to, with the expression that gives the value."""
    match node:
        case form.Assign(targets, value):
            return [(part, value) for target in targets for part in _unpacked(target)]
        case form.Update(target, _, value):
            return [(target, value)]
        case form.Walrus(target, value) | form.Loop(target, value) | form.With(value, target) if target:
            return [(part, value) for part in _unpacked(target)]
        case form.Handler(_, target) if target:
            return [(target, None)]
    return []


def _unpacked(target: Node) -> list[Node]:
    """Return the single targets within one such as `a, (b, *c)`."""
    if isinstance(target, (form.Display, form.Starred)):
        return [part for child in children(target) for part in _unpacked(child)]
    return [target]


def _root(node: Node) -> str:
    """Return the variable with which a chain such as `a.b().c` starts, or an empty string."""
    while isinstance(node, (Attribute, Call)):
        node = node.owner if type(node) is Attribute else node.callee
    return node.name if type(node) is Name else ""


def _passed(call: Call) -> set[Handle]:
    """Return the handles of a call's arguments, each marked as having gone through that call."""
    root = _root(call.callee)
    return {Handle(name, (*through, root)) for name, through in _handles_of_all((*call.args, *call.keywords))}


def _handles(node: Node) -> set[Handle]:
    """Return the handles through which an expression's value, or a part of it, may have been got."""
    match node:
        case Name(name):
            return {Handle(name)}
        case form.Const():
            return set()
        case Attribute(owner, name) if name in _GIVE_PARTS:
            return {Handle(f".{name}"), *_handles(owner)}
        case Attribute(_, name):
            return {Handle(f".{name}")}
        case form.Subscript(owner):
            return _handles(owner)
        case Call(callee):
            return _handles(callee) | _passed(node)
        case form.Define() | form.Comprehension():
            in_body = [inner for statement in node.body.statements for inner in descend(statement)]
            return _handles_of_all((*children(node), *in_body))
    return _handles_of_all(children(node))


def _handles_of_all(nodes: Iterable[Node]) -> set[Handle]:
    handles: set[Handle] = set()
    for node in nodes:
        handles |= _handles(node)
    return handles
