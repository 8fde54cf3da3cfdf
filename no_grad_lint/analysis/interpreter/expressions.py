"""Evaluates expressions, with one handler for each kind.

The busiest handlers index `vm.handlers` themselves, and read a `Const` in place, to save the call to `vm.eval`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from no_grad_lint.analysis.interpreter import operators
from no_grad_lint.analysis.interpreter.attributes import get_attribute
from no_grad_lint.analysis.interpreter.budget import BUDGET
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
from no_grad_lint.analysis.interpreter.subscripts import get_item, set_item
from no_grad_lint.analysis.interpreter.values import (
    ABSENT,
    MAX_ITEMS,
    MAX_TEXT,
    OTHER_KEYS,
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
    """Evaluate a string literal to a `Text`, which remembers its place. It is made once for each place."""
    literals = scope.origin.literals
    if node not in literals:
        if len(node.value) > MAX_TEXT:
            return too_large()
        text = Text(node.value)
        text.site = form.Site(scope.origin, node)
        literals[node] = text
    return literals[node]


def _format(vm: Machine, node: form.Format, scope: Scope) -> Value:
    """Evaluate an f-string, which is lowered to a template for `str.format` and its fields."""
    fields = [vm.eval(field, scope) for field in node.fields]
    if operators.has_wide_field(node.template):
        return too_large()
    return vm.split_cases(lambda: compute(vm, node.template.format, fields))


def _may_raise_if_unknown(vm: Machine, *values: Value) -> None:
    """Note that an operation may fail if there is an unknown among the values that it involves."""
    unknowns = []
    for value in values:
        for alternative in alternatives(value):
            if isinstance(alternative, Unknown):
                unknowns.append(alternative)
    if unknowns:
        vm.may_raise(unknowns[0].derive(*unknowns))


def _attribute(vm: Machine, node: form.Attribute, scope: Scope) -> Value:
    BUDGET.left -= 2
    owner_node = node.owner
    name = node.name
    owner = vm.handlers[type(owner_node)](vm, owner_node, scope)
    if type(owner) is External and name in owner.members:
        value: Value = owner.members[name]  # a shortcut for names such as `np.random`
    else:
        value = get_attribute(vm, owner, name)
    if value is ABSENT or type(value) is Either:
        return vm.expect(value, name, AttributeError)
    if vm.may_catch and isinstance(value, Unknown) and (type(value) is Member or not value.is_nonmutating):
        _may_raise_if_unknown(vm, value)
    return value


def _subscript(vm: Machine, node: form.Subscript, scope: Scope) -> Value:
    container = vm.eval(node.owner, scope)
    index = vm.eval(node.index, scope)
    value = get_item(vm, container, index)
    if vm.may_catch:
        _may_raise_if_unknown(vm, value)
    return value


def _display(vm: Machine, node: form.Display, scope: Scope) -> Value:
    """Evaluate a tuple, list, set or dict that is written out, or a slice."""
    kind = node.kind
    if kind == "dict":
        return _dict_display(vm, node, scope)
    items: Value = node.constant
    if items is None:
        items = _display_items(vm, node.items, scope)
    if len(node.items) > MAX_ITEMS:
        items = too_large(items)
    if kind == "slice":
        bounds = items if isinstance(items, tuple) else (items,)
        if all(bound is None or type(bound) is int for bound in bounds):
            return slice(*bounds)
        return Unknown("a slice whose bounds are not known", is_nonmutating=True)
    if kind != "tuple":
        collection = List(items) if kind == "list" else Set(items)
        collection.node = node
        collection.origin = scope.origin
        return collection
    if type(items) is tuple and node.constant is None:
        items = Tuple(items)
        items.site = form.Site(scope.origin, node)
    return items


def _display_items(vm: Machine, nodes: tuple[form.Expression, ...], scope: Scope) -> Value:
    """Evaluate the items of a display, with those after a `*` spread out."""
    BUDGET.left -= len(nodes) // 4
    values = tuple([node.value if type(node) is form.Const else vm.eval(node, scope) for node in nodes])
    if form.Starred not in map(type, nodes):
        return values

    def spread() -> Items:
        items: Items = ()
        for node, value in zip(nodes, values, strict=True):
            more = items_of(vm, value) if type(node) is form.Starred else (value,)
            items = concatenate(items, more)
        return items

    return vm.split_cases(spread)


def _dict_display(vm: Machine, node: form.Display, scope: Scope) -> Dict:
    mapping = Dict()
    for entry in node.items:
        if type(entry) is not form.Display:  # `**other`
            vm.split_cases(partial(update, vm, mapping, vm.eval(entry, scope)))
            continue
        key_node, value_node = entry.items
        if type(key_node) is form.Const:
            # No other arm can have the dict yet, so this write needs no undoing.
            mapping.data[key_node.value] = vm.eval(value_node, scope)
        else:
            set_item(vm, mapping, vm.eval(key_node, scope), vm.eval(value_node, scope))
    return mapping


def _comprehension(vm: Machine, node: form.Comprehension, scope: Scope) -> Value:
    """Evaluate a comprehension, which is lowered to a generator's body that loops over the variable `.0`."""
    inner_scope = scope.child("comprehension")
    source = vm.eval(node.source, scope)
    inner_scope.data[".0"] = source
    produce = partial(run_yielding, vm, node.body.statements, inner_scope)
    if node.kind == "generator":
        # The function tells what the generator may touch, should it escape before it has run.
        code = form.Define("<generator>", (), form.Signature(), is_async=False, at=node.at, body=node.body)
        return Generator(produce, Function(code, scope.origin, inner_scope, {}), source)
    if node.kind == "dict":
        mapping = Dict()
        produce(lambda pair: vm.split_cases(partial(update, vm, mapping, (pair,))))
        return mapping
    collection = List() if node.kind == "list" else Set()
    collection.node = node
    collection.origin = scope.origin
    produce(lambda item: extend(vm, collection, (item,)))
    return collection


