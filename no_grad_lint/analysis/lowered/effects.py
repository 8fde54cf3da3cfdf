"""Tells what a body may call, read and write, for when it is not evaluated. It errs toward too much."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.flows import Flows, assignments
from no_grad_lint.analysis.lowered.form import Attribute, Block, Name, Node, descend

_REFLECTIVE_ATTRIBUTES = frozenset(
    {"__bases__", "__closure__", "__dict__", "__getattribute__", "__globals__", "__mro__", "__setattr__"}
    | {"__subclasses__"}
)
_ASSIGNING_NODES = frozenset({form.Assign, form.Update, form.Walrus, form.Loop, form.With, form.Handler})


class Effects:
    """A summary of a body. The definitions nested in it count as part of it."""

    def __init__(self, statements: Block) -> None:
        self.nodes = list(_all_nodes(statements))
        self.kinds = set(map(type, self.nodes))  # the types of its nodes
        self.reads: set[str] = set()  # the variables that it mentions
        self.binds: set[str] = set()  # the variables that it assigns, defines or imports
        self.rebinds: set[str] = set()  # those that it declares `global` or `nonlocal`
        self.attributes: set[str] = set()  # the attributes that it mentions
        self.stores: set[str] = set()  # the attributes that it assigns or deletes
        self.strings: set[str] = set()  # the values of its `String` nodes
        self.imports: list[form.Import] = []
        for node in self.nodes:
            if type(node) is Name:
                self.reads.add(node.name)
            elif type(node) is Attribute:
                self.attributes.add(node.name)
            elif type(node) is form.String:
                self.strings.add(node.value)
            elif type(node) in _ASSIGNING_NODES:
                self._note_targets(node)
            elif type(node) is form.Import:
                self.imports.append(node)
                self.binds.add(node.alias or node.module.partition(".")[0])
            elif type(node) is form.Declare and node.kind != "field":
                self.rebinds.add(node.name)
            elif type(node) is form.Define or type(node) is form.DefineClass:
                self.binds.add(node.name)

    def _note_targets(self, node: Node) -> None:
        """Record the variables and the attributes that a node assigns."""
        for target, _ in assignments(node):
            if type(target) is Name:
                self.binds.add(target.name)
            elif type(target) is Attribute:
                self.stores.add(target.name)

    @cached_property
    def flows(self) -> Flows:
        return Flows(self.nodes)

    @cached_property
    def parameters(self) -> set[str]:
        """Return the parameters of the nested functions."""
        return {name for node in self.nodes if type(node) is form.Signature for name in node.names}

    @cached_property
    def is_reflective(self) -> bool:
        """Tell whether the body makes classes, or gets at attributes that it does not name."""
        if form.DefineClass in self.kinds or not _REFLECTIVE_ATTRIBUTES.isdisjoint(self.attributes):
            return True
        mentions_type = "type" in self.reads or "type" in self.attributes
        return mentions_type and any(map(_may_make_a_class, self.nodes))

    @property
    def may_build_names(self) -> bool:
        """Tell whether the body may produce names, such as those of an op's inputs, rather than only numbers.

        It may if it builds a dict, a set or an f-string, or returns a literal.
        """
        for node in self.nodes:
            match node:
                case form.Display("dict" | "set") | form.Comprehension("dict" | "set") | form.Format():
                    return True
                case form.Leave("return", form.Const() | form.String()):
                    return True
        return False

    def free_variables(self, signature: form.Signature) -> set[str]:
        """Return the variables that a function with this body and signature may read from outside."""
        free = self.reads.difference(signature.names)
        has_inner_scopes = not self.kinds.isdisjoint((form.Define, form.DefineClass, form.Comprehension))
        if has_inner_scopes:  # a name that one of those binds may still be free in the function itself
            return free
        return free - (self.binds - self.rebinds)


def _may_make_a_class(node: Node) -> bool:
    """Tell whether a node calls `type` with what may be three arguments."""
    return type(node) is form.Call and node.name == "type" and (len(node.args) != 1 or node.spreads)


def _all_nodes(statements: Iterable[Node]) -> Iterator[Node]:
    """Yield every node of the statements, including those in the bodies of nested functions and classes."""
    for statement in statements:
        nodes = descend(statement)
        yield from nodes
        for node in nodes:
            if type(node) is form.Define or type(node) is form.DefineClass:
                yield from _all_nodes(node.body.statements)


@lru_cache(maxsize=4096)
def effects_of(statements: Block) -> Effects:
    """Return the effects of a body. Bodies with the same text share their nodes, and so share one `Effects`."""
    return _effects_of_nodes(tuple(map(_without_place, statements)))


def _without_place(statement: form.Statement) -> form.Statement:
    """Return a statement without the `Placed` wrapper that ties it to one position in a file."""
    return statement.node if type(statement) is form.Placed else statement


_effects_of_nodes = lru_cache(maxsize=4096)(Effects)
