"""Follows a gradient through a test's code to its assertions, by name and whatever the order of the statements.

The interpreter cannot do that, since it forgets where an array of numbers has come from.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from no_grad_lint.analysis.analyzer.syntax import unplaced
from no_grad_lint.analysis.interpreter.budget import BUDGET
from no_grad_lint.analysis.lowered import form
from no_grad_lint.analysis.lowered.flows import MUTATORS
from no_grad_lint.analysis.lowered.form import Attribute, Call, Define, Name, Node
from no_grad_lint.paddle import harness

_ASSERTIONS = "all the assertions"
_ASSERT_NO_VALUE = ("assertRaises", "assertWarns", "assertIsNone")


def asserted_gradients(callers: Iterable[Define], functions: Mapping[str, Sequence[Define]]) -> set[str]:
    """Return the tensors, as the code spells them, whose gradient gets to an assertion. Outputs come second.

    They are sought in the `callers` that led to the taking of a gradient, and in those `functions` that these name.
    """
    flow = _Flow(functions)
    flow.read(callers)
    reached: list[Hashable] = [_ASSERTIONS]
    seen = set(reached)
    for target in reached:  # the list grows as it is read
        new = flow.sources[target] - seen
        seen |= new
        reached += new
    gradients = {source for source in seen if isinstance(source, str)} - {_ASSERTIONS}
    return gradients - flow.outputs or gradients


class _Flow:
    """A graph in which each variable, attribute and result leads to the values that it may be computed from.

    A gradient is a string there, and anything else a tuple.
    """

    def __init__(self, functions: Mapping[str, Sequence[Define]]) -> None:
        self._functions = functions
        self._queue: list[Define] = []
        self.outputs: set[str] = set()  # the tensors that are no leaves, as they are told to keep their gradient
        self.sources: defaultdict[Hashable, set[Hashable]] = defaultdict(set)

    def read(self, roots: Iterable[Define]) -> None:
        self._queue += dict.fromkeys(roots)
        for function in self._queue:  # the list grows as it is read
            for statement in function.body.statements:
                nodes = form.descend(statement)
                BUDGET.charge(len(nodes))
                optional = {inner for node in nodes for inner in _run_only_with_a_gradient(node)}
                for node in nodes:
                    if node not in optional:
                        self._note(node, function)
                if type(unplaced(statement)) is form.Leave and function.body.lowered[1] == "plain":
                    break

    def _note(self, node: Node, function: Define) -> None:
        match node:
            case form.Assign(targets, value) if value:
                self._assign(targets, [value], function)
            case form.Update(target, _, value) | form.Walrus(target, value) | form.Loop(target, value) if target:
                self._assign([target], [value], function)
            case form.Comprehension(_, source):
                self._assign([Name(".0")], [source], function)
            case form.Leave("return" | "yield", value) if value:
                self.sources["result", function.name].update(_read_by([value], function))
            case form.Assert(test):
                self.sources[_ASSERTIONS].update(_read_by([test], function))
            case Call():
                self._note_call(node, function)

    def _note_call(self, call: Call, function: Define) -> None:
        arguments = [*call.args, *call.keywords]
        if call.name.lstrip("_").startswith("assert") and not call.name.startswith(_ASSERT_NO_VALUE):
            self.sources[_ASSERTIONS].update(_read_by(arguments, function))
        elif call.name == "retain_grads":
            self.outputs.add(form.dotted_name(call.callee).rpartition(".")[0])
        elif call.name in MUTATORS and type(call.callee) is Attribute:
            self._assign([call.callee.owner], arguments, function)
        for callee in self._functions.get(call.name, ()):
            if callee not in self._queue:
                self._queue.append(callee)
            for parameter in callee.signature.names:
                self.sources[callee, parameter].update(_read_by(arguments, function))

    def _assign(self, targets: Iterable[Node], values: Sequence[Node], function: Define) -> None:
        for target in targets:
            match target:
                case Name(name):
                    self.sources[function, name].update(_read_by(values, function))
                case Attribute(_, name):
                    self.sources["attribute", name].update(_read_by(values, function))
                case form.Subscript(owner) | form.Starred(owner):
                    self._assign([owner], values, function)
                case form.Display(_, items):
                    self._assign(items, values, function)


def _run_only_with_a_gradient(node: Node) -> Iterator[Node]:
    """Yield the code under `if x.grad is not None`. An op that has no gradient at all passes what is asserted there."""
    match node:
        case form.If(form.Operation("is not", Attribute(_, name), form.Const(None)), body):
            if name in harness.GRADIENT_ATTRIBUTES:
                for statement in body:
                    yield from form.descend(statement)


def _read_by(expressions: Iterable[Node], function: Define) -> Iterator[Hashable]:
    """Yield the gradients, variables, attributes and results that some expressions are computed from."""
    for expression in expressions:
        for node in form.descend(expression):
            match node:
                case Attribute(owner, name) if name in harness.GRADIENT_ATTRIBUTES and not _is_module(owner):
                    yield form.dotted_name(owner) or f"a tensor at {id(owner)}"
                case Call() if node.name in harness.RETURN_A_GRADIENT:
                    yield node.name
                case form.String(text) | form.Const(str(text)) | form.Format(text) if "@GRAD" in text:
                    yield text
                case Call():
                    yield "result", node.name
                case Attribute(_, name):
                    yield "attribute", name
                case Name(name) if name != "self":
                    yield function, name


def _is_module(owner: Node) -> bool:
    return form.dotted_name(owner).startswith("paddle")
