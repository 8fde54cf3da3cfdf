"""One handler for each kind of expression."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter import operators
from no_grad_lint.analysis.interpreter.attributes import get_attribute
from no_grad_lint.analysis.interpreter.calls import run_yielding
from no_grad_lint.analysis.interpreter.containers import (
    compute,
    concatenate,
    extend,
    items_of,
    known_entries,
    too_large,
    update,
)
from no_grad_lint.analysis.interpreter.escape import escape
from no_grad_lint.analysis.interpreter.machine import Handler, Machine
from no_grad_lint.analysis.interpreter.methods import shallow_copy
from no_grad_lint.analysis.interpreter.names import load, store
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    MAX_ITEMS,
    MAX_TEXT,
    OPEN,
    Bound,
    Class,
    Collection,
    Dict,
    Either,
    External,
    Function,
    Generator,
    Invocation,
    Items,
    List,
    Member,
    Scope,
    Set,
    Text,
    Tuple,
    Unknown,
    Value,
    alternatives,
)
from no_grad_lint.analysis.lowered import form

_UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "+": operator.pos, "~": operator.invert}
_NEGATIONS = {"!=": "==", "is not": "is", "not in": "in"}


def _string(vm: Machine, node: form.String, scope: Scope) -> Value:
    literals = scope.origin.literals
    if node not in literals:
        if len(node.value) > MAX_TEXT:
            return too_large()
        literals[node] = text = Text(node.value)
        text.site = form.Site(scope.origin, node)
    return literals[node]


def _format(vm: Machine, node: form.Format, scope: Scope) -> Value:
    fields = [vm.eval(each, scope) for each in node.fields]
    if operators.pads_widely(node.template):
        return too_large()
    return vm.cases(lambda: compute(vm, node.template.format, fields))


def _risk(vm: Machine, *values: Value) -> None:
    """An operation that involves an unknown may fail."""
    unknowns = [each for value in values for each in alternatives(value) if isinstance(each, Unknown)]
    if unknowns:
        vm.may_raise(unknowns[0].another(*unknowns))


def _attribute(vm: Machine, node: form.Attribute, scope: Scope) -> Value:
    inner, name = node.owner, node.name
    owner = vm.handlers[type(inner)](vm, inner, scope)
    value = owner.members[name] if type(owner) is External and name in owner.members else get_attribute(vm, owner, name)
    if value is ABSENT or type(value) is Either:
        return vm.expect(value, name, AttributeError)
    if vm.is_handling and isinstance(value, Unknown) and (type(value) is Member or not value.is_tame):
        _risk(vm, value)
    return value


def _subscript(vm: Machine, node: form.Subscript, scope: Scope) -> Value:
    container, index = vm.eval(node.owner, scope), vm.eval(node.index, scope)
    value = operators.get_item(vm, container, index)
    if vm.is_handling:
        _risk(vm, value)
    return value


def _items(vm: Machine, nodes: tuple[form.Expression, ...], scope: Scope) -> Value:
    values = tuple([each.value if type(each) is form.Const else vm.eval(each, scope) for each in nodes])
    if form.Starred not in map(type, nodes):
        return values

    def spread() -> Items:
        items: Items = ()
        for node, value in zip(nodes, values, strict=True):
            items = concatenate(items, items_of(vm, value) if type(node) is form.Starred else (value,))
        return items

    return vm.cases(spread)


def _display(vm: Machine, node: form.Display, scope: Scope) -> Value:
    kind = node.kind
    if kind == "dict":
        return _dict(vm, node, scope)
    items = _items(vm, node.items, scope) if node.constant is None else node.constant
    if len(node.items) > MAX_ITEMS:
        items = too_large(items)
    if kind == "slice":
        bounds = items if isinstance(items, tuple) else (items,)
        if all(bound is None or type(bound) is int for bound in bounds):
            return slice(*bounds)
        return Unknown("a slice whose bounds are not known", is_tame=True)
    if kind != "tuple":
        collection = (List if kind == "list" else Set)(items)
        collection.node, collection.origin = node, scope.origin
        return collection
    if type(items) is tuple and node.constant is None:
        items = Tuple(items)
        items.site = form.Site(scope.origin, node)
    return items


def _dict(vm: Machine, node: form.Display, scope: Scope) -> Dict:
    mapping = Dict()
    for entry in node.items:
        if type(entry) is not form.Display:
            vm.cases(partial(update, vm, mapping, vm.eval(entry, scope)))
        elif type(key := entry.items[0]) is form.Const:
            mapping.data[key.value] = vm.eval(entry.items[1], scope)  # no other arm can have it yet
        else:
            operators.set_item(vm, mapping, vm.eval(key, scope), vm.eval(entry.items[1], scope))
    return mapping


def _comprehension(vm: Machine, node: form.Comprehension, scope: Scope) -> Value:
    inner = scope.child("comprehension")
    inner.data[".0"] = source = vm.eval(node.source, scope)
    produce = partial(run_yielding, vm, node.body.statements, inner)
    if node.kind == "generator":
        code = form.Define("<generator>", (), form.Signature(), False, node.at, node.body)
        return Generator(produce, Function(code, scope.origin, inner, {}), source)
    if node.kind == "dict":
        mapping = Dict()
        produce(lambda pair: vm.cases(lambda: update(vm, mapping, (pair,))))
        return mapping
    collection = (List if node.kind == "list" else Set)()
    collection.node, collection.origin = node, scope.origin
    produce(lambda item: extend(vm, collection, (item,)))
    return collection


def _operation(vm: Machine, node: form.Operation, scope: Scope) -> Value:
    left, right = vm.eval(node.left, scope), vm.eval(node.right, scope)
    symbol = _NEGATIONS.get(node.symbol, node.symbol)
    if symbol == "==":
        result = operators.equal(vm, left, right)
    elif symbol == "is":
        result = operators.identical(vm, left, right)
    elif symbol == "in":
        result = operators.contains(vm, right, left)
    else:
        result = operators.binary(vm, symbol, left, right)
        if vm.is_handling:
            _risk(vm, result)
    return result if symbol == node.symbol else operators.negate(vm, result)


def _unary(vm: Machine, node: form.Unary, scope: Scope) -> Value:
    if node.symbol == "not":
        return operators.negate(vm, condition(vm, node.operand, scope))
    value = vm.eval(node.operand, scope)
    if node.symbol == "await":
        return vm.cases(lambda: operators.get_item(vm, items_of(vm, value), -1))
    if isinstance(value, Unknown):
        return value.operate("-", 0)
    return vm.cases(lambda: compute(vm, _UNARY[node.symbol], (value,)))


def _logical(vm: Machine, node: form.Logical, scope: Scope) -> Value:
    left = vm.eval(node.left, scope)
    go_on, stop = partial(vm.eval, node.right, scope), partial(vm.narrow, left)
    return vm.branch(operators.truth(vm, left), *((go_on, stop) if node.is_and else (stop, go_on)))


def condition(vm: Machine, node: form.Expression, scope: Scope) -> Value:
    """The truth of an expression. Unlike its value, that keeps what is known of `unknown and False`."""
    if type(node) is not form.Logical:
        return operators.truth(vm, vm.eval(node, scope))
    left, right = condition(vm, node.left, scope), partial(condition, vm, node.right, scope)
    if type(left) is bool:
        return right() if left is node.is_and else left
    return vm.branch(left, right, lambda: False) if node.is_and else vm.branch(left, lambda: True, right)


def _conditional(vm: Machine, node: form.Conditional, scope: Scope) -> Value:
    return vm.branch(
        condition(vm, node.test, scope), partial(vm.eval, node.yes, scope), partial(vm.eval, node.no, scope)
    )


def _walrus(vm: Machine, node: form.Walrus, scope: Scope) -> Value:
    value = vm.eval(node.value, scope)
    while scope.kind == "comprehension" and scope.parent:
        scope = scope.parent
    store(vm, scope, node.target.name, value)
    return value


def _opaque(vm: Machine, node: form.Opaque, scope: Scope) -> Value:
    return escape(vm, Unknown(node.reason, is_tame=not node.parts), *[vm.eval(each, scope) for each in node.parts])


def make_function(vm: Machine, node: form.Define, scope: Scope) -> Function:
    defaults = node.signature.defaults
    values = {each.name: vm.eval(each.value, scope) for each in defaults} if defaults else {}
    return Function(node, scope.origin, scope.parent if scope.kind == "class" and scope.parent else scope, values)


def _call(vm: Machine, node: form.Call, scope: Scope) -> Value:
    handlers = vm.handlers  # as in `vm.eval`, which would cost a call for each part
    callee = handlers[type(node.callee)](vm, node.callee, scope)
    args: list[Value] = []
    if type(callee) is Bound:
        args, callee = [callee.receiver], callee.function
    if node.spreads:
        return with_arguments(vm, node, args, scope, partial(_make_call, vm, callee))
    for each in node.args:
        args.append(each.value if type(each) is form.Const else handlers[type(each)](vm, each, scope))
    keywords = {}
    for keyword in node.keywords:
        given = keyword.value
        keywords[keyword.name] = given.value if type(given) is form.Const else handlers[type(given)](vm, given, scope)
    vm.last_call = call = Invocation(args, keywords, node, scope.origin, scope)
    return _make_call(vm, callee, call) if vm.is_handling else vm.call(callee, call)


def _make_call(vm: Machine, callee: Value, call: Invocation) -> Value:
    vm.last_call = call
    result = vm.call(callee, call)
    if vm.is_handling and not isinstance(callee, (Function, Class)):
        _risk(vm, result, *call.values)
    return result


def with_arguments(
    vm: Machine, node: form.Call, leading: list[Value], scope: Scope, use: Callable[[Invocation], Value]
) -> Value:
    """Evaluate a call's arguments, with `*` and `**` spread out, and hand the call to `use`."""
    args = [_as_it_is_now(vm.eval(each, scope), each) for each in node.args]
    named = [(each.name, vm.eval(each.value, scope)) for each in node.keywords]

    def spread() -> Value:
        call = Invocation([*leading], {}, node, scope.origin, scope)
        for each, value in zip(node.args, args, strict=True):
            items = items_of(vm, value) if type(each) is form.Starred else (value,)
            if call.more_args is not None:
                call.more_args = call.more_args.another(items)
            elif isinstance(items, Unknown):
                call.more_args = items
            else:
                call.args += items
        for name, value in named:
            call.keywords |= {name: value} if name else _spread_keywords(vm, call, value)
        return use(call)

    return vm.cases(spread)