def _operation(vm: Machine, node: form.Operation, scope: Scope) -> Value:
    """Evaluate a binary operator or a comparison. `!=`, `is not` and `not in` negate their opposites."""
    left = vm.eval(node.left, scope)
    right = vm.eval(node.right, scope)
    symbol = _NEGATIONS.get(node.symbol, node.symbol)
    if symbol == "==":
        result = operators.equal(vm, left, right)
    elif symbol == "is":
        result = operators.identical(vm, left, right)
    elif symbol == "in":
        result = operators.contains(vm, right, left)
    else:
        result = operators.binary(vm, symbol, left, right)
        if vm.may_catch:
            _may_raise_if_unknown(vm, result)
    if symbol != node.symbol:
        return operators.negate(vm, result)
    return result


def _unary(vm: Machine, node: form.Unary, scope: Scope) -> Value:
    if node.symbol == "not":
        return operators.negate(vm, condition(vm, node.operand, scope))
    value = vm.eval(node.operand, scope)
    if node.symbol == "await":  # a coroutine is modelled as a generator whose last item is its result
        return vm.split_cases(lambda: get_item(vm, items_of(vm, value), -1))
    if isinstance(value, Unknown):
        return value.operate("-", 0)
    return vm.split_cases(lambda: compute(vm, _UNARY[node.symbol], (value,)))


def _logical(vm: Machine, node: form.Logical, scope: Scope) -> Value:
    """Evaluate `and` or `or` for its value."""
    left = vm.eval(node.left, scope)
    is_left_true = operators.truth(vm, left)
    take_left = partial(vm.narrow, left)
    take_right = partial(vm.eval, node.right, scope)
    if node.is_and:
        return vm.branch(is_left_true, take_right, take_left)
    return vm.branch(is_left_true, take_left, take_right)


def condition(vm: Machine, node: form.Expression, scope: Scope) -> Value:
    """Evaluate an expression for its truth, as a bool or an Either of them.

    This is more precise than testing its value: `unknown and False` has an unknown value, but is surely false.
    """
    if type(node) is not form.Logical:
        return operators.truth(vm, vm.eval(node, scope))
    left = condition(vm, node.left, scope)
    test_right = partial(condition, vm, node.right, scope)
    if type(left) is bool:
        is_short_circuit = left is not node.is_and
        return left if is_short_circuit else test_right()
    if node.is_and:
        return vm.branch(left, test_right, lambda: False)
    return vm.branch(left, lambda: True, test_right)


def _conditional(vm: Machine, node: form.Conditional, scope: Scope) -> Value:
    is_true = condition(vm, node.test, scope)
    return vm.branch(is_true, partial(vm.eval, node.yes, scope), partial(vm.eval, node.no, scope))


