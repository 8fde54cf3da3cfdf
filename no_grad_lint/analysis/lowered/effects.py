"""What a body may call, read and write, for when it is not evaluated. In doubt, it may."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.flows import Flows, assignments
from no_grad_lint.analysis.lowered.form import Attribute, Block, Name, Node, descend

_REFLECTIVE = frozenset(
    {"__bases__", "__closure__", "__dict__", "__getattribute__", "__globals__", "__mro__", "__setattr__"}
    | {"__subclasses__"}
)
_ASSIGNING = frozenset({form.Assign, form.Update, form.Walrus, form.Loop, form.With, form.Handler})


class Effects:
    """Nested definitions count as part of the body."""

    def __init__(self, statements: Block) -> None:
        self.nodes = nodes = list(_with_nested(statements))
        self.kinds = set(map(type, nodes))
        self.reads = {node.name for node in nodes if type(node) is Name}  # variables
        self.attributes = {node.name for node in nodes if type(node) is Attribute}  # that it reads or calls
        self.strings = {node.value for node in nodes if type(node) is form.String}
        self.imports = [node for node in nodes if type(node) is form.Import]
        self.rebinds = {node.name for node in nodes if type(node) is form.Declare and node.kind != "field"}
        targets = [target for node in nodes if type(node) in _ASSIGNING for target, _ in assignments(node)]
        self.stores = {each.name for each in targets if type(each) is Attribute}  # that it assigns or deletes
        self.binds = {each.name for each in targets if type(each) is Name}
        self.binds.update(each.alias or each.module.partition(".")[0] for each in self.imports)
        self.binds.update(node.name for node in nodes if type(node) is form.Define or type(node) is form.DefineClass)

    @cached_property
    def flows(self) -> Flows:
        return Flows(self.nodes)

    @cached_property
    def parameters(self) -> set[str]:
        """Of the nested functions."""
        return {name for node in self.nodes if type(node) is form.Signature for name in node.names}

    @cached_property
    def is_reflective(self) -> bool:
        """Whether it makes classes, or gets at attributes that it does not name."""
        calls = (node for node in self.nodes if type(node) is form.Call)
        has_type_call = "type" in self.reads | self.attributes and any(
            each.name == "type" and (len(each.args) != 1 or each.spreads) for each in calls
        )
        return has_type_call or form.DefineClass in self.kinds or not _REFLECTIVE.isdisjoint(self.attributes)

    @property
    def spells_names(self) -> bool:
        """Whether it builds a dict, a set or a string, or returns a literal."""
        for node in self.nodes:
            match node:
                case form.Display("dict" | "set") | form.Comprehension("dict" | "set") | form.Format():
                    return True
                case form.Leave("return", form.Const() | form.String()):
                    return True
        return False

    def free(self, signature: form.Signature) -> set[str]:
        """The variables that a function with this body may read from outside."""
        is_flat = self.kinds.isdisjoint((form.Define, form.DefineClass, form.Comprehension))
        return self.reads.difference(signature.names, self.binds - self.rebinds if is_flat else ())


def _with_nested(statements: Iterable[Node]) -> Iterator[Node]:
    for statement in statements:
        yield from (nodes := descend(statement))
        for node in nodes:
            if type(node) is form.Define or type(node) is form.DefineClass:
                yield from _with_nested(node.body.statements)


def effects_of(statements: Block) -> Effects:
    return _effects_of(tuple([each.node if type(each) is form.Placed else each for each in statements]))


_effects_of = lru_cache(maxsize=4096)(Effects)  # equal bodies share their nodes, and so their effects