def _as_it_is_now(value: Value, node: form.Expression) -> Value:
    """What follows a `*` may change the list before it is spread."""
    return shallow_copy(value) if type(node) is form.Starred and isinstance(value, (Collection, Dict)) else value


def _spread_keywords(vm: Machine, call: Invocation, source: Value) -> dict[str, Value]:
    update(vm, mapping := Dict(), source)
    if isinstance(others := vm.pick(mapping.data.get(OPEN)), Unknown):
        call.more_keywords = others
    return {name: value for name, value in known_entries(vm, mapping).items() if isinstance(name, str)}


EXPRESSIONS: dict[type, Handler] = {
    form.Attribute: _attribute,
    form.Call: _call,
    form.Comprehension: _comprehension,
    form.Conditional: _conditional,
    form.Const: lambda vm, node, scope: node.value,
    form.Display: _display,
    form.Format: _format,
    form.Lambda: lambda vm, node, scope: make_function(vm, node.code, scope),
    form.Logical: _logical,
    form.Name: load,
    form.Opaque: _opaque,
    form.Operation: _operation,
    form.Starred: lambda vm, node, scope: vm.eval(node.value, scope),
    form.String: _string,
    form.Subscript: _subscript,
    form.Unary: _unary,
    form.Walrus: _walrus,
}
