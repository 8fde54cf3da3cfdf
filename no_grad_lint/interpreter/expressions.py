"""One handler for each kind of expression."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial

import libcst as cst

from no_grad_lint.interpreter import operators
from no_grad_lint.interpreter.attributes import get_attribute
from no_grad_lint.interpreter.containers import Items, compute, concatenate, extend, items_of, put, too_large, update
from no_grad_lint.interpreter.loops import iterate
from no_grad_lint.interpreter.machine import Handler, Machine
from no_grad_lint.interpreter.names import assign, load, subscript_index
from no_grad_lint.interpreter.values import (
    ABSENT,
    MAX_ITEMS,
    MAX_TEXT,
    OPEN,
    Bound,
    Call,
    Dict,
    Either,
    Function,
    List,
    Mark,
    Native,
    Scope,
    Set,
    Text,
    Tuple,
    Unknown,
    Value,
)
from no_grad_lint.source.nodes import string_value
from no_grad_lint.source.syntax import Site


def _number(vm: Machine, node: cst.Integer | cst.Float | cst.Imaginary, scope: Scope) -> Value:
    if len(node.value) > 60:
        return too_large()
    if type(node) is cst.Integer:
        return int(node.value) if node.value.isdigit() else int(node.value, 0)
    return float(node.value) if type(node) is cst.Float else complex(node.value)


def _string(vm: Machine, node: cst.SimpleString, scope: Scope) -> Value:
    if node in scope.piece.constants:
        return scope.piece.constants[node]
    value = string_value(node)
    if len(value) > MAX_TEXT:
        return too_large()
    if isinstance(value, bytes):
        return value
    text = scope.piece.constants[node] = Text(value)
    text.site = Site(scope.piece, node)
    return text


def _adjacent_strings(vm: Machine, node: cst.ConcatenatedString, scope: Scope) -> Value:
    return operators.binary(vm, "+", vm.eval(node.left, scope), vm.eval(node.right, scope))


def _formatted_string(vm: Machine, node: cst.FormattedString, scope: Scope) -> Value:
    return _format(vm, node.parts, scope)


def _format(vm: Machine, parts: Sequence[cst.BaseFormattedStringContent], scope: Scope) -> Value:
    template, fields = "", []
    for part in parts:
        if isinstance(part, cst.FormattedStringText):
            template += part.value
        elif isinstance(part, cst.FormattedStringExpression):
            fields.append(vm.eval(part.expression, scope))
            spec = _format(vm, part.format_spec or (), scope)
            if not isinstance(spec, str) or part.equal:
                return Unknown("a format that is not evaluated")
            template += "{" + (f"!{part.conversion}" if part.conversion else "") + f":{spec}}}"
    if "\\" in template or operators.pads_widely(template):
        return Unknown("a format that is not evaluated")
    return vm.cases(lambda: compute(vm, template.format, fields))


def _attribute(vm: Machine, node: cst.Attribute, scope: Scope) -> Value:
    value = get_attribute(vm, vm.eval(node.value, scope), node.attr.value)
    return vm.expect(value, node.attr.value) if value is ABSENT or type(value) is Either else value


def _subscript(vm: Machine, node: cst.Subscript, scope: Scope) -> Value:
    container = vm.eval(node.value, scope)
    if isinstance(container, Unknown):
        return container.item()
    return operators.get_item(vm, container, subscript_index(vm, node, scope))


def _elements(vm: Machine, node: cst.Tuple | cst.List | cst.Set, scope: Scope) -> Value:
    values = tuple([vm.eval(element.value, scope) for element in node.elements])
    if cst.StarredElement not in map(type, node.elements):
        return values if len(values) <= MAX_ITEMS else too_large()

    def spread() -> Items:
        items: Items = ()
        for element, value in zip(node.elements, values, strict=True):
            items = concatenate(items, items_of(vm, value) if type(element) is cst.StarredElement else (value,))
        return items

    return vm.cases(spread)


def _tuple(vm: Machine, node: cst.Tuple, scope: Scope) -> Value:
    items = _elements(vm, node, scope)
    if type(items) is tuple:
        items = Tuple(items)
        items.site = Site(scope.piece, node)
    return items


def _dict(vm: Machine, node: cst.Dict, scope: Scope) -> Dict:
    mapping = Dict()
    for element in node.elements:
        if type(element) is cst.DictElement:
            key = vm.eval(element.key, scope)
            value = vm.eval(element.value, scope)
            put(vm, mapping, key, value) if type(key) is Text else operators.set_item(vm, mapping, key, value)
        else:
            source = vm.eval(element.value, scope)
            vm.cases(partial(update, vm, mapping, source))
    return mapping


def _comprehend(vm: Machine, node: cst.CSTNode, clause: cst.CompFor, scope: Scope, emit: Callable[[], None]) -> None:
    def turn(item: Value) -> None:
        assign(vm, clause.target, item, scope)
        passes(clause.ifs)

    def passes(filters: Sequence[cst.CompIf]) -> None:
        if filters:
            vm.branch(operators.truth(vm, vm.eval(filters[0].test, scope)), lambda: passes(filters[1:]), lambda: None)
        elif clause.inner_for_in:
            _comprehend(vm, node, clause.inner_for_in, scope, emit)
        else:
            emit()

    iterate(vm, vm.eval(clause.iter, scope), node, scope, turn)


def _comprehension(vm: Machine, node: cst.ListComp | cst.SetComp | cst.GeneratorExp, scope: Scope) -> Value:
    result = (Set if type(node) is cst.SetComp else List)((), Site(scope.piece, node))
    inner = scope.child()
    _comprehend(vm, node, node.for_in, inner, lambda: extend(vm, result, (vm.eval(node.elt, inner),)))
    return result


def _dict_comprehension(vm: Machine, node: cst.DictComp, scope: Scope) -> Dict:
    result, inner = Dict(), scope.child()

    def emit() -> None:
        key, value = vm.eval(node.key, inner), vm.eval(node.value, inner)
        vm.each(key, lambda each: put(vm, result, each, value))

    _comprehend(vm, node, node.for_in, inner, emit)
    return result


def symbol_of(operation: cst.CSTNode) -> str:
    return _SYMBOLS[type(operation).__name__.removesuffix("Assign")]


_SYMBOLS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "LeftShift": "<<",
    "RightShift": ">>",
    "BitAnd": "&",
    "BitOr": "|",
    "BitXor": "^",
    "MatrixMultiply": "@",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
}
_UNARY: dict[type, Callable[[Value], Value]] = {
    cst.Minus: operator.neg,
    cst.Plus: operator.pos,
    cst.BitInvert: operator.invert,
}


def _binary(vm: Machine, node: cst.BinaryOperation, scope: Scope) -> Value:
    return operators.binary(vm, symbol_of(node.operator), vm.eval(node.left, scope), vm.eval(node.right, scope))


def _unary(vm: Machine, node: cst.UnaryOperation, scope: Scope) -> Value:
    value = vm.eval(node.expression, scope)
    if type(node.operator) is cst.Not:
        return operators.negate(vm, value)
    if isinstance(value, Unknown):
        return value.operate("-", 0)
    return vm.cases(lambda: compute(vm, _UNARY[type(node.operator)], (value,)))


def _boolean(vm: Machine, node: cst.BooleanOperation, scope: Scope) -> Value:
    left = vm.eval(node.left, scope)
    is_and = type(node.operator) is cst.And

    def stop() -> Value:
        return vm.narrow(left)

    def go_on() -> Value:
        return vm.eval(node.right, scope)

    return vm.branch(operators.truth(vm, left), *((go_on, stop) if is_and else (stop, go_on)))


def condition(vm: Machine, node: cst.BaseExpression, scope: Scope) -> Value:
    """The truth of an expression. Unlike its value, that keeps what is known of `unknown and False`."""
    if type(node) is cst.BooleanOperation:
        left = condition(vm, node.left, scope)
        if type(node.operator) is cst.And:
            return vm.branch(left, lambda: condition(vm, node.right, scope), lambda: False)
        return vm.branch(left, lambda: True, lambda: condition(vm, node.right, scope))
    if type(node) is cst.UnaryOperation and type(node.operator) is cst.Not:
        return operators.negate(vm, condition(vm, node.expression, scope))
    return operators.truth(vm, vm.eval(node, scope))


def _compare(vm: Machine, operation: cst.BaseCompOp, left: Value, right: Value) -> Value:
    kind = type(operation)
    if kind in (cst.Equal, cst.NotEqual):
        result = operators.equal(vm, left, right)
    elif kind in (cst.Is, cst.IsNot):
        result = operators.identical(vm, left, right)
    elif kind in (cst.In, cst.NotIn):
        result = operators.contains(vm, right, left)
    else:
        return operators.binary(vm, symbol_of(operation), left, right)
    return operators.negate(vm, result) if kind in (cst.NotEqual, cst.IsNot, cst.NotIn) else result


def _comparison(vm: Machine, node: cst.Comparison, scope: Scope) -> Value:
    def chain(left: Value, targets: Sequence[cst.ComparisonTarget]) -> Value:
        right = vm.eval(targets[0].comparator, scope)
        result = _compare(vm, targets[0].operator, left, right)
        if len(targets) == 1:
            return result
        return vm.branch(operators.truth(vm, result), lambda: chain(right, targets[1:]), lambda: False)

    return chain(vm.eval(node.left, scope), node.comparisons)


def _conditional(vm: Machine, node: cst.IfExp, scope: Scope) -> Value:
    holds = condition(vm, node.test, scope)
    return vm.branch(holds, lambda: vm.eval(node.body, scope), lambda: vm.eval(node.orelse, scope))


def _named(vm: Machine, node: cst.NamedExpr, scope: Scope) -> Value:
    value = vm.eval(node.value, scope)
    assign(vm, node.target, value, scope)
    return value


def make_function(vm: Machine, node: cst.FunctionDef | cst.Lambda, scope: Scope) -> Function:
    parameters = (*node.params.posonly_params, *node.params.params, *node.params.kwonly_params)
    defaults = {each.name.value: vm.eval(each.default, scope) for each in parameters if each.default}
    return Function(node, scope, defaults)


def _yield(vm: Machine, node: cst.Yield, scope: Scope) -> None:
    emit = scope.on_yield or (lambda value: None)
    if isinstance(node.value, cst.From):
        iterate(vm, vm.eval(node.value.item, scope), node, scope, emit)
    else:
        emit(None if node.value is None else vm.eval(node.value, scope))


def _call(vm: Machine, node: cst.Call, scope: Scope) -> Value:
    callee = vm.eval(node.func, scope)
    target = callee.function if type(callee) is Bound else callee
    args = node.args
    if type(target) is Native and target.reads is not None:
        args = [arg for arg in args if arg.star == "**" or (arg.keyword.value if arg.keyword else "*") in target.reads]
    return with_arguments(vm, node, args, scope, partial(vm.call, callee))


def with_arguments(
    vm: Machine, node: cst.CSTNode, args: Sequence[cst.Arg], scope: Scope, use: Callable[[Call], Value]
) -> Value:
    call = Call([], {}, Site(scope.piece, node), scope)
    for index, arg in enumerate(args):
        if arg.star:
            rest = [(each, vm.eval(each.value, scope)) for each in args[index:]]
            return vm.cases(partial(_spread, vm, call, rest, use))
        if arg.keyword:
            call.keywords[arg.keyword.value] = vm.eval(arg.value, scope)
        else:
            call.args.append(vm.eval(arg.value, scope))
    return use(call)


def _spread(vm: Machine, start: Call, rest: list[tuple[cst.Arg, Value]], use: Callable[[Call], Value]) -> Value:
    call = start.with_args(list(start.args), dict(start.keywords))
    for arg, value in rest:
        if arg.keyword:
            call.keywords[arg.keyword.value] = value
        elif arg.star == "**":
            _spread_keywords(vm, call, vm.pick(value))
        elif call.more_args is None:
            items = items_of(vm, value) if arg.star else (value,)
            if isinstance(items, Unknown):
                call.more_args = items
            else:
                call.args += items
    return use(call)


def _spread_keywords(vm: Machine, call: Call, mapping: Value) -> None:
    if type(mapping) is not Dict:
        call.more_keywords = mapping.another() if isinstance(mapping, Unknown) else Unknown("a `**` argument")
        return
    if isinstance(others := vm.pick(mapping.data.get(OPEN)), Unknown):
        call.more_keywords = others
    for name, value in mapping.data.items():
        if type(name) is not Mark and isinstance(name, str):
            value = vm.pick(value) if type(value) is Either and value.partial else value
            if value is not ABSENT:
                call.keywords[name] = value


EXPRESSIONS: dict[type, Handler] = {
    cst.Attribute: _attribute,
    cst.Await: lambda vm, node, scope: vm.eval(node.expression, scope),
    cst.BinaryOperation: _binary,
    cst.BooleanOperation: _boolean,
    cst.Call: _call,
    cst.Comparison: _comparison,
    cst.ConcatenatedString: _adjacent_strings,
    cst.Dict: _dict,
    cst.DictComp: _dict_comprehension,
    cst.Ellipsis: lambda vm, node, scope: Unknown("`...`"),
    cst.Float: _number,
    cst.FormattedString: _formatted_string,
    cst.GeneratorExp: _comprehension,
    cst.IfExp: _conditional,
    cst.Imaginary: _number,
    cst.Integer: _number,
    cst.Lambda: make_function,
    cst.List: lambda vm, node, scope: List(_elements(vm, node, scope), Site(scope.piece, node)),
    cst.ListComp: _comprehension,
    cst.Name: load,
    cst.NamedExpr: _named,
    cst.Set: lambda vm, node, scope: Set(_elements(vm, node, scope), Site(scope.piece, node)),
    cst.SetComp: _comprehension,
    cst.SimpleString: _string,
    cst.StarredDictComp: lambda vm, node, scope: Dict({OPEN: Unknown("`**` in a comprehension")}),
    cst.Subscript: _subscript,
    cst.TemplatedString: lambda vm, node, scope: Unknown("a template string"),
    cst.Tuple: _tuple,
    cst.UnaryOperation: _unary,
    cst.Yield: _yield,
}