def _walrus(vm: Machine, node: form.Walrus, scope: Scope) -> Value:
    value = vm.eval(node.value, scope)
    while scope.kind == "comprehension" and scope.parent:
        scope = scope.parent
    store(vm, scope, node.target.name, value)
    return value


def _opaque(vm: Machine, node: form.Opaque, scope: Scope) -> Value:
    """Evaluate syntax that has no model, and so may do anything with its parts."""
    parts = [vm.eval(part, scope) for part in node.parts]
    return escape(vm, Unknown(node.reason, is_nonmutating=not parts), *parts)


def make_function(vm: Machine, node: form.Define, scope: Scope) -> Function:
    """Make the function that a `def` or a `lambda` defines, with its defaults evaluated and no decorator applied."""
    defaults = {}
    for default in node.signature.defaults:
        defaults[default.name] = vm.eval(default.value, scope)
    closure = scope
    if scope.kind == "class" and scope.parent:  # a method does not see the variables of its class
        closure = scope.parent
    return Function(node, scope.origin, closure, defaults)


def _call(vm: Machine, node: form.Call, scope: Scope) -> Value:
    handlers = vm.handlers
    callee = handlers[type(node.callee)](vm, node.callee, scope)
    args: list[Value] = []
    if type(callee) is Bound:
        args = [callee.receiver]
        callee = callee.function
    if node.spreads:
        return with_arguments(vm, node, args, scope, partial(_make_call, vm, callee))
    for arg in node.args:
        if type(arg) is form.Const:
            args.append(arg.value)
        else:
            args.append(handlers[type(arg)](vm, arg, scope))
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        arg = keyword.value
        if type(arg) is form.Const:
            keywords[keyword.name] = arg.value
        else:
            keywords[keyword.name] = handlers[type(arg)](vm, arg, scope)
    call = Invocation(args, keywords, node, scope.origin, scope)
    if vm.may_catch:
        return _make_call(vm, callee, call)
    vm.last_call = call  # the rest is `_make_call`, inlined for the common case
    return vm.call(callee, call)


def _make_call(vm: Machine, callee: Value, call: Invocation) -> Value:
    """Make a call that the source writes, and note that a library's function may fail on an unknown."""
    vm.last_call = call
    result = vm.call(callee, call)
    if vm.may_catch and not isinstance(callee, (Function, Class)):
        _may_raise_if_unknown(vm, result, *call.values)
    return result


def with_arguments(
    vm: Machine, node: form.Call, leading: list[Value], scope: Scope, use: Callable[[Invocation], Value]
) -> Value:
    """Evaluate a call's arguments, with `*` and `**` spread out, and hand the call to `use`.

    `leading` comes before the arguments in the source, as a method's receiver does.
    """
    args = [_copy_if_starred(vm.eval(arg, scope), arg) for arg in node.args]
    keywords = [(keyword.name, vm.eval(keyword.value, scope)) for keyword in node.keywords]

    def spread() -> Value:
        call = Invocation([*leading], {}, node, scope.origin, scope)
        for arg, value in zip(node.args, args, strict=True):
            items = items_of(vm, value) if type(arg) is form.Starred else (value,)
            if call.unknown_args is not None:
                call.unknown_args = call.unknown_args.derive(items)
            elif isinstance(items, Unknown):
                call.unknown_args = items
            else:
                call.args += items
        for name, value in keywords:
            if name:
                call.keywords[name] = value
            else:
                _spread_keywords(vm, call, value)
        return use(call)

    return vm.split_cases(spread)


def _copy_if_starred(value: Value, node: form.Expression) -> Value:
    """Copy the container after a `*`, since a later argument may change it before it is spread."""
    if type(node) is form.Starred and isinstance(value, (Collection, Dict)):
        return shallow_copy(value)
    return value


def _spread_keywords(vm: Machine, call: Invocation, source: Value) -> None:
    """Add the keywords of `**source` to a call."""
    mapping = Dict()
    update(vm, mapping, source)
    unseen = vm.current_alternative(mapping.data.get(OTHER_KEYS))
    if isinstance(unseen, Unknown):
        call.unknown_keywords = unseen
    for name, value in known_entries(vm, mapping).items():
        if isinstance(name, str):
            call.keywords[name] = value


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
