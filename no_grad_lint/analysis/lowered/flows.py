"""Which containers a body may change or hand on, for when it is not evaluated. In doubt, it may.

Containers are followed by handles: a handle is the name of a variable, or a dot and the name of an attribute, and
stands for whatever can be got through it.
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
    name: str
    through: tuple[str, ...] = ()  # the variables called on the way, any of which may be known to give a new value


class Flows:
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
                for each in node.signature.defaults if type(node) is form.Define else ():
                    self.sources[each.name] |= _handles(each.value)
            case _:
                for pair in assignments(node):
                    self._assign(*pair)

    def _note_call(self, call: Call) -> None:
        self.hands |= (passed := _passed(call))
        if call.name in MUTATORS:
            arguments = {Handle(each.name, each.through[:-1]) for each in passed}
            for each in _handles(call.callee):
                self.sources[each.name] |= arguments
            if call.name == "shuffle" or _root(call.callee) in ("dict", "list", "set"):
                self.changes |= arguments

    def _assign(self, target: Node, value: Node | None) -> None:
        if not isinstance(target, (Name, Attribute)):
            self.changes |= _handles(target)
        if value is not None and (sources := _handles(value)):
            for each in _handles(target):
                self.sources[each.name] |= sources


def assignments(node: Node) -> list[tuple[Node, Node | None]]:
    """Each variable, attribute or item that a node assigns to, with the expression from which the value comes."""
    match node:
        case form.Assign(targets, value):
            return [(each, value) for target in targets for each in _unpacked(target)]
        case form.Update(target, _, value):
            return [(target, value)]
        case form.Walrus(target, value) | form.Loop(target, value) | form.With(value, target) if target:
            return [(each, value) for each in _unpacked(target)]
        case form.Handler(_, target) if target:
            return [(target, None)]
    return []


def _unpacked(target: Node) -> list[Node]:
    if isinstance(target, (form.Display, form.Starred)):
        return [each for part in children(target) for each in _unpacked(part)]
    return [target]


def _root(node: Node) -> str:
    while isinstance(node, (Attribute, Call)):
        node = node.owner if type(node) is Attribute else node.callee
    return node.name if type(node) is Name else ""


def _passed(call: Call) -> set[Handle]:
    root = _root(call.callee)
    return {Handle(name, (*through, root)) for each in (*call.args, *call.keywords) for name, through in _handles(each)}


def _handles(node: Node) -> set[Handle]:
    """Those through which an expression's value, or a part of it, may have been got."""
    match node:
        case Name(name):
            return {Handle(name)}
        case form.Const():
            return set()
        case Attribute(owner, name):
            return {Handle(f".{name}"), *(_handles(owner) if name in _GIVE_PARTS else ())}
        case form.Subscript(owner):
            return _handles(owner)
        case Call(callee):
            return _handles(callee) | _passed(node)
        case form.Define() | form.Comprehension():
            inner = (each for statement in node.body.statements for each in descend(statement))
            return set[Handle]().union(*map(_handles, (*children(node), *inner)))
    return set[Handle]().union(*map(_handles, children(node)))
